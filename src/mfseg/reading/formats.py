"""Opening a file with the reader that its first bytes call for. Each reader is imported when first needed."""

import re
import stat
from pathlib import Path

import numpy as np

from mfseg.errors import InputError
from mfseg.reading.scan import Scan, check_size_at_once, naming_faults

# In this order: DICOM's preamble may hold a TIFF header, and DICOM without a preamble has the weakest signature.
SIGNATURES = {
    "dicom": rb".{128}DICM",
    "picture": rb"\xff\xd8\xff|\x89PNG|BM.{4}\0{4}|GIF8[79]a|RIFF.{4}WEBP|P[1-6]\s",
    "tiff": rb"II[*+]\0|MM\0[*+]",
    "heif": rb".{4}ftyp(heic|heix|mif1|avif)",
    "video": rb".{4}(ftyp|moov|mdat|wide)|RIFF.{4}AVI ",
    "nrrd": rb"NRRD000",
    "metaimage": rb"(.*\n)?NDims *=",
    "nifti": rb".{344}n\+1\0|.{4}n\+2\0|\x1f\x8b",
    "bare dicom": rb"([\x02\x08]\0.\0|\0\x08\0.)([A-Z]{2}|.\0\0\0)",
}
# The SOP classes of binary or fractional segments and of label maps, as the file meta information names them.
SEGMENTATION_CLASS = re.compile(rb"1\.2\.840\.10008\.5\.1\.4\.1\.1\.66\.[47](?![\d.])")


def read(path: str | Path) -> Scan:
    """The frames of an image file. Raises `InputError`, which names the file and the cause, if it cannot be read."""
    scan = open_scan(path)
    scan.decode_first_frame()
    return scan


def read_stored(path: str | Path) -> np.ndarray:
    """F x H x W x C values with no display scaling, laid out as the displayed picture is: for masks."""
    scan = open_scan(path)
    first = scan.stored(0)
    check_size_at_once(scan.path, len(scan) * first.nbytes)
    with naming_faults(scan.path, "its frames differ in kind"):
        return np.stack([first, *map(scan.stored, range(1, len(scan)))])


def exif_orientation(path: str | Path) -> int:
    """The EXIF orientation, 1 to 8, that reading applies; 1 for a file that has none."""
    return open_scan(path).orientation


def is_segmentation(path: Path) -> bool:
    """Whether the file is a DICOM segmentation. A damaged one counts too, if its first bytes say so."""
    try:
        if format_of(path) != "dicom":
            return False
        with path.open("rb") as file:
            return SEGMENTATION_CLASS.search(file.read(512)) is not None
    except OSError:
        return False


def open_scan(path: str | Path) -> Scan:
    """As `read`, but damaged pixels may show only when their frame is asked for."""
    path = Path(path)
    with naming_faults(path, "is damaged"):
        match format_of(path):
            case "picture":
                from mfseg.reading.pictures import PictureScan

                return PictureScan(path)
            case "dicom" | "bare dicom":
                from mfseg.reading.dicom import DicomScan

                return DicomScan(path)
            case "tiff":
                from mfseg.reading.tiff import TiffScan

                return TiffScan(path)
            case "video":
                from mfseg.reading.video import VideoScan

                return VideoScan(path)
            case "nifti" if path.name.lower().endswith((".nii", ".nii.gz")):
                from mfseg.reading.volumes import NiftiScan

                return NiftiScan(path)
            case "nrrd" | "metaimage" as kind:
                from mfseg.reading.volumes import ItkScan

                return ItkScan(path, "NrrdImageIO" if kind == "nrrd" else "MetaImageIO")
            case "heif":
                raise InputError(path, "HEIC and AVIF are not read: export it as JPEG")
        if path.stat().st_size == 0:
            raise InputError(path, "the file is empty")
        if path.suffix.lower() in (".dcm", ".dicom"):
            raise InputError(path, "is not readable DICOM")
        raise InputError(path, "is not an image in a format that mfseg reads")


def format_of(path: Path) -> str | None:
    """The key in `SIGNATURES` that the file's first bytes match, if any."""
    mode = path.stat().st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        return None  # Opening a pipe would wait for ever.
    with path.open("rb") as file:
        head = file.read(512)
    return next((kind for kind, signature in SIGNATURES.items() if re.match(signature, head, re.DOTALL)), None)
