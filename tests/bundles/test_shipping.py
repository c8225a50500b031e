"""scripts/ship.py on a tiny run, and whatever really is shipped."""

import json
import re
import shutil
import subprocess
import sys

import monai.bundle
import pytest
import ship
import torch
import yaml

import mfseg
from mfseg.bundles import BUNDLES
from mfseg.cli import main
from mfseg.data.phantoms import write_phantoms
from mfseg.errors import InputError
from mfseg.export.source import Source
from mfseg.storage import models
from mfseg.training import TrainedModel, train

FACTS = yaml.safe_load(ship.FACTS.read_bytes())


def command(*words):
    return main([str(word) for word in words])


def read_json(path):
    return json.loads(path.read_bytes())


def assert_fit_to_ship(name):
    source, segment = Source(name), mfseg.load(name)
    assert source.record == segment.record
    assert segment.record.modalities == FACTS["models"][name]["modalities"]
    source.reference.check("shipped ONNX model", segment.runtime, half=True)
    card = (source.folder / models.CARD_FILE).read_text(encoding="utf-8")
    assert card.startswith(f"# {name}\n")
    assert all(words in card for words in ("Terms:", "mfseg train", "| `--accurate` |", "## Known failures"))
    for file in source.folder.rglob("*.*"):
        assert file.suffix != ".csv"
        assert not re.search(rb"/(tmp|home|root|work|Users|var)/\w", file.read_bytes()), file


@pytest.mark.parametrize("name", models.shipped_models())
def test_a_shipped_model(name):
    assert_fit_to_ship(name)
    folder = models.model_folder(name)
    held = {file.relative_to(folder) for file in folder.rglob("*.*")}
    assert held == {models.ONNX_FILE, models.WEIGHTS_FILE, models.RECORD_FILE, models.METADATA_FILE, models.CARD_FILE}


def test_only_a_run_folder_hides_a_shipped_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mflunet-general/masks").mkdir(parents=True)
    assert models.model_folder("mflunet-general") == models.shipped_models()["mflunet-general"]
    (tmp_path / "mflunet-general/run.json").touch()
    with pytest.raises(InputError, match="finished run"):
        models.model_folder("mflunet-general")


def test_the_shipped_models_fit_their_room():
    assert ship.shipped_bytes(BUNDLES) <= ship.MOST_BYTES == 30_000_000


@pytest.fixture(scope="module")
def shipping(trained, network, data, tmp_path_factory):
    """The name, the temporary folder, and ship.py's arguments, once it has run on phantoms in place of real scans."""
    folder, name = tmp_path_factory.mktemp("shipping"), f"{network}-thyroid"
    shutil.copytree(data, folder / "ddti")
    write_phantoms(folder / "cvc_clinicdb", 4, seed=7, shape=(96, 144))
    (folder / "splits").mkdir()
    shutil.copy(trained / "splits.csv", folder / "splits/ddti.csv")
    facts = FACTS["models"][name] | {"unseen": ["cvc_clinicdb"], "failures": ["It mistakes shadows."]}
    (folder / "facts.yaml").write_text(json.dumps(FACTS | {"models": FACTS["models"] | {name: facts}}))
    options = {"data": folder, "facts": folder / "facts.yaml", "bundles": folder / "bundles", "reports": folder / "out"}
    words = [name, str(trained), *(f"--{key}={value}" for key, value in options.items())]
    assert ship.main(words) == 0
    return name, folder, words


@pytest.fixture
def name(shipping, monkeypatch):
    monkeypatch.setattr(models, "_bundles_folder", lambda: shipping[1] / "bundles")
    return shipping[0]


def test_the_packed_model_is_smaller_and_its_card_has_its_scores(name, shipping, trained, data, tmp_path):
    assert_fit_to_ship(name)
    folder = models.model_folder(name)
    assert ship.folder_bytes(folder / "models") < 0.7 * ship.folder_bytes(trained / "models")
    assert command("evaluate", data, "--model", trained, "--splits", trained / "splits.csv", "--out", tmp_path) == 0
    plain, accurate = (read_json(shipping[1] / f"out/ddti-{mode}/summary.json") for mode in ("plain", "accurate"))
    assert plain["dice_mean"] == pytest.approx(read_json(tmp_path / "summary.json")["dice_mean"], abs=2e-3)
    assert accurate["accurate"] and not plain["accurate"]
    card = (folder / models.CARD_FILE).read_text(encoding="utf-8")
    for mode, summary in (("plain", plain), ("`--accurate`", accurate)):
        low, high = summary["intervals"]["dice_mean"]
        assert f"| {mode} | {summary['dice_mean']:.3f} ({low:.3f} to {high:.3f})" in card
    assert all(words in card for words in ("CVC-ClinicDB, all unseen (4)", "Pedraza", "shadows", "--set epochs=30"))


