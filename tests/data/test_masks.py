import pickle
import shutil
from concurrent.futures import ThreadPoolExecutor

import cv2
import nibabel
import numpy as np
import pytest
import tifffile
from data.making import SHAPE, box, disc, names, numbered, save, save_dicom, texture, with_masks
from hypothesis import given
from hypothesis.extra.numpy import arrays
from hypothesis.strategies import sampled_from
from PIL import Image

from mfseg.data import find_dataset
from mfseg.data.masks.small_components import lesions_in
from mfseg.data.masks.values import mask_regions
from mfseg.errors import InputError, MfsegError
from mfseg.outlines import Outline, Outlines

LEFT, MIDDLE, RIGHT = box(left=4), box(left=22), box(left=40)


def painted(pixels, inside, outside=None):
    return np.where(pixels[..., None], inside, outside or [0] * len(inside)).astype(np.uint8)


def with_palette(pixels):
    picture = Image.fromarray(pixels.astype(np.uint8))
    picture.putpalette([0, 0, 0, 128, 0, 0])
    return picture


def labelled(*values, dtype=np.uint8):
    return sum(value * box(left=2 + 12 * place, width=12) for place, value in enumerate(values)).astype(dtype)


def first(dataset):
    return dataset.load(dataset.cases[0])[1]


BINARY = {
    "0/1": box().astype(np.uint8),
    "0/255": box(),
    "1-bit": Image.fromarray(box()),
    "16-bit": box() * np.uint16(65535),
    "white": painted(box(), [255, 255, 255]),
    "red": painted(box(), [255, 0, 0]),
    "red on opaque black": painted(box(), [255, 0, 0, 255], [0, 0, 0, 255]),
    "black in alpha": painted(box(), [0, 0, 0, 255]),
    "white in alpha": painted(box(), [255, 255, 255, 255], [255, 255, 255, 0]),
    "see-through red": painted(box(), [255, 0, 0, 100]),
    "grey and alpha": painted(box(), [255, 255], [0, 255]),
    "palette": with_palette(box()),
}


@pytest.mark.parametrize("masks", [*([mask] for mask in BINARY.values()), list(BINARY.values())], ids=[*BINARY, "mix"])
def test_binary_masks_in_any_encoding_are_the_same(tmp_path, masks):
    dataset = with_masks(tmp_path, *masks)
    assert (dataset.class_names, dataset.problems) == (("lesion",), [])
    for case in dataset.cases:
        assert np.array_equal(dataset.outlines(case).instance_map(), box())


def jpeg(pixels):
    return cv2.imdecode(cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], cv2.IMREAD_UNCHANGED)


@pytest.mark.parametrize("radius", [3, 12])
@pytest.mark.parametrize(
    ("suffix", "soften"),
    [
        ("jpg", lambda pixels: pixels),
        ("jpg", lambda pixels: painted(pixels > 0, [255, 0, 0])),
        ("png", jpeg),
        ("png", lambda pixels: cv2.GaussianBlur(pixels, (0, 0), 0.8)),
        ("png", lambda pixels: cv2.GaussianBlur(pixels * np.uint16(257), (0, 0), 0.8)),
        ("tif", lambda pixels: cv2.GaussianBlur(pixels / np.float32(255), (0, 0), 0.8)),
    ],
)
def test_soft_edges_are_cut_at_half(tmp_path, suffix, soften, radius):
    drawn = disc(radius=radius)
    dataset = with_masks(tmp_path, soften(drawn * np.uint8(255)), soften(disc() * np.uint8(255)), suffix=suffix)
    assert (dataset.class_names, len(first(dataset).lesions), dataset.problems) == (("lesion",), 1, [])
    assert np.count_nonzero(first(dataset).class_map() != drawn) <= 12


