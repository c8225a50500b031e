"""COCO annotation files, with polygons or run lengths."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mfseg.data.annotations.drawings import BY_MODEL, Entry, Shape, Size, drawn_layout, parsing
from mfseg.data.annotations.inventory import Inventory
from mfseg.data.annotations.polygons import from_runs, polygon
from mfseg.data.csv_tables import group_key
from mfseg.data.file_names import part_named
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Layout
from mfseg.outlines import Outline

WRITTEN_BY_PREDICT = "Lesions outlined by mfseg"


def find(inventory: Inventory) -> list[Path]:
    return inventory.json_files(_is_coco)


def read(inventory: Inventory, files: list[Path]) -> Layout:
    root = inventory.root
    entries, problems = [], []
    classes: list[str] = []
    for source in files:
        content = inventory.content(source)
        with parsing(source, "COCO"):
            categories = sorted(content.get("categories", ()), key=lambda category: str(category["id"]).zfill(20))
            names = {_id(category["id"]): str(category["name"]) for category in categories}
            own, strays = _entries(source, content, names, inventory.is_checked)
        entries += own
        classes += names.values()
        if strays:
            cause = f"has annotations of images that it does not list, with the ids {some(strays)}"
            problems.append(Problem(Kind.UNPAIRED, relative_name(source, root), cause, left_out=True))
    description = f"COCO annotations in {some(relative_name(source, root) for source in files)}"
    layout = drawn_layout(inventory, description, entries, classes)
    layout.problems[:0] = problems
    return layout


def _is_coco(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(content.get(key), list) for key in ("images", "annotations"))


def _id(value: Any) -> str:
    """One key for 3, "3" and the 3.0 that a table with gaps makes of it."""
    return group_key(str(value))


def _entries(source: Path, content: Any, names: dict[str, str], is_checked: bool) -> tuple[list[Entry], list[str]]:
    """An entry for each image, and the image ids that annotations have and no image has."""
    shapes = defaultdict(list)
    for annotation in content["annotations"]:
        category = _id(annotation.get("category_id", 1))
        draw = partial(_outline, annotation.get("segmentation"))
        shape = Shape(names.get(category, f"class {category}"), draw, is_by_model=has_model_score(annotation))
        shapes[_id(annotation["image_id"])].append(shape)
    uses = Counter(_id(image["id"]) for image in content["images"])
    strays = [key for key in shapes if key not in uses]
    is_predicted = WRITTEN_BY_PREDICT in str(content.get("info"))
    entries = []
    for image in content["images"]:
        key, size = _id(image["id"]), (int(image.get("height") or 0), int(image.get("width") or 0))
        entry = Entry(source, [str(image["file_name"])], shapes.get(key, []), size, part=part_named(source.stem))
        if is_predicted:
            entry.frame = int(image.get("frame", 0))
        if is_predicted and not is_checked:
            entry.fault = BY_MODEL
        elif uses[key] > 1:
            entry.fault = f"shares the id {key} with another image, so its annotations are unknown"
        elif strays and not entry.shapes:
            entry.fault = "has no annotation, but may own one of those whose image id is wrong"
        entries.append(entry)
    return entries, strays


def has_model_score(annotation: dict[str, Any]) -> bool:
    """Whether an annotation has a confidence. Some editors give a score of 1 to what is drawn by hand."""
    return isinstance(score := annotation.get("score"), float) and 0 < score < 1


def _outline(segmentation: Any, size: Size) -> Outline | None:
    if not segmentation:
        raise ValueError("it has a box and no outline")
    if isinstance(segmentation, dict):
        if tuple(segmentation.get("size", size)) != size:
            raise ValueError(f"its run lengths are for the size {segmentation['size']}, as height and width")
        return run_length_decoded(segmentation["counts"], size)
    listed = segmentation if isinstance(segmentation[0], list) else [segmentation]
    rings = [np.array(ring, float).reshape(-1, 2) for ring in listed]
    # A list of (x, y) pairs is one ring, and not many rings of one point.
    rings = [np.concatenate(rings)] if all(len(ring) == 1 for ring in rings) else rings
    points = np.concatenate(rings)
    are_fractions = ((points >= 0) & (points <= 1)).all() and (points != points.round()).any()
    return polygon([ring * size[::-1] for ring in rings] if are_fractions else rings, size)


def run_length_decoded(counts: Sequence[int] | str, size: Size) -> Outline | None:
    """COCO's runs go down the columns, starting with background."""
    runs = _unpacked(counts) if isinstance(counts, str) else list(counts)
    return Outline.around(np.ascontiguousarray(from_runs(runs, size[::-1]).T))


def _unpacked(text: str) -> list[int]:
    """The run lengths in COCO's compressed text.

    Each character holds five bits of a signed number, lowest first, and a sixth bit that says whether more follow.
    From the fourth run on, the number is the difference from the run before last.
    """
    runs: list[int] = []
    number = shift = 0
    for character in text:
        bits = ord(character) - 48
        number |= (bits & 31) << shift
        shift += 5
        if not bits & 32:
            number -= (bits & 16) << (shift - 4)
            runs.append(number + (runs[-2] if len(runs) > 2 else 0))
            number = shift = 0
    return runs
