"""Reading what tables say of a data set's cases: their parts, groups, patients and sites."""

import os
import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from mfseg.data.csv_tables import Paths, Row, as_read, group_key, read_table
from mfseg.data.dataset import Case, Dataset
from mfseg.data.file_names import part_named
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.sites import Folder, folders_of, possible_names
from mfseg.data.splitting.patient_names import look_like_patients
from mfseg.errors import InputError, MfsegError
from mfseg.storage.files import spelling

Tables = str | Path | Sequence[str | Path | None] | None
CaseRows = list[tuple[Case, Row]]

NO_TABLE = "none"
ONE_EACH = f"give one --splits for each data folder, in the same order, with `{NO_TABLE}` for a folder without a table"


@dataclass
class Assignment:
    """What the tables say. `sites` holds every case, and `parts` only those whose table has a split column.

    `unused` names the folders that a table of several folders leaves out altogether.
    """

    parts: dict[Case, str] = field(default_factory=dict)
    groups: dict[Case, str] = field(default_factory=dict)
    patients: dict[Case, str] = field(default_factory=dict)
    groups_in_folder: dict[Case, str] = field(default_factory=dict)
    sites: dict[Case, str] = field(default_factory=dict)
    unused: set[str] = field(default_factory=set)
    problems: list[Problem] = field(default_factory=list)


