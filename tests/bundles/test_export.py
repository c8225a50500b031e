import json
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import cv2
import monai.bundle
import numpy as np
import onnx
import pytest
import torch
from torch.jit.mobile import _load_for_lite_interpreter

import mfseg
from mfseg.cli import main
from mfseg.data.phantoms import write_phantoms
from mfseg.export import torchscript
from mfseg.export.from_pixels import FromPixels
from mfseg.export.source import Source
from mfseg.geometry import fit
from mfseg.transforms.outlining import named

ROOT = Path(__file__).parents[2]
# Runs a script with mfseg and torch out of reach.
ALONE = "import runpy, sys; sys.modules.update(mfseg=None, torch=None); del sys.argv[0]; runpy.run_path(sys.argv[0])"


def export(model, out, *options):
    return main(["export", str(model), "--out", str(out), *options])


def contents(file):
    yield file.read_bytes()
    if zipfile.is_zipfile(file):
        with zipfile.ZipFile(file) as archive:
            yield from map(archive.read, archive.namelist())


def assert_private(file, data, trained):
    secrets = (data.parent.name, data.name, trained.parent, "000.png", sys.prefix, ROOT)
    assert not [text for text in secrets for content in contents(file) if str(text).encode() in content], file


@pytest.fixture
def frames(data):
    return [mfseg.read(image)[0] for image in sorted((data / "images").iterdir())[:6]]


@pytest.fixture
def expected(trained, frames):
    """Pixels, the same normalised, and torch's outputs for them."""
    source = Source(trained)
    whole = FromPixels(source.network, source.record.normalisation)
    pixels = torch.from_numpy(fit(frames[0], source.record.size)[0][None])
    return pixels, whole.normalised(pixels), whole(pixels)


@pytest.mark.parametrize("options", [[], ["--dense"]])
def test_onnx_gives_the_runs_masks(trained, data, frames, tmp_path, options):
    out = tmp_path / "a.onnx"
    assert export(trained, out, *options) == 0
    source, exported = mfseg.load(trained), mfseg.load(out)
    assert any(source(frame).mask.any() for frame in frames)
    assert np.mean([source(frame).mask != exported(frame).mask for frame in frames]) <= (1e-4 if options else 0)
    assert_private(out, data, trained)
    if options:
        shapes = onnx.shape_inference.infer_shapes(onnx.load(out)).graph.value_info
        assert shapes and all(side.dim_value for one in shapes for side in one.type.tensor_type.shape.dim)


@pytest.mark.filterwarnings("ignore:Lite Interpreter")
@pytest.mark.parametrize(("suffix", "load"), [(".ts", torch.jit.load), (".ptl", _load_for_lite_interpreter)])
def test_torchscript_gives_the_networks_outputs(trained, data, expected, tmp_path, suffix, load):
    out = tmp_path / f"a{suffix}"
    assert export(trained, out) == 0
    pixels, _, outputs = expected
    torch.testing.assert_close(load(out)(pixels), outputs, atol=1e-3, rtol=1e-3)
    assert_private(out, data, trained)
    with zipfile.ZipFile(out) as archive:
        (record,) = (name for name in archive.namelist() if name.endswith("extra/model.json"))
        assert json.loads(archive.read(record))["size"] == 64


def test_monai_opens_the_zip_as_a_working_network(trained, data, expected, tmp_path):
    assert export(trained, tmp_path / "mine.zip") == 0
    assert [file.name for file in tmp_path.iterdir()] == ["mine.zip"]
    shutil.unpack_archive(tmp_path / "mine.zip", tmp_path)
    assert (tmp_path / "mine/models/model.pt").is_file()  # Else MONAI would try to download it.
    _, normalised, outputs = expected
    for options in ({}, {"workflow_type": "inference"}, {"load_ts_module": True}):
        loaded = monai.bundle.load("mine", bundle_dir=tmp_path, device="cpu", **options)
        network = loaded[0] if isinstance(loaded, tuple) else loaded
        torch.testing.assert_close(named(network(normalised)), outputs, atol=1e-3, rtol=1e-3)
    for file in (tmp_path / "mine").rglob("*.*"):
        assert_private(file, data, trained)


