import csv
import json
import re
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
    # Runs that each left a site out have its name as their fold, and need not have as many images.
    for run, site, images in zip(ids[1:], ("oslo", "lima"), (5, 6), strict=True):
        client.log_param(run, "fold", site)
        client.log_param(run, "train_images", images)
    assert compare(parent, "--data", data, "--tracking-uri", uri) == 0 and column("runs") == [2]
    for words, cause in (
        ([ids[0], "--tracking-uri", uri], "give --data"),
        (["0" * 32, "--data", data, "--tracking-uri", uri], "MLflow could not give"),
        ([ids[0], "--data", data, "--tracking-uri", "sqlite:///none.db"], "no such MLflow store"),
    ):
        assert compare(*words) == 2 and cause in capsys.readouterr().err


def site_run(folder, sites, level, tested, **state):
    """A run on the folders `sites`, which has seen none of their images. `tested` gives each site's test images."""
    run = level_run(folder, sites[0], level, **state)
    rows = "".join(
        f"{site}/images/{n}.png,{'test' if n in tested.get(site, ()) else 'val' if n else 'train'},{site}\n"
        for site in (path.name for path in sites)
        for n in range(8)
    )
    (run / "splits.csv").write_text(f"image,split,site\n{rows}")
    (run / "configs/train.yaml").write_text(json.dumps({"dataset_dir": list(map(str, sites))}))
    return run


@pytest.fixture
def sites(tmp_path, monkeypatch):
    """They lie at different depths, and the output goes into the folder that holds them both."""
    monkeypatch.chdir(tmp_path)
    return [write_steps(tmp_path / "oslo"), write_steps(tmp_path / "far/away/<lima>", seed=1)]


def test_runs_on_several_sites_are_scored_on_them_all_and_on_each(sites, tmp_path, capsys):
    tested = {"oslo": [2, 3], "<lima>": [5, 6, 7]}
    runs = [site_run(tmp_path / name, sites, level, tested) for name, level in (("narrow", NARROW), ("exact", EXACT))]
    for words in ([], ["--data", sites[1], "--data", sites[0]]):
        assert compare(*runs, *words) == 0
        assert column("dice_mean") == pytest.approx([1, narrow_dice([2, 3, 5, 6, 7])])
        for site, numbers in tested.items():
            assert column(f"dice_mean_at_{site}") == pytest.approx([1, narrow_dice(numbers)])
    lima, oslo = (f"{narrow_dice(tested[site]):.3f}" for site in sorted(tested))
    assert re.search(rf"<lima> +oslo\nexact .*\nnarrow +{lima} +{oslo}\n", capsys.readouterr().out)
    page = (tmp_path / "out/comparison.html").read_text()
    assert "Comparison on &lt;lima&gt;, oslo" in page and f"<td>{lima}<small>" in page and "moved or" not in page
    assert "<lima>" not in page
    assert command("compare", "out/scores/1-narrow", "--out", sites[1] / "out") == 2
    assert "inside the data folder" in capsys.readouterr().err
    shutil.rmtree(sites[1])
    assert compare(*runs) == 2 and f"{sites[1]}, is not there" in capsys.readouterr().err


def test_each_data_folder_may_have_its_own_split_table(sites, tmp_path):
    (tmp_path / "oslo.csv").write_text("image,split\nimages/1.png,test\n")
    model = level_run(tmp_path / "run", sites[0], NARROW) / ONNX_FILE
    assert compare(model, "--data", sites[0], "--data", sites[1], "--splits", "oslo.csv", "--splits", "none") == 0
    assert column("dice_mean") == pytest.approx([narrow_dice([1, *range(8)])])


def test_runs_that_each_leave_a_site_out_are_pooled(sites, tmp_path):
    for number, (site, level) in enumerate(zip(sites, (EXACT, NARROW), strict=True)):
        facts = {"recipe": "one", "variant": "default", "fold": site.name}
        site_run(tmp_path / f"study/default/site{number}-seed0", sites, level, {site.name: range(8)}, **facts)
    assert compare("study") == 0
    assert [(row["name"], row["runs"], row["repeats"]) for row in table()] == [("default", "2", "1")]
    found = [*column("dice_mean_at_oslo"), *column("dice_mean_at_<lima>"), *column("dice_mean")]
    assert found == pytest.approx([1, narrow_dice(range(8)), (1 + narrow_dice(range(8))) / 2])


def test_a_report_shows_each_site_and_what_the_images_were_grouped_by(sites, tmp_path, capsys):
    run = site_run(tmp_path / "run", sites, NARROW, {"oslo": [2, 3], "<lima>": [5, 6, 7]})
    assert command("evaluate", *sites, "--model", run, "--splits", run / "splits.csv", "--out", "out") == 0
    text, page = capsys.readouterr().out, (tmp_path / "out/report.html").read_text()
    assert re.search(rf"\n<lima> +3 +{narrow_dice([5, 6, 7]):.3f} ", text)
    assert f"<b>&lt;lima&gt;</b>: mean Dice {narrow_dice([5, 6, 7]):.3f}" in page and "<lima>" not in page
    grouped_by = json.loads((tmp_path / "out/summary.json").read_text())["grouped_by"]
    assert f"Grouped by {grouped_by}." in text and f"Grouped by {grouped_by}." in page
