"""DICOM stills and loops."""

from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, pixel_array

from mfseg.reading.display import as_rgb, eight_bit
from mfseg.reading.scan import NotAnImage, Scan


class DicomScan(Scan):
    kind = "DICOM"

    def __init__(self, path: Path) -> None:
        self.header = header = pydicom.dcmread(path, stop_before_pixels=True)
        if "Rows" not in header:
            raise NotAnImage(path, "is DICOM without a picture")
        super().__init__(path, int(header.get("NumberOfFrames") or 1), (header.Rows, header.Columns))
        self.patient_id = header.get("PatientID") or None
        self.modality = header.get("Modality") or None

    def _stored(self, index: int) -> np.ndarray:
        return pixel_array(self.path, index=index)

    def _displayed(self, index: int) -> np.ndarray:
        values = self._stored(index)
        if self.header.PhotometricInterpretation == "PALETTE COLOR":
            values = apply_color_lut(values, self.header)
        return as_rgb(eight_bit(values))
