"""Sizes of lesions: in millimetres where the file has a true scale, otherwise in pixels.

scikit-image's `regionprops` is not used for these. Its perimeter refuses unequal spacing, its Feret diameter runs
between pixels' edges where calipers run between their centres, and importing it would double the start-up of
`mfseg predict`. The tests check the area, box and circularity against it.
"""

import math
from dataclasses import dataclass, field
from typing import Literal

import cv2
import numpy as np

from mfseg.errors import MfsegError
from mfseg.outlines import Outline, Outlines
from mfseg.reading.frame import Region, Spacing, common_spacing, regions_of, true_spacing


@dataclass(frozen=True, eq=False)
class Lesion:
    """An outline with its sizes. Lengths are in `unit` and the area in its square."""

    outline: Outline = field(repr=False)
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


def longest_diameter(outline: Outline, spacing: Spacing) -> float:
    """The longest diameter as `measure` gives it, without the cost of working out the other sizes."""
    return math.hypot(*_longest_chord(outline, _padded_and_corners(outline)[1], np.array(spacing[::-1], float)))


def spacing_at(image: np.ndarray, outline: Outline) -> Spacing | None:
    """The spacing of the image's region that holds the whole lesion.

    It is None if no region does, or if part of the lesion also lies in a region with another spacing.
    """
    shares = [(region, _pixels_within(outline, region)) for region in regions_of(image)]
    area = outline.area
    if not any(share == area for _, share in shares):
        return None
    return common_spacing(region.spacing_mm for region, share in shares if share)


def _pixels_within(outline: Outline, region: Region) -> int:
    rows = slice(max(region.top - outline.top, 0), max(region.bottom - outline.top, 0))
    columns = slice(max(region.left - outline.left, 0), max(region.right - outline.left, 0))
    return int(np.count_nonzero(outline.pixels[rows, columns]))


def _measure(outline: Outline, spacing_mm: Spacing | None) -> Lesion:
    row_step, column_step = map(float, (1, 1) if spacing_mm is None else spacing_mm)
    steps = np.array([column_step, row_step])
    height, width = outline.pixels.shape[0] * row_step, outline.pixels.shape[1] * column_step
    area = outline.area * row_step * column_step
    padded, centres = _padded_and_corners(outline)
    chord = _longest_chord(outline, centres, steps)
    longest = math.hypot(*chord)
    # The hull round the midpoints of the pixels' edges. They are doubled to keep them whole numbers.
    doubled_edge_midpoints = 2 * centres + np.array([[[1, 0]], [[-1, 0]], [[0, 1]], [[0, -1]]], np.int32)
    hull = cv2.convexHull(doubled_edge_midpoints.reshape(-1, 2)).reshape(-1, 2) * steps / 2
    return Lesion(
        outline=outline,
        unit="px" if spacing_mm is None else "mm",
        area=area,
        longest_diameter=longest,
        perpendicular_diameter=min(longest, _longest_chord_across(hull, np.divide(chord, longest))),
        height=height,
        width=width,
        circularity=min(1.0, 4 * math.pi * area / _perimeter(padded, row_step, column_step) ** 2),
    )


def _padded_and_corners(outline: Outline) -> tuple[np.ndarray, np.ndarray]:
    """The lesion's mask with a border of background, and the (x, y) in it of the corners of its convex hull."""
    padded = cv2.copyMakeBorder(outline.pixels.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=0)
    borders, _ = cv2.findContours(padded, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    return padded, cv2.convexHull(np.concatenate(borders)).reshape(-1, 2)


def _longest_chord(outline: Outline, corners: np.ndarray, steps: np.ndarray) -> tuple[float, float]:
    """The (x, y) vector between the two pixel centres that are farthest apart, as calipers would be placed.

    If the lesion's width or height is longer, as it is for a thin line, the vector is that instead.
    """
    x, y = (corners * steps).T
    start, end = divmod(int(((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2).argmax()), len(x))
    height, width = outline.pixels.shape
    chords = [(width * steps[0], 0), (0, height * steps[1]), (x[end] - x[start], y[end] - y[start])]
    return max(chords, key=lambda chord: math.hypot(*chord))


def _longest_chord_across(hull: np.ndarray, direction: np.ndarray) -> float:
    """The length of a convex polygon's longest chord at right angles to the unit vector `direction`."""
    # That chord always ends at a corner, so only the chords through corners are tried.
    along, across = hull @ direction, hull @ (-direction[1], direction[0])
    first = int(along.argmin())
    ring = np.arange(first, first + len(hull) + 1) % len(hull)
    along, across = along[ring], across[ring]
    last = int(along.argmax())
    # From the first corner to the farthest, the polygon's two sides are each a function of `along`.
    one_side = np.interp(along, along[: last + 1], across[: last + 1])
    other_side = np.interp(along, along[: last - 1 : -1], across[: last - 1 : -1])
    return float(np.abs(one_side - other_side).max())


def _perimeter(padded: np.ndarray, row_step: float, column_step: float) -> float:
    """The perimeter by Crofton's formula, from how often rows, columns and diagonals cross the border.

    Adding up pixel edges would make a disc 27% too long. Each family of lines counts for the distance between
    its lines times the angle that it stands for, so that unequal spacing comes out right.
    """
    along_rows = np.count_nonzero(padded[:, 1:] != padded[:, :-1])
    along_columns = np.count_nonzero(padded[1:] != padded[:-1])
    along_diagonals = np.count_nonzero(padded[1:, 1:] != padded[:-1, :-1])
    along_diagonals += np.count_nonzero(padded[1:, :-1] != padded[:-1, 1:])
    slant = math.atan2(row_step, column_step)
    return 0.5 * float(
        along_rows * row_step * slant
        + along_columns * column_step * (math.pi / 2 - slant)
        + along_diagonals * row_step * math.cos(slant) * math.pi / 4
    )
