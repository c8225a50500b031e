"""Splits for cross-validation: grouped k-fold, and one site left out."""

from dataclasses import replace

from mfseg.data.dataset import Case, Dataset
from mfseg.data.splitting.dealing import deal
from mfseg.data.splitting.groups import joined
from mfseg.data.splitting.splits import SHARES, TRAINING_SHARES, Splits
from mfseg.errors import InputError

FEWEST_GROUPS = 2  # outside a fold: one to train on and one to validate on


def k_folds(dataset: Dataset, splits: Splits, count: int, seed: int) -> list[Splits]:
    """Make `count` splits, so that each case is tested in one. Test cases that were given, not drawn, are in none."""
    cases = list(dict.fromkeys([*splits.train, *splits.val, *filter(splits.drawn.__contains__, splits.test)]))
    groups = joined(cases, splits.related)
    if len(groups) < max(count, 2 * FEWEST_GROUPS):
        raise InputError(dataset.root, f"its {len(groups)} groups of related images are too few for {count} folds")
    fold_of = deal(dataset, groups, splits.sites, {str(fold): 1 for fold in range(count)}, seed)
    folds = []
    for fold in map(str, range(count)):
        rest = [group for group in groups if fold_of[group[0]] != fold]
        parts = dict.fromkeys(fold_of, "test") | deal(dataset, rest, splits.sites, TRAINING_SHARES, seed)
        folds.append(with_parts(splits, parts))
    return folds


def without_site(dataset: Dataset, splits: Splits, site: str) -> Splits:
    """Test on all of one site, and train and validate on the others.

    Their given test cases are left out, and so are their copies of the held-out site's images.
    """
    held_out = {case for case in splits.groups if splits.sites[case] == site}
    barred = {case for group in splits.related if not held_out.isdisjoint(group) for case in group}
    parts = dict.fromkeys([*splits.train, *filter(splits.drawn.__contains__, splits.test)], "train")
    parts = {case: part for case, part in (parts | dict.fromkeys(splits.val, "val")).items() if case not in barred}
    if "val" not in parts.values():
        parts = deal(dataset, joined(list(parts), splits.related), splits.sites, TRAINING_SHARES, 0)
    if set(parts.values()) != set(TRAINING_SHARES):
        raise InputError(dataset.root, f"without {site}, too few images are left to train and validate on")
    return with_parts(splits, parts | dict.fromkeys(held_out, "test"))


def with_parts(splits: Splits, parts: dict[Case, str]) -> Splits:
    """Copy `splits` with only the cases in `parts`, each moved to the part given there."""
    groups = {case: group for case, group in splits.groups.items() if case in parts}
    train, val, test = ([case for case in groups if parts[case] == part] for part in SHARES)
    return replace(splits, train=train, val=val, test=test, groups=groups)
