"""Masks saved by NumPy, as `.npy` or `.npz` files. Nothing is ever unpickled."""

import math
import zipfile
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from mfseg.data.file_names import says_mask, words_of
from mfseg.data.problems import some
from mfseg.errors import InputError
from mfseg.reading.scan import MAX_FRAMES, MAX_PIXELS, TOO_MANY_PIXELS, check_size_at_once, naming_faults

ARRAY_SUFFIXES = (".npy", ".npz")
MOST_CHANNELS = 4
PICKLED = (
    "holds pickled Python objects, as Cellpose's _seg.npy files do, and those are never opened because they can run "
    "code. Save the masks as PNG or TIFF, or as a plain array of numbers"
)


def is_array_file(path: Path) -> bool:
    return path.suffix.lower() in ARRAY_SUFFIXES


def read_array(path: Path) -> np.ndarray:
    """The label array in a NumPy file, as F x H x W x C values. One-hot planes become class numbers."""
    with naming_faults(path, "is not a readable NumPy file"):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                values = _read_numbers(file, path)
        else:
            with zipfile.ZipFile(path) as archive, archive.open(_mask_member(archive.namelist(), path)) as member:
                values = _read_numbers(member, path)
    if values.ndim == 3:
        values = _from_one_hot(values)
    if values.ndim == 2 or (values.ndim == 3 and values.shape[2] <= MOST_CHANNELS):
        values = values[None]
    if values.ndim == 3:
        values = values[..., None]
    if values.shape[3] > MOST_CHANNELS and values.shape[1] == 1:
        values = np.moveaxis(values, 1, -1)
    if values.shape[3] > MOST_CHANNELS or len(values) > MAX_FRAMES:
        raise InputError(path, f"has the shape {values.shape}, which is not frames, rows, columns and channels")
    if values.shape[1] * values.shape[2] > MAX_PIXELS:
        raise InputError(path, TOO_MANY_PIXELS)
    return np.ascontiguousarray(values, values.dtype.newbyteorder("="))


def _mask_member(names: list[str], path: Path) -> str:
    """The only array in an archive, or else the only one that is called a mask."""
    masks = names if len(names) == 1 else [name for name in names if says_mask(words_of(name))]
    if len(masks) != 1:
        arrays = some(name.removesuffix(".npy") for name in names) or "none"
        raise InputError(path, f"must hold one array, or one called mask or labels, but its arrays are: {arrays}")
    return masks[0]


def _read_numbers(file: IO[bytes], path: Path) -> np.ndarray:
    """Read one array, after checking its type and size in its header."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    if dtype.hasobject:
        raise InputError(path, PICKLED)
    if dtype.kind not in "biuf" or not 2 <= len(shape) <= 4 or min(shape) < 1:
        raise InputError(path, f"holds {dtype} values in the shape {shape}, which is not a mask")
    check_size_at_once(path, math.prod(shape) * dtype.itemsize)
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


def _from_one_hot(values: np.ndarray) -> np.ndarray:
    """Class numbers if the shortest axis has a plane for each class, background first; else `values` as they are."""
    axis = 0 if values.shape[0] < values.shape[2] else 2
    is_one_hot = values.shape[axis] > 1 and np.isin(values, (0, 1)).all() and (values.sum(axis) == 1).all()
    return values.argmax(axis) if is_one_hot else values
