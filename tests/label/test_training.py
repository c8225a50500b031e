"""Training through the real server."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import psutil
from label.serving import Server, add_phantoms, voxels, wait_for
from mlflow import MlflowClient

import mfseg
from mfseg.cli import main
from mfseg.data.phantoms import write_phantoms
from mfseg.storage.mlflow_store import store_uri
from mfseg.training import train


def state_of(server, run):
    return json.loads((server.state / "runs" / run / "run.json").read_text())


def tracked(server, run):
    client = MlflowClient(store_uri(None, server.state / "runs"))
    return client.get_run(state_of(server, run)["mlflow_run"])


def parts_of(server):
    return json.loads((server.state / "parts.json").read_text())


def outlines_are_of(server, run, image):
    expected = mfseg.load(server.state / "runs" / run)(mfseg.read(server.studies / f"{image}.png")[0]).mask
    return expected.any() and np.array_equal(voxels(server.outline(image))[0], expected)


def largest(truth):
    return max(truth, key=lambda image: truth[image].sum())


def test_with_no_model_it_offers_images_and_serves_what_it_then_learns(server, beginning):
    before, first = beginning.before, beginning.first
    assert not before.info["models"] and "mfseg" in before.info["trainers"] and before.sample["id"] in beginning.truth
    assert "no model yet" in before.outline["detail"] and "at least two" in before.training["detail"]
    assert first["outcome"] == "served" and first["held_out_score"] > 0.5 and first["held_out_images"] == 8
    assert outlines_are_of(server, "001", largest(beginning.truth))
    run = tracked(server, "001")
    assert run.info.status == "FINISHED" and run.data.metrics["held_out_score"] == first["held_out_score"]
    assert "scans #1" not in str(run.to_dictionary()["data"]) and "0-1.png" not in str(run.to_dictionary())


def test_a_worse_model_is_kept_but_not_served(server, beginning):
    parts = parts_of(server)
    spoilt = [image for image, part in parts.items() if part == "train"]
    for image in spoilt:
        server.submit(image, np.pad(np.ones((14, 96)), [(0, 50), (0, 0)]))
    entry = server.train(max_epochs=10, bundle_path=str(server.scratch))
    for image in spoilt:
        server.submit(image, beginning.truth[image])
    assert entry["outcome"] == "worse"
    assert entry["held_out_score"] < entry["held_out_score_before"] == beginning.first["held_out_score"]
    assert server.get("/train/")["request"]["bundle_path"] != str(server.scratch)
    assert outlines_are_of(server, "001", largest(beginning.truth)) and parts_of(server) == parts
    assert mfseg.load(server.state / "runs" / entry["run"]).record.size == 64
    assert state_of(server, entry["run"])["settings"]["init"] == str(server.state / "runs/001")


def test_a_training_can_be_stopped(server, beginning):
    server.ask("POST", "/train/mfseg", json={"max_epochs": 100_000})
    server.wait_for_an_epoch()
    server.ask("POST", "/train/mfseg", 429, json={})
    assert server.stats()["total_epochs"] == 100_000 and outlines_are_of(server, "001", largest(beginning.truth))
    assert server.ask("DELETE", "/train/").json()["status"] == "STOPPED"
    entry = server.stats()["trainings"][-1]
    assert entry["outcome"] == "stopped" and tracked(server, entry["run"]).info.status == "KILLED"
    assert Path(server.stats()["model"]).name == "001"


def test_killed_mid_way_it_loses_nothing_and_carries_on_under_monai_labels_own_command(tmp_path):
    write_phantoms(tmp_path / "data", 8, seed=7, shape=(64, 96))
    train("mfanet", tmp_path / "data", given := tmp_path / "given", epochs=1, size=64)
    truth = add_phantoms(studies := tmp_path / "studies", 60)
    with Server.of_mfseg(studies, tmp_path, "--model", given) as server:
        assert server.stats()["model"] == str(given)
        for image, mask in truth.items():
            server.submit(image, mask)
        assert server.ask("POST", "/train/mfseg?run_sync=true", json={"max_epochs": 30}).json()["outcome"] == "served"
        server.ask("POST", "/train/mfseg", json={"max_epochs": 100_000})
        server.wait_for_an_epoch()
        (trainer,) = psutil.Process(server.process.pid).children()
        server.process.kill()
        server.process.wait()
        try:
            wait_for(lambda: not trainer.is_running() or trainer.status() == psutil.STATUS_ZOMBIE)
        finally:
            if trainer.is_running():
                trainer.kill()

    assert main(["label", "--write-app", str(tmp_path / "app")]) == 0
    program = shutil.which("monailabel", path=Path(sys.executable).parent)
    words = ["start_server", "--app", tmp_path / "app", "--studies", studies, "--host", "127.0.0.1"]
    with Server([program, *words, "--conf", "model", given], studies, tmp_path) as server:
        assert [entry["outcome"] for entry in server.stats()["trainings"]] == ["served", "stopped"]
        assert tracked(server, "002").info.status == "KILLED"
        assert mfseg.load(server.stats()["model"]).record.network["_target_"].endswith("MFANet")
        assert outlines_are_of(server, "001", largest(truth))
        assert all(np.array_equal(server.label(image)[0], mask) for image, mask in truth.items())
        server.ask("GET", "/info/", 403, headers={"Origin": "http://other.test"})
