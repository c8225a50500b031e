"""The manual's commands and programs run, in order, on synthetic images, and its links lead somewhere."""

import re
import runpy
import shlex
import shutil
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import onnx
import pytest
from reading.samples import dicom

import mfseg
from mfseg.bundles import BUNDLES
from mfseg.cli import main
from mfseg.data.phantoms import write_phantoms
from mfseg.export import export_onnx
from mfseg.storage.models import ONNX_FILE, RECORD_KEY

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
BUNDLE = "python -m monai.bundle "
SHORT = ["--epochs", "1", "--set", "size=32"]
SHORTENED = {"train": SHORT, "experiment": [*SHORT, "--seeds", "1"]}
PLACEHOLDER = re.compile(r"\b[A-Z_]{3,}\b")
# These need arguments, an MLflow id or an unzipped export, and their own tests give them those.
TESTED_ELSEWHERE = ("sys.argv", "model_id", "bundle_dir")


def examples(page):
    """Each Python block of a page as text, and each command without a placeholder as a list of words."""
    for language, block in re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S):
        if language == "python":
            yield from [block] * (not any(word in block for word in TESTED_ELSEWHERE))
            continue
        for line in re.sub(r" \[--.*?\]", "", block.replace("\\\n", "")).splitlines():
            words = shlex.split(line, comments=True) if line.startswith(("mfseg ", BUNDLE)) else []
            yield from [words] * bool(words and not PLACEHOLDER.search(" ".join(words)))


@pytest.fixture(scope="module")
def desk(tmp_path_factory):
    """The folders and files that the pages assume their reader has."""
    folder = tmp_path_factory.mktemp("desk")
    write_phantoms(folder / "my_scans", 16, seed=0, shape=(64, 96))
    write_phantoms(folder / "outside_scans", 4, seed=1, shape=(64, 96))
    for seed, name in enumerate("ab", 2):
        write_phantoms(folder / f"hospital_{name}", 8, seed=seed, shape=(64, 96))
        parts = ["train"] * 4 + ["val"] * 2 + ["test"] * 2
        rows = "".join(f"images/{number:03d}.png,{part}\n" for number, part in enumerate(parts))
        (folder / f"{name}.csv").write_text(f"image,split\n{rows}")
    for name in ("scans", "new_scans"):
        shutil.copytree(folder / "outside_scans/images", folder / name)
    shutil.copytree(folder / "my_scans/masks", folder / "their_masks")
    shutil.copytree(BUNDLES, folder / "monai_bundles", ignore=shutil.ignore_patterns("shipped"))
    dicom(folder / "loop.dcm", np.stack([mfseg.read(file)[0] for file in (folder / "scans").iterdir()]))
    data, first = str(folder / "my_scans"), folder / "runs/first"
    assert main(["train", data, "--out", str(first), *SHORT]) == 0
    for name in ("second", "breast"):
        shutil.copytree(first, first.with_name(name))
    theirs = ["--predictions", str(folder / "their_masks"), "--splits", str(first / "splits.csv")]
    assert main(["evaluate", data, *theirs, "--out", str(folder / "their_scores")]) == 0
    return folder


def export_like(first):
    """Exporting is most of a short training's time, so a run with the network of `first` borrows its graph."""
    model = mfseg.load(first).record

    def export(network, record, path, images):
        if (record.network, record.size) != (model.network, model.size):
            return export_onnx(network, record, path, images)
        graph = onnx.load(first / ONNX_FILE)
        onnx.helper.set_model_props(graph, {RECORD_KEY: record.to_json()})
        return onnx.save(graph, path)

    return export


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.stem)
def test_the_examples_run(page, desk, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(desk, tmp_path / "desk", ignore=shutil.ignore_patterns("mlflow.db")))
    # These would serve for ever or call pip, so only their options are checked; tests/label starts the server.
    monkeypatch.setattr("mfseg.cli.label.run", lambda args: 0)
    monkeypatch.setattr("mfseg.cli.demo.IMAGES", 20)
    if page.stem != "tutorial":
        monkeypatch.setattr("mfseg.training.session.export_onnx", export_like(desk / "runs/first"))
    for example in examples(page):
        if isinstance(example, str):
            exec(example, {})
            continue
        for option, value in pairwise(example):
            if option in ("--out", "--output_dir"):
                assert Path(value).resolve().is_relative_to(tmp_path.resolve())
                shutil.rmtree(value, ignore_errors=True)
        if example[0] == "mfseg":
            assert main(example[1:] + SHORTENED.get(example[1], [])) == 0, example
        else:
            monkeypatch.setattr(sys, "argv", example[2:] + ["--epochs", "1", "--size", "32"] * ("training" in example))
            runpy.run_module("monai.bundle", run_name="__main__")
            assert any(Path(example[example.index("--output_dir") + 1]).iterdir())


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_the_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", one).lower().replace(" ", "-") for one in headings], (file, anchor)


def test_the_tutorials_pictures_are_small_and_all_in_use():
    pictures = list((ROOT / "docs/pictures").iterdir())
    shown = re.findall(r"\(pictures/([^)]*)\)", (ROOT / "docs/tutorial.md").read_text(encoding="utf-8"))
    assert {picture.name for picture in pictures} == set(shown)
    assert sum(picture.stat().st_size for picture in pictures) < 400_000
