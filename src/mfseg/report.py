"""An evaluation's results, for people to read."""

from collections.abc import Iterable, Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any

from mfseg.files import write_text

FIGURES = {
    "images": "images scored",
    "dice_mean": "mean Dice of the images with a lesion",
    "dice_pooled": "Dice over all pixels of all images",
    "lesion_f1": "F1 over all lesions, matched at mask IoU 0.5",
    "miss_rate": "share of the images with a lesion that got no outline",
    "false_alarm_rate": "share of the images with no lesion that got an outline",
}
STYLE = """body { font: 15px system-ui, sans-serif; margin: 2em auto; max-width: 70em; }
table { border-collapse: collapse; } td, th { border-bottom: 1px solid #ddd; padding: .3em .8em; text-align: left; }"""


def summary_text(summary: Mapping[str, Any]) -> str:
    figures = [f"{name:<17}{_shown(summary[name]):>6}  {meaning}" for name, meaning in FIGURES.items()]
    return "\n".join([*_notes(summary), *figures])


def write_report(path: Path, summary: Mapping[str, Any], cases: Sequence[Mapping[str, Any]]) -> None:
    worst_first = sorted(cases, key=lambda case: (case["dice"] is None, case["dice"] or 0, -case["predicted_pixels"]))
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>mfseg evaluation</title><style>{STYLE}</style>',
        "<h1>Evaluation</h1>",
        _table(("figure", "value", "meaning"), ((name, summary[name], meaning) for name, meaning in FIGURES.items())),
        *(f"<p>{escape(note)}</p>" for note in _notes(summary)),
        "<h2>Cases, worst first</h2>",
        _table([name.replace("_", " ") for name in cases[0]], (case.values() for case in worst_first)),
    ]
    write_text(path, "\n".join(parts) + "\n")


def _notes(summary: Mapping[str, Any]) -> list[str]:
    notes = list(summary["problems"])
    if seen := summary["images_seen_in_training"]:
        notes.append(f"The model was trained or chosen on {seen} of these images, so the scores flatter it.")
    if left_out := summary["images_left_out_as_seen"]:
        notes.append(f"Left out: {left_out} images that the model was trained or chosen on.")
    return notes


def _shown(value: Any) -> str:
    return "-" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _table(header: Iterable[str], rows: Iterable[Iterable[Any]]) -> str:
    def line(tag: str, cells: Iterable[Any]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(_shown(cell))}</{tag}>" for cell in cells) + "</tr>"

    return "\n".join(["<table>", line("th", header), *(line("td", row) for row in rows), "</table>"])