def tables_for(dataset: Dataset, tables: Tables) -> list[Path | None]:
    """The table of each of the data set's folders. A lone table is that of them all."""
    listed = [tables] if tables is None or isinstance(tables, str | os.PathLike) else list(tables) or [None]
    count = len(folders_of(dataset))
    if len(listed) not in (1, count):
        raise MfsegError(f"there are {len(listed)} split tables for {count} data folder{'s' * (count > 1)}; {ONE_EACH}")
    paths = [Path(table) if table and str(table).lower() != NO_TABLE else None for table in listed]
    return paths * (count // len(paths))


def read_assignment(dataset: Dataset, tables: Sequence[Path | None]) -> Assignment:
    """Read one table, or none, for each folder. Where there are several sites, a group's name starts with its site."""
    found = Assignment()
    folders = folders_of(dataset)
    sharing = folders if len(folders) > 1 and len(set(tables)) == 1 else []
    for folder, path in zip(folders, tables, strict=True):
        finder = _CaseFinder(folder)
        rows = _assign(found, folder, finder, path, sharing) if path else []
        inside = list(_tables_in_folder(folder.dataset.root, finder))
        found.sites |= _sites(folder, [rows, *inside], is_pooled=len(folders) > 1)
        for each in inside:
            # Beside the images, a `group` column as often holds a diagnosis or a trial's arm.
            if look_like_patients(row.group for _, row in each if row.group):
                found.groups_in_folder |= {case: group_key(row.group) for case, row in each if row.group}
    if len(prefixes := tuple({f"{site}/" for site in found.sites.values()})) > 1:
        found.groups = {
            case: group if group.startswith(prefixes) else f"{found.sites[case]}/{group}"
            for case, group in found.groups.items()
        }
    return found


class _CaseFinder:
    """Finds the cases that a cell names in one folder."""

    def __init__(self, folder: Folder) -> None:
        self._root = folder.dataset.root
        # Some names do not survive a CSV file exactly: spaces at the ends, or bytes that are not Unicode.
        self.by_name = {as_read(spelling(own.name)): case for own, case in folder.cases.items()}
        self.by_name |= {own.name: case for own, case in folder.cases.items()}
        self._by_image = defaultdict(list)
        for case in folder.cases.values():
            self._by_image[case.image].append(case)
        self._paths = Paths(self._root, self._by_image)

    def cases(self, row: Row, table: Path) -> list[Case]:
        """One frame for `loop.dcm#3`, and all of them for `loop.dcm`."""
        if row.image in self.by_name:
            return [self.by_name[row.image]]
        one_frame = re.fullmatch(r"(.+)#(\d+)", row.image)
        images = self._paths.find(row.image)
        frame = int(one_frame[2]) if one_frame and not images else None
        images = images or self._paths.find(one_frame[1] if one_frame else "")
        if len(images) > 1:
            raise InputError(table, f"{row.image} fits {some(relative_name(image, self._root) for image in images)}")
        cases = [case for image in images for case in self._by_image[image] if frame in (None, case.frame)]
        if not cases:
            raise InputError(table, f"{row.image or 'the empty image cell'} is missing, or has no usable mask")
        return cases


def _assign(found: Assignment, folder: Folder, finder: _CaseFinder, path: Path, sharing: Sequence[Folder]) -> CaseRows:
    """Add what one table says of one folder to `found`, and return the row of each case that it names."""
    table = read_table(path)
    if not table.columns & {"split", "group", "patient", "site"}:
        raise InputError(path, "has no split, group or patient column")
    rows = _rows_of(folder, finder, table.rows, path, sharing)
    has_parts = any(row.split for row in rows or table.rows)
    listed: dict[Case, Row] = {}
    spellings: dict[str, str] = {}
    problems = []
    for row in rows:
        part = part_named(row.split)
        try:
            cases = finder.cases(row, path)
            if has_parts and not part:
                raise InputError(path, f"the split of {row.image} is {row.split!r}, not train, val or test")
        except InputError as error:
            problems.append(Problem(Kind.TABLE, path.name, f"row {row.line}: {error.cause}", left_out=True))
            continue
        for case in cases:
            if part and found.parts.setdefault(case, part) != part:
                where = f"in {found.parts[case]} (row {listed[case].line}) and in {part} (row {row.line})"
                raise InputError(path, f"{case.name} is {where}; remove one of the rows")
            listed[case] = row
            if group := row.group or row.patient:
                found.groups[case] = spellings.setdefault(group_key(group), group)
            if row.patient:
                found.patients[case] = group_key(row.patient)
    if sharing and not rows:
        found.unused |= {folder.name} if has_parts else set()
    elif not listed:
        dataset, details = folder.dataset, "".join(f"\n  {problem.cause}" for problem in problems[:3])
        raise InputError(path, f"no row is usable with {dataset.root}, which has {dataset.cases[0].name}{details}")
    if unlisted := [case.name for case in folder.cases.values() if case not in listed]:
        fate = "are not used" if has_parts else "have no group"
        cause = f"{len(unlisted)} of {len(folder.cases)} cases have no row and {fate}: {some(unlisted)}"
        problems.append(Problem(Kind.TABLE, path.name, cause))
    found.problems += problems
    return list(listed.items())


def _rows_of(
    folder: Folder, finder: _CaseFinder, rows: Sequence[Row], path: Path, sharing: Sequence[Folder]
) -> Sequence[Row]:
    """Pick one folder's rows, under its own names, from a table that may name its images `site/name`.

    `sharing` holds all the folders that this one table was given for, if there are several.
    """
    is_saved = all(row.site and row.image.startswith(row.site.partition("/")[0] + "/") for row in rows)
    if not sharing and (not is_saved or any(row.image in finder.by_name for row in rows)):
        return rows
    by_site = defaultdict(list)
    for row in rows:
        site, _, name = (row.image if "/" in row.image else row.image.replace("\\", "/")).partition("/")
        inner_site = row.site.partition("/")[2] if row.site.partition("/")[0] == site else row.site
        by_site[site].append(row._replace(image=name, site=inner_site))
    if own_name := _name_among(folder, by_site):
        return by_site[own_name]
    if sharing and is_saved and by_site.keys() <= {_name_among(other, by_site) for other in sharing}:
        return []
    # The folder may have been renamed since the table was saved.
    fitting = [site for site, own in by_site.items() if all(row.image in finder.by_name for row in own)]
    if sharing or len(fitting) > 1:
        raise InputError(path, f"none of its images starts with {folder.name}/, the name of that folder; {ONE_EACH}")
    return by_site[fitting[0]] if fitting else rows


def _name_among(folder: Folder, sites: Container[str]) -> str | None:
    names = (as_read(spelling(name)) for name in (*reversed(possible_names(folder.dataset.root)), folder.name))
    return next((name for name in names if name in sites), None)


def _tables_in_folder(root: Path, finder: _CaseFinder) -> Iterator[CaseRows]:
    """The rows that give a site or a group, from each table at the top of the data folder or one level down."""
    for path in sorted([*root.glob("[!.]*.[cCtT][sS][vV]"), *root.glob("[!.]*/[!.]*.[cCtT][sS][vV]")]):
        found: CaseRows = []
        # Damaged tables were reported when the folder was read, and a row may name an image that has no mask.
        with suppress(InputError):
            for row in read_table(path).rows:
                with suppress(InputError):
                    found += [(case, row) for case in finder.cases(row, path)] if row.site or row.group else []
        yield found


def _sites(folder: Folder, tables: Sequence[CaseRows], is_pooled: bool) -> dict[Case, str]:
    """Give each case the site in the first table that has one for it, or else the folder's name."""
    spellings: dict[str, str] = {}
    named: dict[Case, str] = {}
    for case, row in chain(*tables):
        if row.site:
            named.setdefault(case, spellings.setdefault(group_key(row.site), row.site))
    if is_pooled:
        has_several = len({named.get(case) for case in folder.cases.values()}) > 1
        named = {case: f"{folder.name}/{site}" for case, site in named.items() if has_several}
    return {case: named.get(case, folder.name) for case in folder.cases.values()}
