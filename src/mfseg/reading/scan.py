"""What the readers of all formats share: indexing, limits, and errors that name the file."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

import numpy as np

from mfseg.errors import InputError, Unwritable, print_traceback_if_asked
from mfseg.reading.frame import Frame, Region, Spacing, common_spacing

MAX_PIXELS = 80_000_000
MAX_FRAMES = 100_000
MAX_BYTES_AT_ONCE = 1 << 30
TOO_MANY_PIXELS = f"is over the limit of {MAX_PIXELS:,} pixels a frame"


class NotAnImage(InputError):
    """A sound file that holds no picture, such as a DICOM report."""


class Scan(ABC):
    """The frames of one file, each decoded when it is asked for. Use a scan from one thread at a time."""

    is_read_whole = False
    orientation = 1
    """The EXIF orientation that has been applied."""
    affine: np.ndarray | None = None
    """(column, row, frame) to RAS millimetres, where the file places itself in space."""
    patient_id: str | None = None
    modality: str | None = None
    frames_per_second: float | None = None

    def __init__(self, path: Path, frame_count: int, shape: tuple[int, int]) -> None:
        height, width = shape
        if min(frame_count, height, width) < 1:
            raise InputError(path, f"holds no pixels ({frame_count} frames of {width} x {height})")
        if height * width > MAX_PIXELS:
            raise InputError(path, f"{width} x {height} {TOO_MANY_PIXELS}")
        check_frame_count(path, frame_count)
        self.path = path
        self.shape = shape
        self.regions: tuple[Region, ...] = ()
        self.warnings: list[str] = []
        self._frame_count = frame_count
        self._first: Frame | None = None

    @property
    def spacing_mm(self) -> Spacing | None:
        """(row, column), or None where the file has no single true scale."""
        return common_spacing(region.spacing_mm for region in self.regions if region.tissue)

    def __len__(self) -> int:
        return self._frame_count

    def __getitem__(self, index: int) -> Frame:
        if not -len(self) <= index < len(self):
            raise IndexError(f"{self.path} has no frame {index}: it has {len(self)}")
        index %= len(self)
        if index == 0 and self._first is not None:
            # Handed over, not shared: the caller may draw on it.
            first, self._first = self._first, None
            return first
        with self._naming_faults(index):
            return Frame.of(self._of_stated_size(self._displayed(index)), self.regions)

    def __iter__(self) -> Iterator[Frame]:
        return (self[index] for index in range(len(self)))

    def __repr__(self) -> str:
        return f"<Scan {self.path}: {len(self)} x {self.shape[0]} x {self.shape[1]}, spacing_mm={self.spacing_mm}>"

    def stored(self, index: int) -> np.ndarray:
        """H x W x C values as the file holds them, turned as the displayed frame is."""
        with self._naming_faults(index):
            return self._of_stated_size(np.atleast_3d(self._stored(index)))

    def decode_first_frame(self) -> None:
        """Raise now if the first frame is damaged. It is kept for the first caller, so it is decoded only once."""
        self._first = self[0]

    def _naming_faults(self, index: int) -> AbstractContextManager[None]:
        return naming_faults(self.path, f"frame {index} cannot be decoded" if index else "cannot be decoded")

    def _of_stated_size(self, pixels: np.ndarray) -> np.ndarray:
        if pixels.shape[:2] != self.shape:
            raise ValueError(f"its pixels have the shape {pixels.shape[:2]}, but its header says {self.shape}")
        return pixels

    @abstractmethod
    def _stored(self, index: int) -> np.ndarray:
        """H x W or H x W x C."""

    @abstractmethod
    def _displayed(self, index: int) -> np.ndarray:
        """H x W x 3 uint8 RGB."""


def check_frame_count(path: Path, frame_count: int) -> None:
    if frame_count > MAX_FRAMES:
        raise InputError(path, f"{frame_count:,} frames is over the limit of {MAX_FRAMES:,}")


def check_size_at_once(path: Path, byte_count: int) -> None:
    """Refuse data that is too large to hold in memory, and cannot be read a frame at a time."""
    if byte_count > MAX_BYTES_AT_ONCE:
        raise InputError(path, f"unpacks to over the limit of {MAX_BYTES_AT_ONCE >> 20:,} MB held at once")


@contextmanager
def naming_faults(path: Path, verdict: str) -> Iterator[None]:
    """Turn any exception into an `InputError` that names the file.

    Use it only round a library that is given a file's contents, as those raise every kind of exception on damaged
    bytes. Round our own code it would hide bugs.
    """
    try:
        yield
    except (InputError, Unwritable):
        raise
    except Exception as error:
        print_traceback_if_asked(error)
        if isinstance(error, OSError) and error.filename == str(path) and error.strerror:
            raise InputError(path, error.strerror.lower()) from error
        detail = " ".join(str(error).split())[:300] or type(error).__name__
        raise InputError(path, f"{verdict}: {detail}") from error
