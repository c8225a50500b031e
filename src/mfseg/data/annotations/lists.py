"""Layouts that a file spells out: a CSV of paths, or the `dataset.json` of the Decathlon and nnU-Net."""

import json
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from mfseg.data.csv_tables import Paths, Row, group_key, read_table, read_text
from mfseg.data.file_names import part_named
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Layout, MaskFile, Sample
from mfseg.errors import InputError
from mfseg.reading.folders import image_stem


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except (ValueError, RecursionError) as error:
        raise InputError(path, f"is not valid JSON: {error}") from error


def listed_rows(path: Path) -> list[Row]:
    """The rows of a list of images and masks; none if the file is a table or JSON of some other kind."""
    if path.suffix.lower() == ".json":
        return list(_decathlon_rows(read_json(path)))
    table = read_table(path)
    # A `label` column more often holds a diagnosis than a path.
    has_paths = any(image_stem(mask) != mask for row in table.rows for mask in row.masks)
    return table.rows if has_paths else []


def list_layout(root: Path, lists: dict[Path, list[Row]], files: Sequence[Path]) -> Layout:
    paths = Paths(root, files)
    samples: dict[Path, Sample] = {}
    listed_in: dict[Path, Path] = {}
    problems: list[Problem] = []
    broken = set()
    for source, rows in lists.items():
        for row in rows:
            image = None
            try:
                image = locate(row.image, source, root, paths)
                sample = samples.setdefault(image, Sample(image, group=group_key(row.patient or row.group) or None))
                if row.split and not part_named(row.split):
                    raise InputError(source, f"the split of {row.image} is {row.split!r}, not train, val or test")
                masks = [MaskFile(locate(mask, source, root, paths)) for mask in row.masks]
            except InputError as error:
                problems.append(
                    Problem(Kind.TABLE, relative_name(source, root), f"row {row.line}: {error.cause}", True)
                )
                broken.add(image)
                continue
            part = part_named(row.split) or part_named(source.stem)
            if listed_in.setdefault(image, source) != source or (sample.sources and sample.part != part):
                raise InputError(
                    root,
                    f"{relative_name(image, root)} is listed in {relative_name(listed_in[image], root)} and again, "
                    f"differently, in {relative_name(source, root)} (row {row.line}). Remove one, or choose a list with --annotations",
                )
            sample.part = part
            sample.sources += [mask for mask in masks if mask not in sample.sources]
    problems += [without_mask(image, root) for image in samples if not samples[image].sources and image not in broken]
    usable = [sample for image, sample in samples.items() if sample.sources and image not in broken]
    description = f"listed in {some(relative_name(source, root) for source in lists)}"
    used = {*samples, *(source.path for sample in samples.values() for source in sample.sources)}
    if unlisted := [relative_name(path, root) for path in files if path not in used]:
        problems.append(Problem(Kind.NOTE, root.name, f"{len(unlisted)} files are not {description}: {some(unlisted)}"))
    return Layout(description, usable, list(samples), problems)


def without_mask(image: Path, root: Path) -> Problem:
    return Problem(Kind.UNPAIRED, relative_name(image, root), "has no mask", left_out=True)


def locate(cell: str, source: Path, root: Path, paths: Paths) -> Path:
    """The file that a list names: beside the list, in the data folder, or failing that by the end of its path."""
    if not cell:
        raise InputError(source, "names no image")
    for folder in (source.parent, root):
        path = Path(os.path.normpath(folder / cell.replace("\\", "/")))
        if os.path.isfile(path):  # noqa: PTH113  Path.is_file raises on a name that is too long.
            return path
    found = paths.find(cell)
    if len(found) > 1:
        # COCO keeps `train/1.jpg` and `val/1.jpg` apart only by the name of the list.
        part = part_named(relative_name(source, root))
        found = [path for path in found if part and part_named(relative_name(path.parent, root)) == part] or found
    if len(found) != 1:
        raise InputError(
            source, f"{cell} fits {some(relative_name(p, root) for p in found)}" if found else f"{cell} is missing"
        )
    return found[0]


def declared_classes(lists: Iterable[Path]) -> dict[int, str]:
    """The `labels` of a Decathlon list or nnU-Net's `dataset.json`, which give names and values either way round."""
    for path in lists:
        content = read_json(path)
        labels = content.get("labels") if isinstance(content, dict) else None
        if isinstance(labels, dict):
            pairs = [(str(a), str(b))[:: 1 if str(a).isdigit() else -1] for a, b in labels.items()]
            if all(value.isdecimal() for value, _ in pairs):
                return dict(sorted((int(value), name) for value, name in pairs if int(value) and name != "ignore"))
    return {}


def _decathlon_rows(content: Any) -> Iterator[Row]:
    number = 0
    for key, entries in content.items() if isinstance(content, dict) else ():
        for entry in entries if part_named(key) and isinstance(entries, list) else ():
            number += 1
            if isinstance(entry, dict) and isinstance(entry.get("label"), str):
                image = entry.get("image", "")
                image = image[0] if isinstance(image, list) and len(image) == 1 else image
                yield Row(number, str(image), [entry["label"]], key, "", "")
