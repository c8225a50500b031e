import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from mfseg.cli import COMMANDS, main

ROOT = Path(__file__).parents[1]
FOLDERS = {
    "src/mfseg": "mfseg",
    "networks": "mfseg/networks",
    "transforms": "mfseg/transforms",
    "monai_bundles": "mfseg/bundles",
}


def test_the_wheel_holds_every_file_and_only_the_one_package(tmp_path):
    for folder in FOLDERS:
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("setup.cfg", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, tmp_path)
    expected = {
        f"{package}/{file.relative_to(tmp_path / folder).as_posix()}"
        for folder, package in FOLDERS.items()
        for file in (tmp_path / folder).rglob("*")
        if file.is_file()
    }
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=tmp_path, check=True, capture_output=True
    )
    with zipfile.ZipFile(next((tmp_path / "dist").glob("*.whl"))) as wheel:
        assert {name for name in wheel.namelist() if ".dist-info" not in name} == expected


def test_telemetry_is_off_before_any_library_loads():
    script = (
        "import os, sys; os.environ.pop('ORT_DISABLE_TELEMETRY'); import mfseg;"
        "assert os.environ['ORT_DISABLE_TELEMETRY'] == '1';"
        "assert not {'onnxruntime', 'mlflow', 'torch'} & set(sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


@pytest.mark.parametrize("name", COMMANDS)
def test_every_help_has_an_example(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    assert f"example: mfseg {name}" in capsys.readouterr().out


def test_a_bundle_is_found_or_copied_but_never_over_a_folder(tmp_path, capsys):
    assert main(["bundle", "mflunet"]) == 0
    installed = Path(capsys.readouterr().out.strip())
    copy = ["bundle", "mflunet", "--out", str(tmp_path / "mine")]
    assert main(copy) == 0
    assert Path(capsys.readouterr().out.strip()).read_bytes() == installed.read_bytes()
    assert sorted(one.name for one in (tmp_path / "mine").iterdir()) == ["LICENSE", "configs", "docs"]
    assert main(copy) == 2
