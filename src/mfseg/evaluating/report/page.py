"""The page of one evaluation. Its size does not grow with the number of images."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mfseg.evaluating.evaluation_results import SUMMARY_FILE, TABLE_FILE, ScoredCase, Scores
from mfseg.evaluating.report import charts
from mfseg.evaluating.report.attention import Attention, tinted
from mfseg.evaluating.report.markup import Markup, section, table, tag, write_page
from mfseg.evaluating.report.text import (
    cautions,
    counted,
    counts_text,
    figure_text,
    headlines,
    interval_text,
    remarks,
    verdict,
)
from mfseg.evaluating.report.tiles import Gallery
from mfseg.metrics import FIGURES
from mfseg.metrics.figures import FAMILIES
from mfseg.metrics.scores import SIZES
from mfseg.reading import tissue_window

CASES_IN_A_ROW, MOST_LISTED, MOST_PROBLEMS = 4, 200, 100
VALIDATION_CURVES = {"val_dice_mean": "mean Dice", "val_dice_pooled": "pooled Dice", "val_lesion_f1": "lesion F1"}
COUNTS = {
    "images": "Images",
    "images_in_mm": "Lesion images with a scale in mm",
    "lesions": "Lesions",
    "missed_lesions": "Lesions that no outline matches",
    "false_lesions": "Outlines that match no lesion",
}
LISTED = ("dice", "iou", "hd95_px", "hd95_mm", "true_lesions", "predicted_lesions", "matched_lesions")

History = Mapping[str, Sequence[tuple[float, float]]]


def write_report(path: Path, scores: Scores, history: History, onnx: Path | None, pictures: bool) -> None:
    summary = scores.summary
    ranked = sorted((case for case in scores.cases if case.score.true_pixels), key=lambda case: case.score.dice or 0)
    healthy = sorted(
        (case for case in scores.cases if not case.score.true_pixels), key=lambda case: -case.score.predicted_pixels
    )
    examples = _examples(ranked, [case for case in healthy if case.score.predicted_pixels])
    gallery = Gallery([case for row in examples.values() for case in row], [scores.data] if pictures else [])
    attention = Attention.of(onnx) if pictures and onnx and onnx.is_file() else None
    write_page(
        path,
        f"{summary['model']['name']}{' (accurate)' * summary['accurate']} on {scores.data.name}",
        tag("p.quiet", counts_text(summary), [tag("small.line", remark) for remark in remarks(summary)]),
        [tag("p.caution", caution) for caution in cautions(summary)],
        _problems(summary["problems"]),
        tag("div.cards", [_card(summary, name) for name in headlines(summary)]),
        _distribution(ranked) if ranked else None,
        _cases(examples, gallery, summary["class_names"]) if examples else None,
        _attention(attention, examples, gallery, scores.data) if attention and examples else None,
        _figures(summary),
        _training(history),
        _listing([*ranked, *healthy]),
    )


def _problems(problems: Sequence[str]) -> Markup | None:
    if not problems:
        return None
    rest = [f"The rest are in {SUMMARY_FILE}."] if len(problems) > MOST_PROBLEMS else []
    items = tag("ul", [tag("li", problem) for problem in [*problems[:MOST_PROBLEMS], *rest]])
    return tag("details.caution", tag("summary", f"{counted(len(problems), 'remark')} on the files"), items)


def _card(summary: Mapping[str, Any], name: str) -> Markup:
    bounds = interval_text(name, summary["intervals"][name])
    note = f"95%: {bounds}" if bounds else "nothing to count" if summary[name] is None else "no interval"
    figure = FIGURES[name]
    return tag(
        "div", figure.title, tag("b", figure_text(name, summary[name])), tag("small", note), title=figure.meaning
    )


def _distribution(ranked: Sequence[ScoredCase]) -> Markup:
    points = [(100 * case.score.true_pixels / case.score.pixels, case.score.dice or 0, case.name) for case in ranked]
    spread = charts.histogram([point[1] for point in points], "Dice")
    by_area = charts.scatter(points, "lesion area, % of the image", "Dice")
    drawn = tag("div.charts", charts.captioned("Distribution", spread), charts.captioned("Against size", by_area))
    return section("Dice by image", "The images that have a lesion. An empty prediction scores 0.", drawn)


def _examples(ranked: Sequence[ScoredCase], false_alarms: Sequence[ScoredCase]) -> dict[str, Sequence[ScoredCase]]:
    """No case is shown twice, however few there are."""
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


def _cases(examples: Mapping[str, Sequence[ScoredCase]], gallery: Gallery, class_names: Sequence[str]) -> Markup:
    rows = [
        [tag("h3", title), tag("div.tiles", [_captioned(case, gallery.tile(case)) for case in cases])]
        for title, cases in examples.items()
    ]
    return section("Cases", "Chosen by Dice; the typical ones lie at its median.", gallery.preamble(class_names), rows)


def _captioned(case: ScoredCase, tile: Markup, more: str = "") -> Markup:
    seen = ", seen in training" if case.seen else ""
    return tag("figure", tile, tag("figcaption", verdict(case), more, tag("small", case.name, seen)))


def _attention(
    attention: Attention, examples: Mapping[str, Sequence[ScoredCase]], gallery: Gallery, data: Path
) -> Markup:
    figures = []
    for case in (case for row in examples.values() for case in row):
        if (picture := case.picture(data)) is not None:
            weights = attention(picture)
            tile = gallery.tile(case, picture=tinted(picture, tissue_window(picture), weights))
            figures.append(_captioned(case, tile, f", weights {weights.min():.2f} to {weights.max():.2f}"))
    explanation = (
        "The weight that CBAM gives to each place in the coarsest features, for the cases above: dark for the image's "
        "lowest and yellow for its highest. The prediction is white. "
        "A map shows what one layer lets through, not why a lesion was found."
    )
    return section("Attention", explanation, tag("div.tiles", figures))


def _figures(summary: Mapping[str, Any]) -> Markup:
    tolerance = summary["tolerance"]
    explanation = (
        "Each with its 95% interval, from resampling groups. Sizes are shares of the image's area: an image goes by "
        "its largest lesion, and in the rows about lesions each goes by its own. Surface Dice allows "
        f"{tolerance['px']:g} px or {tolerance['mm']:g} mm."
    )
    by_class = [
        tag("details", tag("summary", tag("b", name), f": mean Dice {figure_text('', one['dice_mean'])}"), _table(one))
        for name, one in summary["by_class"].items()
    ]
    return section("All figures", explanation, _table(summary), by_class and [tag("h3", "By class"), by_class])


def _table(figures: Mapping[str, Any]) -> Markup:
    ends = dict(zip(SIZES, [*list(SIZES.values())[1:], 1], strict=True))
    blocks = {("All images", ""): figures}
    if 0 < figures["images_with_lesion"] < figures["images"]:
        blocks["With a lesion", "as in the papers"] = figures["lesion_images"]
    for size, block in figures["by_size"].items():
        blocks[size.capitalize(), f"{100 * SIZES[size]:g} to {100 * ends[size]:g}%"] = block
    return table(["", *([title, tag("small", note)] for title, note in blocks)], _rows(list(blocks.values())))


def _rows(blocks: Sequence[Mapping[str, Any]]) -> Iterator[Any]:
    for name, title in COUNTS.items():
        yield [title, *(f"{block[name]:,}" for block in blocks)]
    for family, figures in FAMILIES.items():
        yield tag("tr.family", tag("td", family, colspan=1 + len(blocks)))
        for name, figure in figures.items():
            if blocks[0][name] is not None:
                cells = (
                    [figure_text(name, block[name]), tag("small", interval_text(name, block["intervals"][name]))]
                    for block in blocks
                )
                yield [[figure.title, tag("small", figure.meaning)], *cells]


def _training(history: History) -> Markup | None:
    # Of equally good epochs, training keeps the last.
    kept = max(reversed(history.get("val_score", ())), key=lambda point: point[1], default=(None,))[0]
    drawn = [
        charts.curves(title, series, kept)
        for title, columns in (("Training loss", {"train_loss": "loss"}), ("Validation", VALIDATION_CURVES))
        if (series := {name: history[column] for column, name in columns.items() if history.get(column)})
    ]
    return section("Training", "From the run's own history.", tag("div.charts", drawn)) if drawn else None


def _listing(worst_first: Sequence[ScoredCase]) -> Markup:
    rows = [case.row() for case in worst_first[:MOST_LISTED]]
    columns = [name for name in LISTED if any(row[name] is not None for row in rows)]
    cells = (
        [row["image"], *(row[name] if "lesions" in name else figure_text(name, row[name]) for name in columns)]
        for row in rows
    )
    shown = tag("summary", f"Show {len(rows):,} of {len(worst_first):,}")
    listed = tag("details", shown, table(["image", *(name.replace("_", " ") for name in columns)], cells))
    return section("Cases, worst first", f"{TABLE_FILE} has every case and count.", listed)
