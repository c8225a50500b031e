"""Sizes of lesions: in millimetres where the file has a true scale, otherwise in pixels."""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from mfseg.errors import MfsegError
from mfseg.outlines import Outline, Outlines
from mfseg.reading.frame import Region, Spacing, common_spacing, regions_of, true_spacing


@dataclass(frozen=True, eq=False)
class Lesion:
    """An outline with its sizes. Lengths are in `unit` and the area in its square."""

    outline: Outline
    unit: Literal["mm", "px"]
    area: float
    longest_diameter: float
    perpendicular_diameter: float
    height: float
    width: float
    circularity: float

    @property
    def label(self) -> int:
        return self.outline.label

    @property
    def score(self) -> float:
        return self.outline.score

    @property
    def box(self) -> tuple[int, int, int, int]:
        """Top, left, bottom and right in pixels; bottom and right lie just outside the lesion."""
        rows, columns = self.outline.window
        return rows.start, columns.start, rows.stop, columns.stop

    @property
    def height_over_width(self) -> float:
        return self.height / self.width


def measure(outlines: Outlines, image: np.ndarray, spacing_mm: Spacing | None = None) -> list[Lesion]:
    """Measure each lesion at `spacing_mm` (row, column), or else at the scale of the region that it lies in."""
    if spacing_mm is not None and true_spacing(*spacing_mm) is None:
        raise MfsegError(f"spacing_mm must be two positive numbers, not {spacing_mm}")
    return [
        _measure(outline, spacing_at(image, outline) if spacing_mm is None else spacing_mm)
        for outline in outlines.lesions
    ]


def spacing_at(image: np.ndarray, outline: Outline) -> Spacing | None:
    """The scale of the region that holds the whole lesion; None if none does, or a region at another scale cuts in."""
    shares = [(region, _pixels_within(outline, region)) for region in regions_of(image)]
    area = outline.area
    if not any(share == area for _, share in shares):
        return None
    return common_spacing(region for region, share in shares if share)


def _pixels_within(outline: Outline, region: Region) -> int:
    rows = slice(max(region.top - outline.top, 0), max(region.bottom - outline.top, 0))
    columns = slice(max(region.left - outline.left, 0), max(region.right - outline.left, 0))
    return int(np.count_nonzero(outline.pixels[rows, columns]))


def _measure(outline: Outline, spacing_mm: Spacing | None) -> Lesion:
    row_step, column_step = spacing_mm or (1.0, 1.0)
    height, width = outline.pixels.shape
    area = outline.area * row_step * column_step
    points = cv2.convexHull(cv2.findNonZero(outline.pixels.view(np.uint8))).reshape(-1, 2) * (column_step, row_step)
    longest = float(np.linalg.norm(points[:, None] - points, axis=2).max()) or row_step
    across = area / longest * 4 / math.pi
    unit: Literal["mm", "px"] = "px" if spacing_mm is None else "mm"
    return Lesion(outline, unit, area, longest, across, height * row_step, width * column_step, across / longest)
