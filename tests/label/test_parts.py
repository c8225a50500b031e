"""The app's rules, without a server."""

import os
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from label.serving import SHAPE, add_phantoms, voxels
from reading.samples import dicom

import mfseg
from mfseg.data import find_dataset
from mfseg.data.phantoms import phantom
from mfseg.data.splitting.perceptual_hash import perceptual_hash
from mfseg.errors import InputError, MfsegError
from mfseg.inference.segmenter import Segmenter
from mfseg.label.corrections import read_correction
from mfseg.label.fine_tuning import FineTuning, training_settings_of
from mfseg.label.holdout import HELD_OUT, TRAIN, assign
from mfseg.label.outlining import outline
from mfseg.label.sample_selection import doubt
from mfseg.label.served import Served
from mfseg.label.studies import Studies
from mfseg.storage.models import ModelRecord, shipped_models
from mfseg.writing import write_picture
from peers.stock_label import StockTask

RECORD = ModelRecord({"_target_": "mfseg.networks.MFLUnet", "variant": "paper"}, 64, "unit", ["lesion"], 0.5, 0, [])


def test_an_id_and_its_label_stay_with_their_file(tmp_path):
    image = phantom(np.random.default_rng(0), SHAPE)[0]
    write_picture(tmp_path / "a.png", image)
    write_picture(tmp_path / "labels/final/a.png", np.zeros(SHAPE, np.uint8))
    assert Studies(tmp_path).images() == {"a": tmp_path / "a.png"}
    for name in ("A.jpg", "a.bmp", os.fsdecode(b"\xff.png")):
        write_picture(tmp_path / name, image)
    names = {image_id: path.name for image_id, path in Studies(tmp_path).images().items()}
    assert names == {"a": "a.png", "A.jpg": "A.jpg", "a.bmp": "a.bmp", "\\udcff": os.fsdecode(b"\xff.png")}
    assert list(Studies(tmp_path).finished()) == ["a"]
    (tmp_path / "a.png").rename(tmp_path / "a.tif")
    assert not Studies(tmp_path).finished()


def labelled(folder, numbers, patient_of):
    mask = np.pad(np.ones((20, 20), np.uint8), [(4, 40), (60, 16)])
    for number in numbers:
        image = phantom(np.random.default_rng(number % 100), SHAPE)[0]
        dicom(folder / f"{number}.dcm", [image], PatientID=patient_of(number))
        write_picture(folder / f"{number}_mask.png", mask)
    return find_dataset(folder)


def test_what_is_held_out_stays_so_with_its_patient_and_its_copies(tmp_path):
    def patient_of(number):
        return f"P{number % 15}" if number < 100 else f"Q{number}"

    parts = {}
    for numbers in (range(5), range(5, 15), range(15, 30), range(100, 130)):
        earlier, parts = parts, assign(labelled(tmp_path, numbers, patient_of), parts)
        assert earlier.items() <= parts.items()
        assert list(parts.values()).count(HELD_OUT) == len(parts) / 5
    for number in range(15):
        assert len({parts[tmp_path / f"{number + step}.dcm"] for step in (0, 15, 100, 115)}) == 1


def test_a_placeholder_patient_ties_nothing_and_what_the_model_has_seen_is_not_held_out(tmp_path):
    dataset = labelled(tmp_path, range(10), lambda number: "someone")
    held = [image for image, part in assign(dataset, {}).items() if part == HELD_OUT]
    assert len(held) == 2
    parts = assign(dataset, {}, [perceptual_hash(mfseg.read(image)[0]) for image in held])
    assert [parts[image] for image in held] == [TRAIN] * 2 and HELD_OUT in parts.values()


def test_segments_are_told_apart_by_name_and_unknown_ones_refused(tmp_path):
    add_phantoms(tmp_path, 1)
    scan, mask = mfseg.read(tmp_path / "0-0.png"), np.zeros(SHAPE, np.uint8)
    mask[5:15, 5:15], mask[30:50, 60:90] = 1, 2
    write_picture(path := tmp_path / "label.png", mask)
    classes = ["cyst", "tumour"]
    assert np.array_equal(read_correction(path, scan, classes)[0][0], mask)
    swapped, _ = read_correction(path, scan, classes, [{"name": "tumour", "idx": 2}, {"name": "cyst", "idx": 3}])
    assert np.array_equal(swapped[0], np.array([0, 2, 1])[mask])
    assert np.array_equal(read_correction(path, scan, ["lesion"], [{"name": "Segment_1"}])[0][0], mask > 0)
    with pytest.raises(InputError, match="Segment_2"):
        read_correction(path, scan, classes, [{"name": "cyst"}, {"name": "Segment_2"}])
    write_picture(path, mask * 3)
    with pytest.raises(InputError, match="classes are 1 to 2"):
        read_correction(path, scan, classes)


