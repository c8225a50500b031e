"""The annotation formats in order of preference, and the choice among those that a data folder holds.

To add a format, write a module with `find` and `read`, and give it a line in `FORMATS`. A format that stores shapes
only has to describe them to `drawings.drawn_layout`.
"""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mfseg.data.annotations import (
    coco,
    cvat,
    dicom_seg,
    imagej,
    label_studio,
    labelme,
    lists,
    mask_files,
    numpy_masks,
    pascal_voc,
    ph2,
    qupath,
    yolo,
)
from mfseg.data.annotations.class_names import add_class_names
from mfseg.data.annotations.drawings import DrawnLayout
from mfseg.data.annotations.inventory import Inventory, unused
from mfseg.data.annotations.other_formats import forget_mask_files, leave_out_disputed
from mfseg.data.annotations.selection import take_inventory, unread_files
from mfseg.data.annotations.tables import add_patients_and_parts
from mfseg.data.options import DataOptions
from mfseg.data.problems import Kind
from mfseg.data.samples import Layout
from mfseg.errors import InputError


class Format(NamedTuple):
    """`find` gives a folder's files in this format, and `read` pairs those with the images.

    The first format that annotates more than half of the images is used, or else the one that annotates the most.
    One that `is_final` is used wherever it is found. One that `is_always_compared` replaces any that annotates fewer.
    """

    name: str
    find: Callable[[Inventory], list[Path]]
    read: Callable[[Inventory, list[Path]], Layout]
    is_final: bool = False
    is_always_compared: bool = False


FORMATS = (
    Format("CSV or Decathlon lists", lists.find, lists.read, is_final=True),
    Format("Pascal VOC masks", pascal_voc.find, pascal_voc.read, is_final=True),
    Format("PH2 lesion masks", ph2.find, ph2.read, is_final=True),
    Format("mask files", mask_files.find, mask_files.read),
    Format("NumPy masks", numpy_masks.find, numpy_masks.read),
    Format("DICOM segmentations", dicom_seg.find, dicom_seg.read, is_always_compared=True),
    Format("COCO files", coco.find, coco.read),
    Format("CVAT exports", cvat.find, cvat.read),
    Format("Label Studio exports", label_studio.find, label_studio.read),
    Format("LabelMe files", labelme.find, labelme.read),
    Format("QuPath GeoJSON files", qupath.find, qupath.read),
    Format("ImageJ ROIs", imagej.find, imagej.read),
    Format("YOLO labels", yolo.find, yolo.read),
)
FORMAT_NAMES = tuple(each.name for each in FORMATS)


def find_layout(root: Path, options: DataOptions) -> Layout:
    """The images below `root` with their annotations, and a remark on every annotation file that is not used."""
    inventory, notes = take_inventory(root, options)
    found = {each: files for each in FORMATS if (files := each.find(inventory))}
    if options.get("annotations") and not found:
        cause = f"lists no masks: it must be one of these: {', '.join(FORMAT_NAMES)}"
        raise next(iter(inventory.damaged.values()), InputError(root / str(options["annotations"]), cause))
    best, layouts = _choose(inventory, found)
    layout = layouts[best] if best else Layout("nothing", [], inventory.pictures)
    for other, files in found.items():
        if other is best:
            continue
        if isinstance(layout, DrawnLayout) and layout.healthy:
            with suppress(InputError):
                leave_out_disputed(root, layout, layouts.get(other) or other.read(inventory, files), other.name)
        if other.find is mask_files.find:
            files = forget_mask_files(inventory, layout, layouts[other]) if other in layouts else []
        if other in layouts and not layout.samples:
            notes += [problem for problem in layouts[other].problems if problem.kind is Kind.NOTE]
        notes += unused(root, files, other.name, "To use them instead, name them with --masks")
    notes += unread_files(inventory, layout, {path for files in found.values() for path in files})
    layout.problems[:0] = notes
    add_class_names(inventory, layout)
    lists.check_lists_in_subfolders(inventory, layout)
    add_patients_and_parts(inventory, layout)
    return layout


def _choose(inventory: Inventory, found: dict[Format, list[Path]]) -> tuple[Format | None, dict[Format, Layout]]:
    """The format to use, and the layout of each one that had to be read to choose it."""
    best: Format | None = None
    layouts: dict[Format, Layout] = {}
    for each, files in found.items():
        if best and 2 * len(layouts[best].samples) > len(layouts[best].images) and not each.is_always_compared:
            continue
        layout = layouts[each] = each.read(inventory, files)
        # Where nothing is usable, the later format is the more particular, and can best say why.
        if best is None or not layouts[best].samples or len(layout.samples) > len(layouts[best].samples):
            best = each
        if each.is_final:
            break
    return best, layouts
