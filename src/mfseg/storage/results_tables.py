"""`files.csv` and `lesions.csv`. They describe a whole output folder, so a run keeps the rows of earlier runs."""

import csv
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mfseg.errors import MfsegError
from mfseg.storage.files import spelling, unescaped_cell, write_csv
from mfseg.storage.results_records import replacing_table

Row = dict[str, Any]

SIZES = ("area", "longest_diameter", "perpendicular_diameter", "height", "width", "height_over_width", "circularity")
BOX = ("top", "left", "bottom", "right")


@dataclass(frozen=True)
class ResultsTable:
    """A CSV file whose `name` column says which results a row belongs to."""

    file_name: str
    columns: tuple[str, ...]

    def read(self, out: Path) -> list[Row]:
        path = out / self.file_name
        if not path.exists():
            return []
        with path.open(encoding="utf-8-sig", errors="backslashreplace", newline="") as file:
            reader = csv.DictReader(file, restval="")
            with suppress(csv.Error):
                # A table from before a measurement was added lacks its column, which then stays empty in those rows.
                found = reader.fieldnames or ()
                if list(found) == [column for column in self.columns if column in found or column not in SIZES]:
                    return [{column: unescaped_cell(row.get(column, "")) for column in self.columns} for row in reader]
        raise MfsegError(f"{path} is not as mfseg writes it and would be lost: move it or choose another --out")

    def update(self, out: Path, names: Collection[str], rows: Iterable[Row]) -> None:
        """Put `rows` in place of those of `names`. A row for another name is added only if that name has none."""
        spelt = {spelling(name) for name in names}
        kept = [row for row in self.read(out) if row["name"] not in spelt]
        known = {row["name"] for row in kept}
        self._write(out, [*kept, *(row for row in rows if spelling(row["name"]) not in known)])

    def _write(self, out: Path, rows: Iterable[Row]) -> None:
        """The rows are sorted by name, so that several runs give the table that one run would."""
        with replacing_table(out / self.file_name) as draft:
            write_csv(draft, self.columns, sorted(rows, key=lambda row: spelling(row["name"])))


FILES = ResultsTable("files.csv", ("file", "status", "frames", "lesions", "message", "name", "source"))
LESIONS = ResultsTable("lesions.csv", ("file", "frame", "lesion", "class", "score", "unit", *SIZES, *BOX, "name"))
