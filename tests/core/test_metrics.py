import json

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.metrics import (
    compute_confusion_matrix_metric,
    compute_dice,
    compute_hausdorff_distance,
    compute_iou,
    compute_surface_dice,
    get_confusion_matrix,
)

from benchmarks.scoring import with_mfseg, with_monai
from mfseg.data.phantoms import phantom
from mfseg.metrics import Tally, breakdown, score_image, selection_score, summarise, tally
from mfseg.metrics.figures import ratios, terms_of
from mfseg.outlines import Outline, Outlines


def drawn(row):
    return Outlines.from_class_map(np.array([[int(mark) for mark in row.replace(".", "0")]], np.uint8))


PAIRS = [
    ("1111..11", "11......"),  # one lesion matched at exactly 0.5, one not found
    ("11......", "........"),  # missed
    ("........", "111....."),  # a false alarm
    ("........", "........"),
]
CASES = [tally(drawn(truth), drawn(predicted)) for truth, predicted in PAIRS]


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


def figures(*pairs, groups=None, classes=("lesion",), **options):
    scores = [score_image(drawn(truth), drawn(predicted), len(classes), **options) for truth, predicted in pairs]
    return breakdown(scores, groups or [str(number) for number in range(len(pairs))], classes)


def picked(found, **expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected)


def test_every_figure_by_hand():
    found = figures(*PAIRS, spacing_mm=(3, 0.5))
    picked(found, images=4, lesions=3, missed_lesions=2, false_lesions=1, dice_mean=0.25, iou_mean=1 / 6)
    picked(found, iou_pooled=2 / 11, accuracy=23 / 32, sensitivity=2 / 8, specificity=21 / 24, precision=2 / 5)
    picked(found, lesion_precision=1 / 2, lesion_recall=1 / 3, diameter_error_px=2, diameter_error_mm=0)
    # The first truth's border lies 0, 0, 1, 2, 5 and 6 from the prediction's; the second is missed.
    picked(found, hd95_outlined_px=5.75, hd95_px=(5.75 + 65**0.5) / 2, hd95_mm=(5.75 / 2 + 5) / 2)
    picked(found, surface_dice_px=6 / 8 / 2, surface_dice_mm=6 / 8 / 2, images_in_mm=2)
    picked(found["lesion_images"], images=2, dice_pooled=4 / 10, lesion_f1=2 / 4, false_alarm_rate=None)


def test_classes_by_hand():
    found = figures(("11.22.", "11.11."), ("22....", "22...."), classes=("cyst", "tumour"))
    picked(found, dice_pooled=8 / 12, accuracy=10 / 12, specificity=1, surface_dice_px=((5 / 6 + 0) / 2 + 1) / 2)
    picked(found["by_class"]["cyst"], dice_mean=2 / 3, specificity=8 / 10, false_alarm_rate=0, lesion_precision=1 / 2)
    picked(found["by_class"]["tumour"], dice_mean=1 / 2, miss_rate=1 / 2, lesion_recall=1 / 2, precision=1)


def test_an_image_goes_by_its_largest_lesion_and_a_lesion_by_its_own_size():
    truth, predicted = "1" * 20 + ".1" + "." * 78, "1" * 20 + "." * 75 + "11111"
    sizes = figures((truth, predicted))["by_size"]
    assert list(sizes) == ["small", "medium", "large"]
    picked(sizes["large"], images=1, dice_mean=40 / 46, lesions=1, lesion_f1=1)
    picked(sizes["small"], images=0, dice_mean=None, lesions=1, lesion_recall=0)
    picked(sizes["medium"], lesions=0, false_lesions=1, lesion_precision=0, lesion_recall=None)


@given(st.lists(st.tuples(*[st.text(".12", min_size=3, max_size=3)] * 2), min_size=1, max_size=3))
def test_nothing_is_ever_nan(pairs):
    assert json.loads(json.dumps(figures(*pairs, classes=("a", "b")), allow_nan=False))["images"] == len(pairs)


