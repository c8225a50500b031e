"""Counting the pixels and lesions on which a prediction and the truth agree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from mfseg.outlines import Outline, Outlines

MATCHING_IOU = 0.5


@dataclass(frozen=True)
class Tally:
    """One image's counts. A pixel is shared, and two lesions match, only if their classes agree."""

    true_pixels: int
    predicted_pixels: int
    shared_pixels: int
    true_lesions: int
    predicted_lesions: int
    matched_lesions: int

    @property
    def dice(self) -> float | None:
        """The Dice score, or None for an image with no lesion, where only a false alarm counts."""
        return 2 * self.shared_pixels / (self.true_pixels + self.predicted_pixels) if self.true_pixels else None

    @property
    def iou(self) -> float | None:
        either = self.true_pixels + self.predicted_pixels - self.shared_pixels
        return self.shared_pixels / either if self.true_pixels else None


def tally(truth: Outlines, predicted: Outlines) -> Tally:
    """Count one image's pixels and lesions, leaving out the pixels that `truth` ignores."""
    truth, predicted = without_ignored(truth, predicted)
    matched = len(matches(truth.lesions, predicted.lesions))
    return Tally(*count_pixels(*class_maps(truth, predicted)), len(truth.lesions), len(predicted.lesions), matched)


def without_ignored(truth: Outlines, predicted: Outlines) -> tuple[Outlines, Outlines]:
    """Both sets of lesions, less the pixels that `truth` ignores. A lesion with no pixel left is dropped."""
    if (ignored := truth.ignored) is None:
        return truth, predicted
    counted = np.ones(truth.shape, bool)
    counted[ignored.window] = ~ignored.pixels

    def cut(outlines: Outlines) -> Outlines:
        lesions = (
            Outline.around(one.pixels & counted[one.window], one.top, one.left, one.label, one.score)
            if one.shared_area(ignored)
            else one
            for one in outlines.lesions
        )
        return replace(outlines, lesions=list(filter(None, lesions)))

    return cut(truth), cut(predicted)


def selection_score(tallies: Sequence[Tally], healthy_weight: float) -> float:
    """Mean Dice in which an image with no lesion scores 1 if it is left empty, else 0, and weighs `healthy_weight`."""
    scores = [not one.predicted_pixels if one.dice is None else one.dice for one in tallies]
    weights = np.array([healthy_weight if one.dice is None else 1.0 for one in tallies])
    return float(weights @ scores / weights.sum()) if weights.sum() else 0.0


def count_pixels(true_map: np.ndarray, predicted_map: np.ndarray) -> tuple[int, int, int]:
    """The numbers of true lesion pixels, of predicted ones, and of those on which the two class maps agree."""
    shared = (true_map == predicted_map) & (true_map > 0)
    return int(np.count_nonzero(true_map)), int(np.count_nonzero(predicted_map)), int(np.count_nonzero(shared))


def class_maps(*sets: Outlines) -> list[np.ndarray]:
    """The class map of each set, cut to the one box that holds every lesion, which is often far less than the image."""
    boxes = _boxes([lesion for outlines in sets for lesion in outlines.lesions]).reshape(-1, 2)
    (top, left), (bottom, right) = (boxes.min(axis=0), boxes.max(axis=0)) if len(boxes) else ((0, 0), (0, 0))
    moved = ([replace(one, top=one.top - top, left=one.left - left) for one in outlines.lesions] for outlines in sets)
    return [Outlines((bottom - top, right - left), lesions).class_map() for lesions in moved]


def matches(truth: Sequence[Outline], predicted: Sequence[Outline]) -> dict[int, int]:
    """Pair true lesions with predicted ones, one to one and the highest IoU first, and map index to index."""
    if not truth or not predicted:
        return {}
    ours, theirs = _boxes(truth)[:, None], _boxes(predicted)[None]
    touching = ((ours[..., 0, :] < theirs[..., 1, :]) & (theirs[..., 0, :] < ours[..., 1, :])).all(axis=2)
    pairs = []
    for row, column in np.argwhere(touching).tolist():
        one, other = truth[row], predicted[column]
        shared = one.shared_area(other) if one.label == other.label else 0
        if (iou := shared / (one.area + other.area - shared)) >= MATCHING_IOU:
            pairs.append((iou, row, column))
    partners: dict[int, int] = {}
    taken = set()
    for _, row, column in sorted(pairs, reverse=True):
        if row not in partners and column not in taken:
            partners[row] = column
            taken.add(column)
    return partners


def _boxes(lesions: Sequence[Outline]) -> np.ndarray:
    """N x 2 x 2: each lesion's first pixel, then one past its last."""
    windows = (one.window for one in lesions)
    return np.array([[(rows.start, columns.start), (rows.stop, columns.stop)] for rows, columns in windows])
