"""Decoding each file once, to learn whether it is usable and what its masks hold."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mfseg.data.masks.alignment import OtherShape, align_mask, along_axes_of
from mfseg.data.masks.arrays import is_array_file
from mfseg.data.masks.values import Layer, MaskRegion, NotAMask, mask_regions, read_mask, value_map
from mfseg.data.problems import Kind, Problem, relative_name
from mfseg.data.samples import Drawing, MaskFile, Sample
from mfseg.data.thumbnails import thumbnail
from mfseg.errors import InputError
from mfseg.reading import open_scan, read
from mfseg.reading.folders import image_stem

SAME_LESION_IOU = 0.5
FRAME_NAME = re.compile(r"frame_\d+")


class Canvas(NamedTuple):
    """What a mask has to fit: the displayed shape of an image, its frames, EXIF orientation and place in space."""

    shape: tuple[int, int]
    frame_count: int
    orientation: int
    affine: np.ndarray | None = None


@dataclass
class Findings:
    """`frames` is empty if the sample is unusable. `repeats` maps a mask that was dropped to the one it repeats."""

    sample: Sample
    problems: list[Problem] = field(default_factory=list)
    frames: dict[int, list[Layer]] = field(default_factory=dict)
    canvas: Canvas = field(default=Canvas((0, 0), 0, 1))
    patient: str | None = None
    thumbnails: dict[int, np.ndarray] = field(default_factory=dict)
    repeats: dict[Path, Path] = field(default_factory=dict)


def examine(root: Path, keep_repeats: bool, sample: Sample) -> Findings:
    found = Findings(sample)
    try:
        scan = read(sample.image)
        found.canvas = Canvas(scan.shape, len(scan), scan.orientation, scan.affine)
        found.patient = scan.patient_id
        layers = read_layers(root, sample, found.canvas, found.problems)
        found.thumbnails = {frame: thumbnail(scan[frame]) for frame in sorted(layers)}
        found.problems += [Problem(Kind.NOTE, relative_name(sample.image, root), warning) for warning in scan.warnings]
    except InputError as error:
        # An image with one of its masks missing would teach that a lesion is background.
        found.problems.append(problem_of(error, root))
        return found
    for frame in sorted(layers):
        found.frames[frame] = layers[frame] if keep_repeats else _without_repeats(layers[frame], found.repeats)
    outlined = sum(any(layer.regions for layer in frame) for frame in layers.values())
    if 0 < outlined < len(layers) / 2:
        cause = f"has outlines on {outlined} of {len(layers)} frames; the others count as frames with no lesion"
        found.problems.append(Problem(Kind.NOTE, relative_name(sample.image, root), cause))
    return found


def problem_of(error: InputError, root: Path) -> Problem:
    kinds = {OtherShape: Kind.OTHER_SIZE, NotAMask: Kind.ODD_VALUES}
    return Problem.of(kinds.get(type(error), Kind.UNREADABLE), error, root)


def read_layers(root: Path, sample: Sample, canvas: Canvas, problems: list[Problem]) -> dict[int, list[Layer]]:
    """The layers of each labelled frame, at the image's size."""
    shape, frame_count = canvas.shape, canvas.frame_count
    layers: dict[int, list[Layer]] = defaultdict(list)
    numbers = [_last_number(source.path) for source in sample.sources]
    first = 1 if frame_count in numbers and 0 not in numbers else 0
    for source, number in zip(sample.sources, numbers, strict=True):
        if isinstance(source, Drawing):
            stack = [Layer(source.path, tuple(map(MaskRegion.of, source.draw(shape))), drawn=True)]
        else:
            stack = _mask_layers(root, source, canvas, problems)
        if isinstance(source, Drawing) and source.frame is not None:
            layers[source.frame] += stack
        elif len(stack) == frame_count:
            for frame, layer in enumerate(stack):
                layers[frame].append(layer)
        elif len(stack) == 1 and number is not None and number - first < frame_count and _names_a_frame(source, sample):
            layers[number - first].append(stack[0])
        else:
            raise OtherShape(source.path, f"has {len(stack)} frames and its image has {frame_count}")
    if frame_count > 1 and not first and 0 not in layers:
        cause = "has masks for single frames, whose numbers are taken to count from 0"
        problems.append(Problem(Kind.NOTE, relative_name(sample.image, root), cause))
    return layers


def _mask_layers(root: Path, mask: MaskFile, canvas: Canvas, problems: list[Problem]) -> list[Layer]:
    stored = read_mask(mask.path)
    if (
        canvas.affine is not None
        and not is_array_file(mask.path)
        and (affine := open_scan(mask.path).affine) is not None
    ):
        stored = along_axes_of(stored, affine, (canvas.frame_count, *canvas.shape), canvas.affine)
    deep_picture = stored.dtype == np.uint16 and mask.path.suffix.lower() in (".png", ".tif", ".tiff")
    stack, change = [], None
    for frame in stored:
        values, change = align_mask(value_map(frame, mask.path), mask.path, canvas.shape, canvas.orientation)
        if mask.label:
            values = (values > 0) * mask.label
        stack.append(
            Layer(mask.path, tuple(mask_regions(values, mask.path)), deep_picture=deep_picture, size=values.size)
        )
    if change:
        problems.append(Problem(Kind.OTHER_SIZE, relative_name(mask.path, root), change))
    return stack


def _numbers(path: Path) -> list[str]:
    return re.findall(r"\d+", image_stem(path.name))


def _last_number(path: Path) -> int | None:
    return next(map(int, reversed(_numbers(path))), None)


def _names_a_frame(source: MaskFile | Drawing, sample: Sample) -> bool:
    """`loop7/00003.png`, `frame_3.png` and `loop7_3.png` do; `loop7_mask.png` does not."""
    in_own_folder = source.path.parent.name == image_stem(sample.image.name)
    is_a_frame = FRAME_NAME.fullmatch(image_stem(source.path.name)) is not None
    return in_own_folder or is_a_frame or len(_numbers(source.path)) > len(_numbers(sample.image))


def _without_repeats(layers: list[Layer], repeats: dict[Path, Path]) -> list[Layer]:
    kept: list[Layer] = []
    for layer in layers:
        if twin := next((earlier for earlier in kept if _same_lesions(earlier, layer)), None):
            repeats[layer.path] = twin.path
        else:
            kept.append(layer)
    return kept


def _same_lesions(one: Layer, other: Layer) -> bool:
    shared = sum(_overlap(a, b) for a in one.regions for b in other.regions)
    total = sum(region.area for region in (*one.regions, *other.regions))
    return shared > SAME_LESION_IOU * (total - shared)


def _overlap(a: MaskRegion, b: MaskRegion) -> int:
    top, bottom = max(a.top, b.top), min(a.top + a.shape[0], b.top + b.shape[0])
    left, right = max(a.left, b.left), min(a.left + a.shape[1], b.left + b.shape[1])
    if top >= bottom or left >= right:
        return 0
    first, second = (r.pixels()[top - r.top : bottom - r.top, left - r.left : right - r.left] for r in (a, b))
    return int(np.count_nonzero(first & second))
