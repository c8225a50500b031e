"""Decoding each file once, to learn whether it is usable and what its masks hold."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mfseg.data.checks.border_fit import evidence, gain, mask_planes, paired_fits, picture_planes
from mfseg.data.checks.empty_frames import is_partly_outlined
from mfseg.data.checks.subjects import Subject
from mfseg.data.checks.versions import is_revision
from mfseg.data.masks.alignment import OtherShape, align_mask
from mfseg.data.masks.arrays import is_array_file
from mfseg.data.masks.legend import Legend, Meaning
from mfseg.data.masks.placement import place_by_header
from mfseg.data.masks.segment_names import read_segment_names
from mfseg.data.masks.turns import NO_TURN, swaps_axes, turned_layer
from mfseg.data.masks.values import Layer, MaskRegion, NotAMask, mask_regions, read_mask, value_map
from mfseg.data.problems import Kind, Problem, relative_name
from mfseg.data.samples import Drawing, MaskFile, Sample
from mfseg.data.thumbnails import thumbnail
from mfseg.errors import InputError
from mfseg.reading import Scan, open_scan, read, upright
from mfseg.reading.folders import image_stem
from mfseg.reading.frame import Spacing

SAME_LESION_IOU = 0.5
FRAME_NAME = re.compile(r"frame_\d+")
VOLUME_SUFFIXES = (".nii", ".nii.gz", ".nrrd", ".nhdr", ".mha", ".mhd")
# The `evidence` that settles whether the masks of a loop count its frames from 0 or from 1.
NUMBERING_SETTLED = 0.4


class Canvas(NamedTuple):
    """What a mask has to fit: an image's displayed shape, its frames, EXIF orientation, place in space and scale."""

    shape: tuple[int, int]
    frame_count: int
    orientation: int
    affine: np.ndarray | None = None
    spacing_mm: Spacing | None = None


class MaskOptions(NamedTuple):
    """How to read all masks: the turn that lays them on their images, and the number of a loop's first frame.

    With `keep_revisions`, a mask that is named as a revision of another is kept even if it outlines the same lesion.
    Where `keep_empty_frames` is None, the pixels decide whether a loop's frames with an empty mask are used.
    """

    turn: int = NO_TURN
    first_frame: int | None = None
    keep_revisions: bool = False
    keep_empty_frames: bool | None = True


NO_OPTIONS = MaskOptions()


@dataclass
class Findings:
    """What decoding one sample showed. `frames` holds each labelled frame's layers, and is empty if it is unusable.

    `thumbnails` show each such frame's tissue, and `pictures` all of it. `repeats` maps each mask that was dropped to
    the one that it repeats.
    """

    sample: Sample
    problems: list[Problem] = field(default_factory=list)
    frames: dict[int, list[Layer]] = field(default_factory=dict)
    canvas: Canvas = field(default=Canvas((0, 0), 0, 1))
    patient: str | None = None
    thumbnails: dict[int, np.ndarray] = field(default_factory=dict)
    pictures: dict[int, np.ndarray] = field(default_factory=dict)
    repeats: dict[Path, Path] = field(default_factory=dict)


def examine(root: Path, keep_repeats: bool, sample: Sample, options: MaskOptions = NO_OPTIONS) -> Findings:
    """Decode an image and its masks. Unless `keep_repeats`, a second mask of the same lesions is dropped."""
    found, name = Findings(sample), relative_name(sample.image, root)
    try:
        scan = read(sample.image)
        found.canvas = Canvas(scan.shape, len(scan), scan.orientation, scan.affine, scan.spacing_mm)
        found.patient = scan.patient_id
        layers = read_layers(root, sample, found.canvas, found.problems, options)
        if options.first_frame is None and _first_frame(sample, len(scan)) is None and len(layers) < len(scan):
            layers = _on_best_frames(scan, layers, name, found.problems)
        if len(scan) > 1 and options.keep_empty_frames is False:
            layers = {number: own for number, own in layers.items() if any(layer.regions for layer in own)}
            if not layers:
                found.problems.append(Problem(Kind.UNPAIRED, name, "has no labelled frame", left_out=True))
        for number in sorted(layers):
            frame = scan[number]
            found.thumbnails[number] = thumbnail(frame)
            found.pictures[number] = thumbnail(np.asarray(frame)) if frame.regions else found.thumbnails[number]
        found.problems += [Problem(Kind.NOTE, name, warning) for warning in scan.warnings]
    except InputError as error:
        # An image with one of its masks missing would teach that a lesion is background.
        found.problems.append(problem_of(error, root))
        return found
    for number in sorted(layers):
        unique = layers[number] if keep_repeats else _without_repeats(layers[number], found.repeats, options)
        found.frames[number] = unique
    if len(layers) > 1 and options.keep_empty_frames is None:
        _settle_empty_frames(found, name)
    return found


