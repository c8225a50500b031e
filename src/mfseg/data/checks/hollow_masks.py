"""Finding masks that hold only a line round each lesion, and filling them."""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from mfseg.data.checks.subjects import Report, Subject
from mfseg.data.masks.values import Layer, MaskRegion
from mfseg.outlines import Outline, Outlines

CHECK = "outlines"
# A pen's line is at most this wide: in pixels, or as a share of the image's longer side.
WIDEST_LINE, WIDEST_LINE_SHARE = 6, 0.015
# A thick ring is a lesion with a hole. A line encloses at least this many times its own area.
LEAST_ENCLOSED = 1.0
# In a net of membranes or a tree of vessels, more than this share of the pixels do not lie between inside and outside.
MOST_STRAY = 0.25
WIDEST_GAP = 5


def fill_hollow_masks(subjects: Sequence[Subject], report: Report) -> None:
    """Fill each closed line.

    Where half of the masks of lines are closed, the others are taken for outlines too. They are closed over small gaps
    and along the picture's edge, or else left out. By itself, an open line could as well be a vessel.
    """
    thin = [one for one in subjects if any(_lines_in(layer, one.shape) for layer in one.layers)]
    closed = {one: _fill(one, may_be_open=False) for one in thin}
    filled = [one for one in thin if closed[one]]
    if 2 * len(filled) >= len(thin):
        for subject in (one for one in thin if not closed[one]):
            if _fill(subject, may_be_open=True):
                filled.append(subject)
            else:
                report.leave_out(subject, "is a line like other masks, but an open one that cannot be filled", CHECK)
    if filled:
        report.corrected(filled, "hold only a thin outline, and are filled", CHECK)


def _lines_in(layer: Layer, shape: tuple[int, int]) -> list[MaskRegion]:
    """The regions of a mask file that are nowhere much wider than a pen's line, if half of its regions are so.

    One ring among many filled nuclei is a shape that somebody drew, and not a way of drawing.
    """
    side = _too_wide(shape)
    lines = [
        region
        for region in (() if layer.drawn else layer.regions)
        if 0 < region.area < 0.55 * region.shape[0] * region.shape[1] and min(region.shape) > side
        if not cv2.erode(region.pixels().view(np.uint8), np.ones((side, side), np.uint8), borderValue=0).any()
    ]
    return lines if 2 * len(lines) >= len(layer.regions) else []


def _too_wide(shape: tuple[int, int]) -> int:
    """The side of a square that fits nowhere into a pen's line."""
    return round(max(WIDEST_LINE, WIDEST_LINE_SHARE * max(shape))) + 2


def _fill(subject: Subject, may_be_open: bool) -> bool:
    """Fill the subject's outlines, and return whether it had any."""
    layers = [_filled_layer(layer, subject.shape, may_be_open) for layer in subject.layers]
    if is_changed := layers != subject.layers:
        subject.set_layers(layers)
    return is_changed


def _filled_layer(layer: Layer, shape: tuple[int, int], may_be_open: bool) -> Layer:
    everything = Outlines(shape, [region.outline() for region in layer.regions]).class_map()
    filled = {}
    for region in _lines_in(layer, shape):
        line = Outlines(shape, [region.outline()]).class_map()
        inside = _enclosed(line, may_be_open)
        if may_be_open and not _is_outline_of(line, inside):
            square = np.ones((WIDEST_GAP, WIDEST_GAP), np.uint8)
            inside = cv2.erode(_enclosed(cv2.dilate(line, square), may_be_open), square) | line
        # A line round another value is a wall, a membrane or a rim to ignore, and is meant as it is.
        if _is_outline_of(line, inside) and everything[inside > line].mean() < 0.1:
            filled[region] = MaskRegion.of(Outline.around(inside.view(bool), label=region.value) or region.outline())
    return replace(layer, regions=tuple(filled.get(region, region) for region in layer.regions))


def _enclosed(line: np.ndarray, with_edge: bool) -> np.ndarray:
    """1 on `line` and on what it encloses. `with_edge` lets the picture's edge close a line that runs off it."""
    count, areas = cv2.connectedComponents(1 - line, connectivity=4)
    on_rim = np.bincount(np.concatenate([areas[0], areas[-1], areas[:, 0], areas[:, -1]]), minlength=count)
    on_rim[0] = 0
    is_inside = on_rim < on_rim.max() if with_edge else on_rim == 0
    return np.asarray(is_inside[areas], np.uint8)


def _is_outline_of(line: np.ndarray, inside: np.ndarray) -> bool:
    """Whether `inside` is much more than `line`, and nearly all of `line` runs between it and the outside."""
    if np.count_nonzero(inside) < (1 + LEAST_ENCLOSED) * np.count_nonzero(line):
        return False
    not_enclosed = 1 - inside + line
    to_outside, to_inside = (cv2.distanceTransform(one, cv2.DIST_L2, 3)[line > 0] for one in (inside, not_enclosed))
    return bool(np.mean(to_outside + to_inside > _too_wide(line.shape) + 1) <= MOST_STRAY)
