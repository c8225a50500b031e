"""The defaults that depend on the data, read off a sample of the training images."""

import logging
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np

from mfseg.data import Case, Dataset
from mfseg.data.splitting.perceptual_hash import HashIndex, perceptual_hash
from mfseg.export.trained_model import TrainedModel
from mfseg.geometry import fit
from mfseg.reading.threads import in_threads
from mfseg.storage.models import ModelRecord, read_record, shipped_models
from mfseg.storage.network_spec import NetworkSpec
from mfseg.training.data import TrainingData

logger = logging.getLogger(__name__)

SAMPLE, THUMBNAIL, TEXTURE_SIDE = 128, 8, 96
SIZES = (256, 384, 512)
LEAST_LESION = 10  # pixels across, at the network's size; its masks are drawn in cells of 4
IMAGES_SHOWN = 4000  # in a whole training, times the square root of how many there are
MOST_EPOCHS = 300
LEAST_COLOUR = 3  # levels of colour that brightness does not explain, as it does in a tinted scan
# The share of a difference that images have in common: under 0.1 in dermoscopy, microscopy and photographs of polyps.
SYSTEMATIC = 0.3
# The logarithm of the ratio of vertical to horizontal detail: about 0.5 in ultrasound, and near 0 in those others.
LAYERED = 0.2
FEWEST_TO_TURN = 16  # images of a site, with fewer of which nothing shows that turning them over is harmless
GENERAL_MODEL = "mflunet-general"
GENERAL_MODELS = (GENERAL_MODEL, f"{GENERAL_MODEL}-fast")
CHOSEN = ("init", "epochs", "size", "colour", "upright", "mirrored")


class Look(NamedTuple):
    """What one image shows. `lesions` has each one's class, width, and place right of the middle, as shares."""

    thumbnail: np.ndarray
    colour: float
    layering: float
    lesions: np.ndarray


class Suited:
    """The settings that suit `data`.

    `size` is the least that leaves three lesions in four large enough to outline, and `epochs` grows as images get
    fewer. The images are `upright` unless every site's look the same whichever side is on top. They may not be
    `mirrored` if classes keep to different sides, as a left and a right lung do.
    """

    def __init__(self, data: TrainingData) -> None:
        self.data, cases = data, data.splits.train
        sites = [
            [case for case in cases if data.splits.sites[case] == site]
            for site in dict.fromkeys(data.sites_of(data.train))
        ]
        most = max(2 * FEWEST_TO_TURN, SAMPLE // len(sites))
        looks = [list(in_threads(self._look_at, own[:: math.ceil(len(own) / most)])) for own in sites]
        labels, widths, sides = np.concatenate([look.lesions for site in looks for look in site]).T
        small = np.quantile(widths, 0.25) if len(widths) else 1
        self.size = next((size for size in SIZES if small * size >= LEAST_LESION), SIZES[-1])
        self.epochs = min(MOST_EPOCHS, math.ceil(IMAGES_SHOWN / math.sqrt(len(cases))))
        self.colour = all(np.median([look.colour for look in site]) >= LEAST_COLOUR for site in looks)
        self.upright = not all(map(_has_no_top, looks))
        by_class = [sides[labels == label] for label in np.unique(labels)]
        self.mirrored = len({own.mean() > 0 for own in by_class if _is_systematic(own)}) < 2

    def start(self, network: Mapping[str, Any]) -> str | None:
        """The general model with the layers of `network`, if there is one and it has seen no held-out image."""
        spec, splits = NetworkSpec.of(network), self.data.splits
        for name in GENERAL_MODELS:
            if (record := general_record(name)) and NetworkSpec.of(record.network).has_layers_of(spec):
                if count := count_seen(record, self.data.dataset, [*splits.val, *splits.test]):
                    logger.warning("%s has seen %d of the held-out images, so training starts afresh", name, count)
                return None if count else name
        return None

    def synthetic_healthy(self, init: Any) -> bool:
        """Whether the start knows healthy images, and would forget them because these data have none."""
        if is_wanted := all(self.data.has_lesion) and knows_healthy(init):
            logger.warning(
                "%s knows healthy images, and yours have none. Some are made from the tissue beside your lesions, so "
                "that it forgets less, but expect more false alarms unless you add real ones with empty masks",
                init,
            )
        return is_wanted

    def _look_at(self, case: Case) -> Look:
        frame, truth = self.data.dataset.load(case)
        pixels, placement = fit(frame, SIZES[0])
        height, width = sides = [span.stop - span.start for span in (placement.rows, placement.columns)]
        middle = (placement.columns.start + placement.columns.stop) / 2
        lesions = [
            (one.label, math.sqrt(one.area / height / width), (one.left + one.pixels.shape[1] / 2 - middle) / width)
            for one in truth.lesions
        ]
        # In its true proportions, since stretching alone would make it look layered.
        shape = [max(TEXTURE_SIDE * side // max(sides), 2) for side in (width, height)]
        small = cv2.resize(pixels, shape, interpolation=cv2.INTER_AREA).astype(np.float32)
        grey = small.mean(axis=2)
        down, across = (np.sqrt(np.abs(np.diff(grey, axis=axis))).mean() ** 2 + 0.1 for axis in (0, 1))
        thumbnail = cv2.resize(grey, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
        return Look(thumbnail, _own_colour(small), math.log(down / across), np.reshape(lesions, (-1, 3)))


def _own_colour(picture: np.ndarray) -> float:
    """The median colour that is left when all that follows from brightness is taken away."""
    pixels = picture.reshape(-1, 3)
    brightness = np.column_stack([pixels.mean(axis=1), np.ones(len(pixels))])
    return float(np.median(np.ptp(pixels - brightness @ np.linalg.lstsq(brightness, pixels)[0], axis=1)))


def _has_no_top(looks: Sequence[Look]) -> bool:
    """True only if there are enough images, and neither their brightness nor their texture has a direction."""
    grey = np.array([look.thumbnail for look in looks])
    return not (
        len(looks) < FEWEST_TO_TURN
        or _is_systematic((grey - grey[:, ::-1]) / (grey.std(axis=(1, 2), keepdims=True) + 1))
        or abs(np.median([look.layering for look in looks])) > LAYERED
    )


def knows_healthy(init: Any) -> bool:
    """Whether a start tells healthy images from others of their kind. A general model is of no one kind."""
    return init is not None and str(init) not in GENERAL_MODELS and TrainedModel(init).record.knows_healthy


def general_record(name: str = GENERAL_MODEL) -> ModelRecord | None:
    folder = shipped_models().get(name)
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
