"""Stored values to the 8-bit RGB of a screen."""

import cv2
import numpy as np


def as_rgb(pixels: np.ndarray) -> np.ndarray:
    """uint8 grey or colour, with or without alpha, as three channels. Alpha is dropped."""
    pixels = np.atleast_3d(pixels)
    return pixels[..., :3] if pixels.shape[2] >= 3 else cv2.cvtColor(pixels[..., 0], cv2.COLOR_GRAY2RGB)


def stretch(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """uint8, linear from `black` to `white` and clipped beyond. NaN is black."""
    levels = np.subtract(values, black, dtype=np.float32)
    levels *= 255 / (white - black) if white > black else 0
    return np.rint(np.nan_to_num(levels, copy=False).clip(0, 255, out=levels), out=levels).astype(np.uint8)


def value_range(values: np.ndarray) -> tuple[float, float]:
    finite = values[np.isfinite(values)] if values.dtype.kind == "f" else values
    return (float(finite.min()), float(finite.max())) if finite.size else (0, 0)


def eight_bit(values: np.ndarray) -> np.ndarray:
    """For pictures that do not say how deep they are: a 12-bit camera's 16-bit file must not come out black."""
    if values.dtype == np.uint8:
        return values
    low, high = value_range(values)
    if values.dtype.kind in "ub":
        return stretch(values, 0, 2 ** int(high).bit_length() - 1)
    return stretch(values, low, high)
