"""The pixels of shapes that are given as numbers. Points are (x, y), and the top left pixel spans 0 to 1 on both."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from mfseg.outlines import Outline, Outlines

# A polygon up to this wide that misses every pixel's centre is a very small lesion. A longer one is a line.
SPECK_PIXELS = 3
LARGEST_COORDINATE = 1e9


def filled(rings: Sequence[np.ndarray], shape: tuple[int, int], label: int = 1, holes: bool = False) -> Outline | None:
    """The pixels whose centres lie in any of the N x 2 `rings`, or with `holes`, in an odd number of them.

    OpenCV's fill is not used because it adds half a pixel all round.
    """
    points = np.concatenate(rings)
    if not (np.abs(points) < LARGEST_COORDINATE).all():
        raise ValueError("a coordinate is huge or not a number")
    (left, top), (right, bottom) = (
        np.clip(corner, 0, shape[::-1]).astype(int).tolist()
        for corner in (np.floor(points.min(axis=0)), np.ceil(points.max(axis=0)))
    )
    if top == bottom or left == right:
        return None
    inside = np.zeros((bottom - top, right - left), bool)
    centres = np.arange(top, bottom)[:, None] + 0.5
    for ring in rings:
        (x0, y0), (x1, y1) = ring.T, np.roll(ring, -1, axis=0).T
        rows, edges = np.nonzero((y0 <= centres) != (y1 <= centres))
        x = x0[edges] + (centres[rows, 0] - y0[edges]) * (x1 - x0)[edges] / (y1 - y0)[edges]
        crossings = np.zeros((len(inside), inside.shape[1] + 1), np.uint8)
        np.add.at(crossings, (rows, np.clip(np.ceil(x - 0.5) - left, 0, inside.shape[1]).astype(int)), 1)
        in_ring = crossings.cumsum(axis=1, dtype=np.uint8)[:, :-1] % 2 == 1
        inside = inside ^ in_ring if holes else inside | in_ring
    return Outline.around(inside, top, left, label)


def polygon(rings: Sequence[ArrayLike], shape: tuple[int, int], holes: bool = False) -> Outline:
    """As `filled`, for an annotation that must not vanish: raises `ValueError` if it marks nothing in the image."""
    corners = [np.array(ring, float).reshape(-1, 2) for ring in rings]
    if max(map(len, corners), default=0) < 3:
        raise ValueError("it is a point or a line, and not an outline")
    if outline := filled(corners, shape, holes=holes):
        return outline
    points = np.concatenate(corners)
    x, y = points.mean(axis=0)
    if np.ptp(points, axis=0).max() <= SPECK_PIXELS and 0 <= x < shape[1] and 0 <= y < shape[0]:
        return Outline(int(y), int(x), np.ones((1, 1), bool))
    raise ValueError("it covers no pixel of the image")


def ellipse(centre: ArrayLike, radii: ArrayLike, degrees: float, shape: tuple[int, int]) -> Outline:
    """An ellipse with (x, y) `centre` and `radii`, turned clockwise about its centre."""
    from skimage import draw  # Slow to import, and few data sets have ellipses.

    (x, y), (across, down) = numbers = np.array([centre, radii], float)
    if not (np.abs([*numbers.ravel(), degrees]) < LARGEST_COORDINATE).all():
        raise ValueError("a coordinate is huge or not a number")
    pixels = np.zeros(shape, bool)
    if across and down:
        # scikit-image counts from the first pixel's centre, and turns the other way.
        pixels[draw.ellipse(y - 0.5, x - 0.5, abs(down), abs(across), shape, -np.radians(degrees))] = True
    return Outline.around(pixels) or polygon([[(x - across, y - down), (x, y), (x + across, y + down)]], shape)


def patch(pixels: np.ndarray, top: int, left: int, shape: tuple[int, int]) -> Outline | None:
    """Boolean `pixels` placed at (`top`, `left`), less any that fall outside the image."""
    inside = pixels[max(0, -top) : max(0, shape[0] - top), max(0, -left) : max(0, shape[1] - left)]
    if pixels.any() and not inside.any():
        raise ValueError("it covers no pixel of the image")
    return Outline.around(np.ascontiguousarray(inside), max(0, top), max(0, left)) if inside.size else None


def combined(parts: Sequence[Outline], less: Sequence[Outline] = ()) -> Outline | None:
    """All the pixels of `parts` that are not in `less`, as one lesion of the first part's class."""
    everything = [*parts, *less]
    top, left = min(one.top for one in everything), min(one.left for one in everything)
    shape = max(one.window[0].stop for one in everything) - top, max(one.window[1].stop for one in everything) - left
    kept, erased = (
        Outlines(shape, [Outline(one.top - top, one.left - left, one.pixels) for one in group]).class_map() > 0
        for group in (parts, less)
    )
    return Outline.around(kept & ~erased, top, left, parts[0].label)


def from_runs(runs: Sequence[int], shape: tuple[int, int]) -> np.ndarray:
    """Boolean pixels from the lengths of alternating runs along the rows, starting with background."""
    if min(runs, default=0) < 0 or sum(runs) != shape[0] * shape[1]:
        raise ValueError("the run lengths do not add up to the image's size")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape)
