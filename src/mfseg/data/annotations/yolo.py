"""YOLO's segmentation labels: a text file for each image, with a line for each lesion."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from mfseg.data.annotations.drawings import DrawnLayout
from mfseg.data.annotations.inventory import Inventory, names_of
from mfseg.data.annotations.mask_files import owners
from mfseg.data.annotations.matching import match
from mfseg.data.annotations.polygons import polygon
from mfseg.data.annotations.versions import current_masks
from mfseg.data.csv_tables import read_text
from mfseg.data.samples import Drawing, Layout, Sample
from mfseg.errors import InputError
from mfseg.outlines import Outline

LIST_OF_NAMES = "classes.txt"
_LEAST_LINE = len("0 0 0 0 0")
_NUMBERS = re.compile(rb"(\xef\xbb\xbf)?[\d\s.eE+-]*")


def find(inventory: Inventory) -> list[Path]:
    """The text files that start with nothing but numbers, and are named like an image or lie in a folder of labels."""
    texts = [path for path in inventory.with_suffix(".txt") if path.name != LIST_OF_NAMES]
    images = {name.identity for name in names_of(inventory.root, inventory.pictures if texts else [])}
    labels = [name for name in names_of(inventory.root, texts) if name.identity in images or "labels" in name.parts]
    return [name.path for name in labels if _holds_numbers(name.path)]


def read(inventory: Inventory, files: list[Path]) -> Layout:
    root = inventory.root
    images, labels = names_of(root, inventory.images()), names_of(root, files)
    matches = {
        label: found for label, found in match(images, labels).items() if label.identity == found.images[0].identity
    }
    owned, problems = owners(root, images, labels, matches)
    owned, dropped = current_masks(root, owned, inventory.is_checked)
    configs = [path for path in inventory.others if path.suffix.lower() in (".yaml", ".yml")]
    names = _class_names(configs, inventory.others) if owned else []
    samples = [
        Sample(image.path, [Drawing(label.path, partial(_draw, label.path, len(names))) for label in owned[image]])
        for image in owned
    ]
    healthy = {image.path for image in owned if all(label.path.stat().st_size < _LEAST_LINE for label in owned[image])}
    by_label = dict(enumerate(names, 1))
    return DrawnLayout("YOLO polygons", samples, inventory.images(), dropped + problems, by_label, healthy=healthy)


def _holds_numbers(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        with path.open("rb") as file:
            return _NUMBERS.fullmatch(file.read(32)) is not None
    except OSError:
        return False


def _class_names(configs: Sequence[Path], texts: Sequence[Path]) -> list[str]:
    for path in configs:
        try:
            content = yaml.safe_load(read_text(path))
        except (yaml.YAMLError, ValueError) as error:
            raise InputError(path, f"is not valid YAML: {error}") from error
        names = content.get("names") if isinstance(content, dict) else None
        if isinstance(names, dict):
            return [str(names.get(number, names.get(str(number), f"class {number}"))) for number in range(len(names))]
        if isinstance(names, list):
            return list(map(str, names))
    lists = [path for path in texts if path.name == LIST_OF_NAMES]
    return [line.strip() for path in lists[:1] for line in read_text(path).splitlines() if line.strip()]


def _draw(path: Path, class_count: int, shape: tuple[int, int]) -> list[Outline]:
    """A line is a class from 0, then x y pairs as fractions of the image. `class_count` is 0 if it is unknown."""
    lesions = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            label, *coordinates = map(float, line.split())
            if len(coordinates) == 4:
                raise InputError(path, f"line {number} is a box and not an outline")
            points = np.array(coordinates).reshape(-1, 2)
            if len(points) < 3 or label < 0 or not label.is_integer() or not (abs(points - 0.5) < 1).all():
                raise ValueError
        except ValueError as error:
            raise InputError(path, f"line {number} is not a class and three or more x y pairs from 0 to 1") from error
        if 0 < class_count <= label:
            raise InputError(path, f"line {number} has the class {label:.0f}, which has no name")
        try:
            lesions.append(replace(polygon([points * shape[::-1]], shape), label=int(label) + 1))
        except ValueError as error:
            raise InputError(path, f"line {number} is unusable: {error}") from error
    return lesions
