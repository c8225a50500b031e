"""Telling masks from images by their names."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from mfseg.data.annotations.matching import match
from mfseg.data.file_names import Name, says_mask, shared_length


def without_masks(paths: list[Path]) -> list[Path]:
    """The paths that remain once each file that is called a mask, and has an image among the others, is removed."""
    if len(paths) < 2:
        return paths
    parts = [path.absolute().parts for path in paths]
    shared = shared_length(each[:-1] for each in parts)
    names = [Name(path, each[shared:]) for path, each in zip(paths, parts, strict=True)]
    masks = called_masks(names)
    dropped = {mask.path for mask in match(others(names, masks), masks)}
    return [path for path in paths if path not in dropped]


def others(names: Sequence[Name], taken: Sequence[Name]) -> list[Name]:
    """The names that are not in `taken`, in their order."""
    excluded = set(taken)
    return [name for name in names if name not in excluded]


def called_masks(names: Sequence[Name], depth: int = 0) -> list[Name]:
    """The files with a word such as "mask" in their name, or in that of a folder at `depth` or below.

    A folder with pairs of its own, such as `Kvasir-SEG`, is a data set and not a folder of masks.
    """
    files, folders = [], defaultdict(list)
    for name in names:
        if len(name.folders) == depth:
            files.append(name)
        else:
            folders[name.parts[depth]].append(name)
    masks = [name for name in files if says_mask(name.stem)]
    if len(masks) == len(files):
        masks = _called_masks_twice(files) or masks
    for inside in folders.values():
        deeper = called_masks(inside, depth + 1)
        only_masks = says_mask(inside[0].folders[depth]) and not _mostly_paired(others(inside, deeper), deeper)
        masks += inside if only_masks else deeper
    return masks


def _called_masks_twice(files: Sequence[Name]) -> list[Name]:
    """Where the images are called masks too, the masks are those that say it twice: `seg_1_mask` beside `seg_1`."""
    twice = [name for name in files if sum(says_mask((word,)) for word in name.stem) > 1]
    return twice if _mostly_paired(others(files, twice), twice) else []


def _mostly_paired(images: Sequence[Name], masks: Sequence[Name]) -> bool:
    return bool(images and masks) and 2 * len(match(images, masks)) > len(masks)
