import shutil

import cv2
import numpy as np
import pytest
from data.making import box, names, numbered, save, save_dicom, texture, write
from hypothesis import given
from hypothesis import strategies as st

from mfseg.data import find_dataset, split
from mfseg.data.splitting import groups
from mfseg.data.splitting.duplicates import find_copies
from mfseg.data.thumbnails import thumbnail
from mfseg.errors import InputError

LARGE = (240, 320)


def parts_of(splits):
    return {case.name: part for part in ("train", "val", "test") for case in getattr(splits, part)}


@pytest.fixture(scope="module")
def forty(tmp_path_factory):
    return find_dataset(numbered(tmp_path_factory.mktemp("forty"), 40, empty=range(10)))


@pytest.fixture(scope="module")
def three(tmp_path_factory):
    return find_dataset(numbered(tmp_path_factory.mktemp("three"), 3))


def table(tmp_path, text):
    (tmp_path / "splits.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return tmp_path / "splits.csv"


def test_the_default_is_70_10_20_of_both_kinds_and_follows_the_seed(forty):
    splits = split(forty, None, 3)
    parts = splits.train, splits.val, splits.test
    assert [sum(map(forty.has_lesion, cases)) for cases in parts] == [21, 3, 6]
    assert [len(cases) for cases in parts] == [28, 4, 8]
    assert parts_of(split(forty, None, 3)) == parts_of(splits) != parts_of(split(forty, None, 4))
    assert splits.problems == []


@pytest.mark.parametrize(("count", "sizes"), [(1, [1, 1, 0]), (2, [1, 1, 0]), (3, [1, 1, 1]), (5, [3, 1, 1])])
def test_tiny_data_sets_get_a_validation_case(tmp_path, count, sizes):
    splits = split(find_dataset(numbered(tmp_path, count)))
    assert [len(splits.train), len(splits.val), len(splits.test)] == sizes
    assert len(splits.problems) == (count == 1)


def test_the_few_lesions_go_to_training_and_validation_first(tmp_path):
    dataset = find_dataset(numbered(tmp_path, 8, empty=range(6)))
    splits = split(dataset)
    assert [sum(map(dataset.has_lesion, cases)) for cases in (splits.train, splits.val, splits.test)] == [1, 1, 0]


@given(st.lists(st.integers(0, 12), min_size=40, max_size=40).filter(lambda ids: len(set(ids)) > 2), st.integers(0, 9))
def test_no_group_spans_two_parts_and_no_part_is_empty(forty, tmp_path_factory, patients, seed):
    rows = [f"{case.name},P{patient}" for case, patient in zip(forty.cases, patients, strict=True)]
    path = table(tmp_path_factory.getbasetemp(), "\n".join(["image,Patient ID", *rows]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(groups, "find_copies", lambda *_: [])
        parts = parts_of(split(forty, path, seed))
    assert set(parts.values()) == {"train", "val", "test"}
    assert len({(p, parts[case.name]) for case, p in zip(forty.cases, patients, strict=True)}) == len(set(patients))


@pytest.mark.parametrize("told_by", ["dicom", "folder", "table in the folder", "loop", "copy"])
def test_related_cases_stay_together(tmp_path, told_by):
    rows = ["image,patient"]
    for person in "12345":
        if told_by == "loop":
            save_dicom(tmp_path / f"x{person}.dcm", [texture((person, view)) for view in range(3)])
        for view in range(3):
            stem = f"patient{person}/{view}" if told_by == "folder" else f"x{person}_{view}"
            save(tmp_path / f"{stem}_mask.png", box())
            rows.append(f"{stem},{person}")
            if told_by == "dicom":
                save_dicom(tmp_path / f"{stem}.dcm", [texture(stem)], patient=f"secret{person}")
            elif told_by != "loop":
                save(tmp_path / f"{stem}.png", texture(person if told_by == "copy" else stem) + np.uint8(view))
    if told_by == "table in the folder":
        (tmp_path / "clinical.csv").write_text("\n".join(rows))
    splits = split(find_dataset(tmp_path))
    parts = parts_of(splits)
    assert len(parts) == 15
    assert len({(next(filter(str.isdigit, name)), part) for name, part in parts.items()}) == 5
    assert set(splits.groups.values()) == {f"g000{number}" for number in range(5)}


def test_one_patient_id_for_everyone_gives_way_and_is_reported(tmp_path):
    for number in range(5):
        save_dicom(tmp_path / f"{number}.dcm", [texture(number)], patient="anonymous")
        save(tmp_path / f"{number}_mask.png", box())
    splits = split(find_dataset(tmp_path))
    assert (len(splits.train), len(splits.val), len(splits.test)) == (3, 1, 1)
    assert "one patient" in str(splits.problems[0]) and len(set(splits.groups.values())) == 5


@pytest.mark.parametrize(
    ("form", "folders"),
    [
        ("{}/{}.png", ("train", "valid", "test")),
        ("all/{}/benign/{}.png", ("Training_Data", "Validation_Data", "TestDataset")),
    ],
)
def test_ready_made_folders_are_the_split(tmp_path, form, folders):
    expected = {
        form.format(folder, number): part
        for folder, part in zip(folders, ("train", "val", "test"), strict=True)
        for number in range(2)
    }
    write(tmp_path, {name: [name.replace(".png", "_mask.png")] for name in expected})
    assert parts_of(split(find_dataset(tmp_path))) == expected


def test_a_lone_train_folder_is_split(tmp_path):
    numbered(tmp_path / "train", 10)
    assert len(split(find_dataset(tmp_path)).test) == 2


@pytest.mark.parametrize(
    "text",
    [
        "image,group,split\nimages/0.png,a,train\nimages/1.png,b,val\nimages/2.png,c,test\n",
        "```\nimage|group|split\n|(id)|\n0|a|\uff54rain\n1|b|val\n2|c|test\n```",
        "\ufeffSplit;Image;Group\r\nTRAIN;images\\0.png;a\r\n;;\r\n"
        "Validation;images\\1.png;b\r\n\r\nTest ;images\\2.png;c",
        "My splits\nmade 2024, May\n\nfile name\tgroup\tset\n"
        "0\ta\ttraining\n1.PNG\tb\tvalid\n/old/images/2.png\tc\ttesting\n",
    ],
)
def test_a_table_as_people_save_it(three, tmp_path, text):
    splits = split(three, table(tmp_path, text))
    assert parts_of(splits) == {"images/0.png": "train", "images/1.png": "val", "images/2.png": "test"}
    assert (list(map(splits.group_of, three.cases)), splits.problems) == (["a", "b", "c"], [])


def test_bad_rows_and_missing_rows_are_named(three, tmp_path):
    splits = split(three, table(tmp_path, "image,split\n0,test\n\n9.png,test\n1,trian\n"))
    assert parts_of(splits) == {"images/0.png": "test"}
    assert [problem.cause for problem in splits.problems] == [
        "row 4: 9.png is missing, or has no usable mask",
        "row 5: the split of 1 is 'trian', not train, val or test",
        "2 of 3 cases have no row and are not used: images/1.png, images/2.png",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header row"),
        ("0.png,train\n", "no header row"),
        ("image,mask\n0,0", "no split, group or patient column"),
        ("image,split\nother.png,train", "row 2: other.png is missing"),
        ("image,split\n0,train\n0,test", r"in train \(row 2\) and in test \(row 3\)"),
        ("image,split\na,b.png,train", "row 2 has more cells"),
        ("image,split\né,train".encode("cp1252"), "UTF-8"),
    ],
)
def test_unusable_tables_are_refused(three, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        split(three, table(tmp_path, text))


def test_validation_is_carved_from_train_by_group(forty, tmp_path):
    rows = [f"{n},{n // 2},{'test' if n >= 32 else 'train'}" for n in range(40)]
    splits = split(forty, table(tmp_path, "\n".join(["image,group,split", *rows])))
    assert (len(splits.train), len(splits.val)) == (28, 4)
    assert set(names(splits.test)) == {f"images/{n}.png" for n in range(32, 40)}
    assert not set(map(splits.group_of, splits.train)) & set(map(splits.group_of, splits.val))


def test_leaks_in_a_table_are_reported_and_the_table_obeyed(tmp_path):
    shutil.copy(numbered(tmp_path / "data", 4) / "images/0.png", tmp_path / "data/images/3.png")
    dataset = find_dataset(tmp_path / "data")
    path = table(tmp_path, "image,group,split\n0,a,train\n1,07,train\n2,7.0,val\n3,c,test")
    splits = split(dataset, path)
    assert list(parts_of(splits).values()) == ["train", "train", "val", "test"]
    assert [(problem.kind, problem.file, problem.cause.split(" are ")[1]) for problem in splits.problems] == [
        ("leak", "images/1.png", "one group"),
        ("leak", "images/0.png", "probably copies"),
    ]
    assert len(split(dataset, path, find_copies=False).problems) == 1


@pytest.mark.parametrize("stems", [["only"], ["=1+2", "-a", "'=b", "b, c", " d", "#e", "f#1", "한글", "@g;h"]])
def test_a_saved_split_reads_back_the_same(tmp_path, stems):
    write(tmp_path / "data", {f"{stem}.png": [f"{stem}_mask.png"] for stem in stems})
    dataset = find_dataset(tmp_path / "data")
    drawn = split(dataset, None, 1)
    drawn.save(tmp_path / "saved.csv")
    again = split(dataset, tmp_path / "saved.csv", 2)
    assert len(dataset.cases) == len(stems)
    assert (again.train, again.val, again.test, again.groups) == (drawn.train, drawn.val, drawn.test, drawn.groups)
    assert "\n=" not in (tmp_path / "saved.csv").read_text(encoding="utf-8")


def test_frames_of_a_loop_in_a_table(tmp_path):
    for loop in "ab":
        save_dicom(tmp_path / f"{loop}.dcm", [texture((loop, frame)) for frame in range(2)])
        for frame in range(2):
            save(tmp_path / f"masks/{loop}/{frame}.png", box())
    splits = split(find_dataset(tmp_path), table(tmp_path, "image,split\na.dcm,train\nB#0,val\nb.dcm#1,test"))
    assert parts_of(splits) == {"a.dcm#0": "train", "a.dcm#1": "train", "b.dcm#0": "val", "b.dcm#1": "test"}
    assert "one loop" in str(splits.problems[0])


def written_on(picture):
    return cv2.putText(picture.copy(), "LEFT 10:00", (20, 200), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2)


def turned(picture, degrees):
    return cv2.warpAffine(picture, cv2.getRotationMatrix2D((160, 120), degrees, 1), LARGE[::-1])


def on_a_screen(picture):
    screen = np.zeros((360, 560), np.uint8)
    screen[40:280, 110:430] = picture
    for line in range(12):
        cv2.putText(screen, f"GAIN {line * 7}", (450, 30 + 26 * line), cv2.FONT_HERSHEY_SIMPLEX, 0.6, 255, 2)
    return cv2.putText(screen, "THYROID LEFT LOBE", (60, 330), cv2.FONT_HERSHEY_SIMPLEX, 1, 255, 2)


def copies_among(pictures):
    thumbnails = [thumbnail(np.dstack([picture] * 3)) for picture in pictures]
    return sorted(find_copies(thumbnails, range(len(pictures))))


def test_copies_of_every_kind_are_found_and_nothing_else():
    changes = [
        lambda picture: picture,
        lambda picture: picture[30:, 20:270],
        lambda picture: cv2.resize(picture, (128, 128), interpolation=cv2.INTER_AREA),
        lambda picture: cv2.imdecode(cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, 30])[1], 0),
        lambda picture: picture // 2 + 40,
        lambda picture: picture[:, ::-1],
        lambda picture: picture[::-1, ::-1],
        np.rot90,
        lambda picture: picture[20:, 30:].T,
        lambda picture: turned(picture, 8),
        lambda picture: turned(picture, -35),
        written_on,
        lambda picture: written_on(picture)[:220, 40:],
    ]
    originals = [texture(seed, LARGE) for seed in range(30)]
    copies = [change(picture) for change, picture in zip(changes, originals, strict=False)]
    assert copies_among(originals + copies) == [(number, 30 + number) for number in range(len(changes))]


def test_the_same_screen_text_or_a_lone_blob_makes_no_copies():
    assert copies_among([on_a_screen(texture(seed, LARGE)) for seed in (*range(8), 0)]) == [(0, 8)]
    assert copies_among([written_on(texture(seed, LARGE)) for seed in range(8)]) == []
    assert copies_among([box(left=10 + 3 * step) * np.uint8(150) + 50 for step in range(8)]) == []
    assert copies_among([np.zeros(LARGE, np.uint8)]) == []


@pytest.mark.parametrize("form", ["patient{0}/{1}", "study_2023/case{0}/{1}", "exam{1}/patient{0}", "p1_video{0}_{1}"])
def test_what_all_cases_share_does_not_hide_their_patients(tmp_path, form):
    stems = {form.format(person, view): person for person in range(5) for view in range(3)}
    for stem in stems:
        save_dicom(tmp_path / f"{stem}.dcm", [texture(stem)], patient="anonymous")
        save(tmp_path / f"{stem}_mask.png", box())
    parts = parts_of(split(find_dataset(tmp_path)))
    assert len({(person, parts[f"{stem}.dcm"]) for stem, person in stems.items()}) == 5
    assert set(parts.values()) == {"train", "val", "test"}
