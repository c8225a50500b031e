"""The folders of the PH2 data set, in which each case has `X_Dermoscopic_Image`, `X_lesion` and perhaps `X_roi`."""

from pathlib import Path

from mfseg.data.annotations import mask_files
from mfseg.data.annotations.inventory import Inventory, unused
from mfseg.data.samples import Layout


def find(inventory: Inventory) -> list[Path]:
    """The masks in the `X_roi` folders. They mark the colours within a lesion, and are all that needs a rule."""
    in_roi = [path for path in mask_files.find(inventory) if path.parent.name.lower().endswith("_roi")]
    if inventory.options.get("masks"):
        return []
    return [path for path in in_roi if path.parent.with_name(f"{path.parent.name[:-4]}_lesion").is_dir()]


def read(inventory: Inventory, files: list[Path]) -> Layout:
    colours = set(files)
    layout = mask_files.read(inventory, [path for path in inventory.pictures if path not in colours])
    layout.problems[:0] = unused(inventory.root, files, "masks of colours within PH2's lesions")
    return layout
