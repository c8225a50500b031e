"""Label Studio's JSON and JSON-MIN exports, with polygons, ellipses and brush masks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from mfseg.data.annotations.drawings import Entry, Shape, Size, drawn_layout, parsing
from mfseg.data.annotations.inventory import Inventory
from mfseg.data.annotations.polygons import ellipse, polygon
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Layout
from mfseg.outlines import Outline
from mfseg.reading.folders import image_stem

Json = dict[str, Any]
# An uploaded file is stored with eight random digits before its name, and with only these characters kept.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")
_DROPPED_ON_UPLOAD = re.compile(r"[^-\w.]")
_GEOMETRY = ("points", "rle", "x", "y", "width", "height", "radiusX", "radiusY", "rotation", "vertices", "imageDataURL")
# The keys of what is said about a whole image. Anything else is a region, even if it is of a kind that is not read.
_ANSWERS = {"choices", "text", "rating", "number", "taxonomy", "datetime"}


def find(inventory: Inventory) -> list[Path]:
    return inventory.json_files(lambda content: isinstance(content, list) and any(map(_is_task, content)))


def read(inventory: Inventory, files: list[Path]) -> Layout:
    uploaded = defaultdict(list)
    for path in inventory.pictures:
        uploaded[_DROPPED_ON_UPLOAD.sub("", path.name.replace(" ", "_"))].append(str(path))
    entries, notes = [], []
    for source in files:
        with parsing(source, "Label Studio JSON"):
            tasks = list(_tasks(inventory.content(source)))
            if answers := _answers(tasks):
                cause = f"has answers that outline nothing ({some(answers)}), which are not used"
                notes.append(Problem(Kind.NOTE, relative_name(source, inventory.root), cause))
            for task in tasks:
                names = _image_names(task["data"])
                # Its name may have been changed on upload, as from `a (1).png` to `a_1.png`.
                renamed = uploaded.get(names[-1], [])
                entries.append(_entry(source, task, names[:-1] + renamed * (len(renamed) == 1) + names[-1:]))
    description = f"Label Studio annotations in {some(relative_name(source, inventory.root) for source in files)}"
    layout = drawn_layout(inventory, description, entries)
    layout.problems[:0] = notes
    return layout


def _answers(tasks: list[Json]) -> list[str]:
    """The choices that were made about whole images or regions, and the kinds of any other answers, such as text."""
    results = [result for task in tasks for one in _submitted(task) for result in one.get("result") or ()]
    values = [result.get("value") or {} for result in results]
    choices = {str(choice) for value in values for choice in value.get("choices") or ()}
    return sorted(choices | {key for value in values for key in _ANSWERS.intersection(value)} - {"choices"})


def _submitted(task: Json) -> list[Json]:
    """The task's submitted annotations, or only those marked as ground truth if any is."""
    listed = task.get("annotations") or task.get("completions") or []
    submitted = [one for one in listed if not (one.get("was_cancelled") or one.get("skipped"))]
    return [one for one in submitted if one.get("ground_truth")] or submitted


