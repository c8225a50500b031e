"""Testing the reading of a data set against its pixels."""

import cv2
import nibabel
import numpy as np
import pytest
import tifffile
from data.making import names, save, save_dicom, spotted, texture

from mfseg.data import find_dataset
from mfseg.errors import InputError, MfsegError

TURNS = {
    "flip-up-down": np.flipud,
    "flip-left-right": np.fliplr,
    "rotate-180": lambda mask: np.rot90(mask, 2),
    "transpose": np.transpose,
    "transverse": lambda mask: np.rot90(mask, 2).T,
    # Stored anticlockwise, so a clockwise turn puts it right.
    "rotate-90": np.rot90,
    "rotate-270": lambda mask: np.rot90(mask, -1),
}


def write(root, stored=lambda number, masks: masks[number], count=12, shape=(96, 96)):
    """Write `count` images, each with the mask that `stored` gives, and return their true masks."""
    images, masks = zip(*(spotted(number, shape) for number in range(count)), strict=True)
    for number, image in enumerate(images):
        save(root / f"images/{number}.png", image)
        save(root / f"masks/{number}.png", stored(number, masks))
    return dict(enumerate(masks))


def assert_reads_as(dataset, masks, kinds=()):
    found = {int(case.image.stem): dataset.outlines(case).class_map() for case in dataset.cases}
    assert sorted(found) == sorted(masks)
    assert [number for number in masks if not np.array_equal(found[number], masks[number])] == []
    assert [problem.kind for problem in dataset.problems] == list(kinds)


def without(masks, *numbers):
    return {number: mask for number, mask in masks.items() if number not in numbers}


def line_round(mask, width=2):
    return mask & (cv2.distanceTransform(mask.view(np.uint8), cv2.DIST_C, 3) <= width)


@pytest.mark.parametrize("count", [1, 2, 5, 70])
def test_sound_masks_are_left_alone(tmp_path, count):
    masks = write(tmp_path, count=count)
    assert_reads_as(find_dataset(tmp_path), masks)


@pytest.mark.parametrize("turn", TURNS)
def test_masks_that_are_all_turned_are_turned_back(tmp_path, turn):
    masks = write(tmp_path, lambda number, masks: TURNS[turn](masks[number]), count=6)
    assert_reads_as(dataset := find_dataset(tmp_path), masks, ["corrected"])
    assert turn in dataset.problems[0].cause
    assert_reads_as(find_dataset(tmp_path, turn_masks=turn), masks)
    as_stored = {number: TURNS[turn](mask) for number, mask in masks.items()}
    assert_reads_as(find_dataset(tmp_path, skip_checks="orientation"), as_stored)


def test_oblong_masks_on_their_side_need_the_option_and_a_wrong_one_is_refused(tmp_path):
    masks = write(tmp_path, lambda number, masks: masks[number].T, count=6, shape=(72, 96))
    with pytest.raises(InputError, match="--turn-masks transpose"):
        find_dataset(tmp_path)
    with pytest.raises(InputError, match="fit their images better after a flip"):
        find_dataset(tmp_path, turn_masks="rotate-90")
    assert_reads_as(find_dataset(tmp_path, turn_masks="transpose"), masks)


def test_only_the_format_that_stores_its_rows_upward_is_turned(tmp_path):
    masks = write(tmp_path)
    for number in range(0, 12, 2):
        (tmp_path / f"masks/{number}.png").unlink()
        volume = nibabel.Nifti1Image(masks[number][::-1].T.astype(np.uint8), None)
        nibabel.save(volume, tmp_path / f"masks/{number}.nii")
    assert_reads_as(find_dataset(tmp_path), masks, ["corrected"])


@pytest.mark.parametrize("flipped", [range(0, 12, 3), range(6), range(2, 12)], ids=["a third", "half", "most"])
def test_a_mix_of_turned_and_upright_masks_is_refused(tmp_path, flipped):
    write(tmp_path, lambda number, masks: masks[number][:: -1 if number in flipped else 1])
    with pytest.raises(InputError, match=r"flip-up-down.*--skip-checks orientation"):
        find_dataset(tmp_path)


def test_one_turned_mask_is_left_out(tmp_path):
    masks = write(tmp_path, lambda number, masks: masks[number][:: -1 if number == 4 else 1])
    assert_reads_as(find_dataset(tmp_path), without(masks, 4), ["misfit"])


@pytest.mark.parametrize(
    ("order", "message"),
    [
        ([*range(1, 12), 0], "off by 1: masks/(\\d+).png is paired with images/\\1.png"),
        ([10, 11, *range(10)], "off by 2"),
        ([*range(15), *range(16, 24), 15], "off by 1"),
        (list(map(int, sorted(map(str, range(12))))), "--annotations"),
        (np.random.default_rng(0).permutation(6), "--annotations"),
        (np.random.default_rng(0).permutation(150), "fit other images"),
    ],
)
def test_masks_paired_with_other_images_are_refused(tmp_path, order, message):
    write(tmp_path, lambda number, masks: masks[order[number]], len(order))
    with pytest.raises(InputError, match=message):
        find_dataset(tmp_path)
    assert len(find_dataset(tmp_path, skip_checks="all").cases) == len(order)


