"""How well the border of a mask lies on the edges of a picture.

Both are shrunk to SIDE x SIDE and turned into four planes: the gradient (x, y), and its direction regardless of sign
(the cosine and sine of twice its angle). The fit is a dot product of the planes, so that many pairs can be tried in one
matrix product. A mask laid on an unrelated picture scores about 1, and one on its own picture typically 4 to 10.
"""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

SIDE = 64
# The planes of this many pairs are in memory at once.
CHUNK = 64
SHIFTS = (-1, 1, -2, 2)
# A tiny gain that all masks share adds up in a large set, and is then more likely a quirk of the pictures.
LEAST_MEAN_GAIN = 0.08
# Two fits below this are both chance, and neither is better.
CHANCE_FIT = 2.5
# The gradient's sign helps where a lesion is darker or brighter all round, but also makes more chance matches.
SIGNED_WEIGHT = 0.5
# What reversing the rows, reversing the columns and swapping the two do to the signs of the four planes.
_ROW_SIGNS, _COLUMN_SIGNS, _SWAP_SIGNS = np.array([[1, -1, 1, -1], [-1, 1, 1, -1], [1, 1, -1, 1]], np.float32)


@dataclass(frozen=True)
class Fits:
    """The fits of N masks, as they were read and in the other ways that they might have been meant.

    Row `n` of `turned` has them in the EXIF orientation `n + 1`. `shifted[k]` has each mask on the picture `k` places
    later, and `random` on one further off. Where an alternative does not exist, it repeats the fit as read.
    """

    turned: np.ndarray
    shifted: dict[int, np.ndarray]
    random: np.ndarray

    @property
    def own(self) -> np.ndarray:
        return np.asarray(self.turned[0])

    @classmethod
    def of(
        cls, pictures: Sequence[np.ndarray], masks: Sequence[np.ndarray], turns: Sequence[Collection[int]]
    ) -> "Fits":
        """Measure the fits. `turns` holds the orientations that are possible for each mask."""
        count, reach = len(masks), max(SHIFTS)
        turned, random = np.empty((8, count)), np.empty(count)
        shifted = {shift: np.empty(count) for shift in SHIFTS}
        for start in range(0, count, CHUNK):
            stop, first = min(start + CHUNK, count), max(start - reach, 0)
            near, planes = picture_planes(pictures[first : stop + reach]), mask_planes(masks[start:stop])
            places = np.arange(start, stop) - first
            for turn, fits in turned_fits(near[places[0] : places[-1] + 1], planes):
                is_possible = [turn == 1 or turn in possible for possible in turns[start:stop]]
                turned[turn - 1, start:stop] = np.where(is_possible, fits, turned[0, start:stop])
            for shift, row in shifted.items():
                exists = (places + shift >= 0) & (places + shift < len(near))
                row[start:stop] = paired_fits(near[places + shift * exists], planes)
            random[start:stop] = paired_fits(near[(places + len(near) // 2) % len(near)], planes)
        return cls(turned, shifted, random)


def picture_planes(pictures: Sequence[np.ndarray]) -> np.ndarray:
    """N x 4 x SIDE x SIDE, from small grey pictures. Strong edges saturate, so that burnt-in text cannot dominate."""
    planes = np.empty((len(pictures), 4, SIDE, SIDE), np.float32)
    for picture, out in zip(pictures, planes, strict=True):
        length = _gradient_planes(picture, out)
        out /= length + (2 * length.mean() + 1)
    return planes


def mask_planes(masks: Sequence[np.ndarray]) -> np.ndarray:
    """N x 4 x SIDE x SIDE, from small 0 to 255 masks, scaled so that long borders score no more by chance."""
    planes = np.empty((len(masks), 4, SIDE, SIDE), np.float32)
    for mask, out in zip(masks, planes, strict=True):
        out /= cv2.norm(_gradient_planes(mask, out)) + 1e-6
    return planes


def paired_fits(pictures: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The fit of each mask to the picture at the same index."""
    return _fit(_products(pictures, masks))


def contrasts(pictures: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """For each pair, a number that is positive if the picture is brighter inside the mask and negative if darker."""
    return np.asarray(_products(pictures, masks)[:, :2].sum(axis=1))


def turned_fits(pictures: np.ndarray, masks: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each EXIF orientation from 1 to 8, with the `paired_fits` of the masks when they are turned that way."""
    swapped = masks[:, [1, 0, 2, 3]].swapaxes(2, 3).copy()
    for planes, signs, first in ((masks, 1, 1), (swapped, _SWAP_SIGNS, 5)):
        plain, mirrored, both, flipped = range(first, first + 4)
        reverse = planes[..., ::-1].copy()
        yield plain, _fit(_products(pictures, planes) * signs)
        yield mirrored, _fit(_products(pictures, reverse) * signs * _COLUMN_SIGNS)
        yield both, _fit(_products(pictures, reverse[:, :, ::-1]) * signs * _COLUMN_SIGNS * _ROW_SIGNS)
        yield flipped, _fit(_products(pictures, planes[:, :, ::-1]) * signs * _ROW_SIGNS)


def crossed_fits(pictures: np.ndarray, masks: np.ndarray) -> np.ndarray:
    """The fit of every mask (a column each) to every picture (a row each)."""
    left, right = (planes.reshape(len(planes), 2, -1) for planes in (pictures, masks))
    return np.asarray(SIGNED_WEIGHT * np.abs(left[:, 0] @ right[:, 0].T) + left[:, 1] @ right[:, 1].T)


def gain(fit: np.ndarray, rival: np.ndarray) -> np.ndarray:
    """How much better each `fit` is than its `rival`, from -1 to 1. It is 0.5 where the fit is twice as good."""
    fit, rival = np.maximum(fit, CHANCE_FIT), np.maximum(rival, CHANCE_FIT)
    return np.asarray((fit - rival) / np.maximum(fit, rival))


def evidence(gains: np.ndarray, weights: np.ndarray) -> float:
    """The weighted sum of `gains` over the root of their number, which chance alone keeps near 0 at any set size."""
    return float(gains @ weights / np.sqrt(max(weights.sum(), 1)))


def is_convincing(gains: np.ndarray, weights: np.ndarray, level: float, least_mean: float = LEAST_MEAN_GAIN) -> bool:
    """Whether the `evidence` reaches `level`, from gains that are not tiny on average."""
    return evidence(gains, weights) >= level and bool(gains @ weights >= least_mean * weights.sum())


def strongest_run(gains: np.ndarray, weights: np.ndarray) -> tuple[float, slice]:
    """The highest `evidence` among runs of 4, 8, 16... neighbours, and that run. Fewer than 4 are one run."""
    sums, totals = (np.concatenate([[0], np.cumsum(one)]) for one in (gains * weights, weights))
    best, length = (0.0, slice(0, len(gains))), 4
    while length <= len(gains):
        gained, weight = sums[length:] - sums[:-length], totals[length:] - totals[:-length]
        levels = np.where(gained >= LEAST_MEAN_GAIN * weight, gained / np.sqrt(np.maximum(weight, 1)), 0)
        if levels[start := int(levels.argmax())] > best[0]:
            best = float(levels[start]), slice(start, start + length)
        length *= 2
    return best


def _gradient_planes(small: np.ndarray, out: np.ndarray) -> np.ndarray:
    """Fill `out` with the four planes, each as long as the gradient, and return that length."""
    smooth = cv2.resize(cv2.GaussianBlur(small.astype(np.float32), (5, 5), 1.0), (SIDE, SIDE))
    x, y = cv2.Sobel(smooth, -1, 1, 0, dst=out[0]), cv2.Sobel(smooth, -1, 0, 1, dst=out[1])
    length: np.ndarray = cv2.magnitude(x, y) + 1e-6
    out[2], out[3] = (x * x - y * y) / length, 2 * x * y / length
    return length


def _products(pictures: np.ndarray, masks: np.ndarray) -> np.ndarray:
    return np.asarray(np.einsum("npij,npij->np", pictures, masks))


def _fit(products: np.ndarray) -> np.ndarray:
    return np.asarray(SIGNED_WEIGHT * np.abs(products[:, :2].sum(axis=1)) + products[:, 2:].sum(axis=1))
