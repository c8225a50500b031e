"""Which thresholds validation picks, on cases worked by hand."""

import numpy as np
import pytest
from ignite.engine import Engine

from mfseg.outlines import Outline, Outlines
from mfseg.training import ValidationScore

SHAPE, SQUARE = (16, 16), np.ones((4, 4), bool)
LESION, HEALTHY = Outlines(SHAPE, [Outline(0, 0, SQUARE)]), Outlines(SHAPE)


def found(right=None, wrong=None):
    return Outlines(SHAPE, [Outline(at, at, SQUARE, score=score) for at, score in ((0, right), (8, wrong)) if score])


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        ([(LESION, found(0.9))], (0.1, 0.1, 1)),
        ([(LESION, found(0.9, 0.4))], (0.1, 0.5, 1)),
        ([(LESION, found(0.9, 0.4)), (LESION, found(0.2))], (0.1, 0.5, 1)),
        ([(LESION, found(0.9, 0.4)), (HEALTHY, found(wrong=0.2))], (0.3, 0.5, 1)),
        ([(LESION, found(0.2)), (HEALTHY, found(wrong=0.4))], (0.1, 0.1, 0.8)),
    ],
    ids=["a tie", "a stray outline", "and a faint lesion", "and a false alarm", "a miss weighs more than an alarm"],
)
def test_a_stray_outline_raises_the_threshold_but_only_a_false_alarm_the_fallback(images, expected):
    truths, outlines = zip(*images, strict=True)
    evaluator = Engine(lambda *_: {"outlines": outlines})
    ValidationScore([0.5, 0.1, 0.3], healthy_weight=0.25).attach(evaluator, "score")
    metrics = evaluator.run([{"places": range(len(images)), "truth": truths}]).metrics
    assert (metrics["fallback"], metrics["threshold"], metrics["score"]) == pytest.approx(expected)
