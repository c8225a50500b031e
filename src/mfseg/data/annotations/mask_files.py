"""Image files and mask files, told apart and paired by their names or, failing that, by their content."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from mfseg.data.annotations.inventory import Inventory, chosen, names_of, unused, without_mask
from mfseg.data.annotations.matching import Match, match
from mfseg.data.annotations.pairing import called_masks, others
from mfseg.data.annotations.versions import current_masks, numbered_copies
from mfseg.data.file_names import Name, Words, says_preview
from mfseg.data.masks.values import mask_likeness
from mfseg.data.options import DataOptions
from mfseg.data.problems import Kind, Problem, some
from mfseg.data.samples import Layout, MaskFile, Sample
from mfseg.errors import InputError
from mfseg.reading import NotAnImage, open_scan
from mfseg.reading.threads import in_threads

# A doubt that touches this share of the images is about the layout, and stops everything; a rarer one is reported.
WIDESPREAD = 0.1
_RATERS = {"rater", "reader", "observer", "annotator", "expert", "manual", "doctor", "radiologist", "v", "version"}
_CLASSES = {"class", "cls", "category"}
_LABEL_STUDIO_TASK = re.compile(r"task-(\d+)-annotation-\d+-by-")


def find(inventory: Inventory) -> list[Path]:
    """All the pictures, unless the user has pointed to annotations of another kind."""
    return [] if inventory.options.get("annotations") or inventory.is_checked else inventory.pictures


def read(inventory: Inventory, files: list[Path]) -> Layout:
    options = inventory.options
    images, masks = _roles_by_name(inventory.root, names_of(inventory.root, files), options)
    # Label tools save the mask drawn over its picture as well, as in `label_viz.png`.
    previews = [mask for mask in masks if says_preview(mask.stem) and not mask_likeness(mask.path)]
    masks = others(masks, previews)
    matches = match(images, masks)
    if not options.get("images"):
        spare = others(images, [found.images[0] for found in matches.values() if len(found.images) == 1])
        unnamed = _masks_by_content(images, spare)
        reports = [name for name in spare if _holds_no_picture(name.path)]
        if unnamed or reports:
            images = others(images, [*unnamed, *reports])
            masks += [] if options.get("masks") else unnamed
            matches = match(images, masks)
    layout = paired(inventory, images, masks, matches=matches)
    layout.problems += unused(inventory.root, [preview.path for preview in previews], "previews of masks")
    return layout


def paired(
    inventory: Inventory,
    images: Sequence[Name],
    masks: Sequence[Name],
    are_pixels: bool = True,
    matches: dict[Name, Match] | None = None,
) -> Layout:
    """The layout of files that are known to be images and masks. `matches` saves the work of matching them again.

    The masks may also be files of shapes, which do not hold pixels.
    """
    root, options = inventory.root, inventory.options
    by_task, copies = _named_by_task(masks), numbered_copies(images, masks)
    masks = others(masks, by_task)
    if matches is None or copies or any(_LABEL_STUDIO_TASK.match(mask.text) for mask in matches):
        matches = match(images, others(masks, list(copies)))
        matches |= {copy: matches[original] for copy, original in copies.items() if original in matches}
    owned, problems = owners(root, images, masks, matches)
    owned, dropped = current_masks(root, owned, bool(options.get("masks")), are_pixels)
    advice = "Their numbers are those of tasks, and not of images. Export the project as JSON, which names each image"
    problems[:0] = unused(root, [mask.path for mask in by_task], "brush masks from Label Studio", advice) + dropped
    sets = _MaskSets(root, owned, matches, options.get("mask_values"), "--masks" if are_pixels else "--annotations")
    samples = [Sample(image.path, list(sets.files(image, problems))) for image in owned]
    return Layout("image files and mask files", samples, [image.path for image in images], problems, sets.class_names)


def _named_by_task(masks: Sequence[Name]) -> list[Name]:
    """Label Studio's brush masks, whose names say nothing of their images, but for those in a folder per case."""
    tasks = {mask: found[1] for mask in masks if (found := _LABEL_STUDIO_TASK.match(mask.text))}
    in_folder = defaultdict(set)
    for mask, task in tasks.items():
        in_folder[mask.parts[:-1]].add(task)
        mask.stem, mask.identity = ("mask",), ()
    return [mask for mask in tasks if len(in_folder[mask.parts[:-1]]) > 1 or not mask.place]


