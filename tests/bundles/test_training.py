"""Starting, refusing, stopping and resuming."""

import json
import shutil
import subprocess
import sys
import tempfile
from functools import partial

import cv2
import mlflow
import numpy as np
import pytest
import torch
from monai.bundle import ConfigParser

import mfseg
from mfseg.bundles import BUNDLES, NETWORKS
from mfseg.cli import main
from mfseg.errors import MfsegError
from mfseg.storage.mlflow_store import store_uri
from mfseg.storage.models import RECORD_FILE, ModelRecord
from mfseg.training import History, TrainedModel, cache, session, train
from mfseg.training.tracking.store import connect

TINY = {"epochs": 4, "size": 32, "batch_size": 4}


@pytest.fixture
def out(runs, request):
    """Beside the other runs, so that they share one MLflow store."""
    return runs / request.node.name


def state(folder):
    return json.loads((folder / "run.json").read_text())


def logged(folder):
    return mlflow.MlflowClient(f"sqlite:///{folder.parent / 'mlflow.db'}").get_run(state(folder)["mlflow_run"])


def interrupt(monkeypatch, few, out, network="mflunet", **settings):
    def begin(history):
        if len(history.rows) == 2:
            raise KeyboardInterrupt
        plain(history)

    plain = History._begin
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(History, "_begin", begin)
        train(network, few, out, **TINY | settings)


@pytest.mark.parametrize("paper", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_resumed_run_ends_as_an_unbroken_one(few, out, monkeypatch, no_export, name, paper):
    settings = {"paper": paper, "size": 64}
    train(name, few, out.with_suffix(".whole"), **TINY | settings)
    interrupt(monkeypatch, few, out, name, **settings)
    stopped = logged(out).info
    train(name, few, out, **TINY | settings)
    whole, resumed = (torch.load(folder / "models/model.pt") for folder in (out.with_suffix(".whole"), out))
    torch.testing.assert_close(resumed, whole, rtol=0, atol=0)
    assert (stopped.status, logged(out).info.status, logged(out).info.run_id) == ("KILLED", "FINISHED", stopped.run_id)
    assert logged(out).data.metrics["train_loss"] == logged(out.with_suffix(".whole")).data.metrics["train_loss"]
    assert logged(out.with_suffix(".whole")).info.run_id != stopped.run_id


def test_a_run_stopped_while_exporting_only_exports_again(few, out, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(session, "export_onnx", lambda *_: 1 / 0)
        train("mflunet", few, out, **TINY)
    history = (out / "history.csv").read_text()
    assert logged(out).info.status == "FAILED"
    train("mflunet", few, out, **TINY)
    assert (out / "history.csv").read_text() == history and mfseg.load(out).class_names == ("lesion",)


def test_resuming_with_other_settings_or_data_is_refused(few, data, out, monkeypatch):
    interrupt(monkeypatch, few, out)
    checkpoint = (out / "checkpoint.pt").read_bytes()
    with pytest.raises(MfsegError, match="epochs was 4"):
        train("mflunet", few, out, **TINY | {"epochs": 9})
    with pytest.raises(MfsegError, match="other data"):
        train("mflunet", data, out, **TINY)
    assert (out / "checkpoint.pt").read_bytes() == checkpoint


def test_no_folder_is_overwritten(few, out, tmp_path, no_export):
    train("mflunet", few, out, **TINY)
    (tmp_path / "thesis.txt").touch()
    for folder, message in [(out, "finished run"), (tmp_path, "not a run's"), (few / "run", "inside the data folder")]:
        with pytest.raises(MfsegError, match=message):
            train("mflunet", few, folder, **TINY)
    assert not (few / "run").exists()


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("epohcs=3", "no setting `epohcs`; did you mean `epochs`"),
        ("train::traner=3", "no setting `train::traner`"),
        ("trian::trainer::amp=true", "no setting `trian::trainer::amp`"),
        ("network_def::varient=paper", "no setting `network_def::varient`; did you mean `network_def::variant`"),
        ("network_def::variant=papr", "papr"),
        ("cuda_graph='false'", "write False"),
        ("log_cases=n", "log_cases must be True or False"),
        ("network=mfanet", "give --network"),
        ("train::trainer::amp=true", "set `precision`"),
        ("size=50", "64 x 64 would work"),
        ("device=cuda:99", "no device cuda:99"),
        ("network_def=UNet", "network_def must name a class"),
        ("epochs=0", "epochs must be a whole number"),
    ],
)
def test_a_wrong_setting_is_refused_by_name(few, out, capsys, setting, message):
    assert main(["train", str(few), "--out", str(out), "--set", setting]) == 2
    assert message in capsys.readouterr().err


def test_monais_command_refuses_in_one_line(few, out):
    words = [
        "--config_file",
        BUNDLES / "mflunet/configs/train.yaml",
        "--dataset_dir",
        few,
        "--output_dir",
        out,
        "--epohcs",
        "3",
    ]
    done = subprocess.run(
        [sys.executable, "-m", "monai.bundle", "run", "training", *words], capture_output=True, text=True
    )
    assert (done.returncode, "Traceback" in done.stderr, out.exists()) == (2, False, False)
    assert "`epohcs`" in done.stderr.splitlines()[-1]


def test_a_nan_loss_stops_the_run_and_marks_it(few, out):
    with pytest.raises(MfsegError, match="the loss became nan"):
        train("mflunet", few, out, **TINY, learning_rate=1e30)
    assert logged(out).info.status == "FAILED"


