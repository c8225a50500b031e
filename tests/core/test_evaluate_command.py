import csv
import json

import numpy as np
import pytest

from mfseg.cli import main
from mfseg.errors import InputError
from mfseg.evaluating import Evaluation
from mfseg.models import ModelRecord
from mfseg.outlines import Outlines
from mfseg.writing import write_picture


def draw(path, columns):
    mask = np.zeros((48, 80), np.uint8)
    mask[10:20, columns] = 255
    write_picture(path, mask)


@pytest.fixture
def folder(tmp_path):
    random = np.random.default_rng(0)
    for name, truth, predicted in [
        ("=1+2", slice(0, 20), slice(0, 10)),
        ("a&b", slice(0, 10), slice(0, 10)),
        ("c", slice(0), slice(0, 5)),
    ]:
        write_picture(tmp_path / f"data/images/{name}.png", random.integers(0, 255, (48, 80), np.uint8))
        draw(tmp_path / f"data/masks/{name}.png", truth)
        draw(tmp_path / f"theirs/{name}.png", predicted)
    return tmp_path


def evaluate(folder, *more, out="out"):
    return main(
        ["evaluate", str(folder / "data"), "--predictions", str(folder / "theirs"), "--out", str(folder / out), *more]
    )


def summary(folder):
    return json.loads((folder / "out/summary.json").read_text())


def test_another_tools_masks_by_hand(folder):
    assert evaluate(folder) == 0
    expected = {
        "images": 3,
        "dice_mean": (2 / 3 + 1) / 2,
        "dice_pooled": 400 / 550,
        "lesion_f1": 0.8,
        "false_alarm_rate": 1,
    }
    assert {name: summary(folder)[name] for name in expected} == pytest.approx(expected)
    with (folder / "out/cases.csv").open() as file:
        assert [(row["image"], row["dice"]) for row in csv.DictReader(file)][1:] == [
            ("images/a&b.png", "1.0"),
            ("images/c.png", ""),
        ]
    assert "a&amp;b" in (folder / "out/report.html").read_text()


def test_a_missing_prediction_is_a_miss_and_is_named(folder, capsys):
    (folder / "theirs/a&b.png").unlink()
    assert evaluate(folder) == 1
    assert summary(folder)["dice_mean"] == pytest.approx(1 / 3)
    assert "a&b" in capsys.readouterr().out


def test_splits_choose_the_test_rows(folder):
    (folder / "splits.csv").write_text(
        "image,group,split\nimages/a&b.png,1,test\nimages/c.png,2,val\nimages/=1+2.png,3,train"
    )
    assert evaluate(folder, "--splits", str(folder / "splits.csv")) == 0
    assert (summary(folder)["images"], summary(folder)["dice_mean"]) == (1, 1)


def test_results_never_go_into_the_data(folder, capsys):
    assert evaluate(folder, out="data/scores") == 2
    assert "inside the data folder" in capsys.readouterr().err


def test_classes_are_matched_by_name(folder):
    record = ModelRecord({}, 64, "unit", ["cyst", "tumour"], 0.5, 0, [])
    with pytest.raises(InputError, match="name them with --classes"):
        Evaluation(folder / "data", None, folder / "out", {}, record)
    evaluation = Evaluation(folder / "data", None, folder / "out", {"classes": "255=tumour"}, record)
    for case in evaluation.cases:
        evaluation.add(case, Outlines.from_class_map(2 * evaluation.dataset.outlines(case).class_map()))
    evaluation.write()
    assert summary(folder)["dice_mean"] == 1
