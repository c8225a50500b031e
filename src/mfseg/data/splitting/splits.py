"""Training, validation and test cases, with related cases on one side."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mfseg.data.dataset import Case, Dataset
from mfseg.data.problems import Kind, Problem, some
from mfseg.data.sites import Folder, folders_of
from mfseg.data.splitting.dealing import deal
from mfseg.data.splitting.groups import COPIES, REASONS, Ties, grouped_by, related_groups, ties_of, without_placeholders
from mfseg.data.splitting.split_table import Assignment, Tables, read_assignment, tables_for
from mfseg.storage.files import write_csv

SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}
TRAINING_SHARES = {part: SHARES[part] for part in ("train", "val")}


@dataclass(frozen=True)
class Splits:
    """The three parts of a data set, and how they came about.

    `origin` says where the split came from, and `drawn` holds the cases whose part neither a table nor the folder
    gave. `grouped_by` says what kept cases together, `groups` names each case's group, and `sites` its site.
    `copies` holds the sets of near-duplicates that were found. `related` holds the sets that any tie joins; one of
    them may span several `groups`, since a table's own names for its groups are kept.
    """

    train: list[Case]
    val: list[Case]
    test: list[Case]
    groups: dict[Case, str]
    problems: list[Problem]
    origin: str
    copies: list[list[Case]]
    related: list[list[Case]]
    sites: dict[Case, str]
    grouped_by: str
    drawn: set[Case]

    def group_of(self, case: Case) -> str:
        return self.groups[case]

    def save(self, path: str | Path) -> None:
        """Write a table that `split` reads back as the same split."""
        # A lone case is in val as well as train, and is saved once.
        parts = {case: part for part in reversed(SHARES) for case in getattr(self, part)}
        rows = [{"image": case.name, "group": group, "split": parts[case]} for case, group in self.groups.items()]
        if has_sites := len(set(self.sites.values())) > 1:
            rows = [row | {"site": self.sites[case]} for row, case in zip(rows, self.groups, strict=True)]
        write_csv(Path(path), ["image", "group", "split"] + ["site"] * has_sites, rows)


def split(dataset: Dataset, table: Tables = None, seed: int = 0, *, find_copies: bool = True) -> Splits:
    """Give each folder the split in its table, else its ready-made one, else a seeded 70/10/20 by group.

    `table` is one table, or one for each folder in order, with None or "none" for a folder that has no table.
    `find_copies=False` skips the search for near-duplicates unless the test cases depend on it.
    """
    folders, tables = folders_of(dataset), tables_for(dataset, table)
    given = read_assignment(dataset, tables)
    stated = {folder.name: _stated(folder, path, given) for folder, path in zip(folders, tables, strict=True)}
    parts = {case: part for own, _ in stated.values() for case, part in own.items()}
    drawn = {case for folder in folders if not stated[folder.name][1] for case in folder.cases.values()}
    cases = [case for case in dataset.cases if case in parts or case in drawn]
    ties = ties_of(dataset, find_copies or bool(drawn), given)
    telling = without_placeholders(ties, dataset, cases)
    related = related_groups(telling, cases)
    draw = _Draw(dataset, telling, related, given.sites, seed, given.problems, parts)
    origins = {folder.name: draw.complete(folder, stated[folder.name][1]) for folder in folders}
    train, val, test = ([case for case in cases if parts[case] == part] for part in SHARES)
    problems = draw.problems
    if len(train) == 1 and not val:
        val = train
        problems.append(Problem(Kind.LEAK, train[0].name, "is the only training case, so it is used to validate too"))
    problems += _leaks(ties, parts)
    origin = "; ".join(f"{name}: {origin}" for name, origin in origins.items())
    if len(set(origins.values())) == 1:
        origin = origins[folders[0].name]
    groups = _group_names(related, given)
    return Splits(
        train, val, test, groups, problems, origin, ties[COPIES], related, given.sites, grouped_by(telling), drawn
    )


def _stated(folder: Folder, table: Path | None, given: Assignment) -> tuple[dict[Case, str], str | None]:
    """The parts that a folder's table or layout gives, and where they came from; None if neither gives any."""
    parts = {case: given.parts[case] for case in folder.cases.values() if case in given.parts}
    if table and (parts or folder.name in given.unused):
        return parts, f"from {table.name}"
    records = folder.dataset.records
    named = {record.part for record in records.values()} - {None}
    parts = {case: records[own].part or "train" for own, case in folder.cases.items()}
    # A lone `train` folder is no split. Cases outside the named folders are for training.
    is_split = len(named) > 1 or (named and len(set(parts.values())) > 1)
    return (parts, "as the data set gives it") if is_split else ({}, None)


