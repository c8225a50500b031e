"""What `templates/comparison.html` shows of a comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mfseg.evaluating.comparing import charts, tables
from mfseg.evaluating.comparing.ranking import Ranking
from mfseg.evaluating.data_folders import data_name
from mfseg.evaluating.evaluation_results import ScoredCase
from mfseg.evaluating.report.rendering import write_page
from mfseg.evaluating.report.tiles import Gallery

MOST_COLUMNS = 8


@dataclass(frozen=True)
class Example:
    """One image as each row of the ranking outlined it, and the reason for showing it."""

    reason: str
    cases: Sequence[ScoredCase]


def write_comparison(path: Path, ranking: Ranking, folders: Sequence[Path]) -> None:
    """Write the page. The images are looked for in `folders`, so with none it holds only outlines."""
    run_groups = [one.run_group for one in ranking.standings]
    first_repeat = [run.scores for run in run_groups[0].repeats[0].runs]
    examples = _examples(list(zip(*(one.repeats[0].cases for one in run_groups[:MOST_COLUMNS]), strict=True)))
    write_page(
        path,
        "comparison.html",
        ranking=ranking,
        data_name=data_name(first_repeat),
        legend=tables.legend(ranking),
        costs=tables.known_costs(ranking),
        speed_chart=charts.speed_chart(ranking),
        difference_chart=charts.difference_chart(ranking),
        untimed=[one.name for one in run_groups if not one.cost["latency_ms"]],
        examples=examples,
        gallery=Gallery([example.cases[0] for example in examples], folders),
        class_names=first_repeat[0].summary["class_names"],
        cost_text=tables.cost_text,
        with_spread=tables.with_spread,
        MOST_COLUMNS=MOST_COLUMNS,
        TABLE_FILE=tables.TABLE_FILE,
    )


def _examples(images: Sequence[Sequence[ScoredCase]]) -> list[Example]:
    """Choose the images to show, given each image's case in every row. No two are of one group, as those look alike."""
    dice = {
        index: [case.score.dice or 0 for case in row] for index, row in enumerate(images) if row[0].score.true_pixels
    }
    alarms = {
        index: [case.score.predicted_pixels for case in row] for index, row in enumerate(images) if index not in dice
    }
    middle = np.median(np.mean(list(dice.values()), axis=1)) if dice else 0
    # The reason, how many images it gets, its candidates, and the key by which the best of them sort first.
    wanted: list[tuple[str, int, Mapping[int, Any], Callable]] = [
        ("Most disputed", 3, {index: one for index, one in dice.items() if np.ptp(one)}, lambda one: -np.ptp(one)),
        ("Typical", 2, dice, lambda one: abs(np.mean(one) - middle)),
        ("Hardest", 2, dice, max),
        ("No lesion", 1, {index: one for index, one in alarms.items() if any(one)}, lambda one: -sum(one)),
    ]
    by_group: dict[str, Example] = {}
    for reason, count, candidates, key in wanted:
        full = len(by_group) + count
        for _, index in sorted((key(values), index) for index, values in candidates.items()):
            if len(by_group) < full:
                by_group.setdefault(images[index][0].group, Example(reason, images[index]))
    return list(by_group.values())
