"""Exit statuses, and the errors whose message is fit to show a user as it stands."""

import os
import sys
from pathlib import Path

# Exit statuses
ALL_DONE, SOME_FAILED, NOT_STARTED, INTERRUPTED = 0, 1, 2, 130


class MfsegError(Exception):
    """Something that the user can put right."""


class InputError(MfsegError):
    """One file cannot be used."""

    def __init__(self, path: str | Path, cause: str) -> None:
        super().__init__(path, cause)
        self.path = Path(path)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"

    def bare(self) -> "InputError":
        """A copy without the traceback, which would keep in memory whatever was being read."""
        return type(self)(self.path, self.cause)


class Unwritable(OSError):
    """The disk is full, or the folder is read-only."""

    def __str__(self) -> str:
        return f"{self.filename}: it cannot be written ({str(self.strerror).lower()})"


# What a user can put right, and is shown as one line. Any other exception is a bug, and keeps its traceback.
REFUSALS = (MfsegError, OSError)
TRACEBACK_VARIABLE = "MFSEG_TRACEBACK"
BUG_NOTE = "This looks like a bug in mfseg, and not a mistake of yours. Please report it with the traceback above."


def print_traceback_if_asked(error: BaseException) -> None:
    """Call it where an error is about to be reduced to its message."""
    if os.environ.get(TRACEBACK_VARIABLE, "0") not in ("", "0"):
        import traceback

        traceback.print_exception(error)


def print_refusal(error: BaseException) -> None:
    print_traceback_if_asked(error)
    print(f"mfseg: {root_cause(error)}", file=sys.stderr)


def root_cause(error: BaseException) -> BaseException:
    """What went wrong, from under the RuntimeErrors in which MONAI wraps everything that a config raises."""
    while type(error) is RuntimeError and error.__cause__ is not None:
        error = error.__cause__
    return error
