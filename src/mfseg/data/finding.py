"""From a folder to a checked data set."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from mfseg.data.annotations.formats import find_layout
from mfseg.data.annotations.mask_files import WIDESPREAD
from mfseg.data.dataset import Case, Dataset, Record
from mfseg.data.masks.legend import Legend, Meaning, infer_legend, parse_meaning
from mfseg.data.options import HELP, DataOptions
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.survey import Findings, examine
from mfseg.errors import InputError, MfsegError
from mfseg.reading.threads import in_threads
from mfseg.storage.files import absolute

LOOKED_FOR = (
    "mask files named like their images (beside them, in another folder or in a folder per case), a CSV with image "
    "and mask columns, a Decathlon list, DICOM segmentations, COCO annotations and YOLO polygons. Point to them with "
    "--images and --masks, or --annotations"
)


def find_dataset(root: str | Path, **options: Unpack[DataOptions]) -> Dataset:
    """`root` is a folder, or a list (CSV, Decathlon or COCO) that lies in one. Nothing is written."""
    if unknown := set(options) - set(HELP):
        raise MfsegError(f"there is no data option {some(sorted(unknown))}; there are {', '.join(HELP)}")
    if wrong := [name for name, value in options.items() if not isinstance(value, str | None)]:
        raise MfsegError(f"the data option {some(wrong)} must be text; put quotes round it")
    meaning = parse_meaning(options.get("mask_values"))
    root = absolute(root)
    if not root.exists():
        raise InputError(root, "no such folder")
    if root.is_file():
        root, options["annotations"] = root.parent, root.name
    layout = find_layout(root, options)
    findings = list(in_threads(partial(examine, root, meaning is Meaning.CLASSES), layout.samples))
    problems = [*(problem for found in findings for problem in found.problems), *layout.problems]
    problems += _repeated_masks(root, findings, settled=meaning is not None)
    records = {}
    for found in findings:
        sample = found.sample
        for frame, layers in found.frames.items():
            name = relative_name(sample.image, root) + (f"#{frame}" if found.canvas.frame_count > 1 else "")
            records[Case(name, sample.image, frame)] = Record(
                found.canvas, layers, found.thumbnails[frame], found.patient, sample.group, sample.part
            )
    if not records:
        details = "".join(f"\n  {problem}" for problem in problems[:5])
        summary = f"no usable image with a mask among {len(layout.images)} images"
        raise InputError(root, summary + ("" if layout.samples else f". Looked for {LOOKED_FOR}") + details)
    all_layers = [layer for record in records.values() for layer in record.layers]
    legend, odd = infer_legend(root, all_layers, meaning, options.get("classes"), layout.names)
    cases = sorted(records, key=lambda case: (relative_name(case.image, root), case.frame))
    if meaning is None and "=" not in (options.get("classes") or "") and not layout.names:
        _refuse_inverted(root, list(records.values()), legend)
    problems += odd
    return Dataset(root, layout.description, layout.images, len(findings), legend, cases, records, problems)


def _repeated_masks(root: Path, findings: Sequence[Findings], settled: bool) -> list[Problem]:
    repeats = [(relative_name(a, root), relative_name(b, root)) for found in findings for a, b in found.repeats.items()]
    affected = sum(bool(found.repeats) for found in findings)
    if not settled and affected >= max(2, WIDESPREAD * len(findings)):
        raise InputError(
            root,
            f"{affected} images have masks that outline the same lesion, such as {' and '.join(repeats[0][::-1])}. "
            "Choose one set with --masks and a pattern such as '*_1.png'",
        )
    return [Problem(Kind.COPIES, mask, f"outlines the same lesion as {kept}, which is used") for mask, kept in repeats]


def _refuse_inverted(root: Path, records: Sequence[Record], legend: Legend) -> None:
    """A region that reaches all four sides and fills most of the picture is usually the background."""
    filling = [
        layer.path
        for record in records
        for layer in record.layers
        for region in layer.regions
        if region.shape == record.canvas.shape and region.area > 0.5 * region.shape[0] * region.shape[1]
        if region.value not in legend.ignored
        if not legend.labels or legend.labels.get(region.value)
    ]
    if 2 * len(filling) > len(records):
        raise InputError(
            root,
            f"{len(filling)} masks mark most of the picture, out to all four sides, such as "
            f"{relative_name(filling[0], root)}. If that is the background, give the lesion's value, as in "
            "--classes 0=lesion; if it is the lesion, give --mask-values binary (or classes)",
        )
