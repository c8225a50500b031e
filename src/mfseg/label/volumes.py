"""Images and masks as files that lie on each other in a viewer."""

import shutil
from collections.abc import Iterable
from pathlib import Path

import nrrd
import numpy as np
import SimpleITK

from mfseg.errors import MfsegError
from mfseg.reading import Scan
from mfseg.reading.folders import image_stem
from mfseg.reading.formats import format_of
from mfseg.reading.frame import LPS_TO_RAS
from mfseg.reading.scan import check_size_at_once
from mfseg.storage.files import replacing
from mfseg.writing import write_picture
from mfseg.writing.nifti import affine_of, write_nifti

MASK_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".png")
MASK_TYPES = ("uint8", "uint16", "int16", "int32", "uint32", "float32")
PLAIN_PICTURES = (".png", ".jpg", ".jpeg", ".bmp")


def write_mask(path: Path, scan: Scan, class_maps: np.ndarray) -> None:
    if path.suffix == ".nrrd":
        _write_nrrd(path, scan, class_maps)
    elif path.suffix != ".png":
        write_nifti(path, scan, class_maps)
    elif len(class_maps) == 1:
        write_picture(path, class_maps[0].astype(np.uint8))
    else:
        raise MfsegError(f"a PNG cannot hold {len(class_maps)} frames; ask for .nrrd")


def write_view(folder: Path, scan: Scan, name: str) -> Path:
    """The image for a viewer, alone in `folder`, where 3D Slicer finds no neighbours to stack with it.

    It is a copy of the file if ITK shows that as we do. But ITK ignores EXIF and ultrasound regions, and takes dots per
    inch for a scale, so any other file becomes a volume of the pixels that the model sees.
    """
    if _is_shown_alike(scan):
        with replacing(path := folder / name) as draft:
            shutil.copyfile(scan.path, draft)
        return path
    check_size_at_once(scan.path, len(scan) * scan.shape[0] * scan.shape[1])
    _write_nrrd(path := folder / f"{image_stem(name)}.nrrd", scan, _stacked(scan))
    return path


def _is_shown_alike(scan: Scan) -> bool:
    is_plain = scan.path.suffix.lower() in PLAIN_PICTURES and format_of(scan.path) == "picture"
    # SimpleITK aborts on a name that is not valid text.
    if not is_plain or scan.orientation != 1 or len(scan) > 1 or not str(scan.path).isprintable():
        return False
    reader = SimpleITK.ImageFileReader()
    reader.SetFileName(str(scan.path))
    try:
        reader.ReadImageInformation()
    except RuntimeError:
        return False
    return reader.GetSize() == scan.shape[::-1] and reader.GetSpacing() == (1, 1)


def _stacked(frames: Iterable[np.ndarray]) -> np.ndarray:
    """The frames as one array. It has no colour axis if they are all grey, as Slicer's editor needs."""
    planes = [frame[..., :1].copy() if (frame == frame[..., :1]).all() else frame for frame in map(np.asarray, frames)]
    stack = np.stack(np.broadcast_arrays(*planes))
    return stack[..., 0] if stack.shape[3] == 1 else stack


def _write_nrrd(path: Path, scan: Scan, voxels: np.ndarray) -> None:
    """Write F x H x W (x 3) `voxels`, placed as `write_nifti` places them. They are not compressed, for OHIF."""
    affine = LPS_TO_RAS @ affine_of(scan)
    colours = voxels.ndim - 3
    header = {
        "space": "left-posterior-superior",
        "space directions": np.vstack([np.full((colours, 3), np.nan), affine[:3, :3].T]),
        "space origin": affine[:3, 3],
        "kinds": ["vector"] * colours + ["domain"] * 3,
        "encoding": "raw",
    }
    with replacing(path) as draft, draft.open("wb") as file:
        nrrd.write(file, voxels, header, index_order="C")
