"""Scored cases, and the folder that keeps them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from mfseg.errors import InputError
from mfseg.metrics import Score
from mfseg.outlines import Outlines
from mfseg.reading import read
from mfseg.storage.files import write_csv, write_json, write_text
from mfseg.storage.models import FORMAT_VERSION, check_version
from mfseg.storage.runs import Origin

SUMMARY_FILE, TABLE_FILE, CASES_FILE, REPORT_FILE = "summary.json", "cases.csv", "cases.json", "report.html"
CLASS_TABLE_FILE = "cases_by_class.csv"
COMPARED_KEYS = {"accurate", "class_names", "images_without_prediction", "tolerance"}
# A tracing is only shown, so it is coarse, and capped so that a mask of pure noise does not make a huge one.
TRACING_STEPS, MOST_TRACED_POINTS = 600, 8000

Tracing = dict[str, str]
"""For each class's number, its borders as an SVG path through pixel centres."""


@dataclass(frozen=True)
class ScoredCase:
    """One case's scores, with what it takes to show the case again.

    `file` is the image's path from `Scores.data`. The hashes are of its pixels, and of what was drawn on them.
    `site` is None if the data has only one.
    """

    name: str
    group: str
    score: Score
    size: str | None
    seen: bool
    file: str
    frame: int
    shape: Sequence[int]
    image_hash: str
    truth_hash: str
    truth: Tracing
    predicted: Tracing
    site: str | None = None

    def picture(self, data: Path) -> np.ndarray | None:
        """Read the case's picture from `data`. Return None if the file has gone or changed since it was scored."""
        try:
            frame = read(data / self.file)[self.frame]
        except (InputError, IndexError):
            return None
        return frame if hash_image(frame) == self.image_hash else None

    def row(self) -> dict[str, Any]:
        facts = {"lesion_size": self.size, "group": self.group, "seen_in_training": self.seen}
        return {"image": self.name, **score_columns(self.score), **facts} | ({"site": self.site} if self.site else {})


@dataclass(frozen=True)
class Scores:
    """One evaluation. `data` is the data folder or, for several, the nearest folder that holds them all."""

    summary: dict[str, Any]
    cases: Sequence[ScoredCase]
    data: Path

    def write(self, out: Path) -> None:
        rows = [case.row() for case in self.cases]
        write_csv(out / TABLE_FILE, list(rows[0]), rows)
        cases = [vars(case) | {"score": vars(case.score)} for case in self.cases]
        content = {"format_version": FORMAT_VERSION, "data": str(self.data), "cases": cases}
        write_text(out / CASES_FILE, json.dumps(content, separators=(",", ":"), allow_nan=False))
        write_json(out / SUMMARY_FILE, self.summary)

    @classmethod
    def read(cls, folder: Path) -> "Scores":
        try:
            summary, content = (json.loads((folder / name).read_bytes()) for name in (SUMMARY_FILE, CASES_FILE))
            check_version(content["format_version"], folder)
            cases = [ScoredCase(**case | {"score": Score(**case["score"])}) for case in content["cases"]]
            if len(cases) != summary["images"] or not summary.keys() >= COMPARED_KEYS:
                raise ValueError("the summary is not of these cases")
            Origin(**summary["model"])
            return cls(summary, cases, Path(content["data"]))
        except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
            cause = f"its {SUMMARY_FILE} or {CASES_FILE} is missing or damaged; run `mfseg evaluate` again"
            raise InputError(folder, cause) from error


def score_columns(score: Score) -> dict[str, Any]:
    return {"dice": score.dice, "iou": score.iou, **vars(score)}


def hash_image(image: np.ndarray) -> str:
    return hashlib.sha256(np.ascontiguousarray(image).data).hexdigest()[:16]


def hash_truth(truth: Outlines) -> str:
    """Hash the drawn lesions, and any ignored pixels, in a way that does not depend on their order."""
    lesions = sorted(
        repr(tuple(map(int, (one.label, one.top, one.left, *one.pixels.shape)))).encode()
        + np.packbits(one.pixels).tobytes()
        for one in [*truth.lesions, *([replace(truth.ignored, label=0)] if truth.ignored else [])]
    )
    return hashlib.sha256(b"".join(lesions)).hexdigest()[:16]


def trace(outlines: Outlines) -> Tracing:
    paths: Tracing = {}
    room = MOST_TRACED_POINTS
    for lesion in sorted(outlines.lesions, key=lambda lesion: -lesion.pixels.size):
        pixels, corner = lesion.pixels.view(np.uint8), (lesion.left, lesion.top)
        for border in cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=corner)[0]:
            points = cv2.approxPolyDP(border, max(outlines.shape) / TRACING_STEPS, closed=True)[:room]
            label, room = str(lesion.label), room - len(points)
            paths[label] = paths.get(label, "") + f"M{' '.join(map(str, points.ravel().tolist()))}z"
            if not room:
                return paths
    return paths
