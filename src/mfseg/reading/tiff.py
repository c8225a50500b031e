"""TIFF, as microscopes and label tools write it. Pages of one size are frames, unless the file states its axes."""

import logging
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, PHOTOMETRIC, TiffFile, TiffPage

from mfseg.errors import InputError
from mfseg.reading.display import (
    CHANNEL_COLOURS,
    as_rgb,
    composite,
    eight_bit,
    stretch,
    to_display,
    upright,
    ybr_to_rgb,
)
from mfseg.reading.scan import Scan, check_frame_count, check_size_at_once
from mfseg.reading.tiff_axes import Stack, page_values, stated_stacks

READABLE = (
    PHOTOMETRIC.MINISBLACK,
    PHOTOMETRIC.MINISWHITE,
    PHOTOMETRIC.RGB,
    PHOTOMETRIC.PALETTE,
    PHOTOMETRIC.SEPARATED,
    PHOTOMETRIC.YCBCR,
)

# tifffile's own remarks name no file; our errors do.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffScan(Scan):
    def __init__(self, path: Path) -> None:
        # An OME-TIFF may name other files, which must not be opened on its word.
        with TiffFile(path, _multifile=False) as self._tiff:
            if not self._tiff.pages or _has_lost_pages(self._tiff):
                raise InputError(path, "the TIFF data is cut short or damaged")
            first = self._tiff.pages.first
            orientation = first.tags.valueof("Orientation")
            self.orientation = int(orientation) if orientation in range(1, 9) else 1
            self._palette = first.colormap if first.photometric == PHOTOMETRIC.PALETTE else None
            stacks, parts = stated_stacks(path, self._tiff), "images"
            if not stacks:
                check_frame_count(path, len(self._tiff.pages))
                stacks, parts = _page_stacks(self._tiff), "pages"
        page, size, _, depth, has_channels, self.is_read_whole = stacks[0]
        alike = [stack for stack in stacks if (stack.size, stack.depth) == (size, depth)]
        self._frames = [(stack.page, frame) for stack in alike for frame in stack.frames]
        super().__init__(path, len(self._frames), size[::-1] if self.orientation >= 5 else size)
        check_size_at_once(path, first.nbytes)
        if first.photometric not in READABLE:
            raise InputError(path, f"TIFF in the colour space {getattr(first.photometric, 'name', '?')} is not read")
        self._has_channels = depth > 1 and _holds_channels(page, depth, has_channels)
        if self._has_channels and depth > len(CHANNEL_COLOURS):
            raise InputError(
                path,
                f"it has {depth} channels, and at most {len(CHANNEL_COLOURS)} can be shown as one picture: "
                "save only those that are wanted or, if they are frames, save it with the axes TYX or ZYX",
            )
        if others := len(stacks) - len(alike):
            self.warnings.append(f"{others} of its {len(stacks)} {parts} differ in size and are left out")

    def _values(self, index: int) -> np.ndarray:
        self._tiff.filehandle.open()
        try:
            values = self._frames[index][1]()
        finally:
            self._tiff.filehandle.close()
        return upright(values.astype(np.uint8) if values.dtype == bool else values, self.orientation)

    def _stored(self, index: int) -> np.ndarray:
        # As colours, or the second of two channels in a mask would be taken for transparency.
        return composite(self._values(index)) if self._has_channels else self._values(index)

    def _displayed(self, index: int) -> np.ndarray:
        page, values = self._frames[index][0], np.atleast_3d(self._values(index))
        if self._has_channels:
            return composite(np.dstack([eight_bit(values[..., channel]) for channel in range(values.shape[2])]))
        if self._palette is not None:
            return to_display(self._palette.T[None])[0][values[..., 0]]
        if page.photometric == PHOTOMETRIC.SEPARATED:
            return np.array(Image.frombytes("CMYK", self.shape[::-1], values.tobytes()).convert("RGB"))
        if page.photometric == PHOTOMETRIC.YCBCR and page.compression not in (COMPRESSION.JPEG, COMPRESSION.OJPEG):
            return ybr_to_rgb(values)
        shallow = isinstance(page.bitspersample, int) and page.bitspersample < 8
        pixels = as_rgb(stretch(values, 0, 2**page.bitspersample - 1)) if shallow else to_display(values)
        return ~pixels if page.photometric == PHOTOMETRIC.MINISWHITE else pixels


def _page_stacks(tiff: TiffFile) -> list[Stack]:
    """Each page as a stack of one frame, except for smaller copies such as thumbnails."""
    pages = [page.aspage() for page in tiff.pages]
    return [
        Stack(page, (page.imagelength, page.imagewidth), [partial(page_values, page)], page.samplesperpixel, False)
        for page in pages
        if page.shape == pages[0].shape or not page.is_reduced
    ]


def _holds_channels(page: TiffPage, depth: int, is_stated: bool) -> bool:
    """Whether a pixel's `depth` values are separate channels, and not a colour or a grey with its transparency."""
    if page.photometric == PHOTOMETRIC.MINISBLACK:
        return is_stated or not any(page.extrasamples)
    # tifffile labels any three or four planes as RGB, even those that it is told are channels.
    return is_stated and (depth > page.samplesperpixel or page.axes == "SYX")


def _has_lost_pages(tiff: TiffFile) -> bool:
    """Whether the last page that tifffile could reach still points to another."""
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) != bytes(tiff.tiff.offsetsize)