def _roles_by_name(root: Path, names: list[Name], options: DataOptions) -> tuple[list[Name], list[Name]]:
    """The images and the masks, going by the options and by words such as "mask" in their paths."""
    image_pattern, mask_pattern = options.get("images"), options.get("masks")
    masks = chosen(root, names, mask_pattern, "--masks") if mask_pattern else called_masks(names)
    if not image_pattern:
        return others(names, [*masks, *(called_masks(names) if mask_pattern else ())]), masks
    images = chosen(root, names, image_pattern, "--images")
    images = others(images, masks) or images
    if not mask_pattern:
        spare = others(names, [*images, *masks])
        return images, [*others(masks, images), *_masks_by_content(images, spare)]
    # The user has said that these two folders go together, whatever they are called.
    for group in (images, masks):
        shared = set.intersection(*(set(name.place) for name in group))
        for name in group:
            name.place = tuple(folder for folder in name.place if folder not in shared)
    return images, others(masks, images)


def owners(
    root: Path, images: Sequence[Name], masks: Sequence[Name], matches: dict[Name, Match]
) -> tuple[dict[Name, list[Name]], list[Problem]]:
    """Each image's masks, and the files that are left over."""
    doubts = {mask: found.images for mask, found in matches.items() if len(found.images) > 1}
    if doubts and len(doubts) >= WIDESPREAD * len(matches):
        mask, candidates = next(iter(doubts.items()))
        raise InputError(
            root,
            f"{len(doubts)} masks fit more than one image: {_path(mask)} fits {some(map(_path, candidates))}. "
            f"Choose the images with --images, as in --images '{_pattern(candidates[0], candidates[1])}'",
        )
    owned: dict[Name, list[Name]] = {image: [] for image in images}
    problems = []
    for mask in masks:
        if mask in doubts:
            cause = f"fits more than one image ({some(map(_path, doubts[mask]))}); choose with --images"
            problems.append(Problem(Kind.UNPAIRED, _path(mask), cause, left_out=True))
        elif mask in matches:
            owned[matches[mask].images[0]].append(mask)
        else:
            problems.append(Problem(Kind.UNPAIRED, _path(mask), "is a mask with no image", left_out=True))
    problems += [without_mask(image.path, root) for image in images if not owned[image]]
    return {image: found for image, found in owned.items() if found}, problems


def _holds_no_picture(path: Path) -> bool:
    try:
        open_scan(path)
    except InputError as error:
        return isinstance(error, NotAnImage)
    return False


def _masks_by_content(images: Sequence[Name], spare: Sequence[Name]) -> list[Name]:
    """Those of the `spare` files that look more like masks than the images that their names lead to."""
    likeness = dict(zip(spare, in_threads(mask_likeness, [name.path for name in spare]), strict=True))
    folders = defaultdict(list)
    for name in spare:
        folders[name.parts[:-1]].append(name)
    # A damaged or odd file in a folder of masks is a bad mask, not an image.
    by_folder = [name for inside in folders.values() if _most(likeness[n] > 0 for n in inside) for name in inside]
    best: list[Name] = []
    for masks in (by_folder, *([name for name in spare if likeness[name] >= least] for least in (1, 2))):
        matches = match(others(images, masks), masks)
        plainer = {
            mask: likeness[mask] > (likeness[image] if image in likeness else mask_likeness(image.path))
            for mask, ((image, *_), _) in matches.items()
        }
        if masks is by_folder and _most(plainer.values()):
            best = masks
        else:
            best = max(best, [mask for mask in plainer if plainer[mask]], key=len)
    return best


def _most(votes: Iterable[bool]) -> bool:
    counts = Counter(votes)
    return counts[True] > counts[False]


def _path(name: Name) -> str:
    return "/".join(name.parts)


