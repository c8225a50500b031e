import csv
import json
import re
import subprocess
import sys
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from core.levels import level_run, write_steps
from reading.samples import dicom, region

from mfseg.cli import main
from mfseg.errors import InputError
from mfseg.evaluating.evaluation import Evaluation
from mfseg.evaluating.evaluation_results import Scores
from mfseg.inference.segmenter import Segmenter
from mfseg.outlines import Outlines
from mfseg.storage.models import ModelRecord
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


def test_nor_beside_a_list_that_stands_for_the_data(folder):
    (folder / "data/list.csv").write_text("image,mask\nimages/c.png,masks/c.png")
    with pytest.raises(InputError, match="inside the data folder"):
        Evaluation(folder / "data/list.csv", None, folder / "data/scores", {})


def test_classes_are_matched_by_name(folder):
    record = ModelRecord({}, 64, "unit", ["cyst", "tumour"], 0.5, 0, [])
    with pytest.raises(InputError, match="name them with --classes"):
        Evaluation(folder / "data", None, folder / "out", {}, record)
    evaluation = Evaluation(folder / "data", None, folder / "out", {"classes": "255=tumour"}, record)
    for case in evaluation.cases:
        evaluation.add(case, Outlines.from_class_map(2 * evaluation.dataset.outlines(case).class_map()))
    evaluation.write()
    assert summary(folder)["dice_mean"] == 1
    with (folder / "out/cases_by_class.csv").open() as file:
        assert [(row["class"], row["dice"]) for row in csv.DictReader(file)][:2] == [("cyst", ""), ("tumour", "1.0")]
    assert [one["dice_mean"] for one in summary(folder)["by_class"].values()] == [None, 1]


def test_distances_are_in_millimetres_only_where_there_is_a_scale(folder):
    (folder / "data/images/=1+2.png").unlink()
    scale = [region(0, 0, 47, 79, 0.1, 0.25)]
    dicom(folder / "data/images/=1+2.dcm", np.full((1, 48, 80), 90, np.uint8), SequenceOfUltrasoundRegions=scale)
    assert evaluate(folder, "--tolerance-mm", "2.5") == 0
    found = summary(folder)
    # The prediction is 10 columns short on the one image with a scale, and exact on the other.
    assert [found[name] for name in ("images_in_mm", "hd95_px", "hd95_mm", "surface_dice_mm")] == [1, 5, 2.5, 1]
    assert found["diameter_error_mm"] == pytest.approx(2.5, abs=0.1)


def test_the_frames_of_one_patient_are_one_group(folder):
    rows = "".join(f"images/{name}.png,p,test\n" for name in ("a&b", "c", "=1+2"))
    (folder / "splits.csv").write_text(f"image,group,split\n{rows}")
    evaluate(folder)
    assert summary(folder)["intervals"]["dice_mean"] == pytest.approx([2 / 3, 1])
    evaluate(folder, "--splits", str(folder / "splits.csv"))
    assert (summary(folder)["groups"], summary(folder)["intervals"]["dice_mean"]) == (1, None)


def test_the_page_stands_alone_and_names_stay_text(folder):
    for place in ("data/images", "data/masks", "theirs"):
        (folder / place / "c.png").rename(folder / place / "\"><script src='x'>.png")
    evaluate(folder)
    page = (folder / "out/report.html").read_text()
    tree = ElementTree.fromstring(re.sub("<(!doctype|meta)[^>]*>", "", page))
    assert "<script src='x'>" in "".join(tree.itertext()) and tree.find(".//script") is None
    links = [element.get("href") for element in tree.iter() if element.get("href")]
    assert sorted(link[:2] for link in links) == ["#i"] * 3 + ["da"] * 3
    assert "M0 10 0 19 19 19 19 10z" in [path.get("d") for path in tree.iter("path")]
    evaluate(folder, "--no-pictures")
    assert "data:image" not in (folder / "out/report.html").read_text()


def test_a_mask_of_noise_does_not_swell_the_page(tmp_path):
    noise = np.random.default_rng(0).integers(0, 2, (400, 400), np.uint8) * 255
    for place in ("data/images", "data/masks", "theirs"):
        write_picture(tmp_path / place / "a.png", noise)
    evaluate(tmp_path, "--no-pictures")
    assert (tmp_path / "out/report.html").stat().st_size < 200_000


