"""PNG, JPEG, TIFF, BMP and their like."""

from pathlib import Path

import numpy as np
from PIL import Image

from mfseg.reading.display import as_rgb, eight_bit
from mfseg.reading.scan import Scan


def exif_orientation(path: str | Path) -> int:
    """The EXIF orientation, 1 to 8, that reading applies; 1 for a file that has none."""
    try:
        with Image.open(path) as image:
            return image.getexif().get(0x0112, 1)
    except OSError:
        return 1


def upright(array: np.ndarray, orientation: int) -> np.ndarray:
    """A view of an H x W (x C) array of as-stored pixels, turned as EXIF `orientation` says."""
    if orientation >= 5:
        array = array.swapaxes(0, 1)
    return array[:: -1 if orientation in (3, 4, 7, 8) else 1, :: -1 if orientation in (2, 3, 6, 7) else 1]


class PictureScan(Scan):
    kind = "as a picture"

    def __init__(self, path: Path) -> None:
        self._orientation = exif_orientation(path)
        with Image.open(path) as image:
            super().__init__(path, 1, image.size if self._orientation >= 5 else image.size[::-1])

    def _stored(self, index: int) -> np.ndarray:
        with Image.open(self.path) as image:
            values = np.array(image)
            return upright(values.astype(np.uint8) if values.dtype == bool else values, self._orientation)

    def _displayed(self, index: int) -> np.ndarray:
        with Image.open(self.path) as image:
            deep = image.mode[0] in "IF"
            return as_rgb(upright(eight_bit(np.array(image if deep else image.convert("RGB"))), self._orientation))
