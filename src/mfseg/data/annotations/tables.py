"""The patients and the split that a data set gives itself, in its folders' names, its tables and its split lists."""

from collections import defaultdict
from pathlib import Path

from mfseg.data.annotations.inventory import Inventory
from mfseg.data.csv_tables import OtherTable, Paths, group_key, read_table, read_text
from mfseg.data.file_names import part_named, words_of
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Layout, Sample
from mfseg.errors import InputError

_LIST_WORDS = {"list", "id", "ids", "files", "images", "names", "set", "split"}


def tables_in(inventory: Inventory) -> list[Path]:
    """The CSV files at the top of the data folder and one folder down."""
    tables = [path for path in inventory.others if path.suffix.lower() in (".csv", ".tsv")]
    return [path for path in tables if inventory.root in path.parents[:2]]


def add_patients_and_parts(inventory: Inventory, layout: Layout) -> None:
    """Fill in each sample's `group` and `part` where the annotations themselves give none."""
    root, samples = inventory.root, layout.samples
    if not _has_parts(samples):
        for sample in samples:
            folders = relative_name(sample.image, root).split("/")[:-1] if sample.image.is_relative_to(root) else []
            sample.part = next(filter(None, map(part_named, reversed(folders))), None)
    if not _has_parts(samples):
        _follow_split_lists(inventory, layout)
    _follow_tables(root, layout, tables_in(inventory))


def _has_parts(samples: list[Sample]) -> bool:
    return any(sample.part for sample in samples)


def _follow_split_lists(inventory: Inventory, layout: Layout) -> None:
    """Obey `train.txt`, `val.txt` and `test.txt`, which name an image on each line.

    They lie in Pascal VOC's `ImageSets/Segmentation`, or at the top of the folder.
    """
    root = inventory.root
    texts = [path for path in inventory.others if path.suffix == ".txt" and _part_of_list(path)]
    lists = [path for path in texts if path.parent.parts[-2:] == ("ImageSets", "Segmentation")]
    lists = lists or [path for path in texts if path.parent == root]
    if len(set(map(_part_of_list, lists))) < 2:
        return
    paths = Paths(root, [sample.image for sample in layout.samples])
    listed: dict[Path, set[str]] = defaultdict(set)
    for source in lists:
        for line in filter(None, map(str.strip, read_text(source).splitlines())):
            if len(found := paths.find(line.strip('"')) or paths.find(line.split()[0])) == 1:
                # `trainval.txt` only repeats two other lists.
                listed[found[0]] |= set() if source.stem == "trainval" else {str(_part_of_list(source))}
    for sample in layout.samples:
        if sample.image in listed:
            sample.part = next((part for part in ("test", "val") if part in listed[sample.image]), "train")
    if twice := [relative_name(image, root) for image, parts in listed.items() if len(parts) > 1]:
        cause = f"{len(twice)} images are on two split lists, and are kept for test, or else for val: {some(twice)}"
        layout.problems.append(Problem(Kind.NOTE, root.name, cause))
    if loose := [relative_name(sample.image, root) for sample in layout.samples if not sample.part]:
        outcome = "are used for training" if listed else "the lists are not used"
        cause = f"{len(loose)} images are in none of {some(path.name for path in lists)}, and {outcome}: {some(loose)}"
        layout.problems.append(Problem(Kind.NOTE, root.name, cause))


def _part_of_list(path: Path) -> str | None:
    """The part that a list such as `val.txt` or `train_ids.txt` is named for. `train_log.txt` is no such list."""
    is_a_list = len(set(words_of(path.stem)) - _LIST_WORDS) == 1
    return "train" if path.stem == "trainval" else part_named(path.stem) if is_a_list else None


def _follow_tables(root: Path, layout: Layout, tables: list[Path]) -> None:
    """Take patients from any table. Take the split from a table at the top, if it is the only one and is complete."""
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
    if splits and not _has_parts(layout.samples):
        source, parts = next(iter(splits.items()))
        if len(splits) == 1 and source.parent == root and len(parts) == len(by_image):
            for image, part in parts.items():
                by_image[image].part = part
        else:
            cause = "has a split, which is used only if it is given with --splits"
            layout.problems += [Problem(Kind.NOTE, relative_name(path, root), cause) for path in splits]
