"""Running a model over users' files: several files at once, each a frame at a time."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mfseg import __version__
from mfseg.errors import InputError
from mfseg.inference.planning import plan
from mfseg.reading import Frame, Scan, open_scan
from mfseg.reading.frame import Spacing
from mfseg.reading.scan import MAX_PIXELS, naming_faults
from mfseg.storage.output_lock import locked_output
from mfseg.writing.jobs import Job
from mfseg.writing.results import Outcome, Outputs, ResultWriter

if TYPE_CHECKING:
    from mfseg.inference.completion_markers import CompletionMarkers
    from mfseg.inference.segmenter import Segmenter
    from mfseg.measuring.result import Result

__all__ = ["Job", "Outcome", "Outputs", "plan", "predict"]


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
    """Write the results of `jobs` and return the failures. `report` hears of each job, in order.

    With `resume_as`, which must tell `segment` from any other model, jobs that such a run has finished are skipped.
    """
    writer = ResultWriter(Path(out), outputs or Outputs(), segment.class_names)
    run = _Run(segment, writer, spacing_mm)
    attempt: Callable[[Job], Outcome] = run.attempt
    if resume_as is not None:
        from mfseg.inference.completion_markers import CompletionMarkers

        attempt = partial(
            run.resume, CompletionMarkers(writer, {**resume_as, "spacing_mm": spacing_mm, "mfseg": __version__})
        )
    with locked_output(writer.out, (job.name for job in jobs), deep=True), ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(attempt, job) for job in jobs]
        try:
            for future in futures:
                report(future.result())
        finally:
            # After Ctrl-C too, the tables say what is on disk.
            run.stopping.set()
            pool.shutdown(cancel_futures=True)
            outcomes = [future.result() for future in futures if not future.cancelled()]
            writer.write_tables(outcomes)
    return [outcome.error for outcome in outcomes if outcome.error and outcome.status == "failed"]


class _Run:
    def __init__(self, segment: "Segmenter", writer: ResultWriter, spacing_mm: Spacing | None) -> None:
        self.segment, self.writer, self.spacing_mm = segment, writer, spacing_mm
        self.stopping = threading.Event()
        self._room = threading.Condition()
        self._free_pixels = MAX_PIXELS

    def attempt(self, job: Job) -> Outcome:
        outcome = Outcome(job)
        try:
            scan = open_scan(job.source)
            outcome.warnings = scan.warnings
            if caution := self.segment.caution(scan):
                outcome.warnings.append(caution)
            with self._room_for(scan), naming_faults(job.source, "not all of its results could be made"):
                self.writer.write(outcome, scan, self._results(scan))
        except InputError as error:
            outcome.error = error.bare()
        return outcome

    def resume(self, markers: "CompletionMarkers", job: Job) -> Outcome:
        stamp = None
        with suppress(OSError):  # Reading the input will say what is wrong with it.
            stamp = markers.stamp(job)
        try:
            with naming_faults(job.source, "its completion marker cannot be used"):
                if earlier := markers.earlier_outcome(job, stamp):
                    return earlier
                outcome = self.attempt(job)
                if stamp and not outcome.error:
                    markers.mark_finished(outcome, stamp)
                return outcome
        except InputError as error:
            return Outcome(job, error.bare())

    def _results(self, scan: Scan) -> Iterator[tuple[Frame, "Result"]]:
        for index, frame in enumerate(scan):
            if index and self.stopping.is_set():
                raise InputError(scan.path, "was interrupted")
            yield frame, self.segment(frame, spacing_mm=self.spacing_mm)

    @contextmanager
    def _room_for(self, scan: Scan) -> Iterator[None]:
        """Large files take turns, so that many threads need no more memory than the largest picture allowed."""
        holds_all_frames = scan.is_read_whole or self.writer.outputs.hold_all_frames
        pixels = min(MAX_PIXELS, scan.shape[0] * scan.shape[1] * (len(scan) if holds_all_frames else 1))
        with self._room:
            self._room.wait_for(lambda: self._free_pixels >= pixels)
            self._free_pixels -= pixels
        try:
            yield
        finally:
            with self._room:
                self._free_pixels += pixels
                self._room.notify_all()
