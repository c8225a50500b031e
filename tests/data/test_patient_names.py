"""Which names stand for one patient, or for copies of one image."""

import hashlib
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from data.making import box, save, texture

from mfseg.data import find_dataset, split
from mfseg.data.splitting.augmented_names import sources
from mfseg.data.splitting.patient_names import patient_keys
from mfseg.label.holdout import assign

CODES = ["ALWI", "ANAT", "CHCO", "COPE", "DAPA", "FLBA", "HESN", "KIFO", "MENE", "NIRO", "ORPE", "SHST"]
CLASSES = ["benign", "malignant", "normal"]


def sets_of(keys):
    members = defaultdict(set)
    for path, key in keys.items():
        members[key].add(path)
    return {frozenset(each) for each in members.values() if len(each) > 1}


def filled(form, count=12, views=3):
    """Each name that the form gives, with its patient."""
    return {
        Path(
            form.format(
                p=person,
                k=view,
                n=views * person + view,
                code=CODES[person % len(CODES)],
                side=("left", "right", "axial")[view % 3],
                letter="abc"[view % 3],
                kind=CLASSES[view % 3],
                part=("train", "test", "val")[view % 3],
                hash=hashlib.sha256(f"{person} {view}".encode()).hexdigest()[:32],
            )
            + ".png"
        ): person
        for person in range(count)
        for view in range(views)
    }


@pytest.mark.parametrize(
    "form",
    [
        *("images/{code}_00{k}", "{code}00{k}", "{kind}/{code}_{k}", "{part}/images/{code}_1", "{code}/scan {k}"),
        *("P{p}_L_{k}", "case{p:03}-view{k}", "patient_id_{p}/{k}", "PatientID{p}/{k}", "patients/{p:03}/{k}"),
        *("{p:04}/{n}", "{p}_{k}", "10{p}{letter}", "{p}_{side}", "{side}/{p}", "bus_{p:04}-{letter}", "A{p}_{k}"),
        *("TCGA_CS_49{p:02}_19960909_{k}", "{code}/video{k}/0", "sub-{p:02}/ses-{k}/a", "{p}_2023-01-0{k}"),
        *("{part}/{code}_{k}_jpg.rf.{hash}", "patient_{code}_{k}", "fold{k}/{p}_{letter}", "img_{p}_slice{k}"),
        "{n}_video{p}",
    ],
)
def test_the_usual_ways_of_naming_patients(form):
    patients = filled(form)
    stated, guessed = patient_keys({path: str(path) for path in patients}, may_guess=True)
    assert sets_of(stated | guessed) == sets_of(patients)


@pytest.mark.parametrize(
    "form",
    [
        *("ISIC_{n:07}", "ISIC_{n:07}_downsampled", "{kind}/{kind} ({p})", "{kind}_{p}", "{part}/{p}", "{hash}"),
        *("batch{p}/{k}", "site_{p}/{n}", "IMG_202301{p:02}_12000{k}", "{code}oma/{k}", "frame{p}_{n}", "{n}_{kind}"),
        *("{part}/{p}_0000", "{hash}/images/{hash}", "1.2.840.{p}.{k}", "B{n}", "{letter}/{p}", "benign_aug_{n}"),
    ],
)
def test_serial_numbers_classes_and_dates_are_no_patients(form):
    names = {path: str(path) for path in filled(form)}
    stated, guessed = patient_keys(names, may_guess=True)
    assert sets_of(stated | guessed) == sets_of(sources(names)) == set()


def test_a_few_large_sets_are_no_patients():
    stated, guessed = patient_keys({path: str(path) for path in filled("{code}/{k}", 5, 60)}, may_guess=True)
    assert sets_of(stated | guessed) == set()


def test_augmented_copies_are_known_by_name():
    families = [
        ["train/cat_jpg.rf.0123456789abcdef.jpg", "valid/cat_jpg.rf.fedcba9876543210.jpg"],
        ["images/dog.png", "images/dog_aug3.png", "augmented/dog.png", "images/dog_rot-15_hflip.png"],
        ["a_7_rot90.png", "a_7_rot180.png", "flipped_a_7.png", "a_7 - Copy (2).png"],
        ["benign/1.png", "benign/1_aug0.png"],
        ["malignant/1.png", "malignant/1_aug0.png"],
        ["train/2.png", "train/2_flip.png"],
        ["test/2.png"],
    ]
    found = sets_of(sources({Path(name): name for family in families for name in family}))
    assert found == {frozenset(map(Path, family)) for family in families if len(family) > 1}


def folder_of(root, names):
    for name in names:
        save(root / "images" / name, texture(name))
        save(root / "masks" / name, box())
    return root


def test_every_split_keeps_guessed_patients_whole_unless_a_table_says_otherwise(tmp_path):
    patients = filled("{code}_{k}", count=6, views=2)
    dataset = find_dataset(folder_of(tmp_path / "data", patients))
    splits = split(dataset)
    assert splits.grouped_by == "patient (guessed from names)"
    assert sets_of({Path(case.image.name): group for case, group in splits.groups.items()}) == sets_of(patients)
    assert len({(patients[Path(image.name)], part) for image, part in assign(dataset, {}).items()}) == 6
    splits.save(tmp_path / "saved.csv")
    assert split(dataset, tmp_path / "saved.csv").grouped_by == "patient (guessed from names) and a table's groups"
    (table := tmp_path / "a.csv").write_text("image,patient\n" + "".join(f"{name},{name}\n" for name in patients))
    assert len(split(dataset, table).related) == 12
    table.write_text(
        "image,split\n" + "".join(f"{name},{'test' if '0' in name.stem else 'val'}\n" for name in patients)
    )
    assert [problem.kind for problem in split(dataset, table).problems] == ["leak"] * 6


@pytest.mark.parametrize(
    ("heading", "values", "groups"),
    [
        *((heading, np.repeat(range(6), 2), 6) for heading in ("patient_code", "MRN", "Patient Nr", "group")),
        ("group", CLASSES * 4, 12),
    ],
)
def test_a_table_beside_the_images_gives_patients_but_its_classes_do_not(tmp_path, heading, values, groups):
    names = [f"im{number}.png" for number in range(12)]
    rows = "".join(f"{name},{value}\n" for name, value in zip(names, values, strict=True))
    (folder_of(tmp_path, names) / "meta.csv").write_text(f"image,{heading}\n{rows}")
    assert len(split(find_dataset(tmp_path)).related) == groups
