"""Seeds, folds and variants as one command, and the script that is built on it."""

import csv
import json
import re
import shutil
from collections import Counter
from statistics import fmean

import numpy as np
import pytest
import reproduce
import torch
from mlflow import MlflowClient
from monai.networks import nets

import mfseg
from mfseg.cli import main
from mfseg.cli.training_options import parse_settings
from mfseg.data import find_dataset, split
from mfseg.data.phantoms import phantom, write_phantoms
from mfseg.data.splitting import groups
from mfseg.data.splitting.folds import k_folds
from mfseg.errors import InputError
from mfseg.evaluating.comparing import Scoring, compare
from mfseg.networks import MFANet, MFLUnet
from mfseg.storage.runs import read_state
from mfseg.training import History, with_plain_outputs
from mfseg.training.experiments.experiment import Experiment
from mfseg.writing import write_picture

# Exporting is most of the time that these runs take, and this network exports fastest.
VARIANTS = """
conv: {network_def: {_target_: torch.nn.Conv2d, in_channels: 3, out_channels: 1, kernel_size: 1}, learning_rate: 1e-2}
"""


@pytest.fixture
def experiment(runs, tmp_path, no_sockets):
    (tmp_path / "variants.yaml").write_text(VARIANTS)

    def run(data, *words, command=lambda words: main(["experiment", *words])):
        tiny = ["--epochs", 2, "--set", "size=32", "--set", f"tracking_uri=sqlite:///{runs / 'mlflow.db'}"]
        return command([str(word) for word in (data, "--out", tmp_path / "out", *tiny, *words)])

    return run


def rows(table, part=None):
    with table.open() as file:
        return {row["image"] for row in csv.DictReader(file) if part is None or row["split"] == part}


def summary(run):
    return json.loads((run / "scores/summary.json").read_text())


def test_seeds_share_a_split_resume_and_are_grouped(experiment, few, runs, tmp_path, monkeypatch, capsys):
    out, words = tmp_path / "out", ["--variants", tmp_path / "variants.yaml", "--seeds", 2]
    epochs, searches, begin, search = [], [], History._begin, groups.find_copies

    def count_and_stop_once(history):
        epochs.append(len(history.rows))
        if len(epochs) == 4:
            raise KeyboardInterrupt
        begin(history)

    monkeypatch.setattr(History, "_begin", count_and_stop_once)
    monkeypatch.setattr(groups, "find_copies", lambda *given: searches.append(1) or search(*given))
    assert experiment(few, *words) == 130
    assert len(searches) == 1
    scored_at = (out / "conv/seed0/scores/summary.json").stat().st_mtime_ns
    assert experiment(few, *words, "--variant", "typo", "epohcs=1") == 1
    assert "typo/seed0 failed: there is no setting `epohcs`" in capsys.readouterr().err
    assert epochs == [0, 1, 0, 1, 1] and (out / "conv/seed0/scores/summary.json").stat().st_mtime_ns == scored_at
    assert list((out / "comparison").glob("*.html"))

    folders = [out / "conv/seed0", out / "conv/seed1"]
    assert len({(folder / "splits.csv").read_text() for folder in folders}) == 1
    assert len({read_state(folder)["best"]["train_loss"] for folder in folders}) == 2
    assert rows(folders[1] / "scores/cases.csv") == rows(folders[1] / "splits.csv", "test")
    assert [read_state(folders[1])[key] for key in ("variant", "fold")] == ["conv", None]
    client = MlflowClient(f"sqlite:///{runs / 'mlflow.db'}")
    logged = [client.get_run(read_state(folder)["mlflow_run"]) for folder in folders]
    (parent,) = {run.data.tags["mlflow.parentRunId"] for run in logged}
    scores = [summary(folder)["dice_pooled"] for folder in folders]
    assert [run.data.metrics["test_dice_pooled"] for run in logged] == scores
    assert client.get_run(parent).data.metrics["test_dice_pooled"] == fmean(scores)
    assert client.get_run(parent).data.params["macs"] == str(3 * 32 * 32)
    assert [file.path for file in client.list_artifacts(logged[0].info.run_id)] == ["model"]

    assert experiment(few, *words, "--score-on", "validation") == 0
    assert rows(folders[0] / "scores/cases.csv") == rows(folders[0] / "splits.csv", "val") and len(epochs) == 5
    assert experiment(few, *words, "--epochs", 3) == 2
    assert "epochs was 2" in capsys.readouterr().err
    fewer = shutil.copytree(few, tmp_path / "fewer", ignore=shutil.ignore_patterns("000.png"))
    assert experiment(fewer, *words) == 2
    assert "other data" in capsys.readouterr().err


