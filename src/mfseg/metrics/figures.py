"""The figures of a set of images. Each is a sum over images divided by another, so a resample only weighs the terms."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from mfseg.metrics.counts import Tally

Terms = tuple[np.ndarray, np.ndarray]


class Columns:
    """Each attribute of some scores as an array, with NaN for None."""

    def __init__(self, scores: Sequence[Any]) -> None:
        self._scores = scores

    def __getattr__(self, name: str) -> np.ndarray:
        column = vars(self)[name] = np.array([getattr(one, name) for one in self._scores], float)
        return column


class Figure(NamedTuple):
    """`terms` gives each score's part of the numerator and of the denominator."""

    title: str
    meaning: str
    terms: Callable[[Columns], Terms]
    lower_is_better: bool = False


def _mean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> Terms:
    weights = np.where(np.isnan(values), 0, weights)
    return np.nan_to_num(values) * weights, weights


def _in_both_units(name: str, title: str, meaning: str, terms: Callable, **more: bool) -> dict[str, Figure]:
    def figure(unit: str) -> Figure:
        return Figure(f"{title} ({unit})", meaning, lambda c: terms(c, unit), **more)

    return {f"{name}_{unit}": figure(unit) for unit in ("px", "mm")}


PER_IMAGE = {
    "dice_mean": Figure("Mean Dice", "mean Dice of the images with a lesion", lambda c: _mean(c.dice)),
    "iou_mean": Figure("Mean IoU", "mean IoU of the images with a lesion", lambda c: _mean(c.iou)),
    "miss_rate": Figure(
        "Wholly missed",
        "share of the images with a lesion that got no outline",
        lambda c: _mean(c.predicted_pixels == 0, c.true_pixels > 0),
        lower_is_better=True,
    ),
    "false_alarm_rate": Figure(
        "False alarms",
        "share of the images with no lesion that got an outline",
        lambda c: _mean(c.predicted_pixels > 0, c.true_pixels == 0),
        lower_is_better=True,
    ),
}
POOLED = {
    "dice_pooled": Figure(
        "Pooled Dice",
        "Dice over all pixels of all images",
        lambda c: (2 * c.shared_pixels, c.true_pixels + c.predicted_pixels),
    ),
    "iou_pooled": Figure(
        "Pooled IoU",
        "IoU over all pixels of all images",
        lambda c: (c.shared_pixels, c.true_pixels + c.predicted_pixels - c.shared_pixels),
    ),
    "accuracy": Figure(
        "Accuracy", "share of all pixels that are right", lambda c: (c.shared_pixels + c.shared_background, c.pixels)
    ),
    "sensitivity": Figure(
        "Sensitivity", "share of the lesions' pixels that were found", lambda c: (c.shared_pixels, c.true_pixels)
    ),
    "specificity": Figure(
        "Specificity",
        "share of the background that was left alone",
        lambda c: (c.shared_background, c.pixels - c.true_pixels),
    ),
    "precision": Figure(
        "Precision", "share of the outlined pixels that are right", lambda c: (c.shared_pixels, c.predicted_pixels)
    ),
}
PER_LESION = {
    "lesion_f1": Figure(
        "Lesion F1",
        "F1 over all lesions, matched at mask IoU 0.5",
        lambda c: (2 * c.matched_lesions, c.true_lesions + c.predicted_lesions),
    ),
    "lesion_precision": Figure(
        "Lesion precision",
        "share of the outlines that match a lesion",
        lambda c: (c.matched_lesions, c.predicted_lesions),
    ),
    "lesion_recall": Figure(
        "Lesion recall", "share of the lesions that an outline matches", lambda c: (c.matched_lesions, c.true_lesions)
    ),
    **_in_both_units(
        "diameter_error",
        "Diameter error",
        "mean absolute error in a matched lesion's longest diameter",
        lambda c, unit: _mean(getattr(c, f"diameter_error_{unit}"), c.matched_lesions),
        lower_is_better=True,
    ),
}
BORDERS = {
    **_in_both_units(
        "hd95",
        "HD95",
        "mean 95% Hausdorff distance; a miss counts as the image's diagonal",
        lambda c, unit: _mean(getattr(c, f"hd95_{unit}")),
        lower_is_better=True,
    ),
    **_in_both_units(
        "hd95_outlined",
        "HD95 if outlined",
        "mean HD95 of the lesion images that got an outline",
        lambda c, unit: _mean(getattr(c, f"hd95_{unit}"), c.predicted_pixels > 0),
        lower_is_better=True,
    ),
    **_in_both_units(
        "surface_dice",
        "Surface Dice",
        "mean share of the two borders that lies within the tolerance",
        lambda c, unit: _mean(getattr(c, f"surface_dice_{unit}")),
    ),
}
FAMILIES = {"Images": PER_IMAGE, "Pixels": POOLED, "Lesions": PER_LESION, "Borders": BORDERS}
FIGURES = PER_IMAGE | POOLED | PER_LESION | BORDERS
FROM_TALLIES = ("dice_mean", "dice_pooled", "lesion_f1", "false_alarm_rate", "miss_rate")


def terms_of(scores: Sequence[Any], names: Iterable[str]) -> np.ndarray:
    """Scores x figures x 2: the numerators' terms, then the denominators'."""
    columns = Columns(scores)
    return np.array([FIGURES[name].terms(columns) for name in names], float).transpose(2, 0, 1)


def ratios(sums: np.ndarray) -> np.ndarray:
    """Of the two sums on the last axis; NaN where there is nothing to count."""
    return sums[..., 0] / np.where(sums[..., 1] > 0, sums[..., 1], np.nan)


def or_none(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def count_images(tallies: Sequence[Tally]) -> dict[str, Any]:
    return {"images": len(tallies), "images_with_lesion": sum(one.true_pixels > 0 for one in tallies)}


def summarise(tallies: Sequence[Tally]) -> dict[str, float | None]:
    """A figure is None where it has nothing to count, such as false alarms when every image has a lesion."""
    values = ratios(terms_of(tallies, FROM_TALLIES).sum(axis=0))
    return count_images(tallies) | dict(zip(FROM_TALLIES, map(or_none, values), strict=True))
