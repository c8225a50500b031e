"""Which cases must stay on one side of a split."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from pathlib import Path

from mfseg.data.dataset import Case, Dataset
from mfseg.data.file_names import people_and_loops_named
from mfseg.data.splitting.duplicates import find_copies

# For each reason, such as "one loop", the sets of cases that it ties together.
Ties = dict[str, list[list[Case]]]

LOOP, PATIENT, GROUP, COPIES = "one loop", "one patient", "one group", "probably copies"


def ties_of(dataset: Dataset, with_copies: bool) -> Ties:
    cases, records = dataset.cases, dataset.records
    ties = {
        LOOP: sharing((case, case.image) for case in cases),
        PATIENT: sharing((case, records[case].patient) for case in cases) + _named_alike(cases),
        GROUP: sharing((case, records[case].group) for case in cases),
        COPIES: [],
    }
    if with_copies:
        pairs = find_copies([records[case].thumbnail for case in cases], [case.image for case in cases])
        ties[COPIES] = [group for group in joined(cases, ([cases[a], cases[b]] for a, b in pairs)) if len(group) > 1]
    return ties


def _named_alike(cases: Sequence[Case]) -> list[list[Case]]:
    """A name that all cases have, such as `study_2023`, ties them, but does not hide the one that tells them apart."""
    named = {case: people_and_loops_named(Path(case.name)) for case in cases}
    shared = set.intersection(*map(set, named.values())) if cases else set()
    own = sharing((case, next((name for name in names if name not in shared), None)) for case, names in named.items())
    return [list(cases), *own] if shared and len(cases) > 1 else own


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
