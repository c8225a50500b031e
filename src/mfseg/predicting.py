"""Running a model over users' files."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mfseg.errors import InputError
from mfseg.reading import find_images, read
from mfseg.writing import write_picture


@dataclass(frozen=True)
class Job:
    source: Path
    name: str


def plan(paths: Sequence[str | Path], out: str | Path) -> list[Job]:
    jobs = []
    for path in map(Path, paths):
        root, sources = (path, find_images(path)) if path.is_dir() else (path.parent, [path])
        jobs += [Job(source, source.relative_to(root).with_suffix("").as_posix()) for source in sources]
    return jobs


def write_mask(
    job: Job, frame_index: int, frame_count: int, class_map: np.ndarray, class_count: int, out: str | Path
) -> None:
    name = job.name if frame_count == 1 else f"{job.name}/{frame_index:05d}"
    write_picture(Path(out, "masks", f"{name}.png"), class_map * np.uint8(255 // class_count))


def predict(jobs: Sequence[Job], segment: Any, out: str | Path) -> list[InputError]:
    failures = []
    for job in jobs:
        try:
            scan = read(job.source)
            for index, frame in enumerate(scan):
                write_mask(job, index, len(scan), segment(frame).mask, len(segment.class_names), out)
        except InputError as error:
            failures.append(error)
    return failures
