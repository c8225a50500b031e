"""The layout of COCO annotation files."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mfseg.data.annotations.lists import locate, without_mask
from mfseg.data.annotations.polygons import filled, run_length_decoded
from mfseg.data.csv_tables import Paths
from mfseg.data.file_names import part_named
from mfseg.data.masks.alignment import OtherShape, size_text
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Drawing, Layout, Sample
from mfseg.errors import InputError
from mfseg.outlines import Outline

_MALFORMED = (KeyError, TypeError, ValueError, AttributeError, OverflowError)


def is_coco(content: Any) -> bool:
    return isinstance(content, dict) and all(isinstance(content.get(key), list) for key in ("images", "annotations"))


def coco_layout(root: Path, contents: dict[Path, Any], files: Sequence[Path]) -> Layout:
    paths = Paths(root, files)
    samples: dict[Path, Sample] = {}
    problems: list[Problem] = []
    # Files may number the same categories differently, so classes go by name.
    labels: dict[str, int] = {}
    for source, content in contents.items():
        try:
            entries = _entries(content, labels)
        except _MALFORMED as error:
            raise InputError(source, f"is not valid COCO: {type(error).__name__}: {error}") from error
        for name, size, lesions in entries:
            try:
                image = locate(name, source, root, paths)
            except InputError as error:
                problems.append(Problem.of(Kind.UNPAIRED, error, root))
                continue
            if image in samples:
                raise InputError(
                    root,
                    f"{relative_name(image, root)} is annotated in "
                    f"{relative_name(samples[image].sources[0].path, root)} and again in "
                    f"{relative_name(source, root)}. Choose one file with --annotations",
                )
            drawing = Drawing(source, partial(_draw, source, name, size, lesions))
            samples[image] = Sample(image, [drawing], part=part_named(source.stem))
    spare = [without_mask(path, root) for path in files if path not in samples]
    return Layout(
        f"COCO annotations in {some(relative_name(source, root) for source in contents)}",
        list(samples.values()),
        list(dict.fromkeys([*samples, *files])),
        problems + spare,
        {label: name for name, label in labels.items()},
    )


def _entries(content: Any, labels: dict[str, int]) -> list[tuple[str, tuple[int, int], list[tuple[int, Any]]]]:
    names = {category["id"]: str(category["name"]) for category in content.get("categories", ())}
    used = sorted({annotation.get("category_id", 1) for annotation in content["annotations"]})
    label_of = {number: labels.setdefault(names.get(number, f"class {number}"), len(labels) + 1) for number in used}
    lesions = defaultdict(list)
    for annotation in content["annotations"]:
        label = label_of[annotation.get("category_id", 1)]
        lesions[str(annotation["image_id"])].append((label, annotation.get("segmentation")))
    return [
        (str(image["file_name"]), (int(image.get("height", 0)), int(image.get("width", 0))), lesions[str(image["id"])])
        for image in content["images"]
    ]


def _draw(
    source: Path, name: str, size: tuple[int, int], lesions: list[tuple[int, Any]], shape: tuple[int, int]
) -> list[Outline]:
    if all(size) and size != shape:
        raise OtherShape(source, f"says that {name} is {size_text(size)}, and it is {size_text(shape)}")
    try:
        return [outline for label, segmentation in lesions if (outline := _outline(segmentation, shape, label))]
    except _MALFORMED as error:
        raise InputError(source, f"an annotation of {name} is unusable: {error}") from error


def _outline(segmentation: Any, shape: tuple[int, int], label: int) -> Outline | None:
    if not segmentation:
        raise ValueError("it has a box and no outline")
    if isinstance(segmentation, dict):
        return run_length_decoded(segmentation["counts"], shape, label)
    rings = segmentation if isinstance(segmentation[0], list) else [segmentation]
    return filled([np.array(ring, float).reshape(-1, 2) for ring in rings], shape, label)
