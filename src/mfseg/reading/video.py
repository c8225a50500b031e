"""MP4, AVI and the clips inside DICOM, through OpenCV's FFmpeg."""

import io
import struct
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from mfseg.errors import InputError
from mfseg.reading.scan import MAX_FRAMES, Scan

Span = tuple[int, int]
"""Offset and length, in bytes."""


class JoinedSpans(io.BufferedIOBase):
    """Parts of a file, joined as one stream. It raises nothing, because OpenCV crashes if its stream does."""

    def __init__(self, path: Path, spans: Sequence[Span]) -> None:
        self._path, self._spans, self._position = path, spans, 0
        self._size = sum(length for _, length in spans)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        target = offset + (0, self._position, self._size)[whence]
        if not 0 <= target <= self._size:
            return -1
        self._position = target
        return target

    def read(self, size: int | None = -1) -> bytes:
        wanted = self._size if size is None or size < 0 else size
        parts, skip = [], self._position
        with suppress(OSError), self._path.open("rb") as file:
            for offset, length in self._spans:
                if wanted and skip < length:
                    file.seek(offset + skip)
                    parts.append(file.read(min(wanted, length - skip)))
                    wanted -= len(parts[-1])
                skip = max(0, skip - length)
        self._position += sum(map(len, parts))
        return b"".join(parts)


class Clip:
    """RGB frames by number. Going back decodes from the start again, since seeking in video is not exact."""

    def __init__(self, path: Path, spans: Sequence[Span]) -> None:
        # A stream, also because FFmpeg would take a name such as "rtp:1.avi" or "%d.avi" for an address or a pattern.
        self._stream = JoinedSpans(path, spans)
        self._capture: cv2.VideoCapture | None = None
        self._next = 0

    def open(self) -> cv2.VideoCapture:
        """A decoder at the first frame. It replaces any earlier one."""
        self._capture, self._next = None, 0
        self._stream.seek(0)
        capture = cv2.VideoCapture(self._stream, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])  # type: ignore[call-overload]
        if not capture.isOpened():
            raise ValueError("the video is damaged, or in an encoding that FFmpeg does not read")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        return capture

    def frame(self, index: int) -> np.ndarray:
        if self._capture is None or index < self._next:
            self._capture = self.open()
        while self._next <= index:
            if not self._capture.grab():
                raise ValueError(f"the video ends after {self._next} frames")
            self._next += 1
        return cv2.cvtColor(self._capture.retrieve()[1], cv2.COLOR_BGR2RGB)


class VideoScan(Scan):
    def __init__(self, path: Path) -> None:
        size = path.stat().st_size
        if _stated_size(path) > size:
            raise InputError(path, "the video is cut short")
        self._clip = Clip(path, [(0, size)])
        capture = self._clip.open()
        shape = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        stated_count = int(capture.get(cv2.CAP_PROP_FRAME_COUNT))
        super().__init__(path, max(1, stated_count), shape)
        # The header's count is only good for the limit: trimmed clips and those with dropped frames hold fewer.
        frame_count = 0
        while frame_count <= MAX_FRAMES and capture.grab():
            frame_count += 1
        super().__init__(path, frame_count, shape)
        if frame_count < stated_count:
            self.warnings.append(f"only {frame_count} of the {stated_count} frames that its header states can be shown")
        self.frames_per_second = capture.get(cv2.CAP_PROP_FPS)

    def _stored(self, index: int) -> np.ndarray:
        return self._clip.frame(index)

    def _displayed(self, index: int) -> np.ndarray:
        return self._clip.frame(index)


def _stated_size(path: Path) -> int:
    """Where the container says that its frames end. FFmpeg plays half a file without a word."""
    with path.open("rb") as file:
        if (head := file.read(8)).startswith(b"RIFF"):
            return 8 + int.from_bytes(head[4:], "little")
        end = file.seek(0)
        while len(box := file.read(16)) == 16:
            size, kind, long_size = struct.unpack(">I4sQ", box)
            size = long_size if size == 1 else size
            if size < 8 or not kind.isalnum():
                break
            end = file.seek(end + size)
        return end
