"""DICOM pixel data, a frame at a time, as H x W stored values or H x W x 3 RGB.

pydicom unpacks plain data. Compressed frames go straight to imagecodecs, which has a permissive decoder for each
encoding and turns JPEG's YBR into RGB as it decodes, many times faster than converting afterwards.
"""

import math
import os
import struct
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import imagecodecs
import numpy as np
from pydicom import Dataset, uid
from pydicom.datadict import keyword_for_tag
from pydicom.pixels import as_pixel_options, convert_color_space, get_decoder

from mfseg.errors import InputError
from mfseg.reading.display import ybr_to_rgb
from mfseg.reading.scan import check_size_at_once
from mfseg.reading.video import Clip

FrameDecoder = Callable[[int], np.ndarray]
Opener = Callable[[], BinaryIO]

ITEM_TAG = b"\xfe\xff\x00\xe0"
JPEG_START, JPEG_SCAN_START, JPEG_END = b"\xff\xd8\xff", b"\xff\xda", b"\xff\xd9"
JPEG_2000_START, JPEG_2000_CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\x52\x00"
JPEG_COLOUR_MARKERS = ((0xE0, b"JFIF"), (0xEE, b"Adob"))
JPEG_FRAME_MARKERS = (0xC0, 0xC1, 0xC2, 0xC9, 0xCA)
GREY_LEVELS = 4  # how far compression moves a grey pixel's components


class Fragment(NamedTuple):
    offset: int
    length: int
    starts_picture: bool


def frame_decoder(path: Path, header: Dataset, frame_count: int, open_data: Opener, element_at: int) -> FrameDecoder:
    """A function that decodes a frame by its number. The pixel data at `element_at` must be whole and readable."""
    syntax = header.file_meta.TransferSyntaxUID
    if syntax not in (*uid.UncompressedTransferSyntaxes, *uid.MPEGTransferSyntaxes, *CODECS):
        raise InputError(path, f"the encoding {getattr(syntax, 'name', syntax)} is not read")
    check_size_at_once(path, _frame_bytes(header))
    with open_data() as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(element_at)
        layout = "HHI" if header.original_encoding[0] else "HH2s2xI"
        layout = ("<" if syntax.is_little_endian else ">") + layout
        group, element, *explicit_vr, length = struct.unpack(layout, file.read(struct.calcsize(layout)))
        start = file.tell()
        fragments = _fragments(path, file, size) if syntax.is_encapsulated else []

    if syntax in uid.MPEGTransferSyntaxes:
        return Clip(path, [(fragment.offset, fragment.length) for fragment in fragments]).frame
    if syntax.is_encapsulated:
        one_each = len(fragments) == frame_count or syntax == uid.RLELossless
        starts = [n for n, fragment in enumerate(fragments) if n == 0 or one_each or fragment.starts_picture]
        if len(starts) < frame_count:
            raise InputError(path, f"is cut short: it holds {len(starts)} of its {frame_count} frames")
        frames = [fragments[first:last] for first, last in pairwise([*starts, len(fragments)])]
        return lambda index: CODECS[syntax](_joined(open_data, frames[index]), header)

    samples = 2 if header.PhotometricInterpretation == "YBR_FULL_422" else header.SamplesPerPixel
    needed = math.ceil(frame_count * header.Rows * header.Columns * samples * header.BitsAllocated / 8)
    if (held := min(length, size - start)) < needed:
        raise InputError(path, f"is cut short: its pixel data ends after {held:,} of {needed:,} bytes")
    options = as_pixel_options(header, number_of_frames=frame_count, pixel_keyword=keyword_for_tag((group, element)))
    options["pixel_vr"] = explicit_vr[0].decode("ascii") if explicit_vr else None
    options.setdefault("planar_configuration", 0)
    if samples == 2 and held >= needed * 3 // 2:
        # Decompressed by a tool that left the JPEG's label on it.
        options["photometric_interpretation"] = "YBR_FULL"

    def plain(index: int) -> np.ndarray:
        with open_data() as file:
            file.seek(start)
            values, _ = get_decoder(syntax).as_array(file, index=index, raw=True, **options)
        return _without_ybr(values.astype(values.dtype.newbyteorder("="), copy=False), header)

    return plain


def _fragments(path: Path, file: BinaryIO, size: int) -> list[Fragment]:
    """The pixel data's fragments, found one by one, since the offset table is often empty and sometimes wrong."""
    fragments = []
    while len(item := file.read(8)) == 8 and item.startswith(ITEM_TAG):
        offset, length = file.tell(), int.from_bytes(item[4:], "little")
        if offset + length > size:
            raise InputError(path, f"is cut short: its pixel data lacks at least {offset + length - size:,} bytes")
        fragments.append(Fragment(offset, length, file.read(4).startswith((JPEG_START, JPEG_2000_START))))
        file.seek(offset + length)
    return fragments[1:]


def _joined(open_data: Opener, fragments: Sequence[Fragment]) -> bytes:
    with open_data() as file:
        parts = []
        for fragment in fragments:
            file.seek(fragment.offset)
            parts.append(file.read(fragment.length))
    return b"".join(parts)


def _frame_bytes(header: Dataset) -> int:
    return header.Rows * header.Columns * header.SamplesPerPixel * math.ceil(header.BitsAllocated / 8)


def _room_for_frame(header: Dataset) -> Any:
    """A buffer of one frame's size. With it, a decoder refuses a stream that is larger than the header says."""
    return np.empty(_frame_bytes(header), np.uint8).data


def _without_ybr(values: np.ndarray, header: Dataset) -> np.ndarray:
    is_ybr = values.ndim == 3 and header.PhotometricInterpretation.startswith("YBR_FULL")
    return _from_ybr(values) if is_ybr else values


