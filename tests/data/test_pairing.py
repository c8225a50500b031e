import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from data.making import box, numbered, pairs_of, save, save_dicom, texture, write
from hypothesis import given
from hypothesis import strategies as st

from mfseg.data import find_dataset
from mfseg.data.annotations.pairing import without_masks
from mfseg.errors import InputError, MfsegError

IDS = (1, 2, 10, 11)


def each(image, *masks):
    return {image.format(n=n): sorted(mask.format(n=n) for mask in masks) for n in IDS}


LAYOUTS = {
    "sibling folders": each("images/{n}.png", "masks/{n}.png"),
    "other suffix": each("image/{n}.jpg", "mask/{n}.PNG"),
    "same folder, other suffix": each("a{n}.jpg", "a{n}.PNG"),
    "word after": each("{n}.jpg", "{n}_Segmentation.png"),
    "word before": each("img_{n}.png", "seg_{n}.png"),
    "word glued on": each("case{n}.png", "case{n}mask.png"),
    "word inside": each("p{n}_img_2.png", "p{n}_mask_2.png"),
    "word inside the mask only": each("scan_a_{n}.png", "scan_a_mask_{n}.png"),
    "unknown word after": each("{n}.png", "{n}_tumor.png"),
    "unknown words before": each("us_{n}.png", "contour_{n}.png"),
    "unknown words after": each("{n}_bmode.png", "{n}_outline.png"),
    "unknown folders": each("초음파/사례 {n} [é].png", "정답/사례 {n} [é].png"),
    "mask files named as images": each("images/image_{n}.png", "masks/image_{n}.png"),
    "images named as masks": each("seg_{n}.png", "seg_{n}_mask.png"),
    "leading zeros and letter case": each("x/IMG{n:04}.png", "gt/img_{n}.png"),
    "dots in names": each("images/1.2.840.{n}.png", "masks/1.2.840.{n}.png"),
    "numbered observer": each("images/{n}_training.tif", "1st_manual/{n}_manual1.gif"),
    "several masks": each("b ({n}).png", "b ({n})_mask.png", "b ({n})_mask_1.png", "b ({n})_mask_2.png"),
    "several numbered masks": each("images/{n}.png", "masks/{n}_1.png", "masks/{n}_2.png"),
    "several lettered masks": each("{n}.png", "{n}_mask_a.png", "{n}_mask_b.png"),
    "an extra mask": each("{n}.png", "{n}_mask.png", "{n}_mask_extra.png"),
    "a folder of masks per image": each("images/{n}.png", "masks/{n}/1.png", "masks/{n}/2.png"),
    "a folder per case": each("case{n}/image.png", "case{n}/mask.png"),
    "a folder per case, unknown words": each("{n}/us.png", "{n}/nodule.png"),
    "a folder per case, numbered masks": each("{n}/{n}.png", "{n}/mask_1.png", "{n}/mask_2.png"),
    "a folder per case, hashed masks": each(
        "c{n}/images/c{n}.png", "c{n}/masks/a3f{n}9c1e.png", "c{n}/masks/7b{n}d2e4.png"
    ),
    "a folder per case and role": each(
        "IMD{n}/IMD{n}_Dermoscopic_Image/IMD{n}.bmp", "IMD{n}/IMD{n}_lesion/IMD{n}_lesion.bmp"
    ),
    "cases inside role folders": each("images/p{n}/0.png", "masks/p{n}/0.png"),
    "class folders": each("benign/images/{n}.png", "benign/masks/{n}.png")
    | each("malignant/images/{n}.png", "malignant/masks/{n}.png"),
    "class folders for images only": each("benign/b{n}.png", "masks/b{n}.png")
    | each("normal/n{n}.png", "masks/n{n}.png"),
    "class folders for masks only": each("images/b{n}.png", "masks/benign/b{n}.png")
    | each("images/m{n}.png", "masks/malignant/m{n}.png"),
    "parts inside roles": each("images/train/{n}.png", "labels/train/{n}.png")
    | each("images/val/{n}.png", "labels/val/{n}.png"),
    "parts in folder names": each("train/{n}.png", "trainannot/{n}.png") | each("test/{n}.png", "testannot/{n}.png"),
    "long folder names": each("S2018_Task1-2_Input/S_{n}.jpg", "S2018_Task1_GroundTruth/S_{n}_segmentation.png"),
    "data set named like masks": each("Polyp-SEG/images/{n}.png", "Polyp-SEG/masks/{n}.png")
    | each("with_GT/b{n}.png", "with_GT/b{n}_mask.png"),
    "nnU-Net": each("imagesTr/case_{n:03}_0000.png", "labelsTr/case_{n:03}.png"),
    "names that start alike": each("a{n}.png", "a{n}_mask.png", "a{n}_mask_1.png")
    | each("a{n}_1.png", "a{n}_1_mask.png"),
    "same numbers, other order": {"1/2/image.png": ["1/2/mask.png"], "2/1/image.png": ["2/1/mask.png"]},
    "one pair": {"image.png": ["mask.png"]},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_need_no_options(tmp_path, layout):
    dataset = find_dataset(write(tmp_path, LAYOUTS[layout]))
    assert pairs_of(dataset) == LAYOUTS[layout]
    assert dataset.problems == []
    assert dataset.class_names == ("lesion",)
    assert len(dataset.images) == dataset.pairs == len(LAYOUTS[layout])


@pytest.mark.parametrize(
    ("pairs", "image", "mask"),
    [
        (each("images/{n}.png", "masks/{n}.png"), "images/3.png", "masks/4.png"),
        (each("images/{n}.png", "masks/{n}_manual1.png"), "images/3.png", "masks/7_manual1.png"),
        (each("a{n}.png", "a{n}_mask.png") | each("a{n}_1.png", "a{n}_1_mask.png"), "b.png", "a1_2_mask.png"),
        (each("p{n}/image.png", "p{n}/mask.png"), "p3/image.png", "p4/mask.png"),
        (each("p{n}/1.png", "p{n}/1_mask.png"), "p3/2.png", "p4/2_mask.png"),
        (
            each("cat/{n}.png", "cat/{n}_mask.png") | each("dog/{n}.png", "dog/{n}_mask.png"),
            "cat/3.png",
            "dog/3_mask.png",
        ),
    ],
)
def test_leftovers_are_reported_and_never_paired_or_taken_as_empty(tmp_path, pairs, image, mask):
    dataset = find_dataset(write(tmp_path, pairs | {image: [], None: [mask]}))
    assert pairs_of(dataset) == pairs
    assert {str(problem) for problem in dataset.problems} == {
        f"{image}: has no mask",
        f"{mask}: is a mask with no image",
    }


def test_hundreds_of_folders_with_the_same_file_names():
    images = [Path(f"set/p{case}/frames/{frame}.png") for case in range(120) for frame in range(2)]
    masks = [Path(f"set/p{case}/masks/{frame}.png") for case in range(121) for frame in range(2)]
    assert without_masks(images + masks) == images + masks[-2:]


def test_flat_drawings_as_images_are_not_taken_for_masks(tmp_path):
    for name in ("a", "a_1", "b"):
        save(tmp_path / f"{name}.jpg", (box()[..., None] * [200, 60, 20]).astype(np.uint8))
    for name in "ab":
        save(tmp_path / f"{name}.PNG", box())
    assert pairs_of(find_dataset(tmp_path)) == {"a.jpg": ["a.PNG"], "b.jpg": ["b.PNG"]}


def test_a_damaged_mask_in_a_folder_of_unknown_name_costs_only_its_case(tmp_path):
    write(tmp_path, each("zz/{n}.png", "aa/{n}.png"))
    (tmp_path / "aa/2.png").write_bytes(b"")
    dataset = find_dataset(tmp_path)
    assert len(dataset.cases) == 3
    assert [(problem.kind, problem.file) for problem in dataset.problems] == [("unreadable", "aa/2.png")]


def test_clutter_is_passed_over_and_nothing_is_written(tmp_path):
    numbered(tmp_path, 2)
    for name in (".DS_Store", "images/._0.png", "masks/Thumbs.db", "notes.txt", "meta.json"):
        (tmp_path / name).write_bytes(b"\0\xff junk")
    (tmp_path / "about.csv").write_text("scanner,year\nA,2020")
    save_dicom(tmp_path / "images/report.dcm", None)
    before = sorted(tmp_path.rglob("*"))
    dataset = find_dataset(tmp_path)
    assert (len(dataset.images), len(dataset.cases), dataset.problems) == (2, 2, [])
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("masks_ann/{n}.png", "masks_bob/{n}.png"),
        ("rater1/{n}.png", "rater2/{n}.png"),
        ("masks/{n}.png", "masks_v2/{n}.png"),
        ("masks/{n}.png", "outlines/{n}.png"),
        ("masks/{n}_rater1.png", "masks/{n}_rater2.png"),
        ("masks/{n}_cyst.png", "masks/{n}_tumour.png"),
    ],
)
def test_two_sets_of_masks_stop_and_the_option_shown_settles_it(tmp_path, first, second):
    write(tmp_path, each("images/{n}.png", first, second))
    with pytest.raises(InputError) as raised:
        find_dataset(tmp_path)
    message = str(raised.value)
    assert first.format(n=1) in message
    assert second.format(n=1) in message
    chosen = find_dataset(tmp_path, masks=message.split("--masks '")[1].split("'")[0])
    assert pairs_of(chosen) in (each("images/{n}.png", first), each("images/{n}.png", second))
    assert chosen.problems == []
    assert pairs_of(find_dataset(tmp_path, mask_values="binary")) == each("images/{n}.png", first, second)


