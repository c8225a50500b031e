"""What lies between a config and the parts of a training."""

import json
import shutil

import cv2
import monai.bundle
import pytest
import torch

from mfseg.bundles import BUNDLES
from mfseg.cli import main
from mfseg.errors import BUG_NOTE, TRACEBACK_VARIABLE, InputError
from mfseg.training import RunFolder, TrainingData, train

TINY = {"epochs": 1, "size": 32, "tracking_uri": "nowhere://store"}


def test_a_run_folder_needs_no_running_config(tmp_path):
    config = {"_meta_": {"name": "mflunet"}, "dataset_dir": None, "init": None, "epochs": 3}
    with RunFolder(tmp_path / "run", tmp_path / "data", config, tmp_path).claim({"train_images": 2}, {}):
        (tmp_path / "run/checkpoint.pt").touch()
    assert json.loads((tmp_path / "run/run.json").read_bytes())["settings"] == {"init": None, "epochs": 3}
    with pytest.raises(InputError, match="epochs was 3"):
        RunFolder(tmp_path / "run", tmp_path / "data", config | {"epochs": 4}, tmp_path)


def test_an_edited_copy_of_a_bundle_is_obeyed(few, tmp_path, no_export):
    copy = shutil.copytree(BUNDLES / "mflunet", tmp_path / "my #1 @bundle", ignore=shutil.ignore_patterns("shipped"))
    inference = copy / "configs/inference.yaml"
    inference.write_text(inference.read_text().replace("threads: null", "threads: 3"))
    config = str(copy / "configs/train.yaml")
    monai.bundle.run("training", config_file=config, dataset_dir=few, output_dir=tmp_path / "run", **TINY)
    assert "threads: 3" in (tmp_path / "run/configs/inference.yaml").read_text()


def test_the_callers_threads_are_put_back(few, tmp_path, no_export, monkeypatch):
    before, during = (torch.get_num_threads(), cv2.getNumThreads()), []
    monkeypatch.setattr(TrainingData, "modalities", lambda _: during.append(torch.get_num_threads()) or [])
    train("mflunet", few, tmp_path / "run", **TINY, threads=before[0] + 1)
    assert during == [before[0] + 1] and (torch.get_num_threads(), cv2.getNumThreads()) == before


def test_another_projects_config_runs_untouched(few, tmp_path, no_export):
    train("mflunet", few, tmp_path / "run", **TINY)
    (tmp_path / "theirs.json").write_text(json.dumps({"unused": "false", "run": ["$1 + 1"]}))
    assert monai.bundle.create_workflow(config_file=str(tmp_path / "theirs.json")).run() == [2]


def test_our_own_value_error_is_a_bug_and_not_a_refusal(few, tmp_path, monkeypatch):
    monkeypatch.setattr("mfseg.training.data.split", lambda *_, **__: int("x"))
    with pytest.raises(ValueError, match="invalid literal") as raised:
        main(["train", str(few), "--out", str(tmp_path / "run")])
    assert BUG_NOTE in raised.value.__notes__


def test_a_switch_shows_where_a_refusal_arose(capsys, monkeypatch):
    monkeypatch.setenv(TRACEBACK_VARIABLE, "0")
    for switch in ([], ["--traceback"]):
        assert main(["models", "no-such-model", *switch]) == 2
        assert ("in model_folder" in capsys.readouterr().err) == bool(switch)
