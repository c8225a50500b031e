"""CSV files as spreadsheets save them and people type them, and the paths in their cells."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from mfseg.data.file_names import fold, part_named
from mfseg.data.masks.values import mask_likeness
from mfseg.errors import InputError
from mfseg.reading.folders import image_stem
from mfseg.storage.files import unescaped_cell

DELIMITERS = ",;\t|"
LINES_ABOVE_HEADER = 50
_PATH = "(file|path|name|filename|filepath)s?"
_ID = "id|uid|no|nr|num|number|code|key|ref|identifier"
# Matched against a heading with all but its letters and digits removed. The earlier pattern wins a column.
HEADINGS = {
    "image": (f"(image|img|scan)s?({_PATH})?", _PATH, f"(input|frame|photo|picture)s?({_PATH})?", "(image|img)id"),
    "mask": (
        rf"(mask|seg|segmentation|gt|groundtruth)s?({_PATH})?\d*",
        f"(tumou?r|lesion)masks?({_PATH})?|masks?(tumou?r|lesion)({_PATH})?",
        f"(label|annotation|target)s?({_PATH})?",
    ),
    "split": ("splits?|subset|partition", "set|phase|part"),
    "group": ("groups?(id)?",),
    "patient": (
        f"(anon(ymi[sz]ed|ymous)?|pseudo)?(patient|subject)s?({_ID}|name)?|idpatient|pid",
        f"(pat|pt|subj?|person|donor|animal)({_ID})|mrn|(medicalrecord|hospital|nhs)(no|number)|pseudonym",
        f"(case|study|video|participant)({_ID})?|(lesion|exam|accession|slide|sequence)(id|number)|studyinstanceuid",
    ),
    "site": (f"hospital(id|code|name)?|(cent(re|er)|institution)({_ID}|name)?", f"site({_ID}|name)?"),
}
# In a clinical table, a `site` column as often says where on the body the lesion is.
_BODY_SITE = re.compile(
    r"\b(left|right|upper|lower|head|neck|face|scalp|trunk|torso|back|chest|abdomen|arm|hand|leg|foot|extremity|acral"
    r"|ca?ecum|colon|sigmoid|rectum|ascending|transverse|descending|stomach|antrum|o?esophagus|lobe|isthmus|axilla)\b"
)


class OtherTable(InputError):
    """A sound CSV file that is about something else."""


class Row(NamedTuple):
    """`line` is as an editor or a spreadsheet numbers it."""

    line: int
    image: str
    masks: list[str]
    split: str
    group: str
    patient: str
    site: str = ""


class Table(NamedTuple):
    columns: set[str]
    rows: list[Row]


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(path, 'is not UTF-8 text; save it as UTF-8 (in a spreadsheet, "CSV UTF-8")') from error
    except OSError as error:
        raise InputError(path, (error.strerror or "cannot be read").lower()) from error


def read_table(path: Path) -> Table:
    """The rows under the first line that names an image column and one more of `HEADINGS`, or bare pairs."""
    text = read_text(path)
    try:
        for delimiter in DELIMITERS:
            lines = _lines(text, delimiter)
            for number, header in lines:
                columns = _columns(header)
                if "image" in columns and len(columns) > 1:
                    return Table(set(columns), _without_body_sites([*_rows(path, lines, header, columns)]))
                if _is_image_and_mask(header, path.parent):
                    pairs = {"image": [0], "mask": [1]}
                    return Table(set(pairs), [*_rows(path, chain([(number, header)], lines), ["", ""], pairs)])
                if number > LINES_ABOVE_HEADER:
                    break
    except csv.Error as error:
        raise InputError(path, f"is not readable as CSV: {error}") from error
    raise OtherTable(path, "has no header row with an image column and a mask, split, group or patient column")


def _is_image_and_mask(cells: list[str], folder: Path) -> bool:
    """Whether the cells name an image and its mask, which marks the first row of a list with no known header."""
    if len(cells) != 2 or any(image_stem(cell) == cell for cell in cells):
        return False
    image, mask = (mask_likeness(folder / cell.replace("\\", "/")) for cell in cells)
    return mask > image


def _lines(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield reader.line_num, [as_read(cell) for cell in cells]


def as_read(cell: str) -> str:
    """Strip a cell of spaces, and of the apostrophe that keeps a spreadsheet from running it as a formula."""
    return unescaped_cell(cell.strip())


def group_key(cell: str) -> str:
    """One key for `P7` and `p7`, and for `007`, `7` and the `7.0` of a column with gaps."""
    return re.sub(r"^0*(\d+)([.,]0+)?$", r"\1", fold(cell))


def _columns(header: list[str]) -> dict[str, list[int]]:
    headings = [re.sub(r"[\W_]", "", fold(cell)) for cell in header]
    columns: dict[str, list[int]] = {}
    for role, patterns in HEADINGS.items():
        for pattern in patterns:
            if found := [index for index, heading in enumerate(headings) if re.fullmatch(pattern, heading)]:
                columns.setdefault(role, found)
    # A table of patients often starts with the images' own kind of id, such as `isic_id`.
    if "patient" in columns and headings[0].endswith("id") and all(0 not in found for found in columns.values()):
        columns.setdefault("image", [0])
    return columns


def _rows(
    path: Path, lines: Iterable[tuple[int, list[str]]], header: list[str], columns: dict[str, list[int]]
) -> Iterator[Row]:
    for number, cells in lines:
        remark = not any(cells[1:]) and (len(cells) < 2 or cells[0].startswith("#"))
        if not any(cells) or cells == header or (remark and image_stem(cells[0]) == cells[0]):
            continue
        if any(cells[len(header) :]):
            raise InputError(path, f"row {number} has more cells than the header; put quotes around a name with commas")
        cells += [""] * len(header)
        found = {role: [cells[index] for index in columns.get(role, ()) if cells[index]] for role in HEADINGS}
        for role in ("split", "group"):
            if len(set(found[role])) > 1:
                raise InputError(path, f"row {number} has two {role} columns that disagree; remove one")
        image, split, group, patient = (next(iter(found[role]), "") for role in ("image", "split", "group", "patient"))
        if image or found["mask"] or part_named(split):
            yield Row(number, image, found["mask"], split, group, patient, next(iter(found["site"]), ""))


def _without_body_sites(rows: list[Row]) -> list[Row]:
    sites = {fold(row.site).replace("_", " ") for row in rows if row.site}
    is_anatomy = 2 * sum(bool(_BODY_SITE.search(site)) for site in sites) > len(sites)
    return [row._replace(site="") for row in rows] if is_anatomy else rows


class Paths:
    """Finds the file that a cell means, though it was written on another machine or holds only the end of the path."""

    def __init__(self, root: Path, paths: Iterable[Path]) -> None:
        self._exact: dict[str, Path] = {}
        self._by_ending: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._by_whole: dict[tuple[str, ...], list[Path]] = defaultdict(list)
        self._top_folders: set[str] = set()
        for path in paths:
            inside = path.parts[len(root.parts) :] if path.parts[: len(root.parts)] == root.parts else path.parts
            self._exact["/".join(inside)] = path
            *folders, name = map(fold, inside)
            self._top_folders.update(folders[:1])
            for last in {name, image_stem(name)}:
                self._by_whole[*folders, last].append(path)
                for start in range(len(folders) + 1):
                    self._by_ending[*folders[start:], last].append(path)

    def find(self, cell: str) -> list[Path]:
        """One file, or none, or all that fit equally."""
        if cell in self._exact:
            return [self._exact[cell]]
        parts = tuple(part for part in re.split(r"[\\/]", fold(cell)) if part not in ("", "."))
        if found := self._by_whole.get(parts) or self._by_ending.get(parts):
            return found
        # Leading folders that are not in the data folder: the path was written from somewhere else.
        for start in range(1, len(parts)):
            if found := self._by_whole.get(parts[start:]):
                return [] if parts[start - 1] in self._top_folders else found
        return []