def test_sets_of_masks_can_be_classes(tmp_path):
    write(tmp_path, each("images/{n}.png", "masks/cyst/{n}.png", "masks/tumour/{n}.png"))
    dataset = find_dataset(tmp_path, mask_values="classes")
    assert dataset.class_names == ("cyst", "tumour")
    assert np.array_equal(dataset.outlines(dataset.cases[0]).class_map(), box(left=4) + 2 * box(left=26))


def test_numbered_masks_of_one_lesion_are_opinions_and_not_two_lesions(tmp_path):
    for n in IDS:
        save(tmp_path / f"{n}.png", texture(n))
        save(tmp_path / f"{n}_mask_1.png", box())
        save(tmp_path / f"{n}_mask_2.png", box(top=9))
    with pytest.raises(InputError, match=r"1_mask_1.png and 1_mask_2.png.*--masks"):
        find_dataset(tmp_path)
    assert pairs_of(find_dataset(tmp_path, masks="*_2.png")) == each("{n}.png", "{n}_mask_2.png")


def test_a_stray_copy_of_a_mask_is_not_a_second_lesion(tmp_path):
    save(numbered(tmp_path, 3) / "masks/1 - Copy.png", box())
    dataset = find_dataset(tmp_path)
    assert pairs_of(dataset)["images/1.png"] == ["masks/1.png"]
    assert [problem.file for problem in dataset.problems] == ["masks/1 - Copy.png"]


