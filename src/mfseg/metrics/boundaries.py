"""How far apart the borders of two masks lie.

A border is the pixels of a mask that have a side on the background or the picture's edge, and distances run between
their centres. Only those pixels are searched, where a distance transform would visit every pixel.
"""

from typing import Any, NamedTuple

import cv2
import numpy as np

from mfseg.reading.frame import Spacing

CROSS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
EXACT_TREE: dict[str, Any] = {"algorithm": 4, "leaf_max_size": 24}
# A distance of exactly the tolerance is within it, however it was rounded.
ROUNDING = 1 + 1e-6


class Agreement(NamedTuple):
    hd95: float
    surface_dice: float


def agreement(one: np.ndarray, other: np.ndarray, spacing: Spacing, tolerance: float) -> Agreement:
    """Compare the borders of two boolean masks, neither of which may be empty.

    HD95 is the greater of the two directions' 95th percentiles. It and `tolerance` are in the unit of `spacing`.
    """
    # In columns, so that square pixels keep whole coordinates, which float32 holds exactly.
    ours, theirs = (_border(mask) * np.array([1, spacing[0] / spacing[1]], np.float32) for mask in (one, other))
    distances = [_nearest(ours, theirs) * spacing[1], _nearest(theirs, ours) * spacing[1]]
    within = sum(int(np.count_nonzero(each <= tolerance * ROUNDING)) for each in distances)
    return Agreement(max(map(_percentile_95, distances)), within / sum(map(len, distances)))


def _border(mask: np.ndarray) -> np.ndarray:
    """The (column, row) of each border pixel, as an N x 2 array."""
    pixels = mask.view(np.uint8)
    inner = cv2.erode(pixels, CROSS, borderType=cv2.BORDER_CONSTANT, borderValue=0)
    return np.stack(np.divmod(np.flatnonzero(pixels != inner), mask.shape[1])[::-1], axis=1).astype(np.float32)


def _nearest(points: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The distance from each of `points` to the nearest of `others`, in rising order."""
    _, squares = cv2.flann.Index(others, EXACT_TREE).knnSearch(points, 1, params={})
    return np.sqrt(np.sort(squares.ravel()), dtype=float)


def _percentile_95(rising: np.ndarray) -> float:
    """The same as `np.percentile`, whose checks would take longer than the search for the distances."""
    return float(np.interp(0.95 * (len(rising) - 1), np.arange(len(rising)), rising))
