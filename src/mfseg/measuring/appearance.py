"""Telling from its pixels that a picture is unlike all that a model was trained on, or shows nothing at all.

A picture is described by a few statistics of its colour and texture. A model's record holds their mean and spread over
its training images, and over copies altered as another scanner might. The statistics are stored in models, so their
recipe must never change.
"""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import cv2
import numpy as np

from mfseg.geometry import fit
from mfseg.storage.models import APPEARANCE_STATISTICS

SIDE = 64
# A picture is unfamiliar if it lies further out than this share of the training images and their altered copies.
FAMILIAR_SHARE = 0.985
LEAST_SPREAD = 0.04  # of any mixture of the statistics, so that a few alike images do not make all others strange

Appearance = Mapping[str, Any]
"""The statistics' `mean`, and the `whitening` matrix that puts the edge of the familiar at a distance of 1."""

_GREY_AND_CHROMA = np.array([[1 / 3, 1 / 3, 1 / 3], [1, -1, 0], [0, 1, -1]], np.float32)
_SQUARE = np.ones((3, 3), np.uint8)


def appearance_of(images: Iterable[np.ndarray]) -> Appearance:
    described = np.array([_statistics(image) for image in images])
    mean = described.mean(axis=0)
    spread = np.cov(described.T, bias=True) + LEAST_SPREAD**2 * np.eye(APPEARANCE_STATISTICS)
    whitening = np.linalg.inv(np.linalg.cholesky(spread))
    edge = np.quantile(np.linalg.norm((described - mean) @ whitening.T, axis=1), FAMILIAR_SHARE)
    return {
        "mean": mean.round(4).tolist(),
        "whitening": (whitening / max(edge, APPEARANCE_STATISTICS**0.5)).round(4).tolist(),
    }


def strangeness(image: np.ndarray, appearance: Appearance) -> float:
    """The picture's Mahalanobis distance from the training images. Above 1, it is unfamiliar."""
    return math.hypot(*np.dot(appearance["whitening"], np.subtract(_statistics(image), appearance["mean"])))


def shows_nothing(image: np.ndarray, appearance: Appearance) -> bool:
    """True for pure noise, and for an unfamiliar picture that is smooth all over, grainy, or a page of text."""
    # This runs on every picture, so most must be cleared by a few samples.
    samples = cv2.resize(image, (32, 32), interpolation=cv2.INTER_NEAREST)
    grey = samples if samples.ndim == 2 else cv2.cvtColor(samples, cv2.COLOR_RGB2GRAY)
    roughness = cv2.norm(cv2.Laplacian(grey, cv2.CV_16S)[1:-1, 1:-1], cv2.NORM_L1) / 30**2
    spread = cv2.meanStdDev(grey)[1].item()
    if roughness < 1.5:
        return strangeness(image, appearance) > 1
    if roughness > 2.8 * spread:
        return _is_white_noise(image, spread) or strangeness(image, appearance) > 1
    return roughness > 8 and _is_like_a_page(grey) and strangeness(image, appearance) > 1.5


def _is_white_noise(image: np.ndarray, spread: float) -> bool:
    """Whether no patch's mean stands out by more than chance. Noise can pass for a familiar field of tiny nuclei."""
    patch_area = image.shape[0] * image.shape[1] / 32**2
    means = np.atleast_3d(cv2.resize(image, (32, 32), interpolation=cv2.INTER_AREA)).mean(axis=2)
    return patch_area >= 16 and bool(np.abs(means - means.mean()).max() < 5 * spread / patch_area**0.5)


def _is_like_a_page(grey: np.ndarray) -> bool:
    """Whether it is mostly one level, and the rest is many thin marks."""
    counts = np.bincount(grey.ravel() // 16)
    if counts.max() < 0.5 * grey.size:
        return False
    ink = (np.abs(grey - (16.0 * counts.argmax() + 8)) > 32).view(np.uint8)
    return cv2.connectedComponents(ink, connectivity=4)[0] > 5 and cv2.erode(ink, _SQUARE).sum() < 0.1 * ink.sum()


def _statistics(image: np.ndarray) -> list[float]:
    """Of the picture's content, without the flat surround that scanners and endoscopes put round it."""
    small = fit(image, SIDE)[0]
    colours = cv2.transform((small if small.ndim == 3 else cv2.merge([small] * 3)).astype(np.float32), _GREY_AND_CHROMA)
    grey = cv2.extractChannel(colours, 0)
    content = cv2.compare(cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, _SQUARE), 1.5, cv2.CMP_GT)  # type: ignore[call-overload]
    share = cv2.countNonZero(content) / SIDE**2
    where = content if share > 0.05 else None
    (level, red, green), (contrast, *chroma) = (one.ravel().tolist() for one in cv2.meanStdDev(colours, mask=where))
    scores = (grey - level) * (1 / (contrast + 0.01))
    skew = cv2.mean(scores * scores * scores, where)[0]
    level, contrast = level + 1, contrast + 1
    statistics = [math.log(level), math.log(contrast / level), math.asinh(skew), share]
    # A tinted grey scan has colour, but none that its brightness does not explain.
    explained = cv2.mean(colours * scores[..., None], where)[1:3]
    own_colour = math.sqrt(max(0, sum(whole**2 - part**2 for whole, part in zip(chroma, explained, strict=True))))
    statistics += [red / (level + 20), green / (level + 20), math.log((own_colour + 0.5) / contrast)]
    for width in (3, 7, 15):
        blurred = cv2.blur(grey, (width, width))
        slopes = (np.abs(cv2.Sobel(grey, -1, *order, ksize=1)) for order in ((1, 0), (0, 1)))
        detail = cv2.absdiff(grey, blurred)
        # Means of roots are swayed less by text and edges; set against the plain mean, they show how sparse detail is.
        typical, across, down = (cv2.mean(cv2.sqrt(one), where)[0] ** 2 + 0.1 for one in (detail, *slopes))
        sparseness = (cv2.mean(detail, where)[0] + 0.1) / typical
        statistics += [math.log(typical / contrast), 2 * math.log(sparseness), math.log(down / across)]
        grey = blurred
    return statistics
