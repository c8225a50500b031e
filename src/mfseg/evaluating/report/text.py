"""Figures and remarks as plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

from mfseg.evaluating.evaluation_results import ScoredCase
from mfseg.metrics import FIGURES

MISSING = "-"
HEADLINES = ("dice_mean", "dice_pooled", "lesion_f1", "hd95", "miss_rate", "false_alarm_rate")


def summary_text(summary: Mapping[str, Any]) -> str:
    rows = [
        (name, figure_text(name, summary[name]), interval_text(name, summary["intervals"][name]), FIGURES[name].meaning)
        for name in headlines(summary)
    ]
    classes = [
        (f"  {name}", figure_text("dice_mean", one["dice_mean"]), interval_text("", one["intervals"]["dice_mean"]), "")
        for name, one in summary["by_class"].items()
    ]
    table = aligned([("figure", "value", "95% interval", ""), rows[0], *classes, *rows[1:]], "<><<")
    return "\n".join([*summary["problems"], *cautions(summary), *remarks(summary), counts_text(summary), table])


def headlines(summary: Mapping[str, Any]) -> list[str]:
    """Distances are in millimetres only if every image with a lesion has a scale."""
    unit = "mm" if 0 < summary["images_in_mm"] == summary["images_with_lesion"] else "px"
    return [name if name in FIGURES else f"{name}_{unit}" for name in HEADLINES]


def counts_text(summary: Mapping[str, Any]) -> str:
    return (
        f"{counted(summary['images'], 'image')} in {counted(summary['groups'], 'group')}, "
        f"{summary['images_with_lesion']:,} with a lesion. Unmatched at IoU 0.5: {summary['missed_lesions']:,} of "
        f"{counted(summary['lesions'], 'lesion')}, and {counted(summary['false_lesions'], 'outline')}."
    )


def cautions(summary: Mapping[str, Any]) -> list[str]:
    seen = summary["images_seen_in_training"]
    return [f"The model was trained or chosen on {seen} of these images, so the scores flatter it."] if seen else []


def remarks(summary: Mapping[str, Any]) -> list[str]:
    if left_out := summary["images_left_out_as_seen"]:
        return [f"Left out: {counted(left_out, 'image')} that the model was trained or chosen on."]
    if not summary["checked_for_seen_images"]:
        return ["Whether the model was trained on these images could not be checked."]
    return []


def verdict(case: ScoredCase) -> str:
    if case.score.dice is None:
        return "false alarm" if case.score.predicted_pixels else "rightly empty"
    return f"Dice {case.score.dice:.3f}" if case.score.predicted_pixels else "missed"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def figure_text(name: str, value: float | None, sign: str = "") -> str:
    """With `sign="+"`, as a difference."""
    is_length = name.startswith(("hd95", "diameter"))
    digits = 3 if not is_length else 2 if name.endswith("mm") else 1
    return MISSING if value is None else f"{value:{sign}z.{digits}f}"


def interval_text(name: str, bounds: Sequence[float] | None, sign: str = "") -> str:
    return " to ".join(figure_text(name, bound, sign) for bound in bounds) if bounds else ""


def aligned(rows: Sequence[Sequence[str]], sides: str) -> str:
    """`sides` has < or > for each column."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    cells = ([f"{cell:{side}{width}}" for cell, side, width in zip(row, sides, widths, strict=True)] for row in rows)
    return "\n".join("  ".join(row).rstrip() for row in cells)
