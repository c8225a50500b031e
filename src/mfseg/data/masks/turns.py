"""Flipping and rotating masks. A turn is given by its number as an EXIF orientation, where 1 changes nothing."""

from dataclasses import replace

import numpy as np

from mfseg.data.masks.values import Layer, MaskRegion
from mfseg.errors import MfsegError
from mfseg.outlines import Outline
from mfseg.reading import upright

NO_TURN = 1
# Rotations are clockwise. To transverse is to mirror along the diagonal that a transpose does not use.
TURN_NAMES = {
    2: "flip-left-right",
    3: "rotate-180",
    4: "flip-up-down",
    5: "transpose",
    6: "rotate-90",
    7: "transverse",
    8: "rotate-270",
}


def parse_turn(text: str | None) -> int:
    turn = next((turn for turn, name in TURN_NAMES.items() if name == text), NO_TURN)
    if text is not None and turn == NO_TURN:
        raise MfsegError(f"--turn-masks is {text!r}; it must be one of {', '.join(TURN_NAMES.values())}")
    return turn


def swaps_axes(turn: int) -> bool:
    return turn >= 5


def turned_layer(layer: Layer, shape: tuple[int, int], turn: int) -> Layer:
    """`layer` after `turn`, where `shape` is that of the layer before it."""
    if turn == NO_TURN:
        return layer
    return replace(layer, regions=tuple(_turned_region(region, shape, turn) for region in layer.regions))


def _turned_region(region: MaskRegion, shape: tuple[int, int], turn: int) -> MaskRegion:
    # The empty margins above, left of, right of and below the region change places just as its pixels do.
    below, right = shape[0] - region.top - region.shape[0], shape[1] - region.left - region.shape[1]
    margins = upright(np.array([[0, region.top, 0], [region.left, 0, right], [0, below, 0]]), turn)
    pixels = np.ascontiguousarray(upright(region.pixels(), turn))
    return MaskRegion.of(Outline(int(margins[0, 1]), int(margins[1, 0]), pixels, region.value))
