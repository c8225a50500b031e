import json

import numpy as np
import pytest
from data.making import SHAPE, box, names, pairs_of, save, texture, write
from hypothesis import given
from hypothesis import strategies as st
from skimage.measure import points_in_poly

from mfseg.data import find_dataset, split
from mfseg.data.annotations.coco import run_length_decoded
from mfseg.data.annotations.polygons import filled
from mfseg.errors import InputError
from mfseg.outlines import Outlines

# The names lead to the wrong masks, so only the list can give this.
CROSSED = {"x/a.png": ["y/b.png"], "x/b.png": ["y/a.png"]}
BOX = [50, 8, 68, 8, 68, 20, 50, 20]


@pytest.mark.parametrize(
    "text",
    [
        "image,mask\nx/a.png,y/b.png\nx/b.png,y/a.png\n",
        "\ufeffImage Path;Mask_File\r\nx\\a.png;y\\b.png\r\n;\r\n\r\nx\\b.png;y\\a.png",
        "Thyroid study, 2024\n\nid\tMASK\tIMAGE\tlabel\n1\ty/b.png\tx/a.png\tbenign\n2\ty/a.png\tx/b.png\tcyst\n",
        'sep=,\nfilename, label\n"C:\\old\\x\\A.PNG", /mnt/old/y/b.png \n./x/b,y/a.png\n',
    ],
)
def test_a_csv_of_paths_as_people_save_it(tmp_path, text):
    (write(tmp_path, CROSSED) / "list.csv").write_bytes(text.encode())
    for dataset in (find_dataset(tmp_path), find_dataset(tmp_path / "list.csv")):
        assert (pairs_of(dataset), dataset.problems) == (CROSSED, [])


def test_bad_rows_are_named_and_the_rest_used(tmp_path):
    write(tmp_path, {"a.png": ["1.png", "2.png"], "b.png": [], "c.png": ["3.png"]})
    rows = ["image,mask", "a.png,1.png", "a.png,2.png", "b.png,", "c.png,3.png", "c.png,gone.png"]
    (tmp_path / "list.csv").write_text("\n".join(rows))
    dataset = find_dataset(tmp_path)
    assert pairs_of(dataset) == {"a.png": ["1.png", "2.png"]}
    assert [str(problem) for problem in dataset.problems[:2]] == [
        "list.csv: row 6: gone.png is missing",
        "b.png: has no mask",
    ]


def test_a_missing_mask_is_not_replaced_by_a_file_of_the_same_name(tmp_path):
    write(tmp_path, {"a.png": ["masks/a.png"], "b.png": []})
    (tmp_path / "list.csv").write_text("image,mask\na.png,masks/a.png\nb.png,masks/b.png")
    assert list(map(str, find_dataset(tmp_path).problems)) == ["list.csv: row 3: masks/b.png is missing"]


def test_a_list_that_cannot_be_read_is_not_passed_over_in_silence(tmp_path):
    (write(tmp_path, CROSSED) / "list.csv").write_bytes("image,mask\nx/é.png,y/b.png".encode("cp1252"))
    with pytest.raises(InputError, match="UTF-8"):
        find_dataset(tmp_path / "list.csv")
    write(tmp_path, {"c.png": ["c_mask.png"]})
    assert any("list.csv: is not UTF-8" in str(problem) for problem in find_dataset(tmp_path).problems)


def test_lists_named_after_splits_are_joined_and_rival_lists_stop(tmp_path):
    write(tmp_path, CROSSED)
    (tmp_path / "train.csv").write_text("image,mask\nx/a.png,y/b.png")
    (tmp_path / "test.csv").write_text("image,mask\nx/b.png,y/a.png")
    assert names(split(find_dataset(tmp_path)).test) == ["x/b.png"]
    (tmp_path / "other.csv").write_text("image,mask\nx/b.png,y/b.png")
    with pytest.raises(InputError, match=r"other.csv.*test.csv.*--annotations"):
        find_dataset(tmp_path)
    assert pairs_of(find_dataset(tmp_path, annotations="other.csv")) == {"x/b.png": ["y/b.png"]}


def test_a_table_of_diagnoses_is_no_list_of_masks(tmp_path):
    write(tmp_path, {"a.png": ["a_mask.png"]})
    (tmp_path / "labels.csv").write_text("image,label\na.png,susp.malignant")
    assert pairs_of(find_dataset(tmp_path)) == {"a.png": ["a_mask.png"]}


