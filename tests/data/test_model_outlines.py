"""A model's outlines are never taken for a person's, wherever they lie."""

import shutil

import pytest
from data.making import box, names, numbered, pairs_of, save, texture, write
from predicting.standin import Threshold

from mfseg.data import find_dataset
from mfseg.errors import InputError
from mfseg.inference.batch import plan, predict
from mfseg.writing.results import Outputs


@pytest.fixture
def predicted(tmp_path):
    for name in "ab":
        save(tmp_path / f"data/images/{name}.png", texture(name))
    out = tmp_path / "results"
    predict(plan([tmp_path / "data/images"], out), Threshold(), out, Outputs(coco=True))
    return tmp_path / "data", out


def test_results_that_were_copied_without_their_marker(predicted):
    data, results = predicted
    shutil.copytree(results, data, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    with pytest.raises(InputError, match="results of mfseg predict are not used"):
        find_dataset(data)
    assert len(find_dataset(data, masks="masks", mask_values="binary").cases) == 2


def test_copies_of_predicted_masks_count_only_once_they_are_changed(predicted):
    data, results = predicted
    shutil.copytree(results / "masks", data / "masks")
    shutil.move(results, data)
    save(data / "masks/b.png", box())
    assert pairs_of(find_dataset(data)) == {"images/b.png": ["masks/b.png"]}


def test_predicts_coco_file(predicted):
    data, results = predicted
    shutil.copy(results / "coco.json", data / "annotations.json")
    for options in ({}, {"annotations": "annotations.json"}):
        with pytest.raises(InputError, match="was outlined by a model"):
            find_dataset(data, **options)
    assert names(find_dataset(data, masks="annotations.json").cases) == ["images/a.png", "images/b.png"]


def test_only_the_final_labels_of_a_labelling_server_count(tmp_path):
    write(tmp_path, {f"{name}.png": [f"labels/original/{name}.png"] for name in "abc"})
    with pytest.raises(InputError, match="outlines of MONAI Label are not used"):
        find_dataset(tmp_path)
    assert len(find_dataset(tmp_path, masks="labels/original").cases) == 3
    write(tmp_path, {"a.png": ["labels/final/a.png"], "b.png": ["labels/round2/b.png"]})
    (tmp_path / ".mfseg-label").mkdir()
    for options in ({}, {"masks": "labels"}):
        assert pairs_of(find_dataset(tmp_path, **options)) == {"a.png": ["labels/final/a.png"]}


def test_original_labels_of_original_images_are_ordinary_masks(tmp_path):
    pairs = {f"images/{kind}/a.png": [f"labels/{kind}/a.png"] for kind in ("cropped", "original")}
    assert pairs_of(find_dataset(write(tmp_path, pairs))) == pairs


@pytest.mark.parametrize("form", ["predictions/{}.png", "masks/{}_pred.png", "pseudo_labels/{}.png"])
def test_masks_that_are_called_a_models(tmp_path, form):
    for number in range(3):
        save(numbered(tmp_path, 3) / form.format(number), box(30))
    assert pairs_of(find_dataset(tmp_path)) == {f"images/{n}.png": [f"masks/{n}.png"] for n in range(3)}
    for number in range(3):
        (tmp_path / f"masks/{number}.png").unlink()
    with pytest.raises(InputError, match="named as a model's") as raised:
        find_dataset(tmp_path)
    assert len(find_dataset(tmp_path, masks=str(raised.value).split("--masks '")[1].split("'")[0]).cases) == 3
