"""The score that chooses the best epoch, and with it the thresholds on lesions' scores."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from ignite.engine import Engine, Events

from mfseg.inference.decoding import passing
from mfseg.metrics import Tally, selection_score, summarise, tally
from mfseg.storage.models import Decoding
from mfseg.training.distributed import all_gather


class ValidationScore:
    """The evaluator's key metric: `selection_score` at the best pair of `thresholds`, and at the lowest of equally
    good ones. It also gives that `fallback` and `threshold`, and the usual figures at them."""

    def __init__(self, thresholds: Sequence[float], healthy_weight: float) -> None:
        self.pairs, self.healthy_weight = list(combinations_with_replacement(sorted(thresholds), 2)), healthy_weight
        self._tallies: dict[int, dict[tuple[float, float], Tally]] = {}

    def attach(self, evaluator: Engine, name: str) -> None:
        evaluator.add_event_handler(Events.EPOCH_STARTED, lambda: self._tallies.clear())
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._count)
        evaluator.add_event_handler(Events.EPOCH_COMPLETED, self._choose, name)

    def _count(self, evaluator: Any) -> None:
        batch, output = evaluator.state.batch, evaluator.state.output
        for place, truth, found in zip(batch["places"], batch["truth"], output["outlines"], strict=True):
            by_count: dict[int, Tally] = {}
            scores = np.array([lesion.score for lesion in found.lesions])
            for fallback, threshold in self.pairs:
                kept = [found.lesions[index] for index in passing(scores, Decoding(threshold, fallback=fallback))]
                if len(kept) not in by_count:
                    by_count[len(kept)] = tally(truth, replace(found, lesions=kept))
                self._tallies.setdefault(place, {})[fallback, threshold] = by_count[len(kept)]

    def _choose(self, evaluator: Engine, name: str) -> None:
        images = {place: image for share in all_gather(self._tallies) for place, image in share.items()}
        tallies = {pair: [images[place][pair] for place in sorted(images)] for pair in self.pairs}
        scores = {pair: selection_score(tallies[pair], self.healthy_weight) for pair in tallies}
        fallback, threshold = best = max(scores, key=scores.__getitem__)
        figures = {key: value for key, value in summarise(tallies[best]).items() if isinstance(value, float)}
        evaluator.state.metrics = {name: scores[best], "threshold": threshold, "fallback": fallback, **figures}
