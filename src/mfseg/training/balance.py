"""How often each training image is drawn, so that no site or kind of image drowns the others."""

from collections.abc import Sequence

import numpy as np

MOST_HEALTHY_SHARE = 1 / 3


def sampling_weights(sites: Sequence[str], has_lesion: Sequence[bool]) -> np.ndarray:
    """Weights with a mean of 1. A site's share follows the square root of its size, and images with no lesion get at
    most a third of each site and of the whole."""
    site_of, is_healthy = np.array(sites), ~np.array(has_lesion)
    weights = np.ones(len(site_of))
    for site in set(sites):
        own = _with_fewer_healthy(weights[site_of == site], is_healthy[site_of == site])
        weights[site_of == site] = own / own.sum() * len(own) ** 0.5
    weights = _with_fewer_healthy(weights, is_healthy)
    return weights / weights.mean()


def epoch_order(weights: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As many draws as there are weights, shuffled. Each image is drawn as often as its weight, rounded up or down."""
    order = random.permutation(len(weights))
    if np.allclose(weights, 1):
        return order
    places = np.searchsorted(weights[order].cumsum(), np.arange(len(weights)) + random.random())
    return random.permutation(order[places.clip(max=len(weights) - 1)])


def _with_fewer_healthy(weights: np.ndarray, is_healthy: np.ndarray) -> np.ndarray:
    allowed = weights[~is_healthy].sum() * MOST_HEALTHY_SHARE / (1 - MOST_HEALTHY_SHARE)
    healthy = weights[is_healthy].sum()
    return np.where(is_healthy, weights * allowed / healthy, weights) if 0 < allowed < healthy else weights
