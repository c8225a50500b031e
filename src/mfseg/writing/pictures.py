"""Masks and overlays as pictures."""

import struct
import zlib
from pathlib import Path

import cv2
import numpy as np
from imagecodecs import zlibng_encode

from mfseg.outlines import Outlines
from mfseg.reading.display import as_rgb
from mfseg.storage.files import replacing

TRUTH_COLOUR = (0, 255, 0)
CLASS_COLOURS = ((255, 0, 255), (255, 200, 0), (0, 200, 255), (255, 70, 40), (150, 130, 255), (255, 255, 255))
PIXELS_PER_LINE_WIDTH = 400

PNG_FILTER_UP = 2
PNG_COLOUR_TYPES = {1: 0, 3: 2}
PNG_PIXELS_AT = 41  # after the signature, the header chunk, and the length and name of the next chunk


def class_colour(label: int) -> tuple[int, int, int]:
    return CLASS_COLOURS[(label - 1) % len(CLASS_COLOURS)]


def overlay(image: np.ndarray, outlines: Outlines, truth: Outlines | None = None) -> np.ndarray:
    """An RGB copy of `image` with `truth` outlined in green and `outlines` in a colour for each class."""
    canvas = np.array(as_rgb(image), order="C")
    thickness = max(1, round(max(canvas.shape[:2]) / PIXELS_PER_LINE_WIDTH))
    # The truth is drawn wider, so that it still shows where the two agree.
    strokes = [(lesion, TRUTH_COLOUR, thickness + 2) for lesion in (truth.lesions if truth else ())]
    strokes += [(lesion, class_colour(lesion.label), thickness) for lesion in outlines.lesions]
    for lesion, colour, line_width in strokes:
        borders, _ = cv2.findContours(
            lesion.pixels.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(lesion.left, lesion.top)
        )
        cv2.drawContours(canvas, borders, -1, colour, line_width)
    return canvas


def write_picture(path: str | Path, pixels: np.ndarray) -> None:
    """Save RGB or grey pixels in the format that the suffix names."""
    path = Path(path)
    if path.suffix == ".png" and pixels.dtype == np.uint8:
        encoded = encode_png(pixels)
    else:
        in_opencv_order = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if pixels.ndim == 3 else pixels
        encoded = cv2.imencode(path.suffix, in_opencv_order)[1].tobytes()
    with replacing(path) as draft:
        draft.write_bytes(encoded)


def encode_png(pixels: np.ndarray) -> bytes:
    """uint8 grey or RGB as a PNG. With zlib-ng, a mask takes a fifth of the time that libpng's fastest settings do."""
    height, width, channels = np.atleast_3d(pixels).shape
    rows = pixels.reshape(height, -1)
    filtered = np.empty((height, 1 + width * channels), np.uint8)
    filtered[:, 0] = PNG_FILTER_UP
    filtered[0, 1:] = rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    chunks = [
        b"IHDR" + struct.pack(">2I5B", width, height, 8, PNG_COLOUR_TYPES[channels], 0, 0, 0),
        b"IDAT" + zlibng_encode(filtered.data.cast("B"), level=2),  # type: ignore[arg-type]
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"".join([b"\x89PNG\r\n\x1a\n", *framed])


def is_own_png(data: bytes) -> bool:
    """Whether `data` is laid out as `encode_png` does it. Editors add chunks, or choose a filter for each row."""
    try:
        width, height, _, colour_type = struct.unpack_from(">2I2B", data, 16)
        length, kind = struct.unpack_from(">I4s", data, PNG_PIXELS_AT - 8)
        row_bytes = 1 + width * (3 if colour_type else 1)
        rows = zlib.decompressobj().decompress(data[PNG_PIXELS_AT : PNG_PIXELS_AT + length], height * row_bytes)
    except (struct.error, zlib.error, OverflowError):
        return False
    filters = rows[::row_bytes]
    is_one_chunk = kind == b"IDAT" and data[PNG_PIXELS_AT + length + 8 :].startswith(b"IEND")
    return is_one_chunk and len(filters) == height and set(filters) == {PNG_FILTER_UP}


def is_overlay_of(overlaid: np.ndarray, image: np.ndarray) -> bool:
    """Whether `overlaid` is `image` with nothing but outlines drawn on it."""
    if overlaid.shape != image.shape:
        return False
    drawn = np.asarray(overlaid)[(overlaid != image).any(axis=2)]
    return bool((drawn[:, None] == np.array(CLASS_COLOURS, np.uint8)).all(axis=2).any(axis=1).all())
