"""Which cases must stay on one side of a split."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from mfseg.data.dataset import Case, Dataset
from mfseg.data.file_names import people_and_loops_named
from mfseg.data.sites import Folder, folders_of
from mfseg.data.splitting.duplicates import find_copies
from mfseg.data.splitting.split_table import Assignment, read_assignment, tables_for

# For each reason, such as "one loop", the sets of cases that it ties together.
Ties = dict[str, list[list[Case]]]

LOOP, PATIENT, GROUP, COPIES = "one loop", "one patient", "one group", "probably copies"


def ties_of(dataset: Dataset, with_copies: bool, given: Assignment | None = None) -> Ties:
    """Find what ties the cases together. Names tie only the cases of one site, whereas copies tie any."""
    cases, records = dataset.cases, dataset.records
    given = given or read_assignment(dataset, tables_for(dataset, None))
    ties: Ties = {LOOP: sharing((case, case.image) for case in cases), PATIENT: [], GROUP: [], COPIES: []}
    for folder in folders_of(dataset):
        own = list(folder.cases.values())
        patients = sharing((case, records[case].patient) for case in own) + _named_alike(folder)
        patients += sharing((case, given.patients.get(case)) for case in own)
        ties[PATIENT] += _within_sites(patients, given.sites, len(own))
        ties[GROUP] += _within_sites(sharing((case, records[case].group) for case in own), given.sites, len(own))
    ties[GROUP] += sharing(given.groups.items())
    if with_copies:
        pairs = find_copies([records[case].thumbnail for case in cases], [case.image for case in cases])
        ties[COPIES] = [group for group in joined(cases, ([cases[a], cases[b]] for a, b in pairs)) if len(group) > 1]
    return ties


def _within_sites(ties: Iterable[list[Case]], sites: Mapping[Case, str], folder_size: int) -> Iterator[list[Case]]:
    """Cut each tie at the sites' borders. One that holds the whole folder stays whole, to be known as a placeholder."""
    for tie in ties:
        yield from [tie] if len(tie) == folder_size else sharing((case, sites[case]) for case in tie)


def _named_alike(folder: Folder) -> list[list[Case]]:
    """A name that all cases have, such as `study_2023`, ties them, but does not hide the one that tells them apart."""
    named = {case: people_and_loops_named(Path(own.name)) for own, case in folder.cases.items()}
    shared = set.intersection(*map(set, named.values())) if named else set()
    own = sharing((case, next((name for name in names if name not in shared), None)) for case, names in named.items())
    return [list(named), *own] if shared and len(named) > 1 else own


def without_placeholders(ties: Ties, dataset: Dataset, cases: Iterable[Case]) -> Ties:
    """Drop each patient who has all of a folder's `cases`, as the id "anonymous" does."""
    used = set(cases)
    wholes = [whole for folder in folders_of(dataset) if (whole := used.intersection(folder.cases.values()))]
    return ties | {PATIENT: [tie for tie in ties[PATIENT] if not any(map(set(tie).issuperset, wholes))]}


def grouped_by(ties: Ties) -> str:
    """What holds the groups together, as a phrase that follows "grouped by"."""
    words = {PATIENT: "patient", GROUP: "group", LOOP: "loop", COPIES: "copies"}
    return ", ".join(word for reason, word in words.items() if ties[reason]) or "image"


def sharing(keyed: Iterable[tuple[Case, Hashable]]) -> list[list[Case]]:
    """The sets of two or more cases with the same key; an empty key ties nothing."""
    by_key = defaultdict(list)
    for case, key in keyed:
        if key:
            by_key[key].append(case)
    return [cases for cases in by_key.values() if len(cases) > 1]


def joined(cases: Sequence[Case], ties: Iterable[Sequence[Case]]) -> list[list[Case]]:
    """`cases` in the smallest groups that cut no tie, in their order. Ties may run through other cases."""
    leader: dict[Case, Case] = {}

    def leader_of(case: Case) -> Case:
        while (above := leader.get(case, case)) != case:
            leader[case] = leader.get(above, above)
            case = above
        return case

    for first, *rest in ties:
        for case in rest:
            leader[leader_of(case)] = leader_of(first)
    groups = defaultdict(list)
    for case in cases:
        groups[leader_of(case)].append(case)
    return list(groups.values())
