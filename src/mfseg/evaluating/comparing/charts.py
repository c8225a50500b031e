"""The geometry of a comparison's charts, which `templates/charts.html` draws as SVG.

A mark's `row` is the index of its row in the ranking, which decides its colour.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mfseg.evaluating.comparing.ranking import Difference, Ranking
from mfseg.evaluating.comparing.tables import cost_text
from mfseg.evaluating.report.charts import RIGHT, TOP, WIDTH, Axis, x_axis, y_axis

BUBBLES_HEIGHT, LARGEST_RADIUS, LEAST_RADIUS = 320, 34, 3
ROW_HEIGHT, NAMES_WIDTH, LONGEST_NAME = 30, 150, 22
LETTER_WIDTH, LINE_HEIGHT = 7, 13


@dataclass(frozen=True)
class Label:
    """Text that takes up the room from `left` to `right`. `anchor` is the end of it that lies next to its bubble."""

    text: str
    left: float
    right: float
    y: float
    anchor: str

    @property
    def x(self) -> float:
        return self.left if self.anchor == "start" else self.right


@dataclass(frozen=True)
class Bubble:
    row: int
    x: float
    y: float
    radius: float
    label: Label
    tooltip: str


@dataclass(frozen=True)
class BubbleChart:
    x: Axis
    y: Axis
    bubbles: Sequence[Bubble]


@dataclass(frozen=True)
class IntervalBar:
    """A horizontal line at the height `y`, from `low` to `high`, with a dot at `middle`."""

    row: int
    name: str
    y: float
    low: float
    middle: float
    high: float


@dataclass(frozen=True)
class ForestPlot:
    """The rows' names stand to the left of the bars, and end at the position `names_end`."""

    x: Axis
    bars: Sequence[IntervalBar]
    baseline: str
    bottom: float
    top: float = TOP
    names_end: float = NAMES_WIDTH


def speed_chart(ranking: Ranking) -> BubbleChart | None:
    """Score against speed, with areas in proportion to parameters. None if no row has a recorded time."""
    points = [
        (row, 1000 / latency, value, one.run_group.cost["parameters"] or 0)
        for row, one in enumerate(ranking.standings)
        if (latency := one.run_group.cost["latency_ms"]) and (value := one.figures[ranking.by].value) is not None
    ]
    if not points:
        return None
    _, speeds, values, sizes = zip(*points, strict=True)
    margin = 0.3 * (max(values) - min(values)) or 0.01
    x = x_axis([min(speeds) / 1.3, max(speeds) * 1.3], log=True)
    y = y_axis([max(min(values) - margin, 0), max(values) + margin], BUBBLES_HEIGHT)
    bubbles: list[Bubble] = []
    for row, speed, value, size in points:
        one = ranking.standings[row]
        radius = max(LARGEST_RADIUS * math.sqrt(size / (max(sizes) or 1)), LEAST_RADIUS)
        text = f"{_shortened(one.name)} ({_rough_count(size)})"
        label = _place_label(text, x(speed), y(value), radius, [bubble.label for bubble in bubbles])
        tooltip = f"{one.name}: {cost_text(one, 'parameters')} parameters, {cost_text(one, 'latency_ms')} ms"
        bubbles.append(Bubble(row, x(speed), y(value), radius, label, tooltip))
    return BubbleChart(x, y, bubbles)


def difference_chart(ranking: Ranking) -> ForestPlot | None:
    """Each row's difference from the baseline, with its interval. None if no row has one."""
    spans = {
        row: _low_middle_high(one.differences[ranking.by])
        for row, one in enumerate(ranking.standings)
        if one.differences and one.differences[ranking.by].value is not None
    }
    if not spans:
        return None
    x = Axis([0, *(end for span in spans.values() for end in span)], NAMES_WIDTH + 12, WIDTH - RIGHT)
    bars = [
        IntervalBar(row, _shortened(ranking.standings[row].name), TOP + ROW_HEIGHT * (place + 0.5), *map(x, span))
        for place, (row, span) in enumerate(spans.items())
    ]
    return ForestPlot(x, bars, _shortened(ranking.baseline), TOP + ROW_HEIGHT * len(bars))


def _low_middle_high(difference: Difference) -> tuple[float, float, float]:
    value = difference.value or 0.0
    low, high = difference.bounds or (value, value)
    return low, value, high


def _place_label(text: str, x: float, y: float, radius: float, placed: Sequence[Label]) -> Label:
    """Put a label beside its bubble, towards the middle of the chart, and lower it until it clears those `placed`."""
    width = LETTER_WIDTH * len(text)
    on_right = x < WIDTH / 2
    left = x + radius + 5 if on_right else x - radius - 5 - width
    while any(left < one.right and one.left < left + width and abs(y - one.y) < LINE_HEIGHT for one in placed):
        y += 2
    return Label(text, left, left + width, y, "start" if on_right else "end")


def _shortened(name: str) -> str:
    return name if len(name) <= LONGEST_NAME else f"{name[:8]}…{name[9 - LONGEST_NAME :]}"


def _rough_count(number: float) -> str:
    return f"{number / 1e6:.1f} M" if number >= 1e6 else f"{number / 1e3:.0f} k"
