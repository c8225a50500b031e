"""Scores of predicted against drawn lesions, at the picture's own size. Everything derives from counts."""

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
        """None for an image with no lesion, where only a false alarm counts."""
        return _share(2 * self.shared_pixels, self.true_pixels + self.predicted_pixels) if self.true_pixels else None


def tally(truth: Outlines, predicted: Outlines) -> Tally:
    true_map, predicted_map = _class_maps(truth, predicted)
    return Tally(
        true_pixels=int(np.count_nonzero(true_map)),
        predicted_pixels=int(np.count_nonzero(predicted_map)),
        shared_pixels=int(np.count_nonzero((true_map == predicted_map) & (true_map > 0))),
        true_lesions=len(truth.lesions),
        predicted_lesions=len(predicted.lesions),
        matched_lesions=_count_matches(truth.lesions, predicted.lesions),
    )


def summarise(tallies: Sequence[Tally]) -> dict[str, float | None]:
    """A figure is None where it has nothing to count, such as false alarms when every image has a lesion."""
    dice = [one.dice for one in tallies if one.dice is not None]
    healthy = [one for one in tallies if not one.true_pixels]

    def total(name: str) -> int:
        return sum(getattr(one, name) for one in tallies)

    return {
        "images": len(tallies),
        "images_with_lesion": len(dice),
        "dice_mean": _share(sum(dice), len(dice)),
        "dice_pooled": _share(2 * total("shared_pixels"), total("true_pixels") + total("predicted_pixels")),
        "lesion_f1": _share(2 * total("matched_lesions"), total("true_lesions") + total("predicted_lesions")),
        "false_alarm_rate": _share(sum(one.predicted_pixels > 0 for one in healthy), len(healthy)),
        "miss_rate": _share(sum(one.true_pixels > 0 and not one.predicted_pixels for one in tallies), len(dice)),
    }


def selection_score(tallies: Sequence[Tally], healthy_weight: float) -> float:
    """Mean Dice in which an image with no lesion scores 1 if it is left empty, else 0, and weighs `healthy_weight`."""
    scores = [not one.predicted_pixels if one.dice is None else one.dice for one in tallies]
    weights = np.array([healthy_weight if one.dice is None else 1.0 for one in tallies])
    return _share(float(weights @ scores), float(weights.sum())) or 0.0


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _boxes(lesions: Sequence[Outline]) -> np.ndarray:
    """N x 2 x 2: each lesion's first pixel, then one past its last."""
    return np.array([[(one.top, one.left), np.add((one.top, one.left), one.pixels.shape)] for one in lesions])


def _class_maps(*sets: Outlines) -> list[np.ndarray]:
    """Painted only over the box that holds every lesion, which in a photograph is a small part."""
    boxes = _boxes([lesion for outlines in sets for lesion in outlines.lesions]).reshape(-1, 2)
    (top, left), (bottom, right) = (boxes.min(axis=0), boxes.max(axis=0)) if len(boxes) else ((0, 0), (0, 0))
    moved = ([replace(one, top=one.top - top, left=one.left - left) for one in outlines.lesions] for outlines in sets)
    return [Outlines((bottom - top, right - left), lesions).class_map() for lesions in moved]


def _count_matches(truth: Sequence[Outline], predicted: Sequence[Outline]) -> int:
    """One to one, the highest IoU first."""
    if not truth or not predicted:
        return 0
    ours, theirs = _boxes(truth)[:, None], _boxes(predicted)[None]
    touching = ((ours[..., 0, :] < theirs[..., 1, :]) & (theirs[..., 0, :] < ours[..., 1, :])).all(axis=2)
    pairs = []
    for row, column in np.argwhere(touching).tolist():
        one, other = truth[row], predicted[column]
        shared = one.shared_area(other) if one.label == other.label else 0
        if (iou := shared / (one.area + other.area - shared)) >= MATCHING_IOU:
            pairs.append((iou, row, column))
    rows, columns = set(), set()
    for _, row, column in sorted(pairs, reverse=True):
        if row not in rows and column not in columns:
            rows.add(row)
            columns.add(column)
    return len(rows)
