"""The splits that an experiment trains and scores on: one split, k folds, or one for each site that is left out."""

import re
from collections import Counter
from dataclasses import dataclass

from mfseg.data import Case, Dataset, Splits
from mfseg.data.splitting.folds import k_folds, without_site
from mfseg.errors import InputError


@dataclass(frozen=True)
class Division:
    """`splits` is what a run trains by, and `scored` the cases that it is scored on.

    `fold` is the fold's number or the held-out site's name, and `stem` stands for it in the names of files.
    """

    fold: int | str | None
    stem: str
    splits: Splits
    scored: list[Case]


def one_split(dataset: Dataset, whole: Splits, score_on: str) -> list[Division]:
    if score_on == "test" and not whole.test:
        raise InputError(dataset.root, "the split has no test rows; give --score-on validation, or --folds")
    return [Division(None, "all", whole, whole.test if score_on == "test" else whole.val)]


def folds(dataset: Dataset, whole: Splits, score_on: str, count: int, seed: int) -> list[Division]:
    return [
        Division(fold, f"fold{fold}", splits, splits.test if score_on == "test" else splits.val)
        for fold, splits in enumerate(k_folds(dataset, whole, count, seed))
    ]


def left_out_sites(dataset: Dataset, whole: Splits, score_on: str) -> list[Division]:
    """Each site is scored whole. Scoring on validation spares the test rows that its table or folder gave."""
    sites = list(dict.fromkeys(whole.sites[case] for case in whole.groups))
    if len(sites) < 2:
        raise InputError(dataset.root, "it is one site; to leave one out, give several folders or a `site` column")
    spared = set() if score_on == "test" else set(whole.test) - whole.drawn
    stems = ["site-" + re.sub(r"[^\w+-]+", "-", site, flags=re.ASCII)[:60] for site in sites]
    namesakes = Counter(map(str.lower, stems))
    divisions = []
    for number, (site, stem) in enumerate(zip(sites, stems, strict=True), 1):
        splits = without_site(dataset, whole, site)
        scored = [case for case in splits.test if case not in spared]
        if not scored:
            raise InputError(dataset.root, f"{site} has only test rows, which --score-on validation leaves unscored")
        divisions.append(Division(site, stem if namesakes[stem.lower()] == 1 else f"{stem}-{number}", splits, scored))
    return divisions
