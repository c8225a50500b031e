import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import compute_dice

from mfseg.metrics import Tally, selection_score, summarise, tally
from mfseg.outlines import Outline, Outlines


def drawn(row):
    return Outlines.from_class_map(np.array([[int(mark) for mark in row.replace(".", "0")]], np.uint8))


CASES = [
    tally(drawn(truth), drawn(predicted))
    for truth, predicted in [
        ("1111..11", "11......"),  # one lesion matched at exactly 0.5, one not found
        ("11......", "........"),  # missed
        ("........", "111....."),  # a false alarm
        ("........", "........"),
    ]
]


def test_summary_by_hand():
    assert summarise(CASES) == {
        "images": 4,
        "images_with_lesion": 2,
        "dice_mean": 0.25,
        "dice_pooled": 4 / 13,
        "lesion_f1": 2 / 5,
        "false_alarm_rate": 0.5,
        "miss_rate": 0.5,
    }


def test_selection_score_by_hand():
    assert selection_score(CASES, healthy_weight=0.25) == pytest.approx((0.5 + 0 + 0 + 0.25) / 2.5)


def test_figures_with_nothing_to_count_are_none():
    assert summarise(CASES[:2])["false_alarm_rate"] is None
    assert [summarise(CASES[3:])[name] for name in ("dice_mean", "dice_pooled", "lesion_f1")] == [None] * 3


def test_the_wrong_class_is_wrong():
    assert tally(drawn("11.22"), drawn("11.11")) == Tally(4, 4, 2, 2, 2, 1)


def test_a_lesion_is_matched_once():
    twice = Outlines((1, 4), [Outline(0, 0, np.ones((1, 4), bool)), Outline(0, 1, np.ones((1, 3), bool))])
    assert tally(drawn("1111"), twice) == Tally(4, 4, 4, 1, 2, 1)


@given(st.integers(0, 1000))
def test_dice_agrees_with_monai(seed):
    masks = np.pad(np.random.default_rng(seed).random((2, 20, 30)) > 0.7, ((0, 0), (3, 9), (7, 2))).astype(np.uint8)
    expected = compute_dice(*torch.from_numpy(masks)[:, None, None]).item()
    assert tally(*map(Outlines.from_class_map, masks)).dice == pytest.approx(expected)
