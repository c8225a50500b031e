"""Telling the files that a model wrote from those that a person drew, so that a model is never taken for the truth."""

import filecmp
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from mfseg.data.annotations.inventory import unused
from mfseg.data.masks.values import read_mask
from mfseg.data.problems import Problem
from mfseg.errors import InputError, MfsegError
from mfseg.storage.results_folder import COCO, MASKS, NIFTI, RESULT_FOLDERS, without_results
from mfseg.storage.results_tables import FILES, LESIONS

IF_CHECKED = "If a person has checked and corrected them, name them with --masks"
# MONAI Label files each label under a tag. Only the final ones were submitted by a person.
LABELS, FINAL, ORIGINAL, LABEL_STATE = "labels", "final", "original", ".mfseg-label"
_MODEL_WORDS = {
    *("pred", "preds", "predict", "predicted", "prediction", "predictions"),
    *("inference", "pseudo", "auto", "automatic"),
}


def says_model(words: Iterable[str]) -> bool:
    """Whether these words of a mask's path call it a model's: `a_pred.png`, or Cellpose's `a_cp_masks.png`."""
    words = set(words)
    return not _MODEL_WORDS.isdisjoint(words) or {"cp", "masks"} <= words


def without_model_files(root: Path, files: list[Path], named: Sequence[Path]) -> tuple[list[Path], list[Problem]]:
    """`files`, less those that `mfseg predict` or a labelling server's model wrote, and notes that say so.

    `named` are the files that --masks selects. If all of those are a model's, the user has chosen them on purpose.
    """
    kept = set(without_results(root, files))
    results = [path for path in files if path not in kept]
    results += _moved_results(root, [path for path in files if path in kept])
    groups = {
        "results of mfseg predict": results,
        "copies of masks from mfseg predict": [] if named else _copies(results, files),
        "unsubmitted outlines of MONAI Label": _unsubmitted_labels(root, files),
    }
    aside = {path for paths in groups.values() for path in paths}
    if named and aside.issuperset(named):
        aside -= set(without_results(root, named, keep_masks=True) or named)
    notes = [] if named else [note for what, paths in groups.items() for note in unused(root, paths, what, IF_CHECKED)]
    return [path for path in files if path not in aside], notes


def _moved_results(root: Path, files: Sequence[Path]) -> list[Path]:
    """Results that were copied without their hidden marker. They are known by the two tables beside them."""
    tops = {
        path.parent / name
        for path in files
        if path.name == FILES.file_name and _holds_results_tables(path.parent)
        for name in (*RESULT_FOLDERS, COCO, FILES.file_name, LESIONS.file_name)
    }
    return [path for path in files if path in tops or not tops.isdisjoint(path.parents)] if tops else []


def _holds_results_tables(folder: Path) -> bool:
    with suppress(MfsegError, OSError):
        return bool(FILES.read(folder)) and (folder / LESIONS.file_name).exists()
    return False


def _copies(results: Sequence[Path], files: Sequence[Path]) -> list[Path]:
    """The files that have the name and the bytes of a predicted mask, unless all of those are empty."""
    masks = defaultdict(list)
    for path in results:
        if MASKS in path.parts or NIFTI in path.parts:
            masks[path.name].append(path)
    own = set(results)
    with suppress(InputError, OSError):
        copies = [
            path
            for path in files
            if path.name in masks and path not in own
            if any(filecmp.cmp(path, mask, shallow=False) for mask in masks[path.name])
        ]
        return copies if any(read_mask(path).any() for path in copies) else []
    return []


def _unsubmitted_labels(root: Path, files: Sequence[Path]) -> list[Path]:
    by_tag: dict[Path, list[Path]] = defaultdict(list)
    has_original_images = False
    for path in files:
        folders = path.parts[len(root.parts) : -1]
        if LABELS in folders[:-1]:
            by_tag[root.joinpath(*folders[: folders.index(LABELS) + 2])].append(path)
        elif ORIGINAL in folders:
            has_original_images = True
    found = []
    for folder, paths in by_tag.items():
        studies = folder.parent.parent
        is_served = (studies / LABEL_STATE).exists() or any(studies.glob("datastore*.json"))
        # In an ordinary data set, `labels/original` may simply go with `images/original`.
        is_first_guess = folder.name == ORIGINAL and (not has_original_images or folder.with_name(FINAL) in by_tag)
        if is_first_guess or (is_served and folder.name != FINAL):
            found += paths
    return found
