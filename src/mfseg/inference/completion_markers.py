"""Proof that an input's results are finished and up to date, by which a restarted job skips it."""

import hashlib
import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mfseg.storage.files import file_digest, write_text
from mfseg.writing.jobs import Job
from mfseg.writing.results import Outcome, ResultWriter

COMPLETION_MARKERS = ".mfseg-receipts"
TABLE_ENTRIES = ("warnings", "frames", "lesions", "coco")
# An NRRD or MetaImage header that keeps its pixels in other files.
DETACHED = re.compile(rb"^(data ?file:|ElementDataFile *= *+(?!LOCAL))", re.MULTILINE | re.IGNORECASE)


@dataclass(frozen=True)
class CompletionMarkers:
    """One small file for each finished input. `settings` holds all else that its results depend on.

    Files are known by their content: times do not survive copying, and some cluster file systems count whole seconds.
    """

    writer: ResultWriter
    settings: Mapping[str, Any]

    def stamp(self, job: Job) -> str | None:
        """Take it before the input is read, so that a change made meanwhile is noticed next time."""
        if not job.source.is_file():
            return None  # Opening a pipe would wait for ever.
        with job.source.open("rb") as file:
            is_detached = DETACHED.search(file.read(1 << 16))
        content = os.urandom(16).hex() if is_detached else file_digest(job.source)
        return _digest(repr((self.settings, self.writer.outputs, job.file, content)))

    def earlier_outcome(self, job: Job, stamp: str | None) -> Outcome | None:
        """The earlier outcome, if it stands. If not, its files are removed, but for any that has since been changed."""
        try:
            marker = json.loads(self._path(job).read_bytes())
            outcome = Outcome(job, was_skipped=True, **{name: marker[name] for name in TABLE_ENTRIES})
            stamped, digests, now = marker["stamp"], dict(marker["files"]), self._digests(outcome)
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return None
        if stamped == stamp and digests.items() <= now.items():
            return outcome
        for file, _ in digests.items() & now.items():
            (self.writer.out / file).unlink()
        self._path(job).unlink()
        return None

    def mark_finished(self, outcome: Outcome, stamp: str) -> None:
        entries = {name: getattr(outcome, name) for name in TABLE_ENTRIES}
        files = self._digests(outcome)
        write_text(self._path(outcome.job), json.dumps({"stamp": stamp, "files": files, **entries}))

    def _digests(self, outcome: Outcome) -> dict[str, str]:
        out = self.writer.out
        files = outcome.job.possible_results(out, outcome.frames)
        return {file.relative_to(out).as_posix(): file_digest(file) for file in files if file.is_file()}

    def _path(self, job: Job) -> Path:
        return self.writer.out / COMPLETION_MARKERS / f"{_digest(ascii(job.name))}.json"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()
