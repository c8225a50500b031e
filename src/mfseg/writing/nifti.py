"""Class maps as a NIfTI label volume that lies over its source in 3D Slicer and ITK-SNAP."""

from pathlib import Path

import nibabel
import numpy as np

from mfseg.reading import Scan
from mfseg.reading.frame import LPS_TO_RAS
from mfseg.storage.files import replacing


def affine_of(scan: Scan) -> np.ndarray:
    """From voxels to RAS. A scan with no place in the patient lies at the origin, as viewers put it."""
    row_step, column_step = scan.spacing_mm or (1, 1)
    return LPS_TO_RAS @ np.diag([column_step, row_step, 1, 1]) if scan.affine is None else scan.affine


def write_nifti(path: Path, scan: Scan, class_maps: np.ndarray) -> None:
    """F x H x W `class_maps` become W x H x F voxels."""
    affine = affine_of(scan)
    image = nibabel.Nifti1Image(class_maps.T, affine)
    image.set_qform(affine, "scanner")
    image.set_sform(affine, "scanner")
    image.header.set_xyzt_units("mm" if scan.spacing_mm else "unknown")
    image.header.set_intent("label")
    with replacing(path) as draft:
        nibabel.save(image, draft)