@pytest.mark.parametrize("words", [["--accurate"], ["--tolerance-px", "nan"], ["--threads", "-1"]])
def test_senseless_options_are_refused(folder, words):
    assert evaluate(folder, *words) == 2


def test_seen_images_are_known_as_jpegs_and_never_segmented(tmp_path, monkeypatch, capsys):
    data = write_steps(tmp_path / "data")
    run = level_run(tmp_path / "run", data, 150, tested=[6, 7])
    for image in list(data.glob("images/*")):
        write_picture(image.with_suffix(".jpg"), cv2.imread(image))
        image.unlink()
    calls, call = [], Segmenter.__call__
    monkeypatch.setattr(Segmenter, "__call__", lambda *given: calls.append(1) or call(*given))
    command = ["evaluate", str(data), "--model", str(run), "--out", str(tmp_path / "out")]
    assert main([*command, "--accurate"]) == 0
    found = summary(tmp_path)
    assert (found["images"], found["images_left_out_as_seen"], len(calls), found["accurate"]) == (2, 6, 2, True)
    (tmp_path / "splits.csv").write_text("image,split\nimages/0.jpg,test\nimages/7.jpg,test")
    assert main([*command, "--splits", str(tmp_path / "splits.csv")]) == 0
    for text in (capsys.readouterr().out, (tmp_path / "out/report.html").read_text()):
        assert "trained or chosen on 1 of these images" in text


def test_a_new_image_of_a_patient_seen_in_training_is_named(tmp_path):
    data = write_steps(tmp_path / "data")
    run = level_run(tmp_path / "run", data, 150, tested=[6, 7])
    (data / "about.csv").write_text("image,patient\n" + "".join(f"{n},p{n % 7}\n" for n in range(8)))
    assert main(["evaluate", str(data), "--model", str(run), "--out", str(tmp_path / "out")]) == 0
    (problem,) = summary(tmp_path)["problems"]
    assert problem.startswith("images/7.png: leak") and summary(tmp_path)["images"] == 2


def test_a_runs_report_has_its_curves_and_needs_no_torch(tmp_path):
    data = write_steps(tmp_path / "data")
    run = level_run(tmp_path / "run", data, 150)
    script = "import sys, mfseg.cli; mfseg.cli.main(); assert not {'torch', 'mlflow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script, "compare", run, "--out", tmp_path / "out"], check=True)
    page = (tmp_path / "out/scores/1-run/report.html").read_text()
    assert "kept epoch 2" in page and "Attention" not in page


@pytest.fixture
def sites(tmp_path):
    """Two sites with the same file names. The other tool finds all of each lesion in Oslo, and half in Lima."""
    random = np.random.default_rng(0)
    for site, predicted in (("oslo", slice(0, 20)), ("lima", slice(0, 10))):
        for name in "abc":
            write_picture(tmp_path / f"in/{site}/data/images/{name}.png", random.integers(0, 255, (48, 80), np.uint8))
            draw(tmp_path / f"in/{site}/data/masks/{name}.png", slice(0, 20))
            draw(tmp_path / f"theirs/{site}-data/{name}.png", predicted)
    (tmp_path / "oslo.csv").write_text("image,split\na,train\nb,test\nc,test")
    return [str(tmp_path / f"in/{site}/data") for site in ("oslo", "lima")]


def test_each_site_is_scored(sites, tmp_path):
    words = ["evaluate", *sites, "--predictions", str(tmp_path / "theirs"), "--out"]
    assert main([*words, str(tmp_path / "out"), "--splits", str(tmp_path / "oslo.csv"), "--splits", "none"]) == 0
    found = summary(tmp_path)
    by_site = {site: (block["images"], block["dice_mean"]) for site, block in found["by_site"].items()}
    assert by_site == {"oslo-data": (2, 1), "lima-data": (3, pytest.approx(2 / 3))}
    assert (found["dice_mean"], found["grouped_by"]) == (pytest.approx(4 / 5), "image (no patients found)")
    with (tmp_path / "out/cases.csv").open() as file:
        assert [row["site"] for row in csv.DictReader(file)] == ["oslo-data"] * 2 + ["lima-data"] * 3
    scores = Scores.read(tmp_path / "out")
    assert all(case.picture(scores.data) is not None for case in scores.cases)
    assert main([*words, f"{sites[1]}/scores"]) == 2


def test_one_site_has_no_scores_by_site(folder):
    assert evaluate(folder) == 0
    assert summary(folder)["by_site"] == {} and "site" not in (folder / "out/cases.csv").read_text()
