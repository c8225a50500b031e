"""What the evaluate and inference configs put round MONAI's `SupervisedEvaluator`."""

import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import Any

from ignite.engine import Engine, Events
from torch.utils.data import IterableDataset

from mfseg.errors import SOME_FAILED, MfsegError
from mfseg.evaluating.evaluation import Evaluation
from mfseg.inference.batch import Batch, plan
from mfseg.outlines import Outlines
from mfseg.reading import Frame
from mfseg.storage.config_values import path_setting
from mfseg.storage.models import ModelRecord
from mfseg.transforms import to_unit

logger = logging.getLogger(__name__)


def as_batch(item: Mapping[str, Any]) -> dict[str, Any]:
    """A loaded item as a batch of one, with no label."""
    return {key: [value] for key, value in item.items() if key != "label"} | {"image": to_unit(item["image"][None])}


class Frames(IterableDataset):
    """Every frame of every image in a folder or file. They are read by the `PredictionWriter` that is given this."""

    def __init__(self, dataset_dir: Any, output_dir: Any, transform: Callable) -> None:
        self.out = path_setting("output_dir", output_dir)
        self.jobs = plan([path_setting("dataset_dir", dataset_dir)], self.out)
        self.transform = transform
        self.source: Iterator[Frame] | None = None

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self.source is None:
            raise MfsegError("Frames needs a PredictionWriter among the evaluator's handlers")
        return (self.transform({"image": frame}) for frame in self.source)


class PredictionWriter:
    """Runs the loop of `mfseg predict` with the evaluator as its model.

    The evaluator takes a frame from `frames`. When it comes back for the next, the loop takes the outlines it made.
    """

    def __init__(self, frames: Frames, record: ModelRecord) -> None:
        self._batch = Batch(frames.jobs, frames.out, record)
        self._outlines: list[Outlines] = []
        frames.source = self._loop = self._frames()

    def attach(self, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._add)
        evaluator.add_event_handler(Events.EXCEPTION_RAISED, self._abandon)
        evaluator.add_event_handler(Events.COMPLETED, self._end)

    def _frames(self) -> Generator[Frame, None, None]:
        with self._batch.running():
            for job in self._batch.jobs:
                yield from self._batch.frames(job, lambda _: self._outlines.pop())
                for message in self._batch.outcomes[job].messages():
                    logger.warning("%s", message)

    def _add(self, evaluator: Any) -> None:
        self._outlines = list(evaluator.state.output["outlines"])

    def _abandon(self, _: Engine, error: BaseException) -> None:
        """Write the tables and free the folder now, and not whenever Python collects the unfinished loop."""
        self._loop.close()
        raise error

    def _end(self) -> None:
        self._loop.close()
        if self._batch.failures:
            raise SystemExit(SOME_FAILED)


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
