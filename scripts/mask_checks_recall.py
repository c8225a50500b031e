"""How often the mask checks catch faults made on purpose in real data sets, and how often they object to no fault.

    python scripts/mask_checks_recall.py DATA... [--sizes 6 12 30 100] [--trials 10]

Each trial takes a run of neighbouring cases that have a lesion, as a user's small data set might be.
"""

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

from mfseg.data import find_dataset
from mfseg.data.checks.running import CHECKS, check_masks
from mfseg.data.checks.subjects import Subject
from mfseg.data.masks.legend import Legend, Meaning
from mfseg.data.masks.values import Layer, mask_regions
from mfseg.errors import InputError

Fault = Callable[[np.ndarray, np.random.Generator], np.ndarray]
FAULTS: dict[str, Fault] = {
    "none": lambda masks, random: masks,
    "upside down": lambda masks, random: masks[:, ::-1],
    "mirrored": lambda masks, random: masks[:, :, ::-1],
    "a third upside down": lambda masks, random: np.array([m if n % 3 else m[::-1] for n, m in enumerate(masks)]),
    "off by one": lambda masks, random: np.roll(masks, 1, axis=0),
    "shuffled": lambda masks, random: random.permutation(masks),
}


def small_pairs(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    """The thumbnails of the cases with a lesion, and their masks at the same size."""
    dataset = find_dataset(folder)
    cases = [case for case in dataset.cases if dataset.has_lesion(case)]
    pictures = np.array([dataset.records[case].thumbnail for case in cases])
    masks = (np.uint8(255) * (dataset.outlines(case).class_map() > 0) for case in cases)
    return pictures, np.array([cv2.resize(mask, pictures.shape[1:], interpolation=cv2.INTER_AREA) for mask in masks])


def is_caught(pictures: np.ndarray, masks: np.ndarray) -> bool:
    """Whether the checks refuse the pairs, correct them, or leave any out."""
    subjects = []
    for number, (picture, mask) in enumerate(zip(pictures, masks, strict=True)):
        path = Path(f"{number}.png")
        layer = Layer(path, tuple(mask_regions((mask > 127).view(np.uint8), path)))
        subjects.append(Subject(path.name, picture, picture.shape, [layer], Legend(Meaning.BINARY)))
    try:
        return bool(check_masks(Path(), subjects, CHECKS, values_are_given=True, turn_is_given=False))
    except InputError:
        return True


def caught_counts(
    pictures: np.ndarray, masks: np.ndarray, fault: Fault, sizes: Sequence[int], trials: int
) -> list[int]:
    """For each of `sizes`, in how many trials the fault was caught."""
    random = np.random.default_rng(0)
    counts = []
    for size in sizes:
        starts = random.integers(max(len(masks) - size, 0) + 1, size=trials)
        runs = [slice(start, start + size) for start in starts]
        counts.append(sum(is_caught(pictures[run], fault(masks[run], random)) for run in runs))
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="+")
    parser.add_argument("--sizes", type=int, nargs="+", default=[6, 12, 30, 100])
    parser.add_argument("--trials", type=int, default=10)
    args = parser.parse_args()
    for folder in args.data:
        pairs = small_pairs(folder)
        print(f"{folder.name}: caught in {args.trials} trials, with {args.sizes} cases")
        for name, fault in FAULTS.items():
            print(f"  {name:<22}{caught_counts(*pairs, fault, args.sizes, args.trials)}", flush=True)


if __name__ == "__main__":
    main()
