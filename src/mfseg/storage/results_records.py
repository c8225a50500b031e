"""The hidden records in a results folder, which say what mfseg wrote there and from which input.

A record is saved before the files that it lists are put in place. So even after a kill, a file that does not have its
recorded digest has been changed by someone else.
"""

import hashlib
import json
import logging
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from mfseg.errors import InputError
from mfseg.storage.files import file_digest, replacing, replacing_together, write_json

log = logging.getLogger(__name__)

RECORDS, EARLIER_RESULTS = ".mfseg-records", "earlier_results"
# An NRRD or MetaImage header that keeps its pixels in other files.
DETACHED = re.compile(rb"^(data ?file:|ElementDataFile *= *+(?!LOCAL))", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class InputRecord:
    """Where the results under one name came from, and the digest of each of their `files` by its path in the folder.

    `content` is the input's `content_digest`. An input that names its patient also has a `patient_mark`, and the time
    when it was `modified`, which saves opening it again to see that the patient is still the same.
    """

    source: str
    content: str | None
    patient: str | None
    modified: int | None
    class_names: list[str]
    files: dict[str, str]

    @classmethod
    def read(cls, out: Path, name: str) -> "InputRecord | None":
        """None if `name` has no record, or a damaged one."""
        try:
            with open(f"{out}/{record_file(name)}", "rb") as file:  # noqa: PTH123
                record = cls(**json.load(file))
        except (FileNotFoundError, ValueError, TypeError):
            return None
        return record if isinstance(record.files, dict) and isinstance(record.source, str) else None

    def encoded(self) -> bytes:
        return json.dumps(vars(self)).encode()


def record_file(name: str) -> str:
    return f"{RECORDS}/{text_digest(name)}.json"


def text_digest(text: str) -> str:
    return hashlib.sha256(ascii(text).encode()).hexdigest()


def patient_mark(patient_id: str | None) -> str | None:
    """A short hash that tells one patient from another without spelling out the id."""
    return text_digest(patient_id)[:8] if patient_id else None


def content_digest(source: Path) -> str | None:
    """The SHA-256 of an input, or None if it cannot be read or is a header whose pixels lie in other files."""
    try:
        if not source.is_file():
            return None  # Opening a pipe would wait for ever.
        with source.open("rb", buffering=0) as file:
            head = file.read(1 << 16)
            if (head.startswith(b"NRRD") or b"NDims" in head[:512]) and DETACHED.search(head):
                return None
            digest = hashlib.sha256(head)
            while block := file.read(1 << 16):
                digest.update(block)
    except OSError:
        return None
    return digest.hexdigest()


def set_aside(out: Path, file: str) -> str:
    """Copy one of the folder's files to a place that nothing else has, and give that place."""
    digest = file_digest(out / file)
    places = (f"{EARLIER_RESULTS}/{number}/{file}" for number in count(1))
    place = next(place for place in places if not (out / place).exists() or file_digest(out / place) == digest)
    with replacing(out / place) as draft:
        shutil.copyfile(out / file, draft)
    return place


def check_table_unchanged(table: Path) -> None:
    if table.exists() and file_digest(table) not in _recorded_digests(table):
        raise InputError(
            table,
            "it has been changed since mfseg wrote it, and the changes would be lost: "
            "rename it, so that a new one is started, or choose another --out",
        )


@contextmanager
def replacing_table(table: Path) -> Iterator[Path]:
    """As `replacing`, and record the new table. One that was changed while the run was working is set aside first."""
    with replacing(table) as draft:
        yield draft
        new, recorded = file_digest(draft), _recorded_digests(table)
        old = file_digest(table) if table.exists() else None
        if old and old not in recorded:
            place = set_aside(table.parent, table.name)
            log.warning("%s was changed while mfseg was working: your version is kept as %s", table, place)
        if new not in recorded:
            record_table(table, recorded := [old, new] if old in recorded else [new])
    if recorded != [new]:
        record_table(table, [new])


@contextmanager
def replacing_reports(out: Path, first: str, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """As `replacing_together`, but a file that is not as mfseg last wrote it is set aside first."""
    with replacing_together(out, first, obsolete) as draft:
        yield draft
        new = {file.name: file_digest(file) for file in draft.iterdir()}
        for name in sorted({*new, *obsolete}):
            old = file_digest(out / name) if (out / name).is_file() else None
            if old not in (None, new.get(name), *_recorded_digests(out / name)):
                log.warning("%s may hold your changes, so it is kept as %s", out / name, set_aside(out, name))
        for name, digest in new.items():
            record_table(out / name, [digest])


def record_table(table: Path, digests: list[str]) -> None:
    """Say which contents of `table` are mfseg's own. There are two while one replaces the other."""
    write_json(_record_of(table), digests)


def _recorded_digests(table: Path) -> list[str]:
    try:
        return list(json.loads(_record_of(table).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return []


def _record_of(table: Path) -> Path:
    return table.parent / RECORDS / f"{table.name}.json"
