"""Class maps as a DICOM segmentation that refers to its source's frames."""

import copy
from collections.abc import Sequence
from io import BytesIO
from itertools import product
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.coding import Code
from pydicom.tag import Tag
from pydicom.valuerep import DA, TM

from mfseg import __version__
from mfseg.storage.files import replacing
from mfseg.writing.pictures import class_colour

ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
LESION = Code("52988006", "SCT", "Lesion")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
SERIES_NUMBER = 900
LONGEST_LABEL = 64
SLICE_GEOMETRY = ("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing")


def write_dicom_seg(
    path: Path, header: Dataset, class_maps: np.ndarray, class_names: Sequence[str], copy_spacing: bool = True
) -> None:
    """One binary segment for each class, from F x H x W `class_maps` and the source's `header`.

    Without `copy_spacing`, it does not repeat the header's `PixelSpacing`, from which viewers work out sizes.
    """
    source = _conforming_copy(header)
    if not copy_spacing:
        source.pop("PixelSpacing", None)
    if _every_frame_has_a_place(source, len(class_maps)):
        segmentation = _segmentation(source, class_maps, class_names)
    else:
        # highdicom takes only stills without a place in the patient: it describes the first frame as one.
        source.SOPClassUID = uid.SecondaryCaptureImageStorage
        source.pop("FrameOfReferenceUID", None)
        source.pop("NumberOfFrames", None)
        segmentation = _segmentation(source, class_maps[:1], class_names)
        for element in segmentation.iterall():
            # Not the references to studies, which highdicom copies from the source.
            if element.keyword == "ReferencedSOPClassUID" and element.value == source.SOPClassUID:
                element.value = header.SOPClassUID
        segmentation.PatientOrientation = source.get("PatientOrientation", "")
        if len(class_maps) > 1:
            _extend_to_all_frames(segmentation, class_maps)
    # In memory first: pydicom puts a whole traceback into the message of a full disk.
    segmentation.save_as(encoded := BytesIO())
    with replacing(path) as draft:
        draft.write_bytes(encoded.getbuffer())


def _conforming_copy(header: Dataset) -> Dataset:
    """A copy of `header` without the gaps and malformed values of old or anonymised files, which highdicom refuses."""
    source = copy.deepcopy(header)
    source.decode()
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
        if not source.get(keyword):
            raise ValueError(f"it has no {keyword} for a DICOM segmentation to refer to")
    for keyword in ("PatientID", "PatientName", "AccessionNumber", "StudyID", "SliceThickness"):
        source.setdefault(keyword, "")
    for keyword, kind, separator in [("PatientBirthDate", DA, "."), ("StudyDate", DA, "."), ("StudyTime", TM, ":")]:
        try:
            setattr(source, keyword, kind(str(source.get(keyword) or "").replace(separator, "")))
        except ValueError:
            setattr(source, keyword, "")
    if source.get("PatientSex") not in ("M", "F", "O"):
        source.PatientSex = ""
    return source


def _every_frame_has_a_place(source: Dataset, frame_count: int) -> bool:
    if highdicom.spatial.get_image_coordinate_system(source) is None:
        return False
    is_whole_slice = frame_count == 1 and all(map(source.get, SLICE_GEOMETRY))
    return is_whole_slice or "PerFrameFunctionalGroupsSequence" in source


def _extend_to_all_frames(segmentation: Dataset, class_maps: np.ndarray) -> None:
    """Extend the segmentation of a loop's first frame, so that it has a frame for each segment and source frame."""
    by_source_frame = copy.deepcopy(segmentation.DimensionIndexSequence[0])
    by_source_frame.DimensionIndexPointer = Tag("TemporalPositionIndex")
    by_source_frame.FunctionalGroupPointer = Tag("FrameContentSequence")
    by_source_frame.DimensionDescriptionLabel = "Source frame"
    segmentation.DimensionIndexSequence.append(by_source_frame)

    templates = segmentation.PerFrameFunctionalGroupsSequence
    frames = list(product(range(1, len(templates) + 1), range(len(class_maps))))
    per_frame = []
    for label, index in frames:
        groups = copy.deepcopy(templates[label - 1])
        groups.DerivationImageSequence[0].SourceImageSequence[0].ReferencedFrameNumber = index + 1
        groups.FrameContentSequence[0].TemporalPositionIndex = index + 1
        groups.FrameContentSequence[0].DimensionIndexValues = [label, index + 1]
        per_frame.append(groups)
    segmentation.PerFrameFunctionalGroupsSequence = per_frame
    segmentation.NumberOfFrames = len(frames)
    # Frames follow each other bit by bit, so only eight together are sure to fill whole bytes.
    eights = (frames[start : start + 8] for start in range(0, len(frames), 8))
    packed = (
        np.packbits([class_maps[index] == label for label, index in eight], bitorder="little") for eight in eights
    )
    segmentation.PixelData = b"".join(part.tobytes() for part in packed)


def _segmentation(source: Dataset, class_maps: np.ndarray, class_names: Sequence[str]) -> Dataset:
    return highdicom.seg.Segmentation(
        source_images=[source],
        pixel_array=class_maps,
        omit_empty_frames=False,
        segmentation_type=highdicom.seg.SegmentationTypeValues.BINARY,
        segment_descriptions=[_description(label, name) for label, name in enumerate(class_names, 1)],
        series_instance_uid=uid.generate_uid(prefix=None),
        series_number=SERIES_NUMBER,
        sop_instance_uid=uid.generate_uid(prefix=None),
        instance_number=1,
        manufacturer="mfseg",
        manufacturer_model_name="mfseg",
        software_versions=__version__,
        device_serial_number="0",
        series_description="mfseg lesions (research use)",
        content_label="LESIONS",
        specific_character_set="ISO_IR 192",
    )


def _description(label: int, name: str) -> highdicom.seg.SegmentDescription:
    # A backslash would split the label into two values.
    text = name.replace("\\", "/").encode()[:LONGEST_LABEL].decode(errors="ignore")
    return highdicom.seg.SegmentDescription(
        segment_number=label,
        segment_label=text,
        segmented_property_category=ABNORMAL_STRUCTURE,
        segmented_property_type=LESION,
        algorithm_type=highdicom.seg.SegmentAlgorithmTypeValues.AUTOMATIC,
        algorithm_identification=highdicom.AlgorithmIdentificationSequence(
            name="mfseg", family=ARTIFICIAL_INTELLIGENCE, version=__version__
        ),
        display_color=highdicom.color.CIELabColor.from_rgb(*class_colour(label)),
    )
