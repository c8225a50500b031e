"""From a folder to a data set."""

from pathlib import Path
from typing import Unpack

from mfseg.data.dataset import Case, Dataset
from mfseg.data.options import DataOptions
from mfseg.data.pairing import pair
from mfseg.data.problems import Problem
from mfseg.errors import InputError
from mfseg.reading import find_images


def find_dataset(root: str | Path, **options: Unpack[DataOptions]) -> Dataset:
    root = Path(root)
    masks = pair(list(find_images(root)))
    cases = [Case(image.relative_to(root).as_posix(), image) for image in masks if masks[image]]
    if not cases:
        raise InputError(root, "no image with a mask was found")
    problems = [Problem("unpaired", str(image), "has no mask") for image in masks if not masks[image]]
    return Dataset(root, cases, ("lesion",), problems, masks)
