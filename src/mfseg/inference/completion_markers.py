"""Proof that an input's results are finished and up to date, by which a restarted job skips it."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mfseg.storage.files import file_digest, write_text
from mfseg.storage.results_records import text_digest
from mfseg.writing.drafts import Drafts
from mfseg.writing.jobs import Job
from mfseg.writing.results import Outcome, ResultWriter

COMPLETION_MARKERS = ".mfseg-receipts"
TABLE_ENTRIES = ("warnings", "frames", "lesions", "coco")


@dataclass(frozen=True)
class CompletionMarkers:
    """One small file for each finished input. `settings` holds all else that its results depend on.

    Files are known by their content: times do not survive copying, and some cluster file systems count whole seconds.
    """

    writer: ResultWriter
    settings: Mapping[str, Any]

    def earlier_outcome(self, drafts: Drafts) -> Outcome | None:
        """The outcome of an earlier run, if the input, the settings and the result files are all as they were then."""
        job = drafts.job
        try:
            marker = json.loads(self._path(job).read_bytes())
            if drafts.content and marker["stamp"] == self._stamp(drafts) and marker["files"] == self._digests(job):
                return Outcome(job, was_skipped=True, **{name: marker[name] for name in TABLE_ENTRIES})
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            pass  # A missing or damaged marker only means that the input is done again.
        return None

    def mark_finished(self, outcome: Outcome, drafts: Drafts) -> None:
        entries = {name: getattr(outcome, name) for name in TABLE_ENTRIES}
        marker = {"stamp": self._stamp(drafts), "files": self._digests(outcome.job), **entries}
        write_text(self._path(outcome.job), json.dumps(marker))

    def _stamp(self, drafts: Drafts) -> str:
        outputs = self.writer.requested, self.writer.outputs_for(drafts)
        return text_digest(repr((self.settings, outputs, drafts.job.file, drafts.content)))

    def _digests(self, job: Job) -> dict[str, str]:
        return {file: file_digest(self.writer.out / file) for file in job.files_in(self.writer.out)}

    def _path(self, job: Job) -> Path:
        return self.writer.out / COMPLETION_MARKERS / f"{text_digest(job.name)}.json"
