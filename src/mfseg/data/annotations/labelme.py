"""LabelMe's JSON files, one for each image."""

import base64
import io
import math
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
from PIL import Image

from mfseg.data.annotations.coco import has_model_score
from mfseg.data.annotations.drawings import Entry, Shape, Size, drawn_layout, parsing
from mfseg.data.annotations.inventory import Inventory, unused
from mfseg.data.annotations.polygons import ellipse, patch, polygon
from mfseg.data.annotations.versions import says_backup
from mfseg.data.file_names import words_of
from mfseg.data.problems import Kind, Problem, relative_name
from mfseg.data.samples import Layout
from mfseg.errors import InputError
from mfseg.outlines import Outline


def find(inventory: Inventory) -> list[Path]:
    return inventory.json_files(
        lambda content: isinstance(content, dict) and "imagePath" in content and isinstance(content.get("shapes"), list)
    )


def read(inventory: Inventory, files: list[Path]) -> Layout:
    root, entries, backups, problems = inventory.root, [], [], []
    with_pictures = {path.parent for path in inventory.pictures}
    for source in files:
        content = inventory.content(source)
        stated = PureWindowsPath(str(content["imagePath"]))
        if says_backup(set(words_of(source.stem)) - set(words_of(stated.name))):
            backups.append(source)
            continue
        # LabelMe finds the file by the image's name, while the path inside it goes stale when files are renamed.
        names = [relative_name(source.with_suffix(""), root), relative_name(source.parent / stated.as_posix(), root)]
        # Among pictures, a file whose own is missing must not take one of the same name from another folder.
        names += [] if source.parent in with_pictures else [source.stem, stated.name]
        try:
            with parsing(source, "LabelMe"):
                size = int(content.get("imageHeight") or 0), int(content.get("imageWidth") or 0)
                entries.append(Entry(source, names, list(map(_shape, content["shapes"])), size))
        except InputError as error:
            problems.append(Problem.of(Kind.UNREADABLE, error, root))
    layout = drawn_layout(inventory, "LabelMe files", entries)
    layout.problems[:0] = problems + unused(root, backups, "old copies of LabelMe files")
    return layout


def _shape(stored: dict[str, Any]) -> Shape:
    group = stored.get("group_id")
    return Shape(
        str(stored.get("label") or ""),
        partial(_outline, stored),
        group=None if group is None else str(group),
        is_by_model=has_model_score(stored),
    )


def _outline(stored: dict[str, Any], size: Size) -> Outline | None:
    points = stored["points"]
    match stored.get("shape_type") or "polygon":
        case "polygon":
            return polygon([points], size)
        case "circle":
            centre, on_edge = points
            return ellipse(centre, [math.dist(centre, on_edge)] * 2, 0, size)
        case "mask":
            with Image.open(io.BytesIO(base64.b64decode(stored["mask"])), formats=["PNG"]) as picture:
                if picture.width * picture.height > 4 * size[0] * size[1]:
                    raise ValueError("its mask is larger than the image")
                pixels = np.asarray(picture.convert("L")) > 0
            left, top = points[0]
            return patch(pixels, int(top), int(left), size)
        case kind:
            raise ValueError(f"it has a {'box' if kind == 'rectangle' else kind} and no outline")
