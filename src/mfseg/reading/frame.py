"""One picture, and what its file says about where the tissue is and at what scale."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

Spacing = tuple[float, float]
"""Millimetres from one row to the next, and from one column to the next."""

SAME_SCALE_TOLERANCE = 1e-3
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
    """None for the zeros and NaNs that files hold in place of a scale."""
    return (float(row_mm), float(column_mm)) if 0 < row_mm < math.inf and 0 < column_mm < math.inf else None


def common_spacing(spacings: Iterable[Spacing | None]) -> Spacing | None:
    """The scale that all of `spacings` agree on, if there is one."""
    remaining = iter(spacings)
    if (first := next(remaining, None)) is None:
        return None
    agree = all(other and np.allclose(other, first, rtol=SAME_SCALE_TOLERANCE, atol=0) for other in remaining)
    return first if agree else None
