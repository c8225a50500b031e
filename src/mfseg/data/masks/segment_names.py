"""3D Slicer's segment names. A segment's value depends on when it was added, so its name decides its class."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from mfseg.data.file_names import fold
from mfseg.data.masks.ignored import is_ignore
from mfseg.data.masks.small_components import lesions_in
from mfseg.data.masks.values import Layer, MaskRegion, value_text
from mfseg.data.problems import Kind, Problem, some
from mfseg.errors import InputError

_FIELD = re.compile(r"Segment(\d+)_(Name|LabelValue|Layer):=(.*)")
_UNNAMED = re.compile(r"(?i)(?:(?:segment|roi)[\W_]*\d*)?")
_COUNTED = re.compile(r"(?i)(lesion|nodule|mass|tumou?r|cyst|polyp)[\W_]*\d*")
BACKGROUND = "background"


def segment_class(name: str) -> str | None:
    """The class that a segment's name gives, if any.

    `Segment_1` names nothing, and `Nodule 2` is one more nodule, but `BI-RADS 3` and `BI-RADS 4` are two classes.
    """
    if counted := _COUNTED.fullmatch(name):
        return counted[1].lower()
    return None if _UNNAMED.fullmatch(name) else name


def read_segment_names(path: Path) -> dict[int, str]:
    """The class of each value that `read_mask` gives for a Slicer segmentation; empty for any other file."""
    typed = typed_segment_names(path) if path.suffix.lower() in (".nrrd", ".nhdr") else {}
    return {value: name for value, text in typed.items() if (name := segment_class(text))}


def typed_segment_names(path: Path) -> dict[int, str]:
    """The name of each value in the header of an NRRD file, as it was typed in Slicer."""
    segments: dict[int, dict[str, str]] = {}
    with path.open("rb") as file:
        for line in takewhile(bytes.strip, file):
            if found := _FIELD.fullmatch(line.decode(errors="replace").strip()):
                segments.setdefault(int(found[1]), {})[found[2]] = found[3].strip()
    # Overlapping segments lie in several layers, which the reader merges by numbering the segments in order.
    is_one_layer = all(
        fields.get("Layer", "0") == "0" and fields.get("LabelValue", "").isdecimal() for fields in segments.values()
    )
    return {
        int(fields["LabelValue"]) if is_one_layer else number + 1: fields["Name"]
        for number, fields in segments.items()
        if "Name" in fields
    }


def renumber_by_name(
    root: Path, frames: Sequence[list[Layer]], wanted: Sequence[str], only_wanted: bool
) -> tuple[list[str], list[Problem]]:
    """Number the segments in each frame's layers by their names, in place, and return the classes and any remark.

    There are no classes, and nothing is changed, if the values are to be used as they are.
    """
    all_layers = [layer for layers in frames for layer in layers]
    if not (classes := _classes_by_name(root, all_layers, wanted, only_wanted)):
        return [], []
    for layers in frames:
        layers[:] = [_numbered_by_name(layer, classes) for layer in layers]
    unused = sorted({name for one in all_layers for name in one.names.values() if fold(name) not in map(fold, classes)})
    return classes, [Problem(Kind.NOTE, root.name, f"the segments {some(unused)} count as background")] * bool(unused)


def _classes_by_name(root: Path, layers: Sequence[Layer], wanted: Sequence[str], only_wanted: bool) -> list[str]:
    """The classes to number the segments by, or none if their values are to be used as they are.

    `wanted` holds class names from the user or the layout, which come first, and `only_wanted` leaves out the rest.
    """
    pairs = dict.fromkeys((r.value, one.names[r.value]) for one in layers for r in one.regions if r.value in one.names)
    found = {fold(name): name for _, name in reversed(pairs) if fold(name) != BACKGROUND}
    others = [name for folded, name in sorted(found.items()) if folded not in map(fold, wanted)]
    if not found or not wanted:
        return others
    if len(others) < len(found):
        return [*wanted, *([] if only_wanted else others)]
    if len(found) == len(wanted) == 1:
        return []
    if len({(value, fold(name)) for value, name in pairs}) > min(len(found), len({value for value, _ in pairs})):
        raise InputError(
            root,
            f"the segments' values differ between files, and their names ({some(others)}) are not those of the classes "
            f"({some(wanted)}). Give the segments' names, as in --classes '{','.join(others)}'",
        )
    return []


def _numbered_by_name(layer: Layer, classes: Sequence[str]) -> Layer:
    """`layer` with each segment's value set to the place of its name in `classes`, from 1. Others are dropped."""
    values = {fold(name): value for value, name in enumerate(classes, 1)}
    real = [name for name in values if not is_ignore(name)]
    names = dict(layer.names)
    if unnamed := [region.value for region in layer.regions if region.value not in names]:
        if len(real) > 1 or len(unnamed) < len(layer.regions):
            raise InputError(
                layer.path,
                f"gives no name to its value {value_text(unnamed[0])}, though other segments have names "
                f"({some(classes)}). Name it, choose the masks with --masks, or give --mask-values binary",
            )
        names = dict.fromkeys(unnamed, real[0] if real else "")
    regions = [replace(r, value=values[name]) for r in layer.regions if (name := fold(names[r.value])) in values]
    if len({region.value for region in regions}) == len(regions):
        return replace(layer, regions=tuple(regions), names={})
    # Two segments of one class stay two lesions, even if they touch.
    lesions = [MaskRegion.of(lesion) for region in regions for lesion in lesions_in(region.outline(region.value))]
    return replace(layer, regions=tuple(lesions), drawn=True, names={})
