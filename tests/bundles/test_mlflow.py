"""What reaches MLflow, in the embedded store and on a real server, and what a failing one costs."""

import csv
import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import closing
from pathlib import Path

import mlflow
import numpy as np
import pytest
from mlflow import MlflowClient

import mfseg
from mfseg.evaluating.comparing import Scoring, compare
from mfseg.export.cost import network_cost
from mfseg.networks import MFANet, MFLUnet
from mfseg.storage.mlflow_store import store_uri
from mfseg.storage.runs import read_state
from mfseg.training import Tracker, train
from mfseg.training.tracking import tracker as tracking
from mfseg.training.tracking.store import connect

TINY = {"epochs": 2, "size": 32, "batch_size": 4}
ROWS = [{"epoch": epoch, "seconds": epoch / 2} for epoch in (1, 2, 3)]


@pytest.fixture(scope="module")
def server(runs, tmp_path_factory):
    """Over the store that the other tests fill, which saves building one."""
    connect(store_uri(None, runs), "mfseg")
    with closing(socket.create_server(("127.0.0.1", 0))) as probe:
        port = probe.getsockname()[1]
    folder = tmp_path_factory.mktemp("server")
    words = f"-m mlflow server --host 127.0.0.1 --port {port} --workers 1 --backend-store-uri".split()
    quiet = {"MLFLOW_DISABLE_TELEMETRY": "true", "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    quiet["MLFLOW_MODEL_CATALOG_URI"] = ""
    command = [sys.executable, *words, f"sqlite:///{runs / 'mlflow.db'}"]
    with subprocess.Popen(command, cwd=folder, env=os.environ | quiet, start_new_session=True) as process:
        try:
            deadline = time.monotonic() + 300
            while True:
                assert process.poll() is None and time.monotonic() < deadline
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            os.killpg(process.pid, signal.SIGKILL)


@pytest.fixture
def use_store():
    """Loading and registering go by MLflow's global setting."""
    yield mlflow.set_tracking_uri
    mlflow.set_tracking_uri(None)


def artifacts(run_id, folder):
    return sorted(Path(file.path).name for file in MlflowClient().list_artifacts(run_id, folder))


def registered_model(run, name):
    version = mlflow.register_model(f"models:/{read_state(run)['mlflow_model']}", name)
    return mlflow.pyfunc.load_model(f"models:/{name}/{version.version}")


def test_the_logged_model_is_registered_and_gives_the_runs_masks(trained, network, data, use_store):
    use_store(f"sqlite:///{trained.parent / 'mlflow.db'}")
    images = np.stack([mfseg.read(file)[0] for file in sorted((data / "images").iterdir())[:6]])
    masks = registered_model(trained, network).predict(images)
    assert masks.any() and np.array_equal(masks, [mfseg.load(trained)(image).mask for image in images])
    state = read_state(trained)
    logged = mlflow.get_run(state["mlflow_run"]).data
    assert {key: float((logged.params | logged.metrics)[key]) for key in state["cost"]} == state["cost"]
    assert min(state["cost"].values()) > 0 and artifacts(state["mlflow_run"], None) == ["model"]
    model = mlflow.get_logged_model(state["mlflow_model"])
    assert set(model.tags) == {"mlflow.modelVersions"}  # The registry's own; none names a user or a script.
    assert model.status == "READY" and "best_val_dice_mean" in {one.key for one in model.metrics}
    folder = Path(mlflow.artifacts.download_artifacts(model.artifact_location))
    assert sorted(file.name for file in folder.iterdir()) == ["MLmodel", "model.onnx", "requirements.txt"]
    assert trained.parent.name not in (folder / "MLmodel").read_text()
    assert str(Path.cwd()).encode() not in (trained.parent / "mlflow.db").read_bytes()


def test_a_real_server_takes_the_run_the_model_and_the_cases_asked_for(server, few, tmp_path, use_store, capsys):
    MlflowClient(server).search_experiments()
    train("mflunet", few, tmp_path / "run", **TINY, tracking_uri=server, experiment="served", log_cases=True)
    assert not capsys.readouterr().out
    run_id = read_state(tmp_path / "run")["mlflow_run"]
    compare([tmp_path / "run", f"runs:/{run_id}"], tmp_path / "both", Scoring(few, tracking_uri=server))
    with (tmp_path / "both/comparison.csv").open() as file:
        ours, fetched = csv.DictReader(file)
    assert ours.pop("name") != fetched.pop("name")
    assert {key: float(cell or 0) for key, cell in ours.items()} == {key: float(fetched[key] or 0) for key in ours}
    use_store(server)
    run = mlflow.get_run(run_id)
    assert run.info.status == "FINISHED" and run.info.artifact_uri.startswith("mlflow-artifacts:")
    assert [one.step for one in MlflowClient().get_metric_history(run.info.run_id, "val_score")] == [1, 2]
    assert artifacts(run.info.run_id, "model") == ["model.json", "model.onnx", "model.pt"]
    assert artifacts(run.info.run_id, "cases") == ["splits.csv", "validation-0.png"]
    assert registered_model(tmp_path / "run", "served").predict(np.zeros((2, 30, 50, 3), np.uint8)).shape == (2, 30, 50)
    assert not (tmp_path / "mlflow.db").exists()


@pytest.mark.parametrize("listening", [False, True], ids=["unreachable", "silent"])
def test_a_dead_server_does_not_cost_the_run(few, tmp_path, no_export, monkeypatch, capsys, listening):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setattr(tracking, "START_PATIENCE", 0.5)
    monkeypatch.setattr(tracking, "END_PATIENCE", 1)
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listening:
            dead.listen()
        began = time.monotonic()
        train("mflunet", few, tmp_path / "run", **TINY, tracking_uri=f"http://127.0.0.1:{dead.getsockname()[1]}")
        assert time.monotonic() - began < 100  # MLflow would wait 120 s for its first answer.
    # The closed socket ends the request, whose warning must not land in a later test.
    for thread in threading.enumerate():
        if thread.name == "tracker":
            thread.join(30)
    assert json.loads((tmp_path / "run/run.json").read_text())["finished"]
    assert "MLflow lacks" in capsys.readouterr().err


def test_a_store_that_comes_back_is_sent_what_it_missed(runs, tmp_path, monkeypatch):
    tracker = Tracker(runs, None, "mfseg", "late")
    with monkeypatch.context() as patch:
        patch.setattr(tracking, "connect", lambda *_: 1 / 0)
        tracker.start(None, "mflunet", {"seed": 7})
        tracker.log(ROWS)
    assert tracker.run_id is None
    (tmp_path / "model.onnx").touch()
    tracker.finish({}, tmp_path / "model.onnx", {})
    client = MlflowClient(tracker.uri)
    assert [one.value for one in client.get_metric_history(tracker.run_id, "seconds")] == [0.5, 1, 1.5]
    assert client.get_run(tracker.run_id).data.params == {"seed": "7"}


def test_settings_that_are_worked_out_are_logged_as_numbers(few, runs, no_export):
    train("mflunet", few, runs / "worked out", **TINY | {"size": "$16 * 2", "epochs": "$len(@data.val)"})
    run = MlflowClient(f"sqlite:///{runs / 'mlflow.db'}").get_run(read_state(runs / "worked out")["mlflow_run"])
    assert [run.data.params[key] for key in ("size", "epochs", "network_def.classes")] == ["32", "1", "1"]


def test_macs_are_those_of_the_layer_tables():
    assert network_cost(MFANet(), 256)["macs"] == pytest.approx(841.24e6, abs=5e3)
    # Prediction skips the three side heads, and halves the stem's copy before thinning it.
    saved = 16 * 64**2 + 24 * 32**2 + 32 * 16**2 + 16 * 2 * (128**2 - 64**2)
    assert network_cost(MFLUnet(variant="paper"), 256)["macs"] + saved == pytest.approx(50.46e6, abs=5e3)


def test_a_fine_tuned_model_has_seen_what_its_start_had(trained, network, few, runs, no_export):
    out = runs / f"tuned-{network}"
    train(network, few, out, **TINY | {"size": 64, "epochs": 1}, init=trained)
    before, after = (set(json.loads((run / "models/model.json").read_text())["seen"]) for run in (trained, out))
    assert before < after
