import json
import shutil

import cv2
import numpy as np
import pytest
import yaml
from PIL import Image

from mfseg.data.splitting.perceptual_hash import perceptual_hash
from mfseg.storage.models import RECORD_FILE, ModelRecord
from mfseg.training import Suited, TrainingData, train

MFLUNET = {"_target_": "mfseg.networks.MFLUnet", "classes": 1, "variant": "fast"}


def drawn(folder, squares, colour=False, count=40, picture=None):
    """Random clouds, 200 pixels a side, whose masks hold squares of (class, left, side)."""
    random = np.random.default_rng(0)
    for name in ("images", "masks"):
        (folder / name).mkdir()
    for number in range(count):
        clouds = random.integers(0, 256, (12, 12, 3) if colour else (12, 12), np.uint8)
        mask = np.zeros((200, 200), np.uint8)
        for label, left, side in squares(number):
            mask[50 : 50 + side, left : left + side] = label
        Image.fromarray(picture(random) if picture else cv2.resize(clouds, (200, 200))).save(
            folder / f"images/{number}.png"
        )
        Image.fromarray(mask).save(folder / f"masks/{number}.png")
    return Suited(TrainingData(folder, None, 0, {}))


def test_ultrasound_is_grey_and_upright(data):
    suited = Suited(TrainingData(data, None, 0, {}))
    assert (suited.colour, suited.upright, suited.mirrored, suited.size) == (False, True, True, 256)


def test_tinted_scans_of_even_brightness_are_grey_and_upright(tmp_path):
    def layers(random):
        grey = cv2.resize(random.integers(40, 200, (50, 12), np.uint8), (200, 200))
        return (grey[..., None] * [0.8, 0.9, 1.2]).astype(np.uint8)

    suited = drawn(tmp_path, lambda _: [(255, 20, 60)], picture=layers)
    assert (suited.colour, suited.upright) == (False, True)


def test_a_handful_of_images_is_no_evidence_for_turning_them(tmp_path):
    assert drawn(tmp_path, lambda _: [(255, 20, 60)], colour=True, count=15).upright


def test_photographs_with_no_top_may_be_turned(tmp_path):
    suited = drawn(tmp_path, lambda _: [(255, 20, 60)], colour=True)
    assert (suited.colour, suited.upright, suited.mirrored) == (True, False, True)


# Of 200 pixels: 8 become 10.2 at 256; 6 become 11.5 at 384; 2 are too few at any size.
@pytest.mark.parametrize(("side", "size"), [(8, 256), (6, 384), (2, 512)])
def test_small_lesions_get_a_larger_input(tmp_path, side, size):
    assert drawn(tmp_path, lambda _: [(255, 20, side)], count=10).size == size


def test_classes_that_keep_to_their_sides_are_not_mirrored(tmp_path):
    assert not drawn(tmp_path, lambda _: [(1, 20, 40), (2, 140, 40)]).mirrored


def test_classes_that_change_sides_are(tmp_path):
    assert drawn(tmp_path, lambda number: [(1 + number % 2, 20, 40), (2 - number % 2, 140, 40)]).mirrored


def test_the_general_model_is_the_start_only_for_its_own_network_and_unseen_images(few, tmp_path, monkeypatch):
    suited = Suited(data := TrainingData(few, None, 0, {}))
    monkeypatch.setattr("mfseg.training.auto_config.shipped_models", lambda: {"mflunet-general": tmp_path})
    (tmp_path / RECORD_FILE).parent.mkdir()

    def start(network, seen):
        digests = [perceptual_hash(data.dataset.frame(case)) for case in seen]
        (tmp_path / RECORD_FILE).write_text(ModelRecord(MFLUNET, 256, "standard", ["a"], 0.5, 0, digests).to_json())
        return suited.start(network)

    assert start(MFLUNET | {"classes": 3}, data.splits.train) == "mflunet-general"
    assert start(MFLUNET | {"_target_": "mfseg.networks.mflunet.MFLUnet"}, []) == "mflunet-general"  # as exported
    assert start(MFLUNET | {"variant": "paper"}, []) is None
    assert start(MFLUNET, data.splits.val[:1]) is None
    assert start(MFLUNET, data.splits.test[:1]) is None


def test_the_run_records_what_was_chosen_and_not_what_was_given(few, runs, no_export, capsys):
    train("mflunet", few, runs / "suited", epochs=1, size=32, init="none", upright=False)
    assert "chosen to suit the data: grey images; left and right may be swapped\n" in capsys.readouterr().err
    assert json.loads((runs / "suited/run.json").read_bytes())["chosen"] == {"colour": False, "mirrored": True}
    config = yaml.safe_load((runs / "suited/configs/train.yaml").read_bytes())
    assert [config[key] for key in ("init", "colour", "upright", "mirrored")] == [None, False, False, True]


def test_the_record_has_the_modality_that_the_training_images_give(few, runs, tmp_path, no_export, as_ultrasound):
    shutil.copytree(few / "masks", tmp_path / "masks")
    (tmp_path / "images").mkdir()
    for image in (few / "images").iterdir():
        as_ultrasound(image, tmp_path / f"images/{image.stem}.dcm")
    (tmp_path / "split.csv").write_text("image,split\nimages/001.dcm,train\nimages/000.dcm,val\n")
    train("mflunet", tmp_path, runs / "dicom", epochs=1, size=32, splits=tmp_path / "split.csv")
    assert json.loads((runs / "dicom" / RECORD_FILE).read_bytes())["modalities"] == ["US"]
    assert TrainingData(few, None, 0, {}).modalities() == []
