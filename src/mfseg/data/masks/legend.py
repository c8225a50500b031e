"""What the values in a data set's masks mean: lesion or not, a class, or the number of a lesion."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from pathlib import Path

import numpy as np

from mfseg.data.file_names import fold
from mfseg.data.masks.ignored import find_ignored, is_ignore, without_values
from mfseg.data.masks.small_components import lesions_in
from mfseg.data.masks.values import COLOUR, NEGATIVE, WHITE, Layer, value_text
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.errors import InputError, MfsegError
from mfseg.outlines import Outline, Outlines

ONE_CLASS = ("lesion",)
MOST_CLASSES = 255
MOST_LIKELY_CLASSES = 32
MANY_LESIONS = 5
MOST_MASKS = 0.75
NEARLY_WHITE = range(240, WHITE + 1)


class Meaning(StrEnum):
    BINARY = "binary"
    CLASSES = "classes"
    INSTANCES = "instances"


@dataclass(frozen=True)
class Legend:
    """How to turn mask values into lesions.

    Where the meaning is classes, `labels` gives the class of each value, and other values are background. Pixels with
    a value in `ignored` are neither lesion nor background.
    """

    meaning: Meaning
    class_names: tuple[str, ...] = ONE_CLASS
    labels: Mapping[int, int] = field(default_factory=dict)
    ignored: frozenset[int] = frozenset()

    def outlines(self, layers: Sequence[Layer], shape: tuple[int, int]) -> Outlines:
        """The lesions and ignored pixels of one frame's `layers`."""
        lesions = [lesion for layer in layers for lesion in self._lesions(layer, shape)]
        if len(self.class_names) > 1:
            # The earlier lesion lies on top, and a class nested in another must stay visible.
            lesions.sort(key=lambda lesion: lesion.area)
        ignored = [region.outline() for layer in layers for region in layer.regions if region.value in self.ignored]
        if not ignored:
            return Outlines(shape, lesions)
        # A lesion that another file or polygon draws over an ignored area is still a lesion.
        undecided = (Outlines(shape, ignored).class_map() > 0) & (Outlines(shape, lesions).class_map() == 0)
        return Outlines(shape, lesions, Outline.around(undecided))

    def foreground(self, layers: Sequence[Layer], shape: tuple[int, int]) -> np.ndarray:
        """True on every lesion. It is quicker than `outlines`, which also tells the lesions apart."""
        if 0 in self.labels:
            return self.outlines(layers, shape).class_map() > 0
        lesions = np.zeros(shape, bool)
        for region in (region for layer in layers for region in layer.regions if region.value not in self.ignored):
            if self.meaning is not Meaning.CLASSES or self.labels.get(region.value):
                outline = region.outline()
                lesions[outline.window] |= outline.pixels
        return lesions

    def _lesions(self, layer: Layer, shape: tuple[int, int]) -> Iterator[Outline]:
        by_label: dict[int, list[Outline]] = {}
        regions = [region for region in layer.regions if region.value not in self.ignored]
        for region in regions:
            label = self.labels.get(region.value, 0) if self.meaning is Meaning.CLASSES else 1
            by_label.setdefault(label, []).append(region.outline(label))
        if 0 in self.labels:
            everything = Outlines(shape, [region.outline() for region in layer.regions]).class_map()
            by_label.setdefault(self.labels[0], []).append(Outline(0, 0, everything == 0, self.labels[0]))
        by_label.pop(0, None)
        for label, parts in by_label.items():
            if layer.drawn or (self.meaning is Meaning.INSTANCES and len(regions) > 1):
                yield from parts
            elif len(parts) == 1:
                yield from lesions_in(parts[0])
            else:
                yield from lesions_in(Outline(0, 0, Outlines(shape, parts).class_map() > 0, label))


def is_plain(value: int) -> bool:
    """Whether `value` is one of the usual ways to mark the lesion in a binary mask."""
    return value in (1, 65535) or value in NEARLY_WHITE


def parse_meaning(text: str | None) -> Meaning | None:
    if text is not None and text not in list(Meaning):
        raise MfsegError(f"--mask-values is {text!r}; it must be one of {', '.join(Meaning)}")
    return None if text is None else Meaning(text)


