"""Telling a file's format from its first bytes, and finding the images in a folder."""

import os
from pathlib import Path

import numpy as np

from mfseg.reading.pictures import PictureScan
from mfseg.reading.scan import Scan, naming_faults

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".dcm")


def read(path: str | Path) -> Scan:
    scan = _open(Path(path))
    scan.decode_first_frame()
    return scan


def read_stored(path: str | Path) -> np.ndarray:
    """F x H x W x C values with no display scaling, laid out as the displayed picture is: for masks."""
    scan = _open(Path(path))
    return np.stack([scan.stored(index) for index in range(len(scan))])


def find_images(folder: str | Path) -> list[Path]:
    found = (Path(root, name) for root, _, names in os.walk(folder) for name in names if not name.startswith("."))
    return sorted(path for path in found if path.name.lower().endswith(SUFFIXES) or _is_dicom(path))


def _is_dicom(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM"


def _open(path: Path) -> Scan:
    with naming_faults(path, "not readable"):
        if _is_dicom(path):
            from mfseg.reading.dicom import DicomScan

            return DicomScan(path)
        return PictureScan(path)
