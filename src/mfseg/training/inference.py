"""What the evaluate and inference configs put round MONAI's `SupervisedEvaluator`."""

import logging
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ignite.engine import Engine, Events
from torch.utils.data import IterableDataset

from mfseg.cli import SOME_FAILED
from mfseg.errors import InputError
from mfseg.evaluating import Evaluation
from mfseg.models import ModelRecord
from mfseg.predicting import plan, write_mask
from mfseg.reading import NotAnImage, read
from mfseg.training.configs import path_setting
from mfseg.transforms import to_unit

logger = logging.getLogger(__name__)


def as_batch(item: Mapping[str, Any]) -> dict[str, Any]:
    """A loaded item as a batch of one, with no label."""
    return {key: [value] for key, value in item.items() if key != "label"} | {"image": to_unit(item["image"][None])}


class Frames(IterableDataset):
    """Every frame of every image in a folder or file. One that cannot be read is named, and the rest go on."""

    def __init__(self, dataset_dir: Any, output_dir: Any, transform: Callable) -> None:
        self.out = path_setting("output_dir", output_dir)
        self.jobs = plan([path_setting("dataset_dir", dataset_dir)], self.out)
        self.transform = transform
        self.failures = 0

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for job in self.jobs:
            try:
                scan = read(job.source)
                for index, frame in enumerate(scan):
                    yield self.transform({"image": frame, "job": job, "frame": index, "frames": len(scan)})
            except NotAnImage:
                continue
            except InputError as error:
                logger.error("%s", error)
                self.failures += 1


class MaskWriter:
    """Writes the masks that `mfseg predict` would, under the same names."""

    def __init__(self, frames: Frames, record: ModelRecord) -> None:
        self.frames, self.classes = frames, len(record.class_names)

    def attach(self, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._write)
        evaluator.add_event_handler(Events.COMPLETED, self._end)

    def _write(self, evaluator: Any) -> None:
        batch, (outlines,) = evaluator.state.batch, evaluator.state.output["outlines"]
        write_mask(
            batch["job"][0], batch["frame"][0], batch["frames"][0], outlines.class_map(), self.classes, self.frames.out
        )

    def _end(self) -> None:
        if self.frames.failures:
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
        self.evaluation.add(batch["case"][0], outlines, batch["digest"][0])

    def _end(self) -> None:
        print(self.evaluation.write())
        if not self.evaluation.is_complete:
            raise SystemExit(SOME_FAILED)
