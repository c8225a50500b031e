"""What the name of a file says about it, whatever its letter case, separators and leading zeros."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile
from pathlib import Path

from mfseg.reading.folders import image_stem

Words = tuple[str, ...]

# Stands for a word that tells a file's role, such as "mask", and not which scan it shows.
ROLE = "*"

_MASK_WORD = re.compile(r"masks?|msk|segs?|segmentations?|gts?|groundtruths?|labels?|annot|annotations?|instances?")
_IMAGE_WORD = re.compile(r"images?|imgs?|originals?|raw|inputs?|data|scans?")
_GLUED_ROLE = re.compile(
    r"((?:mask|label|image|segmentation|annotation)(?!l?ed|ing)s?|annot\b|^(?:train|test|val)(?=[a-d]$))"
)
_GROUND_TRUTH = re.compile(r"ground[\W_]*truth")
_CHUNK = re.compile(r"[^\W_]+")
_RUN = re.compile(r"\d+|\D+")
_MOST_RUNS_IN_A_NAME = 4
_PREVIEW = {"viz", "vis", "visualisation", "visualization", "overlay", "overlays", "preview", "previews"}
_WHOLE_NAME_PARTS = {"imagestr": "train", "imagests": "test", "dev": "val", "holdout": "test"}
_PARTS = {
    **dict.fromkeys(("train", "training", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}


def fold(text: str) -> str:
    """Give one spelling to names that differ only in letter case, in how accents are stored, or in wide letters."""
    return unicodedata.normalize("NFKC", text).casefold()


@lru_cache(maxsize=4096)
def words_of(text: str) -> Words:
    """`Case007_Mask` gives case, 7, mask. A long mix of letters and digits, such as a hash, stays whole."""
    words: list[str] = []
    for chunk in _CHUNK.findall(_GROUND_TRUTH.sub(" groundtruth ", fold(text))):
        for piece in filter(None, _GLUED_ROLE.split(chunk)):
            runs = _RUN.findall(piece)
            words += [piece] if len(runs) > _MOST_RUNS_IN_A_NAME else [run.lstrip("0") or "0" for run in runs]
    return tuple(words)


def says_mask(words: Words) -> bool:
    return any(map(_MASK_WORD.fullmatch, words))


def says_preview(words: Words) -> bool:
    return not _PREVIEW.isdisjoint(words)


def says_image(words: Words) -> bool:
    return any(map(_IMAGE_WORD.fullmatch, words))


@lru_cache(maxsize=4096)
def with_roles_marked(words: Words) -> Words:
    return tuple(ROLE if says_mask((word,)) or says_image((word,)) else word for word in words)


def without_roles(words: Words) -> Words:
    return tuple(word for word in with_roles_marked(words) if word != ROLE)


def shared_length(sequences: Iterable[Words]) -> int:
    """How many items all of `sequences` start with, if there are several."""
    listed = list(sequences)
    alike = takewhile(lambda items: len(set(items)) == 1, zip(*listed, strict=False))
    return len(list(alike)) if len(listed) > 1 else 0


def part_named(text: str) -> str | None:
    """train, val or test, if `text` names just one of them."""
    parts = {_PARTS[word] for word in words_of(fold(text).replace("dataset", " ")) if word in _PARTS}
    return parts.pop() if len(parts) == 1 else _WHOLE_NAME_PARTS.get(fold(text))


class Name:
    """The words of a path inside the data folder. `place` and `identity` leave out the role words."""

    def __init__(self, path: Path, parts: Words) -> None:
        self.path = path
        self.parts = parts
        self.text = image_stem(parts[-1]).removesuffix(".txt")
        self.stem = words_of(self.text) + (("seg",) if parts[-1].lower().endswith(".seg.nrrd") else ())
        self.folders = tuple(map(words_of, parts[:-1]))
        self.identity = without_roles(self.stem)
        self.place = tuple(filter(None, map(without_roles, self.folders)))
