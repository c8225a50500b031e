"""Runs and exported models of every format version must keep working. Mend the code, never an archive."""

import csv
import json
import shutil
import tarfile
from pathlib import Path

import cv2
import monai.bundle
import numpy as np
import pytest
import torch

import mfseg
from mfseg.bundles import NETWORKS
from mfseg.cli import main
from mfseg.storage.models import FORMAT_VERSION
from mfseg.storage.runs import read_config, read_history, read_state
from mfseg.training import TrainedModel, train

each_network = pytest.mark.parametrize("name", NETWORKS)


@pytest.fixture(scope="module", params=[f"version-{number}" for number in range(1, FORMAT_VERSION + 1)])
def stored(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param).resolve()
    with tarfile.open(Path(__file__).with_name(f"{request.param}.tar.xz")) as archive:
        archive.extractall(folder, filter="data")
    return folder


@pytest.fixture
def quick_training(monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "nowhere://store")
    monkeypatch.setattr("mfseg.training.session.export_onnx", lambda network, record, path, images: path.touch())
    monkeypatch.setattr("mfseg.training.session.latency_ms", lambda *_: 1.0)


def command(*words):
    assert main([str(word) for word in words]) == 0


def masks_in(folder):
    return np.array([cv2.imread(file, 0) > 0 for file in sorted((folder / "masks").glob("*.png"))])


def assert_expected_masks(masks, stored, name):
    expected = masks_in(stored / "expected" / name)
    # Another processor may round a few pixels on the border the other way.
    assert 0.02 < expected.mean() < 0.3 and (masks != expected).sum() < 2e-3 * expected.sum()


def assert_expected_figures(scores, stored, name):
    expected = json.loads((stored / "expected" / name / "figures.json").read_bytes())
    summary = json.loads((scores / "summary.json").read_bytes())
    assert expected["dice_pooled"] > 0.4 and {key: summary[key] for key in expected} == pytest.approx(
        expected, abs=2e-3
    )


def test_the_archive_names_no_machines_folders(stored):
    for file in stored.rglob("*.*"):
        assert not [root for root in (b"/tmp/", b"/home/", b"/work/", b"/root/") if root in file.read_bytes()], file


@each_network
@pytest.mark.parametrize("model", ["runs/{}", "exported/{}.onnx"])
def test_predicting(stored, name, model, tmp_path):
    command("predict", stored / "data/images", "--model", stored / model.format(name), "--out", tmp_path)
    assert_expected_masks(masks_in(tmp_path), stored, name)


@each_network
@pytest.mark.parametrize("given", [True, False], ids=["by its split", "by its digests"])
def test_evaluating_finds_the_test_rows(stored, name, given, tmp_path):
    run = stored / "runs" / name
    command("evaluate", stored / "data", "--model", run, "--out", tmp_path, *["--splits", run / "splits.csv"] * given)
    assert_expected_figures(tmp_path, stored, name)


@each_network
def test_the_stored_configs_run_the_stored_weights(stored, name, tmp_path):
    for kind, data in (("inference", "data/images"), ("evaluate", "data")):
        config = str(stored / "runs" / name / f"configs/{kind}.yaml")
        monai.bundle.run(config_file=config, dataset_dir=stored / data, output_dir=tmp_path / kind)
    assert_expected_masks(masks_in(tmp_path / "inference"), stored, name)
    assert_expected_figures(tmp_path / "evaluate", stored, name)


def test_comparing(stored, tmp_path, monkeypatch):
    monkeypatch.chdir(stored)  # The runs name their data as `data`.
    command("compare", *(stored / "runs" / name for name in NETWORKS), "--out", tmp_path)
    with (tmp_path / "comparison.csv").open(encoding="utf-8") as file:
        found = [float(row["dice_mean"]) for row in csv.DictReader(file)]
    expected = [
        json.loads((stored / "expected" / name / "figures.json").read_bytes())["dice_mean"] for name in NETWORKS
    ]
    assert sorted(found) == pytest.approx(sorted(expected), abs=2e-3)


@each_network
def test_exporting(stored, name, tmp_path):
    command("export", stored / "runs" / name, "--out", tmp_path / "bundle")
    segment = mfseg.load(tmp_path / "bundle")
    masks = np.array([segment(mfseg.read(file)[0]).mask for file in sorted((stored / "data/images").iterdir())])
    assert_expected_masks(masks, stored, name)


@each_network
def test_the_stored_training_config_starts_from_the_stored_run(stored, name, tmp_path, quick_training):
    run, out = stored / "runs" / name, tmp_path / "run"
    settings = {"dataset_dir": stored / "data", "output_dir": out, "init": run, "epochs": 1, "learning_rate": 0}
    monai.bundle.run("training", config_file=str(run / "configs/train.yaml"), **settings)
    before, after = (list(model.fill(model.build()).parameters()) for model in map(TrainedModel, (run, out)))
    torch.testing.assert_close(after, before)
    assert read_state(out)["data"] == read_state(run)["data"] and read_config(out)["size"] == 64


@pytest.mark.parametrize("given", [True, False], ids=["with its stored settings", "by its first command"])
def test_an_unfinished_run_resumes(stored, quick_training, tmp_path, given):
    run = shutil.copytree(stored / "runs/unfinished", tmp_path / "run")
    state, first = read_state(run), read_history(run)["train_loss"]
    state["settings"]["init"] = str(stored / state["settings"]["init"])
    (run / "run.json").write_text(json.dumps(state))
    settings = state["settings"] if given else {key: state["settings"][key] for key in ("init", "epochs", "size")}
    train("mflunet", stored / "data", run, splits=run / "splits.csv", **settings)
    losses = read_history(run)["train_loss"]
    assert losses[:1] == first and len(losses) == 2 and losses[1][1] < 1.5 * first[0][1]
    assert read_state(run)["finished"] and not (run / "checkpoint.pt").exists()
