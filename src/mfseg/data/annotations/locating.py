"""Finding the file that a list or an annotation names, though it may have been written on another machine."""

import os
from collections.abc import Sequence
from pathlib import Path

from mfseg.data.csv_tables import Paths
from mfseg.data.file_names import part_named, says_mask, words_of
from mfseg.data.masks.arrays import is_array_file
from mfseg.data.problems import relative_name, some
from mfseg.errors import InputError


class Locator:
    """Looks beside the file that gives the name, then in the data folder, then among `files` by the path's end."""

    def __init__(self, root: Path, files: Sequence[Path]) -> None:
        self._root = root
        self._paths = Paths(root, files)
        self._arrays = Paths(root, [path for path in files if is_array_file(path)])

    def locate(self, cell: str, source: Path, is_mask: bool = False) -> Path:
        """The image, or the mask, that `source` calls `cell`. Raises `InputError` unless exactly one file fits."""
        root = self._root
        if not cell:
            raise InputError(source, "names no image")
        for folder in (source.parent, root):
            path = Path(os.path.normpath(folder / cell.replace("\\", "/")))
            if os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on a name that is too long.
                return path
        found = self._paths.find(cell) + (self._arrays.find(f"{cell}.npy") if is_mask else [])
        if len(found) > 1:
            # COCO keeps `train/1.jpg` and `val/1.jpg` apart only by the name of the list.
            part = part_named(relative_name(source, root))
            found = [path for path in found if part and part_named(relative_name(path.parent, root)) == part] or found
            found = [path for path in found if says_mask(words_of(relative_name(path, root))) == is_mask] or found
        if len(found) != 1:
            fits = some(relative_name(path, root) for path in found)
            raise InputError(source, f"{cell} fits {fits}" if found else f"{cell} is missing")
        return found[0]

    def first_image(self, names: Sequence[str], source: Path) -> Path:
        """The image that the first usable one of `names` leads to. If none does, the last one's error is raised."""
        for name in names[:-1]:
            try:
                return self.locate(name, source)
            except InputError:
                continue
        return self.locate(names[-1], source)
