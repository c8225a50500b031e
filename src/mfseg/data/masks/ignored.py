"""Which mask values mark pixels that are neither lesion nor background, and count in neither loss nor score."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from mfseg.data.masks.values import COLOUR, NEGATIVE, WHITE, Layer, MaskRegion, value_text
from mfseg.data.problems import Kind, Problem, relative_name
from mfseg.errors import InputError
from mfseg.outlines import Outlines

IGNORE = "ignore"
# What PyTorch's users, Cityscapes and Pascal VOC write for "ignore" beside class numbers.
USUAL_VALUES = (WHITE, 65535)
VOC_VOID_COLOUR = COLOUR + 0xE0E0C0
LEAST_MARKER_VALUE = 99
MOST_CLASS_NUMBER = 32


def is_ignore(name: str) -> bool:
    return name.strip().lower() == IGNORE


def without_values(layers: Sequence[Layer], values: Collection[int]) -> list[Layer]:
    """`layers`, less their regions that have one of `values`."""
    return [replace(layer, regions=tuple(r for r in layer.regions if r.value not in values)) for layer in layers]


def find_ignored(root: Path, layers: Sequence[Layer], names: Mapping[int, str]) -> tuple[set[int], list[Problem]]:
    """The value, if any, that marks ignored pixels though nobody has said so, and a note that says so.

    It is a value far above the class numbers that either lines the lesions or is missing from the class `names`.
    Raises `InputError` where such a value could as well be a class or a lesion.
    """
    marker = _marker_value({region.value for layer in layers for region in layer.regions})
    marked = [layer for layer in layers if any(region.value == marker for region in layer.regions)]
    mixed = [layer for layer in marked if len(layer.regions) > 1 and not layer.drawn]
    if marker is None or marker in names or not mixed:
        return set(), []
    is_a_rim = 2 * sum(_lines_the_rest(layer, marker) for layer in mixed) > len(mixed)
    if (is_a_rim and len(mixed) == len(marked)) or (names and marker in USUAL_VALUES):
        cause = (
            f"pixels with the value {value_text(marker)} are ignored, and count in neither loss nor score; "
            "if they are a class, name it with --classes"
        )
        return {marker}, [Problem(Kind.NOTE, root.name, cause)]
    if names or not (is_a_rim or marker in USUAL_VALUES):
        return set(), []
    raise InputError(
        root,
        f"{len(mixed)} masks have both class numbers and the value {value_text(marker)}, such as "
        f"{relative_name(mixed[0].path, root)}. If it marks pixels to ignore, give --classes "
        f"'{value_text(marker)}={IGNORE}'; if it is a class, --mask-values classes; "
        "if it is lesion, --mask-values binary",
    )


def _marker_value(values: set[int]) -> int | None:
    """The one value that stands far apart from the others, if those are class or lesion numbers."""
    if len(values := values - {NEGATIVE}) < 2:
        return None
    if VOC_VOID_COLOUR in values:
        return VOC_VOID_COLOUR
    *rest, top = sorted(values)
    stands_apart = max(LEAST_MARKER_VALUE, rest[-1] + 2) <= top < COLOUR
    return top if stands_apart and rest[-1] <= max(MOST_CLASS_NUMBER, len(rest)) else None


def _lines_the_rest(layer: Layer, value: int) -> bool:
    """Whether most of the pixels round the layer's other regions have `value`."""
    shape = max(r.top + r.shape[0] for r in layer.regions) + 1, max(r.left + r.shape[1] for r in layer.regions) + 1

    def painted(regions: list[MaskRegion]) -> np.ndarray:
        return Outlines(shape, [region.outline() for region in regions]).class_map()

    rest = painted([region for region in layer.regions if region.value != value])
    around = cv2.dilate(rest, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))) > rest
    return bool(painted([region for region in layer.regions if region.value == value])[around].mean() > 0.6)
