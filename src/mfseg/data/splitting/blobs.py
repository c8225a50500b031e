"""A thumbnail's strongest light and dark blobs, described so that cropping, turning or mirroring changes little."""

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
_SADDLE = _FREQUENCIES.tolist().index([1, 1])
# The x and y of each of a patch's samples, and the weights that measure its slope along each, within a disc.
_GRID = np.stack([np.tile(_OFFSETS, PATCH), np.repeat(_OFFSETS, PATCH)])
_SLOPE = (_GRID * np.exp(-(_GRID**2).sum(axis=0) / 12)).T


class Blobs(NamedTuple):
    """A row for each blob.

    `places` holds its x and y. `axes` holds a 2 x 2 matrix whose columns are its own two directions, as long as its
    radius. `looks` holds a unit vector that describes the picture round it, seen along those directions.
    """

    places: np.ndarray
    axes: np.ndarray
    looks: np.ndarray


def steps_of(small: np.ndarray) -> np.ndarray:
    """How far each pixel differs from its neighbours."""
    return cv2.morphologyEx(small, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))


def content_of(small: np.ndarray) -> np.ndarray:
    """Mark the pixels outside the flat surround, where a scanner draws the same text and edges on every picture."""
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
        return Blobs(*(np.empty((0, *shape), np.float32) for shape in ([2], [2, 2], [len(_FREQUENCIES)])))
    return _described(blurred, level[chosen], np.column_stack([x, y])[chosen].astype(np.float32))


def _described(blurred: np.ndarray, level: np.ndarray, places: np.ndarray) -> Blobs:
    """Turn each blob's patch to slope one way and mirror it to twist one way, so that turned copies look the same."""
    upright = SIGMAS[level, None, None] * np.eye(2, dtype=np.float32)
    slope_x, slope_y = (_patches(blurred, level, places, upright) @ _SLOPE).T
    angle = np.arctan2(slope_y, slope_x)
    cos, sin = np.cos(angle), np.sin(angle)
    axes = upright @ np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2)
    looks = _patches(blurred, level, places, axes) @ _BASIS
    mirror = np.where(looks[:, _SADDLE, None] < 0, -1, 1)
    looks *= np.where(_FREQUENCIES[:, 1] % 2, mirror, 1)
    axes[:, :, 1] *= mirror
    looks /= np.linalg.norm(looks, axis=1, keepdims=True) + 1e-6
    return Blobs(places, axes, looks.astype(np.float32))


def _patches(blurred: np.ndarray, level: np.ndarray, places: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """Sample a grid round each place, along its axes, from the picture that is blurred to suit its size."""
    _, height, width = blurred.shape
    columns, rows = (places[:, :, None] + axes @ _GRID).swapaxes(0, 1)
    rows = rows.clip(0, height - 1) + ((level[:, None] - 1) * height).astype(np.float32)
    return cv2.remap(blurred.reshape(-1, width), columns.clip(0, width - 1), rows, cv2.INTER_LINEAR)
