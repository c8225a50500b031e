"""Turning stored values into the 8-bit RGB of a screen."""

import cv2
import numpy as np

# Red, green, blue, grey, cyan, magenta and yellow, as ImageJ colours channels by default.
CHANNEL_COLOURS = ((1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1, 1), (0, 1, 1), (1, 0, 1), (1, 1, 0))
SMALLEST_FILTERED_SIDE = 8
OUTLIER_GAP = 0.05  # of the range of the picture's broad features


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
    """uint8 full-range Y, Cb and Cr as RGB."""
    return cv2.cvtColor(pixels[..., [0, 2, 1]], cv2.COLOR_YCrCb2RGB)


def composite(channels: np.ndarray) -> np.ndarray:
    """H x W x C channels as RGB of the same type, each in its own colour. Where they overlap, the brighter shows."""
    colours = np.array(CHANNEL_COLOURS[: channels.shape[2]], bool)
    return np.dstack([channels[..., shows].max(axis=2, initial=0) for shows in colours.T])


def stretch(values: np.ndarray, black: float, white: float) -> np.ndarray:
    """uint8, linear from `black` to `white` and clipped beyond. NaN is black."""
    if white <= black:
        return (values > black) * np.uint8(255)
    levels = np.subtract(values, black, dtype=np.float32)
    levels *= 255 / (white - black)
    return np.rint(np.nan_to_num(levels, copy=False).clip(0, 255, out=levels), out=levels).astype(np.uint8)


def value_range(values: np.ndarray, left_out: np.ndarray | None = None) -> tuple[float, float]:
    """The least and greatest value, apart from hot and dead pixels, what is not finite, and any pixels `left_out`.

    A pixel is hot or dead if a 3 x 3 median filter removes it and its value stands apart from all the others.
    """
    if values.dtype.kind == "f":
        left_out = ~np.isfinite(values) if left_out is None else left_out | ~np.isfinite(values)
    if left_out is not None and left_out.any():
        if left_out.all():
            return 0, 0
        counted = values[~left_out]
        values = np.where(left_out, np.partition(counted, len(counted) // 2)[len(counted) // 2], values)
    if min(values.shape[:2]) < SMALLEST_FILTERED_SIDE:
        return float(values.min()), float(values.max())
    is_filterable = values.dtype in (np.uint16, np.int16)
    smoothed = cv2.medianBlur(np.ascontiguousarray(values, None if is_filterable else np.float32), 3)
    low, high = float(smoothed.min()), float(smoothed.max())
    below, above = values[values < low].astype(float), values[values > high].astype(float)
    return -_last_before_gap(-below, -low, high - low), _last_before_gap(above, high, high - low)


def _last_before_gap(values: np.ndarray, start: float, span: float) -> float:
    """The greatest of `values` that is reached from `start` in small steps, and lies within `span` of it."""
    steps = np.concatenate([[start], np.unique(values[values <= start + span])])
    is_gap = np.diff(steps, append=np.inf) > OUTLIER_GAP * span
    return float(steps[is_gap.argmax()])


def eight_bit(values: np.ndarray) -> np.ndarray:
    """Values of unknown depth as uint8. Whole numbers are scaled by the bits that they use, so that a 12-bit camera's
    16-bit picture does not come out black, and others by their range."""
    if values.dtype == np.uint8:
        return values
    low, high = value_range(values)
    fractional = values.dtype.kind == "f" and not np.array_equal(inside := values.clip(low, high), np.rint(inside))
    if low < 0 or fractional or high <= 1:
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
