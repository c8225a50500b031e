"""NIfTI, NRRD and MetaImage. The first axis runs along a row and the second down a column, as in ITK and 3D Slicer."""

import math
import re
import threading
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from itertools import count, takewhile
from pathlib import Path
from typing import cast

import numpy as np

from mfseg.errors import InputError
from mfseg.reading.display import to_display
from mfseg.reading.frame import LPS_TO_RAS, PRINT_SIZE, Region, is_print_size, true_spacing
from mfseg.reading.scan import Scan, check_size_at_once

MILLIMETRES_IN = {"unknown": 1.0, "mm": 1.0, "meter": 1e3, "m": 1e3, "cm": 10.0, "micron": 1e-3, "um": 1e-3}
# The component types that ITK's Python readers have, with their bytes. Other integers are read as double.
ITK_COMPONENTS = {
    "unsigned_char": ("UC", 1),
    "short": ("SS", 2),
    "unsigned_short": ("US", 2),
    "float": ("F", 4),
    "double": ("D", 8),
}

# ITK loads its modules on first use, which two threads must not do together.
_ITK_LOCK = threading.Lock()


class VolumeScan(Scan):
    """Read whole when the first frame is asked for, as compressed volumes cannot be entered in the middle."""

    is_read_whole = True

    def __init__(self, path: Path, size: Sequence[int], voxel_bytes: int, affine: np.ndarray, unit: str) -> None:
        self._size = [*size, 1, 1][:3]
        self._size[2] *= math.prod(size[3:])
        # One slice is a picture whichever axis is the flat one.
        flat = 2 if len(size) > 3 or self._size[2] == 1 or 1 not in self._size else self._size.index(1)
        self._axes = [axis for axis in range(3) if axis != flat] + [flat]
        width, height, frame_count = (self._size[axis] for axis in self._axes)
        super().__init__(path, frame_count, (height, width))
        check_size_at_once(path, math.prod(size) * voxel_bytes)
        self.affine = affine[:, [*self._axes, 3]] * np.array([[MILLIMETRES_IN.get(unit, 1.0)]] * 3 + [[1]])
        column_step, row_step, frame_step = np.linalg.norm(affine[:3, self._axes], axis=0)
        # These formats cannot say "no scale": every tool writes 1 instead.
        if unit in MILLIMETRES_IN and not np.allclose([row_step, column_step], 1):
            spacing = true_spacing(row_step * MILLIMETRES_IN[unit], column_step * MILLIMETRES_IN[unit])
            # Slices that have a distance of their own were not converted from photographs.
            if spacing and is_print_size(spacing) and (frame_count == 1 or np.isclose(frame_step, 1)):
                self.warnings.append(PRINT_SIZE)
            else:
                self.regions = (Region(0, 0, height, width, spacing),)

    @cached_property
    def _frames(self) -> np.ndarray:
        voxels = self._voxels()
        return voxels.astype(voxels.dtype.newbyteorder("="), copy=False).reshape(len(self), *self.shape, -1)

    def _stored(self, index: int) -> np.ndarray:
        return self._frames[index].copy()

    def _displayed(self, index: int) -> np.ndarray:
        return to_display(self._stored(index))

    @abstractmethod
    def _voxels(self) -> np.ndarray:
        """All the voxels, with the file's axes in reverse order and then the channels."""


class NiftiScan(VolumeScan):
    def __init__(self, path: Path) -> None:
        import nibabel

        self._image = cast(nibabel.Nifti1Image, nibabel.load(path, mmap=False))
        header, size = self._image.header, self._image.shape
        # nibabel gives scaled values as float64.
        voxels = cast(nibabel.arrayproxy.ArrayProxy, self._image.dataobj)
        scaled = (voxels.slope, voxels.inter) != (1, 0)
        voxel_bytes = (8 if scaled else header.get_data_dtype().itemsize) * math.prod(size[4:])
        size = size[:3] if size[3:4] == (1,) else size[:4]
        super().__init__(path, size, voxel_bytes, self._image.affine, header.get_xyzt_units()[0])

    def _voxels(self) -> np.ndarray:
        voxels = np.asarray(self._image.dataobj)
        if voxels.dtype.names:
            return np.stack([voxels[colour].T for colour in voxels.dtype.names], axis=-1)
        # The fifth axis holds a voxel's components.
        return np.moveaxis(voxels.T, 0, -1) if voxels.ndim == 5 else voxels.T