def names_in(classes: str) -> list[str]:
    """The class names in the text of `--classes`, in order and without their values."""
    return list(dict.fromkeys(entry.split("=", 1)[-1].strip() for entry in classes.split(",") if entry.strip()))


def infer_legend(
    root: Path, layers: Sequence[Layer], meaning: Meaning | None, classes: str | None, names: Mapping[int, str]
) -> tuple[Legend, list[Problem]]:
    """The legend of a data set, and remarks on it.

    `meaning` and `classes` are the user's options, and `names` the class names that the layout gives to values. The
    masks decide what those leave open. A class called "ignore" marks ignored pixels. A remark that is `left_out`
    names a mask file that the legend cannot read.
    """
    if classes and meaning in (None, Meaning.CLASSES):
        classes = _by_layout_names(root, layers, classes, names)
    entries = [entry.strip() for entry in (classes or "").split(",") if entry.strip()]
    to_ignore = [entry for entry in entries if "=" in entry and is_ignore(entry.partition("=")[2])]
    entries = [entry for entry in entries if entry not in to_ignore]
    values = _values_in(layers)
    is_listed = len(entries) > 1 or any("=" in entry for entry in entries)
    # A list of names with one for each value leaves no value over for ignoring.
    has_every_value = is_listed and (len(entries) == len(values) or "=" in entries[0])
    named = _parse_classes(",".join(entries), sorted(values)) if has_every_value else {}
    ignored = {value for value, name in {**names, **named}.items() if is_ignore(name)} | (values & {NEGATIVE})
    ignored |= set(_parse_classes(",".join(to_ignore), ()))
    if has_every_value and any(map(is_ignore, entries)):
        entries = [f"{value_text(value)}={name}" for value, name in named.items() if value not in ignored]
    notes: list[Problem] = []
    if not ignored and meaning is not Meaning.BINARY and (meaning is not Meaning.CLASSES or named or names):
        ignored, notes = find_ignored(root, layers, named or names)
    names = {value: name for value, name in names.items() if value not in ignored}
    legend, problems = _infer_classes(root, without_values(layers, ignored), meaning, ",".join(entries), names)
    return replace(legend, ignored=frozenset(ignored)), notes + problems


def _by_layout_names(root: Path, layers: Sequence[Layer], classes: str, names: Mapping[int, str]) -> str:
    """The text of `--classes`, with each name at the value that the layout's `names` give it.

    So a list of the layout's own names orders or selects its classes, and never swaps them. Other names rename them.
    """
    wanted = {fold(name): name for name in names_in(classes)}
    known = {value: fold(name) for value, name in sorted(names.items()) if not is_ignore(name)}
    shared = wanted.keys() & known.values()
    has_all = shared == set(known.values())
    # The values in a mask file are the user's to name, but those of drawn shapes are only our own numbering.
    if "=" in classes and not (has_all and all(layer.drawn for layer in layers)):
        return classes
    if not shared or len(known) == len(wanted) == 1 or any(map(is_ignore, wanted)):
        return classes
    if not has_all and len(shared) < len(wanted):
        if all(old == new for old, new in zip(known.values(), wanted, strict=False) if new in shared):
            return classes
        raise InputError(
            root,
            f"its files name the classes {some(names[value] for value in known)}, and --classes has only some of "
            "these, in other places. Give the files' names in any order, or rename the classes in this order",
        )
    # A class that this folder lacks gets a value that no mask has.
    spare = itertools.count(1 + max(value for value in (0, *names, *_values_in(layers)) if value < NEGATIVE))
    return ",".join(
        f"{value_text(value)}={name}"
        for folded, name in wanted.items()
        for value in [value for value in known if known[value] == folded] or [next(spare)]
    )


def _values_in(layers: Sequence[Layer]) -> set[int]:
    return {region.value for layer in layers for region in layer.regions}


