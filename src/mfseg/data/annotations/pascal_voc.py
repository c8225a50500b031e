"""Pascal VOC's folders, as CVAT and LabelMe also export them: class masks in `SegmentationClass`."""

from pathlib import Path

import numpy as np

from mfseg.data.annotations import mask_files
from mfseg.data.annotations.inventory import Inventory, names_of, unused
from mfseg.data.masks.ignored import IGNORE, MOST_CLASS_NUMBER
from mfseg.data.masks.values import WHITE, read_mask
from mfseg.data.samples import Layout
from mfseg.errors import InputError

# In order of preference.
MASK_FOLDERS = ("SegmentationClass", "SegmentationClassPNG", "SegmentationObject", "SegmentationObjectPNG")
MASKS_TO_SAMPLE = 20
# What is left of the names of those folders, and of `JPEGImages`, without the words for images and masks.
_FOLDER_WORDS = {("jpeg",), ("class",), ("classpng",), ("object",), ("objectpng",)}


def find(inventory: Inventory) -> list[Path]:
    pictures = [] if inventory.options.get("masks") else mask_files.find(inventory)
    depth = len(inventory.root.parts)
    in_voc = [path for path in pictures if _is_in_voc_folder(path, depth)]
    return next(filter(None, ([path for path in in_voc if name in path.parts[depth:]] for name in MASK_FOLDERS)), [])


def read(inventory: Inventory, files: list[Path]) -> Layout:
    root, depth, masks = inventory.root, len(inventory.root.parts), set(files)
    images = names_of(root, [path for path in inventory.images() if not _is_in_voc_folder(path, depth)])
    mask_names = names_of(root, files)
    for name in (*images, *mask_names):
        name.place = tuple(folder for folder in name.place if folder not in _FOLDER_WORDS)
    layout = mask_files.paired(inventory, images, mask_names)
    layout.description = "Pascal VOC"
    rest = [path for path in inventory.pictures if _is_in_voc_folder(path, depth) and path not in masks]
    layout.problems[:0] = unused(root, rest, "other masks and previews", "To use them instead, name them with --masks")
    if any(map(_has_void, files[:: -(-len(files) // MASKS_TO_SAMPLE)])):
        layout.names[WHITE] = IGNORE
    return layout


def _is_in_voc_folder(path: Path, depth: int) -> bool:
    return any(folder.startswith(("SegmentationClass", "SegmentationObject")) for folder in path.parts[depth:-1])


def _has_void(mask: Path) -> bool:
    """Whether the mask has VOC's 255 for undecided pixels, which it is only where there are class numbers too."""
    try:
        stored = read_mask(mask)
    except InputError:
        return False
    values = np.unique(stored).tolist()
    return stored.shape[3] == 1 and WHITE in values and any(0 < value <= MOST_CLASS_NUMBER for value in values)
