"""Naming files, and writing them whole or not at all."""

import csv
import hashlib
import json
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mfseg.errors import InputError, Unwritable

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
DRAFT = ".mfseg-draft"
_RANDOM = os.urandom(4).hex()


def process_mark() -> str:
    """What names this process in its drafts and locks. A process id alone recurs on other machines."""
    return f"{_RANDOM}{os.getpid():x}"


def draft_name(suffix: str = "") -> str:
    """A new hidden file name, which `locked_output` clears away if this process is killed."""
    return f"{DRAFT}-{process_mark()}-{os.urandom(8).hex()}{suffix}"


@contextmanager
def writing_to(path: Path, place: Path | None = None) -> Iterator[None]:
    """Turn a failure to write at `place`, or at `path` itself, into an `Unwritable` that names `path`."""
    try:
        yield
    except OSError as error:
        place = place or path
        named = Path(error.filename) if isinstance(error.filename, str) else place
        if error.errno and (named.is_relative_to(place) or place.is_relative_to(named)):
            raise Unwritable(error.errno, error.strerror, str(path)) from error
        raise


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Give a hidden path with the same suffix to write to; it becomes `path` if the block succeeds."""
    draft = path.parent / draft_name("".join(path.suffixes[-2:])[-16:])
    with writing_to(path, draft):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
            draft.replace(path)
        except BaseException:
            with suppress(OSError):
                draft.unlink()
            raise


@contextmanager
def scratch_in(folder: Path, result: Path) -> Iterator[Path]:
    """A hidden folder in which to make `result`. It is removed at the end."""
    scratch = folder / draft_name()
    with writing_to(result, scratch):
        scratch.mkdir(parents=True)
        try:
            yield scratch
        finally:
            remove(scratch)


@contextmanager
def replacing_together(folder: Path, first: str, obsolete: Iterable[str] = ()) -> Iterator[Path]:
    """Give a folder whose files go into `folder` if the block succeeds.

    Even after a kill, old files never stand beside new ones, nor any of them without the one called `first`.
    """
    with scratch_in(folder, folder) as scratch:
        yield scratch
        names = sorted((file.name for file in scratch.iterdir()), key=lambda name: name != first)
        for name in {*obsolete, *names} - {first}:
            (folder / name).unlink(missing_ok=True)
        for name in names:
            (scratch / name).replace(folder / name)


def remove(path: Path) -> None:
    """Remove a file or a whole folder, if it is still there."""
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def check_outside(out: Path, data: Path) -> None:
    """Refuse an `out` inside `data`, which is a data folder or a list that lies in one."""
    if out.resolve().is_relative_to((data.parent if data.is_file() else data).resolve()):
        raise InputError(out, "it lies inside the data folder, which mfseg never writes to")


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def absolute(path: str | Path) -> Path:
    """The absolute path, without `..`. Links are not followed, since their names are the ones that the user knows."""
    return Path(os.path.abspath(path))  # noqa: PTH100


def spelling(name: str) -> str:
    """A file's name as our tables spell it, with escapes for bytes that are not valid text."""
    return name.encode(errors="backslashreplace").decode()


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")


def write_json(path: Path, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, allow_nan=False) + "\n")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write a table. Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    with replacing(path) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        writer = csv.DictWriter(file, columns)
        writer.writeheader()
        writer.writerows({column: _as_text(cell) for column, cell in row.items()} for row in rows)


def unescaped_cell(cell: str) -> str:
    """A cell as it was before `write_csv` escaped it."""
    return cell.removeprefix("'") if _needs_escape(cell) else cell


def _as_text(cell: Any) -> Any:
    return f"'{cell}" if isinstance(cell, str) and _needs_escape(cell) else cell


def _needs_escape(cell: str) -> bool:
    """True for a formula, and for text that looks like an escaped one, which reading back would otherwise change."""
    return cell.lstrip("'").startswith(FORMULA_STARTS)