def test_the_name_works_in_every_interface(name, shipping, network, trained, few, tmp_path, no_export):
    folder = models.model_folder(name)
    before = {file: file.stat().st_mtime_ns for file in folder.rglob("*")}
    assert command("predict", few / "images", "--model", name, "--out", tmp_path / "ours") == 0
    assert command("export", name, "--out", tmp_path / "a.onnx") == 0
    assert command("export", name, "--out", tmp_path / "bundle") == 0
    config = str(BUNDLES / network / "configs/inference.yaml")
    monai.bundle.run(config_file=config, model_dir=name, dataset_dir=str(few), output_dir=str(tmp_path / "theirs"))
    assert len(list((tmp_path / "theirs/masks").rglob("*.png"))) == 8
    config, data = str(tmp_path / "bundle/configs/evaluate.yaml"), str(shipping[1] / "ddti")
    monai.bundle.run(config_file=config, dataset_dir=data, output_dir=str(tmp_path / "scores"))
    assert read_json(tmp_path / "scores/summary.json")["images_left_out_as_seen"] > 0
    train(network, few, tmp_path / "run", init=name, epochs=1, size=64, learning_rate=1e-9)
    first, tuned = (next(one.fill(one.build()).parameters()) for one in map(TrainedModel, (trained, tmp_path / "run")))
    torch.testing.assert_close(tuned, first, atol=1e-3, rtol=1e-3)
    assert {file: file.stat().st_mtime_ns for file in folder.rglob("*")} == before


def test_listing_and_naming(name, capsys, tmp_path, monkeypatch):
    assert command("models", "--json") == 0
    (facts,) = json.loads(capsys.readouterr().out)
    assert (facts["name"], facts["modalities"], facts["size"]) == (name, ["US"], 64)
    assert command("models") == 0
    assert re.search(rf"{name} .* {facts['scores']['test_dice_mean']:.3f} +DDTI", capsys.readouterr().out)
    assert command("models", name) == 0
    assert re.search(f"## Scores.*{re.escape(facts['folder'])}", capsys.readouterr().out, re.DOTALL)
    with pytest.raises(InputError, match=f"did you mean {name}"):
        mfseg.load(name[:-2])
    monkeypatch.chdir(tmp_path)
    (tmp_path / name).touch()
    assert models.model_folder(name) is None


def test_listing_needs_no_torch():
    script = "import sys; from mfseg.cli import main; assert main(['models']) == 0 and 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_a_refused_run_leaves_the_earlier_model(name, shipping, trained, tmp_path, monkeypatch, capsys):
    folder, words = models.model_folder(name), shipping[2]
    before = sorted(folder.parent.rglob("*")), (folder / models.CARD_FILE).stat().st_mtime_ns
    run = shutil.copytree(trained, tmp_path / "run")
    state = read_json(run / "run.json")
    (run / "run.json").write_text(
        json.dumps(state | {"chosen": {}, "settings": state["settings"] | {"init": str(tmp_path / "x")}})
    )
    assert ship.main([name, str(run), *words[2:]]) == 2
    assert "give --init" in capsys.readouterr().err
    with monkeypatch.context() as tight:
        tight.setattr(ship, "MOST_BYTES", 1000)
        assert ship.main(words) == 2
    assert (sorted(folder.parent.rglob("*")), (folder / models.CARD_FILE).stat().st_mtime_ns) == before
    copy = shutil.copytree(shipping[1] / "bundles", tmp_path / "bundles")
    assert ship.main([name, str(run), *words[2:-1], "--init=mflunet-general", f"--bundles={copy}"]) == 0
    (card,) = (file.read_text(encoding="utf-8") for file in copy.rglob("README.md"))
    assert "Through `mflunet-general`: **BUSI**" in card and "--set init=mflunet-general" in card
