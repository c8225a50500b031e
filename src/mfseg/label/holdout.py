"""Which labelled images are held out to score new models. An image keeps its part, so none is ever in both."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from pathlib import Path

from mfseg.data import Case, Dataset
from mfseg.data.splitting.groups import related_groups, ties_of, without_placeholders
from mfseg.data.splitting.perceptual_hash import HashIndex, perceptual_hash

TRAIN, HELD_OUT = "train", "test"
HELD_OUT_SHARE = 0.2


def assign(dataset: Dataset, earlier: Mapping[Path, str], seen: Collection[str] = ()) -> dict[Path, str]:
    """Give each new image a part, keeping the `earlier` ones, with related images together as in any other split.

    `seen` holds the hashes of the images that the served model has learnt. A new image that is related to images in
    both parts gets none.
    """
    parts, fresh = dict(earlier), []
    for group in _groups(dataset):
        given = {parts[case.image] for case in group if case.image in parts}
        if len(given) == 1:
            parts = dict.fromkeys(_images(group), given.pop()) | parts
        elif not given:
            fresh.append(group)
    with_lesion = {case.image for case in dataset.cases if dataset.has_lesion(case)}
    totals = Counter(image in with_lesion for image in _images(dataset.cases))
    counts = Counter((part, image in with_lesion) for image, part in parts.items())
    known = HashIndex(seen)

    def turn(group: list[Case]) -> tuple[bool, bytes]:
        # Images that the served model has learnt would flatter it, so they are held out last.
        is_known = bool(known) and perceptual_hash(dataset.frame(group[0])) in known
        return is_known, hashlib.sha256(dataset.records[group[0]].thumbnail.tobytes()).digest()

    for group in sorted(fresh, key=turn):
        images = _images(group)
        kind = bool(images & with_lesion)
        held, added = counts[HELD_OUT, kind], sum((image in with_lesion) == kind for image in images)
        is_first_held_out = kind and not held and 2 * added <= totals[kind]
        part = HELD_OUT if is_first_held_out or held + added / 2 <= HELD_OUT_SHARE * totals[kind] else TRAIN
        parts |= dict.fromkeys(images, part)
        counts.update((part, image in with_lesion) for image in images)
    return parts


def _images(cases: Collection[Case]) -> set[Path]:
    return {case.image for case in cases}


def _groups(dataset: Dataset) -> list[list[Case]]:
    ties = without_placeholders(ties_of(dataset, with_copies=True), dataset, dataset.cases)
    return related_groups(ties, dataset.cases)
