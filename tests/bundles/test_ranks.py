"""Two real processes under torchrun, on gloo."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import monai.bundle
import pytest
import torch
from mlflow import MlflowClient

from mfseg.bundles import BUNDLES
from mfseg.errors import MfsegError, root_cause
from mfseg.storage.runs import read_state

# Ranks get uneven shares of MFLUnet's validation images, and there are too few of MFA-Net's to go round.
TRAINING, VALIDATION = 4, {"mflunet": 3, "mfanet": 1}


@pytest.fixture(scope="session")
def notes(few, runs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    images = sorted(file.name for file in (few / "images").iterdir())
    for network, count in VALIDATION.items():
        parts = zip(images, ["train"] * TRAINING + ["val"] * count, strict=False)
        (folder / f"{network}.csv").write_text("image,split\n" + "".join(f"images/{a},{b}\n" for a, b in parts))
    torchrun = ["-m", "torch.distributed.run", "--standalone", "--local-addr", "127.0.0.1", "--nproc-per-node", "2"]
    loopback = {"GLOO_SOCKET_IFNAME": socket.if_indextoname(1), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, *torchrun, Path(__file__).with_name("two_ranks.py"), few, folder, runs]
    done = subprocess.run(command, env=os.environ | loopback, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stderr
    return {name: [json.loads((folder / f"{name}-{rank}.json").read_text()) for rank in (0, 1)] for name in VALIDATION}


def test_ranks_share_out_each_epoch_and_keep_equal_weights(notes, network):
    first, second = notes[network]
    for epoch in (slice(0, 2), slice(2, None)):
        assert sorted(first["train"][epoch] + second["train"][epoch]) == list(range(TRAINING))
    assert first["weights"] == second["weights"] and len(set(first["weights"])) == 2


def test_validation_counts_each_image_once_on_one_model(notes, network):
    first, second = notes[network]
    assert first["counted"] == second["counted"] == [VALIDATION[network]] * 2
    assert first["validated"] == second["validated"]
    assert (first["val"], second["val"]) == {"mflunet": ([0, 2] * 2, [1] * 2), "mfanet": ([0] * 2, [0] * 2)}[network]


def test_a_resumed_run_ends_as_an_unbroken_one_and_each_is_one_mlflow_run(notes, network, runs):
    folders = [runs / f"ranks-{network}-{kind}" for kind in ("whole", "resumed")]
    torch.testing.assert_close(*(torch.load(folder / "models/model.pt") for folder in folders), rtol=0, atol=0)
    client = MlflowClient(f"sqlite:///{runs / 'mlflow.db'}")
    experiment = client.get_experiment_by_name("mfseg").experiment_id
    logged = client.search_runs([experiment], f"params.processes = '2' and params.bundle = '{network}'")
    assert sorted(run.info.run_id for run in logged) == sorted(read_state(folder)["mlflow_run"] for folder in folders)
    for run in logged:
        assert run.info.status == "FINISHED"
        assert [one.step for one in client.get_metric_history(run.info.run_id, "train_loss")] == [1, 2]


def test_the_overlay_without_torchrun_says_so(few, tmp_path):
    configs = [str(BUNDLES / f"mflunet/configs/{name}.yaml") for name in ("train", "multi_gpu_train")]
    with pytest.raises(RuntimeError) as raised:
        monai.bundle.run("training", config_file=configs, dataset_dir=str(few), output_dir=str(tmp_path))
    assert isinstance(cause := root_cause(raised.value), MfsegError) and "needs torchrun" in str(cause)
