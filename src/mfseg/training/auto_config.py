"""The defaults that depend on the data, read off a sample of the training images."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np

from mfseg.data import Case, Dataset
from mfseg.data.splitting.perceptual_hash import HashIndex, perceptual_hash
from mfseg.geometry import fit
from mfseg.reading.threads import in_threads
from mfseg.storage.models import ModelRecord, read_record, shipped_models
from mfseg.storage.network_spec import NetworkSpec
from mfseg.training.data import TrainingData

logger = logging.getLogger(__name__)

SAMPLE, THUMBNAIL = 128, 8
SIZES = (256, 384, 512)
LEAST_LESION = 10  # pixels across, at the network's size; its masks are drawn in cells of 4
IMAGES_SHOWN = 3000  # in a whole training, times the square root of how many there are
MOST_EPOCHS = 300
LEAST_COLOUR = 5  # levels between a pixel's strongest and weakest channel
# The share of a difference that images have in common: about 0.7 from top to bottom in ultrasound, and under 0.1 in
# dermoscopy, microscopy and photographs of polyps.
SYSTEMATIC = 0.3
GENERAL_MODEL = "mflunet-general"
CHOSEN = ("init", "epochs", "size", "colour", "upright", "mirrored")


class Suited:
    """`size` is the least that leaves three lesions in four large enough to outline. `epochs` grows as images get
    fewer. The images are `upright` if their tops differ from their bottoms in one way, and may not be `mirrored` if
    classes keep to different sides, as a left and a right lung do.
    """

    def __init__(self, data: TrainingData) -> None:
        self.data, cases = data, data.splits.train
        sample = cases[:: math.ceil(len(cases) / SAMPLE)]
        thumbnails, lesions = zip(*in_threads(self._look_at, sample), strict=True)
        labels, widths, sides = np.concatenate(lesions).T
        small = np.quantile(widths, 0.25) if len(widths) else 1
        self.size = next((size for size in SIZES if small * size >= LEAST_LESION), SIZES[-1])
        self.epochs = min(MOST_EPOCHS, math.ceil(IMAGES_SHOWN / math.sqrt(len(cases))))
        self.colour = bool(np.median(np.ptp(thumbnails, axis=3).mean(axis=(1, 2))) >= LEAST_COLOUR)
        grey = np.mean(thumbnails, axis=3)
        self.upright = _is_systematic((grey - grey[:, ::-1]) / (grey.std(axis=(1, 2), keepdims=True) + 1))
        by_class = [sides[labels == label] for label in np.unique(labels)]
        self.mirrored = len({own.mean() > 0 for own in by_class if _is_systematic(own)}) < 2

    def start(self, network: Mapping[str, Any]) -> str | None:
        """The general model, if it has the layers of `network` and has seen none of the held-out images."""
        record, splits = general_record(), self.data.splits
        if record is None or not NetworkSpec.of(record.network).has_layers_of(NetworkSpec.of(network)):
            return None
        if count := count_seen(record, self.data.dataset, [*splits.val, *splits.test]):
            logger.warning("%s has seen %d of the held-out images, so training starts afresh", GENERAL_MODEL, count)
        return None if count else GENERAL_MODEL

    def _look_at(self, case: Case) -> tuple[np.ndarray, np.ndarray]:
        """A thumbnail, and each lesion's class, width and place right of the middle, as shares of the image."""
        frame, truth = self.data.dataset.load(case)
        pixels, placement = fit(frame, SIZES[0])
        height, width = (span.stop - span.start for span in (placement.rows, placement.columns))
        middle = (placement.columns.start + placement.columns.stop) / 2
        lesions = [
            (one.label, math.sqrt(one.area / height / width), (one.left + one.pixels.shape[1] / 2 - middle) / width)
            for one in truth.lesions
        ]
        return cv2.resize(pixels, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA), np.reshape(lesions, (-1, 3))


def general_record() -> ModelRecord | None:
    folder = shipped_models().get(GENERAL_MODEL)
    return read_record(folder) if folder else None


def count_seen(record: ModelRecord, dataset: Dataset, cases: Sequence[Case]) -> int:
    seen = HashIndex(record.seen)
    return sum(in_threads(lambda case: perceptual_hash(dataset.frame(case)) in seen, cases))


def in_words(chosen: Mapping[str, Any]) -> str:
    phrases = {
        "init": f"start from {chosen.get('init') or 'random weights'}",
        "epochs": f"{chosen.get('epochs')} epochs",
        "size": f"{chosen.get('size')} pixels a side",
        "colour": "colour images" if chosen.get("colour") else "grey images",
        "upright": "the top stays on top" if chosen.get("upright") else "any side may be on top",
        "mirrored": "left and right may be swapped" if chosen.get("mirrored") else "never swap left and right",
    }
    return "; ".join(phrases[key] for key in chosen)


def _is_systematic(differences: Sequence[np.ndarray] | np.ndarray) -> bool:
    """Chance alone gives N images 1 / N in common, so a handful seem systematic, which is the safe mistake."""
    common, whole = np.square(np.mean(differences, axis=0)).sum(), np.mean(np.square(differences), axis=0).sum()
    return bool(common > SYSTEMATIC * whole)