def _from_ybr(values: np.ndarray) -> np.ndarray:
    return ybr_to_rgb(values) if values.dtype == np.uint8 else convert_color_space(values, "YBR_FULL", "RGB")


def _stored_bits(values: np.ndarray, header: Dataset) -> np.ndarray:
    """Decoded values with their sign, of which most codecs know nothing, and without the bits above those stored."""
    if header.get("PixelRepresentation"):
        values = values.view(f"i{values.itemsize}")
    spare = 8 * values.itemsize - header.BitsStored
    return (values << spare) >> spare if spare > 0 else values


def _jpeg(data: bytes, header: Dataset, lossless: bool = False) -> np.ndarray:
    if data.rfind(JPEG_END) <= data.find(JPEG_SCAN_START):
        raise ValueError("the JPEG data is cut short")
    as_stored = header.SamplesPerPixel == 3 and (lossless or not _states_colour_space(data))
    space = "RGB" if as_stored else None
    values = imagecodecs.jpeg_decode(data, colorspace=space, outcolorspace=space, out=_room_for_frame(header))
    values = _stored_bits(values, header)
    if not as_stored or (not lossless and _is_grey_rgb(values)):
        return values
    return _from_ybr(values) if not lossless and _is_grey_ybr(values) else _without_ybr(values, header)


def _states_colour_space(jpeg: bytes) -> bool:
    """Whether a JPEG stream itself tells libjpeg if it holds RGB or YCbCr, whatever the DICOM header says.

    It does so by a JFIF or Adobe marker, by components named R, G and B, or by subsampling, which RGB never has.
    """
    at = 2
    while jpeg[at : at + 1] == b"\xff" and not jpeg.startswith(JPEG_SCAN_START, at):
        if jpeg[at + 1] == 0xFF:  # A fill byte.
            at += 1
            continue
        marker, length = struct.unpack_from(">BH", jpeg, at + 1)
        segment = jpeg[at + 4 : at + 2 + length]
        if (marker, segment[:4]) in JPEG_COLOUR_MARKERS:
            return True
        if marker in JPEG_FRAME_MARKERS and (segment[6::3] == b"RGB" or len(set(segment[7::3])) > 1):
            return True
        at += 2 + length
    return False


def _is_grey_rgb(values: np.ndarray) -> bool:
    """Whether most pixels have three like values far from the middle. As YCbCr they would be vivid green or pink."""
    sample = values[::8, ::8].astype(np.int32)
    return bool(((np.ptp(sample, axis=2) <= GREY_LEVELS) & (abs(sample[..., 1] - 128) > 4 * GREY_LEVELS)).mean() > 0.5)


def _is_grey_ybr(values: np.ndarray) -> bool:
    """Whether most pixels are grey as YCbCr and not as RGB, as on an ultrasound screen that was labelled wrongly."""
    distances = abs(values[::8, ::8].astype(np.int32) - 128)
    return bool(((distances[..., 1:].max(axis=2) <= GREY_LEVELS) & (distances[..., 0] > GREY_LEVELS)).mean() > 0.5)


def _jpeg_ls(data: bytes, header: Dataset) -> np.ndarray:
    return _without_ybr(_stored_bits(imagecodecs.jpegls_decode(data, out=_room_for_frame(header)), header), header)


def _jpeg_2000(data: bytes, header: Dataset) -> np.ndarray:
    # OpenJPEG allocates what the stream asks for before any output buffer is looked at.
    right, bottom, left, top = struct.unpack_from(">4I", data, data.find(JPEG_2000_START) + 8)
    if (bottom - top, right - left) != (header.Rows, header.Columns):
        raise ValueError("its JPEG 2000 data is damaged, or not of the size that its header says")
    values = _stored_bits(imagecodecs.jpeg2k_decode(data, planar=False, numthreads=1), header)
    # A stream with a colour transform of its own decodes to RGB, whatever the header says: ISO 15444-1 A.6.1.
    style_at = data.find(JPEG_2000_CODING_STYLE, data.find(JPEG_2000_START))
    return values if data[style_at + 8] else _without_ybr(values, header)


def _rle(data: bytes, header: Dataset) -> np.ndarray:
    """Each segment is one byte of one sample, high byte first: PS3.5 annex G."""
    # Not `dicomrle_decode`, which follows a damaged offset out of its buffer.
    count, *offsets = struct.unpack_from("<16I", data)
    pixel_count, sample_bytes = header.Rows * header.Columns, header.BitsAllocated // 8
    if count != header.SamplesPerPixel * sample_bytes:
        raise ValueError("its RLE data is damaged")
    segments = [imagecodecs.packbits_decode(data[start:end]) for start, end in pairwise([*offsets[:count], len(data)])]
    if min(map(len, segments)) < pixel_count:
        raise ValueError("its RLE data is cut short")
    interleaved = np.stack([np.frombuffer(segment, np.uint8, pixel_count) for segment in segments], axis=-1)
    values = interleaved.view(f">u{sample_bytes}").astype(f"u{sample_bytes}").reshape(header.Rows, header.Columns, -1)
    return _without_ybr(_stored_bits(values[..., 0] if values.shape[2] == 1 else values, header), header)


CODECS: dict[str, Callable[[bytes, Dataset], np.ndarray]] = {
    **dict.fromkeys([uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit], _jpeg),
    **dict.fromkeys([uid.JPEGLossless, uid.JPEGLosslessSV1], partial(_jpeg, lossless=True)),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, _jpeg_ls),
    **dict.fromkeys(
        [uid.JPEG2000Lossless, uid.JPEG2000, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL, uid.HTJ2K], _jpeg_2000
    ),
    uid.RLELossless: _rle,
}