class ItkScan(VolumeScan):
    def __init__(self, path: Path, io_name: str) -> None:
        with path.open("rb") as file:
            header = file.read(1 << 16).split(b"\n\n")[0]
        # Given more axes than it has room for, ITK writes past its arrays.
        if re.search(rb"^NDims(?! *= *[1-4]\s)", header, re.MULTILINE):
            raise InputError(path, "its header is damaged, or it has more than four axes")
        with _ITK_LOCK:
            import itk

            self._io = io = getattr(itk, io_name).New()
            io.SetFileName(str(path))
            try:
                io.ReadImageInformation()
            except RuntimeError as error:
                raise InputError(path, f"its header is damaged: {_last_line(error)}") from error
            notes = io.GetMetaDataDictionary()
            self._notes = {key: notes[key] for key in notes.GetKeys() if key.startswith("Segment")}
        size = [io.GetDimensions(axis) for axis in range(io.GetNumberOfDimensions())]
        affine = np.eye(4)
        for axis in range(min(3, len(size))):
            direction = list(io.GetDirection(axis))[:3]
            affine[: len(direction), axis] = np.multiply(direction, io.GetSpacing(axis))
            affine[axis, 3] = io.GetOrigin(axis)
        self._saved_size = size
        self._offset, size = self._place_in_reference(size)
        affine[:3, 3] -= affine[:3, :3] @ self._offset
        stored_type = io.GetComponentTypeAsString(io.GetComponentType())
        self._component, component_bytes = ITK_COMPONENTS.get(stored_type, ITK_COMPONENTS["double"])
        self._is_widened_integer = stored_type not in ITK_COMPONENTS
        voxel_bytes = component_bytes * io.GetNumberOfComponents()
        super().__init__(path, size, voxel_bytes, LPS_TO_RAS @ affine, _nrrd_unit(header))

    def _place_in_reference(self, size: list[int]) -> tuple[list[int], list[int]]:
        """3D Slicer may crop a segmentation to its segments: give its offset in the picture, and that one's size."""
        offset = [int(n) for n in self._notes.get("Segmentation_ReferenceImageExtentOffset", "").split()]
        geometry = re.search(
            r"Reference image geometry\|([^|]+)", self._notes.get("Segmentation_ConversionParameters", "")
        )
        if geometry is None or len(offset) != 3 or len(size) != 3:
            return [0, 0, 0], size
        # A 4 x 4 matrix, then the first and last index along each axis.
        extent = [int(n) for n in geometry[1].split(";")[16:22]]
        whole = [last + 1 for last in extent[1::2]]
        fits = all(0 <= start <= length - saved for start, saved, length in zip(offset, size, whole, strict=True))
        return (offset, whole) if fits else ([0, 0, 0], size)

    def _voxels(self) -> np.ndarray:
        with _ITK_LOCK:
            import itk

            # Not `imread`, which lacks many combinations of type and channel count.
            image_type = itk.VectorImage[getattr(itk, self._component), max(2, len(self._saved_size))]
            reader = itk.ImageFileReader[image_type].New(FileName=str(self.path), ImageIO=self._io)
            try:
                reader.Update()
            except RuntimeError as error:
                raise ValueError(f"its data is cut short or damaged ({_last_line(error)})") from error
            voxels = itk.array_from_image(reader.GetOutput())
        if self._is_widened_integer:
            voxels = voxels.astype(np.int64)
        if not self._notes:
            return voxels
        layers = voxels.reshape(*[*self._saved_size, 1][2::-1], -1)
        labels = layers[..., 0] if layers.shape[-1] == 1 else self._merged(layers)
        whole = np.zeros(self._size[::-1], labels.dtype)
        whole[tuple(slice(at, at + n) for at, n in zip(self._offset[::-1], labels.shape, strict=True))] = labels
        return whole

    def _merged(self, layers: np.ndarray) -> np.ndarray:
        """Slicer puts overlapping segments in layers, which are not colours. Number the segments from 1."""

        def segment(number: int) -> np.ndarray:
            layer = int(self._notes.get(f"Segment{number}_Layer", number))
            return layers[..., layer] == int(self._notes.get(f"Segment{number}_LabelValue", 1))

        labels = np.zeros(layers.shape[:-1], np.uint16)
        numbers = takewhile(lambda number: f"Segment{number}_ID" in self._notes, count())
        # The smallest last, so that a segment drawn inside another is not lost.
        for number in sorted(numbers, key=lambda number: -np.count_nonzero(segment(number))):
            labels[segment(number)] = number + 1
        return labels


def _nrrd_unit(header: bytes) -> str:
    """The unit of length that an NRRD header states. ITK takes every length for millimetres."""
    stated = re.search(rb'^(?:space )?units: (?:"" )*"([^"]+)"', header, re.MULTILINE)
    return stated[1].decode("latin-1").removesuffix("s") if stated else "mm"


def _last_line(error: Exception) -> str:
    return str(error).strip().rpartition("\n")[2]