@pytest.mark.parametrize("sigma", [2, 5, 10])
def test_a_wide_blur_makes_no_classes(tmp_path, sigma):
    drawn = disc(120, 200, 70, (240, 400))
    save(tmp_path / "a.png", texture(0, drawn.shape))
    save(tmp_path / "a_mask.png", cv2.GaussianBlur(drawn * np.uint8(255), (0, 0), sigma))
    found = first(find_dataset(tmp_path))
    assert [(lesion.label, lesion.area) for lesion in found.lesions] == [(1, pytest.approx(drawn.sum(), rel=0.03))]


def test_classes_survive_jpeg_without_a_rim_of_the_darker_one(tmp_path):
    drawn = disc(column=18) + 2 * disc()
    dataset = with_masks(tmp_path, np.array([0, 128, 255], np.uint8)[drawn], suffix="jpg")
    assert dataset.class_names == ("class 128", "class 255")
    assert len(first(dataset).lesions) == 2
    assert np.count_nonzero(first(dataset).class_map() != drawn) <= 8


def test_holes_pieces_and_empty_masks_are_kept_as_drawn(tmp_path):
    ring = disc() & ~disc(radius=5)
    dataset = with_masks(tmp_path, ring | LEFT, np.zeros(SHAPE, bool))
    assert sorted(lesion.area for lesion in first(dataset).lesions) == sorted([LEFT.sum(), ring.sum()])
    assert np.array_equal(first(dataset).class_map(), ring | LEFT)
    assert not dataset.outlines(dataset.cases[1]).lesions


def test_a_crumb_goes_with_the_lesion_beside_it_and_a_far_one_does_not(tmp_path):
    near, far = box(21, 55, 1, 1), box(40, 3, 1, 1)
    outlines = first(with_masks(tmp_path, box() | near | far))
    assert [lesion.area for lesion in outlines.lesions] == [12 * 18 + 1, 1]
    assert np.array_equal(outlines.class_map(), box() | near | far)


def test_touching_lesions_in_files_of_their_own_stay_apart(tmp_path):
    save(tmp_path / "a.png", texture(0))
    save(tmp_path / "a_mask.png", LEFT)
    save(tmp_path / "a_mask_1.png", MIDDLE)
    assert np.array_equal(first(find_dataset(tmp_path)).instance_map(), LEFT + 2 * MIDDLE)


@pytest.mark.parametrize(
    ("masks", "options"),
    [
        ([labelled(1, 2, 300, dtype=np.uint16)], {}),
        ([labelled(1, 2, 3, dtype=np.uint16)], {}),
        ([labelled(1, 2, 3), labelled(1, 2, 3, 4, 5, 6)], {}),
        ([labelled(1, 2, 3)], {"mask_values": "instances"}),
    ],
)
def test_instance_labels_are_lesions_of_one_class(tmp_path, masks, options):
    dataset = with_masks(tmp_path, *masks, **options)
    assert dataset.class_names == ("lesion",)
    assert np.array_equal(first(dataset).instance_map(), labelled(1, 2, 3))


@pytest.mark.parametrize(
    ("masks", "options", "class_names", "expected"),
    [
        ([labelled(2, 1), labelled(2)], {}, ("class 1", "class 2"), labelled(2, 1)),
        ([labelled(2), labelled(1)], {}, ("class 1", "class 2"), labelled(2)),
        ([labelled(255, 128)], {}, ("class 128", "class 255"), labelled(2, 1)),
        (
            [painted(LEFT, [255, 0, 0]) + painted(MIDDLE, [0, 255, 0])],
            {},
            ("class #00ff00", "class #ff0000"),
            2 * LEFT + MIDDLE,
        ),
        ([labelled(2)], {"classes": "cyst, tumour"}, ("cyst", "tumour"), labelled(2)),
        ([labelled(255, 128)], {"classes": "cyst,tumour"}, ("cyst", "tumour"), labelled(2, 1)),
        ([labelled(255, 128, 7)], {"classes": "255=b,128=a"}, ("b", "a"), labelled(1, 2)),
        ([painted(LEFT, [255, 0, 0])], {"classes": "#00ff00=a,#FF0000=b"}, ("a", "b"), 2 * LEFT),
        ([labelled(1, 2)], {"mask_values": "binary"}, ("lesion",), labelled(1, 1)),
        ([box()], {"classes": "polyp"}, ("polyp",), box()),
        ([~box()], {"classes": "0=lesion"}, ("lesion",), box()),
        ([~box()], {"mask_values": "binary"}, ("lesion",), ~box()),
    ],
)
def test_classes(tmp_path, masks, options, class_names, expected):
    dataset = with_masks(tmp_path, *masks, **options)
    assert dataset.class_names == class_names
    assert np.array_equal(first(dataset).class_map(), expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": "a,b"}, "2 names for the mask values 10, 20, 30"),
        ({"classes": "10=a,b"}, "VALUE=NAME"),
        ({"mask_values": "semantic"}, "binary, classes, instances"),
        ({"mask_values": "binary", "classes": "a,b"}, "one name"),
    ],
)
def test_options_that_do_not_fit_are_refused(tmp_path, options, message):
    with pytest.raises(MfsegError, match=message):
        with_masks(tmp_path, labelled(10, 20, 30), **options)


