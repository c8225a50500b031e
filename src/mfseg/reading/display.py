"""Stored values to the 8-bit RGB of a screen."""

import cv2
import numpy as np


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """uint8 grey or colour, with or without alpha, as three channels. Alpha is dropped."""
    pixels = np.atleast_3d(pixels)
    if pixels.shape[2] < 3:
        return cv2.cvtColor(pixels[..., 0], cv2.COLOR_GRAY2RGB)
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB) if pixels.shape[2] == 4 else pixels[..., :3]


def to_display(values: np.ndarray) -> np.ndarray:
    """Grey or colour values of any type, with or without alpha, as uint8 RGB."""
    values = np.atleast_3d(values)
    if values.dtype != np.uint8:
        values = eight_bit(values[..., : 3 if values.shape[2] >= 3 else 1])
    return as_rgb(values)


def ybr_to_rgb(pixels: np.ndarray) -> np.ndarray:
    """uint8 full-range Y, Cb, Cr."""
    return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)


def stretch(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """uint8, linear from `black` to `white` and clipped beyond. NaN is black."""
    levels = np.subtract(values, black, dtype=np.float32)
    levels *= 255 / (white - black) if white > black else 0
    return np.rint(np.nan_to_num(levels, copy=False).clip(0, 255, out=levels), out=levels).astype(np.uint8)


def value_range(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 0)


def eight_bit(values: np.ndarray) -> np.ndarray:
    """For files that do not say how many bits they use: a 12-bit camera's 16-bit picture must not come out black."""
    low, high = value_range(values)
    fractional = values.dtype.kind == "f" and not np.array_equal(values, np.rint(values))
    if low < 0 or fractional or high == 1:
        return stretch(values, low if low < high else 0, high)
    bits = max(8, int(high).bit_length())
    # No camera has 15 bits: that is a dark 16-bit picture.
    return stretch(values, 0, 2 ** (16 if bits == 15 else bits) - 1)


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """H x W (x C) as-stored pixels, turned as the EXIF `orientation` says."""
    # OpenCV turns a photograph several times faster than NumPy, but does not take every type.
    is_photograph = array.dtype == np.uint8 and array.shape[2:] == (3,)
    if orientation in (5, 6, 7, 8):
        array = cv2.transpose(array) if is_photograph else array.swapaxes(0, 1)
    for axis, flipping_orientations in enumerate([(3, 4, 7, 8), (2, 3, 6, 7)]):
        if orientation in flipping_orientations:
            array = cv2.flip(array, axis) if is_photograph else np.flip(array, axis)
    return array
