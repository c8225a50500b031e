"""Each row's figures, their spread over repeats, and their paired differences from a baseline."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean, stdev

import numpy as np

from mfseg.data.problems import some
from mfseg.errors import MfsegError
from mfseg.evaluating.comparing.run_groups import Repeat, RunGroup
from mfseg.evaluating.report.text import counted, headlines
from mfseg.metrics import FIGURES
from mfseg.metrics.bootstrap import interval, resample
from mfseg.metrics.figures import ratios, terms_of


@dataclass(frozen=True)
class Estimate:
    """`bounds` is the 95% interval over groups of cases. It leaves out what a new seed would change: see `spread`."""

    value: float | None
    bounds: list[float] | None
    repeats: Sequence[float] = ()

    @property
    def spread(self) -> float | None:
        """The standard deviation over repeats."""
        return stdev(self.repeats) if len(self.repeats) > 1 else None


@dataclass(frozen=True)
class Difference(Estimate):
    """`verdict` is better or worse if neither the choice of cases nor that of seeds is likely to explain it."""

    verdict: str = ""


@dataclass(frozen=True)
class Standing:
    """`differences` is empty for the baseline."""

    run_group: RunGroup
    figures: dict[str, Estimate]
    differences: dict[str, Difference]

    @property
    def name(self) -> str:
        return self.run_group.name


@dataclass(frozen=True)
class Ranking:
    """Best first. `shown` names the figures of the short tables, starting with the one that ranks."""

    standings: Sequence[Standing]
    baseline: str
    shown: Sequence[str]
    cases: str
    remarks: Sequence[str]

    @property
    def by(self) -> str:
        return self.shown[0]


def check_figure(name: str) -> None:
    if name not in FIGURES:
        raise MfsegError(f"there is no figure {name!r}; choose from {', '.join(FIGURES)}")


def rank(run_groups: Sequence[RunGroup], by: str, baseline: str | None, remarks: Sequence[str]) -> Ranking:
    rows = [run_group.name for run_group in run_groups]
    baseline = _row_called(baseline, run_groups) if baseline else rows[0]
    summaries = [run.scores.summary for run_group in run_groups for run in run_group.runs]
    one_tolerance = all(summary["tolerance"] == summaries[0]["tolerance"] for summary in summaries)
    names = [name for name in FIGURES if one_tolerance or not name.startswith("surface_dice")]
    remarks = [*dict.fromkeys(remarks), *(remark for run_group in run_groups for remark in _remarks(run_group))]
    remarks += [] if one_tolerance else ["Surface Dice is left out, as the runs were scored at different tolerances."]

    # The run that knows of the most ties between cases gives the most cautious intervals.
    groups = min((_groups(repeat) for one in run_groups for repeat in one.repeats), key=lambda one: len(set(one)))
    measured = {run_group.name: _measure(run_group, names, groups) for run_group in run_groups}
    names = [name for name in names if any(found[name][0].value is not None for found in measured.values())]
    if by not in names:
        raise MfsegError(f"these scores have no {by}; rank them with --by and one of {', '.join(names)}")
    standings = [
        Standing(
            run_group,
            {name: measured[row][name][0] for name in names},
            {name: _difference(name, measured[row], measured[baseline]) for name in names if row != baseline},
        )
        for row, run_group in zip(rows, run_groups, strict=True)
    ]
    sign = 1 if FIGURES[by].lower_is_better else -1
    standings.sort(key=lambda one: np.inf if (value := one.figures[by].value) is None else sign * value)
    scores = [case.score for case in run_groups[0].repeats[0].cases]
    lesion_images = sum(score.true_pixels > 0 for score in scores)
    counts = {"images_with_lesion": lesion_images, "images_in_mm": sum(one.hd95_mm is not None for one in scores)}
    shown = [name for name in dict.fromkeys([by, *headlines(counts)]) if name in names]
    cases = f"{counted(len(scores), 'image')} in {counted(len(set(groups)), 'group')}, {lesion_images:,} with a lesion."
    return Ranking(standings, baseline, shown, cases, remarks)


Measured = tuple[Estimate, np.ndarray]


def _row_called(name: str, run_groups: Sequence[RunGroup]) -> str:
    """A row also answers to the name or path of any of its runs."""
    rows = {called: one.name for one in run_groups for run in one.runs for called in (run.origin.name, run.source)}
    rows |= {one.name: one.name for one in run_groups}
    if (row := rows.get(name) or rows.get(name.rstrip("/"))) is None:
        raise MfsegError(f"no row is called {name!r}; choose the baseline from {some(one.name for one in run_groups)}")
    return row


def _groups(repeat: Repeat) -> list[tuple[int, str]]:
    """Folds may use one name for different groups."""
    folds = {id(case): number for number, run in enumerate(repeat.runs) for case in run.scores.cases}
    return [(folds[id(case)], case.group) for case in repeat.cases]


def _measure(run_group: RunGroup, names: Sequence[str], groups: Sequence[object]) -> dict[str, Measured]:
    """Each figure's mean over the repeats that have it, and that mean in each resample."""
    terms = np.stack([terms_of([case.score for case in one.cases], names) for one in run_group.repeats], axis=2)
    measured = {}
    for name, values, resampled in zip(
        names, ratios(terms.sum(0)), resample(terms, groups).swapaxes(0, 1), strict=True
    ):
        known = ~np.isnan(values)
        means = resampled[:, known].mean(axis=1) if known.any() else resampled[:, 0]
        repeats = values[known].tolist()
        measured[name] = Estimate(fmean(repeats) if repeats else None, interval(means), repeats), means
    return measured


def _difference(figure: str, row: Mapping[str, Measured], baseline: Mapping[str, Measured]) -> Difference:
    (ours, our_resamples), (theirs, their_resamples) = row[figure], baseline[figure]
    if ours.value is None or theirs.value is None:
        return Difference(None, None)
    value, bounds = ours.value - theirs.value, interval(our_resamples - their_resamples)
    seed_error = math.hypot(*((one.spread or 0) / math.sqrt(len(one.repeats)) for one in (ours, theirs)))
    if bounds is None or bounds[0] <= 0 <= bounds[1] or abs(value) <= 2 * seed_error:
        return Difference(value, bounds)
    return Difference(value, bounds, verdict="worse" if (value > 0) == FIGURES[figure].lower_is_better else "better")


def _remarks(run_group: RunGroup) -> Iterator[str]:
    if seen := max(sum(case.seen for case in repeat.cases) for repeat in run_group.repeats):
        yield f"{run_group.name} was trained or chosen on {seen} of these images, so its scores flatter it."
    if unusable := max(run.scores.summary["images_without_prediction"] for run in run_group.runs):
        yield f"{run_group.name} has no prediction for {counted(unusable, 'image')}, which count as left empty."
