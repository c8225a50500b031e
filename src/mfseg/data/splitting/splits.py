"""Training, validation and test cases, with related cases on one side."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mfseg.data.dataset import Case, Dataset
from mfseg.data.problems import Kind, Problem, some
from mfseg.data.splitting.groups import COPIES, GROUP, LOOP, PATIENT, Ties, joined, sharing, ties_of
from mfseg.data.splitting.split_table import Assignment, read_assignment
from mfseg.storage.files import write_csv

SHARES = {"train": 0.7, "val": 0.1, "test": 0.2}


@dataclass(frozen=True)
class Splits:
    """`origin` says where the split came from, and `copies` holds the sets of near-duplicates that were found.

    `related` holds the sets that any tie joins. One may span several `groups`, since a table's own names stay.
    """

    train: list[Case]
    val: list[Case]
    test: list[Case]
    groups: dict[Case, str]
    problems: list[Problem]
    origin: str
    copies: list[list[Case]]
    related: list[list[Case]]

    def group_of(self, case: Case) -> str:
        return self.groups[case]

    def save(self, path: str | Path) -> None:
        # A lone case is in val as well as train, and is saved once.
        parts = {case: part for part in reversed(SHARES) for case in getattr(self, part)}
        rows = ({"image": case.name, "group": group, "split": parts[case]} for case, group in self.groups.items())
        write_csv(Path(path), ("image", "group", "split"), rows)


def split(dataset: Dataset, table: str | Path | None = None, seed: int = 0, *, find_copies: bool = True) -> Splits:
    """The split in `table`, else the data set's ready-made one, else a seeded 70/10/20 by group.

    `find_copies=False` skips the search for near-duplicates unless the test cases depend on it.
    """
    given = read_assignment(dataset, Path(table)) if table else Assignment()
    parts, origin = (given.parts, f"from {Path(table).name}") if table and given.parts else _ready_made(dataset)
    ties = ties_of(dataset, with_copies=find_copies or not parts)
    ties[GROUP] += sharing(given.groups.items())
    ties[PATIENT] += sharing(given.patients.items())
    cases = [case for case in dataset.cases if case in parts or not parts]
    # A patient who has every image is taken for a placeholder, such as "anonymous".
    telling = ties | {PATIENT: _short_of_all(ties[PATIENT], cases)}
    groups = joined(cases, (tie for reason in telling.values() for tie in reason))
    problems = given.problems
    if not parts:
        origin = f"drawn by group with seed {seed}"
        parts = _draw(dataset, cases, ties, SHARES, seed, problems)
    elif "val" not in parts.values() and (train := [case for case in cases if parts[case] == "train"]):
        origin += f", with val drawn from train by group with seed {seed}"
        parts = parts | _draw(dataset, train, ties, {part: SHARES[part] for part in ("train", "val")}, seed, problems)
    train, val, test = ([case for case in cases if parts[case] == part] for part in SHARES)
    if len(train) == 1 and not val:
        val = train
        problems.append(Problem(Kind.LEAK, train[0].name, "is the only training case, so it is used to validate too"))
    problems += _leaks(ties, parts)
    return Splits(train, val, test, _group_names(groups, given.groups), problems, origin, ties[COPIES], groups)


def _ready_made(dataset: Dataset) -> tuple[dict[Case, str], str]:
    """A lone `train` folder is no split. Cases outside the named folders are for training."""
    named = {record.part for record in dataset.records.values()} - {None}
    parts = {case: dataset.records[case].part or "train" for case in dataset.cases}
    return parts if len(named) > 1 or (named and len(set(parts.values())) > 1) else {}, "as the data set gives it"


def _draw(
    dataset: Dataset, cases: Sequence[Case], ties: Ties, shares: Mapping[str, float], seed: int, problems: list[Problem]
) -> dict[Case, str]:
    # Training needs a validation case. So a tie that holds every case, such as the id "anonymous", gives way alone,
    # and then those that leave only one group do, the least certain first.
    ties = {reason: _short_of_all(tied, cases) for reason, tied in ties.items()}
    for reasons in ((LOOP, COPIES, GROUP, PATIENT), (LOOP, COPIES, GROUP), (LOOP, COPIES), (LOOP,), ()):
        groups = joined(cases, (tie for reason in reasons for tie in ties[reason]))
        if len(groups) > 1:
            break
    parts = deal(dataset, groups, shares, seed)
    sizes = Counter(parts.values())
    if len(cases) >= 50 and any(abs(sizes[p] / len(cases) - shares[p] / sum(shares.values())) > 0.1 for p in shares):
        counts = ", ".join(f"{sizes[part]} {part}" for part in shares)
        cause = f"{len(cases)} cases fall into only {len(groups)} groups of uneven size, which gives {counts}"
        problems.append(Problem(Kind.NOTE, dataset.root.name, cause))
    return parts


def _short_of_all(ties: Sequence[list[Case]], cases: Sequence[Case]) -> list[list[Case]]:
    everything = set(cases)
    return [tie for tie in ties if not everything <= set(tie)]


def deal(dataset: Dataset, groups: Sequence[list[Case]], shares: Mapping[str, float], seed: int) -> dict[Case, str]:
    """Each group in turn goes to the part that most lacks its kinds of case: with a lesion, and without."""
    kinds = {group[0]: Counter(map(dataset.has_lesion, group)) for group in groups}
    totals = sum(kinds.values(), Counter())
    wanted = {(part, kind): totals[kind] * shares[part] / sum(shares.values()) for part in shares for kind in totals}
    lacking = dict(wanted)
    large = max(3.0, totals.total() / 50)

    def turn(group: list[Case]) -> tuple[int, bytes]:
        # Large groups go first, so that small ones can even things out. A hash, unlike a shuffle, never changes.
        lot = hashlib.sha256(f"{seed} {group[0].name}".encode(errors="backslashreplace")).digest()
        return -len(group) if len(group) > large else 0, lot

    dealt: dict[str, list[list[Case]]] = {part: [] for part in shares}
    for group in sorted(groups, key=turn):
        counts = kinds[group[0]]
        part = max(shares, key=lambda p: sum(n * (lacking[p, k] - n / 2) / wanted[p, k] for k, n in counts.items()))
        dealt[part].append(group)
        for kind, count in counts.items():
            lacking[part, kind] -= count
    for part in shares:
        _ensure_lesion(dealt, part, {case for case, counts in kinds.items() if counts[True] or not totals[True]})
    return {case: part for part in shares for group in dealt[part] for case in group}


def _ensure_lesion(dealt: dict[str, list[list[Case]]], part: str, with_lesion: set[Case]) -> None:
    """Give `part` a group with a lesion, or else any group, from a part that has a spare one or matters less."""
    later = list(dealt)[list(dealt).index(part) + 1 :]
    for wanted in (with_lesion, None):
        held = {p: [group for group in dealt[p] if wanted is None or group[0] in wanted] for p in dealt}
        if held[part]:
            return
        if donor := next((p for p in dealt if len(held[p]) > 1), None) or next((p for p in later if held[p]), None):
            group = min(held[donor], key=len)
            dealt[donor].remove(group)
            dealt[part].append(group)
            return


def _leaks(ties: Ties, parts: Mapping[Case, str]) -> Iterator[Problem]:
    for reason, tied in ties.items():
        for cases in tied:
            examples = {parts[case]: case for case in reversed(cases) if case in parts}
            if len(examples) > 1:
                (part, case), *rest = ((part, examples[part]) for part in SHARES if part in examples)
                others = some(f"{other.name} in {where}" for where, other in rest)
                yield Problem(Kind.LEAK, case.name, f"leak: it is in {part} and {others}, and they are {reason}")


def _group_names(groups: Sequence[list[Case]], given: Mapping[Case, str]) -> dict[Case, str]:
    """The table's own names, else numbers: a DICOM patient id must not end up in a run folder."""
    taken = {name.casefold() for name in given.values()}
    fresh = (name for number in range(len(groups) + len(taken)) if (name := f"g{number:04d}") not in taken)
    names: dict[Case, str] = {}
    for group in groups:
        name = next((given[case] for case in group if case in given), None) or next(fresh)
        names |= {case: given.get(case, name) for case in group}
    return names
