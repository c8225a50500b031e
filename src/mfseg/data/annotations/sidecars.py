"""Pairing images with annotation files that do not name their image, by the same rules as mask files."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from mfseg.data.annotations.drawings import Entry, Shape, drawn_layout
from mfseg.data.annotations.inventory import Inventory, names_of
from mfseg.data.annotations.mask_files import paired
from mfseg.data.file_names import Name, without_roles, words_of
from mfseg.data.samples import Layout, MaskFile
from mfseg.errors import InputError
from mfseg.reading.folders import image_stem

Frames = dict[int | None, list[Shape]]
"""The shapes on each frame, from 0, or under None where the file names no frame."""

# ImageJ names an ROI after its place, as in `0001-0034-0120`. Those numbers must not lead to an image.
_ROI_WORDS = re.compile(r"roi[ _]?set|(?<![a-z])rois?(?![a-z])|^\d{4,}(-\d{4,})+(-\d+)?$", re.IGNORECASE)


def name_without_suffix(root: Path, path: Path) -> Name:
    """The name by which an annotation file is paired: `a.tif.roi` and `a_RoiSet.zip` count as masks of `a`."""
    (name,) = names_of(root, [path])
    name.text = image_stem(path.stem)
    name.stem = words_of(_ROI_WORDS.sub(" mask ", name.text))
    name.identity = without_roles(name.stem)
    return name


def sidecar_layout(
    inventory: Inventory, description: str, files: Sequence[Path], read_shapes: Callable[[Path, Path], Frames]
) -> Layout:
    """The layout of `files`. `read_shapes` is given one of them and its image, and may raise `InputError`."""
    root = inventory.root
    names = [name_without_suffix(root, path) for path in files]
    pairs = paired(inventory, names_of(root, inventory.images()), names, are_pixels=False)
    entries = []
    for sample in pairs.samples:
        for source in sample.sources:
            path = source.path
            # With --mask-values classes, the set that a file belongs to is the class of all its shapes.
            name = pairs.names.get(source.label or 0) if isinstance(source, MaskFile) else None
            try:
                for frame, shapes in read_shapes(path, sample.image).items():
                    named = [shape._replace(name=name or shape.name) for shape in shapes]
                    entries.append(Entry(path, [str(sample.image)], named, frame=frame))
            except InputError as error:
                entries.append(Entry(path, [str(sample.image)], fault=f"has an annotation file that {error.cause}"))
    layout = drawn_layout(inventory, description, entries, merge_files=True)
    known = {problem.file for problem in pairs.problems}
    layout.problems = pairs.problems + [problem for problem in layout.problems if problem.file not in known]
    return layout
