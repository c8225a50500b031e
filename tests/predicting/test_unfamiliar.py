"""Pictures that a model cannot judge."""

import csv

import cv2
import numpy as np
import pytest

import mfseg
from mfseg.cli import main
from mfseg.data.phantoms import phantom
from mfseg.errors import InputError
from mfseg.inference.segmenter import Segmenter
from mfseg.measuring.appearance import appearance_of
from mfseg.reading import find_images
from mfseg.storage.models import ModelRecord, shipped_models
from mfseg.writing import write_picture


def scans(count, seed):
    random = np.random.default_rng(seed)
    return [cv2.merge([phantom(random, (96, 128))[0]] * 3) for _ in range(count)]


def mole():
    skin = np.full((300, 400, 3), (225, 170, 150), np.uint8)
    cv2.circle(skin, (200, 150), 80, (110, 70, 70), -1)
    blotches = cv2.resize(np.random.default_rng(0).normal(0, 6, (40, 50, 3)), (400, 300))
    return (cv2.GaussianBlur(skin, (0, 0), 6) + blotches).clip(0, 255).astype(np.uint8)


def pictures_of_nothing():
    random, ramp = np.random.default_rng(1), np.tile(np.linspace(0, 255, 640), (480, 1))
    page = np.full((700, 500), 250, np.uint8)
    for row in range(60, 660, 30):
        cv2.putText(page, "Findings: see the attached report", (30, row), cv2.FONT_HERSHEY_SIMPLEX, 0.7, 20, 2)
    flat = {"black": 0 * ramp, "white": 0 * ramp + 255, "ramp": ramp, "fall": ramp.T[::-1], "page": page}
    noise = {"noise": random.integers(0, 256, (256, 256, 3)), "grain": random.normal(90, 20, (400, 500)).clip(0, 255)}
    return {name: picture.astype(np.uint8) for name, picture in (flat | noise).items()}


@pytest.fixture(scope="module")
def eager():
    """A model of phantoms whose network outlines everything."""
    record = ModelRecord({}, 64, "unit", ["lesion"], 0.5, 0, [], appearance=appearance_of(scans(60, seed=0)))
    stored = ModelRecord.from_json(record.to_json(), "model")
    return Segmenter(lambda pixels: {"logits": np.ones((1, 16, 16), np.float32)}, stored)


def test_only_another_kind_of_picture_is_doubted(eager, tmp_path, monkeypatch):
    assert sum(eager(scan).caution is not None for scan in scans(30, seed=1)) <= 2
    assert "unlike" in eager(mole()).caution and eager(mole()).mask.all()
    monkeypatch.setattr("mfseg.inference.segmenter.load", lambda model, **options: eager)
    write_picture(tmp_path / "in/mole.png", mole())
    write_picture(tmp_path / "in/scan.png", scans(1, seed=0)[0])
    assert main(["predict", str(tmp_path / "in"), "--model", "mflunet-breast", "--out", str(tmp_path / "out")]) == 0
    rows = csv.DictReader((tmp_path / "out/files.csv").read_text().splitlines())
    assert [(row["name"], "unlike" in row["message"]) for row in rows] == [("mole", True), ("scan", False)]


def test_a_picture_of_nothing_has_no_lesion_whatever_the_network_says(eager):
    assert [name for name, picture in pictures_of_nothing().items() if eager(picture).mask.any()] == []


@pytest.mark.parametrize("name", shipped_models())
def test_no_shipped_model_outlines_a_picture_of_nothing(name):
    segment = mfseg.load(name)
    assert [name for name, picture in pictures_of_nothing().items() if segment(picture).mask.any()] == []


@pytest.mark.parametrize(
    ("model", "folder", "is_doubted"),
    [("breast", "isic2016", True), ("breast", "ddti", False), ("thyroid", "bus_uclm", False), ("skin", "busi", True)],
)
def test_a_shipped_model_doubts_other_kinds_but_not_other_scanners(shared, model, folder, is_doubted):
    segment = mfseg.load(f"mflunet-{model}")
    files = [file for file in find_images(shared / "data" / folder) if file.suffix == ".jpg"][::10]
    assert np.mean([(segment(mfseg.read(file)[0]).caution is not None) == is_doubted for file in files]) >= 0.9


def test_a_damaged_appearance_is_refused():
    record = ModelRecord({}, 64, "unit", ["lesion"], 0.5, 0, [], appearance={"mean": [0], "whitening": [[1]]})
    with pytest.raises(InputError, match="damaged"):
        ModelRecord.from_json(record.to_json(), "model")
