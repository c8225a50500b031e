"""One picture, and what its file says about where the tissue is and at what scale."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

Spacing = tuple[float, float]
"""Millimetres from one row to the next, and from one column to the next."""

SAME_SCALE_TOLERANCE = 1e-3
# What screens, cameras and editors write as a picture's dots per inch or per centimetre.
PRINT_RESOLUTIONS = (72, 75, 96, 100, 120, 144, 150, 180, 192, 200, 220, 240, 300, 330, 350, 360, 400, 600, 1200)
PRINT_DOTS_MM = (*(25.4 / dots for dots in PRINT_RESOLUTIONS), *(10 / dots for dots in (28, 37, 38, 59, 118)))
PRINT_DOT_TOLERANCE = 2e-4  # PNG and BMP round to whole dots per metre
PRINT_SIZE = (
    "its pixel size is a print size, made from a picture's dots per inch: "
    "sizes are in pixels unless the scale is given, as with --spacing-mm"
)
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From the patient axes of DICOM and ITK to those of NIfTI."""


@dataclass(frozen=True)
class Region:
    """A pane of a picture; `bottom` and `right` lie just outside it. A Doppler or M-mode trace is not `tissue`.

    An `inset`, such as a colour-flow box, is only a part of the tissue on show.
    """

    top: int
    left: int
    bottom: int
    right: int
    spacing_mm: Spacing | None = None
    tissue: bool = True
    inset: bool = False


class Frame(np.ndarray):
    """H x W x 3 uint8 RGB with its `regions`. Copies keep them; slices and results of arithmetic have none."""

    regions: tuple[Region, ...] = ()

    @classmethod
    def of(cls, pixels: np.ndarray, regions: Iterable[Region] = ()) -> "Frame":
        frame = np.require(pixels, requirements=["C", "W"]).view(cls)
        frame.regions = tuple(regions)
        return frame

    def copy(self, order: Any = "C") -> "Frame":
        return Frame.of(np.array(self, order=order), self.regions)

    def __copy__(self) -> "Frame":
        return self.copy()

    def __deepcopy__(self, memo: Any) -> "Frame":
        return self.copy()

    def __reduce__(self) -> tuple[Any, ...]:
        return Frame.of, (np.asarray(self), self.regions)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        # Otherwise `frame.mean()` is a Frame of no dimensions rather than a number.
        return array[()] if return_scalar else array


def regions_of(image: np.ndarray) -> tuple[Region, ...]:
    return image.regions if isinstance(image, Frame) else ()


def tissue_window(image: np.ndarray) -> tuple[slice, slice]:
    """The rows and columns to segment: the box round the marked tissue, or all of an unmarked picture."""
    panes = [region for region in regions_of(image) if region.tissue]
    if all(pane.inset for pane in panes):
        panes = [Region(0, 0, *image.shape[:2])]
    rows = slice(min(pane.top for pane in panes), max(pane.bottom for pane in panes))
    columns = slice(min(pane.left for pane in panes), max(pane.right for pane in panes))
    return rows, columns


def true_spacing(row_mm: float, column_mm: float) -> Spacing | None:
    """The two steps as a spacing, or None for the zeros, NaNs and absurd sizes that files hold in place of one."""
    return (float(row_mm), float(column_mm)) if 1e-12 < row_mm < 1e12 and 1e-12 < column_mm < 1e12 else None


def is_print_size(spacing: Spacing) -> bool:
    """Whether `spacing` is what a converter such as ITK makes of a photograph's dots per inch."""
    return all(any(math.isclose(step, dot, rel_tol=PRINT_DOT_TOLERANCE) for dot in PRINT_DOTS_MM) for step in spacing)


def common_spacing(spacings: Iterable[Spacing | None]) -> Spacing | None:
    """The scale that all of `spacings` agree on, if there is one."""
    remaining = iter(spacings)
    if (first := next(remaining, None)) is None:
        return None
    agree = all(other and np.allclose(other, first, rtol=SAME_SCALE_TOLERANCE, atol=0) for other in remaining)
    return first if agree else None