def test_a_callers_mlflow_run_stays_open_and_a_chosen_store_is_used(few, tmp_path, no_export, monkeypatch):
    monkeypatch.chdir(tmp_path)
    uri = f"sqlite:///{tmp_path / 'chosen.db'}"
    mlflow.set_tracking_uri(uri)
    try:
        with mlflow.start_run() as theirs:
            train("mflunet", few, tmp_path / "run", **TINY, tracking_uri=uri)
            assert mlflow.active_run() is theirs and mlflow.get_run(theirs.info.run_id).data.metrics == {}
        assert mlflow.get_run(state(tmp_path / "run")["mlflow_run"]).info.status == "FINISHED"
    finally:
        mlflow.set_tracking_uri(None)
    assert not (tmp_path / "mlflow.db").exists() and list((tmp_path / "mlartifacts").rglob("model.pt"))


def test_a_store_that_was_deleted_or_left_half_built_is_built_again_in_any_folder(few, tmp_path, no_export):
    folder = tmp_path / "why? 50%25 #é"
    folder.mkdir()
    (folder / "mlflow.db.unfinished").write_text("half")
    connect(store_uri(None, folder), "mfseg")
    (folder / "mlflow.db").unlink()
    train("mflunet", few, folder / "run", **TINY)
    # What a killed build leaves never costs a store that was put there afterwards.
    (folder / "mlflow.db.unfinished").touch()
    connect(store_uri(None, folder), "mfseg")
    assert state(folder / "run")["mlflow_run"].encode() in (folder / "mlflow.db").read_bytes()


def test_an_overlays_own_keys_stay_out_of_mlflow_and_the_paper_variant_exports(few, out):
    train("mflunet", few, out, paper=True, **TINY, site=str(few), dataset_dir="@site")
    assert few.name not in str(logged(out).data.params) and logged(out).data.params["network_def.variant"] == "paper"
    assert mfseg.load(out).record.network["variant"] == "paper"


def test_a_broken_store_does_not_cost_the_training(few, tmp_path, no_export, capsys):
    train("mflunet", few, tmp_path / "run", **TINY, tracking_uri="nonsense://store")
    assert state(tmp_path / "run")["finished"] and "MLflow failed" in capsys.readouterr().err


def test_data_mapped_from_disk_trains_alike(few, out, monkeypatch, no_export):
    train("mflunet", few, out.with_suffix(".memory"), **TINY)
    monkeypatch.setattr(cache, "LARGEST_IN_MEMORY", 0)
    # As on Windows, where the file keeps its name for as long as it is mapped.
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(tempfile.NamedTemporaryFile, delete=False))
    train("mflunet", few, out, **TINY)
    assert logged(out).data.metrics["train_loss"] == logged(out.with_suffix(".memory")).data.metrics["train_loss"]


def test_a_monai_network_can_stand_in_and_classes_are_kept(few, out, tmp_path):
    shutil.copytree(few, tmp_path / "data")
    for file in (tmp_path / "data/masks").iterdir():
        cv2.imwrite(file, np.where(cv2.imread(file, 0), 1 + (np.arange(80) > 40), 0).astype(np.uint8))
    unet = {
        "_target_": "UNet",
        "spatial_dims": 2,
        "in_channels": 3,
        "out_channels": 2,
        "channels": [4, 8],
        "strides": [2],
    }
    train(
        "mflunet",
        tmp_path / "data",
        out,
        **TINY,
        network_def=unet,
        val_interval=3,
        data_options={"classes": "left,right"},
    )
    assert mfseg.load(out).class_names == ("left", "right")
    assert type(TrainedModel(out).build()).__name__ == "UNet"


def test_opening_a_model_fetches_no_starting_weights(tmp_path, monkeypatch):
    fetched = []
    monkeypatch.setattr("monai.networks.nets.efficientnet._load_state_dict", lambda *given: fetched.append(given[1]))
    network = {"_target_": "EfficientNetBNFeatures", "model_name": "efficientnet-b0", "pretrained": True}
    (tmp_path / RECORD_FILE).parent.mkdir()
    (tmp_path / RECORD_FILE).write_text(ModelRecord(network, 64, "unit", ["lesion"], 0.5, 0, []).to_json())
    assert type(TrainedModel(tmp_path).build()).__name__ == network["_target_"] and not fetched


def test_the_bundles_share_everything_but_their_recipes():
    for name in (
        "configs/evaluate.yaml",
        "configs/inference.yaml",
        "configs/multi_gpu_train.yaml",
        "configs/logging.conf",
        "LICENSE",
    ):
        assert len({(BUNDLES / network / name).read_text() for network in NETWORKS}) == 1
    paths = [BUNDLES / network / "configs/train.yaml" for network in NETWORKS]
    assert len({path.read_text().split("# The wiring")[1] for path in paths}) == 1
    assert len({tuple(ConfigParser.load_config_file(path)) for path in paths}) == 1


def test_the_demo(tmp_path, monkeypatch, no_sockets):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mfseg-demo").mkdir()
    assert main(["demo", "--epochs", "2"]) == 0
    summary = json.loads((tmp_path / "mfseg-demo-2/scores/summary.json").read_text())
    assert summary["dice_mean"] > 0.5 and summary["images"] > summary["images_with_lesion"]
    assert len(list((tmp_path / "mfseg-demo-2/results/overlays").iterdir())) == 12
