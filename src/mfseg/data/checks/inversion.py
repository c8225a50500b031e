"""Finding masks that mark the background in place of the lesion."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mfseg.data.checks.border_fit import CHANCE_FIT, contrasts, mask_planes, picture_planes
from mfseg.data.checks.subjects import Report, Subject
from mfseg.data.masks.values import WHITE, Layer, MaskRegion
from mfseg.errors import InputError
from mfseg.outlines import Outline

CHECK = "inversion"
# An ordinary mask covers less of the picture's rim than the first share, and an inverted one more than the second.
LOW_COVER, HIGH_COVER = 0.3, 0.6
# With more masks than this between the two, as in tiles cut from a slide, lesions simply come in all sizes.
MOST_IN_BETWEEN = 0.05
MOST_COMPARED = 64
WHOLE_RIM = 0.95
FAINT_CONTRAST = 1.0


def check_inversion(subjects: Sequence[Subject], report: Report, values_are_given: bool) -> None:
    """Invert the masks that surround their lesion while the others do not.

    Raises `InputError` if nearly all masks look inverted, unless the user or the layout has said what the values mean.
    """
    drawn = [one for one in subjects if one.mask.any() and not any(layer.drawn for layer in one.layers)]
    covers = {one: _rim_cover(one.mask) for one in drawn}
    ordinary = [one for one in drawn if covers[one] <= LOW_COVER]
    suspects = [one for one in drawn if covers[one] >= HIGH_COVER and _corner_count(one.mask) >= 3]
    filling = [one for one in drawn if _fills_picture(one.mask)]
    in_between = len(drawn) - len(ordinary) - len(suspects)
    stand_apart = len(ordinary) >= max(2, 0.1 * len(drawn)) and in_between <= max(1, MOST_IN_BETWEEN * len(drawn))
    if 2 * len(filling) > len(subjects):
        if values_are_given:
            return
        if not stand_apart:
            raise InputError(
                report.root,
                f"{len(filling)} masks mark most of the picture, out to all four sides, such as "
                f"{report.files(filling[:1])}. If that is the background, give the lesion's value, as in "
                "--classes 0=lesion; if it is the lesion, give --mask-values binary (or classes)",
            )
    if suspects and stand_apart:
        _invert(_unlike_the_rest(suspects, ordinary, has_large_lesions=in_between > 1), ordinary, report)


def _unlike_the_rest(suspects: list[Subject], ordinary: list[Subject], has_large_lesions: bool) -> list[Subject]:
    """The suspects, less those that the pixels or the other masks show to be huge lesions."""
    usual = np.median(_contrasts(ordinary[:: -(-len(ordinary) // MOST_COMPARED)]))
    # Positive where the marked part is darker, or brighter, just as the other lesions are.
    agreements = [_contrasts([one])[0] * np.sign(usual) * (abs(usual) > CHANCE_FIT) for one in suspects]
    unlike = []
    for suspect, agreement in zip(suspects, agreements, strict=True):
        # A huge lesion leaves slivers along the picture's edge, where an inverted mask leaves an island.
        is_odd_shape = _rim_cover(suspect.mask) > WHOLE_RIM or (not has_large_lesions and agreement < FAINT_CONTRAST)
        if agreement < -CHANCE_FIT or (is_odd_shape and agreement < CHANCE_FIT):
            unlike.append(suspect)
    return unlike


def _invert(subjects: Sequence[Subject], ordinary: Sequence[Subject], report: Report) -> None:
    values = Counter(region.value for one in ordinary for layer in one.layers for region in layer.regions)
    usual_value = next((value for value, _ in values.most_common(1)), WHITE)
    # A wholly marked mask is a healthy image only if others were inverted too.
    has_shapes = any(not one.mask.all() for one in subjects)
    inverted = []
    for subject in subjects:
        is_binary = len(subject.legend.class_names) == 1 and all(len(one.regions) <= 1 for one in subject.layers)
        if is_binary and has_shapes and all(subject.legend.labels.get(0) or one.regions for one in subject.layers):
            subject.set_layers([_inverse(subject, layer, usual_value) for layer in subject.layers])
            inverted.append(subject)
        else:
            report.leave_out(subject, "covers the picture's rim, unlike the others, and may be inverted", CHECK)
    if inverted:
        report.corrected(inverted, "mark the background, unlike the others, and are inverted", CHECK)


def _inverse(subject: Subject, layer: Layer, value: int) -> Layer:
    """The complement of `layer` if it is one of the subject's masks that are inverted, else `layer` itself."""
    if _rim_cover(subject.shrunk([layer])) < HIGH_COVER:
        return layer
    unmarked = np.ones(subject.shape, bool)
    for region in map(MaskRegion.outline, layer.regions):
        unmarked[region.window] &= ~region.pixels
    outline = Outline.around(unmarked, label=value)
    return replace(layer, regions=(MaskRegion.of(outline),) if outline else ())


def _contrasts(subjects: Sequence[Subject]) -> np.ndarray:
    return contrasts(picture_planes([one.picture for one in subjects]), mask_planes([one.mask for one in subjects]))


def _rim_cover(mask: np.ndarray) -> float:
    return np.count_nonzero(np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])) / (2 * sum(mask.shape))


def _corner_count(mask: np.ndarray) -> int:
    return int(np.count_nonzero(mask[[0, 0, -1, -1], [0, -1, 0, -1]]))


def _fills_picture(mask: np.ndarray) -> bool:
    """Whether the mask reaches all four sides and covers over half of the picture."""
    return all(side.any() for side in (mask[0], mask[-1], mask[:, 0], mask[:, -1])) and mask.mean() > WHITE / 2
