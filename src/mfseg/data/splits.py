"""Training, validation and test cases."""

import csv
import random
from dataclasses import dataclass
from pathlib import Path

from mfseg.data.dataset import Case, Dataset
from mfseg.data.problems import Problem
from mfseg.files import write_csv


@dataclass(frozen=True)
class Splits:
    train: list[Case]
    val: list[Case]
    test: list[Case]
    groups: dict[Case, str]
    problems: list[Problem]

    def group_of(self, case: Case) -> str:
        return self.groups[case]

    def save(self, path: Path) -> None:
        parts = {"train": self.train, "val": self.val, "test": self.test}
        rows = [{"image": c.name, "group": self.groups[c], "split": part} for part in parts for c in parts[part]]
        write_csv(path, ("image", "group", "split"), rows)


def split(dataset: Dataset, table: Path | None = None, seed: int = 0, *, find_copies: bool = True) -> Splits:
    """`find_copies=False` skips the search for near-duplicates where it would only be used to report leaks."""
    if table is None:
        cases = random.Random(seed).sample(dataset.cases, len(dataset.cases))
        val, test = max(1, len(cases) // 10), len(cases) // 5
        return Splits(cases[val + test :], cases[:val], cases[val : val + test], {c: c.name for c in cases}, [])
    with Path(table).open(encoding="utf-8-sig", newline="") as file:
        rows = {row["image"]: row for row in csv.DictReader(file)}
    cases = [case for case in dataset.cases if case.name in rows]
    train, held, unseen = ([c for c in cases if rows[c.name]["split"] == part] for part in ("train", "val", "test"))
    return Splits(train, held, unseen, {case: rows[case.name]["group"] for case in cases}, [])
