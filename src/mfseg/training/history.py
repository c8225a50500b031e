"""What each epoch gave, and the weights of the best."""

import math
import time
from statistics import fmean
from typing import Any

from ignite.engine import Engine, Events
from monai.engines import SupervisedEvaluator
from torch import Tensor

from mfseg.errors import MfsegError
from mfseg.training.distributed import all_gather


class History:
    """A row for each epoch. Attach it to the trainer after the handler that runs `evaluator`.

    The `best` epoch is the latest that scores within `tolerance` of the highest: on a small validation set, an early
    peak may be luck.
    """

    def __init__(self, evaluator: SupervisedEvaluator, tolerance: float = 0) -> None:
        self.evaluator, self.tolerance = evaluator, tolerance
        self.rows: list[dict[str, float]] = []
        self.best: dict[str, float] = {}
        self.best_weights: dict[str, Tensor] = {}

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.EPOCH_STARTED, self._begin)
        trainer.add_event_handler(Events.ITERATION_COMPLETED, self._add_loss)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self._record)

    def state_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "best": self.best, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.rows, self.best, self.best_weights = state["rows"], state["best"], state["best_weights"]

    def _begin(self) -> None:
        self._started, self._loss = time.perf_counter(), 0.0

    def _add_loss(self, trainer: Any) -> None:
        self._loss = self._loss + trainer.state.output["loss"]

    def _record(self, trainer: Any) -> None:
        epoch, loss = trainer.state.epoch, fmean(all_gather(float(self._loss))) / trainer.state.epoch_length
        if not math.isfinite(loss):
            raise MfsegError(f"the loss became {loss} in epoch {epoch}; start a new run with a lower learning_rate")
        row = {"epoch": epoch, "train_loss": loss, "learning_rate": float(trainer.optimizer.param_groups[0]["lr"])}
        if self.evaluator.state.epoch != epoch and epoch == trainer.state.max_epochs:
            self.evaluator.run(epoch)
        if self.evaluator.state.epoch == epoch:
            row |= {f"val_{name}": value for name, value in self.evaluator.state.metrics.items()}
        self.rows.append(row | {"seconds": time.perf_counter() - self._started})
        highest = max(one.get("val_score", 0) for one in self.rows)
        if "val_score" in row and row["val_score"] >= highest - self.tolerance:
            weights = self.evaluator.network.state_dict()
            self.best, self.best_weights = row, {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
