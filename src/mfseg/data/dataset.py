"""Labelled frames and how to load them."""

import hashlib
import os
import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mfseg.data.masks.legend import Legend
from mfseg.data.masks.values import Layer
from mfseg.data.problems import Problem
from mfseg.data.survey import Canvas
from mfseg.outlines import Outlines
from mfseg.reading import Frame, Scan, read
from mfseg.reading.threads import in_threads
from mfseg.storage.files import file_digest

_open_loop = threading.local()


@dataclass(frozen=True)
class Case:
    """One labelled frame. `name` is the image's path in the data folder, with `#frame` (from 0) for a loop."""

    name: str
    image: Path
    frame: int = 0


@dataclass(frozen=True, slots=True)
class Record:
    """What was learnt about a case while checking it. `group` and `part` are what the layout says."""

    canvas: Canvas
    layers: list[Layer]
    thumbnail: np.ndarray
    patient: str | None
    group: str | None
    part: str | None


@dataclass(frozen=True, eq=False)
class Dataset:
    """The usable cases of a data folder. `images` is all its image files, and `pairs` counts those with a mask."""

    root: Path
    layout: str
    images: list[Path] = field(repr=False)
    pairs: int
    legend: Legend
    cases: list[Case] = field(repr=False)
    records: dict[Case, Record] = field(repr=False)
    problems: list[Problem] = field(repr=False)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names of the classes, starting with class 1."""
        return self.legend.class_names

    def load(self, case: Case) -> tuple[Frame, Outlines]:
        return self.frame(case), self.outlines(case)

    def frame(self, case: Case) -> Frame:
        return self._scan(case)[case.frame]

    def outlines(self, case: Case) -> Outlines:
        """The drawn lesions at the image's size. This reads no file."""
        record = self.records[case]
        return self.legend.outlines(record.layers, record.canvas.shape)

    def has_lesion(self, case: Case) -> bool:
        if self.legend.labels or self.legend.ignored:
            return bool(self.outlines(case).lesions)
        return any(layer.regions for layer in self.records[case].layers)

    def fingerprint(self, cases: Iterable[Case]) -> str:
        """A hash of the image files and what is drawn on them, whatever their names, place and order."""
        cases = list(cases)
        images = list({case.image for case in cases})
        image_digests = dict(zip(images, in_threads(file_digest, images), strict=True))
        digests = []
        for case in cases:
            digest = hashlib.sha256(bytes.fromhex(image_digests[case.image]) + str(case.frame).encode())
            outlines = self.outlines(case)
            # No lesion has the label 0, so ignored pixels cannot hash as a lesion does.
            for lesion in [*outlines.lesions, *([replace(outlines.ignored, label=0)] if outlines.ignored else [])]:
                digest.update(repr((lesion.label, lesion.top, lesion.left, lesion.pixels.shape)).encode())
                digest.update(np.packbits(lesion.pixels).tobytes())
            digests.append(digest.digest())
        return hashlib.sha256(b"".join(sorted(digests))).hexdigest()

    def _scan(self, case: Case) -> Scan:
        """Open the case's image. Each thread keeps its last loop open, since opening one can be slow."""
        if self.records[case].canvas.frame_count == 1:
            return read(case.image)
        stamp = case.image, case.image.stat().st_mtime_ns, os.getpid()
        if getattr(_open_loop, "stamp", None) != stamp:
            _open_loop.scan, _open_loop.stamp = read(case.image), stamp
        return _open_loop.scan
