"""The score that chooses the best epoch, and with it the threshold on lesions' scores."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ignite.engine import Engine, Events

from mfseg.metrics import Tally, selection_score, summarise, tally
from mfseg.training.ranks import gathered


class ValidationScore:
    """The evaluator's key metric: `selection_score` at the best of `thresholds`, and at the lowest of equally good
    ones. It also gives that `threshold` and the usual figures at it."""

    def __init__(self, thresholds: Sequence[float], healthy_weight: float) -> None:
        self.thresholds, self.healthy_weight = sorted(thresholds), healthy_weight
        self._tallies: dict[int, dict[float, Tally]] = {}

    def attach(self, evaluator: Engine, name: str) -> None:
        evaluator.add_event_handler(Events.EPOCH_STARTED, lambda: self._tallies.clear())
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._count)
        evaluator.add_event_handler(Events.EPOCH_COMPLETED, self._choose, name)

    def _count(self, evaluator: Any) -> None:
        batch, output = evaluator.state.batch, evaluator.state.output
        for place, truth, found in zip(batch["places"], batch["truth"], output["outlines"], strict=True):
            by_count: dict[int, Tally] = {}
            for threshold in self.thresholds:
                kept = [lesion for lesion in found.lesions if lesion.score > threshold]
                if len(kept) not in by_count:
                    by_count[len(kept)] = tally(truth, replace(found, lesions=kept))
                self._tallies.setdefault(place, {})[threshold] = by_count[len(kept)]

    def _choose(self, evaluator: Engine, name: str) -> None:
        images = {place: image for share in gathered(self._tallies) for place, image in share.items()}
        tallies = {threshold: [images[place][threshold] for place in sorted(images)] for threshold in self.thresholds}
        scores = {threshold: selection_score(tallies[threshold], self.healthy_weight) for threshold in tallies}
        threshold = max(scores, key=scores.__getitem__)
        figures = {key: value for key, value in summarise(tallies[threshold]).items() if isinstance(value, float)}
        evaluator.state.metrics = {name: scores[threshold], "threshold": threshold, **figures}
