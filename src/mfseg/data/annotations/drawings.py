"""Annotations that are stored as shapes. A reader describes them, and `drawn_layout` applies the rules they share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path, PurePath
from typing import NamedTuple

from mfseg.data.annotations.inventory import Inventory, without_mask
from mfseg.data.annotations.locating import Locator
from mfseg.data.annotations.polygons import combined
from mfseg.data.file_names import fold
from mfseg.data.masks.alignment import OtherShape, size_text
from mfseg.data.masks.ignored import IGNORE
from mfseg.data.masks.legend import ONE_CLASS
from mfseg.data.masks.small_components import lesions_in
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Drawing, Layout, Sample
from mfseg.errors import InputError
from mfseg.outlines import Outline
from mfseg.reading import open_scan

Size = tuple[int, int]
BACKGROUND = "background"
BY_MODEL = "was outlined by a model; if a person has checked the file, name it with --masks"
_MALFORMED = (LookupError, TypeError, ValueError, AttributeError, ArithmeticError, OSError)


class Shape(NamedTuple):
    """One annotation of the class `name`. `draw` gives its pixels in an image of a given height and width.

    `draw` raises `ValueError` if it is unusable. Shapes of one class that share a `group` are one lesion, and each
    connected piece of a shape that `is_painted` is a lesion of its own.
    """

    name: str | None
    draw: Callable[[Size], Outline | None]
    group: Hashable = None
    is_by_model: bool = False
    is_painted: bool = False


@dataclass
class Entry:
    """All that the file `source` says about one image, or about one `frame` of a loop.

    `names` are the ways in which it refers to the image, best first. With no `shapes`, the image has no lesion. `size`
    is the height and width that the file states, and `fault` is a reason for leaving the image out.
    """

    source: Path
    names: Sequence[str]
    shapes: list[Shape] = field(default_factory=list)
    size: Size = (0, 0)
    frame: int | None = None
    part: str | None = None
    fault: str | None = None


@dataclass
class DrawnLayout(Layout):
    """`healthy` holds the images that count as having no lesion because nothing is drawn on them."""

    healthy: set[Path] = field(default_factory=set, kw_only=True)


@contextmanager
def parsing(source: Path, format_name: str) -> Iterator[None]:
    """Turn the errors that malformed content causes into an `InputError` that names the file."""
    try:
        yield
    except _MALFORMED as error:
        raise InputError(source, f"is not valid {format_name}: {type(error).__name__}: {error}") from error


def drawn_layout(
    inventory: Inventory,
    description: str,
    entries: Iterable[Entry],
    class_order: Sequence[str] = (),
    merge_files: bool = False,
) -> DrawnLayout:
    """The layout of `entries`. Classes go by name: first in `class_order`, then alphabetically.

    An image is used with all of its annotations or not at all, since one that is left out would count as background.
    Two files that annotate one image are rivals, and stop everything, unless `merge_files` is set.
    """
    root, images = inventory.root, inventory.images()
    by_image, problems = _by_image(inventory, images, entries, merge_files)
    usable = {}
    shapes = [shape for own in by_image.values() for entry in own for shape in entry.shapes]
    # Where a model drew everything, an image with no shapes is only one on which it found nothing.
    is_all_by_model = bool(shapes) and all(shape.is_by_model for shape in shapes) and not inventory.is_checked
    for image, own in by_image.items():
        if fault := _fault(inventory, image, own) or (BY_MODEL if is_all_by_model else None):
            problems.append(Problem(Kind.UNPAIRED, relative_name(image, root), fault, left_out=True))
        else:
            usable[image] = own
    names = _name_classes([entry for own in usable.values() for entry in own], class_order)
    in_order = [*(name for name in dict.fromkeys(class_order) if name in names), *sorted(names - set(class_order))]
    labels = {name: label for label, name in enumerate(sorted(in_order, key=IGNORE.__eq__), 1)}
    samples = [
        Sample(image, [Drawing(one.source, partial(_draw, one, labels), one.frame) for one in own], part=own[0].part)
        for image, own in usable.items()
    ]
    problems += [without_mask(path, root) for path in images if path not in by_image]
    all_images = list(dict.fromkeys([*by_image, *images]))
    healthy = {image for image, own in usable.items() if not any(entry.shapes for entry in own)}
    by_label = {label: name for name, label in labels.items()}
    return DrawnLayout(description, samples, all_images, problems, by_label, healthy=healthy)


def _by_image(
    inventory: Inventory, images: Sequence[Path], entries: Iterable[Entry], merge_files: bool
) -> tuple[dict[Path, list[Entry]], list[Problem]]:
    root, locator = inventory.root, Locator(inventory.root, images)
    passed_over = set(inventory.pictures) - set(images)
    by_image: dict[Path, list[Entry]] = defaultdict(list)
    problems = []
    for entry in entries:
        try:
            image = locator.first_image(entry.names, entry.source)
        except InputError as error:
            problems.append(Problem.of(Kind.UNPAIRED, error, root))
            continue
        if not merge_files and by_image.get(image) and (earlier := by_image[image][0].source) != entry.source:
            raise InputError(
                root,
                f"{relative_name(image, root)} is annotated in {relative_name(earlier, root)} and again in "
                f"{relative_name(entry.source, root)}. Choose one file, folder or pattern with --annotations",
            )
        if image not in passed_over:
            by_image[image].append(entry)
    return by_image, problems


def _fault(inventory: Inventory, image: Path, entries: list[Entry]) -> str | None:
    """Why the image cannot be used, if that is known before anything is drawn."""
    source = relative_name(entries[0].source, inventory.root)
    if faulty := next((entry for entry in entries if entry.fault), None):
        return f"{faulty.fault} (in {relative_name(faulty.source, inventory.root)})"
    if not inventory.is_checked and any(shape.is_by_model for entry in entries for shape in entry.shapes):
        return f"has an outline that a model drew; if a person has checked it, name {source} with --masks"
    frames = [entry.frame for entry in entries]
    if len({(entry.source, entry.frame) for entry in entries}) < len(entries):
        return f"is annotated more than once in {source}; keep one annotation of it"
    # An image that cannot be opened is reported when it is read.
    with suppress(InputError):
        count = len(open_scan(image)) if any(frames) else 1
        if beyond := [frame for frame in frames if frame is not None and not 0 <= frame < count]:
            return f"has {count} frames, but {source} annotates frame {some(beyond)}, counting from 0"
    return None


def _name_classes(entries: Sequence[Entry], class_order: Sequence[str]) -> set[str]:
    """Give each shape its final class name, and return those names.

    Shapes with no class are lesions, unless most others have one. Then theirs is unknown, and they are unusable.
    Names that differ only in letter case are one class, spelt as in `class_order` or else as they are first met.
    """
    names = [shape.name for entry in entries for shape in entry.shapes if _special(shape.name) is None]
    may_be_unnamed = 2 * sum(not name for name in names) >= len(names) or set(names) <= {None, "", *ONE_CLASS}
    spellings = {fold(name.strip()): name.strip() for name in reversed(class_order)}

    def named(shape: Shape) -> Shape:
        if shape.name or may_be_unnamed:
            name = (shape.name or ONE_CLASS[0]).strip()
            return shape._replace(name=_special(name) or spellings.setdefault(fold(name), name))
        return shape._replace(name=BACKGROUND, draw=_refuse_unnamed)

    for entry in entries:
        entry.shapes = [named(shape) for shape in entry.shapes]
    return {str(shape.name) for entry in entries for shape in entry.shapes} - {BACKGROUND}


def _refuse_unnamed(size: Size) -> Outline:
    raise ValueError("it has no class, while most others have one")


def _special(name: str | None) -> str | None:
    """The meaning of names such as LabelMe's `_background_` and `__ignore__`, or QuPath's `Ignore*`."""
    word = (name or "").strip("_* ").lower()
    return word if word in (BACKGROUND, IGNORE) else None


def _draw(entry: Entry, labels: dict[str, int], size: Size) -> list[Outline]:
    image = PurePath(entry.names[-1]).name
    if all(entry.size) and entry.size != size:
        raise OtherShape(entry.source, f"says that {image} is {size_text(entry.size)}, and it is {size_text(size)}")
    lesions: dict[Hashable, Outline] = {}
    painted = set()
    for number, shape in enumerate(entry.shapes):
        try:
            drawn = shape.draw(size)
        except _MALFORMED as error:
            raise InputError(entry.source, f"an annotation of {image} is unusable: {error}") from error
        if drawn and shape.name == BACKGROUND:
            # It erases what was drawn before it, which is how a hole is made in LabelMe and CVAT.
            lesions = {key: rest for key, old in lesions.items() if (rest := combined([old], [drawn]))}
        elif drawn:
            key = number if shape.group is None else (shape.name, shape.group)
            drawn = replace(drawn, label=labels[str(shape.name)])
            lesions[key] = (key in lesions and combined([lesions[key], drawn])) or drawn
            painted.update([key] * shape.is_painted)
    return [piece for key, lesion in lesions.items() for piece in (lesions_in(lesion) if key in painted else [lesion])]
