"""Finding masks that were paired with the wrong images."""

from collections.abc import Sequence

import numpy as np

from mfseg.data.checks.border_fit import (
    CHUNK,
    Fits,
    crossed_fits,
    gain,
    is_convincing,
    mask_planes,
    picture_planes,
    strongest_run,
)
from mfseg.data.checks.subjects import Report, Subject, is_widespread, weights_of
from mfseg.errors import InputError

CHECK = "pairing"
# Levels of `evidence`. Neighbouring frames of a video often fit each other's masks, so a shift needs more.
SHIFTED, SHIFTED_IN_A_RUN, SHUFFLED = 1.0, 1.3, 0.7
# How much better a swapped mask fits its true image than either fits its present partner, and than chance.
SWAP_GAIN, SWAP_GAIN_OVER_CHANCE = 0.55, 0.2
# Pairs that beat random ones in this share of the cases where the two differ are right on the whole.
SOUND_SHARE = 0.75
MOST_MASKS_TRIED, MOST_WEAK_PAIRS = 256, 96
REMEDY = (
    "Rename the masks, or list the right pairs in a CSV with image and mask columns and give it with --annotations. "
    f"If the pairs are right, give --skip-checks {CHECK}"
)


def check_pairing(subjects: Sequence[Subject], fits: Fits, report: Report) -> None:
    """Raise `InputError` if many masks fit other images better than their own. Leave out a few that were swapped.

    A poor fit alone is never held against a mask, since some lesions have no edge. There must be a better pairing.
    """
    weights = weights_of(subjects)
    _check_shifts(subjects, fits, weights, report)
    drawn = np.flatnonzero(weights)
    against_random = gain(fits.own, fits.random)
    if np.count_nonzero(against_random > 0) > SOUND_SHARE * np.count_nonzero(against_random):
        # Any wrong pairs are among those that fit worst, and so are their true images.
        masks = drawn[np.argsort(fits.own[drawn])[:MOST_WEAK_PAIRS]]
        pictures = np.union1d(masks, np.flatnonzero(weights == 0)[:MOST_WEAK_PAIRS])
    else:
        masks, pictures = drawn[:: -(-len(drawn) // MOST_MASKS_TRIED) or 1], np.arange(len(subjects))
    if len(masks) < 2:
        return
    partners, best, chance = _best_pictures(subjects, masks, pictures)
    # Where the picture's own mask fits as well, the two are only alike, as frames of one video are.
    over_own, over_chance = gain(best, np.maximum(fits.own[masks], fits.own[partners])), gain(best, chance)
    is_claimed = (over_own >= SWAP_GAIN) & (over_chance >= SWAP_GAIN_OVER_CHANCE)
    # In a swap, a mask's own image is in turn claimed by another mask.
    swapped = np.flatnonzero(is_claimed & np.isin(masks, partners[is_claimed]) & np.isin(partners, masks[is_claimed]))
    gains = np.where(partners == masks, 0, np.minimum(over_own, over_chance))
    if is_convincing(gains, weights[masks], SHUFFLED, 0) or is_widespread(len(swapped) - 2, len(drawn)):
        clearest = int(gains.argmax())
        mask, image = subjects[masks[clearest]], subjects[partners[clearest]]
        raise InputError(
            report.root,
            f"the masks fit other images better than those that their names lead to: {report.files([mask])} is paired "
            f"with {mask.name}, but fits {image.name}. {REMEDY}",
        )
    for index in swapped:
        report.leave_out(subjects[masks[index]], f"fits {subjects[partners[index]].name} and not its own image", CHECK)


def _check_shifts(subjects: Sequence[Subject], fits: Fits, weights: np.ndarray, report: Report) -> None:
    """Refuse masks whose numbers are off by one or two, all through the data set or along a stretch of it."""
    for shift, shifted in fits.shifted.items():
        gains = gain(shifted, fits.own)
        level, run = strongest_run(gains, weights)
        if is_convincing(gains, weights, SHIFTED) or level >= SHIFTED_IN_A_RUN:
            clearest = run.start + int(gains[run].argmax())
            mask, image = subjects[clearest], subjects[clearest + shift]
            raise InputError(
                report.root,
                f"the masks' numbering seems to be off by {abs(shift)}: {report.files([mask])} is paired with "
                f"{mask.name}, but fits {image.name}, and so on. {REMEDY}",
            )


def _best_pictures(
    subjects: Sequence[Subject], masks: np.ndarray, pictures: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each of `masks`, the one of `pictures` that it fits best, that fit, and the best fit of its mirror image.

    The mirror image has the same size, shape and depth but no true partner, so it shows what chance can find.
    """
    small = [subjects[index].mask for index in masks]
    planes = mask_planes([*small, *(mask[:, ::-1] for mask in small)])
    partners, best = np.zeros(len(planes), int), np.full(len(planes), -np.inf)
    for start in range(0, len(pictures), CHUNK):
        chunk = pictures[start : start + CHUNK]
        crossed = crossed_fits(picture_planes([subjects[index].picture for index in chunk]), planes)
        partners = np.where(crossed.max(axis=0) > best, chunk[crossed.argmax(axis=0)], partners)
        best = np.maximum(best, crossed.max(axis=0))
    return partners[: len(masks)], best[: len(masks)], best[len(masks) :]