def test_two_swapped_masks_are_left_out(tmp_path):
    masks = write(tmp_path, lambda number, masks: masks[{2: 9, 9: 2}.get(number, number)])
    assert_reads_as(dataset := find_dataset(tmp_path), without(masks, 2, 9), ["misfit"] * 2)
    assert any(str(problem).startswith("masks/2.png: fits images/9.png") for problem in dataset.problems)


@pytest.mark.parametrize(
    ("inverted", "options"), [(1, {}), (6, {}), (9, {}), (10, {"classes": "0=lesion"}), (3, {"mask_values": "binary"})]
)
def test_some_inverted_masks_are_put_right(tmp_path, inverted, options):
    masks = write(tmp_path, lambda number, masks: masks[number] ^ (number < inverted))
    assert_reads_as(find_dataset(tmp_path, **options), masks, ["corrected"])


def test_a_lesion_that_really_surrounds_healthy_tissue_is_kept(tmp_path):
    masks = write(tmp_path, lambda number, masks: masks[number] ^ (number == 3))
    save(tmp_path / "images/3.png", 255 - spotted(3)[0])
    assert_reads_as(find_dataset(tmp_path), masks | {3: ~masks[3]})


def test_one_wholly_white_mask_is_left_out(tmp_path):
    masks = write(tmp_path, lambda number, masks: masks[number] | (number == 3))
    assert_reads_as(find_dataset(tmp_path), without(masks, 3), ["misfit"])


@pytest.mark.parametrize(("hollow", "width"), [(12, 1), (12, 2), (2, 1)])
def test_outlines_are_filled(tmp_path, hollow, width):
    masks = write(tmp_path, lambda n, masks: line_round(masks[n], width) if n < hollow else masks[n], shape=(160, 200))
    assert_reads_as(find_dataset(tmp_path), masks, ["corrected"])
    kept = find_dataset(tmp_path, skip_checks="outlines")
    assert np.array_equal(kept.outlines(kept.cases[0]).class_map(), line_round(masks[0], width))


def test_an_outline_is_closed_by_the_edge_or_over_a_gap_but_an_open_one_is_left_out(tmp_path):
    masks = write(tmp_path, lambda number, masks: line_round(masks[number]), count=6, shape=(160, 200))
    for number, rows in ((0, 2), (1, 14)):
        line, middle = line_round(masks[number]), int(np.nonzero(masks[number])[0].mean())
        line[middle : middle + rows] = False
        save(tmp_path / f"masks/{number}.png", line)
    cut = int(np.nonzero(masks[2])[1].mean())
    save(tmp_path / "images/2.png", spotted(2, (160, 200))[0][:, :cut])
    save(tmp_path / "masks/2.png", line_round(masks[2])[:, :cut])
    dataset = find_dataset(tmp_path)
    assert "images/1.png" not in names(dataset.cases)
    assert np.count_nonzero(dataset.outlines(dataset.cases[0]).class_map() != masks[0]) < 10
    assert np.array_equal(dataset.outlines(dataset.cases[1]).class_map(), masks[2][:, :cut])


@pytest.mark.parametrize("drawn", [np.eye(96, k=20, dtype=bool), np.indices((96, 96)).prod(axis=0) % 3 == 1])
def test_a_vessel_across_the_picture_and_a_crowd_of_specks_are_not_filled(tmp_path, drawn):
    write(tmp_path, lambda number, masks: drawn, count=2)
    assert_reads_as(find_dataset(tmp_path), {0: drawn, 1: drawn})


def test_a_net_of_lines_and_a_wall_round_another_class_are_not_filled(tmp_path):
    net = np.zeros((96, 96), bool)
    net[8:89:16, 8:89], net[8:89, 8:89:16] = True, True
    write(tmp_path / "net", lambda number, masks: net, count=2)
    assert_reads_as(find_dataset(tmp_path / "net"), {0: net, 1: net})
    masks = write(tmp_path / "wall", lambda number, masks: masks[number].view(np.uint8) + line_round(masks[number]), 2)
    walled = {number: mask.view(np.uint8) + line_round(mask) for number, mask in masks.items()}
    assert_reads_as(find_dataset(tmp_path / "wall", classes="lumen,wall"), walled)


@pytest.mark.parametrize("name", ["3_old.png", "3 - Copy.png", "3 - Kopie (2).png", "3.bak.png", "3_backup2.png"])
def test_a_stale_mask_is_listed_and_not_merged(tmp_path, name):
    masks = write(tmp_path)
    save(tmp_path / "masks" / name, stale := np.roll(masks[3], 48, axis=1))
    assert_reads_as(dataset := find_dataset(tmp_path), masks, ["unpaired"])
    assert dataset.problems[0].file == f"masks/{name}"
    assert_reads_as(find_dataset(tmp_path, skip_checks="versions"), masks | {3: masks[3] | stale})