def _settle_empty_frames(found: Findings, name: str) -> None:
    """Take a loop's frames with an empty mask out of `found` if they show the lesion that others have outlined."""
    outlined = {number: own for number, own in found.frames.items() if any(layer.regions for layer in own)}
    if len(outlined) in (0, len(found.frames)):
        return
    masks = {n: _small_mask(found.pictures[n], found.canvas.shape, own) for n, own in outlined.items()}
    counts = f"has outlines on {len(outlined)} of {len(found.frames)} frames"
    if is_partly_outlined(found.pictures, masks):
        found.frames = outlined
        found.thumbnails = {number: found.thumbnails[number] for number in outlined}
        cause = f"{counts}; the others seem to show the same lesion, so they are not used"
        advice = "If they have no lesion, give --empty-frames healthy"
        found.problems.append(Problem(Kind.UNPAIRED, name, f"{cause}. {advice}", left_out=True))
    elif 2 * len(outlined) < len(found.frames):
        cause = f"{counts}; the others look different there, and count as healthy"
        found.problems.append(Problem(Kind.NOTE, name, f"{cause} unless you give --empty-frames unlabelled"))


def _small_mask(picture: np.ndarray, shape: tuple[int, int], layers: list[Layer]) -> np.ndarray:
    """255 on all that `layers` mark, at the size of `picture`."""
    return Subject("", picture, shape, layers, Legend(Meaning.BINARY)).mask


def problem_of(error: InputError, root: Path) -> Problem:
    """The problem to report for a file that `error` makes unusable."""
    kinds = {OtherShape: Kind.OTHER_SIZE, NotAMask: Kind.ODD_VALUES}
    return Problem.of(kinds.get(type(error), Kind.UNREADABLE), error, root)


def read_layers(
    root: Path, sample: Sample, canvas: Canvas, problems: list[Problem], options: MaskOptions = NO_OPTIONS
) -> dict[int, list[Layer]]:
    """The layers of each labelled frame, at the image's size. What had to be assumed is added to `problems`."""
    frame_count = canvas.frame_count
    layers: dict[int, list[Layer]] = defaultdict(list)
    first = (_first_frame(sample, frame_count) or 0) if options.first_frame is None else options.first_frame
    for source in sample.sources:
        number = _frame_number(source, sample)
        if isinstance(source, Drawing):
            shape = canvas.shape[::-1] if swaps_axes(options.turn) else canvas.shape
            drawn = Layer(source.path, tuple(map(MaskRegion.of, source.draw(shape))), drawn=True)
            stack = [turned_layer(drawn, shape, options.turn)]
        else:
            stack = _mask_layers(root, source, canvas, problems, options.turn)
        if isinstance(source, Drawing) and source.frame is not None:
            layers[source.frame] += stack
        elif len(stack) == frame_count:
            for frame, layer in enumerate(stack):
                layers[frame].append(layer)
        elif len(stack) == 1 and number is not None and 0 <= number - first < frame_count:
            layers[number - first].append(stack[0])
        else:
            raise OtherShape(source.path, f"has {len(stack)} frames and its image has {frame_count}")
    return layers


