"""Files that give names to the values of masks, as nnU-Net, Roboflow, CVAT and LabelMe write them."""

import re
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from mfseg.data.annotations.inventory import Inventory, read_json
from mfseg.data.csv_tables import read_text
from mfseg.data.masks.alignment import align_mask
from mfseg.data.masks.small_components import lesions_in
from mfseg.data.masks.values import COLOUR, mask_regions, read_mask, value_map, value_text
from mfseg.data.samples import Drawing, Layout, MaskFile
from mfseg.errors import InputError
from mfseg.outlines import Outline

Names = dict[int, str]


def _nnunet(path: Path, mask: Path) -> Names:
    """The `labels` of nnU-Net and the Decathlon, which give names and values either way round."""
    content = read_json(path)
    labels = content.get("labels") if isinstance(content, dict) else None
    if not isinstance(labels, dict):
        return {}
    pairs = [(str(a), str(b))[:: 1 if str(a).isdigit() else -1] for a, b in labels.items()]
    is_plain = all(value.isdecimal() for value, _ in pairs)
    return dict(sorted((int(value), name) for value, name in pairs)) if is_plain else {}


def _roboflow(path: Path, mask: Path) -> Names:
    """Rows of a value and a class, under the heading `Pixel Value, Class`."""
    rows = re.findall(r'^[ "]*(\d+)[ "]*[,;\t](.+)', read_text(path), re.MULTILINE)
    return {int(value): name.strip(' \t",;') for value, name in rows}


def _cvat(path: Path, mask: Path) -> Names:
    """Lines such as `cyst:128,0,0::`. An RGB mask has those colours, and any other has the lines' numbers from 0."""
    lines = re.findall(r"^([^#:\n][^:\n]*):(\d+),(\d+),(\d+)", read_text(path), re.MULTILINE)
    if read_mask(mask).shape[3] < 3:
        return {number: name for number, (name, *_) in enumerate(lines)}
    colours = {(int(red), int(green), int(blue)): name for name, red, green, blue in lines}
    return {r if r == g == b else COLOUR + (r << 16 | g << 8 | b): name for (r, g, b), name in colours.items()}


def _labelme(path: Path, mask: Path) -> Names:
    """A name on each line, for the values from 0. The first is `_background_`."""
    names = [line.strip() for line in read_text(path).splitlines() if line.strip()]
    return dict(enumerate(names)) if names[:1] == ["_background_"] else {}


# Each is given the file, and one of the masks that it describes.
READERS: dict[str, Callable[[Path, Path], Names]] = {
    "dataset.json": _nnunet,
    "_classes.csv": _roboflow,
    "labelmap.txt": _cvat,
    "class_names.txt": _labelme,
    "label_names.txt": _labelme,
}


def add_class_names(inventory: Inventory, layout: Layout) -> None:
    """Name the values of each mask file from the nearest such file in its folder or above it, or the only one.

    Where those files give one value different names, the names decide, and each mask is renumbered to agree.
    """
    masks = [source.path for one in layout.samples for source in one.sources if _goes_by_value(source)]
    file_of = _nearest_files(inventory, masks)
    by_file: dict[Path, Names] = {}
    for mask, file in file_of.items():
        if file not in by_file:
            try:
                names = READERS.get(file.name, _nnunet)(file, mask)
                by_file[file] = {value: name for value, name in names.items() if value}
            except InputError as error:
                # A damaged mask costs only its own image, later on.
                if error.path != mask:
                    raise
    merged = {value: name for names in by_file.values() for value, name in names.items()}
    if all(names.items() <= merged.items() for names in by_file.values()):
        layout.names = merged | layout.names
        return
    layout.names = dict(enumerate(sorted({name for names in by_file.values() for name in names.values()}), 1))
    labels = {name: label for label, name in layout.names.items()}
    for sample in layout.samples:
        for place, mask in enumerate([source.path for source in sample.sources]):
            own = {value: labels[name] for value, name in by_file.get(file_of.get(mask, mask), {}).items()}
            sample.sources[place] = Drawing(mask, partial(_renumbered, mask, own))


def _goes_by_value(source: MaskFile | Drawing) -> bool:
    # The values of VOC's object masks number the lesions, whatever the list of classes says.
    return isinstance(source, MaskFile) and not source.label and "SegmentationObject" not in str(source.path)


def _nearest_files(inventory: Inventory, masks: list[Path]) -> dict[Path, Path]:
    """The file of names for each mask that has one. A Decathlon list given with --annotations names its own."""
    files = {path.parent: path for path in inventory.others if path.name in READERS}
    if inventory.options.get("annotations") and (lists := inventory.with_suffix(".json")):
        files = {lists[0].parent: lists[0]}
    only = next(iter(files.values())) if len(files) == 1 else None

    @cache
    def nearest(folder: Path) -> Path | None:
        return only or files.get(folder) or (nearest(folder.parent) if folder != folder.parent else None)

    return {mask: file for mask in masks if (file := nearest(mask.parent))} if files else {}


def _renumbered(mask: Path, labels: dict[int, int], shape: tuple[int, int]) -> list[Outline]:
    """The lesions of a mask with one frame, with the class that `labels` gives each value."""
    stored = read_mask(mask)
    if len(stored) > 1:
        raise InputError(mask, "has several frames, and its classes are numbered unlike those of other masks")
    regions = mask_regions(align_mask(value_map(stored[0], mask), mask, shape, 1)[0], mask)
    if unnamed := [region.value for region in regions if region.value not in labels]:
        raise InputError(mask, f"has the value {value_text(unnamed[0])}, which its list of classes does not name")
    return [replace(one, label=labels[region.value]) for region in regions for one in lesions_in(region.outline())]
