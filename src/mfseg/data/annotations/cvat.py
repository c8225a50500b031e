"""CVAT's own XML exports, "CVAT for images" and "CVAT for video"."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element

# It refuses a document that defines entities, which can expand without limit or read other files.
from defusedxml import ElementTree

from mfseg.data.annotations.drawings import Entry, Shape, Size, drawn_layout, parsing
from mfseg.data.annotations.inventory import Inventory
from mfseg.data.annotations.polygons import ellipse, from_runs, patch, polygon
from mfseg.data.file_names import part_named
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import Layout
from mfseg.errors import InputError
from mfseg.outlines import Outline
from mfseg.reading.scan import MAX_FRAMES, naming_faults

_UNUSABLE = "is not usable XML"
_FRAME_NAME = re.compile(r"frame_(\d{6})(\.png)?", re.IGNORECASE)


def find(inventory: Inventory) -> list[Path]:
    return [path for path in inventory.with_suffix(".xml") if path.is_file() and _is_cvat(inventory, path)]


def read(inventory: Inventory, files: list[Path]) -> Layout:
    root, entries, classes, notes = inventory.root, [], [], []
    for source in files:
        with naming_faults(source, _UNUSABLE):
            document = ElementTree.parse(source).getroot()
        with parsing(source, "CVAT XML"):
            own = list(_tracks(source, document) if document.find("image") is None else _images(source, document))
        _point_to_video(inventory, own, document)
        entries += own
        classes += [name.text or "" for name in document.iterfind("meta//labels/label/name")]
        if tags := sorted({tag.get("label", "") for tag in document.iterfind("image/tag")}):
            cause = f"has tags on whole images ({some(tags)}), which outline nothing and are not used"
            notes.append(Problem(Kind.NOTE, relative_name(source, root), cause))
    description = f"CVAT annotations in {some(relative_name(source, root) for source in files)}"
    layout = drawn_layout(inventory, description, entries, classes)
    layout.problems[:0] = notes
    return layout


def _is_cvat(inventory: Inventory, path: Path) -> bool:
    try:
        with naming_faults(path, _UNUSABLE), path.open("rb") as file:
            _, top = next(ElementTree.iterparse(file, events=("start",)))
    except InputError as error:
        inventory.damaged[path] = error.bare()
        return False
    return top.tag == "annotations"


def _images(source: Path, document: Element) -> Iterator[Entry]:
    for image in document.iterfind("image"):
        name, subset = image.attrib["name"], image.get("subset", "")
        elements = sorted((element for element in image if element.tag != "tag"), key=_depth)
        size = int(image.get("height", 0)), int(image.get("width", 0))
        # A project's export keeps each subset's images in a folder of its own.
        names = [f"{subset}/{name}", name] if subset else [name]
        yield Entry(source, names, [_shape(one, one) for one in elements], size, part=part_named(subset))


def _tracks(source: Path, document: Element) -> Iterator[Entry]:
    """An entry for each frame of the task. CVAT writes out the shapes between a track's key frames as well."""
    if len(document.findall("meta/project/tasks/task")) > 1:
        raise InputError(source, 'holds the tracks of several tasks; export each task, or as "CVAT for images"')
    by_frame = defaultdict(list)
    for track in document.iterfind("track"):
        for element in track:
            if element.get("outside") != "1":
                by_frame[int(element.attrib["frame"])].append((element, track))
    start = int(document.findtext("meta//start_frame") or 0)
    stop = int(document.findtext("meta//stop_frame") or -1)
    step = re.search(r"step=(\d+)", document.findtext("meta//frame_filter") or "")
    if stop - start > MAX_FRAMES:
        raise InputError(source, f"has over the limit of {MAX_FRAMES:,} frames")
    height, width = (int(document.findtext(f"meta//original_size/{side}") or 0) for side in ("height", "width"))
    for frame in sorted({*range(start, stop + 1, int(step[1]) if step else 1), *by_frame}):
        shapes = [_shape(*pair) for pair in sorted(by_frame[frame], key=lambda pair: _depth(pair[0]))]
        yield Entry(source, [f"frame_{frame:06}"], shapes, (height, width))


def _point_to_video(inventory: Inventory, entries: list[Entry], document: Element) -> None:
    """Refer the frames of a video task to the video itself, unless they were exported as pictures."""
    frames = [_FRAME_NAME.fullmatch(entry.names[-1]) for entry in entries]
    if not all(frames) or any(_FRAME_NAME.fullmatch(path.stem) for path in inventory.pictures):
        return
    # The export of a single job does not name its video.
    only_file = str(inventory.pictures[0]) if len(inventory.pictures) == 1 else None
    if video := document.findtext("meta//source") or only_file:
        for entry, frame in zip(entries, filter(None, frames), strict=True):
            entry.names, entry.frame = [video], int(frame[1])


def _depth(element: Element) -> int:
    return int(element.get("z_order", 0))


def _shape(element: Element, owner: Element) -> Shape:
    """`owner` has the label: it is the element itself, or its track."""
    group = owner.get("group_id", "0")
    return Shape(
        owner.get("label"),
        partial(_outline, element.tag, element.attrib),
        group=None if group == "0" else group,
        is_by_model=owner.get("source") == "auto",
    )


def _outline(kind: str, stored: dict[str, str], size: Size) -> Outline | None:
    match kind:
        case "polygon":
            return polygon([[point.split(",") for point in stored["points"].strip(";").split(";")]], size)
        case "ellipse":
            x, y, *radii = (float(stored[key]) for key in ("cx", "cy", "rx", "ry"))
            return ellipse((x, y), radii, float(stored.get("rotation", 0)), size)
        case "mask":
            top, left, height, width = (int(stored[key]) for key in ("top", "left", "height", "width"))
            if height * width > 4 * size[0] * size[1]:
                raise ValueError("its mask is larger than the image")
            return patch(from_runs(list(map(int, stored["rle"].split(","))), (height, width)), top, left, size)
    raise ValueError(f"it has a {'point' if kind == 'points' else kind} and no outline")
