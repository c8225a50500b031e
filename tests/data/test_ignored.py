"""Mask values that mean neither lesion nor background."""

import cv2
import numpy as np
import pytest
from data.making import box, disc, save, texture, with_masks

from mfseg.data import find_dataset
from mfseg.errors import InputError

FAR = box(30, 4, 10, 10)


def rim(pixels, width):
    return cv2.dilate(pixels.view(np.uint8), np.ones((2 * width + 1,) * 2, np.uint8)).view(bool) & ~pixels


def maps(dataset):
    outlines = dataset.outlines(dataset.cases[0])
    ignored = np.zeros(outlines.shape, bool)
    if outlines.ignored:
        ignored[outlines.ignored.window] = outlines.ignored.pixels
    return outlines.class_map(), ignored


@pytest.mark.parametrize("width", [1, 3])
@pytest.mark.parametrize(
    ("value", "dtype"), [(255, np.uint8), (99, np.uint8), (255, np.uint16), (65535, np.uint16), (-1, np.int32)]
)
def test_a_rim_of_a_far_value_is_ignored_and_the_lesion_kept(tmp_path, value, dtype, width):
    dataset = with_masks(tmp_path, (disc() + value * rim(disc(), width)).astype(dtype), suffix="tif")
    assert dataset.class_names == ("lesion",)
    assert np.array_equal(maps(dataset), [disc(), rim(disc(), width)])


@pytest.mark.parametrize("options", [{}, {"classes": "a,b"}, {"classes": "1=a,2=b"}, {"classes": "a,b,ignore"}])
def test_a_rim_round_several_classes(tmp_path, options):
    drawn = disc() + 2 * FAR
    dataset = with_masks(tmp_path, (drawn + 255 * rim(drawn > 0, 1)).astype(np.uint8), **options)
    assert len(dataset.class_names) == 2
    assert np.array_equal(maps(dataset), [drawn, rim(drawn > 0, 1)])


@pytest.mark.parametrize(
    ("options", "class_map", "ignored"),
    [
        ({"classes": "255=ignore"}, disc(), FAR),
        ({"classes": "1=cyst,255=Ignore"}, disc(), FAR),
        ({"classes": "255=ignore", "mask_values": "instances"}, disc(), FAR),
        ({"mask_values": "classes"}, disc() + 2 * FAR, FAR & False),
        ({"mask_values": "binary"}, disc() | FAR, FAR & False),
    ],
)
def test_a_patch_of_255_beside_class_numbers_is_not_guessed_at(tmp_path, options, class_map, ignored):
    with pytest.raises(InputError, match="--classes '255=ignore'"):
        with_masks(tmp_path, (disc() + 255 * FAR).astype(np.uint8))
    assert np.array_equal(maps(find_dataset(tmp_path, **options)), [class_map, ignored])


def test_ignored_pixels_are_no_lesion_but_are_in_the_fingerprint(tmp_path):
    save(tmp_path / "a.png", texture(0))
    fingerprints = set()
    for mask, options in [(FAR & False, {}), (FAR, {}), (FAR, {"classes": "255=ignore"})]:
        save(tmp_path / "a_mask.png", mask)
        dataset = find_dataset(tmp_path, **options)
        fingerprints.add(dataset.fingerprint(dataset.cases))
    assert (len(fingerprints), dataset.has_lesion(dataset.cases[0])) == (3, False)