@pytest.mark.parametrize(
    ("masks", "class_count", "remark"),
    [
        ([labelled(1, 2), labelled(1, 2)], 2, "--mask-values instances"),
        ([labelled(255, 77), *[box()] * 10], 1, "masks/00.png: has the value 77"),
        ([cv2.GaussianBlur(texture(0), (0, 0), 4) + 90, box()], 1, "masks/00.png: has many shades"),
        ([texture(0), box()], 1, "masks/00.png: has many shades"),
    ],
)
def test_doubtful_values_are_reported(tmp_path, masks, class_count, remark):
    dataset = with_masks(tmp_path, *masks)
    assert len(dataset.class_names) == class_count
    assert [(problem.kind, remark in str(problem)) for problem in dataset.problems] == [("odd_values", True)]


def test_values_that_may_only_count_lesions_are_not_taken_for_classes(tmp_path):
    with pytest.raises(InputError, match=r"--mask-values instances.*--mask-values classes"):
        with_masks(tmp_path, LEFT + np.uint8(2) * RIGHT, labelled(1))
    assert np.array_equal(first(find_dataset(tmp_path, mask_values="instances")).instance_map(), LEFT + 2 * RIGHT)
    nested = disc().astype(np.uint8) + disc(radius=4)
    assert np.array_equal(first(with_masks(tmp_path, nested, labelled(1))).class_map(), nested)


def test_an_image_whose_mask_has_a_value_of_unknown_meaning_is_left_out(tmp_path):
    dataset = with_masks(tmp_path / "stray", labelled(255, 77), labelled(128), *[box()] * 9)
    assert names(dataset.cases) == [f"images/{number:02}.png" for number in range(1, 11)]
    assert np.array_equal(first(dataset).class_map(), labelled(1))
    assert len(find_dataset(tmp_path / "stray", mask_values="binary").cases) == 11
    (tmp_path / "named").mkdir()
    (tmp_path / "named/class_names.txt").write_text("_background_\ncyst\ntumour\n")
    assert names(with_masks(tmp_path / "named", labelled(1, 3), labelled(2, 1)).cases) == ["images/01.png"]


def test_a_jpeg_of_zeros_and_ones_is_refused(tmp_path):
    with pytest.raises(InputError, match="save as PNG"):
        with_masks(tmp_path, disc().astype(np.uint8), suffix="jpg")


def test_a_mask_at_another_scale_is_resized_and_reported(tmp_path):
    dataset = with_masks(tmp_path, np.kron(box(), np.ones((3, 3), bool)), box()[::2, ::2])
    assert all(np.array_equal(dataset.outlines(case).class_map(), box()) for case in dataset.cases)
    assert "240 x 144 and its image is 80 x 48; resized" in str(dataset.problems[0])


