"""Short runs of `scripts/faults.py`, and the faults that need no chance."""

import csv
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from core.levels import EXACT, level_run, write_steps
from core.limits import files_limited_to
from reading.samples import dicom, loop

from mfseg.cli import main
from mfseg.writing.video import video_writer

FAULTS = Path(__file__).parents[2] / "scripts/faults.py"
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="it forks, or uses a name that is not text")


def command(*words):
    return main([str(word) for word in words])


@pytest.fixture
def data(tmp_path):
    return write_steps(tmp_path / "data")


@pytest.fixture
def run(tmp_path, data):
    return level_run(tmp_path / "run", data, EXACT)


@on_linux
@pytest.mark.parametrize(("campaign", "count"), [("kills", 8), ("refusals", 2), ("mutations", 100)])
def test_campaign(campaign, count):
    done = subprocess.run([sys.executable, FAULTS, campaign, f"--count={count}"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


@on_linux
def test_a_video_that_loses_its_last_bytes_replaces_nothing(tmp_path):
    def write():
        with video_writer(tmp_path / "a.mp4", (32, 32), 10) as add:
            add(np.zeros((32, 32, 3), np.uint8))
        return (tmp_path / "a.mp4").read_bytes()

    whole = write()
    with files_limited_to(len(whole) - 20), pytest.raises(OSError, match=r"a\.mp4"):
        write()
    assert (tmp_path / "a.mp4").read_bytes() == whole


def test_names_stay_text_in_every_table_and_page(tmp_path, data, run):
    odd = ["=1+2", "@a", "<b>x"] if sys.platform != "win32" else ["=1+2", "@a"]
    flat, out = tmp_path / "=data", tmp_path / "out"
    flat.mkdir()
    for number, name in enumerate(odd):
        (data / f"images/{number}.png").rename(flat / f"{name}.png")
        (data / f"masks/{number}.png").rename(flat / f"{name}_mask.png")
    models = [level_run(tmp_path / name, write_steps(data), EXACT) for name in odd]
    assert command("predict", flat, "--model", run, "--out", out / "predict") == 0
    assert command("inspect", flat, "--out", out / "inspect") == 0
    assert command("compare", *models, "--data", flat, "--out", out / "compare") == 0
    tables, pages = list(out.rglob("*.csv")), list(out.rglob("*.html"))
    assert len(tables) == 5 + len(odd) and len(pages) == 1 + len(odd)
    for table in tables:
        cells = [cell for row in csv.reader(table.read_text(encoding="utf-8").splitlines()) for cell in row]
        assert any(cell.startswith("'=") for cell in cells) and not any(cell.startswith(("=", "@")) for cell in cells)
    for page in pages:
        tree = ElementTree.fromstring(re.sub("<(!doctype|meta)[^>]*>", "", page.read_text(encoding="utf-8")))
        assert odd[-1] in "".join(tree.itertext())


@on_linux
def test_a_loop_in_a_folder_whose_name_is_not_text(tmp_path, run):
    name = os.fsdecode(b"caf\xe9")
    dicom(tmp_path / "scans" / name / "a.dcm", loop(2))
    assert command("predict", tmp_path / "scans", "--model", run, "--out", tmp_path / "out") == 0
    assert (tmp_path / "out/overlays" / name / "a.mp4").is_file()


@on_linux
def test_a_pipe_does_not_hold_up_a_shard(tmp_path, data, run):
    os.mkfifo(data / "images/pipe.png")
    assert command("predict", data / "images", "--model", run, "--out", tmp_path / "out", "--shard", "1/1") == 1


def test_another_tools_summary_is_kept(tmp_path, data, run, capsys):
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs/summary.json").write_text("theirs")
    assert command("evaluate", data, "--model", run, "--out", tmp_path / "theirs") == 2
    assert "would be lost" in capsys.readouterr().err and (tmp_path / "theirs/summary.json").read_text() == "theirs"


def test_a_newer_run_is_refused_and_a_loss_that_overflowed_is_not_drawn(tmp_path, data, run, capsys):
    (run / "history.csv").write_text("epoch,train_loss\n1,2\n2,nan\n3,inf\n")
    assert command("compare", run, "--out", tmp_path / "out") == 0
    (run / "run.json").write_text('{"format_version": 99}')
    for words in (["compare", run], ["evaluate", data, "--model", run]):
        assert command(*words, "--out", tmp_path / "out") == 2 and "a newer mfseg" in capsys.readouterr().err


def test_comparing_names_the_files_that_it_leaves_out(tmp_path, data, run, capsys):
    (data / "images/3.png").write_text("damaged")
    command("compare", run, "--out", tmp_path / "out")
    assert "images/3.png" in capsys.readouterr().out