def test_labels_keep_the_meaning_of_their_numbers(tmp_path):
    add_phantoms(tmp_path, 1)
    write_picture(tmp_path / "labels/final/0-0.png", np.zeros(SHAPE, np.uint8))
    served = Served(Studies(tmp_path))
    served.begin(None, "mfanet", "cyst, tumour")
    served.begin(None)
    assert (served.network, served.classes) == ("mfanet", ["cyst", "tumour"])
    with pytest.raises(MfsegError, match="its labels have the classes cyst, tumour"):
        served.begin(None, None, "tumour,cyst")


def test_a_model_gives_the_config_its_network_but_no_code():
    assert training_settings_of(RECORD, "m") == (
        "mflunet",
        {"size": 64, "normalisation": "unit", "network_def#variant": "paper"},
    )
    for change in (
        {"network": RECORD.network | {"variant": "$print(1)"}},
        {"network": RECORD.network | {"widths": [{"_target_": "print"}]}},
        {"network": RECORD.network | {"_mode_": "debug"}},
        {"network": {"_target_": "os.system"}},
        {"normalisation": "@output_dir"},
    ):
        with pytest.raises(InputError):
            training_settings_of(replace(RECORD, **change), "m")


def first_training(folder, monkeypatch, value, *options):
    """What the bundle is given, when each image's label has `value`."""
    for image_id, mask in add_phantoms(folder, 8).items():
        write_picture(folder / f"labels/final/{image_id}.png", np.uint8(value) * (mask > 0))
    (served := Served(Studies(folder))).begin(*options)
    monkeypatch.setattr("mfseg.label.fine_tuning.train", train := Mock(side_effect=InterruptedError))
    with pytest.raises(InterruptedError):
        FineTuning(served).run()
    return train.call_args


def test_the_general_model_is_tuned_at_the_size_that_suits_the_images(tmp_path, monkeypatch):
    settings = first_training(tmp_path, monkeypatch, 1, "mflunet-general").kwargs
    assert settings["init"] == shipped_models()["mflunet-general"] and "size" not in settings


@pytest.mark.parametrize("value", [1, 2])
def test_a_class_with_no_label_yet_keeps_its_number(tmp_path, monkeypatch, value):
    dataset = find_dataset(first_training(tmp_path, monkeypatch, value, None, None, "cyst,tumour").args[1])
    assert tuple(dataset.class_names) == ("cyst", "tumour")
    assert {lesion.label for case in dataset.cases for lesion in dataset.outlines(case).lesions} == {value}


def dark_parts(pixels):
    return {"logits": (100 - pixels[None, ..., 0].astype(np.float32)) / 10}


def test_doubt_is_how_much_mirroring_changes_the_outline():
    def blind_on_the_right(pixels):
        return {"logits": np.where(np.arange(64) < 32, dark_parts(pixels)["logits"], np.float32(-9))}

    image = np.full((64, 64, 3), 200, np.uint8)
    assert doubt(Segmenter(blind_on_the_right, RECORD), image) == 0
    image[10:30, 5:25] = 0
    assert doubt(Segmenter(dark_parts, RECORD), image) == 0
    assert doubt(Segmenter(blind_on_the_right, RECORD), image) == 1


def test_the_client_hears_when_the_model_is_for_another_modality(tmp_path):
    dicom(tmp_path / "a.dcm", np.zeros((1, *SHAPE), np.uint8), Modality="CT")
    segmenter = Segmenter(dark_parts, replace(RECORD, modalities=["US"]))
    _, facts = outline(segmenter, tmp_path / "a.dcm", {"output": "json"}, tmp_path)
    assert facts["warnings"] == [segmenter.caution(mfseg.read(tmp_path / "a.dcm"))] and "CT" in facts["warnings"][0]


def test_the_benchmarks_peer_does_the_whole_job(tmp_path):
    add_phantoms(tmp_path, 1)
    file, _ = StockTask()({"image": str(tmp_path / "0-0.png"), "result_extension": ".nrrd", "result_dtype": "uint8"})
    mask = voxels(file)
    Path(file).unlink()
    assert mask.shape == SHAPE and mask.dtype == np.uint8 and mask.max() <= 1