def _mask_layers(root: Path, mask: MaskFile, canvas: Canvas, problems: list[Problem], turn: int) -> list[Layer]:
    """A layer for each frame of a mask file. A `turn` that the user gives takes the place of the file's header."""
    stored, path = read_mask(mask.path), mask.path
    is_volume = path.name.lower().endswith(VOLUME_SUFFIXES)
    may_have_place = is_volume or (canvas.affine is not None and not is_array_file(path))
    if may_have_place and turn == NO_TURN and (affine := open_scan(path).affine) is not None:
        shape = (canvas.frame_count, *canvas.shape)
        stored = place_by_header(stored, path, affine, shape, canvas.affine, canvas.spacing_mm)
    deep_picture = stored.dtype == np.uint16 and path.suffix.lower() in (".png", ".tif", ".tiff")
    names = {} if mask.label else read_segment_names(path)
    stack, change = [], None
    for frame in stored:
        values = np.ascontiguousarray(upright(value_map(frame, path), turn))
        values, change = align_mask(values, path, canvas.shape, canvas.orientation)
        if mask.label:
            values = (values > 0) * mask.label
        regions = tuple(mask_regions(values, path))
        stack.append(Layer(path, regions, deep_picture=deep_picture, size=values.size, names=names))
    if change:
        problems.append(Problem(Kind.OTHER_SIZE, relative_name(path, root), change))
    return stack


def _first_frame(sample: Sample, frame_count: int) -> int | None:
    """The number that the masks' names give to a loop's first frame, or None if it could be 0 or 1."""
    numbers = {_frame_number(source, sample) for source in sample.sources} - {None}
    if frame_count == 1 or not numbers or 0 in numbers:
        return 0
    return 1 if frame_count in numbers else None


def _on_best_frames(
    scan: Scan, layers: dict[int, list[Layer]], name: str, problems: list[Problem]
) -> dict[int, list[Layer]]:
    """Move `layers`, whose numbers were counted from 0, to the frames before if they fit those better."""
    if 0 in layers:
        return layers
    frames = sorted(layers)
    pictures = {number: thumbnail(np.asarray(scan[number])) for number in sorted({*frames, *(n - 1 for n in frames)})}
    masks = mask_planes([_small_mask(pictures[n], scan.shape, layers[n]) for n in frames])
    earlier, later = (paired_fits(picture_planes([pictures[n - step] for n in frames]), masks) for step in (1, 0))
    level = evidence(gain(earlier, later), np.ones(len(frames)))
    if abs(level) < NUMBERING_SETTLED:
        cause = "has masks for single frames, which fit as well counted from 0 as from 1; they are counted from 0"
        problems.append(Problem(Kind.NOTE, name, f"{cause} unless you give --first-frame 1"))
    return {number - 1: layers[number] for number in frames} if level >= NUMBERING_SETTLED else layers


def _numbers(path: Path) -> list[str]:
    return re.findall(r"\d+", image_stem(path.name))


def _frame_number(source: MaskFile | Drawing, sample: Sample) -> int | None:
    """The frame that a mask's name gives: 3 for `loop7/00003.png` or `loop7_3.png`, but None for `loop7_mask.png`."""
    if isinstance(source, Drawing) and source.frame is not None:
        return None
    numbers = _numbers(source.path)
    in_own_folder = source.path.parent.name == image_stem(sample.image.name)
    is_a_frame = FRAME_NAME.fullmatch(image_stem(source.path.name)) is not None
    names_a_frame = in_own_folder or is_a_frame or len(numbers) > len(_numbers(sample.image))
    return int(numbers[-1]) if numbers and names_a_frame else None


def _without_repeats(layers: list[Layer], repeats: dict[Path, Path], options: MaskOptions) -> list[Layer]:
    kept: list[Layer] = []
    for layer in layers:
        twin = next((earlier for earlier in kept if _same_lesions(earlier, layer)), None)
        is_revised = twin and twin.regions != layer.regions and is_revision(twin.path, layer.path)
        if twin and not (is_revised and options.keep_revisions):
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
    return a.outline().shared_area(b.outline())