def test_folds_score_each_case_once_and_never_touch_given_test_rows(experiment, few, runs, tmp_path):
    images = [f"images/{file.name}" for file in sorted((few / "images").iterdir())]
    parts = zip(images, ["test"] * 2 + ["val"] + ["train"] * 5, strict=True)
    (tmp_path / "given.csv").write_text("image,split\n" + "".join(f"{name},{part}\n" for name, part in parts))
    # Like the default number of epochs, this comes out differently in each fold.
    words = ["--set", "clip_norm=$100 + @membership.fold", "--splits", tmp_path / "given.csv"]
    assert experiment(few, "--variants", tmp_path / "variants.yaml", "--folds", 2, *words) == 0
    folders = [tmp_path / f"out/conv/fold{fold}-seed0" for fold in (0, 1)]
    assert sorted(name for folder in folders for name in rows(folder / "scores/cases.csv")) == images[2:]
    assert all(rows(folder / "splits.csv") == set(images[2:]) for folder in folders)
    assert [read_state(folder)["fold"] for folder in folders] == [0, 1]
    logged = [read_state(folder)["mlflow_run"] for folder in folders]
    compare(logged, tmp_path / "logged", Scoring(few, tmp_path / "given.csv", {}, f"sqlite:///{runs / 'mlflow.db'}"))
    with (tmp_path / "logged/comparison.csv").open() as file:
        assert [(row["name"], row["runs"]) for row in csv.DictReader(file)] == [("conv", "2")]


def test_corrected_test_masks_are_scored_again(experiment, few, tmp_path):
    data, run = shutil.copytree(few, tmp_path / "data"), tmp_path / "out/conv/seed0"
    (tmp_path / "given.csv").write_text("image,split\nimages/001.png,train\nimages/000.png,val\nimages/002.png,test\n")
    words = ["--variants", tmp_path / "variants.yaml", "--seeds", 1, "--splits", tmp_path / "given.csv"]
    for lesions in (1, 2):
        mask = np.zeros((48, 80), np.uint8)
        mask[10:30, 10:30], mask[10:30, 50:70] = 255, 255 * (lesions > 1)
        write_picture(data / "masks/002.png", mask)
        assert experiment(data, *words) == 0 and summary(run)["lesions"] == lesions


@pytest.mark.parametrize(
    ("other", "has_seen", "starts"),
    [
        ({"learning_rate": 0.1}, 0, ["own", "own"]),
        ({"init": None}, 0, ["own", None]),
        ({"network": "mfanet", "init": "mine"}, 0, ["own", "mine"]),
        ({"network": "mfanet"}, 0, [None, None]),
        ({"network_def#fusion": "none"}, 0, [None, None]),
        ({"paper": True}, 0, [None, None]),
        ({"learning_rate": 0.1}, 1, [None, None]),
    ],
)
def test_no_variant_gets_a_head_start_unawares(few, tmp_path, monkeypatch, capsys, other, has_seen, starts):
    monkeypatch.setattr("mfseg.training.experiments.experiment.count_seen", lambda *_: has_seen)
    variants = Experiment(few, tmp_path, {"plain": {}, "other": other}, {}).variants
    assert [one.settings.get("init", "own") for one in variants] == starts
    assert ("start from random weights" in capsys.readouterr().err) == (starts[0] is None)


def test_a_folder_holds_one_experiment_at_a_time(experiment, few, tmp_path, capsys, in_use):
    in_use(tmp_path / "out/experiment.json")
    assert experiment(few) == 2
    assert "another mfseg is writing" in capsys.readouterr().err and not list(tmp_path.glob("out/[!.]*"))


