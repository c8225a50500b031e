"""The one rule that takes a picture to a network's square input, and its inverse.

The tissue window is stretched to the square, with no padding. Pixel centres lie at half-integers in both, so nothing
shifts. Axes are (row, column) from the top left.
"""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mfseg.outlines import Outline, Outlines
from mfseg.reading import tissue_window

BAND = 256  # rows enlarged at once, so that a photograph's logits never exist at its full size
MOST_HALVINGS = 3  # by then each pixel is the mean of 64 samples

Window = tuple[slice, slice]
"""Rows and columns of a picture."""


@dataclass(frozen=True)
class Placement:
    """The `rows` and `columns` that the network saw of a picture of `shape`."""

    shape: tuple[int, int]
    rows: slice
    columns: slice

    @classmethod
    def of_whole(cls, shape: tuple[int, int]) -> "Placement":
        return cls(shape, slice(0, shape[0]), slice(0, shape[1]))

    def enlarge(self, cells: Outline, logits: np.ndarray, score: float) -> Outline | None:
        """A connected part of a map's positive `cells`, as the pixels where `logits`, resized bilinearly, are above 0.

        Only the part's own box is resized. No pixel mixes two parts, so this equals resizing the whole map.
        """
        (rows, columns), grid = cells.window, logits.shape
        first = max(rows.start - 1, 0), max(columns.start - 1, 0)
        alone = -np.abs(logits[first[0] : rows.stop + 1, first[1] : columns.stop + 1])
        own = alone[rows.start - first[0] : rows.stop - first[0], columns.start - first[1] : columns.stop - first[1]]
        np.negative(own, out=own, where=cells.pixels)
        top, height, row_step, first_row = _span(self.rows, first[0], alone.shape[0], grid[0])
        left, width, column_step, first_column = _span(self.columns, first[1], alone.shape[1], grid[1])
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        pixels = np.empty((height, width), bool)
        for row in range(0, height, BAND):
            band = pixels[row : row + BAND]
            to_cells = np.array([[column_step, 0, first_column], [0, row_step, first_row + row * row_step]])
            large = cv2.warpAffine(alone, to_cells, band.shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
            np.greater(large, 0, out=band)
        return Outline.around(pixels, top, left, cells.label, score)

    def shrink(self, outlines: Outlines, size: int) -> Outlines:
        """The picture's lesions on the square, sampled at its pixel centres. One that none falls on is dropped."""
        rows, columns = sampled_pixels(self.rows, size), sampled_pixels(self.columns, size)
        lesions = []
        for lesion in outlines.lesions:
            (top, bottom), (left, right) = (
                np.searchsorted(centres, (span.start, span.stop)).tolist()
                for centres, span in zip((rows, columns), lesion.window, strict=True)
            )
            pixels = lesion.pixels[np.ix_(rows[top:bottom] - lesion.top, columns[left:right] - lesion.left)]
            if pixels.any():
                lesions.append(replace(lesion, top=top, left=left, pixels=pixels))
        return Outlines((size, size), lesions)


def fit(image: np.ndarray, size: int, window: Window | None = None) -> tuple[np.ndarray, Placement]:
    """Stretch the `window` of an H x W x 3 picture, by default its tissue, to `size` x `size` x 3."""
    placement = Placement(image.shape[:2], *(window or tissue_window(image)))
    pixels = np.asarray(image)[placement.rows, placement.columns]
    # A bilinear step, then halvings: nearly as smooth as averaging over areas, and several times faster.
    halvings = max(0, int(math.log2(math.sqrt(pixels.shape[0] * pixels.shape[1]) / size)))
    for level in range(min(halvings, MOST_HALVINGS), -1, -1):
        side = size << level
        if pixels.shape[:2] != (side, side):
            pixels = cv2.resize(pixels, (side, side), interpolation=cv2.INTER_LINEAR)
    return np.ascontiguousarray(pixels), placement


def sampled_pixels(window: slice, size: int) -> np.ndarray:
    """Along one axis: the pixel under the centre of each of `size` equal parts of `window`."""
    return window.start + (2 * np.arange(size) + 1) * (window.stop - window.start) // (2 * size)


def _span(window: slice, first_cell: int, cells: int, grid: int) -> tuple[int, int, float, float]:
    """The first and number of pixels that some cells cover, the cells a pixel, and the first pixel's place in them."""
    length = window.stop - window.start
    first, last = first_cell * length // grid, -(-(first_cell + cells) * length // grid)
    step = grid / length
    return window.start + first, last - first, step, (first + 0.5) * step - 0.5 - first_cell
