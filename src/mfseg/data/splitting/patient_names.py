"""Telling from the names of files and folders which images are of one patient, study or video.

A name may say so outright, as `patient12` and `P12_L_2` do. Otherwise the names are read from the left, and the first
place where they fall into many small sets, as `ALWI_000` and `1023/left` do, is taken for the patient.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from mfseg.data.file_names import Words
from mfseg.data.splitting.augmented_names import source_stem
from mfseg.data.splitting.name_words import (
    NO_ID,
    counts_batches,
    counts_pictures,
    is_category,
    is_role,
    is_view,
    words_in,
)

_ID_WORD = "id|no|nr|num|number|code"
_PERSON = re.compile(rf"(patient|subject|participant)s?(?:{_ID_WORD})?")
_PERSON_OR_LOOP = re.compile(
    rf"(pat|pt|p|pid|sub|subj|case|study|exam|video|vid|clip|loop|cine|sequence|seq)s?(?:{_ID_WORD})?"
)
FEWEST_PATIENTS = 5
# A set of more images than this, and of more than this share, is rather a class or a source than a patient.
MANY_IMAGES, LARGE_SHARE = 50, 0.15
# Words are all taken for classes where this share of those in the same place are known as such.
KNOWN_SHARE = 1 / 3


class _Name(NamedTuple):
    """`context` holds a path's words that many patients share, `views` those such as `left`, and `own` the rest."""

    image: Path
    own: Words
    views: Words
    context: Words


def patient_keys(names: Mapping[Path, str], may_guess: bool) -> tuple[dict[Path, Hashable], dict[Path, Hashable]]:
    """Give keys that are equal for one patient's images: those that the paths in `names` state, and those guessed."""
    words = {image: _words(name) for image, name in names.items()}
    found = {image: _stated(each) for image, each in words.items()}
    # A name that all images have, such as `study_2023`, counts only for images that have no other.
    shared = set.intersection(*map(set, found.values()))
    stated = {image: min(each, key=shared.__contains__) for image, each in found.items() if each}
    own = {image: name for image, name in stated.items() if name not in shared}
    # In `ALWI/video1`, what comes before the loop's name may be the patient.
    open_to_guess = {
        image: _before(each, own.get(image))
        for image, each in words.items()
        if may_guess and not (image in own and _PERSON.fullmatch(own[image][0]))
    }
    guessed = _guessed(open_to_guess)
    sizes = Counter(guessed.values())
    guessed = {image: key for image, key in guessed.items() if sizes[key] > 1}
    return {image: name for image, name in stated.items() if image not in guessed}, guessed


def _guessed(words: Mapping[Path, Words]) -> dict[Path, Hashable]:
    parsed = list(_parsed(words))
    patients = set(_patients_among(parsed))
    members = defaultdict(list)
    for name in parsed:
        if key := next((name.own[:end] for end in range(1, len(name.own) + 1) if name.own[:end] in patients), None):
            members[key].append(name)
    keys: dict[Path, Hashable] = {}
    # `benign (1)` and `malignant (1)` show that each class or part counts from 1 again.
    numbered = [name for key, each in members.items() for name in each if key[-1].isdigit()]
    contexts = defaultdict(set)
    for name in numbered:
        contexts[name.own, name.views].add(name.context)
    restarts = any(len(each) > 1 for each in contexts.values())
    for key, each in members.items():
        # A code such as ALWI is the same patient in whatever folder it turns up.
        is_code = key[-1].isalpha() and len(key[-1]) > 3
        for name in each:
            keys[name.image] = key[-1] if is_code else (key, name.context if restarts and key[-1].isdigit() else ())
    return keys


def look_like_patients(labels: Iterable[str]) -> bool:
    """Whether the values of a table's `group` column are many and small enough to be patients, and are not classes."""
    sizes = Counter(labels)
    classes = sum(any(map(is_category, words)) and words[-1].isalpha() for words in map(words_in, sizes))
    return len(sizes) >= FEWEST_PATIENTS and classes < KNOWN_SHARE * len(sizes)


def _words(name: str) -> Words:
    *folders, file = PurePosixPath(name).parts
    return tuple(word for part in (*folders, source_stem(file)) for word in words_in(part))


def _stated(words: Words) -> list[Words]:
    """The people and loops that a path names outright, each as its kind and number: people first, outermost first."""
    people: list[Words] = []
    others: list[Words] = []
    for kind, name in pairwise(word for word in words if not re.fullmatch(_ID_WORD, word)):
        is_code = name[-1].isdigit() and not name.startswith(NO_ID)
        if (person := _PERSON.fullmatch(kind)) and (is_code or len(name) == 1):
            people.append((person[1], name))
        elif (other := _PERSON_OR_LOOP.fullmatch(kind)) and name.isdigit():
            others.append((other[1], name))
    return people + others


def _before(words: Words, stated: Words | None) -> Words:
    kinds = [found and found[1] for found in map(_PERSON_OR_LOOP.fullmatch, words)]
    return words[: kinds.index(stated[0])] if stated else words


def _parsed(paths: Mapping[Path, Words]) -> Iterator[_Name]:
    """Sort each path's words. A word's neighbours, those in the same place in other paths, say what kind it is."""
    neighbours = defaultdict(set)
    for words in paths.values():
        for place, word in enumerate(words):
            if word.isalpha() and not is_role(word):
                neighbours[words[:place]].add(word)
    classes = {start for start, each in neighbours.items() if _mostly(each, is_category)}
    views = {start for start, each in neighbours.items() if _mostly(each, is_view)}
    for image, words in paths.items():
        own, seen_as, context = list[str](), list[str](), list[str]()
        for place, (before, word) in enumerate(pairwise(("", *words))):
            is_batch = counts_batches(before if word.isdigit() else word)
            if word.isdigit() and counts_pictures(before) and own[-1:] == [before]:
                own[-1] = NO_ID + before + word
            elif is_role(word) or is_batch or (word.isalpha() and words[:place] in classes):
                context.append(word)
            else:
                (seen_as if is_view(word) and words[:place] in views else own).append(word)
        yield _Name(image, tuple(own), tuple(seen_as), tuple(context))


def _mostly(words: Collection[str], is_known: Callable[[str], bool]) -> bool:
    return sum(map(is_known, words)) >= KNOWN_SHARE * len(words)


def _patients_among(names: Collection[_Name], depth: int = 0) -> Iterator[Words]:
    """The beginnings of names that stand for one patient each, among `names` that share their first `depth` words."""
    branches = defaultdict(list)
    for name in names:
        if len(name.own) > depth:
            branches[name.own[: depth + 1]].append(name)
    most = min(len(names) / 2, max(MANY_IMAGES, LARGE_SHARE * len(names)))
    small = {start for start, each in branches.items() if len(each) <= most and not start[-1].startswith(NO_ID)}
    patients = small if len(small) >= FEWEST_PATIENTS else set()
    yield from patients
    for start, each in branches.items():
        if start not in patients and len(each) >= FEWEST_PATIENTS:
            yield from _patients_among(each, depth + 1)
