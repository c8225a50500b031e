import cv2
import numpy as np
import pytest
import torch
from hypothesis import example, given
from hypothesis import strategies as st
from scipy import ndimage
from torch.nn import functional as F

from mfseg.geometry import Placement, fit
from mfseg.inference.decoding import decode
from mfseg.outlines import Outlines
from mfseg.storage.models import Decoding

SIDES = st.tuples(st.integers(5, 300), st.integers(5, 300))


def whole(*shape):
    return Placement(shape, slice(0, shape[0]), slice(0, shape[1]))


@given(st.tuples(st.integers(40, 900), st.integers(40, 900)))
def test_fitting_shifts_nothing(shape):
    ramps = np.meshgrid(*((np.arange(side) + 0.5) / side * 255 for side in shape), indexing="ij")
    pixels, _ = fit(np.dstack([*ramps, ramps[0]]).round().astype(np.uint8), 32)
    expected = (np.arange(32) + 0.5) / 32 * 255
    np.testing.assert_allclose(pixels[:, 5, 0], expected, atol=1.6)
    np.testing.assert_allclose(pixels[5, :, 1], expected, atol=1.6)


def test_fine_texture_is_averaged_and_not_sampled():
    image = np.random.default_rng(0).integers(0, 256, (1000, 1500, 3), np.uint8)
    assert fit(image, 64)[0].std() < 2 * cv2.resize(image, (64, 64), interpolation=cv2.INTER_AREA).std()


@example((3000, 40), 0)
@given(SIDES, st.integers(0, 1000))
def test_lesions_are_the_enlarged_logits_cut_at_zero(shape, seed):
    logits = np.random.default_rng(seed).normal(-1, 1, (1, 12, 16)).astype(np.float32)
    large = F.interpolate(torch.from_numpy(logits)[None], shape, mode="bilinear")[0, 0].numpy()
    clear = np.abs(large) > 1e-3
    assert np.array_equal(decode({"logits": logits}, whole(*shape), Decoding(0.5)).class_map()[clear], large[clear] > 0)


@given(SIDES, st.integers(0, 1000))
def test_labels_are_sampled_at_pixel_centres(shape, seed):
    classes = (
        np.random.default_rng(seed).integers(0, 3, (5, 5), np.uint8).repeat(60, 0).repeat(60, 1)[: shape[0], : shape[1]]
    )
    expected = F.interpolate(torch.from_numpy(classes.copy())[None, None], (32, 32), mode="nearest-exact")[0, 0]
    assert np.array_equal(whole(*shape).shrink(Outlines.from_class_map(classes), 32).class_map(), expected)


def test_a_window_goes_there_and_back():
    placement, mask = Placement((90, 120), slice(10, 74), slice(40, 104)), np.zeros((90, 120), np.uint8)
    mask[10:30, 80:104] = 1
    small = placement.shrink(Outlines.from_class_map(mask), 64).class_map()
    assert np.array_equal(decode({"logits": small[None] - np.float32(0.5)}, placement, Decoding(0.5)).class_map(), mask)


def test_a_lesion_scores_its_peak_and_weak_ones_go():
    logits = np.full((1, 8, 8), -4, np.float32)
    logits[0, 1, 1], logits[0, 5, 4:7] = 1, (1, 3, 1)
    scores = {
        cut: [one.score for one in decode({"logits": logits}, whole(64, 64), Decoding(cut)).lesions]
        for cut in (0.5, 0.9)
    }
    assert scores == {0.5: pytest.approx([0.9526, 0.7311], abs=1e-4), 0.9: pytest.approx([0.9526], abs=1e-4)}


def test_the_stronger_class_takes_a_pixel():
    logits = np.array([[[3, 3, 1, -1, -1]], [[-1, 2, 2, 2, -1]]], np.float32)
    assert decode({"logits": logits}, whole(1, 5), Decoding(0.5)).class_map().tolist() == [[1, 1, 2, 2, 0]]


def disc(row, column, radius):
    rows, columns = np.mgrid[:64, :64] + 0.5
    return np.clip(2 * (radius - np.hypot(rows - row, columns - column)), -8, 8).astype(np.float32)


