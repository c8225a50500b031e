"""Charts as SVG. A plotting library would take longer to import than a test set takes to score."""

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle
from typing import Any

import numpy as np

from mfseg.evaluating.report.markup import Markup, tag
from mfseg.evaluating.report.style import SERIES_COLOURS

WIDTH, HEIGHT = 540, 250
LEFT, TOP, RIGHT, BOTTOM = 56, 12, 16, 40
BINS, MOST_POINTS = 20, 500


class Axis:
    """Reaches over `values` to round ticks. Called on a value, it gives its place from `start` to `end`."""

    def __init__(self, values: Iterable[float], start: float, end: float, log: bool = False, whole: bool = False):
        known = list(values)
        low, high = min(known), max(known)
        self.ticks = _log_ticks(low, high) if log else _ticks(low, high if high > low else low + 1, whole)
        self.start, self.end, self._scaled = start, end, math.log if log else float

    def __call__(self, value: float) -> float:
        here, first, last = (self._scaled(one) for one in (value, self.ticks[0], self.ticks[-1]))
        return self.start + (here - first) / (last - first) * (self.end - self.start)


def plot(x: Axis, y: Axis, x_title: str, y_title: str, *marks: Any) -> Markup:
    rules = [tag("line.rule", x1=x.start, x2=x.end, y1=y(tick), y2=y(tick)) for tick in y.ticks]
    labels = [text(f"{tick:g}", x.start - 7, y(tick) + 4, "end") for tick in y.ticks]
    turned = f"translate(12 {(y.start + y.end) / 2}) rotate(-90)"
    return drawing(x, y.start, x_title, rules, labels, text(y_title, 0, 0, transform=turned), marks)


def drawing(x: Axis, bottom: float, x_title: str, *marks: Any) -> Markup:
    labels = [text(f"{tick:g}", x(tick), bottom + 17) for tick in x.ticks]
    labels.append(text(x_title, (x.start + x.end) / 2, bottom + 35))
    return tag("svg", labels, marks, viewBox=f"0 0 {WIDTH} {bottom + BOTTOM}", role="img", aria_label=x_title)


def text(words: str, x: float, y: float, anchor: str = "middle", **attributes: Any) -> Markup:
    return tag("text", words, x=x, y=y, text_anchor=anchor, **attributes)


def key(name: str, colour: str) -> Markup:
    return tag("span.key", swatch(colour), name)


def swatch(colour: str) -> Markup:
    return tag("span.swatch", style=f"background:{colour}")


def captioned(title: str, chart: Markup, *keys: Markup) -> Markup:
    return tag("figure", tag("figcaption", tag("b.key", title), " ", [[one, " "] for one in keys]), chart)


def histogram(shares: Sequence[float], x_title: str) -> Markup:
    """Of values from 0 to 1, with a line at their median."""
    counts, edges = np.histogram(shares, BINS, (0, 1))
    x, y = across([0, 1]), upward([0, counts.max()], whole=True)
    bars = [
        tag(
            "rect",
            tag("title", f"{low:.2f} to {high:.2f}: {count}"),
            x=x(low) + 1,
            y=y(count),
            width=x(high) - x(low) - 2,
            height=y(0) - y(count),
            fill=SERIES_COLOURS[0],
        )
        for count, low, high in zip(counts, edges, edges[1:], strict=False)
    ]
    median = float(np.median(shares))
    return plot(x, y, x_title, "images", bars, guide(x, y, median, f"median {median:.3f}"))


def scatter(points: Sequence[tuple[float, float, str]], x_title: str, y_title: str) -> Markup:
    """Named points: x on a log scale, and y from 0 to 1."""
    x, y = across((point[0] for point in points), log=True), upward([0, 1])
    dots = [tag("circle", tag("title", name), cx=x(a), cy=y(b), r=3) for a, b, name in _thinned(points, 4)]
    return plot(x, y, x_title, y_title, tag("g", dots, fill=SERIES_COLOURS[0], fill_opacity=0.55))


def curves(title: str, series: Mapping[str, Sequence[tuple[float, float]]], kept: float | None) -> Markup:
    """Values by epoch, with a line at the epoch that was `kept`."""
    epochs, values = zip(*(point for points in series.values() for point in points), strict=True)
    x, y = across([0, *epochs], whole=True), upward([0, *values])
    marks, keys = [] if kept is None else [guide(x, y, kept, f"kept epoch {kept:g}")], []
    for (name, points), colour in zip(series.items(), cycle(SERIES_COLOURS)):
        path = " ".join(f"{x(a):.1f},{y(b):.1f}" for a, b in _thinned(points))
        marks.append(tag("polyline", points=path, fill="none", stroke=colour, stroke_width=1.6))
        marks.append(tag("circle", cx=x(points[-1][0]), cy=y(points[-1][1]), r=2, fill=colour))
        keys.append(key(name, colour))
    return captioned(title, plot(x, y, "epoch", "", marks), *(keys if len(keys) > 1 else ()))


def across(values: Iterable[float], **scale: bool) -> Axis:
    return Axis(values, LEFT, WIDTH - RIGHT, **scale)


def upward(values: Iterable[float], height: float = HEIGHT, **scale: bool) -> Axis:
    return Axis(values, height - BOTTOM, 2 * TOP, **scale)


def guide(x: Axis, y: Axis, value: float, label: str) -> Markup:
    place = x(value)
    line = tag("line.guide", x1=place, x2=place, y1=y.start, y2=y.end - 6)
    return tag("g", line, text(label, min(max(place, 50), WIDTH - 50), y.end - 10))


def _thinned(points: Sequence, room: int = 1) -> Sequence:
    return points[:: math.ceil(len(points) / (room * MOST_POINTS))]


def _ticks(low: float, high: float, whole: bool) -> list[float]:
    least = max((high - low) / 6, whole)
    step = min(step for factor in (1, 2, 5, 10) if (step := factor * 10 ** math.floor(math.log10(least))) >= least)
    return [round(step * count, 12) for count in range(math.floor(low / step), math.ceil(high / step - 1e-9) + 1)]


def _log_ticks(low: float, high: float) -> list[float]:
    factors = (1, 2, 5) if high < 200 * low else (1,)
    powers = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    ticks = [factor * 10.0**power for power in powers for factor in factors]
    return ticks[sum(tick <= low for tick in ticks) - 1 : sum(tick < high for tick in ticks) + 1 + (low == high)]
