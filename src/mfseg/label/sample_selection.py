"""Which image to label next."""

import logging
import random
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mfseg.data import Case
from mfseg.data.splitting.duplicates import find_copies
from mfseg.data.splitting.groups import joined
from mfseg.data.thumbnails import thumbnail
from mfseg.errors import InputError
from mfseg.geometry import fit
from mfseg.inference.segmenter import Segmenter
from mfseg.label.studies import Studies
from mfseg.reading import Frame, open_scan

logger = logging.getLogger(__name__)

SECONDS_TO_JUDGE = 5.0
CANDIDATES_AT_ONCE = 32


def doubt(segmenter: Segmenter, frame: np.ndarray) -> float:
    """From 0 to 1: how much the outline changes when the picture is mirrored, as 1 less the Dice of the two."""
    pixels, _ = fit(frame, segmenter.record.size)
    # A lesion that only just misses the threshold is doubtful too.
    lenient = Segmenter(segmenter.runtime, replace(segmenter.record, threshold=segmenter.record.threshold / 2))
    plain, mirrored = lenient(pixels).mask, lenient(pixels[:, ::-1]).mask[:, ::-1]
    marked = np.count_nonzero(plain) + np.count_nonzero(mirrored)
    return float(1 - 2 * np.count_nonzero((plain == mirrored) & (plain > 0)) / marked) if marked else 0.0


class Chooser:
    """Offers no copy of a labelled image, and repeats an offer only once all the others have been made."""

    def __init__(self, studies: Studies, seed: int | None = None, seconds: float = SECONDS_TO_JUDGE) -> None:
        self.studies, self.seconds = studies, seconds
        self._random = random.Random(seed)
        self._offered: dict[str, float] = {}
        self._thumbnails: dict[Path, list[np.ndarray]] = {}
        self._judge: Segmenter | None = None
        self.doubts: dict[str, float] = {}

    def offers(self, segmenter: Segmenter | None) -> Iterator[str]:
        """Yield image ids, first those that `segmenter` is least sure of. Without a segmenter, the order is random."""
        self.studies.refresh()
        finished = self.studies.finished()
        waiting = [image_id for image_id in self.studies.images() if image_id not in finished]
        self._random.shuffle(waiting)
        if segmenter:
            self._judge_some(segmenter, waiting)
            waiting.sort(key=lambda image_id: -self.doubts.get(image_id, 0))
        waiting.sort(key=lambda image_id: self._offered.get(image_id, 0))
        for start in range(0, len(waiting), CANDIDATES_AT_ONCE):
            for image_id in self._fresh(waiting[start : start + CANDIDATES_AT_ONCE], list(finished)):
                self._offered[image_id] = time.monotonic()
                yield image_id

    def _judge_some(self, segmenter: Segmenter, waiting: Sequence[str]) -> None:
        """In a large folder, each request judges some more of the images, so that none takes long."""
        if segmenter is not self._judge:
            self._judge, self.doubts = segmenter, {}
        deadline, images = time.monotonic() + self.seconds, self.studies.images()
        for image_id in waiting:
            if image_id not in self.doubts and time.monotonic() < deadline:
                frames = _some_frames(images[image_id])
                self.doubts[image_id] = max((doubt(segmenter, frame) for frame in frames), default=0)

    def _fresh(self, candidates: Sequence[str], finished: Sequence[str]) -> list[str]:
        """The candidates that can be read, and are no copy of a finished image."""
        images, cases, thumbnails = self.studies.images(), [], []
        for image_id in (*finished, *candidates):
            path = images[image_id]
            if not self._thumbnails.get(path):
                self._thumbnails[path] = [thumbnail(frame) for frame in _some_frames(path)]
            cases += [Case(image_id, path, number) for number in range(len(self._thumbnails[path]))]
            thumbnails += self._thumbnails[path]
        pairs = find_copies(thumbnails, [case.image for case in cases]) if cases else []
        groups = [{case.name for case in group} for group in joined(cases, ([cases[a], cases[b]] for a, b in pairs))]
        labelled = set(finished)
        copies = {image_id for group in groups if group & labelled for image_id in group}
        return [image_id for image_id in candidates if self._thumbnails[images[image_id]] and image_id not in copies]


def _some_frames(path: Path) -> list[Frame]:
    """A file's first, middle and last frames, or none if it cannot be read."""
    try:
        scan = open_scan(path)
        return [scan[index] for index in sorted({0, len(scan) // 2, len(scan) - 1})]
    except InputError as error:
        logger.warning("%s", error)
        return []