@pytest.mark.parametrize(
    ("first", "second"),
    [("bmode/{n}.png", "doppler/{n}.png"), ("{n}_bmode.png", "{n}_doppler.png"), ("x/{n}.jpg", "x/{n}.png")],
)
def test_two_sets_of_images_stop_and_the_option_shown_settles_it(tmp_path, first, second):
    write(tmp_path, each(first, "masks/{n}.png") | each(second))
    with pytest.raises(InputError, match="fit more than one image") as raised:
        find_dataset(tmp_path)
    pattern = str(raised.value).split("--images '")[1].split("'")[0]
    assert pairs_of(find_dataset(tmp_path, images=pattern)) == each(first, "masks/{n}.png")


def test_overlays_beside_the_images_are_not_rivals(tmp_path):
    write(tmp_path, each("images/{n}.png", "masks/{n}.png") | each("overlays/{n}.png"))
    assert pairs_of(find_dataset(tmp_path)) == each("images/{n}.png", "masks/{n}.png")


def test_folders_can_be_chosen_by_their_whole_path(tmp_path):
    write(tmp_path, each("size256/{n}.png", "size512/{n}.png"))
    dataset = find_dataset(tmp_path, images=str(tmp_path / "size256"), masks="./size512/")
    assert pairs_of(dataset) == each("size256/{n}.png", "size512/{n}.png")


