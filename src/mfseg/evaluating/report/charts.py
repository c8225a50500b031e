"""The geometry of the report's charts, which `templates/charts.html` draws as SVG.

Positions are in SVG units from the top left corner. A plotting library would take longer to import than a test set
takes to score.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

WIDTH, HEIGHT = 540, 250
LEFT, TOP, RIGHT, BOTTOM = 56, 12, 16, 40
BINS, MOST_DOTS, MOST_LINE_POINTS = 20, 2000, 500
GUIDE_LABEL_MARGIN = 50

Point = tuple[float, float]


class Axis:
    """An axis whose round ticks cover `values`. Call it on a value for its position between `start` and `end`.

    `log` makes the scale logarithmic, and `whole` keeps the ticks to whole numbers.
    """

    def __init__(self, values: Iterable[float], start: float, end: float, log: bool = False, whole: bool = False):
        known = list(values)
        low, high = min(known), max(known)
        self.ticks = _log_ticks(low, high) if log else _ticks(low, high if high > low else low + 1, whole)
        self.start, self.middle, self.end = start, (start + end) / 2, end
        self._scaled = math.log if log else float

    def __call__(self, value: float) -> float:
        here, first, last = (self._scaled(one) for one in (value, self.ticks[0], self.ticks[-1]))
        return self.start + (here - first) / (last - first) * (self.end - self.start)


def x_axis(values: Iterable[float], **scale: bool) -> Axis:
    return Axis(values, LEFT, WIDTH - RIGHT, **scale)


def y_axis(values: Iterable[float], height: float = HEIGHT, **scale: bool) -> Axis:
    return Axis(values, height - BOTTOM, 2 * TOP, **scale)


@dataclass(frozen=True)
class Guide:
    """A vertical line that marks `value`, at the position `x`."""

    value: float
    x: float

    @property
    def label_x(self) -> float:
        """Above the line, but far enough from the chart's sides for the label to fit."""
        return min(max(self.x, GUIDE_LABEL_MARGIN), WIDTH - GUIDE_LABEL_MARGIN)


@dataclass(frozen=True)
class Bar:
    """The rectangle that stands for the `count` values from `low` to `high`."""

    low: float
    high: float
    count: int
    x: float
    y: float
    width: float
    height: float


class Histogram:
    """A histogram of values from 0 to 1, with a guide at their median."""

    def __init__(self, values: Sequence[float]) -> None:
        counts, edges = np.histogram(values, BINS, (0, 1))
        self.x, self.y = x, y = x_axis([0, 1]), y_axis([0, counts.max()], whole=True)
        self.bars = [
            Bar(low, high, count, x(low) + 1, y(count), x(high) - x(low) - 2, y(0) - y(count))
            for count, low, high in zip(counts, edges, edges[1:], strict=False)
        ]
        median = float(np.median(values))
        self.median = Guide(median, x(median))


class Scatter:
    """A scatter plot of (x, y, name) points, with x on a log scale and y from 0 to 1."""

    def __init__(self, points: Sequence[tuple[float, float, str]]) -> None:
        self.x, self.y = x_axis((point[0] for point in points), log=True), y_axis([0, 1])
        self.dots = [(self.x(a), self.y(b), name) for a, b, name in _thinned(points, MOST_DOTS)]


@dataclass(frozen=True)
class Line:
    """`end` is the position of the last value, which a long line's thinned `points` may leave out."""

    points: Sequence[Point]
    end: Point


class Curves:
    """A line for each named series of (epoch, value) points, with a guide at the epoch whose weights were kept."""

    def __init__(self, series: Mapping[str, Sequence[Point]], kept_epoch: float | None) -> None:
        epochs, values = zip(*(point for points in series.values() for point in points), strict=True)
        self.x, self.y = x_axis([0, *epochs], whole=True), y_axis([0, *values])
        self.kept = None if kept_epoch is None else Guide(kept_epoch, self.x(kept_epoch))
        self.lines = {
            name: Line(list(map(self._position, _thinned(points, MOST_LINE_POINTS))), self._position(points[-1]))
            for name, points in series.items()
        }

    def _position(self, point: Point) -> Point:
        return self.x(point[0]), self.y(point[1])


def _thinned(points: Sequence, most: int) -> Sequence:
    """Evenly spaced points, no more than `most` of them."""
    return points[:: math.ceil(len(points) / most)]


def _ticks(low: float, high: float, whole: bool) -> list[float]:
    """About six ticks that cover `low` to `high`, at a step of 1, 2 or 5 times a power of ten."""
    least = max((high - low) / 6, whole)
    step = min(step for factor in (1, 2, 5, 10) if (step := factor * 10 ** math.floor(math.log10(least))) >= least)
    return [round(step * count, 12) for count in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    """Powers of ten that cover `low` to `high`, with 2 and 5 times each if the range is narrow."""
    factors = (1, 2, 5) if high < 200 * low else (1,)
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    ticks = [factor * 10.0**power for power in powers for factor in factors]
    return ticks[sum(tick <= low for tick in ticks) - 1 : sum(tick < high for tick in ticks) + 1 + (low == high)]
