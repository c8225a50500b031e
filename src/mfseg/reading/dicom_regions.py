"""The regions of a DICOM picture with their scales, and the check that they still fit its pixels.

A tool that resizes a picture often leaves the regions as they were, so that their scale is no longer true. One that
cuts off a side leaves the scale true. The header alone cannot always tell the two apart.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from pydicom import Dataset

from mfseg.reading.dicom_header import first_number, pixel_spacing
from mfseg.reading.frame import PRINT_SIZE, Region, is_print_size, true_spacing

# Codes of the US Region Calibration module: PS3.3 C.8.5.5.
CENTIMETRES = 3
TWO_DIMENSIONAL, M_MODE, SPECTRAL, WAVEFORM, GRAPHICS = 1, 2, 3, 4, 5
COLOUR_FLOW, LEGEND_BARS = 2, (13, 14)
# These modalities are not converted from photographs, and some have a pitch of a whole number of dots per inch.
MEASURING_DETECTORS = ("CR", "CT", "DX", "MG", "MR", "RF", "XA")

SLACK = 0.03  # of the picture's side: how far an edge of the tissue may lie from where it is expected
LEAST_FILL = 0.2  # of the fullest row or column: what a row or column of tissue holds, and one of text does not
SAMPLES_A_SIDE = 150

RESIZED = (
    "its ultrasound regions {}, which seems to have been shrunk or enlarged after capture: "
    "sizes are in pixels unless the scale is given, as with --spacing-mm"
)

Span = tuple[int, int]


def regions(
    header: Dataset, shape: tuple[int, int], first_frame: Callable[[], np.ndarray]
) -> tuple[tuple[Region, ...], list[str]]:
    """The regions of the picture with their scales, and any warning. `first_frame` is called only if it is needed."""
    (height, width), warnings = shape, []
    panes = [pane for pane in map(_region, header.get("SequenceOfUltrasoundRegions") or ()) if pane]
    if not any(pane.spacing_mm for pane in panes) and (spacing := pixel_spacing(header)):
        if is_print_size(spacing) and header.get("Modality") not in MEASURING_DETECTORS:
            warnings.append(PRINT_SIZE)
        elif not panes:
            return (Region(0, 0, height, width, spacing),), []
        else:
            panes = [replace(pane, spacing_mm=spacing) if pane.tissue else pane for pane in panes]
    if panes and (fault := _misfit(panes, shape, first_frame)):
        return (), [RESIZED.format(fault)]
    visible = (pane for pane in panes if pane.top < height and pane.left < width)
    clipped = (replace(pane, bottom=min(pane.bottom, height), right=min(pane.right, width)) for pane in visible)
    return tuple(clipped), warnings


def _region(item: Dataset) -> Region | None:
    """None for what is only drawn over or beside the picture, such as an ECG line or a grey bar."""
    corners = [first_number(item, f"RegionLocation{corner}") for corner in ("MinY0", "MinX0", "MaxY1", "MaxX1")]
    layout = item.get("RegionSpatialFormat")
    if None in corners or item.get("RegionDataType") in LEGEND_BARS or layout in (WAVEFORM, GRAPHICS):
        return None
    top, left, last_row, last_column = (max(0, int(corner or 0)) for corner in corners)
    if last_row <= top or last_column <= left:
        return None
    box = top, left, last_row + 1, last_column + 1
    if layout in (M_MODE, SPECTRAL):
        return Region(*box, tissue=False)
    inset = item.get("RegionDataType") == COLOUR_FLOW
    if item.get("PhysicalUnitsXDirection") == item.get("PhysicalUnitsYDirection") == CENTIMETRES:
        row_cm, column_cm = (abs(first_number(item, f"PhysicalDelta{axis}") or 0) for axis in "YX")
        return Region(*box, true_spacing(10 * row_cm, 10 * column_cm), inset=inset)
    return Region(*box, inset=inset) if layout == TWO_DIMENSIONAL else None


def _misfit(panes: Sequence[Region], shape: tuple[int, int], first_frame: Callable[[], np.ndarray]) -> str | None:
    """How the regions show that the picture was resized, if they do."""
    stated = (
        (min(pane.top for pane in panes), max(pane.bottom for pane in panes)),
        (min(pane.left for pane in panes), max(pane.right for pane in panes)),
    )
    # Scanners often state the edge one pixel too far.
    overruns = [end > side + 1 for (_, end), side in zip(stated, shape, strict=True)]
    if all(overruns):
        return "overrun the picture"
    if any(overruns):
        cut, other = overruns.index(True), overruns.index(False)
        # What comes before the regions along the cut axis is a banner or a column of text.
        skipped = min(stated[cut][0], shape[cut] - 1)
        found = _tissue_spans(first_frame()[skipped:] if cut == 0 else first_frame()[:, skipped:])[other]
        is_crop = found and _rules_out_shrinking(stated[other], found, shape[other], shape[cut] / stated[cut][1])
        return None if is_crop else "overrun the picture"
    fills_picture = all(end - start > (1 - 2 * SLACK) * side for (start, end), side in zip(stated, shape, strict=True))
    if fills_picture or all(pane.inset for pane in panes):
        return None
    rows, columns = _tissue_spans(first_frame())
    is_resized = rows and columns and _is_scaled_copy(stated, (rows, columns), shape)
    return "do not lie on the tissue in the picture" if is_resized else None


def _rules_out_shrinking(stated: Span, found: Span, side: int, most: float) -> bool:
    """Whether, along the axis that was not cut, the tissue lies where shrinking by `most` or more could not put it."""
    is_inside = found[0] >= stated[0] - SLACK * side and found[1] <= stated[1] + SLACK * side
    reaches_too_far = found[1] > most * stated[1] + SLACK * side
    is_centred = abs(sum(found) / sum(stated) - 1) < min((1 - most) / 2, 2 * SLACK)
    return is_inside and (reaches_too_far or is_centred)


def _is_scaled_copy(stated: tuple[Span, Span], found: tuple[Span, Span], shape: tuple[int, int]) -> bool:
    """Whether the tissue spills out of the stated box, and fills that box at some other magnification."""
    stated_edges, found_edges = np.ravel(stated), np.ravel(found)
    slack = SLACK * np.repeat(shape, 2)
    spills = (found_edges - stated_edges) * (-1, 1, -1, 1) > slack / 2
    misses = found_edges - stated_edges * sum(found[1]) / sum(stated[1])
    misses[1] = max(misses[1], 0)  # The deepest tissue may be as dark as the background.
    is_in_place = (abs(found_edges - stated_edges) <= slack)[2:].all()
    # Tissue that runs to the picture's edges has no background to show where it ends.
    has_background = found[1][1] - found[1][0] < (1 - 2 * SLACK) * shape[1]
    return bool(has_background and spills.any() and not is_in_place and (abs(misses) <= slack / 2).all())


def _tissue_spans(frame: np.ndarray) -> list[Span | None]:
    """The span of rows, and that of columns, over which a screen has broad parts that look like tissue."""
    step = max(1, min(frame.shape[:2]) // SAMPLES_A_SIDE)
    grey = np.asarray(frame)[::step, ::step, 1].astype(np.int16)
    # Speckle differs from its neighbours both ways. A background or a banner does not, and nor do most edges.
    is_echo = np.minimum(*(abs(np.diff(grey, axis=axis, prepend=grey.take([0], axis))) for axis in (0, 1))) > 0
    spans: list[Span | None] = []
    for fill in (is_echo.sum(axis=1), is_echo.sum(axis=0)):
        runs = np.flatnonzero(np.diff(fill > LEAST_FILL * fill.max(), prepend=False, append=False)).reshape(-1, 2)
        lengths = runs[:, 1] - runs[:, 0]
        broad = runs[2 * lengths > lengths.max(initial=0)] * step
        spans.append((int(broad.min()), int(broad.max())) if broad.size else None)
    return spans
