"""Which cases must stay on one side of a split."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from mfseg.data.dataset import Case, Dataset
from mfseg.data.problems import relative_name
from mfseg.data.sites import Folder, folders_of
from mfseg.data.splitting.augmented_names import sources
from mfseg.data.splitting.duplicates import find_copies
from mfseg.data.splitting.patient_names import patient_keys
from mfseg.data.splitting.split_table import Assignment, read_assignment, tables_for

# For each reason, such as "one loop", the sets of cases that it ties together.
Ties = dict[str, list[list[Case]]]

LOOP, PATIENT, GROUP, COPIES = "one loop", "one patient", "one group", "probably copies"
NAMED_ALIKE, AUGMENTED = "probably one patient, going by their names", "named as copies of one image"
NUMBERED = "in one group of the table"
# Each reason, the surest first, with what it is called after "grouped by".
REASONS = {
    LOOP: "loop",
    COPIES: "near-duplicates",
    AUGMENTED: "augmented copies",
    NUMBERED: "a table's groups",
    GROUP: "a table's groups",
    PATIENT: "patient",
    NAMED_ALIKE: "patient (guessed from names)",
}
# The groups in a table that mfseg saved may be no more than sets of copies.
_OWN_NUMBER = re.compile(r"(.*/)?g\d{4,}")
_NO_ONE = re.compile(r"anon\w*|unknown|none|n/?a|no_?id|patient|0+|x+", re.IGNORECASE)


def ties_of(dataset: Dataset, with_copies: bool, given: Assignment | None = None) -> Ties:
    """Find what ties the cases together. Names tie only the cases of one site, whereas near-duplicates tie any."""
    cases, records = dataset.cases, dataset.records
    given = given or read_assignment(dataset, tables_for(dataset, None))
    ties: Ties = {reason: [] for reason in (LOOP, PATIENT, NAMED_ALIKE, GROUP, NUMBERED, AUGMENTED, COPIES)}
    ties[LOOP] = sharing((case, case.image) for case in cases)
    for folder in folders_of(dataset):
        for reason, tied in _ties_in(folder, given).items():
            # A tie that holds the whole folder is left whole, so that it can be known as a placeholder.
            ties[reason] += [tie for tie in tied if len(tie) == len(folder.cases)]
            partial = (tie for tie in tied if len(tie) < len(folder.cases))
            ties[reason] += [each for tie in partial for each in sharing((case, given.sites[case]) for case in tie)]
    for tie in sharing(given.groups.items()):
        ties[NUMBERED if _OWN_NUMBER.fullmatch(given.groups[tie[0]]) else GROUP].append(tie)
    if with_copies:
        pairs = find_copies([records[case].thumbnail for case in cases], [case.image for case in cases])
        ties[COPIES] = [group for group in joined(cases, ([cases[a], cases[b]] for a, b in pairs)) if len(group) > 1]
    return ties


def _ties_in(folder: Folder, given: Assignment) -> Ties:
    """Find the ties that one folder's headers, tables and file names give."""
    records = {case: folder.dataset.records[own] for own, case in folder.cases.items()}
    cases = list(records)
    names = {case.image: relative_name(case.image, folder.dataset.root) for case in cases}

    def across_files(keys: Mapping[Path, Hashable]) -> list[list[Case]]:
        tied = sharing((case, keys.get(case.image)) for case in cases)
        return [tie for tie in tied if len({case.image for case in tie}) > 1]

    patients = sharing((case, records[case].patient) for case in cases)
    patients += sharing((case, given.patients.get(case)) for case in cases)
    groups = sharing((case, records[case].group) for case in cases)
    groups += sharing((case, given.groups_in_folder.get(case)) for case in cases)
    # Names are not guessed at where a header or a table already says which images belong together.
    named = ((case, name) for case in cases if not _OWN_NUMBER.fullmatch(name := given.groups.get(case, "")))
    told = [*patients, *groups, *sharing(named)]
    is_told = any(len(tie) < len(cases) and tie[0].image != tie[-1].image for tie in told)
    is_told |= len({given.patients.get(case) or records[case].group for case in cases} - {None}) > 1

    stated, guessed = patient_keys(names, may_guess=not is_told)
    patients += across_files(stated)
    return {
        PATIENT: patients,
        NAMED_ALIKE: across_files(guessed),
        GROUP: groups,
        AUGMENTED: across_files(sources(names)),
    }


def without_placeholders(ties: Ties, dataset: Dataset, cases: Iterable[Case]) -> Ties:
    """Drop each patient who has all of a folder's `cases`, or most of them under an id such as "anonymous"."""
    used = set(cases)
    owned = [used.intersection(folder.cases.values()) for folder in folders_of(dataset)]
    folder_of = {case: own for own in owned for case in own}

    def is_placeholder(tie: list[Case]) -> bool:
        held = [case for case in tie if case in used]
        share = len(held) / len(folder_of[held[0]]) if held else 0
        return share == 1 or (share > 0.5 and all(_NO_ONE.fullmatch(dataset.records[c].patient or "") for c in held))

    return ties | {PATIENT: [tie for tie in ties[PATIENT] if not is_placeholder(tie)]}


def related_groups(ties: Ties, cases: Sequence[Case]) -> list[list[Case]]:
    """Put `cases` in the smallest groups that cut none of the ties. Every way of splitting keeps these whole."""
    return joined(cases, (tie for tied in ties.values() for tie in tied))


def grouped_by(ties: Ties) -> str:
    """What holds the groups together, as a phrase that follows "grouped by"."""
    found = list(dict.fromkeys(REASONS[reason] for reason in reversed(REASONS) if ties[reason]))
    phrase = " and ".join(filter(None, [", ".join(found[:-1]), *found[-1:]])) or "image"
    return phrase if ties[PATIENT] or ties[NAMED_ALIKE] or ties[GROUP] else f"{phrase} (no patients found)"


def sharing(keyed: Iterable[tuple[Case, Hashable]]) -> list[list[Case]]:
    """The sets of two or more cases with the same key; an empty key ties nothing."""
    by_key = defaultdict(list)
    for case, key in keyed:
        if key:
            by_key[key].append(case)
    return [cases for cases in by_key.values() if len(cases) > 1]


def joined(cases: Sequence[Case], ties: Iterable[Sequence[Case]]) -> list[list[Case]]:
    """Put `cases`, in their order, in the smallest groups that cut no tie. Ties may run through other cases."""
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
