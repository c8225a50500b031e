"""`evaluate`, `compare` and `inspect` replace their own files, and lose none that a user has changed."""

import pytest

from mfseg.cli import main
from mfseg.data.phantoms import write_phantoms


@pytest.mark.parametrize(
    ("words", "file"),
    [
        ("evaluate data --predictions data/masks", "cases.csv"),
        ("compare scores", "comparison.csv"),
        ("inspect data", "inspect.json"),
    ],
)
def test_a_changed_file_is_kept(tmp_path, monkeypatch, words, file):
    monkeypatch.chdir(tmp_path)
    write_phantoms(tmp_path / "data", 4, seed=0, shape=(48, 64))
    assert main(["evaluate", "data", "--predictions", "data/masks", "--out", "scores"]) == 0
    command, out = [*words.split(), "--out", "out"], tmp_path / "out"
    assert main(command) == main(command) == 0 and not (out / "earlier_results").exists()
    own = (out / file).read_bytes()
    (out / file).write_bytes(own + b"my remark")
    assert main(command) == 0 and (out / file).read_bytes() == own
    assert [one.read_bytes() for one in (out / "earlier_results").rglob("*.*")] == [own + b"my remark"]
