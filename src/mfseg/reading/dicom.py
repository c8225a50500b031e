"""DICOM stills and loops: the header, and the steps from stored values to what a viewer shows."""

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
from pydicom.pixels import apply_color_lut

from mfseg.errors import InputError
from mfseg.reading.dicom_header import first_number, frames_per_second, functional_group, patient_affine, regions
from mfseg.reading.dicom_pixels import frame_decoder
from mfseg.reading.display import as_rgb, stretch, value_range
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
        self.regions, self.warnings = regions(header, self.shape)
        self.patient_id = str(header.get("PatientID") or "").strip() or None
        self.modality = str(header.get("Modality") or "") or None
        self.frames_per_second = frames_per_second(header)
        self.affine = patient_affine(header, self.spacing_mm)

    def _stored(self, index: int) -> np.ndarray:
        return self._decode(index)

    def _displayed(self, index: int) -> np.ndarray:
        values = self._decode(index)
        if values.ndim == 3:
            return values if values.dtype == np.uint8 else stretch(values, 0, 2**self.header.BitsStored - 1)
        if self._photometric == "PALETTE COLOR":
            first_index, colours = self._palette
            return colours.take(values.astype(np.int32) - first_index if first_index else values, axis=0, mode="clip")
        grey = self._grey(values, index)
        return as_rgb(~grey if self._photometric == "MONOCHROME1" else grey)

    def _grey(self, values: np.ndarray, index: int) -> np.ndarray:
        header = self.header
        bits = header.get("BitsStored", 32)
        if bits <= 8 and values.dtype.kind == "u":
            return values.astype(np.uint8, copy=False) if bits == 8 else stretch(values, 0, 2**bits - 1)
        rescale = functional_group(header, "PixelValueTransformationSequence", index)
        slope, intercept = first_number(rescale, "RescaleSlope"), first_number(rescale, "RescaleIntercept")
        if tables := rescale.get("ModalityLUTSequence"):
            values = self._looked_up(values, tables[0])
        elif slope is not None and intercept is not None:
            values = values * slope + intercept
        window = functional_group(header, "FrameVOILUTSequence", index)
        centre, width = first_number(window, "WindowCenter"), first_number(window, "WindowWidth")
        if centre is not None and width is not None and width > 1:
            # The standard's linear function: PS3.3 C.11.2.1.2.
            return stretch(values, centre - width / 2, centre + width / 2 - 1)
        if tables := header.get("VOILUTSequence"):
            return stretch(self._looked_up(values, tables[0]), 0, 2 ** tables[0].LUTDescriptor[2] - 1)
        return stretch(values, *value_range(values))

    def _looked_up(self, values: np.ndarray, table: Dataset) -> np.ndarray:
        count, first_index, _ = table.LUTDescriptor
        return self._entries(table.LUTData, count).take(values.astype(np.int32) - first_index, mode="clip")

    def _entries(self, data: bytes | list[int], count: int) -> np.ndarray:
        """Not by pydicom, which wraps indices past 255 if entries have 8 bits, and ignores a palette's byte order."""
        count = count or 2**16
        word = "<u2" if self.header.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
        words = np.array(np.frombuffer(data, word) if isinstance(data, bytes) else data, "<u2", ndmin=1)
        return (words if len(words) >= count else words.view(np.uint8))[:count]

    @cached_property
    def _palette(self) -> tuple[int, np.ndarray]:
        """The first stored value that has a colour, and the uint8 colours from there on."""
        header = self.header
        count, first_index, _ = header.RedPaletteColorLookupTableDescriptor
        if "RedPaletteColorLookupTableData" in header:
            tables = (header[f"{name}PaletteColorLookupTableData"].value for name in ("Red", "Green", "Blue"))
            colours = np.stack([self._entries(table, count) for table in tables], axis=1)
        else:
            colours = apply_color_lut(first_index + np.arange(count or 2**16), header)[:, :3]
        # Scanners put 8-bit colours in either byte of an entry, whatever depth they state.
        return first_index, stretch(colours, 0, 65535 if colours.max() > 255 else 255).copy(order="C")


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
    """pydicom inflates a whole data set at once, so its size is counted first."""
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
