"""From a folder to a checked data set."""

import re
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Unpack

from mfseg.data.annotations.formats import FORMAT_NAMES, find_layout
from mfseg.data.checks import versions
from mfseg.data.checks.running import check_masks, checks_to_run
from mfseg.data.checks.subjects import Subject, is_widespread
from mfseg.data.dataset import Case, Dataset, Record
from mfseg.data.masks.legend import Legend, Meaning, infer_legend, names_in, parse_meaning
from mfseg.data.masks.segment_names import renumber_by_name
from mfseg.data.masks.turns import NO_TURN, parse_turn
from mfseg.data.options import HELP, DataOptions
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Layout
from mfseg.data.survey import Findings, MaskOptions, examine
from mfseg.errors import InputError, MfsegError
from mfseg.reading.threads import in_threads
from mfseg.storage.files import absolute

LOOKED_FOR = f"{', '.join(FORMAT_NAMES)}. Point to them with --images and --masks, or --annotations"


def find_dataset(root: str | Path, **options: Unpack[DataOptions]) -> Dataset:
    """Pair the images in a folder with their masks, read them, and test that reading against the pixels.

    `root` is a folder, or a list (CSV, Decathlon or COCO) that lies in one. Nothing is written.
    """
    if unknown := set(options) - set(HELP):
        raise MfsegError(f"there is no data option {some(sorted(unknown))}; there are {', '.join(HELP)}")
    if wrong := [name for name, value in options.items() if not isinstance(value, str | None)]:
        raise MfsegError(f"the data option {some(wrong)} must be text; put quotes round it")
    meaning, classes = parse_meaning(options.get("mask_values")), options.get("classes")
    checks = checks_to_run(options.get("skip_checks"))
    # With --mask-values the user has said what several masks of one image are, so only stale ones are set aside.
    drops_stale, checks = versions.CHECK in checks, checks - {versions.CHECK} if meaning else checks
    mask_options = _mask_options(options, keep_revisions=versions.CHECK in checks)
    root = absolute(root)
    if not root.exists():
        raise InputError(root, "no such folder")
    if root.is_file():
        root, options["annotations"] = root.parent, root.name
    layout = find_layout(root, options)
    samples = layout.samples
    if drops_stale:
        samples = [versions.without_stale_masks(root, sample, layout.problems) for sample in samples]
    findings = list(in_threads(partial(examine, root, meaning is Meaning.CLASSES, options=mask_options), samples))
    problems = [*(problem for found in findings for problem in found.problems), *layout.problems]
    problems += _repeated_masks(root, findings, settled=meaning is not None)
    legend, remarks = _legend(root, findings, meaning, classes, layout.names)
    subjects = _subjects(root, findings, legend)
    if doubtful := {remark.file for remark in remarks if remark.left_out}:
        for subject in subjects.values():
            subject.is_left_out = any(relative_name(layer.path, root) in doubtful for layer in subject.layers)
    values_are_given = meaning is not None or "=" in (classes or "") or bool(layout.names)
    in_order = sorted(subjects.values(), key=lambda subject: _numeric_order(subject.name))
    problems += remarks + check_masks(root, in_order, checks, values_are_given, mask_options.turn != NO_TURN)
    records = _records(findings, subjects)
    if not records:
        raise _nothing_usable(root, layout, problems)
    if not any(subjects[case.image, case.frame].has_lesion for case in records):
        cause = "no mask marks a lesion, so these images can be scored for false alarms but cannot be trained on"
        problems.append(Problem(Kind.NO_LESION, root.name, cause))
    cases = sorted(records, key=lambda case: (relative_name(case.image, root), case.frame))
    return Dataset(root, layout.description, layout.images, len(findings), legend, cases, records, problems)


def _mask_options(options: DataOptions, keep_revisions: bool) -> MaskOptions:
    first_frame = options.get("first_frame")
    if first_frame not in (None, "0", "1"):
        raise MfsegError(f"--first-frame is {first_frame!r}; it must be 0 or 1")
    if (empty_frames := options.get("empty_frames")) not in (None, "healthy", "unlabelled"):
        raise MfsegError(f"--empty-frames is {empty_frames!r}; it must be healthy or unlabelled")
    turn = parse_turn(options.get("turn_masks"))
    first = None if first_frame is None else int(first_frame)
    return MaskOptions(turn, first, keep_revisions, None if empty_frames is None else empty_frames == "healthy")


def _legend(
    root: Path, findings: Sequence[Findings], meaning: Meaning | None, classes: str | None, names: Mapping[int, str]
) -> tuple[Legend, list[Problem]]:
    """What the masks' values mean. Where files name their segments, the layers in `findings` are renumbered by name."""
    frames = [layers for found in findings for layers in found.frames.values()]
    problems: list[Problem] = []
    if meaning in (None, Meaning.CLASSES):
        wanted = names_in(classes) if classes else list(names.values())
        by_name, problems = renumber_by_name(root, frames, wanted, only_wanted=bool(classes))
        if by_name:
            classes, names = None, dict(enumerate(by_name, 1))
    legend, remarks = infer_legend(root, [layer for layers in frames for layer in layers], meaning, classes, names)
    return legend, problems + remarks


def _subjects(root: Path, findings: Sequence[Findings], legend: Legend) -> dict[tuple[Path, int], Subject]:
    """What the checks need of each labelled frame, by its image and frame number."""
    subjects = {}
    for found in findings:
        image, canvas = found.sample.image, found.canvas
        for frame, layers in found.frames.items():
            name = relative_name(image, root) + (f"#{frame}" if canvas.frame_count > 1 else "")
            subjects[image, frame] = Subject(
                name, found.pictures[frame], canvas.shape, layers, legend, canvas.orientation, len(found.frames)
            )
    return subjects


def _records(findings: Sequence[Findings], subjects: Mapping[tuple[Path, int], Subject]) -> dict[Case, Record]:
    """The cases that passed the checks, with their masks as corrected."""
    records = {}
    for found in findings:
        sample = found.sample
        for frame, thumbnail in found.thumbnails.items() if found.frames else ():
            if not (subject := subjects[sample.image, frame]).is_left_out:
                records[Case(subject.name, sample.image, frame)] = Record(
                    found.canvas, subject.layers, thumbnail, found.patient, sample.group, sample.part
                )
    return records


def _numeric_order(name: str) -> str:
    """A sort key that puts `2.png` before `10.png`."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def _nothing_usable(root: Path, layout: Layout, problems: Sequence[Problem]) -> InputError:
    details = "".join(f"\n  {problem}" for problem in problems[:5])
    summary = f"no usable image with a mask among {len(layout.images)} images"
    return InputError(root, summary + ("" if layout.samples else f". Looked for {LOOKED_FOR}") + details)


def _repeated_masks(root: Path, findings: Sequence[Findings], settled: bool) -> list[Problem]:
    """List the masks that were dropped as repeats. If there are many, raise unless the user has `settled` it."""
    repeats = [(relative_name(a, root), relative_name(b, root)) for found in findings for a, b in found.repeats.items()]
    affected = sum(bool(found.repeats) for found in findings)
    if not settled and is_widespread(affected, len(findings)):
        raise InputError(
            root,
            f"{affected} images have masks that outline the same lesion, such as {' and '.join(repeats[0][::-1])}. "
            "Choose one set with --masks and a pattern such as '*_1.png'",
        )
    return [Problem(Kind.COPIES, mask, f"outlines the same lesion as {kept}, which is used") for mask, kept in repeats]