def _infer_classes(
    root: Path, layers: Sequence[Layer], meaning: Meaning | None, classes: str | None, names: Mapping[int, str]
) -> tuple[Legend, list[Problem]]:
    layers = [layer for layer in layers if layer.regions]
    files_with = Counter(value for layer in layers for value in {region.value for region in layer.regions})
    problems: list[Problem] = []
    if meaning in (Meaning.BINARY, Meaning.INSTANCES):
        if classes and re.search("[,=]", classes):
            raise MfsegError(f"--mask-values {meaning} makes one class, so --classes takes one name, not {classes!r}")
        return Legend(meaning, (classes.strip(),) if classes else ONE_CLASS), problems
    if classes and not re.search("[,=]", classes) and meaning is None:
        legend, problems = _infer_classes(root, layers, None, None, {})
        if legend.meaning is not Meaning.CLASSES:
            return Legend(legend.meaning, (classes.strip(),)), problems
    if classes:
        names = _parse_classes(classes, sorted(files_with))
    elif len(names) == 1 and all(map(is_plain, files_with)):
        return Legend(Meaning.BINARY, tuple(names.values())), problems
    elif not names and not meaning and (background := _backdrop(layers, set(files_with))) is not None:
        (value,) = set(files_with) - {background}
        cause = f"no mask has a 0, so {value_text(background)} is taken as background and {value_text(value)} as lesion"
        return Legend(Meaning.CLASSES, ONE_CLASS, {value: 1}), [Problem(Kind.NOTE, root.name, cause)]
    elif not names:
        meaning = meaning or _guess(root, layers, files_with, problems)
        if meaning is not Meaning.CLASSES or not files_with:
            return Legend(meaning if files_with else Meaning.BINARY), problems
        names = {value: f"class {value_text(value)}" for value in sorted(files_with)}
    class_names = tuple(dict.fromkeys(names.values()))
    if len(class_names) > MOST_CLASSES:
        raise MfsegError(f"{root}: {len(class_names)} classes is over the limit of {MOST_CLASSES}")
    legend = Legend(Meaning.CLASSES, class_names, {value: class_names.index(name) + 1 for value, name in names.items()})
    unnamed = set() if 0 in names else set(files_with) - set(names)
    if classes:
        problems += _odd(root, layers, unnamed, "no class has it, so it counts as background")
    else:
        problems += _left_out(root, layers, unnamed, "which no class has", "name the values with --classes")
    return legend, problems


def _backdrop(layers: Sequence[Layer], values: set[int]) -> int | None:
    """The background value of masks with two values and no 0, such as red on white: it surrounds the other."""
    if len(values) != 2:
        return None
    surrounds: Counter[int] = Counter()
    for layer in layers:
        area = sum(region.area for region in layer.regions)
        if area != layer.size:
            return None
        surrounds.update(region.value for region in layer.regions if region.shape[0] * region.shape[1] == area)
    return next((value for value, count in surrounds.most_common(1) if count > MOST_MASKS * len(layers)), None)


