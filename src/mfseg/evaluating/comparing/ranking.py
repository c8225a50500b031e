"""Each row's figures, their spread over repeats, and their paired differences from a baseline."""

import math
from collections import defaultdict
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
    """A figure's mean over `repeats`, with its 95% interval in `bounds`.

    The interval comes from resampling groups of cases, so it does not show what a new seed would change. `spread` does.
    """

    value: float | None
    bounds: list[float] | None
    repeats: Sequence[float] = ()

    @property
    def spread(self) -> float | None:
        """The standard deviation over repeats."""
        return stdev(self.repeats) if len(self.repeats) > 1 else None


@dataclass(frozen=True)
class Difference(Estimate):
    """A row's figure minus the baseline's.

    `verdict` is "better" or "worse" if neither the choice of cases nor that of seeds is likely to explain it.
    """

    verdict: str = ""


@dataclass(frozen=True)
class Standing:
    """One row's results, by the figures' names.

    `differences` is empty for the baseline, and `dice_by_site` is empty unless the cases come from several sites.
    """

    run_group: RunGroup
    figures: dict[str, Estimate]
    differences: dict[str, Difference]
    dice_by_site: dict[str, Estimate]

    @property
    def name(self) -> str:
        return self.run_group.name


@dataclass(frozen=True)
class Ranking:
    """The rows of a comparison, best first.

    `shown` names the figures in the short tables, starting with the one that ranks. `cases` is a sentence that counts
    the images.
    """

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
    """Sort the rows `by` a figure, and take their differences from the row called `baseline`, or else the first."""
    rows = [run_group.name for run_group in run_groups]
    baseline = _row_called(baseline, run_groups) if baseline else rows[0]
    summaries = [run.scores.summary for run_group in run_groups for run in run_group.runs]
    one_tolerance = all(summary["tolerance"] == summaries[0]["tolerance"] for summary in summaries)
    names = [name for name in FIGURES if one_tolerance or not name.startswith("surface_dice")]
    remarks = [*dict.fromkeys(remarks), *(remark for run_group in run_groups for remark in _remarks(run_group))]
    remarks += [] if one_tolerance else ["Surface Dice is left out, as the runs were scored at different tolerances."]

    # The run that knows of the most ties between cases gives the most cautious intervals.
    groups = min((_groups(repeat) for one in run_groups for repeat in one.repeats), key=lambda one: len(set(one)))
    measured = {one.name: _measure(one, names, groups, range(len(groups))) for one in run_groups}
    sites = _sites(run_groups)
    names = [name for name in names if any(found[name][0].value is not None for found in measured.values())]
    if by not in names:
        raise MfsegError(f"these scores have no {by}; rank them with --by and one of {', '.join(names)}")
    standings = [
        Standing(
            run_group,
            {name: measured[row][name][0] for name in names},
            {name: _difference(name, measured[row], measured[baseline]) for name in names if row != baseline},
            {site: _measure(run_group, ["dice_mean"], groups, own)["dice_mean"][0] for site, own in sites.items()},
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


# An estimate, and its value in each resample.
Measured = tuple[Estimate, np.ndarray]


def _row_called(name: str, run_groups: Sequence[RunGroup]) -> str:
    """Find the row that `name` means: its own name, or the name or path of any of its runs."""
    rows = {called: one.name for one in run_groups for run in one.runs for called in (run.origin.name, run.source)}
    rows |= {one.name: one.name for one in run_groups}
    if (row := rows.get(name) or rows.get(name.rstrip("/"))) is None:
        raise MfsegError(f"no row is called {name!r}; choose the baseline from {some(one.name for one in run_groups)}")
    return row


def _groups(repeat: Repeat) -> list[tuple[int, str]]:
    """Each case's group, with the number of its fold, since two folds may use one name for different groups."""
    folds = {id(case): number for number, run in enumerate(repeat.runs) for case in run.scores.cases}
    return [(folds[id(case)], case.group) for case in repeat.cases]


def _sites(run_groups: Sequence[RunGroup]) -> dict[str, list[int]]:
    """The indices of each site's cases, or nothing if there is only one site.

    All repeats have the same cases in the same order, so one whose scores name the sites speaks for the rest.
    """
    for repeat in (repeat for one in run_groups for repeat in one.repeats):
        indices = defaultdict(list)
        for index, case in enumerate(repeat.cases):
            indices[case.site or ""].append(index)
        if len(indices) > 1 and "" not in indices:
            return dict(sorted(indices.items()))
    return {}


def _measure(
    run_group: RunGroup, names: Sequence[str], groups: Sequence[object], indices: Sequence[int]
) -> dict[str, Measured]:
    """Each figure over the cases at `indices`: its mean over the repeats that have it, and that in each resample."""
    scores = ([repeat.cases[index].score for index in indices] for repeat in run_group.repeats)
    terms = np.stack([terms_of(one, names) for one in scores], axis=2)
    resamples = resample(terms, [groups[index] for index in indices]).swapaxes(0, 1)
    measured = {}
    for name, values, resampled in zip(names, ratios(terms.sum(0)), resamples, strict=True):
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
