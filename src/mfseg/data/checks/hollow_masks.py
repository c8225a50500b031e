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
# In a net of lines, such as membranes, more than this share of the pixels lie away from the outer border.
MOST_INNER_LINES = 0.3
WIDEST_GAP = 5


def fill_hollow_masks(subjects: Sequence[Subject], report: Report) -> None:
    """Fill each closed line. Where most masks are such lines, leave out those whose line is open."""
    lines = {one: [_lines_in(layer, one.shape) for layer in one.layers] for one in subjects}
    filled, still_open = [], []
    for subject in (one for one in subjects if any(lines[one])):
        pairs = zip(subject.layers, lines[subject], strict=True)
        layers = [_filled_layer(layer, thin, subject.shape) for layer, thin in pairs]
        if layers != subject.layers:
            subject.set_layers(layers)
            filled.append(subject)
        else:
            still_open.append(subject)
    if len(filled) > len(still_open):
        for subject in still_open:
            report.leave_out(subject, "is a line like the other masks, but an open one that cannot be filled", CHECK)
    if filled:
        report.corrected(filled, "hold only a thin outline, and are filled", CHECK)


def _lines_in(layer: Layer, shape: tuple[int, int]) -> list[MaskRegion]:
    """The regions of a mask file that are nowhere much wider than a pen's line."""
    side = round(max(WIDEST_LINE, WIDEST_LINE_SHARE * max(shape))) + 2
    return [
        region
        for region in (() if layer.drawn else layer.regions)
        if 0 < region.area < 0.55 * region.shape[0] * region.shape[1] and min(region.shape) > side
        if not cv2.erode(region.pixels().view(np.uint8), np.ones((side, side), np.uint8), borderValue=0).any()
    ]


def _filled_layer(layer: Layer, lines: Sequence[MaskRegion], shape: tuple[int, int]) -> Layer:
    regions = list(layer.regions)
    for line in lines:
        # A line round another value is a wall, a membrane or a rim to ignore, and is meant as it is.
        others = Outlines(shape, [region.outline() for region in layer.regions if region is not line]).class_map()
        if (shapes := _enclosed(line, shape)) and others[shapes.window][shapes.pixels].mean() < 0.1:
            regions[regions.index(line)] = MaskRegion.of(shapes)
    return replace(layer, regions=tuple(regions))


def _enclosed(region: MaskRegion, shape: tuple[int, int]) -> Outline | None:
    """The shapes that the lines of `region` enclose, with the lines; None if they are not closed outlines."""
    line = Outlines(shape, [region.outline()]).class_map()
    bridged = cv2.morphologyEx(line, cv2.MORPH_DILATE, np.ones((WIDEST_GAP, WIDEST_GAP), np.uint8))
    for walls in (line, bridged):
        # The largest open area is the background. The picture's edge closes a line that runs off it.
        _, areas, sizes, _ = cv2.connectedComponentsWithStats(1 - walls, connectivity=4)
        rim = np.concatenate([areas[0], areas[-1], areas[:, 0], areas[:, -1]])
        outside = np.bincount(rim, minlength=len(sizes))[1:].argmax() + 1 if len(sizes) > 1 else 0
        inside = (areas != outside).view(np.uint8)
        if walls is bridged:
            inside = cv2.erode(inside, np.ones((WIDEST_GAP, WIDEST_GAP), np.uint8)) | line
        if np.count_nonzero(inside) >= (1 + LEAST_ENCLOSED) * region.area:
            depth = cv2.distanceTransform(inside, cv2.DIST_L2, 3)[line > 0]
            is_a_net = np.mean(depth > max(WIDEST_LINE, WIDEST_LINE_SHARE * max(shape)) + 2) > MOST_INNER_LINES
            return None if is_a_net else Outline.around(inside.view(bool), label=region.value)
    return None
