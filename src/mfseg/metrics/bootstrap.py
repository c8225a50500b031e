"""Confidence intervals, from resampling whole groups: the frames of a loop or a patient are not independent."""

from collections.abc import Sequence

import numpy as np

from mfseg.metrics.figures import ratios

RESAMPLES, SEED = 2000, 0
PERCENTILES = (2.5, 97.5)
MOST_DRAWS_AT_ONCE = 1_000_000
ROUNDING = 1e-9


def resample(terms: np.ndarray, groups: Sequence[object]) -> np.ndarray:
    """From terms of scores x ... x 2, the figures in each resample: RESAMPLES x ..., NaN where there is none.

    All figures share the resamples, so their differences are paired.
    """
    numbers = {group: number for number, group in enumerate(dict.fromkeys(groups))}
    count = len(numbers)
    if not count:
        return np.full((RESAMPLES, *terms.shape[1:-1]), np.nan)
    sums = np.zeros((count, *terms.shape[1:]))
    np.add.at(sums, [numbers[group] for group in groups], terms)
    random, totals = np.random.default_rng(SEED), []
    step = max(1, MOST_DRAWS_AT_ONCE // count)
    for start in range(0, RESAMPLES, step):
        draws = random.integers(count, size=(min(step, RESAMPLES - start), count))
        weights = np.array([np.bincount(row, minlength=count) for row in draws], float)
        totals.append(np.tensordot(weights, sums, 1))
    return ratios(np.concatenate(totals))


def interval(resampled: np.ndarray) -> list[float] | None:
    """The middle 95% of one figure's resamples. None if they are all alike, as for 5 false alarms in 5 images."""
    known = resampled[~np.isnan(resampled)]
    return np.percentile(known, PERCENTILES).tolist() if len(known) and np.ptp(known) > ROUNDING else None