def test_folds_keep_groups_whole(data, tmp_path):
    dataset = find_dataset(data)
    lines = "".join(f"{case.name},p{number // 3}\n" for number, case in enumerate(dataset.cases))
    (tmp_path / "groups.csv").write_text(f"image,group\n{lines}")
    folds = k_folds(dataset, split(dataset, tmp_path / "groups.csv", find_copies=False), 5, 0)
    assert sorted(case.name for fold in folds for case in fold.test) == [case.name for case in dataset.cases]
    for fold in folds:
        named = [set(map(fold.group_of, part)) for part in (fold.train, fold.val, fold.test)]
        assert all(named) and sum(map(len, named)) == len(set.union(*named)) and 9 <= len(fold.test) <= 15


@pytest.mark.parametrize("tie", ["copies", "patient"])
def test_folds_keep_related_images_together_whatever_groups_a_table_gives_them(tmp_path, tie):
    lines = ["image,group,patient"]
    for number in range(16):
        image, mask = phantom(np.random.default_rng(number % 8 if tie == "copies" else number), (64, 96))
        write_picture(tmp_path / f"data/images/{number}.png", image)
        write_picture(tmp_path / f"data/masks/{number}.png", mask)
        lines.append(f"images/{number}.png,g{number},{number % 8 if tie == 'patient' else 'anonymous'}")
    (table := tmp_path / "groups.csv").write_text("\n".join(lines))
    folds = k_folds(dataset := find_dataset(tmp_path / "data"), split(dataset, table), 4, seed=0)
    parts = [part for fold in folds for part in (fold.train, fold.val, fold.test)]
    assert {count for part in parts for count in Counter(int(case.image.stem) % 8 for case in part).values()} == {2}


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--variant", "../up"], "made of letters"),
        (["--variant", "epochs=3"], "starts with its name"),
        (["--variant", "a", "--variant", "a"], "two variants"),
        (["--variant", "comparison"], "own folders"),
        (["--variant", "a", "network=unet"], "network_def"),
        (["--variant", "a", "splits=x.csv"], "the same for all"),
        (["--variant", "a", "size=[1"], "not valid YAML"),
        (["--variant", "a", "data_options#classes=b"], "give `data_options` whole"),
        (["--variant", "a", "--variant", "A"], "differ only in case"),
        (["--set", "seed=1"], "for each run"),
        (["--seeds", 0], "1 or more"),
        (["--folds", 1], "2 or more"),
        (["--folds", 9], "too few for 9 folds"),
    ],
)
def test_a_wrong_plan_is_refused_before_anything_is_written(experiment, few, tmp_path, capsys, words, message):
    assert experiment(few, *words) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_a_folder_with_other_files_is_refused(experiment, few, tmp_path, capsys):
    (tmp_path / "out/splits").mkdir(parents=True)
    assert experiment(few) == 2 and "not an experiment's" in capsys.readouterr().err


def test_values_are_read_as_a_person_means_them():
    pairs = ["a=1e-3", "b={lr: 2E5, on_gpu: false}", "c=@size", "d=-1", "e=1e", "f=$1 + 1"]
    expected = [0.001, {"lr": 200000.0, "on_gpu": False}, "@size", -1, "1e", "$1 + 1"]
    assert list(parse_settings(pairs).values()) == expected


def test_the_baselines_go_all_the_way_to_scores(experiment, few, tmp_path):
    assert experiment(few, "--rows", "ours-une*", "--seeds", 1, command=reproduce.main) == 0
    for row, network in (("ours-unext-s", "peers.unext.UNeXtS"), ("ours-unet", "UNet")):
        run = tmp_path / "out" / row / "seed0"
        assert mfseg.load(run).record.network["_target_"] == network and summary(run)["images"] > 0


