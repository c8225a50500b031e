"""What `templates/report.html` shows of one evaluation. The page's size does not grow with the number of images."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mfseg.evaluating.data_folders import data_name
from mfseg.evaluating.evaluation_results import SUMMARY_FILE, TABLE_FILE, ScoredCase, Scores
from mfseg.evaluating.report import text
from mfseg.evaluating.report.attention import Attention, tinted
from mfseg.evaluating.report.charts import Curves, Histogram, Point, Scatter
from mfseg.evaluating.report.rendering import write_page
from mfseg.evaluating.report.tiles import Gallery, data_url
from mfseg.metrics.scores import SIZES
from mfseg.reading import tissue_window

CASES_IN_A_ROW, MOST_LISTED, MOST_PROBLEMS = 4, 200, 100
LISTED_COLUMNS = ("dice", "iou", "hd95_px", "hd95_mm", "true_lesions", "predicted_lesions", "matched_lesions")
# For each chart, the columns of a run's history that it shows, and what their lines are called.
TRAINING_CHARTS = {
    "Training loss": {"train_loss": "loss"},
    "Validation": {"val_dice_mean": "mean Dice", "val_dice_pooled": "pooled Dice", "val_lesion_f1": "lesion F1"},
}

History = Mapping[str, Sequence[Point]]


@dataclass(frozen=True)
class Subset:
    """A column of the table of all figures."""

    title: str
    note: str
    figures: Mapping[str, Any]


@dataclass(frozen=True)
class AttentionMap:
    """`url` holds the case's image, tinted by attention weights that run from `lowest` to `highest`."""

    case: ScoredCase
    url: str
    lowest: float
    highest: float


def write_report(path: Path, scores: Scores, history: History, onnx: Path | None, pictures: bool) -> None:
    """Write the page, with training curves from `history` and attention maps from the model `onnx` if it has any.

    `pictures=False` keeps the images out of it.
    """
    summary = scores.summary
    ranked = sorted((case for case in scores.cases if case.score.true_pixels), key=lambda case: case.score.dice or 0)
    healthy = sorted(
        (case for case in scores.cases if not case.score.true_pixels), key=lambda case: -case.score.predicted_pixels
    )
    examples = _examples(ranked, [case for case in healthy if case.score.predicted_pixels])
    shown = [case for row in examples.values() for case in row]
    attention = Attention.of(onnx) if pictures and onnx and onnx.is_file() else None
    points = [(100 * case.score.true_pixels / case.score.pixels, case.score.dice or 0, case.name) for case in ranked]
    listed = [case.row() for case in [*ranked, *healthy][:MOST_LISTED]]
    write_page(
        path,
        "report.html",
        summary=summary,
        data_name=data_name([scores]),
        counts=text.counts_text(summary),
        remarks=[*text.grouping(summary), *text.remarks(summary)],
        cautions=text.cautions(summary),
        headlines=text.headlines(summary),
        by_site=summary.get("by_site") or {},
        dice_histogram=Histogram([dice for _, dice, _ in points]) if points else None,
        dice_by_area=Scatter(points) if points else None,
        examples=examples,
        gallery=Gallery(shown, [scores.data] if pictures else []),
        attention_maps=list(_attention_maps(attention, shown, scores.data)) if attention else [],
        subsets=_subsets,
        training_curves=_training_curves(history),
        listed_rows=listed,
        listed_columns=[name for name in LISTED_COLUMNS if any(row[name] is not None for row in listed)],
        MOST_PROBLEMS=MOST_PROBLEMS,
        SUMMARY_FILE=SUMMARY_FILE,
        TABLE_FILE=TABLE_FILE,
    )


def _examples(ranked: Sequence[ScoredCase], false_alarms: Sequence[ScoredCase]) -> dict[str, Sequence[ScoredCase]]:
    """The rows of cases to show, by title. `ranked` is worst first. No case is shown twice, however few there are."""
    count = min(CASES_IN_A_ROW, len(ranked) // 3)
    typical = min(CASES_IN_A_ROW, len(ranked) - 2 * count)
    middle = (len(ranked) - typical) // 2
    rows = {
        "Worst": ranked[:count],
        "Typical": ranked[middle : middle + typical],
        "Best": ranked[::-1][:count],
        "Largest false alarms": false_alarms[:CASES_IN_A_ROW],
    }
    return {title: cases for title, cases in rows.items() if cases}


def _attention_maps(attention: Attention, cases: Sequence[ScoredCase], data: Path) -> Iterator[AttentionMap]:
    for case in cases:
        if (picture := case.picture(data)) is not None:
            weights = attention(picture)
            url = data_url(tinted(picture, tissue_window(picture), weights))
            yield AttentionMap(case, url, weights.min(), weights.max())


def _subsets(figures: Mapping[str, Any]) -> list[Subset]:
    """All images, then those with a lesion if they are not all, then those of each lesion size."""
    subsets = [Subset("All images", "", figures)]
    if 0 < figures["images_with_lesion"] < figures["images"]:
        subsets.append(Subset("With a lesion", "as in the papers", figures["lesion_images"]))
    ends = dict(zip(SIZES, [*list(SIZES.values())[1:], 1], strict=True))
    return subsets + [
        Subset(size.capitalize(), f"{100 * SIZES[size]:g} to {100 * ends[size]:g}%", block)
        for size, block in figures["by_size"].items()
    ]


def _training_curves(history: History) -> dict[str, Curves]:
    # Of equally good epochs, training keeps the last.
    kept_epoch = max(reversed(history.get("val_score", ())), key=lambda point: point[1], default=(None,))[0]
    return {
        title: Curves(series, kept_epoch)
        for title, columns in TRAINING_CHARTS.items()
        if (series := {name: history[column] for column, name in columns.items() if history.get(column)})
    }
