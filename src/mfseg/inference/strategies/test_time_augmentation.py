"""Accurate prediction: several views of a picture are outlined, and they vote on each lesion and on its border.

It works on outlines, so it is the same for every network. No view is upside down: ultrasound has a top and a bottom.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from statistics import fmean, mode

import cv2
import numpy as np

from mfseg.geometry import Window
from mfseg.inference.decoding import is_same_lesion
from mfseg.inference.strategies import Outliner
from mfseg.outlines import Outline, Outlines

ZOOM = 1.3  # more than training's augmentation shows the network does not help
CONTEXT = 1.5  # a window is at least this many times its lesion's box
MOST_OWN_WINDOWS = 2  # with more lesions, the four corners cover them all
BORDER_REACH = 0.1  # of a lesion's size: how far from its own border a view's vote still grows


@dataclass(frozen=True, eq=False)
class View:
    """The `lesions` found in a `window` of the picture, and their `boxes`: N x (rows, columns) x (start, stop)."""

    window: Window
    lesions: Sequence[Outline]
    boxes: np.ndarray

    def shows(self, lesion: Outline) -> bool:
        return bool((_box(lesion.window).clip(*_box(self.window).T[..., None]) == _box(lesion.window)).all())

    def matches(self, lesion: Outline) -> list[Outline]:
        """This view's outlines of `lesion`. There are several where this view splits what another joins."""
        starts, stops = _box(lesion.window).T
        touching = ((self.boxes[..., 0] < stops) & (starts < self.boxes[..., 1])).all(axis=1)
        near = (self.lesions[index] for index in np.flatnonzero(touching).tolist())
        return [other for other in near if is_same_lesion(lesion, other)]


@dataclass(frozen=True)
class VotingViews:
    """An outliner that shows `outline` the window and close-ups of its lesions, each also mirrored."""

    outline: Outliner

    def __call__(self, image: np.ndarray, window: Window) -> Outlines:
        mirror_image = cv2.flip(image, 1)
        plain, mirrored = views = self._both_ways(image, mirror_image, window)
        for close_up in _close_ups(plain.lesions or mirrored.lesions, window):
            views += self._both_ways(image, mirror_image, close_up)
        shape = image.shape[:2]
        kept: list[Outline] = []
        for ballots, has_majority in _ballots(views):
            if has_majority and (lesion := _blended(ballots, shape)):
                kept.append(lesion)
        # A missed lesion is worse than a false alarm, so the vote never leaves empty a picture that had one.
        return Outlines(shape, _distinct(kept, window) or plain.lesions[:1])

    def _both_ways(self, image: np.ndarray, mirror_image: np.ndarray, window: Window) -> list[View]:
        (rows, columns), width = window, image.shape[1]
        plain = self.outline(image, window).lesions
        mirrored = self.outline(mirror_image, (rows, slice(width - columns.stop, width - columns.start))).lesions
        back = [replace(one, left=width - one.window[1].stop, pixels=one.pixels[:, ::-1].copy()) for one in mirrored]
        return [_view(window, plain), _view(window, back)]


def _close_ups(lesions: Sequence[Outline], tissue: Window) -> list[Window]:
    if len(lesions) > MOST_OWN_WINDOWS:
        ends = ([_around(slice(end, end), span) for end in (span.start, span.stop)] for span in tissue)
        windows = [(rows, columns) for rows, columns in product(*ends)]
    else:
        windows = [(_around(one.window[0], tissue[0]), _around(one.window[1], tissue[1])) for one in lesions]
    return [window for index, window in enumerate(windows) if window not in (tissue, *windows[:index])]


def _around(lesion: slice, tissue: slice) -> slice:
    """Along one axis: a zoomed span, centred on `lesion` as nearly as `tissue` allows."""
    length = tissue.stop - tissue.start
    side = min(length, round(max(length / ZOOM, CONTEXT * (lesion.stop - lesion.start))))
    start = min(max((lesion.start + lesion.stop - side) // 2, tissue.start), tissue.stop - side)
    return slice(start, start + side)


def _ballots(views: Sequence[View]) -> Iterator[tuple[list[list[Outline]], bool]]:
    """For each lesion: its parts in each view that found it, and whether most of the views that show it all did."""
    counted: set[Outline] = set()
    for own in views:
        for lesion in own.lesions:
            if lesion not in counted:
                found = {view: [lesion] if view is own else view.matches(lesion) for view in views}
                counted.update(part for parts in found.values() for part in parts)
                voters = [parts for view, parts in found.items() if view.shows(lesion)]
                ballots = [parts for parts in voters if parts]
                yield ballots, 2 * len(ballots) > len(voters)


def _blended(ballots: Sequence[Sequence[Outline]], shape: tuple[int, int]) -> Outline | None:
    """Averages distances from the border, so that views which disagree meet half-way."""
    boxes = np.array([_box(part.window) for parts in ballots for part in parts])
    top, left = np.maximum(boxes[..., 0].min(axis=0) - 1, 0).tolist()
    bottom, right = np.minimum(boxes[..., 1].max(axis=0) + 1, shape).tolist()
    reach = BORDER_REACH * ballots[0][0].area ** 0.5
    total = np.zeros((bottom - top, right - left), np.float32)
    for parts in ballots:
        moved = [replace(part, top=part.top - top, left=part.left - left, label=1) for part in parts]
        inside = Outlines((bottom - top, right - left), moved).class_map()
        depth, distance = (cv2.distanceTransform(side, cv2.DIST_L2, 3) for side in (inside, 1 - inside))
        total += parts[0].score * (depth - distance).clip(-reach, reach)
    best = [parts[0] for parts in ballots]
    return Outline.around(total > 0, top, left, mode(one.label for one in best), fmean(one.score for one in best))


def _distinct(lesions: Sequence[Outline], tissue: Window) -> list[Outline]:
    """The lesions best first, without repeats: two that most views join have each grown into the same one."""
    ranked = _view(tissue, sorted(lesions, key=lambda lesion: -lesion.score))
    return [lesion for lesion in ranked.lesions if ranked.matches(lesion)[0] is lesion]


def _view(window: Window, lesions: Sequence[Outline]) -> View:
    return View(window, lesions, np.array([_box(lesion.window) for lesion in lesions]).reshape(-1, 2, 2))


def _box(window: Window) -> np.ndarray:
    return np.array([(span.start, span.stop) for span in window])
