"""Whatever the names and lists hold, the answer is a data set or a message."""

import json
import random
from contextlib import suppress
from pathlib import Path

import pytest
from data.making import write
from hypothesis import given
from hypothesis import strategies as st

from mfseg.data import find_dataset, split
from mfseg.data.annotations.pairing import without_masks
from mfseg.errors import MfsegError

ODD_VALUES = [None, True, -1, 10**30, 1e300, float("nan"), "", "²", "a\0b", [], [[]], [None], [1, 2, 3], {}, {"a": 1}]
DOCUMENTS = {
    "coco.json": {
        "categories": [{"id": 1, "name": "a"}],
        "images": [{"id": 1, "file_name": "a.png", "height": 48, "width": 80}],
        "annotations": [
            {"image_id": 1, "category_id": 1, "segmentation": [[1, 1, 9, 1, 9, 9]]},
            {"image_id": 1, "category_id": 1, "segmentation": {"counts": [40, 3800], "size": [48, 80]}},
        ],
    },
    "dataset.json": {"labels": {"0": "background", "255": "a"}, "training": [{"image": "a.png", "label": "b.png"}]},
}


def with_one_change(content):
    yield from ODD_VALUES
    keys = content if isinstance(content, dict) else range(len(content)) if isinstance(content, list) else ()
    for key in keys:
        for changed in with_one_change(content[key]):
            copy = content.copy()
            copy[key] = changed
            yield copy


def use(root, table=None):
    with suppress(MfsegError):
        dataset = find_dataset(root)
        split(dataset, table, find_copies=False)
        for case in dataset.cases:
            dataset.outlines(case).class_map()


@pytest.mark.parametrize("name", DOCUMENTS)
def test_odd_values_anywhere_in_json(tmp_path, name):
    write(tmp_path, {"a.png": ["b.png"] if name == "dataset.json" else []})
    for content in with_one_change(DOCUMENTS[name]):
        (tmp_path / name).write_text(json.dumps(content))
        use(tmp_path)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("list.csv", 'image,mask,patient,split\n"a.png",b.png,7,train\n'),
        ("a.txt", "0 0.1 0.1 0.9 0.1 0.5 0.9\n"),
        ("data.yaml", "names:\n  0: a\n  1: 2024-01-01\n"),
    ],
)
def test_damaged_text(tmp_path, name, text):
    write(tmp_path, {"a.png": ["b.png"] if name == "list.csv" else []})
    (tmp_path / "a.txt").write_text("0 0.1 0.1 0.9 0.1 0.5 0.9\n")
    draw = random.Random(0)
    for _ in range(80):
        damaged = bytearray(text.encode())
        for _ in range(2):
            damaged[draw.randrange(len(damaged))] = draw.choice(b'\0\n\r",;#/\\-e9 .:[\xff')
        (tmp_path / name).write_bytes(damaged)
        use(tmp_path, tmp_path / name if name == "list.csv" else None)


WORDS = st.lists(
    st.sampled_from(["mask", "image", "a", "1", "01", "_", "²", "*", "-", "é", "\udcff"]), min_size=1, max_size=4
)


@given(st.lists(st.lists(WORDS.map("".join), min_size=1, max_size=3), max_size=12))
def test_any_names_can_be_paired(paths):
    files = [Path(*parts[:-1], f"{parts[-1]}.png") for parts in paths]
    assert set(without_masks(files)) <= set(files)
