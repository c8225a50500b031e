"""What is wrong with a data set, short of making it unusable."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from mfseg.errors import InputError


class Kind(StrEnum):
    UNPAIRED = "unpaired"
    UNREADABLE = "unreadable"
    OTHER_SIZE = "other_size"
    ODD_VALUES = "odd_values"
    MISFIT = "misfit"
    CORRECTED = "corrected"
    NO_LESION = "no_lesion"
    TABLE = "table"
    COPIES = "copies"
    LEAK = "leak"
    NOTE = "note"


@dataclass(frozen=True)
class Problem:
    """Something to tell the user about `file`. Unless it is `left_out`, it is used as `cause` describes."""

    kind: Kind
    file: str
    cause: str
    left_out: bool = False

    @classmethod
    def of(cls, kind: Kind, error: InputError, root: Path) -> "Problem":
        return cls(kind, relative_name(error.path, root), error.cause, left_out=True)

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


def relative_name(path: Path, root: Path) -> str:
    """The path inside the data folder, or the whole path of a file outside it."""
    depth = len(root.parts)
    return "/".join(path.parts[depth:]) or "." if path.parts[:depth] == root.parts else path.as_posix()


def some(items: Iterable[object], most: int = 5) -> str:
    """The first few `items` as text, such as `a, b and 7 more`."""
    texts = list(map(str, items))
    return ", ".join(texts[:most]) + (f" and {len(texts) - most} more" if len(texts) > most else "")