@pytest.mark.parametrize("shift", [2, 48], ids=["overlapping", "elsewhere"])
@pytest.mark.parametrize("name", ["3_new.png", "3_v2.png", "3 (1).png", "3_corrected.png"])
def test_an_image_with_two_versions_of_its_mask_is_left_out(tmp_path, name, shift):
    masks = write(tmp_path)
    save(tmp_path / "masks" / name, np.roll(masks[3], shift, axis=1))
    assert_reads_as(find_dataset(tmp_path), without(masks, 3), ["misfit"])


@pytest.mark.parametrize("name", ["3_jb.png", "3_20240131.png"])
def test_the_pixels_decide_on_a_further_mask_with_an_unknown_word(tmp_path, name):
    masks = write(tmp_path)
    save(tmp_path / "masks" / name, further := np.roll(masks[3], 48, axis=1))
    assert_reads_as(find_dataset(tmp_path), without(masks, 3), ["misfit"])
    save(tmp_path / "images/3.png", np.minimum(image := spotted(3)[0], np.roll(image, 48, axis=1)))
    assert_reads_as(find_dataset(tmp_path), masks | {3: masks[3] | further})


@pytest.mark.parametrize(("first", "options"), [(0, {}), (1, {}), (1, {"first_frame": "1"})])
def test_the_pixels_decide_whether_frames_count_from_0_or_1(tmp_path, first, options):
    images, masks = zip(*map(spotted, range(8)), strict=True)
    save_dicom(tmp_path / "loop.dcm", images)
    for frame in (2, 5):
        save(tmp_path / f"masks/loop/{frame + first}.png", masks[frame])
    dataset = find_dataset(tmp_path, **options)
    assert (names(dataset.cases), dataset.problems) == (["loop.dcm#2", "loop.dcm#5"], [])


def test_empty_frames_of_a_stack_can_be_taken_as_unlabelled(tmp_path):
    images, masks = zip(*map(spotted, range(4)), strict=True)
    save_dicom(tmp_path / "loop.dcm", images)
    stack = np.array([mask & (frame == 2) for frame, mask in enumerate(masks)], np.uint8)
    tifffile.imwrite(tmp_path / "loop_mask.tif", stack, photometric="minisblack")
    assert len(find_dataset(tmp_path).cases) == 4
    assert names(find_dataset(tmp_path, empty_frames="unlabelled").cases) == ["loop.dcm#2"]


@pytest.mark.parametrize(
    ("visible", "outlined", "options", "used"),
    [
        (range(12), [1, 5, 9], {}, [1, 5, 9]),
        (range(12), [0, 1, 2], {}, [0, 1, 2]),
        (range(3, 7), [5], {}, [5]),
        (range(3, 7), range(3, 7), {}, range(12)),
        ([5], [5], {}, range(12)),
        (range(12), [1, 5, 9], {"empty_frames": "healthy"}, range(12)),
    ],
)
def test_empty_frames_that_show_the_lesion_are_not_taken_for_healthy(tmp_path, visible, outlined, options, used):
    lesions = [np.roll(spotted(0)[1], frame // 2, axis=0) for frame in range(12)]
    speckle = np.random.default_rng(0).uniform(0.7, 1, (12, 96, 96))
    frames = [texture(0, (96, 96)) * speckle[n] * (1 - 0.6 * lesions[n] * (n in visible)) for n in range(12)]
    save_dicom(tmp_path / "loop.dcm", [frame.astype(np.uint8) for frame in frames])
    stack = np.array([lesion & (n in outlined) for n, lesion in enumerate(lesions)], np.uint8)
    tifffile.imwrite(tmp_path / "loop_mask.tif", stack, photometric="minisblack")
    dataset = find_dataset(tmp_path, **options)
    assert [case.frame for case in dataset.cases] == list(used)
    assert any(problem.left_out for problem in dataset.problems) == (len(used) < 12)


def test_one_ring_among_filled_instances_is_not_filled(tmp_path):
    drawn = line_round(spotted(0)[1]) * np.uint8(3)
    drawn[:3, :3], drawn[-3:, :3] = 1, 2
    write(tmp_path, lambda number, masks: drawn, count=1)
    assert_reads_as(find_dataset(tmp_path, mask_values="instances"), {0: drawn > 0})


def test_a_data_set_with_no_lesion_is_read_and_said_to_have_none(tmp_path):
    masks = write(tmp_path, lambda number, masks: masks[number] & False, count=3)
    assert_reads_as(find_dataset(tmp_path), {number: mask & False for number, mask in masks.items()}, ["no_lesion"])


@pytest.mark.parametrize("option", ["skip_checks", "turn_masks", "first_frame", "empty_frames"])
def test_a_wrong_value_of_an_option_is_refused(tmp_path, option):
    with pytest.raises(MfsegError, match=f"--{option.replace('_', '-')} is 'yes'; it must be"):
        find_dataset(tmp_path, **{option: "yes"})
