"""Reading a table of splits and groups onto a data set's cases."""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from mfseg.data.csv_tables import Paths, Row, as_read, group_key, read_table
from mfseg.data.dataset import Case, Dataset
from mfseg.data.file_names import part_named
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.errors import InputError
from mfseg.storage.files import spelling


@dataclass
class Assignment:
    """`parts` is empty for a table that gives only groups."""

    parts: dict[Case, str] = field(default_factory=dict)
    groups: dict[Case, str] = field(default_factory=dict)
    patients: dict[Case, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)


def read_assignment(dataset: Dataset, path: Path) -> Assignment:
    table = read_table(path)
    if not table.columns & {"split", "group", "patient"}:
        raise InputError(path, "has no split, group or patient column")
    has_parts = any(row.split for row in table.rows)
    finder = _CaseFinder(dataset)
    found = Assignment()
    lines: dict[Case, int] = {}
    spellings: dict[str, str] = {}
    for row in table.rows:
        part = part_named(row.split)
        try:
            cases = finder.cases(row, path)
            if has_parts and not part:
                raise InputError(path, f"the split of {row.image} is {row.split!r}, not train, val or test")
        except InputError as error:
            found.problems.append(Problem(Kind.TABLE, path.name, f"row {row.line}: {error.cause}", left_out=True))
            continue
        for case in cases:
            if part and found.parts.setdefault(case, part) != part:
                where = f"in {found.parts[case]} (row {lines[case]}) and in {part} (row {row.line})"
                raise InputError(path, f"{case.name} is {where}; remove one of the rows")
            lines[case] = row.line
            if group := row.group or row.patient:
                found.groups[case] = spellings.setdefault(group_key(group), group)
            if row.patient:
                found.patients[case] = group_key(row.patient)
    if not lines:
        details = "".join(f"\n  {problem.cause}" for problem in found.problems[:3])
        raise InputError(path, f"no row is usable with {dataset.root}, which has {dataset.cases[0].name}{details}")
    if unlisted := [case.name for case in dataset.cases if case not in lines]:
        fate = "are not used" if found.parts else "have no group"
        cause = f"{len(unlisted)} of {len(dataset.cases)} cases have no row and {fate}: {some(unlisted)}"
        found.problems.append(Problem(Kind.TABLE, path.name, cause))
    return found


class _CaseFinder:
    def __init__(self, dataset: Dataset) -> None:
        self._root = dataset.root
        # Some names do not survive a CSV file exactly: spaces at the ends, or bytes that are not Unicode.
        self._by_name = {as_read(spelling(case.name)): case for case in dataset.cases}
        self._by_name |= {case.name: case for case in dataset.cases}
        self._by_image = defaultdict(list)
        for case in dataset.cases:
            self._by_image[case.image].append(case)
        self._paths = Paths(dataset.root, self._by_image)

    def cases(self, row: Row, table: Path) -> list[Case]:
        """One frame for `loop.dcm#3`, and all of them for `loop.dcm`."""
        if row.image in self._by_name:
            return [self._by_name[row.image]]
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