@dataclass
class _Draw:
    """Fills in `parts`, folder by folder, where no split was given or the given one has no validation cases."""

    dataset: Dataset
    ties: Ties
    related: list[list[Case]]
    sites: Mapping[Case, str]
    seed: int
    problems: list[Problem]
    parts: dict[Case, str]

    def complete(self, folder: Folder, origin: str | None) -> str:
        """Draw what one folder's split lacks, and say where its split came from."""
        cases = list(folder.cases.values())
        stated = {self.parts.get(case) for case in cases}
        if origin is None:
            self._draw(folder, cases, SHARES)
            return f"drawn by group with seed {self.seed}"
        if "train" in stated and "val" not in stated:
            self._draw(folder, [case for case in cases if self.parts.get(case) == "train"], TRAINING_SHARES)
            return f"{origin}, with val drawn from train by group with seed {self.seed}"
        return origin

    def _draw(self, folder: Folder, cases: Sequence[Case], shares: Mapping[str, float]) -> None:
        groups = self._groups(cases)
        bound = self._bound_by_other_folders(folder, shares)
        free = [group for group in groups if group[0] not in bound]
        self.parts |= {case: bound[case] for case in cases if case in bound}
        self.parts |= deal(self.dataset, free, self.sites, shares, self.seed)
        sizes = Counter(self.parts[case] for case in cases)
        is_uneven = any(abs(sizes[p] / len(cases) - shares[p] / sum(shares.values())) > 0.1 for p in shares)
        if len(cases) >= 50 and is_uneven:
            counts = ", ".join(f"{sizes[part]} {part}" for part in shares)
            cause = f"{len(cases)} cases fall into only {len(groups)} groups of uneven size, which gives {counts}"
            self.problems.append(Problem(Kind.NOTE, folder.name, cause))

    def _groups(self, cases: Sequence[Case]) -> list[list[Case]]:
        everything = set(cases)
        if len(folders_of(self.dataset)) > 1:
            return [own for group in self.related if (own := [case for case in group if case in everything])]
        # Training needs a validation case. So a tie that holds every case gives way alone, and then those that leave
        # only one group do, the least certain first.
        ties = {reason: [tie for tie in tied if not everything <= set(tie)] for reason, tied in self.ties.items()}
        for count in range(len(REASONS), -1, -1):
            groups = related_groups({reason: ties[reason] for reason in list(REASONS)[:count]}, cases)
            if len(groups) > 1:
                break
        return groups

    def _bound_by_other_folders(self, folder: Folder, shares: Mapping[str, float]) -> dict[Case, str]:
        """The part of each case that is related to one in another folder: the last of the parts that those are in."""
        own = set(folder.cases.values())
        bound: dict[Case, str] = {}
        for group in self.related:
            elsewhere = {self.parts.get(case) for case in group if case not in own}
            if part := next((part for part in reversed(list(shares)) if part in elsewhere), None):
                bound |= dict.fromkeys(group, part)
        return bound


def _leaks(ties: Ties, parts: Mapping[Case, str]) -> Iterator[Problem]:
    for reason, tied in ties.items():
        for cases in tied:
            examples = {parts[case]: case for case in reversed(cases) if case in parts}
            if len(examples) > 1:
                (part, case), *rest = ((part, examples[part]) for part in SHARES if part in examples)
                others = some(f"{other.name} in {where}" for where, other in rest)
                yield Problem(Kind.LEAK, case.name, f"leak: it is in {part} and {others}, and they are {reason}")


def _group_names(groups: Sequence[list[Case]], given: Assignment) -> dict[Case, str]:
    """The table's own names, else numbers: a DICOM patient id must not end up in a run folder."""
    has_sites = len(set(given.sites.values())) > 1
    taken = {name.casefold().rpartition("/")[2] for name in given.groups.values()}
    fresh = (name for number in range(len(groups) + len(taken)) if (name := f"g{number:04d}") not in taken)
    names: dict[Case, str] = {}
    for group in groups:
        prefix = f"{given.sites[group[0]]}/" if has_sites else ""
        name = next((given.groups[case] for case in group if case in given.groups), None) or prefix + next(fresh)
        names |= {case: given.groups.get(case, name) for case in group}
    return names
