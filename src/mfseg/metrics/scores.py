"""Everything that is measured on one image."""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from mfseg.errors import MfsegError
from mfseg.measuring.sizes import longest_diameter
from mfseg.metrics.boundaries import Agreement, agreement
from mfseg.metrics.counts import Tally, class_maps, count_pixels, matches, without_ignored
from mfseg.outlines import Outline, Outlines
from mfseg.reading.frame import Spacing

PIXEL = (1.0, 1.0)
# Where each size starts, as a share of the image's area: most files have no scale.
SIZES = {"tiny": 0.0, "small": 0.002, "medium": 0.02, "large": 0.1}
BORDER_FIELDS = ("hd95_px", "surface_dice_px", "hd95_mm", "surface_dice_mm")


@dataclass(frozen=True)
class Tolerance:
    """How far a border may stray and still count as right, in surface Dice."""

    px: float = 2.0
    mm: float = 1.0

    def __post_init__(self) -> None:
        if not (0 <= self.px < math.inf and 0 <= self.mm < math.inf):
            raise MfsegError(f"a tolerance must be 0 or more, not {self.px} px and {self.mm} mm")


@dataclass(frozen=True)
class Score(Tally):
    """The scores of one image, for one class or for all. `pixels` counts those that are not ignored.

    A distance is None if there is no true lesion, and one in mm also if the image has no scale. Diameter errors are
    means over the matched lesions.
    """

    pixels: int
    shared_background: int
    hd95_px: float | None
    surface_dice_px: float | None
    hd95_mm: float | None
    surface_dice_mm: float | None
    diameter_error_px: float | None
    diameter_error_mm: float | None


@dataclass(frozen=True, slots=True)
class LesionScore:
    """A true lesion, matched or not, or a prediction that matches none. Its counts are 0 or 1."""

    label: int
    share_of_image: float
    true_lesions: int
    predicted_lesions: int
    matched_lesions: int = 0
    diameter_error_px: float | None = None
    diameter_error_mm: float | None = None

    @property
    def size(self) -> str:
        return list(SIZES)[bisect_right(list(SIZES.values()), self.share_of_image) - 1]


@dataclass(frozen=True)
class ImageScores:
    """All scores of one image. `by_class` starts with class 1, and is empty if there is only one class."""

    whole: Score
    lesions: Sequence[LesionScore]
    by_class: Sequence[Score] = ()

    @property
    def size(self) -> str | None:
        """The size class of the image's largest true lesion, or None if it has no lesion."""
        drawn = [lesion for lesion in self.lesions if lesion.true_lesions]
        return max(drawn, key=lambda lesion: lesion.share_of_image).size if drawn else None

    def of_class(self, label: int) -> "ImageScores":
        return ImageScores(self.by_class[label - 1], [lesion for lesion in self.lesions if lesion.label == label])


def score_image(
    truth: Outlines,
    predicted: Outlines,
    classes: int = 1,
    spacing_mm: Spacing | None = None,
    tolerance: Tolerance = Tolerance(),
) -> ImageScores:
    """Measure one image. With several classes, its border figures are the means of those of the classes drawn in it.

    The pixels that `truth` ignores are cut from both sets of lesions first, so what is predicted there changes nothing.
    """
    truth, predicted = without_ignored(truth, predicted)
    pixels = math.prod(truth.shape) - (truth.ignored.area if truth.ignored else 0)
    maps, lesions = class_maps(truth, predicted), list(_lesion_scores(truth, predicted, spacing_mm))
    by_class = []
    for label in range(1, classes + 1):
        masks = [one == label for one in maps]
        borders = _border_figures(masks, truth.shape, PIXEL, tolerance.px)
        borders += _border_figures(masks, truth.shape, spacing_mm, tolerance.mm)
        by_class.append(_score(masks, pixels, [one for one in lesions if one.label == label], borders))
    if classes == 1:
        return ImageScores(by_class[0], lesions)
    means = [_mean(getattr(one, name) for one in by_class) for name in BORDER_FIELDS]
    return ImageScores(_score(maps, pixels, lesions, means), lesions, by_class)


def _score(
    maps: Sequence[np.ndarray], pixels: int, lesions: Sequence[LesionScore], borders: Sequence[float | None]
) -> Score:
    true_pixels, predicted_pixels, shared_pixels = count_pixels(*maps)
    return Score(
        true_pixels,
        predicted_pixels,
        shared_pixels,
        true_lesions=sum(one.true_lesions for one in lesions),
        predicted_lesions=sum(one.predicted_lesions for one in lesions),
        matched_lesions=sum(one.matched_lesions for one in lesions),
        pixels=pixels,
        shared_background=pixels - int(np.count_nonzero(maps[0] | maps[1])),
        **dict(zip(BORDER_FIELDS, borders, strict=True)),
        diameter_error_px=_mean(one.diameter_error_px for one in lesions),
        diameter_error_mm=_mean(one.diameter_error_mm for one in lesions),
    )


def _border_figures(
    masks: Sequence[np.ndarray], shape: tuple[int, int], spacing: Spacing | None, tolerance: float
) -> tuple[float | None, ...]:
    true_mask, predicted_mask = masks
    if spacing is None or not true_mask.any():
        return None, None
    if not predicted_mask.any():
        # Worse than any outline could be, so that finding nothing never pays.
        return Agreement(hd95=math.hypot(shape[0] * spacing[0], shape[1] * spacing[1]), surface_dice=0.0)
    return agreement(true_mask, predicted_mask, spacing, tolerance)


def _lesion_scores(truth: Outlines, predicted: Outlines, spacing_mm: Spacing | None) -> Iterator[LesionScore]:
    pixels, partners = math.prod(truth.shape), matches(truth.lesions, predicted.lesions)
    for index, lesion in enumerate(truth.lesions):
        if index in partners:
            pair = lesion, predicted.lesions[partners[index]]
            errors = _diameter_error(*pair, PIXEL), spacing_mm and _diameter_error(*pair, spacing_mm)
            yield LesionScore(lesion.label, lesion.area / pixels, 1, 1, 1, *errors)
        else:
            yield LesionScore(lesion.label, lesion.area / pixels, true_lesions=1, predicted_lesions=0)
    for index in sorted(set(range(len(predicted.lesions))) - set(partners.values())):
        lesion = predicted.lesions[index]
        yield LesionScore(lesion.label, lesion.area / pixels, true_lesions=0, predicted_lesions=1)


def _diameter_error(one: Outline, other: Outline, spacing: Spacing) -> float:
    return abs(longest_diameter(one, spacing) - longest_diameter(other, spacing))


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
