"""The layout of a folder of image files and mask files, from their names and, failing that, their content."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from mfseg.data.annotations.matching import Match, match
from mfseg.data.annotations.pairing import called_masks, others
from mfseg.data.file_names import Name, Words, fold, says_preview
from mfseg.data.masks.values import mask_likeness
from mfseg.data.options import DataOptions
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Layout, MaskFile, Sample
from mfseg.errors import InputError
from mfseg.reading import NotAnImage, open_scan
from mfseg.reading.threads import in_threads

# A doubt that touches this share of the images is about the layout, and stops everything; a rarer one is reported.
WIDESPREAD = 0.1
_RATERS = {"rater", "reader", "observer", "annotator", "expert", "manual", "doctor", "radiologist", "v", "version"}
_CLASSES = {"class", "cls", "category"}


def folder_layout(root: Path, paths: Sequence[Path], options: DataOptions) -> Layout:
    images, masks = _roles_by_name(root, names_of(root, paths), options)
    # Label tools save the mask drawn over its picture as well, as in `label_viz.png`.
    masks = [mask for mask in masks if not says_preview(mask.stem) or mask_likeness(mask.path)]
    matches = match(images, masks)
    if not options.get("images"):
        spare = others(images, [found.images[0] for found in matches.values() if len(found.images) == 1])
        unnamed = _masks_by_content(images, spare)
        reports = [name for name in spare if _holds_no_picture(name.path)]
        if unnamed or reports:
            images = others(images, [*unnamed, *reports])
            masks += [] if options.get("masks") else unnamed
            matches = match(images, masks)
    owned, problems = owners(root, images, masks, matches)
    sets = _MaskSets(root, owned, matches, options.get("mask_values"))
    samples = [Sample(image.path, list(sets.files(image, problems))) for image in owned]
    return Layout("image files and mask files", samples, [image.path for image in images], problems, sets.class_names)


def _roles_by_name(root: Path, names: list[Name], options: DataOptions) -> tuple[list[Name], list[Name]]:
    """The images and the masks."""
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


def names_of(root: Path, paths: Sequence[Path]) -> list[Name]:
    return [Name(path, path.parts[len(root.parts) :]) for path in paths]


def chosen(root: Path, names: Sequence[Name], pattern: str, option: str) -> list[Name]:
    """The files in the folder `pattern`, or whose path or any run of its parts fits it."""
    inside = Path(pattern).absolute()
    text = relative_name(inside, root) if inside.is_relative_to(root) and not (root / pattern).is_dir() else pattern
    text = fold(relative_name(root / text.replace("\\", "/"), root)).replace("[", "[[]")
    found = [name for name in names if fnmatchcase(f"/{fold('/'.join(name.parts))}/", f"*/{text}/*")]
    if not found:
        raise InputError(root, f"{option} {pattern!r} fits none of the {len(names)} image files in this folder")
    return found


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
    problems += [Problem(Kind.UNPAIRED, _path(image), "has no mask", True) for image in images if not owned[image]]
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
    """Masks of one image that are named differently: more lesions, other classes, or another person's opinion."""

    def __init__(
        self, root: Path, owned: dict[Name, list[Name]], matches: dict[Name, Match], mask_values: str | None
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
                f"Choose one set with --masks, as in --masks '{_pattern(*rivals[0][:2])}', make each set a class "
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
        """One mask from each set. `a_mask_extra` beside `a_mask` is no rival, nor is a name that never recurs."""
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
    """The words in a mask's folders, and in its name, that its image does not account for. Counting is left out."""
    known = {word for words in (*image.folders, image.stem) for word in words}
    own = [words for words in mask.folders if words not in image.folders and words != image.stem]
    folder = tuple(word for words in own for word in words if word not in known or not set(image.stem) <= set(words))
    numbered = (_RATERS | _CLASSES) & set(rest)
    return folder, tuple(word for word in rest if numbered or (word.isalpha() and len(word) > 1))
