"""Putting a NIfTI, NRRD or MetaImage mask where its header says that it lies on its image."""

from collections.abc import Iterator
from itertools import permutations
from pathlib import Path

import numpy as np

from mfseg.data.masks.alignment import OtherShape
from mfseg.reading.frame import LPS_TO_RAS, Spacing

Shape = tuple[int, int, int]
"""Frames, rows and columns."""

# An affine takes (column, row, frame), and the arrays here are indexed the other way round.
_ARRAY_ORDER = [2, 1, 0]


def place_by_header(
    stored: np.ndarray,
    path: Path,
    affine: np.ndarray,
    shape: Shape,
    image_affine: np.ndarray | None,
    image_spacing: Spacing | None,
) -> np.ndarray:
    """The F x H x W x C `stored` values of the mask at `path`, on the grid of an image of `shape`.

    Flipped, swapped, cropped and resampled masks are all put in place. Many tools leave a header at its default, so
    `stored` is returned as it is unless the header gives the mask a place on the image. A mask of another size whose
    header puts it somewhere else is refused with `OtherShape`, and never stretched to fit.
    """
    is_same_size = stored.shape[:3] == shape
    has_origin = not np.allclose(affine[:3, 3], 0)
    has_scale = not np.allclose(np.linalg.norm(affine[:3, :2], axis=0), 1)
    for target, is_stated in _image_grids(image_affine, image_spacing):
        mapping = (np.linalg.pinv(target) @ affine)[np.ix_(_ARRAY_ORDER, [*_ARRAY_ORDER, 3])]
        if (grid := _along_axes(stored, mapping, shape)) is None:
            continue
        values, steps, starts = grid
        ends = starts + steps * (np.array(values.shape[:3]) - 1)
        margins = np.array([np.minimum(starts, ends), np.array(shape) - 1 - np.maximum(starts, ends)])
        slack = np.maximum(np.abs(steps), 1)
        is_own_grid = np.allclose(np.abs(steps), 1, atol=0.01)
        if values.shape[:3] == shape and (np.abs(margins) <= 0.5).all():
            return _resampled(values, steps, starts, shape)
        if is_same_size:
            # A shift is believed only if neither origin is the default.
            trusted = is_own_grid and has_origin and not np.allclose(target[:3, 3], 0)
        else:
            spans_image = (np.abs(margins) <= slack).all()
            has_no_image_scale = not is_stated and np.abs(steps).min() < 0.99
            trusted = (has_origin and not has_no_image_scale) or (has_scale and (is_stated or spans_image))
        if trusted and _keeps_all_lesions(values, steps, starts, shape):
            return _resampled(values, steps, starts, shape)
    if has_origin and stored.shape[1:3] != shape[1:]:
        raise OtherShape(path, "has another size than its image, and its header does not place it on that image")
    return stored


def _image_grids(affine: np.ndarray | None, spacing: Spacing | None) -> Iterator[tuple[np.ndarray, bool]]:
    """The affines that the mask's author may have seen the image with, and whether the image states each one's scale.

    An image with no place in space lies at the origin, along the axes of ITK or else of nibabel.
    """
    if affine is not None:
        yield affine, True
        return
    for row_step, column_step in filter(None, (spacing, (1.0, 1.0))):
        for axes in (LPS_TO_RAS, np.eye(4)):
            yield axes @ np.diag([column_step, row_step, 1, 1]), (row_step, column_step) == spacing


def _along_axes(
    stored: np.ndarray, mapping: np.ndarray, shape: Shape
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
    """The mask with its axes in the image's order, and the step and start of each in the image's voxels.

    It is None for a mask that is oblique to the image.
    """
    sizes = np.array(stored.shape[:3])
    for axes in map(list, permutations(range(3))):
        spans = (mapping[:, :3] * (sizes - 1))[:, axes]
        steps, starts = np.where(sizes[axes] > 1, mapping[:, axes].diagonal(), 1.0), mapping[:, 3].copy()
        if np.allclose(spans, np.diag(spans.diagonal()), atol=0.5) and np.abs(steps).min() > 1e-6:
            # A loop's frames have no distance between them, so a mask with as many frames has one for each.
            if sizes[axes[0]] == shape[0] > 1 and abs(starts[0]) < 0.5:
                steps[0] = 1
            return stored.transpose(*axes, 3), steps, starts
    return None


def _keeps_all_lesions(values: np.ndarray, steps: np.ndarray, starts: np.ndarray, shape: Shape) -> bool:
    """Whether every marked voxel of the mask lands on the image."""
    for axis in range(3):
        marked = np.flatnonzero(values.any(axis=tuple(other for other in range(4) if other != axis)))
        places, slack = starts[axis] + steps[axis] * marked, max(abs(steps[axis]), 1) / 2
        if (places < -slack).any() or (places > shape[axis] - 1 + slack).any():
            return False
    return True


def _resampled(values: np.ndarray, steps: np.ndarray, starts: np.ndarray, shape: Shape) -> np.ndarray:
    """The nearest mask voxel to each voxel of the image, or 0 where the mask does not reach."""
    for axis, length in enumerate(shape):
        nearest = np.floor((np.arange(length) - starts[axis]) / steps[axis] + 0.5 - 1e-6).astype(np.intp)
        if not np.array_equal(nearest, np.arange(values.shape[axis])):
            outside = (nearest < 0) | (nearest >= values.shape[axis])
            values = values.take(nearest, axis, mode="clip")
            np.moveaxis(values, axis, 0)[outside] = 0
    return np.ascontiguousarray(values)
