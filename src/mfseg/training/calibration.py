"""Fitting a trained network for other hospitals' images, by showing it altered copies of its own."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from monai.transforms import Compose
from torch import Tensor, nn

from mfseg.geometry import Placement
from mfseg.measuring.appearance import Appearance, appearance_of
from mfseg.metrics import summarise
from mfseg.outlines import Outline, Outlines
from mfseg.storage.models import Decoding
from mfseg.training.cache import CachedCases
from mfseg.training.validation import Tallies, ValidationScore

BATCH = 16
ALTERED_IMAGES, MOST_COPIES = 800, 8
DESCRIBED_IMAGES = 384
# Wider than training's ranges, within which the network has learnt not to be troubled.
SHIFT_STRENGTH = 1.3


@dataclass(frozen=True)
class Calibrated:
    """`figures` holds the thresholds and the validation figures at them, and `by_site` each site's figures."""

    figures: dict[str, float]
    by_site: dict[str, dict[str, Any]] = field(default_factory=dict)


@dataclass
class Calibration:
    """`normalise` and `outline` are the transforms that validation puts before and after the network.

    `most_missed` is the share of altered images with a lesion that the thresholds may leave empty.
    """

    validation: ValidationScore
    train_cases: CachedCases
    val_cases: CachedCases
    augmentation: Sequence[Callable]
    normalise: Callable
    outline: Callable
    most_missed: float
    weights: np.ndarray | None = None

    def thresholds(self, network: nn.Module, wanted_fallback: float = 0) -> Calibrated:
        """The pair that scores best over the validation images and their altered copies, among those that miss few.

        The fallback is at least `wanted_fallback`, if that misses few enough.
        """
        validation, count = self.validation, len(self.val_cases)
        plain = [
            one
            for places in torch.arange(count).split(BATCH)
            for one in self._tallies(network, places, self.val_cases[places])
        ]
        places = torch.linspace(0, count, min(ALTERED_IMAGES, MOST_COPIES * count) + 1)[:-1].long()
        altered = [
            (place, tallies)
            for own, batch in self._altered(self.val_cases, places, SHIFT_STRENGTH)
            for place, tallies in self._tallies(network, own, _with_own_truth(batch))
            if _is_fair(tallies, plain[place][1])
        ] or plain
        missed = {
            one: summarise([tallies[one] for _, tallies in altered])["miss_rate"] or 0 for one in validation.candidates
        }
        allowed = [one for one in missed if missed[one] <= max(self.most_missed, min(missed.values()))]
        least_fallback = min(wanted_fallback, max(one.fallback for one in allowed))
        best = max(
            (one for one in allowed if one.fallback >= least_fallback),
            key=lambda one: validation.score(plain, one) + validation.score(altered, one),
        )
        by_site = {site: summarise(tallies) for site, tallies in validation.by_site(plain, best).items()}
        return Calibrated(validation.figures(plain, best) | {"altered_miss_rate": missed[best]}, by_site)

    def appearance(self) -> Appearance:
        count = len(self.train_cases)
        shares = np.cumsum(np.ones(count) if self.weights is None else self.weights)
        draws = np.linspace(0, count, min(DESCRIBED_IMAGES, 4 * MOST_COPIES * count), endpoint=False)
        places = torch.from_numpy(np.searchsorted(shares, draws, side="right").clip(max=count - 1))
        batches = (
            batch
            for own, altered in self._altered(self.train_cases, places, 1)
            for batch in (self.train_cases[own], altered)
        )
        return appearance_of(picture for batch in batches for picture in _pictures(batch["image"]))

    def _altered(self, cases: CachedCases, places: Tensor, strength: float) -> Iterator[tuple[Tensor, dict[str, Any]]]:
        augment = Compose(self.augmentation).set_random_state(0)
        for own in places.split(BATCH):
            # With no epochs left, mosaics rest.
            yield own, augment({**cases[own], "strength": strength, "epochs_left": -math.inf})

    @torch.no_grad()
    def _tallies(self, network: nn.Module, places: Tensor, batch: dict[str, Any]) -> Iterator[tuple[int, Tallies]]:
        found = self.outline(batch | {"pred": network(self.normalise(batch)["image"])})["outlines"]
        return zip(places.tolist(), map(self.validation.tallies, batch["truth"], found), strict=True)


def _with_own_truth(batch: dict[str, Any]) -> dict[str, Any]:
    """An altered copy is scored against its altered label, at the network's size."""
    labels = batch["label"][:, 0].cpu().numpy().astype(np.int16)
    shape = labels.shape[1:]
    truths = [Outlines(shape, Outlines.from_class_map(one).lesions, Outline.around(one < 0)) for one in labels]
    return batch | {"truth": truths, "placement": [Placement.of_whole(shape)] * len(labels)}


def _is_fair(copy: Tallies, original: Tallies) -> bool:
    """False for a copy whose lesion was moved out of view."""
    decoding: Decoding = next(iter(copy))
    return bool(copy[decoding].true_pixels) == bool(original[decoding].true_pixels)


def _pictures(images: Tensor) -> np.ndarray:
    return (255 * images).round().clamp(0, 255).byte().permute(0, 2, 3, 1).contiguous().cpu().numpy()