def test_the_rows_have_the_sizes_of_the_papers_ablations():
    def parameters(row):
        arguments = {key.split("::")[1]: value for key, value in row.items() if "::" in key}
        return sum(
            one.numel() for one in {"mflunet": MFLUnet, "mfanet": MFANet}[row["network"]](**arguments).parameters()
        )

    assert [parameters(row) for row in reproduce.ROWS.values() if row.get("paper")] == [
        *(38_757, 40_517, 44_389, 85_060, 60_552, 46_022, 33_821, 104_316, 31_420, 111_653, 38_757),
        *(2_827_613, 3_263_795, 3_267_989, 2_827_605),
    ]


@pytest.mark.parametrize(
    ("kind", "arguments", "maps"),
    [
        (nets.BasicUNetPlusPlus, {"features": [4] * 6, "deep_supervision": True}, 4),
        (
            nets.DynUNet,
            {"kernel_size": [3] * 3, "strides": [1, 2, 2], "upsample_kernel_size": [2, 2], "deep_supervision": True},
            2,
        ),
    ],
)
def test_monais_other_kinds_of_output_become_maps(kind, arguments, maps):
    network = with_plain_outputs(kind(spatial_dims=2, in_channels=3, out_channels=1, **arguments))
    images = torch.rand(2, 3, 32, 32)
    assert [one.shape for one in network(images)] == [(2, 1, 32, 32)] * maps
    assert network.eval()(images).shape == (2, 1, 32, 32)


@pytest.fixture
def sites(tmp_path):
    for seed, name in enumerate(("oslo", "são paulo"), 11):
        write_phantoms(tmp_path / name, 6, seed=seed, shape=(64, 96))
    parts = zip(sorted((tmp_path / "oslo/images").iterdir()), ["test"] * 2 + ["val"] + ["train"] * 3, strict=True)
    (tmp_path / "oslo.csv").write_text("image,split\n" + "".join(f"{file.name},{part}\n" for file, part in parts))
    return [tmp_path / "oslo", tmp_path / "são paulo"]


def test_each_site_is_scored_by_a_model_that_never_saw_it(runs, sites, tmp_path, capsys, no_sockets):
    (tmp_path / "variants.yaml").write_text(VARIANTS)
    words = ["experiment", *sites, "--out", tmp_path / "out", "--splits", tmp_path / "oslo.csv", "--splits", "none"]
    words += ["--variants", tmp_path / "variants.yaml", "--leave-one-site-out", "--epochs", 1, "--set", "size=32"]
    words += ["--set", f"tracking_uri=sqlite:///{runs / 'mlflow.db'}"]
    folders = {"oslo": tmp_path / "out/conv/site-oslo-seed0", "são paulo": tmp_path / "out/conv/site-s-o-paulo-seed0"}
    for score_on, counts in (("validation", [4, 6]), ("test", [6, 6])):
        assert main([*map(str, words), "--score-on", score_on]) == 0
        text = capsys.readouterr().out
        for (site, folder), count in zip(folders.items(), counts, strict=True):
            found = summary(folder)
            assert (found["by_site"][site]["images"], found["images"], read_state(folder)["fold"]) == (
                count,
                count,
                site,
            )
            assert re.search(rf"{site} +conv +1 +{100 * found['dice_mean']:.1f}", text)
    learnt = [rows(one / "splits.csv", "train") | rows(one / "splits.csv", "val") for one in folders.values()]
    assert [Counter(name.split("/")[0] for name in names) for names in learnt] == [{"são paulo": 6}, {"oslo": 4}]
    with pytest.raises(InputError, match="has seen 6 images of são paulo"):
        Experiment(sites, tmp_path / "again", {"a": {"init": folders["oslo"]}}, {}, leave_one_site_out=True)
    with pytest.raises(InputError, match="it is one site"):
        Experiment(sites[0], tmp_path / "again", {"a": {}}, {}, leave_one_site_out=True)


def test_an_ablation_is_set_against_the_variant_that_it_is_taken_from(few, tmp_path):
    rows = {"plain": {}, "ablated": {"network_def#fusion": "none"}, "paper": {"paper": True}}
    for names, expected in ((rows, ["fast", "fast", None]), (["plain", "paper"], [None, None])):
        variants = Experiment(few, tmp_path, {name: rows[name] for name in names}, {}).variants
        assert [one.settings.get("network_def::variant") for one in variants] == expected
