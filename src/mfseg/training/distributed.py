"""The processes that train one network together, under `torchrun`. Without it, there is one, and it leads."""

import atexit
import logging
import os
import warnings
from typing import Any, TypeVar

import torch
from ignite.engine import Engine, Events
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel

from mfseg.errors import MfsegError

Value = TypeVar("Value")


def local_device() -> str:
    return f"cuda:{os.environ.get('LOCAL_RANK', 0)}" if torch.cuda.is_available() else "cpu"


def join_ranks(device: str) -> None:
    if not distributed.is_torchelastic_launched():
        raise MfsegError("multi_gpu_train.yaml needs torchrun, as in `torchrun --nproc-per-node 2 -m monai.bundle run`")
    if distributed.is_initialized():
        return
    on_gpu = torch.device(device).type == "cuda"
    if on_gpu:
        torch.cuda.set_device(device if ":" in str(device) else local_device())
    distributed.init_process_group("nccl" if on_gpu else "gloo")
    atexit.register(distributed.destroy_process_group)
    # Channels last, a depthwise kernel's gradient differs only in the strides of axes of length 1.
    warnings.filterwarnings("ignore", "Grad strides do not match bucket view strides")
    if not is_leader():
        logging.getLogger("mfseg").setLevel(logging.ERROR)


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def rank_count() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


def is_leader() -> bool:
    """The leader alone writes the run folder and speaks to MLflow."""
    return rank() == 0


def all_gather(value: Value) -> list[Value]:
    """Each rank's `value`, the leader's first. All ranks must call this together."""
    values = [value] * rank_count()
    if distributed.is_initialized():
        distributed.all_gather_object(values, value)
    return values


class SharedStatistics:
    """Has every rank validate the leader's model: ranks share gradients, but each gathers its own norm statistics."""

    def attach(self, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.STARTED, self._share)

    def _share(self, evaluator: Any) -> None:
        for buffer in evaluator.network.buffers():
            distributed.broadcast(buffer, 0)


def unwrapped(network: nn.Module) -> nn.Module:
    return network.module if isinstance(network, DistributedDataParallel) else network