@pytest.mark.parametrize(
    ("mask", "size"), [(box().T, "48 x 80"), (box()[:, :70], "70 x 48"), (box()[1:, 1:], "79 x 47")]
)
def test_a_mask_of_another_shape_is_refused_with_both_sizes(tmp_path, mask, size):
    dataset = with_masks(tmp_path, mask, box())
    assert names(dataset.cases) == ["images/01.png"]
    assert f"masks/00.png: is {size} and its image is 80 x 48" in str(dataset.problems[0])


@pytest.mark.parametrize(("turns", "mask_turns", "remarks"), [(1, 0, 0), (1, 1, 1), (2, 0, 1)])
def test_masks_line_up_with_an_image_that_exif_turns(tmp_path, turns, mask_turns, remarks):
    exif = Image.Exif()
    exif[0x0112] = {1: 6, 2: 3}[turns]
    save(tmp_path / "a.jpg", np.rot90(box(), turns), exif=exif, quality=95)
    save(tmp_path / "a_mask.png", np.rot90(box(), mask_turns))
    dataset = find_dataset(tmp_path)
    frame, outlines = dataset.load(dataset.cases[0])
    assert np.array_equal(outlines.class_map(), box())
    assert np.array_equal(frame[..., 0] > 127, box())
    assert len(dataset.problems) == remarks


def test_a_one_slice_volume_is_not_transposed(tmp_path):
    save(tmp_path / "a.png", texture(0))
    volume = nibabel.Nifti1Image(box().T[..., None].astype(np.int16), np.diag([-1, -1, 1, 1]))
    nibabel.save(volume, tmp_path / "a-label.nii.gz")
    assert np.array_equal(first(find_dataset(tmp_path)).class_map(), box())


def test_one_bad_file_costs_only_its_own_case(tmp_path):
    numbered(tmp_path, 4)
    (tmp_path / "images/0.png").write_bytes((tmp_path / "images/0.png").read_bytes()[:300])
    (tmp_path / "masks/1_2.png").touch()
    dataset = find_dataset(tmp_path)
    assert names(dataset.cases) == ["images/2.png", "images/3.png"]
    assert [(problem.kind, problem.file) for problem in dataset.problems] == [
        ("unreadable", "images/0.png"),
        ("unreadable", "masks/1_2.png"),
    ]


def test_each_frame_of_a_loop_is_a_case_and_threads_can_load_them(tmp_path):
    masks = [box(left=4 * frame) for frame in range(12)]
    save_dicom(tmp_path / "loop.dcm", [texture(frame) for frame in range(12)])
    tifffile.imwrite(tmp_path / "loop_mask.tif", np.array(masks, np.uint8), photometric="minisblack")
    dataset = pickle.loads(pickle.dumps(find_dataset(tmp_path)))
    assert names(dataset.cases) == [f"loop.dcm#{frame}" for frame in range(12)]
    with ThreadPoolExecutor(4) as pool:
        for number, (frame, outlines) in enumerate(pool.map(dataset.load, dataset.cases)):
            assert np.array_equal(frame[..., 0], texture(number))
            assert np.array_equal(outlines.class_map(), masks[number])


@pytest.mark.parametrize(
    ("masks", "frames"),
    [
        (["masks/loop7/frame_00000.png", "masks/loop7/frame_00002.png"], [0, 2]),
        (["loop7_mask_1.png", "loop7_mask_3.png"], [0, 2]),
    ],
)
def test_only_the_frames_of_a_loop_that_have_a_mask_file_are_cases(tmp_path, masks, frames):
    save_dicom(tmp_path / "loop7.dcm", [texture(frame) for frame in range(3)])
    for mask in masks:
        save(tmp_path / mask, box())
    assert [case.frame for case in find_dataset(tmp_path).cases] == frames


def test_one_mask_for_a_whole_loop_is_refused(tmp_path):
    save_dicom(tmp_path / "loop1.dcm", [texture(frame) for frame in range(3)])
    save(tmp_path / "loop1_mask.png", box())
    with pytest.raises(InputError, match="has 1 frames and its image has 3"):
        find_dataset(tmp_path)


