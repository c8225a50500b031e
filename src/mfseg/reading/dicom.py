"""DICOM stills and loops."""

import zlib
from collections.abc import Callable
from functools import cached_property
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.errors import InvalidDicomError
from pydicom.filereader import read_file_meta_info

from mfseg.errors import InputError
from mfseg.reading.dicom_display import displayed_grey, palette
from mfseg.reading.dicom_header import frames_per_second, patient_affine, pixel_spacing
from mfseg.reading.dicom_pixels import frame_decoder
from mfseg.reading.dicom_regions import regions
from mfseg.reading.display import as_rgb, stretch
from mfseg.reading.frame import common_spacing
from mfseg.reading.scan import NotAnImage, Scan, check_size_at_once

GREYS = ("MONOCHROME1", "MONOCHROME2")
READABLE = (*GREYS, "PALETTE COLOR", "RGB", "YBR_FULL", "YBR_FULL_422", "YBR_ICT", "YBR_RCT", "YBR_PARTIAL_420")
SYNTAX_OF_ENCODING: dict[tuple[bool | None, bool | None], uid.UID] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}
FILE_META_STARTS_AT = 144


class DicomScan(Scan):
    def __init__(self, path: Path) -> None:
        self.header, open_data, pixels_at = _read_header(path)
        header = self.header
        super().__init__(path, int(header.get("NumberOfFrames") or 1), (header.Rows, header.Columns))
        self._photometric = str(header.get("PhotometricInterpretation", "")).strip()
        if self._photometric not in READABLE:
            raise InputError(path, f"the photometric interpretation {self._photometric!r} is not read")
        self._decode = frame_decoder(path, header, len(self), open_data, pixels_at)
        self.regions, self.warnings = regions(header, self.shape, self._first_pixels)
        if self._first is not None:
            self._first.regions = self.regions
        self.patient_id = str(header.get("PatientID") or "").strip() or None
        self.modality = str(header.get("Modality") or "") or None
        self.frames_per_second = frames_per_second(header)
        self.affine = patient_affine(header, self.spacing_mm)

    @property
    def has_true_pixel_spacing(self) -> bool:
        """Whether the header's `PixelSpacing` is the picture's scale, and not a placeholder, a print size or stale."""
        return common_spacing([self.spacing_mm, pixel_spacing(self.header)]) is not None

    def _stored(self, index: int) -> np.ndarray:
        return self._decode(index)

    def _displayed(self, index: int) -> np.ndarray:
        values = self._decode(index)
        if values.ndim == 3:
            return values if values.dtype == np.uint8 else stretch(values, 0, 2**self.header.BitsStored - 1)
        if self._photometric == "PALETTE COLOR":
            first_index, colours = self._palette
            return colours.take(values.astype(np.int32) - first_index if first_index else values, axis=0, mode="clip")
        return as_rgb(displayed_grey(values, self.header, index))

    @cached_property
    def _palette(self) -> tuple[int, np.ndarray]:
        return palette(self.header)

    def _first_pixels(self) -> np.ndarray:
        self.decode_first_frame()
        return np.asarray(self._first)


def _read_header(path: Path) -> tuple[Dataset, Callable[[], BinaryIO], int]:
    """Everything before the pixels, how to open the bytes that hold them, and where in those they start."""
    deflated = _is_deflated_within_limit(path)
    with path.open("rb") as file:
        header = dcmread(file, stop_before_pixels=True, force=True)
        data: Any = header.buffer if deflated else file
        pixels_at = data.tell()
        has_pixels = bool(data.read(1))
    inflated = data.getvalue() if deflated else None

    def open_data() -> BinaryIO:
        return path.open("rb") if inflated is None else BytesIO(inflated)

    header.file_meta.TransferSyntaxUID = (
        header.file_meta.get("TransferSyntaxUID") or SYNTAX_OF_ENCODING[header.original_encoding]
    )
    kind = uid.UID(str(header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID") or ""))
    if header.get("Modality") == "SEG":
        raise NotAnImage(path, "is a DICOM segmentation, not an image")
    if has_pixels and header.get("Rows") is not None and header.get("Columns") is not None:
        return header, open_data, pixels_at
    if "Image" in kind.name:
        raise InputError(path, "is cut short or damaged: its header describes an image, but no pixels follow")
    if kind.is_valid and len(header):
        raise NotAnImage(path, f"is DICOM without a picture ({kind.name})")
    raise InputError(path, "is not readable DICOM")


def _is_deflated_within_limit(path: Path) -> bool:
    """Whether the file is deflated. One that is too large is refused here, as pydicom would inflate it all at once."""
    try:
        meta = read_file_meta_info(path)
    except InvalidDicomError:
        return False
    if meta.get("TransferSyntaxUID") != uid.DeflatedExplicitVRLittleEndian:
        return False
    inflater, size = zlib.decompressobj(-zlib.MAX_WBITS), 0
    with path.open("rb") as file:
        file.seek(FILE_META_STARTS_AT + meta.FileMetaInformationGroupLength)
        while block := file.read(1 << 14):
            size += len(inflater.decompress(block))
            check_size_at_once(path, size)
    return True
