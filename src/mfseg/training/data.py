"""Finding and dividing the cases of a training run."""

import logging
from collections.abc import Mapping
from typing import Any

from mfseg.data import Dataset, Splits, find_dataset, split
from mfseg.errors import InputError
from mfseg.reading import open_scan
from mfseg.reading.threads import in_threads
from mfseg.storage.config_values import path_setting
from mfseg.storage.models import UNTELLING_MODALITIES

logger = logging.getLogger(__name__)


class TrainingData:
    """The data set, checked and split; `train` and `val` list the items that `LoadCased` takes."""

    def __init__(
        self, dataset_dir: Any, splits: Any, seed: int, options: Mapping[str, Any], find_copies: bool = True
    ) -> None:
        root = path_setting("dataset_dir", dataset_dir)
        self.dataset = find_dataset(root, **options)
        table = None if splits is None else path_setting("splits", splits)
        self.splits = split(self.dataset, table, seed, find_copies=find_copies)
        for problem in (*self.dataset.problems, *self.splits.problems):
            logger.warning("%s", problem)
        if not self.splits.train or not self.splits.val:
            sizes = f"{len(self.splits.train)} and {len(self.splits.val)}"
            raise InputError(root, f"training needs images both to train on and to validate on; the split has {sizes}")
        counts = (len(cases) for cases in (self.splits.train, self.splits.val, self.splits.test))
        logger.info("%d images to train on, %d to validate on and %d kept for testing, %s", *counts, self.splits.origin)
        self.class_names = list(self.dataset.class_names)
        if len(self.class_names) > 1:
            logger.info("the classes are: %s", ", ".join(self.class_names))
        self.train, self.val = ([{"case": case} for case in cases] for cases in (self.splits.train, self.splits.val))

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
