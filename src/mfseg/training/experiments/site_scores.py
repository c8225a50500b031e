"""What an experiment prints about each site."""

import json
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean

from mfseg.evaluating.evaluation_results import SUMMARY_FILE
from mfseg.storage.runs import SCORES_FOLDER

COLUMNS = {"dice_mean": "Dice per image", "dice_pooled": "pooled Dice", "false_alarm_rate": "false alarms"}


def site_scores_text(runs: Iterable[Path]) -> str:
    """A table of each variant's scores at each site, in percent and averaged over its runs. Empty for one site."""
    blocks = defaultdict(list)
    for run in runs:
        for site, block in json.loads((run / SCORES_FOLDER / SUMMARY_FILE).read_bytes()).get("by_site", {}).items():
            blocks[site, run.parent.name].append(block)
    rows = [["site", "variant", "runs", *COLUMNS.values()]]
    for (site, variant), each in sorted(blocks.items(), key=lambda item: item[0][0]):
        figures = ([block[name] for block in each if block[name] is not None] for name in COLUMNS)
        rows.append([site, variant, str(len(each)), *(f"{100 * fmean(one):.1f}" if one else "-" for one in figures)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows) if blocks else ""
