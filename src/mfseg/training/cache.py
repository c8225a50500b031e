"""Cases read once, and kept at the network's size."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from mfseg.reading.threads import in_threads
from mfseg.storage.files import writing_to
from mfseg.transforms import to_unit
from mfseg.transforms.batch import on_device

LARGEST_IN_MEMORY = 2**30  # bytes


class CachedCases(torch.utils.data.Dataset):
    """The images and labels that `transform` makes of `data`, each kind in one tensor, with the entries in `keep`.

    The tensors lie on `device` if they take under a quarter of its free memory. Large ones that stay on the host are
    mapped from nameless files in `scratch`, so a data set need not fit in memory.
    """

    def __init__(
        self,
        data: Sequence[Mapping[str, Any]],
        transform: Callable[[Mapping[str, Any]], dict[str, Any]],
        device: str | torch.device = "cpu",
        scratch: Path | None = None,
        keep: Sequence[str] = ("digest",),
    ) -> None:
        self.device = torch.device(device)
        first = transform(data[0])
        size = len(data) * (first["image"].nbytes + first["label"].nbytes)
        allocate = _in_memory if size <= LARGEST_IN_MEMORY else partial(_mapped, scratch)
        self.tensors = {key: allocate(len(data), first[key]) for key in ("image", "label")}

        def load(index: int) -> tuple[dict[str, Any], int]:
            item = transform(data[index])
            for key, tensor in self.tensors.items():
                tensor.numpy()[index] = item[key].numpy()
            return {key: item[key] for key in keep}, len(item["truth"].lesions)

        loaded = list(
            tqdm(in_threads(load, range(len(data))), "reading", len(data), leave=False, delay=2, disable=None)
        )
        self.kept = {key: [entries[key] for entries, _ in loaded] for key in keep}
        self.most_lesions = max(count for _, count in loaded)
        if self.device.type == "cuda" and size < torch.cuda.mem_get_info(self.device)[0] / 4:
            self.tensors = {key: tensor.to(self.device) for key, tensor in self.tensors.items()}

    def __len__(self) -> int:
        return len(self.tensors["image"])

    def __getitem__(self, indices: Any) -> dict[str, Any]:
        """A batch on the device, as the transforms take it."""
        places = torch.as_tensor(indices).reshape(-1)
        image, label = (tensor.index_select(0, on_device(places, tensor.device)) for tensor in self.tensors.values())
        kept = {key: [entries[index] for index in places.tolist()] for key, entries in self.kept.items()}
        return {**kept, "image": to_unit(on_device(image, self.device)), "label": on_device(label, self.device).float()}


def _in_memory(count: int, like: Tensor) -> Tensor:
    return like.new_empty(count, *like.shape)


def _mapped(scratch: Path | None, count: int, like: Tensor) -> Tensor:
    folder = scratch or Path(tempfile.gettempdir())
    folder.mkdir(parents=True, exist_ok=True)
    # Hidden, since on Windows it has a name, and a run refuses a folder that holds other files.
    with writing_to(folder), tempfile.TemporaryFile(dir=folder, prefix=".") as file:
        # Really written: a full disk under a mapped file with holes would end the process without a word.
        file.writelines(repeat(bytes(like.nbytes), count))
        file.flush()
        return torch.from_numpy(np.memmap(file, like.numpy().dtype, "r+", shape=(count, *like.shape)))
