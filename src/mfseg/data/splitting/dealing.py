"""Dealing whole groups of cases out to parts, such as train, val and test, or folds."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from mfseg.data.dataset import Case, Dataset
from mfseg.data.sites import name_in_folder

FEWEST_GROUPS_IN_A_SITE = 5


def deal(
    dataset: Dataset, groups: Sequence[list[Case]], sites: Mapping[Case, str], shares: Mapping[str, float], seed: int
) -> dict[Case, str]:
    """Give each part its share of each site. Sites that are too small to divide are dealt together."""
    sizes = Counter(sites[group[0]] for group in groups)
    strata = defaultdict(list)
    for group in groups:
        site = sites[group[0]]
        strata[site if sizes[site] >= max(FEWEST_GROUPS_IN_A_SITE, len(shares)) else None].append(group)
    return {case: part for each in strata.values() for case, part in _deal(dataset, each, shares, seed).items()}


def _deal(dataset: Dataset, groups: Sequence[list[Case]], shares: Mapping[str, float], seed: int) -> dict[Case, str]:
    """Each group in turn goes to the part that most lacks its kinds of case: with a lesion, and without."""
    kinds = {group[0]: Counter(map(dataset.has_lesion, group)) for group in groups}
    totals = sum(kinds.values(), Counter())
    wanted = {(part, kind): totals[kind] * shares[part] / sum(shares.values()) for part in shares for kind in totals}
    lacking = dict(wanted)
    large = max(3.0, totals.total() / 50)

    def turn(group: list[Case]) -> tuple[int, bytes]:
        # Large groups go first, so that small ones can even things out. A hash, unlike a shuffle, never changes.
        lot = hashlib.sha256(f"{seed} {name_in_folder(dataset, group[0])}".encode(errors="backslashreplace")).digest()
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
