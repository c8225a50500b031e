"""Reading the frames of DICOM segmentations, each of which names the image and frame that it was drawn on."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydicom import Dataset, dcmread
from pydicom.pixels import iter_pixels

from mfseg.data.annotations.inventory import Inventory, without_mask
from mfseg.data.masks.alignment import OtherShape, size_text
from mfseg.data.masks.legend import ONE_CLASS
from mfseg.data.masks.segment_names import segment_class
from mfseg.data.masks.small_components import lesions_in
from mfseg.data.problems import Kind, Problem, relative_name
from mfseg.data.samples import Drawing, Layout, Sample
from mfseg.errors import InputError
from mfseg.outlines import Outline
from mfseg.reading import open_scan
from mfseg.reading.dicom import DicomScan
from mfseg.reading.dicom_header import functional_group, plane_directions
from mfseg.reading.scan import check_size_at_once, naming_faults

Lesions = dict[str, dict[int, list[Outline]]]
"""By the source's instance UID, then by its frame from 0."""


class _Source(NamedTuple):
    """An image, and the directions of the rows and columns of each of its frames."""

    image: Path
    frames: list[list[float]]


def segmentation_layout(inventory: Inventory, segmentations: list[Path]) -> Layout:
    root, images = inventory.root, inventory.images()
    sources = defaultdict(list)
    for image in images:
        with suppress(InputError):
            if isinstance(scan := open_scan(image), DicomScan):
                frames = [plane_directions(scan.header, index) for index in range(len(scan))]
                sources[scan.header.get("SOPInstanceUID")].append(_Source(image, frames))
    samples: dict[Path, Sample] = {}
    problems = []
    labels: dict[str, int] = {}
    incomplete: set[str] = set()
    for path in segmentations:
        try:
            with naming_faults(path, "is not a usable DICOM segmentation"):
                size, lesions = _read(path, sources, labels, inventory.is_checked)
        except InputError as error:
            problems.append(Problem.of(Kind.UNREADABLE, error, root))
            incomplete.update(_referenced(path))
            continue
        for source, by_frame in lesions.items():
            ((image, frames),) = sources[source]
            samples.setdefault(image, Sample(image)).sources += [
                Drawing(path, partial(_draw, path, size, by_frame[frame]), frame) for frame in range(len(frames))
            ]
    problems += [without_mask(image, root) for image in images if image not in samples]
    for image in sorted({source.image for uid in incomplete for source in sources.get(uid, [])} & samples.keys()):
        cause = "has another segmentation that cannot be used, so a lesion may be missing"
        problems.append(Problem(Kind.UNPAIRED, relative_name(samples.pop(image).image, root), cause, left_out=True))
    names = {label: name for name, label in labels.items()}
    return Layout("DICOM segmentations", list(samples.values()), list(images), problems, names)


def _read(
    path: Path, sources: Mapping[str, list[_Source]], labels: dict[str, int], is_checked: bool
) -> tuple[tuple[int, int], Lesions]:
    header = dcmread(path)
    if _is_automatic(header) and not is_checked:
        raise InputError(path, "was drawn by a model; if a person has checked it, name it with --masks")
    check_size_at_once(path, header.Rows * header.Columns)
    names = {item.SegmentNumber: segment_class(item.SegmentLabel) or ONE_CLASS[0] for item in header.SegmentSequence}
    lesions: Lesions = defaultdict(lambda: defaultdict(list))
    for index, values in enumerate(_frames(header)):
        derived = functional_group(header, "DerivationImageSequence", index).get("SourceImageSequence")
        if not derived:
            raise InputError(path, "does not say which image each of its frames was drawn on")
        source, frame = derived[0].ReferencedSOPInstanceUID, int(derived[0].get("ReferencedFrameNumber") or 1) - 1
        _check_reference(path, sources.get(source, []), frame, plane_directions(header, index))
        found = lesions[source][frame]
        for number, pixels in _segments(header, index, values):
            if whole := Outline.around(pixels, label=labels.setdefault(names[number], len(labels) + 1)):
                found += lesions_in(whole)
    return (header.Rows, header.Columns), lesions


def _is_automatic(header: Dataset) -> bool:
    # A label map describes its background as a segment too, with the number 0.
    return any(item.get("SegmentAlgorithmType") == "AUTOMATIC" for item in header.SegmentSequence if item.SegmentNumber)


def _referenced(path: Path) -> list[str]:
    """The images that a person's segmentation refers to, as far as its header can be read."""
    with suppress(InputError), naming_faults(path, "is damaged"):
        header = dcmread(path, stop_before_pixels=True)
        references = [element.value for element in header.iterall() if element.keyword == "ReferencedSOPInstanceUID"]
        return [] if _is_automatic(header) else references
    return []


def _check_reference(path: Path, sources: Sequence[_Source], frame: int, directions: list[float]) -> None:
    if len(sources) != 1:
        raise InputError(path, f"refers to an image that is here {len(sources)} times")
    if not 0 <= frame < len(sources[0].frames):
        raise InputError(path, "refers to a frame that its image does not have")
    if any(abs(ours - theirs) > 0.01 for ours, theirs in zip(directions, sources[0].frames[frame], strict=False)):
        raise InputError(path, "is flipped or turned against its image; export it in the image's own geometry")


def _frames(header: Dataset) -> Iterator[np.ndarray]:
    if header.BitsAllocated > 1 or header.file_meta.TransferSyntaxUID.is_encapsulated:
        yield from iter_pixels(header, raw=True)
        return
    # A frame may start in the middle of a byte, which pydicom does not allow for.
    packed, size = np.frombuffer(header.PixelData, np.uint8), header.Rows * header.Columns
    for start in range(0, int(header.get("NumberOfFrames") or 1) * size, size):
        bits = np.unpackbits(packed[start // 8 : (start + size) // 8 + 1], bitorder="little")
        yield bits[start % 8 :][:size].reshape(header.Rows, header.Columns)


def _segments(header: Dataset, index: int, values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    if header.SegmentationType == "LABELMAP":
        yield from ((number, values == number) for number in np.unique(values).tolist() if number)
    else:
        number = functional_group(header, "SegmentIdentificationSequence", index).ReferencedSegmentNumber
        yield number, values > header.get("MaximumFractionalValue", 1) // 2


def _draw(path: Path, size: tuple[int, int], lesions: list[Outline], shape: tuple[int, int]) -> list[Outline]:
    if size != shape:
        raise OtherShape(path, f"is {size_text(size)} and its image is {size_text(shape)} (width x height)")
    return lesions
