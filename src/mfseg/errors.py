"""Errors whose message is fit to show a user as it stands."""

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
        """A copy to keep: this one's traceback holds on to whatever was being read."""
        return type(self)(self.path, self.cause)


class Unwritable(OSError):
    """The disk is full, or the folder is read-only."""

    def __str__(self) -> str:
        return f"{self.filename}: it cannot be written ({str(self.strerror).lower()})"


# Shown as one line, with no traceback. MONAI and the networks refuse a setting's value with a ValueError.
REFUSALS = (MfsegError, OSError, ValueError)


def root_cause(error: BaseException) -> BaseException:
    """What went wrong, from under the RuntimeErrors in which MONAI wraps everything that a config raises."""
    while type(error) is RuntimeError and error.__cause__ is not None:
        error = error.__cause__
    return error