def test_a_decathlon_list(tmp_path):
    entries = [{"image": f"./{image}", "label": f"./{masks[0]}"} for image, masks in CROSSED.items()]
    content = {"labels": {"0": "background", "1": "nodule"}, "training": entries, "test": ["./z.png"]}
    (write(tmp_path, CROSSED) / "dataset.json").write_text(json.dumps(content))
    dataset = find_dataset(tmp_path)
    assert (pairs_of(dataset), dataset.class_names) == (CROSSED, ("nodule",))


def test_nnunet_names_its_classes(tmp_path):
    save(tmp_path / "imagesTr/a_0000.png", texture(0))
    save(tmp_path / "imagesTs/b_0000.png", texture(1))
    save(tmp_path / "labelsTr/a.png", box() * np.uint8(2))
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "tumour": 2, "cyst": 1}}))
    dataset = find_dataset(tmp_path)
    assert dataset.class_names == ("cyst", "tumour")
    assert np.array_equal(dataset.outlines(dataset.cases[0]).class_map(), 2 * box())


def coco(path, *images):
    """Each image is a file name followed by its (category, segmentation) pairs."""
    content = {
        "categories": [{"id": 0, "name": "all"}, {"id": 3, "name": "cyst"}, {"id": 7, "name": "tumour"}],
        "images": [{"id": n, "file_name": image[0], "height": 48, "width": 80} for n, image in enumerate(images)],
        "annotations": [
            {"image_id": n, "category_id": category, "segmentation": outline}
            for n, image in enumerate(images)
            for category, outline in image[1:]
        ],
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(content))


def test_coco(tmp_path):
    write(tmp_path, {f"images/{name}.png": [] for name in "abcd"})
    touching = [32, 8, 50, 8, 50, 20, 32, 20]
    runs = {"size": [48, 80], "counts": [48 * 2 + 1, 3, 48 * 78 - 4]}
    coco(tmp_path / "notes/a.json", ("a.png", (7, [BOX]), (7, [touching]), (3, runs)), ("b.png",), ("c.png", (3, [])))
    dataset = find_dataset(tmp_path)
    drawn, empty = map(dataset.outlines, dataset.cases)
    assert (dataset.class_names, len(drawn.lesions), len(empty.lesions)) == (("cyst", "tumour"), 3, 0)
    assert np.array_equal(drawn.class_map(), 2 * box(left=32, width=36) + box(1, 2, 3, 1))
    assert list(map(str, dataset.problems)) == [
        "notes/a.json: an annotation of c.png is unusable: it has a box and no outline",
        "images/d.png: has no mask",
    ]


def test_coco_files_for_each_split_and_rival_ones(tmp_path):
    write(tmp_path, {"train/1.png": [], "val/1.png": []})
    for part in ("train", "val"):
        coco(tmp_path / f"annotations/instances_{part}.json", ("1.png", (3, [BOX])))
    parts = split(find_dataset(tmp_path))
    assert (names(parts.train), names(parts.val)) == (["train/1.png"], ["val/1.png"])
    coco(tmp_path / "second.json", ("val/1.png",))
    with pytest.raises(InputError, match="--annotations"):
        find_dataset(tmp_path)


def test_packed_run_lengths():
    # Worked by hand from the format: 5, then 40 as "X1", 3, then 38 as the change -2, then 10 as the change 7.
    expected = np.repeat([False, True, False, True, False], [5, 40, 3, 38, 10]).reshape((8, 12), order="F")
    assert np.array_equal(Outlines((8, 12), [run_length_decoded("5X13N7", (8, 12))]).class_map(), expected)


def test_yolo(tmp_path):
    write(tmp_path, {f"train/images/{name}.jpg": [] for name in "abcde"})
    outline = " ".join(map(str, (np.reshape(BOX, (-1, 2)) / [80, 48]).ravel()))
    (tmp_path / "train/labels").mkdir()
    for name, text in {"a": f"1 {outline}\n\n", "b": "", "c": "0 0.5 0.5 0.1 0.1", "d": "0 50 8 68 8 68 20"}.items():
        (tmp_path / f"train/labels/{name}.txt").write_text(text)
    (tmp_path / "data.yaml").write_text("names:\n  0: cyst\n  1: tumour\n")
    (tmp_path / "README.txt").write_text("hello")
    dataset = find_dataset(tmp_path)
    drawn, empty = map(dataset.outlines, dataset.cases)
    assert (dataset.class_names, len(empty.lesions)) == (("cyst", "tumour"), 0)
    assert np.array_equal(drawn.class_map(), 2 * box())
    assert [problem.cause[:19] for problem in dataset.problems] == [
        "line 1 is a box and",
        "line 1 is not a cla",
        "has no mask",
    ]


