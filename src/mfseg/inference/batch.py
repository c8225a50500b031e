"""The one prediction loop over users' files, which `mfseg predict` and the bundles' inference configs both run."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mfseg import __version__
from mfseg.errors import InputError, print_traceback_if_asked
from mfseg.inference.planning import plan
from mfseg.measuring.result import Result
from mfseg.outlines import Outlines
from mfseg.reading import Frame, open_scan
from mfseg.reading.frame import Spacing
from mfseg.reading.scan import MAX_PIXELS
from mfseg.storage.models import ModelRecord
from mfseg.storage.output_lock import locked_output
from mfseg.writing.drafts import Drafts
from mfseg.writing.jobs import Job
from mfseg.writing.results import Outcome, Outputs, ResultWriter

if TYPE_CHECKING:
    from mfseg.inference.completion_markers import CompletionMarkers
    from mfseg.inference.segmenter import Segmenter

__all__ = ["Batch", "Job", "Outcome", "Outputs", "plan", "predict"]

FRAMES_CHECKED_FOR_CAUTION = 5


def predict(
    jobs: Sequence[Job],
    segment: "Segmenter",
    out: str | Path,
    outputs: Outputs | None = None,
    *,
    threads: int = 1,
    spacing_mm: Spacing | None = None,
    report: Callable[[Outcome], None] = lambda outcome: None,
    resume_as: Mapping[str, Any] | None = None,
) -> list[InputError]:
    """Write the results of `jobs`, several at once, and return the failures. `report` hears of each job, in order.

    With `resume_as`, which must tell `segment` from any other model, jobs that such a run has finished are skipped.
    """
    batch = Batch(jobs, Path(out), segment.record, outputs, spacing_mm, resume_as)

    def finish(job: Job) -> Outcome:
        for _ in batch.frames(job, segment.outlines):
            pass
        return batch.outcomes[job]

    with batch.running(), ThreadPoolExecutor(threads) as pool:
        try:
            for outcome in pool.map(finish, jobs):
                report(outcome)
        finally:
            batch.stopping.set()
            pool.shutdown(cancel_futures=True)
    return batch.failures


class Batch:
    """The prediction of `jobs` into `out`. Inside `running()`, exhaust `frames` for each job, on any threads."""

    def __init__(
        self,
        jobs: Sequence[Job],
        out: Path,
        record: ModelRecord,
        outputs: Outputs | None = None,
        spacing_mm: Spacing | None = None,
        resume_as: Mapping[str, Any] | None = None,
    ) -> None:
        self.jobs, self.record, self.spacing_mm = jobs, record, spacing_mm
        self.outcomes: dict[Job, Outcome] = {}
        self.stopping = threading.Event()
        self._writer = ResultWriter(out, outputs or Outputs(), record.class_names)
        self._started: set[Job] = set()
        self._room = threading.Condition()
        self._free_pixels = MAX_PIXELS
        self._markers: CompletionMarkers | None = None
        if resume_as is not None:
            from mfseg.inference import completion_markers

            settings = {**resume_as, "spacing_mm": spacing_mm, "mfseg": __version__}
            self._markers = completion_markers.CompletionMarkers(self._writer, settings)

    @property
    def failures(self) -> list[InputError]:
        return [outcome.error for outcome in self._finished() if outcome.error and outcome.status == "failed"]

    @contextmanager
    def running(self) -> Iterator[None]:
        """Keep other processes off these results. At the end, even after Ctrl-C, bring the tables up to date."""
        with locked_output(self._writer.out, (job.name for job in self.jobs), deep=True):
            try:
                yield
            finally:
                self._writer.write_tables(self._finished(), [job for job in self.jobs if job not in self._started])

    def frames(self, job: Job, outline: Callable[[Frame], Outlines]) -> Iterator[Frame]:
        """Yield each of the job's frames, and then ask `outline` for its lesions. At the end the job has an outcome.

        A caller that runs the network itself does so between the two. A file that cannot be read or written fails
        alone; any other exception ends the run.
        """
        self._started.add(job)
        outcome = Outcome(job)
        try:
            drafts = Drafts(self._writer.out, job)
            if self._markers and (earlier := self._markers.earlier_outcome(drafts)):
                outcome = earlier
            else:
                yield from self._predict(outcome, drafts, outline)
        except (OSError, MemoryError) as error:
            print_traceback_if_asked(error)
            cause = "there is not enough memory" if isinstance(error, MemoryError) else error
            outcome.error = InputError(job.source, f"not all of its results could be made: {cause}")
        self.outcomes[job] = outcome

    def _predict(self, outcome: Outcome, drafts: Drafts, outline: Callable[[Frame], Outlines]) -> Iterator[Frame]:
        try:
            scan = open_scan(outcome.job.source)
            outcome.warnings = [*scan.warnings, *filter(None, [self.record.caution(scan.modality)])]
            checked, cautions = _checked_frames(len(scan)), []
            holds_all_frames = scan.is_read_whole or self._writer.outputs_for(drafts).hold_all_frames
            pixels = scan.shape[0] * scan.shape[1] * (len(scan) if holds_all_frames else 1)
            with self._room_for(pixels), self._writer.writing(outcome, scan, drafts) as add:
                for index, frame in enumerate(scan):
                    if index and self.stopping.is_set():
                        raise InputError(scan.path, "was interrupted")
                    yield frame
                    result = Result(outline(frame), frame, self.spacing_mm, self.record)
                    add(index, frame, result)
                    if index in checked and result.caution:
                        cautions.append(result.caution)
        except InputError as error:
            outcome.error = error.bare()
            with suppress(OSError):
                outcome.lost_results = drafts.remove_if_outdated()
            return
        # One blank frame at the start of a loop is no reason to doubt the rest.
        if 2 * len(cautions) > len(checked):
            outcome.warnings = list(dict.fromkeys([*outcome.warnings, *cautions]))
        if self._markers and not outcome.error:
            self._markers.mark_finished(outcome, drafts)

    def _finished(self) -> list[Outcome]:
        return [self.outcomes[job] for job in self.jobs if job in self.outcomes]

    @contextmanager
    def _room_for(self, pixels: int) -> Iterator[None]:
        """Large files take turns, so that many threads need no more memory than the largest picture allowed."""
        pixels = min(MAX_PIXELS, pixels)
        with self._room:
            self._room.wait_for(lambda: self._free_pixels >= pixels)
            self._free_pixels -= pixels
        try:
            yield
        finally:
            with self._room:
                self._free_pixels += pixels
                self._room.notify_all()


def _checked_frames(frame_count: int) -> set[int]:
    """The numbers of a few frames that are spread evenly over a file."""
    parts = FRAMES_CHECKED_FOR_CAUTION
    return {frame_count * (2 * part + 1) // (2 * parts) for part in range(parts)}
