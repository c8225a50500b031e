import csv
import shutil

import numpy as np
import pytest
from core.levels import EXACT, NARROW, level_run, narrow_dice, write_steps

from mfseg.cli import main
from mfseg.data import find_dataset
from mfseg.storage.models import ONNX_FILE
from mfseg.writing import write_picture


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return write_steps(tmp_path / "data")


def command(*words):
    return main([str(word) for word in words])


def compare(*words):
    return command("compare", *words, "--out", "out")


def table(name="comparison", **wanted):
    with open(f"out/{name}.csv") as file:  # noqa: PTH123
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def column(name):
    return [float(row[name]) for row in table()]


def test_seeds_form_one_row_and_differences_are_paired(data, tmp_path, capsys):
    runs = [
        level_run(tmp_path / "narrow", data, NARROW),
        level_run(tmp_path / "a", data, EXACT, recipe="mixed"),
        level_run(tmp_path / "b", data, NARROW, recipe="mixed", seed=1),
        level_run(tmp_path / "=<exact>", data, EXACT),
    ]
    before = sorted(runs[0].rglob("*"))
    assert compare(*runs, runs[0]) == 0
    narrow = narrow_dice(range(8))
    assert [row["name"] for row in table()] == ["'=<exact>", "a and 1 more", "narrow"]
    assert column("dice_mean") == pytest.approx([1, (1 + narrow) / 2, narrow])
    assert float(table()[1]["dice_mean_sd"]) == pytest.approx((1 - narrow) / 2**0.5)
    exact, mixed = table("differences", figure="dice_mean")
    assert float(exact["low"]) == pytest.approx(1 - float(table()[2]["dice_mean_high"]))
    # Unpaired resamples would not give the mixed row exactly half of the exact one's interval.
    assert [float(mixed[end]) for end in ("low", "high")] == pytest.approx(
        [float(exact[end]) / 2 for end in ("low", "high")]
    )
    # The mixed row's lead is certain over cases, but no greater than what its seeds differ by.
    assert (exact["verdict"], mixed["verdict"]) == ("better", "")
    assert f"{(1 + narrow) / 2:.3f} ± " in capsys.readouterr().out and sorted(runs[0].rglob("*")) == before
    page = (tmp_path / "out/comparison.html").read_text()
    assert "=&lt;exact&gt;: 150 parameters, 4.00 ms" in page and "<exact>" not in page and "data:image/jpeg" in page


def test_the_ranking_figure_and_the_baseline_can_be_chosen(data, tmp_path):
    runs = [level_run(tmp_path / name, data, level) for name, level in (("narrow", NARROW), ("exact", EXACT))]
    assert compare(*runs, "--by", "hd95_px", "--baseline", runs[1]) == 0
    assert [row["name"] for row in table()] == ["exact", "narrow"]
    assert [(row["name"], row["verdict"]) for row in table("differences", figure="hd95_px")] == [("narrow", "worse")]
    for wrong in (["--by", "dice"], ["--by", "hd95_mm"], ["--baseline", "wide"]):
        assert compare(*runs, *wrong) == 2


def test_an_experiments_folds_are_pooled(data, tmp_path, capsys):
    for variant, level in (("narrow", NARROW), ("exact", EXACT)):
        for fold, tested in enumerate([range(2), range(2, 8)]):
            level_run(tmp_path / f"study/{variant}/fold{fold}-seed0", data, level, tested, variant=variant, fold=fold)
    level_run(tmp_path / "study/exact/fold0-seed1", data, EXACT, finished=False)
    assert compare("study") == 0
    assert [(row["name"], row["runs"], row["repeats"]) for row in table()] == [
        ("exact", "2", "1"),
        ("narrow", "2", "1"),
    ]
    assert column("dice_mean") == pytest.approx([1, narrow_dice(range(8))])
    assert "fold0-seed1, which has not finished" in capsys.readouterr().out
    # On one test set they are repeats, and have seen some of it.
    (tmp_path / "all.csv").write_text("image,split\n" + "".join(f"images/{n}.png,test\n" for n in range(8)))
    assert compare("study", "--splits", "all.csv") == 0
    assert column("repeats") == [2, 2] and "narrow was trained or chosen on 6 of" in capsys.readouterr().out


