"""The folder that `mfseg predict` writes: its parts, and the marker that tells it from a user's own files."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from filelock import FileLock

from mfseg.storage.results_tables import FILES, LESIONS

MASKS, OVERLAYS, NIFTI, DICOM_SEG = RESULT_FOLDERS = ("masks", "overlays", "nifti", "dicom_seg")
COCO = "coco.json"
MARKER, LOCK = ".mfseg-predictions", ".mfseg-lock"
FRAME_MASK = re.compile(r"frame_[0-9]{5,}")


def grey_step(class_count: int) -> int:
    """Class `k` is saved as `k` times this grey level, so that it shows in any viewer."""
    return 255 // class_count


def without_results(folder: Path, paths: Iterable[Path], keep_masks: bool = False) -> list[Path]:
    """`paths`, which lie below `folder`, less the results of any earlier prediction into it."""
    results = {*RESULT_FOLDERS, COCO, FILES.file_name, LESIONS.file_name}
    results -= {MASKS, NIFTI, DICOM_SEG} if keep_masks else set()

    @cache
    def is_result(candidate: Path) -> bool:
        if candidate == folder:
            return False
        is_marked = candidate.name in results and (candidate.parent / MARKER).exists()
        return is_marked or is_result(candidate.parent)

    return [path for path in paths if not is_result(path)]


def mark(out: Path) -> None:
    if not (marker := out / MARKER).exists():
        marker.write_bytes(b"mfseg predict may replace the results in this folder, and never takes them for inputs.\n")


def tables_lock(out: Path) -> FileLock:
    """Runs that share a folder take turns with its tables."""
    return FileLock(out / LOCK)