def _guess(root: Path, layers: Sequence[Layer], files_with: Counter[int], problems: list[Problem]) -> Meaning:
    """What unnamed values mean. `files_with` counts the masks that have each; doubts are added to `problems`."""
    if _is_binary(layers, set(files_with)):
        return Meaning.BINARY
    if any(layer.drawn for layer in layers):
        return Meaning.CLASSES
    regions = [region for layer in layers if len(layer.regions) > 1 for region in layer.regions]
    whole = bool(regions) and np.mean([region.in_one_piece for region in regions]) >= 0.9
    counts = {len(layer.regions) for layer in layers}
    counted = whole and all(layer.regions[-1].value == len(layer.regions) for layer in layers)
    if (
        any("instance" in relative_name(layer.path, root).lower() for layer in layers[:1])
        or (len(files_with) > MOST_LIKELY_CLASSES and regions)
        or (whole and any(WHITE < value < 65535 for value in files_with))
        or (counted and all(layer.deep_picture for layer in layers))
        or (counted and len(counts) > 1 and max(counts) >= MANY_LESIONS)
    ):
        return Meaning.INSTANCES
    rare = {value for value, count in files_with.items() if count <= max(len(layers) >= 10, len(layers) // 100)}
    if _is_binary(layers, set(files_with) - rare):
        strays = {value for value in rare if not is_plain(value)}
        # A mask's only value marks its lesion. A second one could as well be a class, or pixels to ignore.
        mixed = [] if counted else [layer for layer in layers if len(layer.regions) > 1]
        advice = "give --mask-values binary if it is lesion, or classes if it is a class"
        problems += _left_out(root, mixed, strays, "beside another, while the other masks are binary", advice)
        cause = "the other masks are binary, so it counts as lesion (if it is a class, give --mask-values classes)"
        problems += _odd(root, layers, strays - _values_in(mixed), cause)
        return Meaning.INSTANCES if counted else Meaning.BINARY
    if counted:
        advice = "if they only number the lesions of each image, give --mask-values instances"
        if len(counts) > 1 and 2 * sum(map(_is_nested, layers)) <= sum(len(layer.regions) > 1 for layer in layers):
            raise InputError(
                root,
                f"its masks count from 1 up to {min(counts)} in some images and up to {max(counts)} in others: "
                f"{advice}; if they are classes, give --mask-values classes or name them with --classes",
            )
        cause = f"the mask values {some(sorted(files_with))} are taken as classes; {advice}"
        problems.append(Problem(Kind.ODD_VALUES, root.name, cause))
    return Meaning.CLASSES


def _is_nested(layer: Layer) -> bool:
    """Whether one region lies within the box of another, as a tumour does in its organ and separate lesions do not."""
    return any(
        0 <= inner.top - outer.top <= outer.shape[0] - inner.shape[0]
        and 0 <= inner.left - outer.left <= outer.shape[1] - inner.shape[1]
        for inner, outer in itertools.permutations(layer.regions, 2)
    )


def _is_binary(layers: Sequence[Layer], values: set[int]) -> bool:
    """Whether `values` are all ways to say "lesion": no file has two, and each is 1, white or the only colour."""
    for layer in layers:
        if len({WHITE if region.value in NEARLY_WHITE else region.value for region in layer.regions} & values) > 1:
            return False
    unusual = [value for value in values if not is_plain(value)]
    return len(values) == 1 or not unusual or (len(unusual) == 1 and unusual[0] >= COLOUR)


def _odd(root: Path, layers: Sequence[Layer], values: set[int], consequence: str) -> list[Problem]:
    """A problem for each of the stray `values`, which names the first mask that has it."""
    problems = []
    for value in sorted(values):
        files = list(dict.fromkeys(layer.path for layer in layers if any(r.value == value for r in layer.regions)))
        also = f", as do {len(files) - 1} other masks" if len(files) > 1 else ""
        cause = f"has the value {value_text(value)}{also}; {consequence}"
        problems.append(Problem(Kind.ODD_VALUES, relative_name(files[0], root), cause))
    return problems


def _left_out(root: Path, layers: Sequence[Layer], values: set[int], doubt: str, advice: str) -> list[Problem]:
    """A problem for each mask file that has one of `values`, whose meaning is unknown. Its image is not to be used."""
    found = {layer.path: region.value for layer in layers for region in layer.regions if region.value in values}
    return [
        Problem(
            Kind.ODD_VALUES,
            relative_name(path, root),
            f"has the value {value_text(value)}, {doubt}, so its image is not used; {advice}",
            left_out=True,
        )
        for path, value in found.items()
    ]


def _colour_value(digits: str) -> int:
    return int(digits[:2], 16) if digits == digits[:2] * 3 else COLOUR + int(digits, 16)


def _parse_classes(text: str, values: Sequence[int]) -> dict[int, str]:
    """The name of each value, from the text of `--classes`. Bare names are matched to the masks' `values`."""
    entries = [entry.strip() for entry in text.split(",") if entry.strip()]
    if not any("=" in entry for entry in entries):
        if set(values) <= set(range(1, len(entries) + 1)):
            return dict(enumerate(entries, 1))
        if len(values) == len(entries):
            return dict(zip(values, entries, strict=True))
        raise MfsegError(
            f"--classes has {len(entries)} names for the mask values {some(map(value_text, values), 10)}; "
            f"give each name its value, as in --classes '{value_text(values[0])}={entries[0] if entries else 'lesion'}'"
        )
    names = {}
    for entry in entries:
        parsed = re.fullmatch(r"(?:#([0-9a-fA-F]{6})|(\d+))\s*=\s*(.+)", entry)
        if parsed is None:
            raise MfsegError(f"--classes has {entry!r} where it needs VALUE=NAME, as in 128=cyst or #ff0000=tumour")
        colour, grey, name = parsed.groups()
        if name.lower() != "background":
            names[_colour_value(colour.lower()) if colour else int(grey)] = name
    return names
