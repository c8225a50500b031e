"""The optimiser and its learning rate. The rate follows from the trainer's place or history, so it resumes unaided."""

import math
from typing import Any, Literal

import torch
from ignite.engine import Engine, Events
from monai.utils import look_up_option
from torch import nn

from mfseg.training.history import History

SHAPES = {"cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2, "linear": lambda progress: 1 - progress}


def adamw(
    network: nn.Module,
    lr: float,
    weight_decay: float,
    betas: tuple[float, float] = (0.9, 0.999),
    decay_all: bool = False,
) -> torch.optim.AdamW:
    """Fused AdamW. Biases and norms do not decay unless `decay_all`."""
    parameters = list(network.parameters())
    groups: list[dict[str, Any]] = [
        {"params": [one for one in parameters if one.ndim > 1]},
        {"params": [one for one in parameters if one.ndim <= 1], "weight_decay": weight_decay * decay_all},
    ]
    # In a tensor, the rate can change under a captured CUDA graph.
    rate, on_gpu = torch.tensor(float(lr), device=parameters[0].device), parameters[0].is_cuda
    return torch.optim.AdamW(
        groups, rate, (betas[0], betas[1]), weight_decay=weight_decay, fused=True, capturable=on_gpu
    )


class Schedule:
    """Rise from 0 to `rate` over `warm_up`, while falling by `shape` to a share `final` of it at the end.

    `warm_up` is a number of steps or, below 1, a share of them all.
    """

    def __init__(self, rate: float, warm_up: float, shape: Literal["cosine", "linear"], final: float = 0.01) -> None:
        self.rate, self.warm_up, self.final = rate, warm_up, final
        self.shape = look_up_option(shape, SHAPES)

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.ITERATION_STARTED, self._set)

    def at(self, step: int, steps: int) -> float:
        rising = max(1, self.warm_up * steps if self.warm_up < 1 else self.warm_up)
        return self.rate * min(step / rising, 1) * (self.final + (1 - self.final) * self.shape(step / steps))

    def _set(self, trainer: Any) -> None:
        _set_rate(trainer, self.at(trainer.state.iteration, trainer.state.max_epochs * trainer.state.epoch_length))


class Plateau:
    """Halve `rate` for each `halve_after` epochs without a better validation score, and stop after `stop_after`."""

    def __init__(self, rate: float, history: History, halve_after: int, stop_after: int) -> None:
        self.rate, self.history, self.halve_after, self.stop_after = rate, history, halve_after, stop_after

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.EPOCH_STARTED, self._set)

    def _set(self, trainer: Any) -> None:
        best, waited, halvings = -math.inf, 0, 0
        for row in self.history.rows:
            score = row.get("val_score", -math.inf)
            best, waited = (score, 0) if score > best else (best, waited + 1)
            halvings += waited > 0 and waited % self.halve_after == 0
        _set_rate(trainer, self.rate / 2**halvings)
        if waited >= self.stop_after:
            trainer.terminate()


def _set_rate(trainer: Any, rate: float) -> None:
    for group in trainer.optimizer.param_groups:
        group["lr"] = group["lr"].fill_(rate) if torch.is_tensor(group["lr"]) else rate
