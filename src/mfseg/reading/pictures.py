"""PNG, JPEG, BMP, GIF, WebP and PNM. Pillow reads the headers; the two common formats have faster decoders."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from mfseg.errors import InputError
from mfseg.reading.display import to_display, upright
from mfseg.reading.scan import TOO_MANY_PIXELS, Scan

FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP")
PNG_BIT_DEPTH_AT = 24

# libpng remarks on harmless things, such as interlacing, and names no file.
logging.getLogger("imagecodecs").addHandler(logging.NullHandler())


class PictureScan(Scan):
    def __init__(self, path: Path) -> None:
        with _opened(path) as image:
            # The base class's method: the PNG one decodes all the pixels to look behind them.
            orientation = Image.Image.getexif(image).get(ExifTags.Base.Orientation, 1)
            self.orientation = int(orientation) if orientation in range(1, 9) else 1
            # A phone's JPEG carries previews and depth maps as further frames.
            self._format = "JPEG" if image.format == "MPO" else image.format
            self._mode = image.mode
            frame_count = 1 if self._format == "JPEG" else getattr(image, "n_frames", 1)
            super().__init__(path, frame_count, image.size if self.orientation >= 5 else image.size[::-1])
        # An animation stays open, as each of its frames builds on the one before.
        self._animation = _opened(path, in_memory=True) if frame_count > 1 else None

    def _stored(self, index: int) -> np.ndarray:
        if self._format == "PNG" and len(self) == 1 and (data := self.path.read_bytes())[PNG_BIT_DEPTH_AT] == 16:
            values = _decode_png(data)  # Pillow keeps only the high byte of 16-bit colour.
        else:
            with self._frame(index) as image:
                values = np.array(image.convert("RGB") if image.mode == "CMYK" else image)
        return upright(values.astype(np.uint8) if values.dtype == bool else values, self.orientation)

    def _displayed(self, index: int) -> np.ndarray:
        if self._format == "JPEG" and self._mode != "CMYK":
            values = _decode_jpeg(self.path.read_bytes())
        elif self._format == "PNG" and len(self) == 1:
            values = _decode_png(self.path.read_bytes())
        else:
            with self._frame(index) as image:
                values = np.array(image if image.mode[0] in "IF" else image.convert("RGBA"))
        return upright(to_display(values), self.orientation)

    @contextmanager
    def _frame(self, index: int) -> Iterator[Image.Image]:
        if self._animation is None:
            with _opened(self.path) as image:
                yield image
        else:
            self._animation.seek(index)
            yield self._animation


def _opened(path: Path, in_memory: bool = False) -> Image.Image:
    try:
        return Image.open(BytesIO(path.read_bytes()) if in_memory else path, formats=FORMATS)
    except Image.DecompressionBombError:
        raise InputError(path, TOO_MANY_PIXELS) from None
    except UnidentifiedImageError:
        raise InputError(path, "its header is cut short or damaged") from None


def _decode_jpeg(data: bytes) -> np.ndarray:
    pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels is None:
        raise ValueError("the JPEG data is cut short or damaged")
    return pixels


def _decode_png(data: bytes) -> np.ndarray:
    from imagecodecs import PngError, png_decode

    try:
        return png_decode(data)
    except (PngError, UnicodeDecodeError) as error:
        raise ValueError("the PNG data is cut short or damaged") from error
