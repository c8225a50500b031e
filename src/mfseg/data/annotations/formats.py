"""Choosing how to read a data folder: a list if it has one, else mask files, else other outlines."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mfseg.data.annotations.coco import coco_layout, is_coco
from mfseg.data.annotations.lists import declared_classes, list_layout, listed_rows, read_json
from mfseg.data.annotations.mask_files import chosen, folder_layout, names_of
from mfseg.data.annotations.yolo import yolo_layout
from mfseg.data.csv_tables import OtherTable, Paths, Row, group_key, read_table
from mfseg.data.file_names import part_named
from mfseg.data.options import DataOptions
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Layout, Sample
from mfseg.errors import InputError
from mfseg.reading import find_images
from mfseg.reading.folders import find_files
from mfseg.reading.formats import is_segmentation
from mfseg.storage.results_folder import without_results

TABLES = (".csv", ".tsv")


def find_layout(root: Path, options: DataOptions) -> Layout:
    everything = find_images(root)
    files = without_results(root, everything, keep_masks=bool(options.get("masks")))
    results = 0 if options.get("masks") else len(everything) - len(files)
    others = _other_files(root)
    segmentations = [path for path in files if is_segmentation(path)]
    files = sorted(set(files) - set(segmentations), key=lambda path: path.parts)
    tables = [path for suffix in TABLES for path in others[suffix] if root in path.parents[:2]]
    declarations = [path for path in others[".json"] if path.name == "dataset.json"]
    if annotations := options.get("annotations"):
        source = root / annotations if (root / annotations).exists() else Path(annotations).absolute()
        layout = _named_layout(root, source, files)
        declarations = [source] if source.suffix.lower() == ".json" else []
    else:
        lists = [path for path in (*tables, *others[".json"]) if path.parent == root or path in declarations]
        layout = _listed_layout(root, lists, files, options) or _unlisted_layout(
            root, files, segmentations, others, options
        )
        for path in _lists_among([path for path in tables if path not in lists]):
            cause = "lists masks, but is followed only if it is given with --annotations"
            layout.problems.insert(0, Problem(Kind.NOTE, relative_name(path, root), cause))
    if results:
        cause = f"{results} results of mfseg predict are not used; if you have corrected them, name them with --masks"
        layout.problems.insert(0, Problem(Kind.NOTE, root.name, cause))
    layout.names = layout.names or declared_classes(declarations)
    _add_parts(root, layout.samples)
    _add_from_tables(root, layout, tables)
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
    lists = _lists_among(sources)
    return list_layout(root, lists, files) if lists else None


def _lists_among(sources: Sequence[Path]) -> dict[Path, list[Row]]:
    lists = {}
    for source in sources:
        # Most tables among images are about something else; `_add_from_tables` reports the damaged ones.
        with suppress(InputError):
            if rows := listed_rows(source):
                lists[source] = rows
    return lists


def _unlisted_layout(
    root: Path, files: list[Path], segmentations: list[Path], others: dict[str, list[Path]], options: DataOptions
) -> Layout:
    if segmentations and (pattern := options.get("masks")):
        picked = {name.path for name in chosen(root, names_of(root, [*files, *segmentations]), pattern, "--masks")}
        segmentations = [path for path in segmentations if path in picked]
        options = {**options, "masks": None} if segmentations else options
    layout = folder_layout(root, files, options)
    if segmentations:
        from mfseg.data.annotations.dicom_seg import dicom_seg_layout

        drawn = dicom_seg_layout(root, segmentations, layout.images)
        if len(drawn.samples) > len(layout.samples):
            return drawn
        unused = f"DICOM segmentations are not used: {some(relative_name(path, root) for path in segmentations)}"
        layout.problems[:0] = [Problem(Kind.NOTE, root.name, unused)] if layout.samples else drawn.problems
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
    suffixes = (*TABLES, ".json", ".txt", ".yaml", ".yml")
    found = without_results(root, find_files(root, lambda path: path.suffix.lower() in suffixes))
    return {suffix: [path for path in found if path.suffix.lower() == suffix] for suffix in suffixes}


def _add_parts(root: Path, samples: Sequence[Sample]) -> None:
    """Ready-made train, val and test folders; the innermost says most."""
    if not any(sample.part for sample in samples):
        for sample in samples:
            folders = relative_name(sample.image, root).split("/")[:-1] if sample.image.is_relative_to(root) else []
            sample.part = next(filter(None, map(part_named, reversed(folders))), None)


def _add_from_tables(root: Path, layout: Layout, tables: Sequence[Path]) -> None:
    """The patients and the split that tables beside the images give."""
    by_image = {sample.image: sample for sample in layout.samples}
    paths = Paths(root, layout.images if tables else ())
    splits: dict[Path, dict[Path, str]] = defaultdict(dict)
    for path in tables:
        try:
            rows = [row for row in read_table(path).rows if row.patient or part_named(row.split)]
        except InputError as error:
            if path.parent == root and not isinstance(error, OtherTable):
                layout.problems.append(Problem.of(Kind.TABLE, error, root))
            continue
        found = [(row, by_image[image]) for row in rows for image in paths.find(row.image) if image in by_image]
        if rows and not found:
            cause = f"is not used: no row names an image with a mask (row {rows[0].line} has {rows[0].image!r})"
            layout.problems.append(Problem(Kind.TABLE, relative_name(path, root), cause))
        for row, sample in found:
            sample.group = sample.group or group_key(row.patient) or None
            if part := part_named(row.split):
                splits[path][sample.image] = part
    loose = [relative_name(sample.image, root) for sample in layout.samples if not sample.group]
    if 0 < len(loose) < len(layout.samples):
        cause = f"{len(loose)} of {len(layout.samples)} images have no patient in its tables: {some(loose)}"
        layout.problems.append(Problem(Kind.NOTE, root.name, cause))
    if splits and not any(sample.part for sample in layout.samples):
        source, parts = next(iter(splits.items()))
        if len(splits) == 1 and source.parent == root and len(parts) == len(by_image):
            for image, part in parts.items():
                by_image[image].part = part
        else:
            cause = "has a split, which is used only if it is given with --splits"
            layout.problems += [Problem(Kind.NOTE, relative_name(path, root), cause) for path in splits]
