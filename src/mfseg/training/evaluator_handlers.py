"""What the evaluate and inference configs put round MONAI's `SupervisedEvaluator`."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ignite.engine import Engine, Events
from torch.utils.data import IterableDataset

from mfseg.errors import SOME_FAILED, InputError
from mfseg.evaluating.evaluation import Evaluation
from mfseg.inference.batch import plan
from mfseg.measuring.result import Result
from mfseg.outlines import Outlines
from mfseg.reading import read
from mfseg.reading.scan import naming_faults
from mfseg.storage.config_values import path_setting
from mfseg.storage.models import ModelRecord
from mfseg.transforms import to_unit
from mfseg.writing.results import Outcome, Outputs, ResultWriter

logger = logging.getLogger(__name__)


def as_batch(item: Mapping[str, Any]) -> dict[str, Any]:
    """A loaded item as a batch of one, with no label."""
    return {key: [value] for key, value in item.items() if key != "label"} | {"image": to_unit(item["image"][None])}


class Frames(IterableDataset):
    """Every frame of every image in a folder or file. One that cannot be read has its error in `outcomes`."""

    def __init__(self, dataset_dir: Any, output_dir: Any, transform: Callable) -> None:
        self.out = path_setting("output_dir", output_dir)
        self.outcomes = [Outcome(job) for job in plan([path_setting("dataset_dir", dataset_dir)], self.out)]
        self.transform = transform

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for outcome in self.outcomes:
            with _noting_errors(outcome):
                scan = read(outcome.job.source)
                for index, frame in enumerate(scan):
                    item = {"image": frame, "picture": frame, "frame": index, "scan": scan, "outcome": outcome}
                    yield self.transform(item)


class PredictionWriter:
    """Writes what `mfseg predict` would, as each file's last frame is done."""

    def __init__(self, frames: Frames, record: ModelRecord) -> None:
        self.outcomes, self.writer = frames.outcomes, ResultWriter(frames.out, Outputs(), record.class_names)
        self.record = record
        self._found: list[Outlines] = []

    def attach(self, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        evaluator.add_event_handler(Events.COMPLETED, self._end)

    def _add(self, evaluator: Any) -> None:
        index, picture, scan, outcome = (
            evaluator.state.batch[key][0] for key in ("frame", "picture", "scan", "outcome")
        )
        self._found[index:] = evaluator.state.output["outlines"]
        if len(self._found) < len(scan):
            return
        outcome.warnings = [*scan.warnings, *filter(None, [self.record.caution(scan.modality)])]
        with _noting_errors(outcome), naming_faults(scan.path, "not all of its results could be made"):
            # A loop is decoded a second time, so that its frames are never all in memory.
            frames = [picture] if len(scan) == 1 else read(scan.path)
            results = ((frame, Result(found, frame, None)) for frame, found in zip(frames, self._found, strict=True))
            self.writer.write(outcome, scan, results)
        for warning in outcome.warnings:
            logger.warning("warning: %s: %s", outcome.job.source, warning)

    def _end(self) -> None:
        self.writer.write_tables(self.outcomes)
        if any(outcome.status == "failed" for outcome in self.outcomes):
            raise SystemExit(SOME_FAILED)


@contextmanager
def _noting_errors(outcome: Outcome) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        outcome.error = error.bare()
        logger.warning("%s: %s", outcome.status, error)


class ScoreWriter:
    """Writes what `mfseg evaluate` would."""

    def __init__(self, evaluation: Evaluation) -> None:
        self.evaluation = evaluation

    def attach(self, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        evaluator.add_event_handler(Events.COMPLETED, self._end)

    def _add(self, evaluator: Any) -> None:
        batch, (outlines,) = evaluator.state.batch, evaluator.state.output["outlines"]
        self.evaluation.add(batch["case"][0], outlines)

    def _end(self) -> None:
        print(self.evaluation.write())
        if not self.evaluation.is_complete:
            raise SystemExit(SOME_FAILED)
