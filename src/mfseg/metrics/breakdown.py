"""Every figure with its interval: over all images, over those with a lesion, by size, by class and by site."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from mfseg.metrics.bootstrap import interval, resample
from mfseg.metrics.figures import FIGURES, PER_LESION, count_images, or_none, ratios, terms_of
from mfseg.metrics.scores import SIZES, ImageScores

Grouped = Sequence[tuple[Any, str]]


def breakdown(
    images: Sequence[ImageScores], groups: Sequence[str], class_names: Sequence[str], sites: Sequence[str] = ()
) -> dict[str, Any]:
    """Summarise the images' scores for JSON. `groups` and `sites` give each image's; intervals resample the groups.

    `by_class` is empty if there is only one class, and `by_site` if no sites are given.
    """
    at_site = defaultdict(list)
    for index, site in enumerate(sites):
        at_site[site].append(index)
    by_site = {
        site: _with_subsets([images[index] for index in indices], [groups[index] for index in indices])
        for site, indices in at_site.items()
    }
    by_class = {
        name: _with_subsets([image.of_class(label) for image in images], groups)
        for label, name in enumerate(class_names if len(class_names) > 1 else (), 1)
    }
    return _with_subsets(images, groups) | {"by_class": by_class, "by_site": by_site}


def _with_subsets(images: Sequence[ImageScores], groups: Sequence[str]) -> dict[str, Any]:
    sized: dict[str | None, tuple[list, list]] = {size: ([], []) for size in (*SIZES, None)}
    for image, group in zip(images, groups, strict=True):
        sized[image.size][0].append((image.whole, group))
        for lesion in image.lesions:
            sized[lesion.size][1].append((lesion, group))
    everything = [(image.whole, group) for image, group in zip(images, groups, strict=True)]
    return _block(everything) | {
        "lesion_images": _block([(score, group) for score, group in everything if score.true_pixels]),
        "by_size": {size: _block(*sized[size]) for size in SIZES if sized[size][1]},
    }


def _block(images: Grouped, lesions: Grouped | None = None) -> dict[str, Any]:
    """Figures about lesions are of `lesions` if given, else of all the lesions in `images`."""
    if lesions is None:
        found = _estimates(images, FIGURES)
    else:
        found = _estimates(images, FIGURES.keys() - PER_LESION.keys()) | _estimates(lesions, PER_LESION)
    counted = [score for score, _ in (images if lesions is None else lesions)]
    return {
        **count_images([score for score, _ in images]),
        "images_in_mm": sum(score.hd95_mm is not None for score, _ in images),
        "groups": len({group for _, group in images}),
        "lesions": sum(one.true_lesions for one in counted),
        "missed_lesions": sum(one.true_lesions - one.matched_lesions for one in counted),
        "false_lesions": sum(one.predicted_lesions - one.matched_lesions for one in counted),
        **{name: found[name][0] for name in FIGURES},
        "intervals": {name: found[name][1] for name in FIGURES},
    }


def _estimates(scores: Grouped, wanted: Collection[str]) -> dict[str, tuple[float | None, list[float] | None]]:
    names = [name for name in FIGURES if name in wanted]
    terms = terms_of([score for score, _ in scores], names)
    values, resampled = ratios(terms.sum(axis=0)), resample(terms, [group for _, group in scores])
    return {name: (or_none(values[index]), interval(resampled[:, index])) for index, name in enumerate(names)}