def _pattern(name: Name, rival: Name) -> str:
    """A value for --images or --masks that takes `name` and its like, and not `rival`."""
    if folder := next((part for part in name.parts[:-1] if part not in rival.parts), None):
        return folder
    file, other = name.parts[-1], rival.parts[-1]
    if file == other:
        return "/".join([*name.parts[:-1], f"*{name.path.suffix}"])
    first = next((index for index, pair in enumerate(zip(file, other, strict=False)) if pair[0] != pair[1]), 0)
    start = max(file.rfind(separator, 0, first + 1) for separator in "_-. ")
    if start >= 0:
        return f"*{file[start:]}"
    return file if name.text.isalpha() else f"{file[: first + 1]}*"


class _MaskSets:
    """Decides what differently named masks of one image are: more lesions, other classes, or a second opinion."""

    def __init__(
        self,
        root: Path,
        owned: dict[Name, list[Name]],
        matches: dict[Name, Match],
        mask_values: str | None,
        option: str,
    ) -> None:
        self._owned = owned
        self._merge = mask_values is not None
        self._set_of = {mask: _set_of(mask, image, matches[mask].rest) for image in owned for mask in owned[image]}
        self._sizes = Counter(name for masks in owned.values() for name in {self._set_of[mask] for mask in masks})
        rivals = [masks for image in owned if len(masks := self._rivals(image)) > 1]
        self._labels: dict[tuple[Words, Words], int] = {}
        self.class_names: dict[int, str] = {}
        if mask_values == "classes" and len(self._sizes) > 1:
            self._name_classes()
        elif not self._merge and len(rivals) >= max(1, WIDESPREAD * len(owned)):
            raise InputError(
                root,
                f"{len(rivals)} images have masks from more than one set, such as {some(map(_path, rivals[0]))}. "
                f"Choose one set with {option}, as in {option} '{_pattern(*rivals[0][:2])}', make each set a class "
                "with --mask-values classes, or use all as lesions with --mask-values binary",
            )

    def files(self, image: Name, problems: list[Problem]) -> list[MaskFile]:
        masks = sorted(self._owned[image], key=lambda mask: (-self._sizes[self._set_of[mask]], mask.text))
        files = []
        for mask in masks:
            if self._merge or self._set_of[mask][0] == self._set_of[masks[0]][0]:
                files.append(MaskFile(mask.path, self._labels.get(self._set_of[mask])))
            else:
                cause = f"is not used: {_path(image)} has the mask {_path(masks[0])} in the usual folder"
                problems.append(Problem(Kind.UNPAIRED, _path(mask), cause, left_out=True))
        return files

    def _rivals(self, image: Name) -> list[Name]:
        """One of the image's masks from each competing set.

        `a_mask_extra` does not compete with `a_mask`, and nor does a mask whose wording no other image's mask has.
        """
        by_set = {self._set_of[mask]: mask for mask in self._owned[image]}
        by_folder: dict[Words, list[Name]] = defaultdict(list)
        for (folder, words), mask in by_set.items():
            by_folder[folder] += [mask] if words and self._sizes[folder, words] > 1 else []
        if len(by_folder) > 1:
            return list({folder: mask for (folder, _), mask in by_set.items()}.values())
        return next(iter(by_folder.values()))

    def _name_classes(self) -> None:
        shared = set.intersection(*({*folder, *words} for folder, words in self._sizes))
        names = {key: " ".join(w for w in (*key[0], *key[1]) if w not in shared) or "lesion" for key in self._sizes}
        numbers = {name: number for number, name in enumerate(sorted(set(names.values())), 1)}
        self._labels = {key: numbers[name] for key, name in names.items()}
        self.class_names = {number: name for name, number in numbers.items()}


def _set_of(mask: Name, image: Name, rest: Words) -> tuple[Words, Words]:
    """The words in a mask's folders, and in its name, that its image's path lacks, less those that count lesions."""
    known = {word for words in (*image.folders, image.stem) for word in words}
    own = [words for words in mask.folders if words not in image.folders and words != image.stem]
    folder = tuple(word for words in own for word in words if word not in known or not set(image.stem) <= set(words))
    numbered = (_RATERS | _CLASSES) & set(rest)
    return folder, tuple(word for word in rest if numbered or (word.isalpha() and len(word) > 1))
