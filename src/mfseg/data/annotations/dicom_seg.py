"""DICOM segmentations, wherever they lie in the folder."""

from pathlib import Path

from mfseg.data.annotations.inventory import Inventory
from mfseg.data.samples import Layout
from mfseg.reading.formats import is_segmentation


def find(inventory: Inventory) -> list[Path]:
    return [path for path in inventory.candidates if is_segmentation(path)]


def read(inventory: Inventory, files: list[Path]) -> Layout:
    # Importing pydicom is slow, and most folders do not need it.
    from mfseg.data.annotations.dicom_seg_frames import segmentation_layout

    return segmentation_layout(inventory, files)