def test_the_fingerprint_follows_content_and_not_place(tmp_path):
    def fingerprint(root):
        dataset = find_dataset(root)
        return dataset.fingerprint(dataset.cases)

    original = fingerprint(numbered(tmp_path / "a", 3))
    moved = shutil.copytree(tmp_path / "a", tmp_path / "b")
    (moved / "images").rename(moved / "scans")
    assert fingerprint(moved) == original
    save(moved / "masks/1.png", box(top=9))
    save(tmp_path / "a/images/1.png", texture("other"))
    assert len({original, fingerprint(moved), fingerprint(tmp_path / "a")}) == 3


@given(arrays(np.uint16, (7, 11), elements=sampled_from([0, 0, 1, 2, 300])))
def test_regions_and_lesions_lose_no_pixel(values):
    rebuilt = np.zeros_like(values)
    for region in mask_regions(values, None):
        lesions = lesions_in(Outline(region.top, region.left, region.pixels()))
        rebuilt += Outlines(values.shape, lesions).class_map() * np.uint16(region.value)
    assert np.array_equal(rebuilt, values)


@pytest.mark.parametrize("suffix", ["png", "gif", "bmp", "tif"])
def test_a_palette_that_lists_white_first(tmp_path, suffix):
    mask = Image.fromarray((~box()).astype(np.uint8), "P")
    mask.putpalette([255, 255, 255, 0, 0, 0])
    dataset = with_masks(tmp_path, mask, suffix=suffix)
    assert np.array_equal(dataset.outlines(dataset.cases[0]).class_map(), box())


def test_a_wholly_transparent_mask_is_empty(tmp_path):
    dataset = with_masks(tmp_path, np.full((48, 80, 4), (255, 255, 255, 0), np.uint8))
    assert not dataset.has_lesion(dataset.cases[0])


@pytest.mark.parametrize(("lesion", "rest"), [((253, 231, 36), (68, 1, 84)), ((255, 0, 0), (255, 255, 255))])
def test_a_backdrop_of_another_colour_is_background(tmp_path, lesion, rest):
    drawn = [box(), box() & False]
    dataset = with_masks(tmp_path, *(np.where(one[..., None], lesion, rest).astype(np.uint8) for one in drawn))
    assert (dataset.class_names, [problem.kind for problem in dataset.problems]) == (("lesion",), ["note"])
    assert np.array_equal([dataset.outlines(case).class_map() for case in dataset.cases], drawn)


def test_masks_that_look_inverted_are_not_guessed_at(tmp_path):
    with pytest.raises(MfsegError, match="--classes 0=lesion"):
        with_masks(tmp_path, ~box(), ~LEFT)


@pytest.mark.parametrize("levels", [(128, 255), (255, 128), (127, 254)])
@pytest.mark.parametrize("thin", [box(30, 4, 1, 30), box(12, 55, 1, 2), box(20, 55, 1, 3)], ids=["line", "in", "on"])
def test_a_thin_class_is_not_taken_for_a_soft_edge(tmp_path, levels, thin):
    drawn = np.select([thin, box()], levels).astype(np.uint8)
    assert np.array_equal(np.array([0, *sorted(levels)])[first(with_masks(tmp_path, drawn)).class_map()], drawn)


def test_a_few_pixels_just_off_black_or_white_make_no_class(tmp_path):
    noisy = np.select([box(12, 55, 1, 2), box(), box(30, 4, 1, 2)], [254, 255, 1]).astype(np.uint8)
    assert np.array_equal(first(with_masks(tmp_path, noisy)).class_map(), box())


@pytest.mark.parametrize("radius", [5, 24])
def test_the_few_shades_of_a_halved_mask_are_a_soft_edge(tmp_path, radius):
    halved = cv2.resize(disc(40, 110, radius, (96, 160)) * np.uint8(255), SHAPE[::-1], interpolation=cv2.INTER_AREA)
    assert np.array_equal(first(with_masks(tmp_path, halved)).class_map(), halved > 127)