def test_intervals_have_the_textbook_width_and_copies_do_not_narrow_them():
    pairs = [("11", "11"), ("11", "..")] * 50
    found = figures(*pairs)["intervals"]["dice_mean"]
    assert found == pytest.approx([0.5 - 1.96 * 0.05, 0.5 + 1.96 * 0.05], abs=0.012)
    assert figures(*pairs * 4, groups=[str(n) for n in range(100)] * 4)["intervals"]["dice_mean"] == found


def test_a_figure_from_one_group_has_no_interval():
    found = figures(*PAIRS, groups=["a", "b", "c", "c"])["intervals"]
    assert found["false_alarm_rate"] is None and found["dice_mean"] == [0, 0.5]


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(st.integers(0, 1000), st.sampled_from([(0.3, 0.3), (0.7, 0.23), (0.11, 0.9)]))
def test_every_class_agrees_with_monai(seed, spacing):
    random = np.random.default_rng(seed)
    maps = [cv2.resize(random.random((4, 5, 3)), (90, 60)).argmax(axis=2).astype(np.uint8) for _ in range(2)]
    scores = score_image(*map(Outlines.from_class_map, maps), 2, spacing).by_class
    truth, predicted = (torch.from_numpy(np.stack([one == 1, one == 2]))[None].float() for one in maps)
    both = {"y_pred": predicted, "y": truth, "include_background": True}
    expected = {
        "iou": compute_iou(**both),
        "hd95_px": compute_hausdorff_distance(**both, percentile=95),
        "hd95_mm": compute_hausdorff_distance(**both, percentile=95, spacing=spacing),
        "surface_dice_px": compute_surface_dice(**both, class_thresholds=[2, 2]),
        "surface_dice_mm": compute_surface_dice(**both, class_thresholds=[1, 1], spacing=spacing),
    }
    for name, values in expected.items():
        assert [getattr(score, name) for score in scores] == pytest.approx(values[0].tolist(), rel=1e-4), name
    counts = get_confusion_matrix(**both)[0]
    for score, matrix in zip(scores, counts, strict=True):
        names = ("accuracy", "sensitivity", "specificity", "precision")
        monai_figures = [compute_confusion_matrix_metric(name, matrix).item() for name in names]
        assert ratios(terms_of([score], names))[0] == pytest.approx(monai_figures)


def test_the_benchmarks_two_sides_do_the_same_work():
    masks = [phantom(np.random.default_rng(seed), (48, 80))[1].astype(np.uint8) for seed in range(6)]
    pairs = [(mask, np.roll(mask, 3, axis=1)) for mask in masks if mask.any()]
    assert with_mfseg(pairs) == pytest.approx(with_monai(pairs), rel=1e-4)


def with_ignored(row):
    """`x` marks an ignored pixel."""
    ignored = Outline.around(np.array([[mark == "x" for mark in row]]))
    return Outlines((1, len(row)), drawn(row.replace("x", ".")).lesions, ignored)


@pytest.mark.parametrize("predicted", ["..11......1.", "111111....1.", ".111..111.1."])
def test_what_is_predicted_on_ignored_pixels_changes_no_score(predicted):
    truth = with_ignored("xx11xxxxx...")
    assert tally(truth, drawn(predicted)) == Tally(2, 3, 2, true_lesions=1, predicted_lesions=2, matched_lesions=1)
    score = score_image(truth, drawn(predicted)).whole
    assert (score.dice, score.pixels, score.shared_background, score.diameter_error_px) == (0.8, 5, 2, 0)
    assert (score.hd95_px, score.surface_dice_px) == (pytest.approx(np.percentile([0, 0, 7], 95)), 0.8)


def test_an_outline_wholly_on_ignored_pixels_is_no_false_alarm():
    tallies = [tally(with_ignored("xxxx...."), drawn(predicted)) for predicted in (".11.....", "...11...")]
    assert [one.predicted_pixels for one in tallies] == [0, 1]
    assert summarise(tallies)["false_alarm_rate"] == 0.5