def test_what_cannot_start_says_why(tmp_path):
    with pytest.raises(InputError, match=r"Looked for .*mask files.*COCO"):
        find_dataset(tmp_path)
    with pytest.raises(InputError, match="no such folder"):
        find_dataset(tmp_path / "absent")
    with pytest.raises(InputError, match="--masks 'gt' fits none"):
        find_dataset(numbered(tmp_path, 1), masks="gt")
    with pytest.raises(MfsegError, match="no data option mask;"):
        find_dataset(tmp_path, mask="masks")


@given(
    st.sets(st.from_regex(r"[b-f]{1,3}[1-9][0-9]?(_[1-9])?", fullmatch=True), min_size=2, max_size=12),
    st.sampled_from([("{}.jpg", "{}_mask.png"), ("img/{}.png", "gt/{}.png"), ("{}/image.png", "{}/label.png")]),
)
def test_without_masks_keeps_exactly_the_images(stems, forms):
    images, masks = ([Path("/seg", form.format(stem)) for stem in sorted(stems)] for form in forms)
    assert without_masks(images + masks) == images


@pytest.mark.parametrize(
    "names",
    [("masks/a.png", "masks/b.png"), ("a.png", "a_1.png", "a_left.png"), ("a.png", "b_mask.png"), ("a.png", "a.jpg")],
)
def test_without_masks_drops_nothing_in_doubt(names):
    paths = [Path("data", name) for name in names]
    assert without_masks(paths) == paths


def test_the_package_needs_no_torch_and_pairing_loads_little_of_it():
    code = (
        "import sys, mfseg.data.annotations.pairing; assert 'mfseg.data.dataset' not in sys.modules;"
        "import mfseg.cli.inspect, mfseg.data.predictions; assert not {'torch', 'monai', 'mlflow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize("copy", ["1 copy 2", "Copy of 1", "backup/1", "old_1"])
def test_an_old_copy_of_a_mask_is_never_merged_into_it(tmp_path, copy):
    save(numbered(tmp_path, 3) / f"masks/{copy}.png", box(30))
    dataset = find_dataset(tmp_path)
    assert pairs_of(dataset) == {f"images/{n}.png": [f"masks/{n}.png"] for n in range(3)}
    assert [problem.file for problem in dataset.problems] == [f"masks/{copy}.png"]


def test_an_old_copy_does_not_stand_in_for_a_missing_mask(tmp_path):
    (numbered(tmp_path, 3) / "masks/1.png").rename(tmp_path / "masks/1_old.png")
    assert list(pairs_of(find_dataset(tmp_path))) == ["images/0.png", "images/2.png"]


def test_the_number_of_a_copy_does_not_lead_to_another_image(tmp_path):
    numbered(tmp_path, 4)
    for copy in (2, 3):
        save(tmp_path / f"masks/1 ({copy}).png", box())
    assert pairs_of(find_dataset(tmp_path)) == {f"images/{n}.png": [f"masks/{n}.png"] for n in range(4)}


@pytest.mark.parametrize(
    "pairs",
    [
        each("images/{n}.png", "masks - Copy/{n}.png"),
        each("images/a{n}.png", "masks/a{n}.png") | each("images/a{n} (1).png", "masks/a{n} (1).png"),
        each("old/{n}.png", "old/{n}_mask.png") | each("young/{n}.png", "young/{n}_mask.png"),
    ],
)
def test_names_that_only_sound_like_copies(tmp_path, pairs):
    assert pairs_of(find_dataset(write(tmp_path, pairs))) == pairs