def detections(*found, threshold=0.25, fallback=1):
    """Each is (scores by class, box in cells, mask logits)."""
    scores, boxes, masks = zip(*found, strict=True)
    outputs = {
        "scores": np.array(scores).T,
        "boxes": np.array(boxes).T / 64,
        "coefficients": np.eye(len(found)),
        "prototypes": np.stack(masks),
    }
    outputs = {name: one.astype(np.float32) for name, one in outputs.items()}
    return decode(outputs, whole(256, 256), Decoding(threshold, 0.1, fallback))


def test_a_tight_box_cuts_nothing_off():
    roomy, tight = (
        detections(([0.9], np.add((20, 20, 44, 44), (cut, cut, -cut, -cut)), disc(32, 32, 12))) for cut in (-2, 0.5)
    )
    assert ndimage.binary_erosion(roomy.class_map()).sum() < tight.class_map().sum() <= roomy.class_map().sum()
    assert tight.lesions[0].pixels.shape == roomy.lesions[0].pixels.shape == (96, 96)


def test_a_mask_ends_near_its_box():
    (lesion,) = detections(([0.9], (20, 24, 40, 44), np.full((64, 64), 9))).lesions
    assert 4 * 20 <= lesion.pixels.shape[0] <= 4 * 29 and abs(lesion.top + len(lesion.pixels) / 2 - 4 * 34) <= 1
    assert not lesion.pixels[0, 0]


def test_touching_detections_stay_apart_and_repeats_go():
    found = detections(
        ([0.1, 0.6], (30, 22, 50, 42), disc(32, 40, 10)),
        ([0.9, 0.1], (10, 22, 30, 42), disc(32, 20, 10)),
        ([0.8, 0.1], (11, 22, 31, 42), disc(32, 21, 10)),
        ([0.7, 0.1], (15, 27, 25, 37), disc(32, 20, 5)),
        ([0.2, 0.1], (2, 2, 12, 12), disc(7, 7, 5)),
    )
    assert [(one.label, round(one.score, 2)) for one in found.lesions] == [(1, 0.9), (2, 0.6)]


def test_no_detection_and_one_outside_the_image():
    assert not detections(([0.1], (1, 1, 9, 9), disc(5, 5, 4))).lesions
    assert not detections(([0.9], (90, 90, 99, 99), np.full((64, 64), 9))).lesions


def test_a_detection_is_one_piece():
    (lesion,) = detections(([0.9], (10, 10, 50, 50), np.maximum(disc(24, 24, 10), disc(45, 45, 3)))).lesions
    assert lesion.pixels.shape == (80, 80)


@pytest.mark.parametrize(
    ("threshold", "fallback", "expected"),
    [(0.2, 0.1, [0.6, 0.3]), (0.5, 0.1, [0.6]), (0.7, 0.1, [0.6]), (0.7, 0.65, []), (0.7, 1, [])],
)
def test_only_the_best_lesion_falls_back_and_only_if_none_passes(threshold, fallback, expected):
    def peak(score):
        return np.log(score / (1 - score))

    found = detections(
        ([0.3], (2, 2, 12, 12), disc(7, 7, 5)),
        ([0.6], (30, 22, 50, 42), disc(32, 40, 10)),
        threshold=threshold,
        fallback=fallback,
    )
    assert [one.score for one in found.lesions] == pytest.approx(expected)
    # A connected part's peak is over a half, so there each score is halfway to 1.
    logits = np.full((1, 8, 8), -4, np.float32)
    logits[0, 1, 1], logits[0, 5, 5] = peak(0.65), peak(0.8)
    found = decode({"logits": logits}, whole(256, 256), Decoding((1 + threshold) / 2, 0, (1 + fallback) / 2))
    assert [2 * one.score - 1 for one in found.lesions] == pytest.approx(expected)


@pytest.mark.parametrize(("fallback", "expected"), [(0.5, [0] * 7), (0.3, [0] * 7), (0.2, [0, 1, 1, 0, 0, 0, 0])])
def test_a_low_fallback_outlines_the_best_faint_lesion(fallback, expected):
    # A logit of -1 is a score of 0.27.
    logits = np.array([[[-9, -2, -1, -3, -9, -1.2, -9]]], np.float32)
    found = decode({"logits": logits}, whole(1, 7), Decoding(fallback, fallback=fallback))
    assert found.class_map().tolist() == [expected]
    assert [lesion.score for lesion in found.lesions] == pytest.approx([0.269] * any(expected), abs=1e-3)
