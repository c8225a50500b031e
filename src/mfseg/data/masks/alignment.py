"""Laying a mask over its image when their sizes differ, or EXIF turns the image."""

from pathlib import Path

import numpy as np

from mfseg.data.masks.arrays import is_array_file
from mfseg.errors import InputError
from mfseg.geometry import sampled_pixels
from mfseg.reading import exif_orientation, upright

# A few pixels more or less is a crop, whatever the proportions.
LEAST_RESCALE = 1.05
TURN_HINT = "--turn-masks transpose (or rotate-90, or rotate-270)"


class OtherShape(InputError):
    """A mask that cannot be laid over its image."""


def align_mask(
    values: np.ndarray, mask: Path, shape: tuple[int, int], orientation: int
) -> tuple[np.ndarray, str | None]:
    """Fit the `values` of the file `mask` to the displayed `shape` of an image with an EXIF `orientation`.

    Also returns what had to be done or assumed, if anything. Raises `OtherShape` if they cannot be fitted.
    """
    turned = orientation != 1 and (is_array_file(mask) or exif_orientation(mask) == 1)
    if values.shape == shape:
        # Only a quarter turn of an oblong picture shows in its size.
        if turned and (orientation < 5 or shape[0] == shape[1]):
            return values, f"is taken as drawn on the upright image (EXIF orientation {orientation})"
        return values, None
    sizes = f"is {size_text(values.shape)} and its image is {size_text(shape)}"
    if turned and orientation >= 5 and not _same_proportions(values.shape, shape):
        values = upright(values, orientation)
        if values.shape == shape:
            return values, f"was drawn on the image as stored, and is turned with it (EXIF orientation {orientation})"
    if not _same_proportions(values.shape, shape):
        if values.shape == shape[::-1]:
            raise OtherShape(mask, f"{sizes} (width x height); if rows and columns are swapped, give {TURN_HINT}")
        raise OtherShape(mask, f"{sizes} (width x height), so it is cropped, turned or another image's")
    rows, columns = (sampled_pixels(slice(0, old), new) for old, new in zip(values.shape, shape, strict=True))
    return values[np.ix_(rows, columns)], f"{sizes}; resized to fit"


def size_text(shape: tuple[int, ...]) -> str:
    return f"{shape[1]} x {shape[0]}"


def _same_proportions(one: tuple[int, ...], other: tuple[int, ...]) -> bool:
    """Whether one shape is the other at another scale, allowing for rounding to whole pixels."""
    (short, long), (big_short, big_long) = sorted(
        (shape[:: 1 if other[0] <= other[1] else -1] for shape in (one, other)), key=lambda shape: shape[1]
    )
    scale = big_long / long
    return scale >= LEAST_RESCALE and abs(big_short / scale - short) <= 1
