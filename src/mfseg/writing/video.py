"""A loop's overlays as an MP4 file."""

import errno
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mfseg.errors import Unwritable
from mfseg.storage.files import replacing

DEFAULT_FRAMES_PER_SECOND = 10
LONGEST_SIDE = 4096
EMPTY_BOX = b"\0\0\0\x08free"  # MP4's padding, which players skip


@contextmanager
def video_writer(
    path: Path, shape: tuple[int, int], frames_per_second: float | None
) -> Iterator[Callable[[np.ndarray], None]]:
    """Give a function that adds one RGB frame. MPEG-4 part 2, as OpenCV's wheels have no H.264 encoder."""
    rate = round(frames_per_second, 1) if frames_per_second and 1 <= frames_per_second <= 1000 else None
    scale = min(1, LONGEST_SIDE / max(shape))
    height, width = (max(1, round(side * scale)) for side in shape)
    count = 0

    def add(pixels: np.ndarray) -> None:
        nonlocal count
        if scale < 1:
            pixels = cv2.resize(pixels, (width, height), interpolation=cv2.INTER_AREA)
        # The encoder would cut off an odd row or column.
        even = cv2.copyMakeBorder(pixels, 0, height % 2, 0, width % 2, cv2.BORDER_REPLICATE)
        writer.write(cv2.cvtColor(even, cv2.COLOR_RGB2BGR))
        count += 1

    with replacing(path) as draft:
        # Absolute, or FFmpeg takes a folder such as "tcp:1" for an address. As bytes, since OpenCV crashes on a
        # name that is not valid text.
        name: Any = os.fsencode(draft.absolute())
        size = (width + width % 2, height + height % 2)
        codec = cv2.VideoWriter.fourcc(*"mp4v")
        writer = cv2.VideoWriter(name, cv2.CAP_FFMPEG, codec, rate or DEFAULT_FRAMES_PER_SECOND, size)
        try:
            yield add
        finally:
            writer.release()
        # OpenCV raises nothing on a full disk, and a file that lacks only its last bytes still counts its frames.
        with draft.open("ab") as file:
            file.write(EMPTY_BOX)
        if cv2.VideoCapture(name, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]).get(cv2.CAP_PROP_FRAME_COUNT) != count:
            raise Unwritable(errno.EIO, "the video is incomplete; is the disk full?", str(path))
