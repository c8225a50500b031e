"""Data loaders that work on whole batches, on the device."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from ignite.engine import Engine, Events
from monai.transforms import Compose

from mfseg.training.balance import epoch_order
from mfseg.training.cache import CachedCases
from mfseg.training.distributed import rank, rank_count

# A GPU takes as long to launch an augmentation for one batch as for many.
IMAGES_AT_ONCE_ON_GPU = 128
GENTLE_STRENGTH = 0.4


class ShuffledBatches:
    """Augmented batches, all full: the last is topped up from the first. Ranks share out each epoch's cases.

    An epoch's batches depend only on the seed and its number, so a resumed run goes on as it would have. Attach this
    to the trainer, for it to learn that number. In the last `gentle_epochs`, augmentation has narrower ranges.
    `weights` says how often each case is drawn in an epoch.
    """

    def __init__(
        self,
        dataset: CachedCases,
        batch_size: int,
        transforms: Sequence[Callable],
        seed: int,
        gentle_epochs: int = 0,
        weights: np.ndarray | None = None,
    ) -> None:
        self.dataset, self.seed, self.gentle_epochs = dataset, seed, gentle_epochs
        self.weights = np.ones(len(dataset)) if weights is None else weights
        self.batch_size = min(batch_size, math.ceil(len(dataset) / rank_count()))
        self.transform = Compose(transforms)
        self.together = 1 if dataset.device.type == "cpu" else max(1, IMAGES_AT_ONCE_ON_GPU // self.batch_size)
        self.epoch, self.epochs_left = 1, math.inf

    def attach(self, trainer: Engine) -> None:
        trainer.add_event_handler(Events.EPOCH_STARTED, self._follow)

    def _follow(self, trainer: Any) -> None:
        self.epoch, self.epochs_left = trainer.state.epoch, trainer.state.max_epochs - trainer.state.epoch

    def __len__(self) -> int:
        return math.ceil(len(self.dataset) / (self.batch_size * rank_count()))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        random = np.random.default_rng([self.seed, self.epoch])
        seed = int(random.integers(2**31)) + rank()
        self.transform.set_random_state(seed)
        torch.manual_seed(seed)
        order = np.resize(epoch_order(self.weights, random), len(self) * self.batch_size * rank_count())
        strength = GENTLE_STRENGTH if self.epochs_left < self.gentle_epochs else 1.0
        for places in torch.from_numpy(order[rank() :: rank_count()].copy()).split(self.together * self.batch_size):
            batches = self.transform({**self.dataset[places], "epochs_left": self.epochs_left, "strength": strength})
            for image, label in zip(*(batches[key].split(self.batch_size) for key in ("image", "label")), strict=True):
                yield {"image": image, "label": label}


class OrderedBatches:
    """This rank's share of the cases. `places` says which they are, since a rank with none left repeats one."""

    def __init__(self, dataset: CachedCases, batch_size: int, transform: Callable) -> None:
        self.dataset, self.transform = dataset, transform
        places = torch.arange(max(len(dataset), rank_count())) % len(dataset)
        self.batches = places[rank() :: rank_count()].split(batch_size)

    def __len__(self) -> int:
        return len(self.batches)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return (self.transform(self.dataset[places]) | {"places": places.tolist()} for places in self.batches)
