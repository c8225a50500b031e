"""Telling another version of a mask from a mask of another lesion, where an image has several mask files."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mfseg.data.checks.border_fit import CHANCE_FIT, gain, mask_planes, paired_fits, picture_planes
from mfseg.data.checks.subjects import Report, Subject, is_widespread
from mfseg.data.file_names import Words, words_of
from mfseg.data.masks.values import Layer
from mfseg.data.problems import Kind, Problem, relative_name
from mfseg.data.samples import MaskFile, Sample
from mfseg.errors import InputError
from mfseg.reading.folders import image_stem

CHECK = "versions"
STALE = {
    *("old", "older", "previous", "prev", "backup", "bak", "bkp", "draft", "tmp", "temp", "autosave", "obsolete"),
    *("wrong", "bad", "unused", "deleted", "discarded", "rejected", "outdated", "superseded", "deprecated"),
    # What file managers add to a copy's name.
    *("copy", "kopie", "copie", "copia", "cópia", "kopia", "копия", "副本", "コピー", "복사본"),
}
# These say that a mask is another version, but not which of the two counts.
REVISED = {
    *("new", "newer", "final", "fixed", "fix", "corrected", "edited", "edit", "revised", "rev", "updated", "redo"),
    *("v", "ver", "version", "orig", "original", "alt", "conflict", "conflicted"),
}
_NUMBERED_COPY = re.compile(r" ?\(\d+\)")
# A date or a time is longer than a count of lesions.
_LONGEST_COUNT = 3
MISFIT_GAIN = 0.5


def without_stale_masks(root: Path, sample: Sample, problems: list[Problem]) -> Sample:
    """`sample`, less each mask file that is named as an old version or a copy of another. Those go into `problems`."""
    masks = [source for source in sample.sources if isinstance(source, MaskFile)]
    words = {mask: _words(mask.path, root) for mask in masks if mask.label is None} if len(masks) > 1 else {}
    shared = set.intersection(*words.values()) | _words(sample.image, root) if words else set()
    stale = [mask for mask in words if STALE & (words[mask] - shared)]
    if len(stale) in (0, len(masks)):
        return sample
    kept = [source for source in sample.sources if source not in stale]
    cause = (
        f"is named as an old version or a copy, so only {relative_name(kept[0].path, root)} is used; "
        f"if it is another lesion, give --skip-checks {CHECK}"
    )
    problems += [Problem(Kind.UNPAIRED, relative_name(mask.path, root), cause, left_out=True) for mask in stale]
    return replace(sample, sources=kept)


def is_revision(first: Path, other: Path) -> bool:
    """Whether either name says that the file is another version of the other, as `a_v2.png` or `a (1).png` does."""
    shorter, longer = sorted((image_stem(first.name), image_stem(other.name)), key=len)
    differing = set(words_of(shorter)) ^ set(words_of(longer))
    return bool(REVISED & differing or _NUMBERED_COPY.fullmatch(longer.removeprefix(shorter)))


def check_versions(subjects: Sequence[Subject], report: Report) -> None:
    """Leave out each image with a further mask that may be another version of its first, and not another lesion.

    Such a mask is named as a revision. Or its name has a rare word added, and only one of the two lies on the image's
    edges. Raises `InputError` if many images have one.
    """
    pairs = []
    for subject in subjects:
        files = sorted((layer for layer in subject.layers if not layer.drawn), key=lambda layer: len(layer.path.name))
        pairs += [(subject, files[0], layer) for layer in files[1:]]
    uses = Counter(_added_words(first, other) for _, first, other in pairs)
    doubts = {}
    for subject, first, other in pairs:
        added = _added_words(first, other)
        is_rare = added and not is_widespread(uses[added] - 1, len(subjects))
        if is_revision(first.path, other.path) or (is_rare and _only_one_fits(subject, first, other)):
            doubts[subject] = relative_name(first.path, report.root), other.path
    if is_widespread(len(doubts) - 1, len(subjects)):
        name, path = next(iter(doubts.values()))
        raise InputError(
            report.root,
            f"{len(doubts)} images seem to have two versions of their mask, such as {name} and {path.name}. Choose one "
            "set with --masks and a pattern, or use all as lesions with --mask-values binary",
        )
    for subject, (name, path) in doubts.items():
        report.leave_out(subject, f"may be another version of {name} and not another lesion", CHECK, path)


def _added_words(first: Layer, other: Layer) -> Words:
    """The words, dates and times that the name of `other` adds to that of `first`. A count or a letter is none."""
    start, stem = image_stem(first.path.name), image_stem(other.path.name)
    added = words_of(stem.removeprefix(start)) if stem.startswith(start) else ()
    return tuple(word for word in added if len(word) > (_LONGEST_COUNT if word.isdigit() else 1))


def _only_one_fits(subject: Subject, first: Layer, other: Layer) -> bool:
    masks = [subject.shrunk([layer]) for layer in (first, other)]
    worse, better = sorted(paired_fits(picture_planes([subject.picture] * 2), mask_planes(masks)))
    return bool(all(mask.any() for mask in masks) and worse < CHANCE_FIT and gain(better, worse) >= MISFIT_GAIN)


def _words(path: Path, root: Path) -> set[str]:
    return set(words_of(relative_name(path, root)))
