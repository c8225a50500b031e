import pytest

from mfseg.storage.files import replacing, unescaped_cell, write_csv


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    (tmp_path / "a.txt").write_text("old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "a.txt") as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"a.txt": "old"}


def test_formulas_stay_text_and_numbers_stay_numbers(tmp_path):
    write_csv(tmp_path / "a.csv", ["name", "value"], [{"name": "=1+2", "value": -3}])
    assert (tmp_path / "a.csv").read_text().splitlines() == ["name,value", "'=1+2,-3"]


@pytest.mark.parametrize("name", ["=a", "'=a", "''-a", "'a", "a"])
def test_a_name_reads_back_as_it_was_written(tmp_path, name):
    write_csv(tmp_path / "a.csv", ["name"], [{"name": name}])
    assert unescaped_cell((tmp_path / "a.csv").read_text().splitlines()[1]) == name
