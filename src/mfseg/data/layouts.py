"""Choosing how to read a data folder: a list if it has one, else mask files, else polygons."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mfseg.data.coco import coco_layout, is_coco
from mfseg.data.folders import chosen, folder_layout, names_of
from mfseg.data.lists import declared_classes, list_layout, listed_rows, read_json
from mfseg.data.names import part_named
from mfseg.data.options import DataOptions
from mfseg.data.problems import Kind, Problem, shown
from mfseg.data.samples import Layout, Sample
from mfseg.data.tables import OtherTable, Paths, group_key, read_table
from mfseg.data.yolo import yolo_layout
from mfseg.errors import InputError
from mfseg.reading import find_images

TABLES = (".csv", ".tsv")


def find_layout(root: Path, options: DataOptions) -> Layout:
    files = find_images(root)
    others = _other_files(root)
    tables = [path for suffix in TABLES for path in others[suffix] if path.parent == root]
    declarations = [path for path in others[".json"] if path.name == "dataset.json"]
    if annotations := options.get("annotations"):
        source = root / annotations if (root / annotations).exists() else Path(annotations).absolute()
        layout = _named_layout(root, source, files)
        declarations = [source] if source.suffix.lower() == ".json" else []
    else:
        lists = [*tables, *(path for path in others[".json"] if path.parent == root or path in declarations)]
        layout = _listed_layout(root, lists, files, options) or _unlisted_layout(root, files, others, options)
    layout.names = layout.names or declared_classes(declarations)
    _add_parts(root, layout.samples)
    _add_patients(root, layout, tables)
    return layout


def _named_layout(root: Path, source: Path, files: Sequence[Path]) -> Layout:
    if rows := listed_rows(source):
        return list_layout(root, {source: rows}, files)
    if source.suffix.lower() == ".json" and is_coco(content := read_json(source)):
        return coco_layout(root, {source: content}, files)
    raise InputError(source, "lists no masks: it must be a CSV of image and mask paths, a Decathlon list or COCO")


def _listed_layout(root: Path, sources: Sequence[Path], files: Sequence[Path], options: DataOptions) -> Layout | None:
    if options.get("images") or options.get("masks"):
        return None
    lists = {}
    for source in sources:
        # Most tables among images are about something else; `_add_patients` reports the damaged ones.
        with suppress(InputError):
            if rows := listed_rows(source):
                lists[source] = rows
    return list_layout(root, lists, files) if lists else None


def _unlisted_layout(root: Path, files: list[Path], others: dict[str, list[Path]], options: DataOptions) -> Layout:
    layout = folder_layout(root, files, options)
    if options.get("masks") or 2 * len(layout.samples) > len(layout.images):
        return layout
    if pattern := options.get("images"):
        files = [name.path for name in chosen(root, names_of(root, files), pattern, "--images")]
    contents = {}
    for path in others[".json"]:
        try:
            if is_coco(content := read_json(path)):
                contents[path] = content
        except InputError as error:
            layout.problems.insert(0, Problem.of(Kind.UNREADABLE, error, root))
    if contents:
        drawn = coco_layout(root, contents, files)
        drawn.problems += [problem for problem in layout.problems if problem.kind is Kind.UNREADABLE]
    else:
        drawn = yolo_layout(root, files, others[".txt"], [*others[".yaml"], *others[".yml"]])
    return drawn if len(drawn.samples) > len(layout.samples) or (contents and not layout.samples) else layout


def _other_files(root: Path) -> dict[str, list[Path]]:
    by_suffix = defaultdict(list)
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        for name in sorted(names):
            suffix = name[name.rfind(".") :].lower()
            if suffix in (*TABLES, ".json", ".txt", ".yaml", ".yml") and not name.startswith("."):
                by_suffix[suffix].append(Path(folder, name))
    return by_suffix


def _add_parts(root: Path, samples: Sequence[Sample]) -> None:
    """Ready-made train, val and test folders; the innermost says most."""
    if not any(sample.part for sample in samples):
        for sample in samples:
            folders = shown(sample.image, root).split("/")[:-1] if sample.image.is_relative_to(root) else []
            sample.part = next(filter(None, map(part_named, reversed(folders))), None)


def _add_patients(root: Path, layout: Layout, tables: Sequence[Path]) -> None:
    """From any table at the top of the folder that has an image column and a patient column."""
    by_image = {sample.image: sample for sample in layout.samples}
    for path in tables:
        try:
            rows = [row for row in read_table(path).rows if row.patient]
        except OtherTable:
            continue
        except InputError as error:
            layout.problems.append(Problem.of(Kind.TABLE, error, root))
            continue
        paths = Paths(root, by_image if rows else ())
        for row in rows:
            for image in paths.find(row.image):
                by_image[image].group = by_image[image].group or group_key(row.patient)
