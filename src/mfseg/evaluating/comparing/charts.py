"""The charts of a comparison."""

import math
from collections.abc import Mapping

from mfseg.evaluating.comparing.ranking import Ranking, Standing
from mfseg.evaluating.comparing.tables import cost_text
from mfseg.evaluating.report.charts import RIGHT, TOP, WIDTH, Axis, across, drawing, plot, text, upward
from mfseg.evaluating.report.markup import Markup, tag
from mfseg.metrics import FIGURES

BUBBLES_HEIGHT, LARGEST_RADIUS, LEAST_RADIUS = 320, 34, 3
ROW_HEIGHT, NAMES_WIDTH, LONGEST_NAME = 30, 150, 22
LETTER_WIDTH, LINE_HEIGHT = 7, 13


def bubbles(ranking: Ranking, colours: Mapping[str, str]) -> Markup | None:
    """Score against speed, with areas in proportion to parameters. None if no row has a recorded time."""
    points = [
        (one, 1000 / latency, value, one.contender.cost["parameters"] or 0)
        for one in ranking.standings
        if (latency := one.contender.cost["latency_ms"]) and (value := one.figures[ranking.by].value) is not None
    ]
    if not points:
        return None
    _, speeds, values, sizes = zip(*points, strict=True)
    margin = 0.3 * (max(values) - min(values)) or 0.01
    x = across([min(speeds) / 1.3, max(speeds) * 1.3], log=True)
    y = upward([max(min(values) - margin, 0), max(values) + margin], BUBBLES_HEIGHT)
    discs, labels, taken = [], [], list[tuple[float, float, float]]()
    for one, speed, value, size in points:
        radius = max(LARGEST_RADIUS * math.sqrt(size / (max(sizes) or 1)), LEAST_RADIUS)
        hint = tag("title", f"{one.name}: {cost_text(one, 'parameters')} parameters, {cost_text(one, 'latency_ms')} ms")
        colour = {"fill": colours[one.name], "stroke": colours[one.name]}
        discs.append(tag("circle", hint, cx=x(speed), cy=y(value), r=radius, fill_opacity=0.45, **colour))
        labels.append(_label(f"{_short(one.name)} ({_count(size)})", x(speed), y(value), radius, taken, colour["fill"]))
    return plot(x, y, "images a second, on one CPU thread", FIGURES[ranking.by].title, discs, labels)


def forest(ranking: Ranking, colours: Mapping[str, str]) -> Markup | None:
    """Each row's difference from the baseline, with its interval."""
    by = ranking.by
    rows = [one for one in ranking.standings if one.differences and one.differences[by].value is not None]
    if not rows:
        return None
    x = Axis([0, *(end for one in rows for end in _reach(one, by))], NAMES_WIDTH + 12, WIDTH - RIGHT)
    bottom = TOP + ROW_HEIGHT * len(rows)
    marks = [tag("line.rule", x1=x(tick), x2=x(tick), y1=TOP, y2=bottom) for tick in x.ticks]
    marks.append(tag("line.guide", x1=x(0), x2=x(0), y1=TOP, y2=bottom))
    for place, one in enumerate(rows):
        (low, middle, high), height, colour = _reach(one, by), TOP + ROW_HEIGHT * (place + 0.5), colours[one.name]
        marks.append(text(_short(one.name), NAMES_WIDTH, height + 4, "end"))
        marks.append(tag("line", x1=x(low), x2=x(high), y1=height, y2=height, stroke=colour, stroke_width=2))
        marks.append(tag("circle", cx=x(middle), cy=height, r=4.5, fill=colour))
    return drawing(x, bottom, f"{FIGURES[by].title} minus that of {_short(ranking.baseline)}", marks)


def _reach(standing: Standing, figure: str) -> tuple[float, float, float]:
    change = standing.differences[figure]
    value = change.value or 0.0
    low, high = change.bounds or (value, value)
    return low, value, high


def _label(words: str, x: float, y: float, radius: float, taken: list, colour: str) -> Markup:
    """Beside its bubble, towards the middle, and moved down until it is clear of the labels already `taken`."""
    width = LETTER_WIDTH * len(words)
    on_right = x < WIDTH / 2
    left = x + radius + 5 if on_right else x - radius - 5 - width
    while any(left < end and start < left + width and abs(y - height) < LINE_HEIGHT for start, end, height in taken):
        y += 2
    taken.append((left, left + width, y))
    return text(
        words, left if on_right else left + width, y + 4, "start" if on_right else "end", style=f"fill:{colour}"
    )


def _short(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[:8]}…{name[9 - LONGEST_NAME :]}"


def _count(number: float) -> str:
    return f"{number / 1e6:.1f} M" if number >= 1e6 else f"{number / 1e3:.0f} k"