def test_the_documented_example_runs_without_mfseg(trained, network, tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/deployment.md").read_text(), re.DOTALL)[1]
    (tmp_path / "outline.py").write_text(example)
    assert export(trained, tmp_path / "a.onnx") == 0
    write_phantoms(tmp_path, 6, seed=5, shape=(130, 170))
    results = {image: mfseg.load(trained)(mfseg.read(image)[0]) for image in (tmp_path / "images").iterdir()}
    image = max(results, key=lambda image: results[image].mask.sum())
    subprocess.run([sys.executable, "-c", ALONE, "outline.py", "a.onnx", image, "mask.png"], cwd=tmp_path, check=True)
    theirs = cv2.imread(tmp_path / "mask.png", cv2.IMREAD_GRAYSCALE) == 255
    ours = results[image].mask > 0 if network == "mflunet" else results[image].outlines.instance_map() == 1
    assert (ours != theirs).sum() < ours.sum() * (0.005 if network == "mflunet" else 0.1)


def test_accurate_mode_stays_near_the_plain_masks(trained, frames):
    plain, voted = (np.array([mfseg.load(trained, accurate=one)(frame).mask for frame in frames]) for one in (0, 1))
    assert 0 < (plain != voted).sum() < 0.5 * plain.sum()


@pytest.mark.parametrize("name", ["a.ts", "a.zip", "a"])
def test_a_wrong_export_leaves_nothing(trained, tmp_path, monkeypatch, capsys, name):
    monkeypatch.setattr(torchscript.torch.jit, "load", lambda _: lambda image: torch.zeros(1, 1, 16, 16))
    assert export(trained, tmp_path / name) == 2
    assert "does not give what torch gives" in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_a_record_does_not_become_code(trained, network, tmp_path, capsys):
    file = shutil.copytree(trained, tmp_path / "run") / "models/model.json"
    record = json.loads(file.read_text())
    record["network"] |= {"attention": "$print('ran')"} if network == "mfanet" else {"_target_": "mfseg.other.MFLUnet"}
    file.write_text(json.dumps(record))
    export(tmp_path / "run", tmp_path / "out")
    if network == "mfanet":
        assert "not plain words" in capsys.readouterr().err
    else:
        assert "mfseg.networks.mflunet.MFLUnet" in (tmp_path / "out/configs/train.json").read_text()


def test_nothing_is_replaced_unasked(trained, tmp_path, capsys):
    (tmp_path / "a.onnx").write_text("mine")
    for model, out, options, message in [
        (trained, tmp_path / "a.onnx", [], "--overwrite"),
        (trained, tmp_path, ["--overwrite"], "would be lost"),
        (trained, trained / "models/model.onnx", ["--overwrite"], "part of the model"),
        (trained, tmp_path / "a.tflite", [], "must name the format"),
        (trained, tmp_path / "a.ts", ["--dense"], "always dense"),
        (trained / "models/model.onnx", tmp_path / "a.ts", [], "lone file"),
    ]:
        assert export(model, out, *options) == 2
        assert message in capsys.readouterr().err
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
    assert export(trained, tmp_path / "a.onnx", "--overwrite") == 0
    assert mfseg.load(tmp_path / "a.onnx").record.size == 64


@pytest.mark.skipif(sys.platform != "linux", reason="it forks")
def test_a_killed_or_refused_export_leaves_whole_files(trained, network):
    if network != "mflunet":
        pytest.skip("files are put in place alike for every network")
    words = [ROOT / "scripts/faults.py", "exports", "--count=2", "--model", trained, "--formats", "onnx", "folder"]
    done = subprocess.run([sys.executable, *words], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
