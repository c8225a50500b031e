"""Comparing runs on the same cases, as `mfseg compare` does."""

from collections.abc import Sequence
from pathlib import Path

from mfseg.evaluating.comparing.page import write_comparison
from mfseg.evaluating.comparing.ranking import check_figure, rank
from mfseg.evaluating.comparing.run_groups import run_groups_from
from mfseg.evaluating.comparing.sources import Collector, Scoring
from mfseg.evaluating.comparing.tables import table_text, write_tables
from mfseg.evaluating.data_folders import data_folders
from mfseg.storage.files import check_outside
from mfseg.storage.output_lock import locked_output
from mfseg.storage.results_records import replacing_reports

__all__ = ["PAGE_FILE", "Scoring", "compare"]

PAGE_FILE = "comparison.html"


def compare(
    sources: Sequence[str | Path],
    out: Path,
    scoring: Scoring | None = None,
    by: str = "dice_mean",
    baseline: str | None = None,
) -> str:
    """Write the tables and the page to `out`, and return the tables as text.

    A source is a model, a folder of scores, an experiment's folder or an MLflow run. Rows are ranked `by` a figure, and
    differences are from the row called `baseline`, or else the first given.
    """
    check_figure(by)
    scoring = scoring or Scoring()
    collector = Collector(out, scoring)
    with locked_output(out, [PAGE_FILE]):
        runs = collector.collect(sources)
        for folder in {*scoring.folders, *(one for run in runs for one in data_folders(run.scores).values())}:
            check_outside(out, folder)
        image_roots = list(dict.fromkeys([*scoring.folders, *(run.scores.data for run in runs)]))
        ranking = rank(run_groups_from(runs), by, baseline, collector.remarks)
        with replacing_reports(out, PAGE_FILE) as draft:
            write_tables(draft, ranking)
            write_comparison(draft / PAGE_FILE, ranking, image_roots if scoring.pictures else [])
    return table_text(ranking)
