"""The strongest light and dark blobs of a thumbnail, described so that a crop, a flip or a new gain changes little."""

from typing import NamedTuple

import cv2
import numpy as np

BLOBS = 48
SIGMAS = 1.1 * 1.35 ** np.arange(7, dtype=np.float32)
PATCH = 8
# In blob radii from the centre.
_OFFSETS = np.linspace(-4, 4, PATCH, dtype=np.float32)
_FREQUENCIES = np.array([(u, v) for u in range(PATCH) for v in range(PATCH) if 0 < u + v < 7])
_WAVES = np.cos(np.pi * _FREQUENCIES[..., None] * (np.arange(PATCH) + 0.5) / PATCH)
# A cosine transform, weighted by frequency since pictures are weaker in their finer waves.
_BASIS = np.einsum("kr,kc,k->rck", _WAVES[:, 1], _WAVES[:, 0], np.hypot(*_FREQUENCIES.T)).reshape(PATCH**2, -1)
_SLOPES = [_FREQUENCIES.tolist().index(frequency) for frequency in ([1, 0], [0, 1])]


class Blobs(NamedTuple):
    """A row per blob: `places` is x, y, size and the signs of its two flips; `looks` is a unit vector."""

    places: np.ndarray
    looks: np.ndarray


def steps_of(small: np.ndarray) -> np.ndarray:
    """How far each pixel differs from its neighbours."""
    return cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))


def content_of(small: np.ndarray) -> np.ndarray:
    """True away from the flat surround, where a scanner draws the same text and edges on every picture."""
    steps = steps_of(small)
    surround = (steps == 0) | ((steps == 1) & (small < 24)) | (small < 4)
    _, parts, sizes, _ = cv2.connectedComponentsWithStats(surround.view(np.uint8), connectivity=4)
    surround &= (sizes[:, cv2.CC_STAT_AREA] > small.size // 100)[parts.astype(np.intp)]
    return cv2.dilate(surround.view(np.uint8), np.ones((7, 7), np.uint8)) == 0


def blobs_of(small: np.ndarray) -> Blobs:
    values = small.astype(np.float32)
    blurred = np.stack([cv2.GaussianBlur(values, (int(2.5 * sigma) * 2 + 1,) * 2, float(sigma)) for sigma in SIGMAS])
    strength = np.abs(blurred[1:] - blurred[:-1])
    around = cv2.dilate(strength.reshape(-1, small.shape[1]), np.ones((3, 3), np.uint8)).reshape(strength.shape)
    peaks = strength[1:-1] >= np.maximum(np.maximum(around[:-2], around[2:]), np.maximum(around[1:-1], 0.2))
    level, y, x = np.unravel_index(np.flatnonzero(peaks), peaks.shape)
    level = level + 1
    margin = np.minimum(np.minimum(x, small.shape[1] - 1 - x), np.minimum(y, small.shape[0] - 1 - y))
    inside = np.flatnonzero(margin >= 3 * SIGMAS[level])
    chosen = inside[np.lexsort((-strength[level, y, x][inside], ~content_of(small)[y, x][inside]))[:BLOBS]]
    if not len(chosen):
        return Blobs(np.empty((0, 5), np.float32), np.empty((0, len(_FREQUENCIES)), np.float32))
    level, y, x = level[chosen], y[chosen], x[chosen]
    reach = SIGMAS[level, None] * _OFFSETS
    columns = np.tile(np.clip(x[:, None] + reach, 0, small.shape[1] - 1), PATCH)
    rows = np.repeat(
        np.clip(y[:, None] + reach, 0, small.shape[0] - 1) + (level[:, None] - 1) * small.shape[0], PATCH, 1
    )
    stack = blurred.reshape(-1, small.shape[1])
    looks = cv2.remap(stack, columns.astype(np.float32), rows.astype(np.float32), cv2.INTER_LINEAR) @ _BASIS
    # Flipping each patch to slope one way makes a mirrored copy look the same.
    flips = np.where(looks[:, _SLOPES] < 0, -1, 1)
    looks *= np.where(_FREQUENCIES % 2, flips[:, None], 1).prod(axis=2)
    looks /= np.linalg.norm(looks, axis=1, keepdims=True) + 1e-6
    return Blobs(np.column_stack([x, y, SIGMAS[level], flips]).astype(np.float32), looks.astype(np.float32))
