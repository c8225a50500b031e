"""Annotation files whose names say that they are old copies, revisions or a model's. None is a further lesion."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from mfseg.data.annotations.inventory import unused
from mfseg.data.annotations.model_outlines import IF_CHECKED, says_model
from mfseg.data.annotations.pairing import others
from mfseg.data.checks.versions import STALE, is_revision
from mfseg.data.file_names import Name
from mfseg.data.problems import Kind, Problem, relative_name, some

_NUMBERED_COPY = re.compile(r"(.+?) ?\(\d+\)")


def says_backup(words: Iterable[str]) -> bool:
    return not STALE.isdisjoint(words)


def numbered_copies(images: Sequence[Name], masks: Sequence[Name]) -> dict[Name, Name]:
    """The original of each mask such as `a (2).png` that lies beside an `a.png` and has no image of its own.

    It belongs to its original's image, and the number in brackets must not lead it to another.
    """
    numbered = {mask: found[1] for mask in masks if (found := _NUMBERED_COPY.fullmatch(mask.text))}
    if not numbered:
        return {}
    originals = {(mask.parts[:-1], mask.text): mask for mask in masks}
    identities = {image.identity for image in images}
    return {
        mask: original
        for mask, text in numbered.items()
        if (original := originals.get((mask.parts[:-1], text))) and mask.identity not in identities
    }


def current_masks(
    root: Path, owned: dict[Name, list[Name]], is_chosen: bool, are_pixels: bool = False
) -> tuple[dict[Name, list[Name]], list[Problem]]:
    """Each image's annotation files without old copies and models' outlines, and the remarks on those.

    If all of them are called old copies, they are used. If all are called a model's, they are used only where the user
    has chosen them with --masks. An image with two revisions of a file is left out, since either may be meant.
    Where the files `are_pixels`, two versions in one folder are kept for `checks.versions`, which can compare them.
    """
    extra = {mask: _words(mask) - _words(image) for image, masks in owned.items() for mask in masks}
    predicted = {mask: None for mask in extra if says_model(extra[mask])}
    predicted = {} if is_chosen and len(predicted) == len(extra) else predicted
    old = {mask for mask in extra if says_backup(extra[mask])}
    old = set() if len({*old, *predicted}) == len(extra) else old
    advice = f"{IF_CHECKED}, as in --masks '{_pattern(next(iter(predicted)))}'" if predicted else ""
    problems = unused(root, [mask.path for mask in predicted], "masks that are named as a model's", advice)
    current = {}
    for image, masks in owned.items():
        drawn = [mask for mask in masks if mask not in predicted]
        compared_in = {mask.parts[:-1] for mask in drawn if mask not in old and are_pixels}
        kept = [mask for mask in drawn if mask not in old or mask.parts[:-1] in compared_in]
        problems += [_left_out(root, mask, "is named as an old copy") for mask in others(drawn, kept)]
        texts = [] if are_pixels else sorted((Path(mask.text) for mask in kept), key=lambda text: len(text.name))
        if any(is_revision(texts[0], other) for other in texts[1:]):
            cause = f"has several versions of its annotations ({some(mask.parts[-1] for mask in kept)}); keep one"
            problems.append(_left_out(root, image, cause))
        elif kept:
            current[image] = kept
        else:
            problems.append(_left_out(root, image, "has no mask that is used"))
    return current, problems


def _words(name: Name) -> set[str]:
    return {word for words in (*name.folders, name.stem) for word in words}


def _pattern(mask: Name) -> str:
    """A value for --masks that selects the files which are called a model's in the way that `mask` is."""
    for folder, words in zip(mask.parts, mask.folders, strict=False):
        if says_model(words):
            return folder
    word = next((word for word in mask.stem if says_model([word])), "cp_masks")
    return f"*{word}*"


def _left_out(root: Path, name: Name, cause: str) -> Problem:
    return Problem(Kind.UNPAIRED, relative_name(name.path, root), cause, left_out=True)
