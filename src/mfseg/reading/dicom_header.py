"""What a DICOM header says about place, scale and time."""

import math

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from mfseg.reading.frame import LPS_TO_RAS, Spacing, common_spacing, true_spacing

# Ultrasound, cameras, dermoscopes, endoscopes and microscopes: 1 x 1 mm there is a converter's placeholder.
FINER_THAN_A_MILLIMETRE = ("US", "XC", "DMS", "ES", "GM", "SM")


def pixel_spacing(header: Dataset) -> Spacing | None:
    """The `PixelSpacing` that all frames have, unless it is a placeholder."""
    frames = range(len(header.get("PerFrameFunctionalGroupsSequence") or [None]))
    stated = (_numbers(functional_group(header, "PixelMeasuresSequence", index), "PixelSpacing") for index in frames)
    spacing = common_spacing(true_spacing(*pair) if len(pair) == 2 else None for pair in stated)
    return None if spacing == (1, 1) and header.get("Modality") in FINER_THAN_A_MILLIMETRE else spacing


def frames_per_second(header: Dataset) -> float | None:
    if milliseconds := first_number(header, "FrameTime"):
        return 1000 / milliseconds
    return first_number(header, "CineRate") or first_number(header, "RecommendedDisplayFrameRate")


def patient_affine(header: Dataset, spacing_mm: Spacing | None) -> np.ndarray | None:
    """From voxels to RAS for a slice that has a place in the patient. Ultrasound and photographs have none."""
    directions, origin = _numbers(header, "ImageOrientationPatient"), _numbers(header, "ImagePositionPatient")
    if spacing_mm is None or len(directions) != 6 or len(origin) != 3:
        return None
    along_row, along_column = np.reshape(directions, (2, 3))
    normal = np.cross(along_row, along_column)
    if not normal.any():
        return None
    affine = np.eye(4)
    affine[:3] = np.column_stack([along_row * spacing_mm[1], along_column * spacing_mm[0], normal, origin])
    return LPS_TO_RAS @ affine


def plane_directions(header: Dataset, index: int) -> list[float]:
    """The directions of a frame's rows and columns in the patient; empty if it has no place there."""
    return _numbers(functional_group(header, "PlaneOrientationSequence", index), "ImageOrientationPatient")


def functional_group(header: Dataset, keyword: str, index: int) -> Dataset:
    """Where one frame's values are kept: in a functional group in enhanced files, else in the header itself."""
    own = (header.get("PerFrameFunctionalGroupsSequence") or [])[index : index + 1]
    for groups in [*own, *(header.get("SharedFunctionalGroupsSequence") or [])]:
        if items := groups.get(keyword):
            return items[0]
    return header


def first_number(item: Dataset, keyword: str) -> float | None:
    return next(iter(_numbers(item, keyword)), None)


def _numbers(item: Dataset, keyword: str) -> list[float]:
    """An element's numbers. There are none if it is missing or malformed, which is no reason to refuse the picture."""
    try:
        value = item.get(keyword)
        numbers = [float(number) for number in (value if isinstance(value, MultiValue | list) else [value])]
    except (TypeError, ValueError):
        return []
    return numbers if all(map(math.isfinite, numbers)) else []
