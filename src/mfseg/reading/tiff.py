"""TIFF, in the depths and layouts that microscopes and label tools write. Pages of one size are frames."""

import logging
from pathlib import Path

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from mfseg.errors import InputError
from mfseg.reading.display import as_rgb, stretch, to_display, upright, ybr_to_rgb
from mfseg.reading.scan import Scan, check_size_at_once

READABLE = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
    PHOTOMETRIC.YCBCR,
)

# Its remarks name no file; our errors do.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffScan(Scan):
    def __init__(self, path: Path) -> None:
        with TiffFile(path) as self._tiff:
            if not self._tiff.pages or _has_lost_pages(self._tiff):
                raise InputError(path, "the TIFF data is cut short or damaged")
            first = self._tiff.pages.first
            orientation = first.tags.valueof("Orientation")
            self.orientation = int(orientation) if orientation in range(1, 9) else 1
            size = (first.imagelength, first.imagewidth)
            super().__init__(path, len(self._tiff.pages), size[::-1] if self.orientation >= 5 else size)
            pages = [page.aspage() for page in self._tiff.pages]
            self._palette = first.colormap if first.photometric == PHOTOMETRIC.PALETTE else None
        check_size_at_once(path, first.nbytes)
        if first.photometric not in READABLE:
            raise InputError(path, f"TIFF in the colour space {getattr(first.photometric, 'name', '?')} is not read")
        self._pages: list[TiffPage] = [page for page in pages if page.shape == first.shape]
        self._frame_count = len(self._pages)
        if others := sum(page.shape != first.shape and not page.is_reduced for page in pages):
            self.warnings.append(f"{others} of its {len(pages)} pages differ in size from the first and are left out")

    def _stored(self, index: int) -> np.ndarray:
        page = self._pages[index]
        self._tiff.filehandle.open()
        try:
            values = page.asarray(maxworkers=1)
        finally:
            self._tiff.filehandle.close()
        if page.axes == "SYX":
            values = np.moveaxis(values, 0, -1)
        return upright(values.astype(np.uint8) if values.dtype == bool else values, self.orientation)

    def _displayed(self, index: int) -> np.ndarray:
        page, values = self._pages[index], self._stored(index)
        if self._palette is not None:
            return to_display(self._palette.T[None])[0][np.atleast_3d(values)[..., 0]]
        if page.photometric == PHOTOMETRIC.SEPARATED:
            return np.array(Image.frombytes("CMYK", self.shape[::-1], values.tobytes()).convert("RGB"))
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            return ybr_to_rgb(values)
        shallow = isinstance(page.bitspersample, int) and page.bitspersample < 8
        pixels = as_rgb(stretch(values, 0, 2**page.bitspersample - 1)) if shallow else to_display(values)
        return ~pixels if page.photometric == PHOTOMETRIC.MINISWHITE else pixels


def _has_lost_pages(tiff: TiffFile) -> bool:
    """The last page that tifffile reached still points to another."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)
