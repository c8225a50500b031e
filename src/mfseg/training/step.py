"""One iteration of MONAI's `SupervisedTrainer`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

import torch
from monai.engines import IterationEvents, SupervisedTrainer
from torch import Tensor

from mfseg.errors import MfsegError
from mfseg.training.cuda_graph import CudaGraphStep
from mfseg.training.weight_average import Average

Precision = Literal["auto", "float32", "bfloat16"]


class Step:
    """The trainer's `iteration_update`. It adds gradient clipping and weight averaging to MONAI's own, and never
    waits for a GPU.

    Args:
        precision: `auto` is bfloat16 on a GPU that has it, and float32 elsewhere.
        graph: on a GPU, replay the step as a CUDA graph. Steps that accumulate gradients are never replayed.
    """

    def __init__(
        self, average: Average, clip_norm: float | None = None, precision: Precision = "auto", graph: bool = True
    ) -> None:
        self.average, self.clip_norm, self.graph = average, clip_norm, graph
        if precision not in get_args(Precision):
            raise MfsegError(f"precision must be one of {', '.join(get_args(Precision))}, not {precision!r}")
        self.precision = precision
        self._replay: Callable[[Tensor, Tensor], Tensor] | None = None

    def __call__(self, trainer: SupervisedTrainer, batch: dict[str, Tensor]) -> dict[str, Any]:
        state, together = trainer.state, trainer.accumulation_steps
        image, label = trainer.prepare_batch(batch, state.device, trainer.non_blocking)
        epochs_done, place = divmod(state.iteration - 1, state.epoch_length)
        update = (place + 1) % together == 0 or place + 1 == state.epoch_length
        if trainer.amp:
            raise MfsegError("set `precision`, not the trainer's `amp`")
        if self._replay is None and self.graph and image.is_cuda and together == 1:
            self._replay = CudaGraphStep(partial(self.learn, trainer), partial(changing_tensors, trainer))
        loss = (
            self._replay(image, label)
            if self._replay
            else self.learn(trainer, image, label, place % together == 0, update)
        )
        if update:
            self.average.update(epochs_done * math.ceil(state.epoch_length / together) + place // together + 1)
        state.output = {"image": image, "label": label, "loss": loss}
        trainer.fire_event(IterationEvents.MODEL_COMPLETED)
        return state.output

    def learn(
        self, trainer: SupervisedTrainer, image: Tensor, label: Tensor, afresh: bool = True, update: bool = True
    ) -> Tensor:
        # First, not last: a capture that failed half way leaves gradients that were never written.
        if afresh:
            trainer.optimizer.zero_grad()
        native = image.is_cuda and torch.cuda.is_bf16_supported(including_emulation=False)
        mixed = native if self.precision == "auto" else self.precision == "bfloat16"
        precision = torch.autocast(image.device.type, torch.bfloat16, enabled=mixed, cache_enabled=False)
        with precision:
            outputs = trainer.inferer(image, trainer.network)
        loss = trainer.loss_function(outputs, label)
        loss.backward()
        if update:
            if self.clip_norm is not None:
                parameters = [one for group in trainer.optimizer.param_groups for one in group["params"]]
                torch.nn.utils.clip_grad_norm_(parameters, self.clip_norm, foreach=True)
            with precision:  # for the matrix products of Muon
                trainer.optimizer.step()
        return loss.detach()


def changing_tensors(trainer: SupervisedTrainer) -> list[list[Tensor]]:
    """Weights, norm statistics, and each kind of thing that the optimiser keeps."""
    kept: dict[str, list[Tensor]] = {}
    for state in trainer.optimizer.state.values():
        for name, value in state.items():
            kept.setdefault(name, []).extend([value] * torch.is_tensor(value))
    return [[one.detach() for one in trainer.network.parameters()], list(trainer.network.buffers()), *kept.values()]
