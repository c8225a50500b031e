"""Which files of a data folder the readers are given, and the remarks on those that none of them reads."""

from collections.abc import Collection
from pathlib import Path

from mfseg.data.annotations.cellpose import cellpose_by_products
from mfseg.data.annotations.inventory import Inventory, matching_paths, unused
from mfseg.data.annotations.model_outlines import without_model_files
from mfseg.data.file_names import without_roles, words_of
from mfseg.data.options import DataOptions
from mfseg.data.problems import Kind, Problem
from mfseg.data.samples import Layout
from mfseg.errors import InputError
from mfseg.reading import find_images
from mfseg.reading.folders import find_files, image_stem
from mfseg.reading.formats import is_segmentation

# What annotations are kept in, in the formats that are read and in others.
ANNOTATION_SUFFIXES = (
    *(".json", ".geojson", ".xml", ".roi", ".npy", ".npz"),
    *(".mat", ".h5", ".hdf5", ".pkl", ".pickle", ".qpdata", ".svg", ".xcf", ".psd"),
)
# These hold annotations only sometimes, so they are mentioned only if they are named after an image.
GENERAL_SUFFIXES = (".txt", ".csv", ".tsv", ".zip")


def take_inventory(root: Path, options: DataOptions) -> tuple[Inventory, list[Problem]]:
    """The folder's files as the options narrow them, and notes on those that are set aside."""
    pictures = set(find_images(root))
    files = find_files(root, lambda path: True)
    named = matching_paths(root, files, pattern) if (pattern := options.get("masks")) else []
    files, notes = without_model_files(root, files, named)
    by_products = cellpose_by_products(files)
    aside = {path for paths in by_products.values() for path in paths}
    if named and aside.issuperset(named):
        aside = set()
    notes += [note for what, paths in by_products.items() for note in unused(root, paths, *what) if aside]
    files = [path for path in files if path not in aside]
    pictures = {path for path in files if path in pictures and not is_segmentation(path)}
    others = [path for path in files if path not in pictures]
    inventory = Inventory(root, options, [path for path in files if path in pictures], others, others)
    if annotations := options.get("annotations"):
        inventory.candidates = _named_annotations(root, others, annotations)
    elif named := sorted(set(named) & set(files)):
        _follow_masks_option(inventory, named, pictures)
    return inventory, notes


def _named_annotations(root: Path, others: list[Path], pattern: str) -> list[Path]:
    for path in (root / pattern, Path(pattern).absolute()):
        if path.is_file():
            return [path]
    if found := matching_paths(root, others, pattern):
        return found
    raise InputError(root / pattern, "no such file")


def _follow_masks_option(inventory: Inventory, named: list[Path], pictures: set[Path]) -> None:
    """--masks may name annotations of any format. The reader of mask files deals with pictures itself."""
    segmentations = [path for path in named if path not in pictures and is_segmentation(path)]
    if segmentations or pictures.isdisjoint(named):
        inventory.candidates, inventory.is_checked = segmentations or named, True
    else:
        inventory.candidates = [path for path in named if path not in pictures]


def unread_files(inventory: Inventory, layout: Layout, recognised: Collection[Path]) -> list[Problem]:
    """Remarks on files in no known format that seem to be annotations.

    That is those which are named after an image. Where most images have no annotation, it is any that could be one.
    """
    suffixes = ANNOTATION_SUFFIXES + GENERAL_SUFFIXES
    files = [path for path in inventory.with_suffix(*suffixes) if path not in recognised]
    images = {without_roles(words_of(image_stem(path.name))) for path in (layout.images if files else ())} - {()}
    is_in_doubt = 2 * len(layout.samples) <= len(layout.images)
    files = [
        path
        for path in files
        if without_roles(words_of(image_stem(path.stem))) in images
        or (is_in_doubt and path.suffix.lower() in ANNOTATION_SUFFIXES and path.name != "dataset.json")
    ]
    root, damaged = inventory.root, inventory.damaged
    problems = [Problem.of(Kind.UNREADABLE, damaged[path], root) for path in files if path in damaged]
    unknown = [path for path in files if path not in damaged]
    return problems + unused(root, unknown, "files in no format that mfseg reads")
