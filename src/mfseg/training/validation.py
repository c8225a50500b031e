"""The score that chooses the best epoch and the thresholds on lesions' scores."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import combinations_with_replacement
from statistics import fmean
from typing import Any

import numpy as np
from ignite.engine import Engine, Events

from mfseg.inference.decoding import passing
from mfseg.metrics import Tally, selection_score, summarise, tally
from mfseg.outlines import Outlines
from mfseg.storage.models import Decoding
from mfseg.training.distributed import all_gather

Tallies = dict[Decoding, Tally]
"""One image's counts under each pair of thresholds."""


class ValidationScore:
    """The evaluator's key metric: `selection_score` at the best pair of `thresholds`, and at the lowest of equally
    good ones. It also gives that `fallback` and `threshold`, and the usual figures at them.

    `sites` names the site of each validation case. Every site counts the same, whatever its size.
    """

    def __init__(self, thresholds: Sequence[float], healthy_weight: float, sites: Sequence[str] | None = None) -> None:
        pairs = combinations_with_replacement(sorted(thresholds), 2)
        self.candidates = [Decoding(threshold, fallback=fallback) for fallback, threshold in pairs]
        self.healthy_weight, self.sites = healthy_weight, sites
        self._tallies: dict[int, Tallies] = {}

    def attach(self, evaluator: Engine, name: str) -> None:
        evaluator.add_event_handler(Events.EPOCH_STARTED, lambda: self._tallies.clear())
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._count)
        evaluator.add_event_handler(Events.EPOCH_COMPLETED, self._choose, name)

    def tallies(self, truth: Outlines, found: Outlines) -> Tallies:
        """`found` holds the lesions that pass the lowest threshold, best first."""
        scores = np.array([lesion.score for lesion in found.lesions])
        counts = {decoding: len(passing(scores, decoding)) for decoding in self.candidates}
        by_count = {
            count: tally(truth, replace(found, lesions=found.lesions[:count])) for count in set(counts.values())
        }
        return {decoding: by_count[count] for decoding, count in counts.items()}

    def by_site(self, images: Iterable[tuple[int, Tallies]], decoding: Decoding) -> dict[str, list[Tally]]:
        """`images` pairs the place of a validation case with its tallies, or with those of an altered copy."""
        found: dict[str, list[Tally]] = {}
        for place, tallies in images:
            found.setdefault(self.sites[place] if self.sites else "", []).append(tallies[decoding])
        return found

    def score(self, images: Iterable[tuple[int, Tallies]], decoding: Decoding) -> float:
        sites = self.by_site(images, decoding).values()
        # A site with only healthy images weighs as little against the others as a healthy image does.
        weights = [1 if any(one.true_pixels for one in site) else self.healthy_weight or 1e-9 for site in sites]
        return fmean([selection_score(site, self.healthy_weight) for site in sites], weights)

    def figures(self, images: Sequence[tuple[int, Tallies]], decoding: Decoding) -> dict[str, float]:
        summary = summarise([tallies[decoding] for _, tallies in images])
        figures = {key: value for key, value in summary.items() if isinstance(value, float)}
        return {"threshold": decoding.threshold, "fallback": decoding.fallback, **figures}

    def _count(self, evaluator: Any) -> None:
        batch, output = evaluator.state.batch, evaluator.state.output
        for place, truth, found in zip(batch["places"], batch["truth"], output["outlines"], strict=True):
            self._tallies[place] = self.tallies(truth, found)

    def _choose(self, evaluator: Engine, name: str) -> None:
        images = sorted({place: one for share in all_gather(self._tallies) for place, one in share.items()}.items())
        best = max(self.candidates, key=lambda decoding: self.score(images, decoding))
        evaluator.state.metrics = {name: self.score(images, best), **self.figures(images, best)}
