"""Replaying a training step as a CUDA graph, after checking it against the plain step."""

import copy
import logging
from collections.abc import Callable
from itertools import chain

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

WARM_UP_STEPS = 3
CHECKED_STEPS = 2
# Loose, because a GPU adds in no fixed order and Adam magnifies the rounding in gradients near zero.
LOSS_TOLERANCE, CHANGE_TOLERANCE = 0.02, 0.5

Capture = Callable[[Callable[[], Tensor]], Callable[[], Tensor]]


def capture_cuda_graph(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    # The outer block puts the usual stream back even if ending the capture fails.
    with torch.cuda.stream(stream), torch.cuda.graph(graph, stream=stream):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay


class CudaGraphStep:
    """Calls `learn(image, label)`, which returns the loss and changes the tensors that `state` lists by kind.

    After a few plain calls it is captured. The next are made both ways from one state; if the two differ, or capture
    fails, the plain step is used from then on.
    """

    def __init__(
        self,
        learn: Callable[[Tensor, Tensor], Tensor],
        state: Callable[[], list[list[Tensor]]],
        capture: Capture = capture_cuda_graph,
    ) -> None:
        self.learn, self.state, self.capture = learn, state, capture
        self.calls, self.failed = 0, False
        self._captured: tuple[Callable[[], Tensor], Tensor, Tensor] | None = None

    def __call__(self, image: Tensor, label: Tensor) -> Tensor:
        self.calls += 1
        with torch.cuda.device_of(image):
            if self.failed or self.calls <= WARM_UP_STEPS:
                return self.learn(image, label)
            if self.calls <= WARM_UP_STEPS + CHECKED_STEPS:
                return self._checked(image, label)
            return self._replayed(image, label)

    def _replayed(self, image: Tensor, label: Tensor) -> Tensor:
        if self._captured is None:
            inputs = image.clone(), label.clone()
            self._captured = self.capture(lambda: self.learn(*inputs)), *inputs
        replay, fixed_image, fixed_label = self._captured
        fixed_image.copy_(image)
        fixed_label.copy_(label)
        return replay()

    def _checked(self, image: Tensor, label: Tensor) -> Tensor:
        state = self.state()
        before = copy.deepcopy(state)
        loss = self.learn(image, label)
        after = copy.deepcopy(state)
        _put_back(state, before)
        try:
            same_loss = torch.allclose(self._replayed(image, label), loss, rtol=LOSS_TOLERANCE)
            # Kind by kind: early on the weights barely move, and the rest would hide a fault in them.
            kinds = zip(state, before, after, strict=True)
            if not (
                same_loss
                and all(_distance(got, new) <= CHANGE_TOLERANCE * _distance(old, new) for got, old, new in kinds)
            ):
                raise RuntimeError("its result differs from the plain step's")
        except RuntimeError as error:
            logger.warning("training goes on without a CUDA graph, more slowly: %s", error)
            self.failed = True
        _put_back(state, after)
        return loss


def _put_back(state: list[list[Tensor]], saved: list[list[Tensor]]) -> None:
    for tensor, value in zip(chain(*state), chain(*saved), strict=True):
        tensor.copy_(value)


def _distance(these: list[Tensor], those: list[Tensor]) -> float:
    return sum(float((one - other).float().norm()) for one, other in zip(these, those, strict=True))
