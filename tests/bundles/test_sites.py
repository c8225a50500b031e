"""Training on several sites, and the choices that make a model fit for another."""

import json
import shutil
from collections import Counter

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mfseg
from mfseg.cli import main
from mfseg.data.phantoms import write_phantoms
from mfseg.errors import InputError
from mfseg.geometry import Placement
from mfseg.outlines import Outlines
from mfseg.storage.models import RECORD_FILE, shipped_models
from mfseg.storage.runs import read_config, read_state
from mfseg.training import Calibration, ValidationScore, train
from mfseg.training.balance import epoch_order, sampling_weights
from mfseg.transforms import Outlined

TINY = {"epochs": 1, "size": 32, "tracking_uri": "nowhere://store"}


def test_two_folders_train_as_two_sites_and_the_run_repeats_from_its_config(few, tmp_path, no_export, capsys):
    write_phantoms(other := tmp_path / "oslo", 12, seed=5, shape=(40, 40))
    settings = [f"--set={key}={value}" for key, value in TINY.items()]
    assert main(["train", str(few), str(other), "--out", str(tmp_path / "run"), *settings]) == 0
    assert set(read_state(tmp_path / "run")["best_by_site"]) == {few.name, "oslo"}
    assert read_config(tmp_path / "run")["dataset_dir"] == [str(few.resolve()), str(other.resolve())]
    assert "oslo: validation Dice" in capsys.readouterr().err
    train("mflunet", [few, other], tmp_path / "again", splits=tmp_path / "run/splits.csv", **TINY)
    assert read_state(tmp_path / "again")["data"] == read_state(tmp_path / "run")["data"]
    with pytest.raises(InputError, match="inside the data folder"):
        train("mflunet", [few, other], other / "run", **TINY)


def test_a_site_counts_by_the_root_of_its_size_and_healthy_images_for_a_third():
    sites, has_lesion = ["large"] * 900 + ["small"] * 100, np.arange(1000) < 920
    weights = sampling_weights(sites, has_lesion)
    assert (weights[:900].sum(), weights[900:920].sum(), weights[920:].sum()) == pytest.approx((750, 500 / 3, 250 / 3))
    assert sampling_weights(["a"] * 4, [True, True, True, False]).tolist() == [1, 1, 1, 1]
    only_healthy = sampling_weights(["ill"] * 4 + ["well"] * 400, np.arange(404) < 4)
    assert only_healthy[4:].sum() == pytest.approx(404 / 3)


@given(st.lists(st.floats(0.1, 10), min_size=1, max_size=30), st.integers(0, 99))
def test_an_epoch_draws_each_image_as_often_as_its_weight(weights, seed):
    weights = np.array(weights) / np.mean(weights)
    counts = Counter(epoch_order(weights, np.random.default_rng(seed)).tolist())
    assert counts.total() == len(weights) and all(abs(counts[i] - one) < 1 + 1e-9 for i, one in enumerate(weights))


def test_a_small_site_counts_as_much_as_a_large_one_in_validation():
    validation = ValidationScore([0.5], 0.25, ["large"] * 9 + ["small"])
    lesion, nothing = Outlines.from_class_map(np.ones((4, 4), np.uint8)), Outlines((4, 4))
    images = [(place, validation.tallies(lesion, lesion if place < 9 else nothing)) for place in range(10)]
    assert validation.score(images, validation.candidates[0]) == 0.5


class Squares:
    """Cases whose first channel is a network's logits: a peak of 4 on each lesion, and of 1 on each healthy image."""

    def __len__(self):
        return 8

    def __getitem__(self, places):
        square = torch.nn.functional.pad(torch.ones(len(places), 1, 4, 4), (2, 2, 2, 2))
        is_ill = (places < 4)[:, None, None, None]
        label = square * is_ill
        return {
            "image": torch.where(is_ill, 4, 1) * (2 * square - 1),
            "label": label,
            "truth": [Outlines.from_class_map(one[0].byte().numpy()) for one in label],
            "placement": [Placement.of_whole((8, 8))] * len(places),
        }


@pytest.mark.parametrize(
    ("fading", "wanted", "fallback"), [(1, 0, 0.8), (0.25, 0, 0.5), (1, 0.95, 0.95), (0.5, 0.95, 0.8)]
)
def test_the_fallback_is_low_enough_for_lesions_that_another_scanner_shows_more_faintly(fading, wanted, fallback):
    # Logits of 1, 2 and 4 are scores of 0.73, 0.88 and 0.98.
    fade = [lambda batch: batch | {"image": batch["image"] * fading}]
    validation = ValidationScore([0.5, 0.8, 0.95], 0.25)
    calibration = Calibration(validation, Squares(), Squares(), fade, dict, Outlined(0.5), most_missed=0.03)
    figures = calibration.thresholds(torch.nn.Identity(), wanted).figures
    assert (figures["fallback"], figures["false_alarm_rate"], figures["altered_miss_rate"]) == (
        fallback,
        fallback < 0.7,
        0,
    )


def test_a_data_set_with_no_lesion_is_refused(few, tmp_path):
    shutil.copytree(few, tmp_path / "data")
    for mask in (tmp_path / "data/masks").iterdir():
        cv2.imwrite(mask, 0 * cv2.imread(mask, 0))
    with pytest.raises(InputError, match="no lesion is marked"):
        train("mflunet", tmp_path / "data", tmp_path / "run", **TINY)


def test_a_start_brings_its_variant_and_is_not_left_to_forget_healthy_images(data, tmp_path, no_export, capsys):
    start = shutil.copytree(shipped_models()["mflunet-general-fast"], tmp_path / "start")
    record = json.loads((start / RECORD_FILE).read_bytes()) | {"format_version": 2, "knows_healthy": True}
    (start / RECORD_FILE).write_text(json.dumps(record))
    ill = shutil.copytree(data, tmp_path / "ill")
    for mask in (ill / "masks").iterdir():
        if not mfseg.read(mask)[0].any():
            mask.unlink()
            (ill / "images" / mask.name).unlink()
    for folder, is_warned in ((ill, True), (data, False)):
        train("mflunet", folder, run := tmp_path / f"run-{is_warned}", init=start, **TINY)
        assert ("knows healthy images, and yours have none" in capsys.readouterr().err) == is_warned
        record = json.loads((run / RECORD_FILE).read_bytes())
        assert record["knows_healthy"] and record["network"]["variant"] == "fast"
