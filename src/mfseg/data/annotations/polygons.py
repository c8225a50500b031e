"""Lesions given as numbers. Points are (x, y), and the top left pixel spans 0 to 1 on both."""

from collections.abc import Sequence

import numpy as np

from mfseg.outlines import Outline


def filled(rings: Sequence[np.ndarray], shape: tuple[int, int], label: int) -> Outline | None:
    """The pixels whose centres lie in any of the N x 2 `rings`. OpenCV's fill would add half a pixel all round."""
    points = np.concatenate(rings)
    if not np.isfinite(points).all():
        raise ValueError("a coordinate is not a number")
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
        inside |= crossings.cumsum(axis=1, dtype=np.uint8)[:, :-1] % 2 == 1
    return Outline.around(inside, top, left, label)


def run_length_decoded(counts: Sequence[int] | str, shape: tuple[int, int], label: int) -> Outline | None:
    """COCO's runs go down the columns, starting with background."""
    runs = _unpacked(counts) if isinstance(counts, str) else list(counts)
    if min(runs, default=0) < 0 or sum(runs) != shape[0] * shape[1]:
        raise ValueError("the run lengths do not add up to the image's size")
    pixels = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(shape, order="F")
    return Outline.around(np.ascontiguousarray(pixels), label=label)


def _unpacked(text: str) -> list[int]:
    """Five bits a character, lowest first, and a sixth for "more"; from the fourth, a run is told as a change."""
    runs: list[int] = []
    number = shift = 0
    for character in text:
        bits = ord(character) - 48
        number |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            number -= (bits & 16) << (shift - 4)
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs
