"""Class maps as a DICOM segmentation that refers to its source's frames."""

import copy
from collections.abc import Sequence
from pathlib import Path

import highdicom
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.coding import Code

from mfseg import __version__
from mfseg.files import replacing
from mfseg.writing.pictures import class_colour

ABNORMAL_STRUCTURE = Code("49755003", "SCT", "Morphologically Abnormal Structure")
LESION = Code("52988006", "SCT", "Lesion")
ARTIFICIAL_INTELLIGENCE = Code("123110", "DCM", "Artificial Intelligence")
SERIES_NUMBER = 900
LONGEST_LABEL = 64

# These must be present even if empty, and anonymisers often delete them.
REQUIRED_OF_SOURCE = (
    *("PatientID", "PatientName", "PatientBirthDate", "PatientSex"),
    *("AccessionNumber", "StudyID", "StudyDate", "StudyTime"),
)


def write_dicom_seg(path: Path, header: Dataset, class_maps: np.ndarray, class_names: Sequence[str]) -> None:
    """One binary segment for each class, from F x H x W `class_maps` and the source's `header`."""
    source = copy.deepcopy(header)
    source.decode()
    for keyword in REQUIRED_OF_SOURCE:
        source.setdefault(keyword, "")
    for keyword in ("StudyInstanceUID", "SeriesInstanceUID", "SOPInstanceUID", "SOPClassUID"):
        if not source.get(keyword):
            raise ValueError(f"it has no {keyword} for a DICOM segmentation to refer to")
    segmentation = highdicom.seg.Segmentation(
        source_images=[source],
        pixel_array=class_maps,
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
    with replacing(path) as draft:
        segmentation.save_as(draft)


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