def _is_task(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    if isinstance(item.get("data"), dict):
        return any(key in item for key in ("annotations", "completions", "predictions"))
    return {"annotation_id", "annotator"} <= item.keys() or bool(_regions(item))


def _regions(row: Json) -> list[Json]:
    """The regions in a row of JSON-MIN, which are listed under the names of the tools that drew them."""
    listed = [one for value in row.values() if isinstance(value, list) for one in value]
    return [one for one in listed if isinstance(one, dict) and "original_width" in one]


def _tasks(content: list[Json]) -> Iterator[Json]:
    """The tasks in the form of the full export. JSON-MIN has a row for each annotation instead."""
    rebuilt: dict[Any, Json] = {}
    for number, item in enumerate(content):
        if isinstance(item.get("data"), dict):
            yield item
            continue
        task = rebuilt.setdefault(item.get("id", f"row {number}"), {"data": item, "annotations": []})
        if (regions := _regions(item)) or item.get("annotation_id"):
            results = [region | {"value": region} for region in regions]
            task["annotations"].append(item | {"result": results, "completed_by": item.get("annotator")})
    yield from rebuilt.values()


def _image_names(data: Json) -> list[str]:
    """What the task's image may be called here, from its address on the server. Nothing is fetched."""
    paths = {}
    for key, value in data.items():
        if isinstance(value, str):
            address = urlsplit(value.replace("\\", "/").replace("#", "%23"))
            paths[key] = parse_qs(address.query).get("d", [unquote(address.path)])[0]
    path = paths.get("image") or next((path for path in paths.values() if image_stem(path) != path), "")
    parts = path.strip("/").split("/")
    return [*("/".join(parts[start:]) for start in range(len(parts))), _UPLOAD_PREFIX.sub("", parts[-1])]


def _entry(source: Path, task: Json, names: list[str]) -> Entry:
    """The task's submitted annotation. Its `predictions` and `drafts` are never read."""
    if not (submitted := _submitted(task)):
        reason = "has only a model's prediction" if task.get("predictions") else "was skipped or never annotated"
        return Entry(source, names, fault=reason)
    if len({str(one.get("completed_by")) for one in submitted}) > 1:
        fault = "was annotated by several people; mark one annotation as ground truth, and export as JSON"
        return Entry(source, names, fault=fault)
    latest = max(submitted, key=lambda one: str(one.get("updated_at") or one.get("created_at") or ""))
    # A region is repeated for each tool that says something about it, such as its shape and then its class.
    regions: dict[str, Json] = {}
    size = (0, 0)
    for result in latest["result"]:
        value = result.get("value") or {}
        geometry = {key: value[key] for key in _GEOMETRY if key in value}
        if geometry or (value and _ANSWERS.isdisjoint(value)):
            region = regions.setdefault(repr(geometry), {})
            region |= {key: item for key, item in value.items() if item != []} | {"origin": result.get("origin")}
            size = int(result.get("original_height") or 0), int(result.get("original_width") or 0)
    return Entry(source, names, list(map(_shape, regions.values())), size)


def _shape(region: Json) -> Shape:
    labels = [label for key, value in region.items() if key.endswith("labels") for label in value]
    return Shape(
        ", ".join(map(str, labels)),
        partial(_outline, region),
        # It becomes "prediction-changed" once a person has edited it.
        is_by_model=region["origin"] == "prediction",
        is_painted="rle" in region,
    )


def _outline(region: Json, size: Size) -> Outline | None:
    """Coordinates are percentages of the image's width and height."""
    scale = np.array(size[::-1]) / 100
    if "rle" in region:
        opacity = _unpacked(region["rle"], size[0] * size[1] * 4)[3::4].reshape(size)
        return Outline.around(opacity > opacity.max() // 2)
    if "points" in region and region.get("closed") is not False:
        return polygon([np.array(region["points"], float) * scale], size)
    if "radiusX" in region:
        centre, radii = (region["x"], region["y"]) * scale, (region["radiusX"], region["radiusY"]) * scale
        return ellipse(centre, radii, region.get("rotation", 0), size)
    kind = "box" if "height" in region else "point" if "x" in region else "line or another kind of region"
    raise ValueError(f"it has a {kind} and no outline")


def _unpacked(packed: list[int], count: int) -> np.ndarray:
    """The `count` bytes, four to a pixel, of a brush mask.

    The bit stream starts with their number, the bits in a value, and four choices for the bits in a run's length.
    Each run then says whether it repeats one value or lists its values, which choice it takes, and its length less 1.
    """
    bits = (np.unpackbits(np.frombuffer(bytes(packed), np.uint8)) + ord("0")).tobytes()
    position = 0

    def take(width: int) -> int:
        nonlocal position
        position += width
        if position > len(bits):
            raise ValueError("its brush mask is cut short")
        return int(bits[position - width : position], 2)

    if take(32) != count:
        raise ValueError("its brush mask is not of the image's size")
    value_bits, length_bits = take(5) + 1, [take(4) + 1 for _ in range(4)]
    values = bytearray()
    while len(values) < count:
        repeats, length = take(1), take(length_bits[take(2)]) + 1
        values += bytes([take(value_bits)]) * length if repeats else bytes(take(value_bits) for _ in range(length))
    return np.frombuffer(values, np.uint8, count)
