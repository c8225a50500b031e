"""Finding the image that each mask belongs to, by their names.

Masks that are named alike are read alike: the part of the name, or the folder, that leads to the most images is
used for all of them. So `7_manual1` is not given to image 1 when image 7 is missing.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

from mfseg.data.file_names import ROLE, Name, Words, says_image, shared_length, with_roles_marked

VOTERS = 200
MOST_CANDIDATES = 50
MOST_IMAGES_IN_A_CASE = 4
_NNUNET_FOLDER = re.compile(r"images(Tr|Ts|Val)")


class Match(NamedTuple):
    """The images that fit a mask equally well, and the words of the mask's name that did not lead to them."""

    images: list[Name]
    rest: Words


Reading = Callable[[Name], Match]


def match(images: Sequence[Name], masks: Sequence[Name]) -> dict[Name, Match]:
    """The images that each mask fits. A mask that fits none is not in the result."""
    index = _Index(images, masks)
    alike = defaultdict(list)
    for mask in masks:
        alike[len(mask.folders), _shape(with_roles_marked(mask.stem))].append(mask)
    matches: dict[Name, Match] = {}
    for group in alike.values():
        reading = _best_reading(index, group[:: -(-len(group) // VOTERS)])
        matches |= {mask: found for mask in group if (found := reading(mask)).images}
    return matches


def _best_reading(index: "_Index", voters: Sequence[Name]) -> Reading:
    """The way of reading these masks' names that leads them to the most different images."""

    def reach(reading: Reading) -> int:
        return len({images[0] for mask in voters if (images := reading(mask).images)})

    stem_readings = []
    for words in (_marked, _plain):
        length = len(words(voters[0]))
        spans = [(start, start + size) for size in range(length, 0, -1) for start in range(length - size + 1)]
        reaches = {span: reach(partial(index.by_stem, words, span)) for span in spans}
        if spans:
            start, end = max(spans, key=reaches.__getitem__)
            most = reaches[start, end]
            # `a_1_mask` is the mask of `a_1` rather than of `a`, as long as that holds for half of such names.
            span = next(span for span in spans if span[0] <= start and span[1] >= end and 2 * reaches[span] >= most)
            stem_readings.append((most, partial(index.by_stem, words, span)))
    named = [partial(index.by_folder_name, level) for level in range(1, len(voters[0].folders) + 1)]
    # Sharing a folder is weaker evidence than sharing a name.
    scored: list[tuple[float, Reading]] = [(reach(index.by_shared_folder) / 2, index.by_shared_folder)]
    scored += [*stem_readings, *((reach(reading), reading) for reading in named)]
    return max(scored, key=lambda pair: pair[0])[1]


def _marked(name: Name) -> Words:
    return with_roles_marked(name.stem)


def _plain(name: Name) -> Words:
    return name.identity


def _shape(words: Words) -> Words:
    return tuple(word if word == ROLE else "0" if word.isdigit() else "a" for word in words)


def _features(name: Name) -> set[Words]:
    return {*name.place, *((word,) for folder in name.place for word in folder)}


class _Index:
    """The images, by each name that a mask might call them."""

    def __init__(self, images: Sequence[Name], masks: Sequence[Name]) -> None:
        self._named: dict[Words, list[Name]] = defaultdict(list)
        self._named_in: dict[tuple[Words, tuple[Words, ...]], list[Name]] = defaultdict(list)
        self._named_near: dict[tuple[Words, Words], list[Name]] = defaultdict(list)
        self._under: dict[tuple[Words, ...], list[Name]] = defaultdict(list)
        self._places = {folder for image in images for folder in image.place}
        mask_words = {word for mask in masks for words in (mask.stem, *mask.folders[-1:]) for word in words}
        stem_words = {word for mask in masks for word in mask.stem}
        identities = {image.identity for image in images}
        affixes = shared_length(identities), shared_length(words[::-1] for words in identities)
        # Masks that are named as the images are, but for another case, must not fit by what is left.
        if not set(map(_without_numbers, identities)).isdisjoint(_without_numbers(mask.identity) for mask in masks):
            affixes = 0, min(1, affixes[1])
        for image in images:
            for key in set(self._keys(image, (mask_words, stem_words), affixes)) - {()}:
                self._named[key].append(image)
                self._named_in[key, image.place].append(image)
                for feature in _features(image):
                    self._named_near[key, feature].append(image)
            for depth in range(len(image.place) + 1):
                self._under[image.place[:depth]].append(image)

    @staticmethod
    def _keys(image: Name, vocabularies: Sequence[set[str]], affixes: tuple[int, int]) -> Iterator[Words]:
        yield image.identity
        yield tuple("/".join(_marked(image)).strip(ROLE + "/").split("/")) if image.identity else ()
        for known in vocabularies:
            yield tuple(word for word in image.identity if word.isdigit() or word in known)
        if image.text.endswith("_0000") and any(map(_NNUNET_FOLDER.fullmatch, image.parts)):
            yield image.identity[:-1]
        # What all images' names start or end with, such as `t2_` or `_8bit`, need not be in their masks' names.
        for start, cut in product(*(range(length + 1) for length in affixes)):
            yield image.identity[start : len(image.identity) - cut]

    def by_stem(self, words_of: Callable[[Name], Words], span: tuple[int, int], mask: Name) -> Match:
        words, (start, end) = words_of(mask), span
        rest = tuple(word for word in words[:start] + words[end:] if word != ROLE)
        return Match(self._called(words[start:end], mask, mask.place, rest), rest)

    def by_folder_name(self, level: int, mask: Name) -> Match:
        """Match by the name of the folder `level` steps up, as `masks/a/1.png` belongs to `images/a.png`."""
        key = tuple(word for word in with_roles_marked(mask.folders[-level]) if word != ROLE)
        above = mask.place[: mask.place.index(key)] if key in mask.place else ()
        return Match(self._called(key, mask, above, ()), mask.identity)

    def by_shared_folder(self, mask: Name) -> Match:
        """Match by a folder that holds one case, as `a/masks/1.png` belongs to `a/scan.png`."""
        for depth in range(len(mask.place), 0 if mask.identity or mask.place else -1, -1):
            if images := self._under.get(mask.place[:depth]):
                if len(images) > MOST_IMAGES_IN_A_CASE or len({_numbers(image) for image in images}) > 1:
                    break
                return Match(self._closest(images, mask, mask.place, ()), mask.identity)
        return Match([], ())

    def _called(self, key: Words, mask: Name, place: tuple[Words, ...], rest: Words) -> list[Name]:
        images = self._named.get(key, [])
        if len(images) > MOST_CANDIDATES:
            features = _features(mask) | {(word,) for word in rest}
            near = sorted(filter(None, (self._named_near.get((key, feature)) for feature in features)), key=len)
            few = [image for group in near if len(group) <= MOST_CANDIDATES for image in group]
            images = self._named_in.get((key, place)) or [*dict.fromkeys(few)] or [*near, images][0][:MOST_CANDIDATES]
        return self._closest(images, mask, place, rest)

    def _closest(self, images: Sequence[Name], mask: Name, place: tuple[Words, ...], rest: Words) -> list[Name]:
        images = [image for image in images if not self._apart(image.place, place)]
        if len(images) < 2:
            return images
        features = _features(mask) | {(word,) for word in rest}

        def closeness(image: Name) -> tuple[int, ...]:
            return (
                len(_features(image) & features),
                image.place == place,
                -len(set(image.identity) - set(mask.stem)),
                any(map(says_image, (image.stem, *image.folders[-1:]))),
                image.text in mask.text,
                image.text == mask.text,
            )

        scores = list(map(closeness, images))
        best = max(scores)
        return [image for image, score in zip(images, scores, strict=True) if score == best]

    def _apart(self, image_place: tuple[Words, ...], mask_place: tuple[Words, ...]) -> bool:
        """Whether the mask lies with other images (`val` against `train`) or with another case (`p1` against `p2`)."""
        if image_place == mask_place:
            return False
        image_only, mask_only = set(image_place) - set(mask_place), set(mask_place) - set(image_place)
        numbered_alike = set(map(_without_numbers, image_only)) & set(map(_without_numbers, mask_only))
        return bool(numbered_alike or (image_only and mask_only & self._places))


def _numbers(name: Name) -> Words:
    return tuple(word for words in (*name.place, name.identity) for word in words if word.isdigit())


def _without_numbers(words: Words) -> Words:
    return tuple("" if word.isdigit() else word for word in words)
