"""Labelled frames and how to load them."""

import hashlib
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mfseg.data.problems import Problem
from mfseg.outlines import Outlines, pieces
from mfseg.reading import Frame, read, read_stored


@dataclass(frozen=True)
class Case:
    """One labelled frame."""

    name: str
    image: Path
    frame: int = 0


@dataclass(frozen=True)
class Dataset:
    root: Path
    cases: list[Case]
    class_names: tuple[str, ...]
    problems: list[Problem]
    masks: dict[Path, list[Path]]

    def load(self, case: Case) -> tuple[Frame, Outlines]:
        frame = read(case.image)[case.frame]
        lesions = []
        for path in self.masks[case.image]:
            values = read_stored(path)[0][..., :3].max(axis=-1).astype(np.int64)
            lesions += list(pieces(values > values.max() // 2))
        return frame, Outlines((frame.shape[0], frame.shape[1]), lesions)

    def fingerprint(self, cases: Iterable[Case]) -> str:
        digest = hashlib.sha256()
        for case in cases:
            for path in (case.image, *self.masks[case.image]):
                digest.update(path.read_bytes())
        return digest.hexdigest()