def test_cases_are_told_apart_by_content_and_not_by_name(data, tmp_path, capsys):
    def scores(name):
        assert command("evaluate", name, "--predictions", f"{name}/masks", "--out", f"{name}-scores") == 0
        return f"{name}-scores"

    run = level_run(tmp_path / "run", data, NARROW)
    write_steps(tmp_path / "other", seed=1)
    assert compare(run, scores("other")) == 2
    assert "different cases" in capsys.readouterr().err and not (tmp_path / "out/comparison.csv").exists()
    shutil.copytree(data, "redrawn")
    write_picture("redrawn/masks/3.png", np.zeros((64, 64), np.uint8))
    assert compare(run, scores("redrawn")) == 2
    assert "other masks for images/3.png" in capsys.readouterr().err
    for file in list(shutil.copytree(data, tmp_path / "renamed").glob("*/*.png")):
        file.rename(file.with_stem(f"scan{9 - int(file.stem)}"))
    assert compare(run, scores("renamed")) == 0
    assert column("dice_mean") == pytest.approx([1, narrow_dice(range(8))])


def test_moved_data_keeps_the_runs_split_and_other_data_does_not(data, tmp_path, capsys):
    fingerprint = (dataset := find_dataset(data)).fingerprint(dataset.cases[1:6:2])
    run = level_run(tmp_path / "run", data, NARROW, tested=[6, 7], data={"val_fingerprint": fingerprint})
    data.rename("moved")
    assert compare(run) == 2 and "give --data" in capsys.readouterr().err
    assert compare(run, "--data", "moved") == 0 and column("dice_mean") == pytest.approx([narrow_dice([6, 7])])
    assert compare(run, "--data", write_steps(tmp_path / "other", seed=1)) == 0
    assert column("dice_mean") == pytest.approx([narrow_dice(range(8))])


def test_a_runs_own_scores_need_no_data_and_damaged_ones_are_named(data, tmp_path, capsys):
    run = level_run(tmp_path / "run", data, NARROW)
    assert command("evaluate", data, "--model", run, "--out", run / "scores") == 0
    shutil.rmtree(data)
    assert compare(run) == 0 and "have moved or changed" in (tmp_path / "out/comparison.html").read_text()
    (run / "scores/cases.json").write_text("[")
    assert compare(run) == 2 and f"{run / 'scores'}: its summary.json or" in capsys.readouterr().err


def test_mlflow_runs_are_fetched_and_scored(data, tmp_path, capsys):
    from mfseg.training.tracking.store import connect

    uri = f"sqlite:///{tmp_path}/store.db"
    client, experiment = connect(uri, "study")
    parent, ids = client.create_run(experiment).info.run_id, []
    for level, seed, tags in ((NARROW, 0, {}), *((EXACT, seed, {"mlflow.parentRunId": parent}) for seed in (0, 1))):
        ids.append(run := client.create_run(experiment, run_name=f"level{level}", tags=tags).info.run_id)
        for key, value in {"bundle": "mflunet", "seed": seed, "parameters": level, "recipe_fingerprint": level}.items():
            client.log_param(run, key, value)
        client.log_metric(run, "latency_ms", 1 + seed)
        client.log_artifact(run, level_run(tmp_path / f"run{run}", data, level, range(4, 8)) / ONNX_FILE, "model")
        client.set_terminated(run)
    assert compare(f"runs:/{ids[0]}", parent, "--data", data, "--tracking-uri", uri) == 0
    assert column("dice_mean") == pytest.approx([1, narrow_dice(range(4, 8))])
    assert (column("repeats"), column("latency_ms"), column("parameters")) == ([2, 1], [1.5, 1], [EXACT, NARROW])
    for words, cause in (
        ([ids[0], "--tracking-uri", uri], "give --data"),
        (["0" * 32, "--data", data, "--tracking-uri", uri], "MLflow could not give"),
        ([ids[0], "--data", data, "--tracking-uri", "sqlite:///none.db"], "no such MLflow store"),
    ):
        assert compare(*words) == 2 and cause in capsys.readouterr().err
