"""A ranking as text and as CSV."""

from pathlib import Path
from typing import Any

from mfseg.evaluating.comparing.ranking import Estimate, Ranking, Standing
from mfseg.evaluating.report.text import MISSING, aligned, figure_text, interval_text
from mfseg.storage.files import write_csv

TABLE_FILE, DIFFERENCES_FILE = "comparison.csv", "differences.csv"
DIFFERENCE_COLUMNS = ("name", "baseline", "figure", "difference", "low", "high", "verdict")
COST_TITLES = {"parameters": "parameters", "macs": "MMACs", "latency_ms": "ms"}
TERMINAL_FIGURES = 3


def table_text(ranking: Ranking) -> str:
    """What `mfseg compare` prints: the rows' figures, their differences, and their Dice at each site."""
    by, costs = ranking.by, known_costs(ranking)
    names = [name for place, name in enumerate(ranking.shown) if place < TERMINAL_FIGURES or name == "false_alarm_rate"]
    figures = [["name", "repeats", *names, *costs.values()]]
    differences = [["name", by, "95% interval", f"minus {ranking.baseline}", "95% interval", ""]]
    for one in ranking.standings:
        values = (with_spread(name, one.figures[name]) for name in names)
        figures.append([one.name, str(len(one.run_group.repeats)), *values, *(cost_text(one, name) for name in costs)])
        change = one.differences.get(by)
        cells = [*_with_interval(by, change, "+"), change.verdict] if change else [""] * 3
        differences.append([one.name, *_with_interval(by, one.figures[by]), *cells])
    differences = differences if len(ranking.standings) > 1 else [row[:3] for row in differences]
    tables = [
        aligned(figures, "<" + ">" * (len(figures[0]) - 1)),
        "",
        aligned(differences, "<><><<"[: len(differences[0])]),
        *(["", _sites_text(ranking)] if ranking.standings[0].dice_by_site else []),
    ]
    return "\n".join([*ranking.remarks, f"{ranking.cases} {legend(ranking)}", "", *tables])


def _sites_text(ranking: Ranking) -> str:
    header = ["dice_mean by site", *ranking.standings[0].dice_by_site]
    rows = [
        [one.name, *(with_spread("dice_mean", dice) for dice in one.dice_by_site.values())] for one in ranking.standings
    ]
    return aligned([header, *rows], "<" + ">" * (len(header) - 1))


def legend(ranking: Ranking) -> str:
    repeated = any(len(one.run_group.repeats) > 1 for one in ranking.standings)
    return "Best first" + (", as mean ± standard deviation over repeats." if repeated else ".")


def known_costs(ranking: Ranking) -> dict[str, str]:
    """The column title of each cost that is known for at least one row."""
    costs = [one.run_group.cost for one in ranking.standings]
    return {name: title for name, title in COST_TITLES.items() if any(cost[name] is not None for cost in costs)}


def with_spread(name: str, estimate: Estimate) -> str:
    spread = "" if estimate.spread is None else f" ± {figure_text(name, estimate.spread)}"
    return figure_text(name, estimate.value) + spread


def _with_interval(name: str, estimate: Estimate, sign: str = "") -> tuple[str, str]:
    return figure_text(name, estimate.value, sign), interval_text(name, estimate.bounds, sign)


def cost_text(standing: Standing, name: str) -> str:
    if (value := standing.run_group.cost[name]) is None:
        return MISSING
    return {"parameters": f"{value:,.0f}", "macs": f"{value / 1e6:,.1f}", "latency_ms": f"{value:.2f}"}[name]


def write_tables(out: Path, ranking: Ranking) -> None:
    rows = [_row(one) for one in ranking.standings]
    write_csv(out / TABLE_FILE, list(rows[0]), rows)
    differences = (
        (one.name, ranking.baseline, name, change.value, *(change.bounds or (None, None)), change.verdict)
        for one in ranking.standings
        for name, change in one.differences.items()
    )
    named = (dict(zip(DIFFERENCE_COLUMNS, row, strict=True)) for row in differences)
    write_csv(out / DIFFERENCES_FILE, DIFFERENCE_COLUMNS, named)


def _row(standing: Standing) -> dict[str, Any]:
    run_group = standing.run_group
    row = {"name": run_group.name, "runs": len(run_group.runs), "repeats": len(run_group.repeats), **run_group.cost}
    for name, estimate in standing.figures.items():
        low, high = estimate.bounds or (None, None)
        row |= {name: estimate.value, f"{name}_sd": estimate.spread, f"{name}_low": low, f"{name}_high": high}
    return row | {f"dice_mean_at_{site}": dice.value for site, dice in standing.dice_by_site.items()}
