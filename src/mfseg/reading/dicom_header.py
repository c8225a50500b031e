"""What a DICOM header says about place, scale and time."""

import math
from dataclasses import replace

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from mfseg.reading.frame import LPS_TO_RAS, Region, Spacing, common_spacing, true_spacing

# Codes of the US Region Calibration module: PS3.3 C.8.5.5.
CENTIMETRES = 3
TWO_DIMENSIONAL, M_MODE, SPECTRAL = 1, 2, 3
COLOUR_FLOW, LEGEND_BARS = 2, (13, 14)
# Ultrasound, cameras, dermoscopes, endoscopes and microscopes: 1 x 1 mm there is a converter's placeholder.
FINER_THAN_A_MILLIMETRE = ("US", "XC", "DMS", "ES", "GM", "SM")

SHRUNK = "its ultrasound regions overrun the picture, which was shrunk after capture: the stated scale is not used"


def regions(header: Dataset, shape: tuple[int, int]) -> tuple[tuple[Region, ...], list[str]]:
    """The panes of the picture with their scales, and any warning about them."""
    height, width = shape
    items = header.get("SequenceOfUltrasoundRegions")
    if not items:
        spacing = _pixel_spacing(header)
        return ((Region(0, 0, height, width, spacing),) if spacing else ()), []
    panes = [pane for pane in map(_ultrasound_region, items) if pane]
    # Scanners often state the edge one pixel too far. An overrun one way only is a crop, which keeps the scale.
    if any(pane.bottom > height + 1 for pane in panes) and any(pane.right > width + 1 for pane in panes):
        return (), [SHRUNK]
    visible = (pane for pane in panes if pane.top < height and pane.left < width)
    return tuple(replace(pane, bottom=min(pane.bottom, height), right=min(pane.right, width)) for pane in visible), []


def frames_per_second(header: Dataset) -> float | None:
    if milliseconds := first_number(header, "FrameTime"):
        return 1000 / milliseconds
    return first_number(header, "CineRate") or first_number(header, "RecommendedDisplayFrameRate")


def patient_affine(header: Dataset, spacing_mm: Spacing | None) -> np.ndarray | None:
    """For slices that have a place in the patient; ultrasound and photographs have none."""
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
    """Those of a frame's rows and columns in the patient; empty if it has no place there."""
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
    """Empty if the value is missing or malformed, which is no reason to refuse the picture."""
    try:
        value = item.get(keyword)
        numbers = [float(number) for number in (value if isinstance(value, MultiValue | list) else [value])]
    except (TypeError, ValueError):
        return []
    return numbers if all(map(math.isfinite, numbers)) else []


def _pixel_spacing(header: Dataset) -> Spacing | None:
    """The spacing that all frames have."""
    frames = range(len(header.get("PerFrameFunctionalGroupsSequence") or [None]))
    stated = (_numbers(functional_group(header, "PixelMeasuresSequence", index), "PixelSpacing") for index in frames)
    spacing = common_spacing(true_spacing(*pair) if len(pair) == 2 else None for pair in stated)
    return None if spacing == (1, 1) and header.get("Modality") in FINER_THAN_A_MILLIMETRE else spacing


def _ultrasound_region(item: Dataset) -> Region | None:
    """None for what is only drawn over or beside the picture: an ECG line, a grey bar."""
    corners = [first_number(item, f"RegionLocation{corner}") for corner in ("MinY0", "MinX0", "MaxY1", "MaxX1")]
    if None in corners or item.get("RegionDataType") in LEGEND_BARS:
        return None
    top, left, last_row, last_column = (max(0, int(corner or 0)) for corner in corners)
    if last_row <= top or last_column <= left:
        return None
    box = top, left, last_row + 1, last_column + 1
    layout = item.get("RegionSpatialFormat")
    if layout in (M_MODE, SPECTRAL):
        return Region(*box, tissue=False)
    inset = item.get("RegionDataType") == COLOUR_FLOW
    if item.get("PhysicalUnitsXDirection") == item.get("PhysicalUnitsYDirection") == CENTIMETRES:
        row_cm, column_cm = (abs(first_number(item, f"PhysicalDelta{axis}") or 0) for axis in "YX")
        return Region(*box, true_spacing(10 * row_cm, 10 * column_cm), inset=inset)
    return Region(*box, inset=inset) if layout == TWO_DIMENSIONAL else None
