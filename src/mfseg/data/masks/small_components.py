"""Splitting a mask into lesions without taking the crumbs of a hand-drawn edge for lesions of their own."""

import numpy as np

from mfseg.outlines import Outline, Outlines, pieces

LARGEST_SMALL_COMPONENT = 10
# A crumb belongs to a piece at least this many times its area, if it lies within REACH of that piece's size.
TIMES_LARGER = 100
REACH = 0.25


def lesions_in(drawn: Outline) -> list[Outline]:
    """Each connected piece is a lesion, but a crumb goes with the piece beside it. No pixel is added or lost."""
    parts = list(pieces(drawn.pixels, drawn.top, drawn.left, drawn.label))
    hosts = [part for part in parts if part.area >= TIMES_LARGER] if len(parts) > 1 else []
    gathered: dict[Outline, list[Outline]] = {}
    for part in parts:
        near = [host for host in hosts if _belongs(part, host)] if part.area <= LARGEST_SMALL_COMPONENT else []
        gathered.setdefault(min(near, key=lambda host: _gap(part, host), default=part), []).append(part)
    return [group[0] if len(group) == 1 else _as_one(group) for group in gathered.values()]


def without_small_components(pixels: np.ndarray) -> np.ndarray:
    """Remove the tiny pieces of a mask that is not exact anyway, where compression may have made them."""
    parts = list(pieces(pixels))
    limit = min(LARGEST_SMALL_COMPONENT, max((part.area for part in parts), default=0) // TIMES_LARGER)
    return Outlines(pixels.shape, [part for part in parts if part.area > limit]).class_map().view(bool)


def _belongs(crumb: Outline, host: Outline) -> bool:
    return _gap(crumb, host) <= REACH * max(host.pixels.shape) and host.area >= TIMES_LARGER * crumb.area


def _gap(crumb: Outline, host: Outline) -> int:
    """The distance in pixels from the crumb to the host's bounding box."""
    rows, columns = host.window
    return max(rows.start - crumb.top, crumb.top - rows.stop, columns.start - crumb.left, crumb.left - columns.stop, 0)


def _as_one(parts: list[Outline]) -> Outline:
    top, left = min(part.top for part in parts), min(part.left for part in parts)
    bottom, right = (max(part.window[axis].stop for part in parts) for axis in (0, 1))
    moved = [Outline(part.top - top, part.left - left, part.pixels) for part in parts]
    return Outline(
        top, left, np.asarray(Outlines((bottom - top, right - left), moved).class_map(), bool), parts[0].label
    )
