"""Replaying a training step as a CUDA graph, after checking it against the plain step."""

import logging
from collections.abc import Callable

import torch
from torch import Tensor

logger = logging.getLogger(__name__)

WARM_UP_STEPS = 3
CHECKED_STEPS = 2
# Loose, because a GPU adds in no fixed order and Adam magnifies the rounding in gradients near zero.
LOSS_TOLERANCE, CHANGE_TOLERANCE = 0.02, 0.5

Capture = Callable[[Callable[[], Tensor]], Callable[[], Tensor]]


def capture_cuda_graph(work: Callable[[], Tensor]) -> Callable[[], Tensor]:
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream()):
        result = work()

    def replay() -> Tensor:
        graph.replay()
        return result.clone()

    return replay


class Replay:
    """Calls `learn(image, label)`, which returns the loss and changes the tensors that `state` lists.

    After a few plain calls it is captured. The next are made both ways from one state; if the two differ, or capture
    fails, the plain step is used from then on.
    """

    def __init__(
        self,
        learn: Callable[[Tensor, Tensor], Tensor],
        state: Callable[[], list[Tensor]],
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
        before = [tensor.clone() for tensor in state]
        loss = self.learn(image, label)
        after = [tensor.clone() for tensor in state]
        torch._foreach_copy_(state, before)
        try:
            same_loss = torch.allclose(self._replayed(image, label), loss, rtol=LOSS_TOLERANCE)
            if not (same_loss and _distance(state, after) <= CHANGE_TOLERANCE * _distance(before, after)):
                raise RuntimeError("its result differs from the plain step's")
        except RuntimeError as error:
            logger.warning("training goes on without a CUDA graph, more slowly: %s", error)
            self.failed = True
        torch._foreach_copy_(state, after)
        return loss


def _distance(these: list[Tensor], those: list[Tensor]) -> float:
    """Over weights and their moments. Single numbers, such as step counts, would drown them out."""
    return sum(float((one - other).float().norm()) for one, other in zip(these, those, strict=True) if one.ndim)
