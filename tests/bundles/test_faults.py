"""Kills, full disks, damaged files and the like: each gets one clear line, and costs no finished epoch."""

import json
import multiprocessing
import os
import shutil
import sys
import tempfile
from pathlib import Path

import kill_training
import monai.bundle
import pytest
import torch
from core.limits import files_limited_to

from mfseg.bundles import BUNDLES
from mfseg.cli import main
from mfseg.errors import REFUSALS, InputError, root_cause
from mfseg.storage.models import FORMAT_VERSION, RECORD_FILE, WEIGHTS_FILE, shipped_models
from mfseg.storage.output_lock import locked_output
from mfseg.storage.runs import read_history, read_state
from mfseg.training import History, TrainedModel, cache, train

TINY = {"epochs": 3, "size": 32, "batch_size": 4}
CONVOLUTION = {"_target_": "torch.nn.Conv2d", "in_channels": 3, "out_channels": 1, "kernel_size": 1}
NOBODY = 65534
posix = pytest.mark.skipif(os.name != "posix", reason="forks, and sets limits")


@pytest.fixture(scope="module")
def stopped(few, runs):
    """A run that has had one epoch."""

    plain = History._begin

    def begin(history):
        if history.rows:
            raise KeyboardInterrupt
        plain(history)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(History, "_begin", begin)
        train("mflunet", few, runs / "stopped", **TINY)
    return runs / "stopped"


@pytest.fixture
def out(stopped, runs, request):
    return shutil.copytree(stopped, runs / request.node.name)


@pytest.fixture(params=["mfseg", "monai"])
def refusal(request, few, capsys):
    """Trains by either command, and gives the line that it would print."""

    def by_mfseg(out, **settings):
        words = [f"--set={key}={value}" for key, value in (TINY | settings).items()]
        assert main(["train", str(few), "--out", str(out), *words]) == 2
        return capsys.readouterr().err.splitlines()[-1]

    def by_monai(out, **settings):
        config = str(BUNDLES / "mflunet/configs/train.yaml")
        with pytest.raises(RuntimeError) as raised:
            monai.bundle.run("training", config_file=config, dataset_dir=few, output_dir=out, **TINY | settings)
        cause = root_cause(raised.value)
        assert isinstance(cause, REFUSALS)
        return f"mfseg: {cause}"

    return {"mfseg": by_mfseg, "monai": by_monai}[request.param]


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("[!.]*.*")}


def in_a_child(check):
    child = multiprocessing.get_context("fork").Process(target=check)
    child.start()
    child.join()
    assert child.exitcode == 0


@posix
def test_a_training_killed_at_any_stage_resumes_to_the_same_files(tmp_path):
    kills = kill_training.campaign(tmp_path, count=1, seed=0, networks=["mflunet"], network_def=CONVOLUTION)
    assert kills.total() >= 2


@posix
def test_a_full_disk_keeps_the_last_checkpoint(refusal, few, out, no_export):
    before = (out / "checkpoint.pt").read_bytes()
    with files_limited_to(len(before) // 2):
        line = refusal(out, tracking_uri="nowhere://store")
    assert line.startswith(f"mfseg: {out}") and "too large" in line.lower()
    assert (out / "checkpoint.pt").read_bytes() == before and not list(out.glob(".*.pt"))
    train("mflunet", few, out, **TINY)
    assert len(read_history(out)["epoch"]) == 3


@posix
def test_a_full_disk_under_mapped_data_is_named(tmp_path):
    with files_limited_to(4096), pytest.raises(OSError, match="cannot be written"):
        cache._mapped(tmp_path, 4, torch.zeros(1000))


@posix
def test_a_read_only_folder_is_named(refusal, out, monkeypatch):
    def claim_unprivileged(*arguments, **keywords):
        # Only now, since Python itself may lie where other users cannot read.
        if os.getuid() == 0:
            os.setuid(NOBODY)
        return locked_output(*arguments, **keywords)

    def check():
        assert refusal(folder) == f"mfseg: {folder}: it cannot be written (permission denied)"

    monkeypatch.setattr("mfseg.training.run_folder.locked_output", claim_unprivileged)
    with tempfile.TemporaryDirectory() as name:
        (folder := shutil.copytree(out, Path(name).resolve(), dirs_exist_ok=True)).chmod(0o555)
        in_a_child(check)


def test_a_folder_in_use_is_left_alone(refusal, out, in_use):
    before = contents(out)
    in_use(out / "run.json")
    assert refusal(out).startswith(f"mfseg: {out}: another mfseg is writing")
    assert contents(out) == before


def flip_a_weight(path):
    content = bytearray(path.read_bytes())
    weight = max(torch.load(path)["network"].values(), key=torch.numel)
    content[content.index(bytes(weight.untyped_storage()))] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    "damage",
    [lambda path: path.write_bytes(path.read_bytes()[:9999]), flip_a_weight, lambda path: torch.save([1], path)],
    ids=["cut", "flipped", "foreign"],
)
def test_a_damaged_checkpoint_is_named_and_kept(refusal, out, damage):
    damage(out / "checkpoint.pt")
    before = contents(out)
    assert refusal(out).startswith(f"mfseg: {out / 'checkpoint.pt'}: it is damaged")
    assert contents(out) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": FORMAT_VERSION + 1}, "a newer mfseg wrote it"),
        ({"format_version": "1"}, "damaged"),
        ({"chosen": {"init": None}}, "init was None"),
    ],
    ids=["newer", "damaged", "other start"],
)
def test_a_run_of_another_version_is_left_alone(refusal, out, change, message):
    (out / "run.json").write_text(json.dumps(read_state(out) | change))
    before = contents(out)
    assert message in refusal(out) and contents(out) == before


@pytest.mark.parametrize(
    ("content", "message"),
    [([1], "does not hold a network's weights"), ({"w": torch.ones(1)}, "another network"), (sys.exit, "damaged")],
    ids=["list", "other", "code"],
)
def test_a_foreign_start_is_named(refusal, tmp_path, content, message):
    model = shutil.copytree(shipped_models()["mflunet-general"], tmp_path / "model")
    torch.save(content, model / WEIGHTS_FILE)
    line = refusal(tmp_path / "run", init=str(model))
    assert str(model) in line and message in line and not (tmp_path / "run").exists()


def test_a_record_that_does_not_fit_its_weights_is_named(tmp_path):
    model = shutil.copytree(shipped_models()["mflunet-general"], tmp_path / "model")
    record = json.loads((model / RECORD_FILE).read_bytes())
    for change, message in [({"classes": 2}, "another network"), ({"width": 2}, "cannot be built")]:
        (model / RECORD_FILE).write_text(json.dumps(record | {"network": record["network"] | change}))
        with pytest.raises(InputError, match=message):
            (trained := TrainedModel(model)).fill(trained.build())


def test_a_nan_loss_is_named_and_writes_no_model(refusal, runs, request):
    out = runs / request.node.name
    assert "the loss became nan" in refusal(out, learning_rate=1e30) and not (out / "models").exists()


def test_giving_what_was_chosen_resumes(few, out, no_export, capsys):
    train("mflunet", few, out, **TINY, init="mflunet-general")
    assert "resuming after epoch 1" in capsys.readouterr().err
