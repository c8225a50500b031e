"""Laying a mask over its image when their sizes or axes differ."""

from itertools import permutations
from pathlib import Path

import numpy as np

from mfseg.data.masks.arrays import is_array_file
from mfseg.errors import InputError
from mfseg.geometry import sampled_pixels
from mfseg.reading import exif_orientation, upright

# A few pixels more or less is a crop, whatever the proportions.
LEAST_RESCALE = 1.05


class OtherShape(InputError):
    """A mask that cannot be laid over its image."""


def align_mask(
    values: np.ndarray, mask: Path, shape: tuple[int, int], orientation: int
) -> tuple[np.ndarray, str | None]:
    """`values` at the displayed `shape` of an image with EXIF `orientation`, and what had to be done or assumed."""
    turned = orientation != 1 and (is_array_file(mask) or exif_orientation(mask) == 1)
    if values.shape == shape:
        # Only a quarter turn of an oblong picture shows in its size.
        if turned and (orientation < 5 or shape[0] == shape[1]):
            return values, f"is taken as drawn on the upright image (EXIF orientation {orientation}); check it"
        return values, None
    sizes = f"is {size_text(values.shape)} and its image is {size_text(shape)}"
    if turned and orientation >= 5 and not _same_proportions(values.shape, shape):
        values = upright(values, orientation)
        if values.shape == shape:
            return values, f"was drawn on the image as stored, and is turned with it (EXIF orientation {orientation})"
    if not _same_proportions(values.shape, shape):
        raise OtherShape(mask, f"{sizes} (width x height), so it is cropped, turned or another image's")
    rows, columns = (sampled_pixels(slice(0, old), new) for old, new in zip(values.shape, shape, strict=True))
    return values[np.ix_(rows, columns)], f"{sizes}; resized to fit"


def along_axes_of(
    stored: np.ndarray, affine: np.ndarray, shape: tuple[int, int, int], target: np.ndarray
) -> np.ndarray:
    """F x H x W x C values in the voxel order of an image of `shape`, if both files describe the very same voxels.

    Any other disagreement means that one header was left at its default, and then the order as stored is right.
    """
    # From the mask's (frame, row, column) to the image's.
    order = [2, 1, 0, 3]
    mapping = (np.linalg.pinv(target) @ affine)[np.ix_(order[:3], order)]
    sizes = np.array(stored.shape[:3])
    steps, start = mapping[:, :3], mapping[:, 3]
    axes = next((list(axes) for axes in permutations(range(3)) if _runs_along(steps, start, sizes, axes, shape)), None)
    if axes is None:
        return stored
    backwards = tuple(axis for axis in range(3) if steps[axis, axes[axis]] < 0)
    return np.ascontiguousarray(np.flip(stored.transpose(*axes, 3), backwards))


def _runs_along(
    steps: np.ndarray, start: np.ndarray, sizes: np.ndarray, axes: tuple[int, ...], shape: tuple[int, ...]
) -> bool:
    """Whether the mask's `axes`, in turn, span the image's from end to end, to within half a voxel."""
    spans = (steps * (sizes - 1))[:, axes]
    lengths = np.array(shape) - 1
    return (
        tuple(sizes[list(axes)]) == shape
        and np.allclose(np.abs(spans), np.diag(lengths), atol=0.5)
        and np.allclose(start, lengths * (spans.diagonal() < 0), atol=0.5)
    )


def size_text(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} x {shape[0]}"


def _same_proportions(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """But for rounding the smaller to whole pixels."""
    (short, long), (big_short, big_long) = sorted(
        (shape[:: 1 if other[0] <= other[1] else -1] for shape in (one, other)), key=lambda shape: shape[1]
    )
    scale = big_long / long
    return scale >= LEAST_RESCALE and abs(big_short / scale - short) <= 1
