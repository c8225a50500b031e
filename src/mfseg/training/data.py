"""Finding and dividing the cases of a training run."""

import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mfseg.data import Dataset, Splits, find_dataset, split
from mfseg.errors import InputError
from mfseg.reading import open_scan
from mfseg.reading.threads import in_threads
from mfseg.storage.config_values import paths_setting
from mfseg.storage.models import UNTELLING_MODALITIES
from mfseg.training.balance import sampling_weights

logger = logging.getLogger(__name__)


class TrainingData:
    """The data set of one folder or several, checked and split.

    `train` and `val` list the items that `LoadCased` takes. `has_lesion` follows the order of `train`.
    """

    def __init__(
        self, dataset_dir: Any, splits: Any, seed: int, options: Mapping[str, Any], find_copies: bool = True
    ) -> None:
        self.dataset = find_dataset(paths_setting("dataset_dir", dataset_dir), **options)
        tables, root = None if splits is None else paths_setting("splits", splits), self.dataset.root
        self.splits = split(self.dataset, tables, seed, find_copies=find_copies)
        for problem in (*self.dataset.problems, *self.splits.problems):
            logger.warning("%s", problem)
        if not self.splits.train or not self.splits.val:
            sizes = f"{len(self.splits.train)} and {len(self.splits.val)}"
            raise InputError(root, f"training needs images both to train on and to validate on; the split has {sizes}")
        self.has_lesion = [self.dataset.has_lesion(case) for case in self.splits.train]
        if not any(self.has_lesion):
            cause = f"no lesion is marked on any of its {len(self.has_lesion)} training images"
            raise InputError(root, f"{cause}; `mfseg inspect` shows how its masks were read")
        self.train, self.val = ([{"case": case} for case in cases] for cases in (self.splits.train, self.splits.val))
        counts = (len(cases) for cases in (self.splits.train, self.splits.val, self.splits.test))
        logger.info("%d images to train on, %d to validate on and %d kept for testing, %s", *counts, self.splits.origin)
        logger.info("grouped by: %s", self.splits.grouped_by)
        if len(sites := Counter(self.sites_of(self.train))) > 1:
            logger.info("images to train on by site: %s", ", ".join(f"{site} {sites[site]}" for site in sites))
        self.class_names = list(self.dataset.class_names)
        if len(self.class_names) > 1:
            logger.info("the classes are: %s", ", ".join(self.class_names))

    def sites_of(self, items: Sequence[Mapping[str, Any]]) -> list[str]:
        return [self.splits.sites[item["case"]] for item in items]

    def sampling_weights(self, items: Sequence[Mapping[str, Any]]) -> np.ndarray:
        return sampling_weights(self.sites_of(items), [self.dataset.has_lesion(item["case"]) for item in items])

    def modalities(self) -> list[str]:
        """The DICOM codes that the training images give."""
        images = list({case.image for case in self.splits.train})
        codes = set(in_threads(lambda image: open_scan(image).modality, images))
        return sorted(code for code in codes if code and code not in UNTELLING_MODALITIES)


def describe(dataset: Dataset, splits: Splits) -> dict[str, Any]:
    """Counts, and hashes of the contents: nothing that names a file or a patient."""
    parts = {"train": splits.train, "val": splits.val, "test": splits.test}
    return {f"{part}_images": len(cases) for part, cases in parts.items()} | {
        f"{part}_fingerprint": dataset.fingerprint(parts[part]) for part in ("train", "val")
    }
