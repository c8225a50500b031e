"""MP4, AVI and the clips inside DICOM, through OpenCV's FFmpeg."""

import os
import struct
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np

from mfseg.errors import InputError
from mfseg.reading.scan import MAX_FRAMES, Scan

# FFmpeg's own complaints name no file; ours do.
os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")


class Clip:
    """RGB frames by number. Going back decodes from the start again, since seeking in video is not exact."""

    def __init__(self, open_stream: Callable[[], BinaryIO]) -> None:
        self._open_stream = open_stream
        self._stream: BinaryIO | None = None
        self._capture: cv2.VideoCapture | None = None
        self._next = 0

    def __del__(self) -> None:
        self.close()

    def close(self) -> None:
        self._capture = None
        if self._stream is not None:
            self._stream.close()

    def restart(self) -> cv2.VideoCapture:
        self.close()
        # A stream, because FFmpeg would take a name such as "rtp:1.avi" or "%d.avi" for an address or a pattern.
        self._stream, self._next = self._open_stream(), 0
        capture = cv2.VideoCapture(self._stream, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])  # type: ignore[call-overload]
        if not capture.isOpened():
            raise ValueError("the video is damaged, or in an encoding that FFmpeg does not read")
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)
        self._capture = capture
        return capture

    def frame(self, index: int) -> np.ndarray:
        capture = self.restart() if self._capture is None or index < self._next else self._capture
        while self._next <= index:
            if not capture.grab():
                raise ValueError(f"the video ends after {self._next} frames")
            self._next += 1
        return cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB)


class VideoScan(Scan):
    def __init__(self, path: Path) -> None:
        if _stated_size(path) > path.stat().st_size:
            raise InputError(path, "the video is cut short")
        self._clip = Clip(lambda: path.open("rb"))
        capture = self._clip.restart()
        shape = int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT)), int(capture.get(cv2.CAP_PROP_FRAME_WIDTH))
        super().__init__(path, max(1, int(capture.get(cv2.CAP_PROP_FRAME_COUNT))), shape)
        # The header's count is only good for the limit: trimmed clips and those with dropped frames hold fewer.
        frame_count = 0
        while frame_count <= MAX_FRAMES and capture.grab():
            frame_count += 1
        super().__init__(path, frame_count, shape)
        self.frames_per_second = capture.get(cv2.CAP_PROP_FPS)
        self._clip.close()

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
