"""An evaluation's figures and remarks as plain text, for the terminal and for the pages."""

from collections.abc import Mapping, Sequence
from typing import Any

from mfseg.evaluating.evaluation_results import ScoredCase
from mfseg.metrics import FIGURES

MISSING = "-"
HEADLINES = ("dice_mean", "dice_pooled", "lesion_f1", "hd95", "miss_rate", "false_alarm_rate")


def summary_text(summary: Mapping[str, Any]) -> str:
    """What `mfseg evaluate` prints: remarks, the headline figures, and a table of the sites if there are several."""
    rows = [
        (name, figure_text(name, summary[name]), interval_text(name, summary["intervals"][name]), FIGURES[name].meaning)
        for name in headlines(summary)
    ]
    classes = [
        (f"  {name}", figure_text("dice_mean", one["dice_mean"]), interval_text("", one["intervals"]["dice_mean"]), "")
        for name, one in summary["by_class"].items()
    ]
    table = aligned([("figure", "value", "95% interval", ""), rows[0], *classes, *rows[1:]], "<><<")
    notes = [*summary["problems"], *cautions(summary), *remarks(summary), counts_text(summary), *grouping(summary)]
    return "\n".join([*notes, table, *(["", _sites_text(summary)] if summary.get("by_site") else [])])


def _sites_text(summary: Mapping[str, Any]) -> str:
    first, *others = headlines(summary)
    rows = [
        [
            site,
            f"{block['images']:,}",
            figure_text(first, block[first]),
            interval_text(first, block["intervals"][first]),
            *(figure_text(name, block[name]) for name in others),
        ]
        for site, block in summary["by_site"].items()
    ]
    return aligned([["site", "images", first, "95% interval", *others], *rows], "<>><" + ">" * len(others))


def headlines(summary: Mapping[str, Any]) -> list[str]:
    """The names of the headline figures. Distances are in millimetres only if every lesion image has a scale."""
    unit = "mm" if 0 < summary["images_in_mm"] == summary["images_with_lesion"] else "px"
    return [name if name in FIGURES else f"{name}_{unit}" for name in HEADLINES]


def counts_text(summary: Mapping[str, Any]) -> str:
    return (
        f"{counted(summary['images'], 'image')} in {counted(summary['groups'], 'group')}, "
        f"{summary['images_with_lesion']:,} with a lesion. Unmatched at IoU 0.5: {summary['missed_lesions']:,} of "
        f"{counted(summary['lesions'], 'lesion')}, and {counted(summary['false_lesions'], 'outline')}."
    )


def grouping(summary: Mapping[str, Any]) -> list[str]:
    """A line that says what the images were grouped by, unless the scores are too old to record it."""
    return [f"Grouped by {summary['grouped_by']}."] if summary.get("grouped_by") else []


def cautions(summary: Mapping[str, Any]) -> list[str]:
    """Reasons not to trust the scores."""
    seen = summary["images_seen_in_training"]
    return [f"The model was trained or chosen on {seen} of these images, so the scores flatter it."] if seen else []


def remarks(summary: Mapping[str, Any]) -> list[str]:
    """What came of looking for the model's training images among those to be scored."""
    if left_out := summary["images_left_out_as_seen"]:
        return [f"Left out: {counted(left_out, 'image')} that the model was trained or chosen on."]
    if not summary["checked_for_seen_images"]:
        return ["Whether the model was trained on these images could not be checked."]
    return []


def verdict(case: ScoredCase) -> str:
    """The caption of a case's picture: its Dice, or a word or two if the truth or the prediction is empty."""
    if case.score.dice is None:
        return "false alarm" if case.score.predicted_pixels else "rightly empty"
    return f"Dice {case.score.dice:.3f}" if case.score.predicted_pixels else "missed"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure_text(name: str, value: float | None, sign: str = "") -> str:
    """The figure `name`, rounded to suit its unit. `sign="+"` always writes the sign, as for a difference."""
    is_length = name.startswith(("hd95", "diameter"))
    digits = 3 if not is_length else 2 if name.endswith("mm") else 1
    return MISSING if value is None else f"{value:{sign}z.{digits}f}"


def interval_text(name: str, bounds: Sequence[float] | None, sign: str = "") -> str:
    return " to ".join(figure_text(name, bound, sign) for bound in bounds) if bounds else ""


def aligned(rows: Sequence[Sequence[str]], sides: str) -> str:
    """Lay out `rows` as a table. `sides` has a character for each column: < to align it left, and > right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in cells)
