"""The page of a comparison."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from mfseg.evaluating.comparing.charts import bubbles, forest
from mfseg.evaluating.comparing.ranking import Ranking, Standing
from mfseg.evaluating.comparing.tables import TABLE_FILE, bounded, cost_text, known_costs, legend, with_spread
from mfseg.evaluating.evaluation_results import ScoredCase
from mfseg.evaluating.report.charts import captioned, swatch
from mfseg.evaluating.report.markup import Markup, section, table, tag, write_page
from mfseg.evaluating.report.style import SERIES_COLOURS
from mfseg.evaluating.report.text import counted, interval_text, verdict
from mfseg.evaluating.report.tiles import Gallery
from mfseg.metrics import FIGURES

MOST_COLUMNS = 8


def write_comparison(path: Path, ranking: Ranking, folders: Sequence[Path]) -> None:
    """The cases' images are looked for in `folders`."""
    colours = dict(zip((one.name for one in ranking.standings), cycle(SERIES_COLOURS)))
    charts = [
        captioned(title, chart)
        for title, chart in (
            ("Score against speed; area shows parameters", bubbles(ranking, colours)),
            ("Paired difference, with its 95% interval", forest(ranking, colours)),
        )
        if chart
    ]
    untimed = [one.name for one in ranking.standings if not one.contender.cost["latency_ms"]]
    timing = "Times are those recorded when each run ended, so compare them only between runs on one quiet machine."
    timing += f" None was recorded for {', '.join(untimed)}." if untimed else ""
    write_page(
        path,
        f"Comparison on {ranking.standings[0].contender.runs[0].scores.data.name}",
        tag("p.quiet", f"{ranking.cases} {legend(ranking)} Below each figure is its 95% interval."),
        [tag("p.caution", remark) for remark in ranking.remarks],
        _figures(ranking, colours),
        _differences(ranking, colours) if len(ranking.standings) > 1 else None,
        section("Charts", timing, tag("div.charts", charts)) if charts else None,
        _grid(ranking.standings[:MOST_COLUMNS], colours, folders),
        section("Runs", f"What each row is made of. {TABLE_FILE} has every figure.", _members(ranking)),
    )


def _named(standing: Standing, colours: Mapping[str, str]) -> list[Any]:
    return [swatch(colours[standing.name]), standing.name]


def _figures(ranking: Ranking, colours: Mapping[str, str]) -> Markup:
    costs = known_costs(ranking)

    def cell(one: Standing, name: str) -> list[Any]:
        return [with_spread(name, one.figures[name]), tag("small", interval_text(name, one.figures[name].bounds))]

    rows = (
        [
            [_named(one, colours), tag("small", counted(len(one.contender.repeats), "repeat"))],
            *(cell(one, name) for name in ranking.shown),
            *([[tag("small", f"{cost_text(one, name)} {unit}") for name, unit in costs.items()]] if costs else []),
        ]
        for one in ranking.standings
    )
    return table(["", *(FIGURES[name].title for name in ranking.shown), *(["Cost"] if costs else [])], rows)


def _differences(ranking: Ranking, colours: Mapping[str, str]) -> Markup:
    def cell(one: Standing, name: str) -> list[Any]:
        change = one.differences[name]
        value, bounds = bounded(name, change, "+")
        return [tag(f"span.{change.verdict}", f"{change.verdict} {value}"), tag("small", bounds)]

    others = [one for one in ranking.standings if one.differences]
    rows = ([_named(one, colours), *(cell(one, name) for name in ranking.shown)] for one in others)
    explanation = (
        "Paired on the same cases. Better or worse means that the 95% interval leaves out 0 and, where there "
        "are repeats, that the difference is over twice their standard error. Among many differences, some will pass "
        "by chance."
    )
    header = ["", *(FIGURES[name].title for name in ranking.shown)]
    return section(f"Differences from {ranking.baseline}", explanation, table(header, rows))


def _grid(standings: Sequence[Standing], colours: Mapping[str, str], folders: Sequence[Path]) -> Markup | None:
    cases = list(zip(*(one.contender.repeats[0].cases for one in standings), strict=True))
    if not (chosen := _telling_cases(cases)):
        return None
    gallery = Gallery([cases[index][0] for index in chosen], folders)
    cells = []
    for index, reason in chosen.items():
        row = cases[index]
        cells.append(tag("p", tag("b", reason), " ", tag("small", row[0].name)))
        cells.append(tag("figure", gallery.tile(replace(row[0], truth={}, predicted={}))))
        cells += [
            tag("figure", gallery.tile(case), tag("figcaption", _named(one, colours), tag("small", verdict(case))))
            for one, case in zip(standings, row, strict=True)
        ]
    grid = tag("div.grid", cells, style=f"grid-template-columns:repeat({1 + len(standings)},minmax(7em,18em))")
    explanation = f"The image, then the first repeat of each row, for the best {MOST_COLUMNS} rows at most."
    class_names = standings[0].contender.runs[0].scores.summary["class_names"]
    return section("Cases", explanation, gallery.preamble(class_names), tag("div.scroll", grid))


def _telling_cases(cases: Sequence[Sequence[ScoredCase]]) -> dict[int, str]:
    """Which cases to show, and why. No two are of one group, since those look alike."""
    dice = {
        index: [case.score.dice or 0 for case in row] for index, row in enumerate(cases) if row[0].score.true_pixels
    }
    alarms = {
        index: [case.score.predicted_pixels for case in row] for index, row in enumerate(cases) if index not in dice
    }
    middle = np.median(np.mean(list(dice.values()), axis=1)) if dice else 0
    wanted: list[tuple[str, int, Mapping[int, Any], Callable]] = [
        ("Most disputed", 3, {index: one for index, one in dice.items() if np.ptp(one)}, lambda one: -np.ptp(one)),
        ("Typical", 2, dice, lambda one: abs(np.mean(one) - middle)),
        ("Hardest", 2, dice, max),
        ("No lesion", 1, {index: one for index, one in alarms.items() if any(one)}, lambda one: -sum(one)),
    ]
    chosen: dict[str, tuple[int, str]] = {}
    for reason, count, candidates, key in wanted:
        full = len(chosen) + count
        for _, index in sorted((key(values), index) for index, values in candidates.items()):
            if len(chosen) < full:
                chosen.setdefault(cases[index][0].group, (index, reason))
    return dict(chosen.values())


def _members(ranking: Ranking) -> Markup:
    items = (
        tag("li", tag("b", one.name), ": ", ", ".join(run.source for run in one.contender.runs))
        for one in ranking.standings
    )
    return tag("ul", items)
