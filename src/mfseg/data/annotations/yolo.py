"""The layout of YOLO segmentation labels: a text file per image, and a line per lesion."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
import yaml

from mfseg.data.annotations.mask_files import names_of, owners
from mfseg.data.annotations.matching import match
from mfseg.data.annotations.polygons import filled
from mfseg.data.csv_tables import read_text
from mfseg.data.samples import Drawing, Layout, Sample
from mfseg.errors import InputError
from mfseg.outlines import Outline

LIST_OF_NAMES = "classes.txt"


def yolo_layout(root: Path, files: Sequence[Path], texts: Sequence[Path], configs: Sequence[Path]) -> Layout:
    images = names_of(root, files)
    labels = names_of(root, [path for path in texts if path.name != LIST_OF_NAMES])
    matches = {
        label: found for label, found in match(images, labels).items() if label.identity == found.images[0].identity
    }
    owned, problems = owners(root, images, list(matches), matches)
    samples = [
        Sample(image.path, [Drawing(label.path, partial(_draw, label.path)) for label in owned[image]])
        for image in owned
    ]
    names = _class_names(configs, texts) if samples else []
    return Layout("YOLO polygons", samples, list(files), problems, dict(enumerate(names, 1)))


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


def _draw(path: Path, shape: tuple[int, int]) -> list[Outline]:
    """A line is a class from 0, then x y pairs as fractions of the image."""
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
        if lesion := filled([points * shape[::-1]], shape, int(label) + 1):
            lesions.append(lesion)
    return lesions
