"""The files of a data folder, as every reader of annotations is given them."""

import json
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

from mfseg.data.csv_tables import read_text
from mfseg.data.file_names import Name, fold
from mfseg.data.options import DataOptions
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.errors import InputError


@dataclass
class Inventory:
    """What a reader may use: the `pictures` (images and mask files) and the `candidates` for other annotations.

    The user's options narrow `candidates`, while `others` always holds every file that is not a picture.
    `is_checked` says that the user named the annotations with --masks, so a model's outlines among them may be used.
    """

    root: Path
    options: DataOptions
    pictures: list[Path]
    others: list[Path]
    candidates: list[Path]
    is_checked: bool = False
    damaged: dict[Path, InputError] = field(default_factory=dict)
    _contents: dict[Path, Any] = field(default_factory=dict)

    def with_suffix(self, *suffixes: str) -> list[Path]:
        return [path for path in self.candidates if path.suffix.lower() in suffixes]

    def json_files(self, is_wanted: Callable[[Any], bool]) -> list[Path]:
        """The candidates whose JSON content passes `is_wanted`."""
        return [path for path in self.with_suffix(".json", ".geojson") if is_wanted(self.content(path))]

    def content(self, path: Path) -> Any:
        """The parsed JSON in `path`. A damaged file gives None, and is recorded in `damaged`."""
        if path not in self._contents:
            try:
                content = self._contents[path] = read_json(path)
            except InputError as error:
                content = self._contents[path] = None
                self.damaged[path] = error.bare()
            if isinstance(content, dict):
                # LabelMe stores a copy of each picture, and a folder of those would fill the memory.
                content.pop("imageData", None)
        return self._contents[path]

    def images(self) -> list[Path]:
        """The pictures that --images selects, or all of them."""
        pattern = self.options.get("images")
        names = names_of(self.root, self.pictures) if pattern else []
        return [name.path for name in chosen(self.root, names, pattern, "--images")] if pattern else self.pictures


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"is not valid JSON: {error}") from error


def names_of(root: Path, paths: Sequence[Path]) -> list[Name]:
    return [Name(path, path.parts[len(root.parts) :]) for path in paths]


def matching_paths(root: Path, paths: Sequence[Path], pattern: str) -> list[Path]:
    """The files in the folder `pattern`, or whose path or any run of its parts fits it."""
    inside = Path(pattern).absolute()
    text = relative_name(inside, root) if inside.is_relative_to(root) and not (root / pattern).is_dir() else pattern
    text = fold(relative_name(root / text.replace("\\", "/"), root)).replace("[", "[[]")
    return [path for path in paths if fnmatchcase(f"/{fold(relative_name(path, root))}/", f"*/{text}/*")]


def chosen(root: Path, names: Sequence[Name], pattern: str, option: str) -> list[Name]:
    """Those of `names` that `pattern`, the value of `option`, selects. Raises `InputError` if there are none."""
    found = set(matching_paths(root, [name.path for name in names], pattern))
    if not found:
        raise InputError(root, f"{option} {pattern!r} fits none of the {len(names)} image files in this folder")
    return [name for name in names if name.path in found]


def without_mask(image: Path, root: Path) -> Problem:
    return Problem(Kind.UNPAIRED, relative_name(image, root), "has no mask", left_out=True)


def unused(root: Path, paths: Collection[Path], what: str, advice: str = "") -> list[Problem]:
    """One note that lists `paths`, which are `what`, as not used; or no note if there are none."""
    cause = f"{len(paths)} {what} are not used: {some((relative_name(path, root) for path in paths), 3)}"
    return [Problem(Kind.NOTE, root.name, f"{cause}. {advice}" if advice else cause)] if paths else []