@given(st.integers(0, 10**6), st.integers(3, 9))
def test_polygons_fill_the_pixel_centres_that_scikit_image_finds_inside(seed, corners):
    ring = np.random.default_rng(seed).uniform(-20, 100, (corners, 2))
    centres = np.indices(SHAPE)[::-1].reshape(2, -1).T + 0.5
    outline = filled([ring], SHAPE, 1)
    assert np.array_equal(
        Outlines(SHAPE, [outline] if outline else []).class_map(), points_in_poly(centres, ring).reshape(SHAPE)
    )


def coco_with_ids(root, image_ids, annotation_ids, outline=BOX, **more):
    write(root, {f"{number}.png": [] for number in range(len(image_ids))})
    listed = [{"id": key, "file_name": f"{number}.png"} for number, key in enumerate(image_ids)]
    annotations = [{"image_id": key, "segmentation": [outline], **more} for key in annotation_ids]
    (root / "coco.json").write_text(json.dumps({"images": listed, "annotations": annotations}))
    return find_dataset(root)


@pytest.mark.parametrize(
    ("image_ids", "annotation_ids", "outline", "used"),
    [
        ([3, "4"], [3.0, 4], BOX, ["0.png", "1.png"]),
        ([3, 4], [3, 4], (np.reshape(BOX, (-1, 2)) / [80, 48]).ravel().tolist(), ["0.png", "1.png"]),
        ([3, 4], [3, 104], BOX, ["0.png"]),
        ([3, 3, 4], [3, 3, 4], BOX, ["2.png"]),
    ],
    ids=["ids of other types", "fractions", "an id of no image", "a repeated id"],
)
def test_no_coco_annotation_is_lost(tmp_path, image_ids, annotation_ids, outline, used):
    dataset = coco_with_ids(tmp_path, image_ids, annotation_ids, outline)
    assert names(dataset.cases) == used
    assert all(np.array_equal(dataset.outlines(case).class_map(), box()) for case in dataset.cases)
    assert bool(dataset.problems) == (len(used) < len(image_ids))


def test_a_coco_file_with_scores_has_no_healthy_images_either(tmp_path):
    with pytest.raises(InputError, match=r"1\.png: was outlined by a model"):
        coco_with_ids(tmp_path, [1, 2], [1], score=0.9)


@pytest.mark.parametrize("row", ["images/a{},masks/a{}", "a{},a{}"])
def test_a_list_without_suffixes_is_followed(tmp_path, row):
    pairs = {f"images/a{n}.png": [f"masks/a{(n + 1) % 3}.png"] for n in range(3)}
    rows = [row.format(n, (n + 1) % 3) for n in range(3)]
    (write(tmp_path, pairs) / "list.csv").write_text("\n".join(["image,mask", *rows]))
    assert pairs_of(find_dataset(tmp_path)) == pairs


def test_diagnoses_that_are_numbers_are_not_masks_names(tmp_path):
    pairs = {f"images/{n}.png": [f"masks/{n}.png"] for n in range(5)}
    rows = [f"{n},{grade}" for n, grade in enumerate([1, 0, 3, 4, 4])]
    (write(tmp_path, pairs) / "grades.csv").write_text("\n".join(["image,label", *rows]))
    assert pairs_of(find_dataset(tmp_path)) == pairs


def test_a_list_in_a_subfolder_that_contradicts_the_names_stops(tmp_path):
    (write(tmp_path, CROSSED) / "about").mkdir()
    (tmp_path / "about/list.csv").write_text("image,mask\nx/a.png,y/b.png\nx/b.png,y/a.png")
    with pytest.raises(InputError, match=r"row 2.*--annotations 'about/list.csv'"):
        find_dataset(tmp_path)
    assert pairs_of(find_dataset(tmp_path, annotations="about/list.csv")) == CROSSED


def test_nnunets_ignore_label(tmp_path):
    save(tmp_path / "imagesTr/a_0000.png", texture(0))
    save(tmp_path / "labelsTr/a.png", (box() + 2 * box(30)).astype(np.uint8))
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "tumour": 1, "ignore": 2}}))
    dataset = find_dataset(tmp_path)
    outlines = dataset.outlines(dataset.cases[0])
    assert (dataset.class_names, outlines.ignored.top) == (("tumour",), 30)
    assert np.array_equal(outlines.class_map(), box())
