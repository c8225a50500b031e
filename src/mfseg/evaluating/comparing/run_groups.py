"""Sorting runs into the rows of a comparison, and making sure that all were scored on the same cases."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import median

from mfseg.data.problems import some
from mfseg.errors import MfsegError
from mfseg.evaluating.comparing.sources import Run
from mfseg.evaluating.evaluation_results import ScoredCase
from mfseg.evaluating.report.text import counted

COSTS = ("parameters", "macs", "latency_ms")


@dataclass(frozen=True)
class Repeat:
    """One prediction for each case, made by one run or by the folds of one seed. A left-out site counts as a fold."""

    runs: Sequence[Run]

    @cached_property
    def cases(self) -> list[ScoredCase]:
        """The cases, sorted by their content, so that those of two repeats pair up."""
        cases = (case for run in self.runs for case in run.scores.cases)
        return sorted(cases, key=lambda case: (_content(case), case.name))

    def __str__(self) -> str:
        return some((run.source for run in self.runs), 2)


@dataclass(frozen=True)
class RunGroup:
    """One row of a comparison: the runs that differ only in seed or fold."""

    name: str
    repeats: Sequence[Repeat]

    @property
    def runs(self) -> list[Run]:
        return [run for repeat in self.repeats for run in repeat.runs]

    @property
    def cost(self) -> dict[str, float | None]:
        known = {name: [run.origin.cost[name] for run in self.runs if name in run.origin.cost] for name in COSTS}
        return {name: median(values) if values else None for name, values in known.items()}


def run_groups_from(runs: Sequence[Run]) -> list[RunGroup]:
    """Gather the runs into rows, in the order given. Refuse them unless all were scored on the same cases."""
    rows = _gathered(runs, _is_repeat_of)
    names = [row[0].origin.variant or some(dict.fromkeys(run.origin.name for run in row), 1) for row in rows]
    run_groups = [
        RunGroup(name if names.count(name) == 1 else row[0].source, list(map(Repeat, _gathered(row, _is_fold_of))))
        for name, row in zip(names, rows, strict=True)
    ]
    first, *others = (repeat for run_group in run_groups for repeat in run_group.repeats)
    for other in others:
        _check_same_cases(first, other)
    return run_groups


def _gathered(runs: Sequence[Run], belongs: Callable[[Run, Run], bool]) -> list[list[Run]]:
    """Each run joins the first set in which it `belongs` with every member."""
    sets: list[list[Run]] = []
    for run in runs:
        home = next((members for members in sets if all(belongs(run, other) for other in members)), None)
        if home is None:
            sets.append(home := [])
        home.append(run)
    return sets


def _is_repeat_of(run: Run, other: Run) -> bool:
    """Whether two runs belong in one row.

    Two runs with the same seed and fold do not: they must differ in something that their records do not show.
    """
    one, two = run.origin, other.origin
    return one.recipe is not None and one.recipe == two.recipe and (one.seed, one.fold) != (two.seed, two.fold)


def _is_fold_of(run: Run, other: Run) -> bool:
    """Whether two runs' cases are to be pooled. Folds that were scored on the same cases are repeats instead."""
    names = {case.name for case in run.scores.cases}
    return run.origin.seed == other.origin.seed and names.isdisjoint(case.name for case in other.scores.cases)


def _content(case: ScoredCase) -> tuple[str, str]:
    return case.image_hash, case.truth_hash


def _check_same_cases(one: Repeat, other: Repeat) -> None:
    if list(map(_content, one.cases)) == list(map(_content, other.cases)):
        return
    if [case.image_hash for case in one.cases] == [case.image_hash for case in other.cases]:
        pairs = zip(one.cases, other.cases, strict=True)
        lines = [
            f"{one} and {other} have other masks for {some(a.name for a, b in pairs if a.truth_hash != b.truth_hash)}"
        ]
    else:
        lines = [_surplus(one, other), _surplus(other, one)]
    raise MfsegError(
        "these runs were scored on different cases, so they cannot be ranked:\n"
        + "".join(f"  {line}\n" for line in lines)
        + "Score them all on one test set, with --data and --splits here or with `mfseg evaluate`."
    )


def _surplus(one: Repeat, other: Repeat) -> str:
    """Say which of the images of `one` are missing from `other`."""
    extra = Counter(case.image_hash for case in one.cases) - Counter(case.image_hash for case in other.cases)
    names = some(sorted(case.name for case in one.cases if case.image_hash in extra), 3)
    lacking = f"{extra.total()} not in the other, going by their pixels: {names}" if extra else "all in the other"
    return f"{one} has {counted(len(one.cases), 'image')}, {lacking}"
