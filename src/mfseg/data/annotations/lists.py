"""Lists that pair images with masks: a CSV of paths, or the `dataset.json` of the Medical Segmentation Decathlon."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mfseg.data.annotations.inventory import Inventory, without_mask
from mfseg.data.annotations.locating import Locator
from mfseg.data.annotations.tables import tables_in
from mfseg.data.csv_tables import Row, group_key, read_table
from mfseg.data.file_names import part_named
from mfseg.data.masks.arrays import is_array_file
from mfseg.data.masks.values import mask_likeness
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Layout, MaskFile, Sample
from mfseg.errors import InputError
from mfseg.reading.folders import image_stem

ROWS_TO_SAMPLE = 20
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", "")


def find(inventory: Inventory) -> list[Path]:
    """The lists that --annotations names, or else those at the top of the folder and any `dataset.json`."""
    options = inventory.options
    if options.get("annotations"):
        sources = inventory.with_suffix(".json", *TABLE_SUFFIXES)
    elif options.get("images") or options.get("masks"):
        return []
    else:
        files = inventory.with_suffix(".csv", ".tsv", ".json")
        sources = [path for path in files if path.parent == inventory.root or path.name == "dataset.json"]
    return [source for source in sources if _rows(inventory, source)]


def read(inventory: Inventory, files: list[Path]) -> Layout:
    root, locator = inventory.root, _locator(inventory)
    samples: dict[Path, Sample] = {}
    listed_in: dict[Path, Path] = {}
    problems: list[Problem] = []
    broken = set()
    for source in files:
        for row in _rows(inventory, source):
            image = None
            try:
                image = locator.locate(row.image, source)
                sample = samples.setdefault(image, Sample(image, group=group_key(row.patient or row.group) or None))
                if row.split and not part_named(row.split):
                    raise InputError(source, f"the split of {row.image} is {row.split!r}, not train, val or test")
                masks = [MaskFile(locator.locate(mask, source, is_mask=True)) for mask in row.masks]
            except InputError as error:
                cause = f"row {row.line}: {error.cause}"
                problems.append(Problem(Kind.TABLE, relative_name(source, root), cause, left_out=True))
                broken.add(image)
                continue
            part = part_named(row.split) or part_named(source.stem)
            if listed_in.setdefault(image, source) != source or (sample.sources and sample.part != part):
                raise InputError(
                    root,
                    f"{relative_name(image, root)} is listed in {relative_name(listed_in[image], root)} and again, "
                    f"differently, in {relative_name(source, root)} (row {row.line}). "
                    "Remove one, or choose a list with --annotations",
                )
            sample.part = part
            sample.sources += [mask for mask in masks if mask not in sample.sources]
    problems += [without_mask(image, root) for image in samples if not samples[image].sources and image not in broken]
    usable = [sample for image, sample in samples.items() if sample.sources and image not in broken]
    description = f"listed in {some(relative_name(source, root) for source in files)}"
    used = {*samples, *(source.path for sample in samples.values() for source in sample.sources)}
    if unlisted := [relative_name(path, root) for path in inventory.pictures if path not in used]:
        problems.append(Problem(Kind.NOTE, root.name, f"{len(unlisted)} files are not {description}: {some(unlisted)}"))
    return Layout(description, usable, list(samples), problems)


def check_lists_in_subfolders(inventory: Inventory, layout: Layout) -> None:
    """Add a note on each list one folder down, which is not followed. Stop if it pairs the files in another way."""
    root = inventory.root
    if any(inventory.options.get(option) for option in ("annotations", "masks")):
        return
    for source in tables_in(inventory):
        if source.parent == root or not (rows := _rows(inventory, source)):
            continue
        name, locator = relative_name(source, root), _locator(inventory)
        paired = {sample.image: {mask.path for mask in sample.sources} for sample in layout.samples}
        owners = {mask for masks in paired.values() for mask in masks}
        for row, image, mask in _pairs(rows, source, locator):
            if mask in owners and mask not in paired.get(image, {mask}):
                raise InputError(
                    source,
                    f"row {row.line} gives {row.image} a mask that its name does not lead to. "
                    f"Follow the list with --annotations '{name}', or the names with --masks",
                )
        cause = "lists masks, but is followed only if it is given with --annotations"
        layout.problems.insert(0, Problem(Kind.NOTE, name, cause))


def _locator(inventory: Inventory) -> Locator:
    return Locator(inventory.root, [*inventory.pictures, *filter(is_array_file, inventory.others)])


def _rows(inventory: Inventory, source: Path) -> list[Row]:
    """The rows of a list of images and masks; none if the file is a table or JSON of some other kind."""
    if source.suffix.lower() == ".json":
        return list(_decathlon_rows(inventory.content(source)))
    try:
        rows = read_table(source).rows
    except InputError as error:
        # Most tables among images are about something else. `tables` reports the damaged ones.
        if inventory.candidates == [source] and inventory.options.get("annotations"):
            inventory.damaged[source] = error.bare()
        return []
    return rows if _names_mask_files(inventory, source, rows) else []


def _names_mask_files(inventory: Inventory, source: Path, rows: list[Row]) -> bool:
    """Whether the mask column names files, with or without suffixes. One headed `label` often holds a diagnosis."""
    cells = [mask for row in rows for mask in row.masks]
    if any(image_stem(cell) != cell or is_array_file(Path(cell)) for cell in cells):
        return True
    # Diagnoses repeat, and the ones that are numbers could be mistaken for files such as `1.png`.
    if not cells or len(set(cells)) < 0.9 * len(cells):
        return False
    sampled = [row for row in rows if row.masks][:ROWS_TO_SAMPLE]
    pairs = _pairs(sampled, source, _locator(inventory))
    return 2 * sum(mask != image and mask_likeness(mask) > 0 for _, image, mask in pairs) > len(sampled)


def _pairs(rows: list[Row], source: Path, locator: Locator) -> Iterator[tuple[Row, Path, Path]]:
    """Each row's image and masks, as far as they can be found."""
    for row in rows:
        for cell in row.masks:
            with suppress(InputError):
                yield row, locator.locate(row.image, source), locator.locate(cell, source, is_mask=True)


def _decathlon_rows(content: Any) -> Iterator[Row]:
    number = 0
    for key, entries in content.items() if isinstance(content, dict) else ():
        for entry in entries if part_named(key) and isinstance(entries, list) else ():
            number += 1
            if isinstance(entry, dict) and isinstance(entry.get("label"), str):
                image = entry.get("image", "")
                image = image[0] if isinstance(image, list) and len(image) == 1 else image
                yield Row(number, str(image), [entry["label"]], key, "", "")
