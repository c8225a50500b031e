import io
import json
import shutil
import sys
import tempfile

import numpy as np
import pytest
from data.making import numbered, save, texture, write
from PIL import Image

from mfseg.cli import main
from mfseg.data import find_dataset, split


def test_json_counts_and_problems(tmp_path, capsys):
    save(numbered(tmp_path, 5, empty=[4]) / "images/9.png", texture(9))
    shutil.copy(tmp_path / "images/0.png", tmp_path / "images/1.png")
    (tmp_path / "masks/2.png").write_bytes(b"")
    assert main(["inspect", str(tmp_path), "--json"]) == 1
    found = json.loads(capsys.readouterr().out)
    assert [found[key] for key in ("images", "pairs", "cases", "cases_without_lesion")] == [6, 5, 4, 1]
    assert found["classes"] == [{"name": "lesion", "values": [], "lesions": 3}]
    assert [(problem["kind"], problem["file"]) for problem in found["problems"]] == [
        ("unreadable", "masks/2.png"),
        ("unpaired", "images/9.png"),
        ("copies", "images/0.png"),
    ]


def test_the_contact_sheet_outlines_the_lesion_where_it_is(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    assert main(["inspect", str(numbered(tmp_path / "data", 2, empty=[1]))]) == 0
    text = capsys.readouterr().out
    assert "2, of which 2 have a mask" in text
    sheet = np.array(Image.open(text.split("contact sheet: ")[1].strip()), int)
    rows, columns = np.nonzero(sheet[..., 0] - sheet[..., 1] > 60)
    # The 80 x 48 picture is drawn 236 wide in a tile of 240, and the lesion spans columns 50-68 and rows 8-20.
    expected = [2 + 50 * 2.95, 2 + 68 * 2.95, 49 + 8 * 2.95, 49 + 20 * 2.95]
    assert [columns.min(), columns.max(), rows.min(), rows.max()] == pytest.approx(expected, abs=3)


def test_outputs_go_to_out_and_never_into_the_data(tmp_path, capsys):
    data, out = numbered(tmp_path / "data", 3), tmp_path / "out"
    assert main(["inspect", str(data), "--out", str(data / "checks")]) == 2
    assert main(["inspect", str(data), "--out", str(out), "--classes", "polyp"]) == 0
    assert json.loads((out / "inspect.json").read_text())["classes"][0]["name"] == "polyp"
    assert main(["inspect", str(data), "--splits", str(out / "drawn_splits.csv"), "--out", str(out)]) == 0
    assert "1 train, 1 val, 1 test; from drawn_splits.csv" in capsys.readouterr().out
    assert sorted(path.name for path in data.iterdir()) == ["images", "masks"]


def test_an_edited_split_survives_another_look(tmp_path, capsys):
    words = ["inspect", str(numbered(tmp_path / "data", 3)), "--out", str(tmp_path / "out")]
    assert main(words) == 0
    table = tmp_path / "out/drawn_splits.csv"
    drawn = table.read_text()
    table.write_text(edited := drawn.replace("test", "train"))
    assert [main(words), main(words)] == [0, 0]
    tables = {path.name: path.read_text() for path in table.parent.glob("*.csv")}
    assert tables == {"drawn_splits.csv": edited, "drawn_splits~2.csv": drawn}
    assert "drawn_splits~2.csv" in capsys.readouterr().out


def test_a_name_that_the_output_cannot_encode_is_spelt_out(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "stdout", output := io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True))
    assert main(["inspect", str(numbered(tmp_path / "초", 2)), "--out", str(tmp_path / "out")]) == 0
    assert rb"\ucd08" in output.buffer.getvalue()


def test_published_layouts(shared):
    root = shared / "data/as_published"
    for folder, pairs in {"Dataset_BUSI_with_GT": 8, "Kvasir-SEG": 6, "isic2016": 2, "dsb2018": 6, ".": 22}.items():
        dataset = find_dataset(root / folder)
        assert (len(dataset.images), len(dataset.cases), dataset.problems) == (pairs, pairs, [])
    nuclei = find_dataset(root / "dsb2018")
    assert sum(len(nuclei.outlines(case).lesions) for case in nuclei.cases) == len([*nuclei.root.rglob("masks/*.png")])


def test_busi_and_its_published_copies(shared):
    dataset = find_dataset(shared / "data/busi")
    assert (len(dataset.cases), sum(map(dataset.has_lesion, dataset.cases)), dataset.problems) == (780, 647, [])
    group_of = {case.image.stem: group for case, group in split(dataset).groups.items()}
    lines = (shared / "data/splits/busi_published_duplicates.csv").read_text(encoding="utf-8-sig").splitlines()[1:]
    listed = [line.split(";")[1].strip("{}").split("&") for line in lines if "&" in line.split(";")[1]]
    assert np.mean([len({group_of[name] for name in names}) == 1 for names in listed]) >= 0.9
    assert len(set(group_of.values())) > 560


def test_each_site_is_reported(tmp_path, capsys):
    oslo, lima = numbered(tmp_path / "oslo", 10, empty=[0]), tmp_path / "lima"
    write(lima, {f"{number}.png": [f"{number}_mask.png"] for number in range(5)} | {"alone.png": []})
    assert main(["inspect", str(oslo), str(lima), "--out", str(tmp_path / "out")]) == 1
    text, found = capsys.readouterr().out, json.loads((tmp_path / "out/inspect.json").read_text())
    assert "lima: 3 train, 1 val, 1 test" in text and "grouped by image" in text
    assert [(one["cases"], one["cases_without_lesion"]) for one in found["folders"].values()] == [(10, 1), (5, 0)]
    assert [problem["file"] for problem in found["problems"]] == ["lima/alone.png"]
    assert main(["inspect", str(oslo), "--splits", found["drawn_splits"], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["splits"] == found["by_site"]["oslo"]
