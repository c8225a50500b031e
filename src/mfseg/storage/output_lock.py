"""Keeping two commands off the same results, and clearing up after one that was killed.

Each command holds a lock file and a list of names. The system frees the lock of a killed process and leaves its list.
"""

import fnmatch
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import islice
from pathlib import Path

from filelock import FileLock, Timeout

from mfseg.errors import InputError
from mfseg.storage.files import DRAFT, process_mark, remove, writing_to

CLAIM = ".mfseg-claim"
# Seconds. A dead process's lock is held for a moment by whoever clears it.
PATIENCE = 2.0


@contextmanager
def locked_output(folder: Path, names: Iterable[str], deep: bool = False) -> Iterator[None]:
    """Refuses if another process is writing any of the results called `names` in `folder`.

    The drafts of killed processes are removed from `folder` and, if `deep`, from all folders below it.
    """
    own = folder / f"{CLAIM}-{process_mark()}-{os.urandom(4).hex()}.lock"
    wanted = set(map(ascii, names))
    with ExitStack() as undo:
        with writing_to(folder):
            if not folder.exists():
                folder.mkdir(parents=True, exist_ok=True)
                undo.callback(_remove_if_empty, folder)
            undo.enter_context(_holding(own, timeout=-1))
            _list_of(own).write_text("\n".join(wanted), encoding="ascii")
        for other in folder.glob(f"{CLAIM}-*.lock"):
            # In a folder such as /tmp, it may be another user's.
            with suppress(PermissionError):
                if _mark_of(other) != _mark_of(own):
                    _settle(other, own, wanted, deep)
        yield


def _settle(other: Path, own: Path, wanted: set[str], deep: bool) -> None:
    theirs = []
    with suppress(FileNotFoundError):
        theirs = _list_of(other).read_text(encoding="ascii").splitlines()
    is_rival = not wanted.isdisjoint(theirs)
    try:
        # Of two that start together, one gives up first and so lets the other through.
        with _holding(other, timeout=is_rival * PATIENCE * (1.5 if own < other else 1)):
            if _list_of(other).exists():
                _remove_drafts(other.parent, _mark_of(other), deep)
    except Timeout:
        if is_rival:
            cause = "another mfseg is writing the same results there; let it finish, or choose another --out"
            raise InputError(other.parent, cause) from None


def _remove_drafts(folder: Path, mark: str, deep: bool) -> None:
    # Not `rglob`, which fails if a running process removes a folder of its own meanwhile.
    for parent, folders, files in islice(os.walk(folder), None if deep else 1):
        for name in fnmatch.filter([*folders, *files], f"{DRAFT}-{mark}-*"):
            remove(Path(parent, name))


@contextmanager
def _holding(lock: Path, timeout: float) -> Iterator[None]:
    held = FileLock(lock).acquire(timeout)
    try:
        with held:
            try:
                yield
            finally:
                remove(_list_of(lock))
    finally:
        # Windows cannot remove a file that another process has just opened. That one then removes it.
        with suppress(PermissionError):
            remove(lock)


def _list_of(lock: Path) -> Path:
    return lock.with_suffix(".txt")


def _mark_of(lock: Path) -> str:
    return lock.name.split("-")[2]


def _remove_if_empty(folder: Path) -> None:
    with suppress(OSError):
        folder.rmdir()
