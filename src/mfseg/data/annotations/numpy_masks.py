"""Masks that NumPy saved, as `.npy` or `.npz` files named like their images."""

from pathlib import Path

from mfseg.data.annotations.inventory import Inventory, names_of, unused
from mfseg.data.annotations.mask_files import paired
from mfseg.data.annotations.pairing import called_masks, others
from mfseg.data.annotations.sidecars import name_without_suffix
from mfseg.data.masks.arrays import ARRAY_SUFFIXES
from mfseg.data.samples import Layout


def find(inventory: Inventory) -> list[Path]:
    return inventory.with_suffix(*ARRAY_SUFFIXES)


def read(inventory: Inventory, files: list[Path]) -> Layout:
    images = names_of(inventory.root, inventory.images())
    arrays = [name_without_suffix(inventory.root, path) for path in files]
    # Arrays hold many things besides masks, so where some are called masks, the others are not taken for any.
    masks = arrays if inventory.is_checked else called_masks(arrays) or arrays
    layout = paired(inventory, others(images, called_masks(images)) or images, masks)
    layout.description = "image files and NumPy masks"
    layout.problems[:0] = unused(inventory.root, [name.path for name in others(arrays, masks)], "other NumPy arrays")
    return layout
