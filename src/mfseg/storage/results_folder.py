"""The folder that `mfseg predict` writes: its parts, and the marker that tells it from a user's own files.

In format 1 the marker is a sentence. In format 2 it is JSON, and the folder holds records of what was written.
"""

import json
import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from filelock import FileLock

from mfseg.errors import InputError
from mfseg.storage.files import file_digest, write_json
from mfseg.storage.results_records import EARLIER_RESULTS, check_table_unchanged, record_table, set_aside
from mfseg.storage.results_tables import FILES, LESIONS

FORMAT_VERSION = 2
MASKS, OVERLAYS, NIFTI, DICOM_SEG = RESULT_FOLDERS = ("masks", "overlays", "nifti", "dicom_seg")
COCO = "coco.json"
TABLES = (FILES.file_name, LESIONS.file_name, COCO)
MARKER, LOCK = ".mfseg-predictions", ".mfseg-lock"
FRAME_MASK = re.compile(r"frame_[0-9]{5,}")


def grey_step(class_count: int) -> int:
    """Class `k` is saved as `k` times this grey level, so that it shows in any viewer."""
    return 255 // class_count


def without_results(folder: Path, paths: Iterable[Path], keep_masks: bool = False) -> list[Path]:
    """Those of `paths`, which lie below `folder`, that are not the results of an earlier prediction."""
    results = {*RESULT_FOLDERS, *TABLES, EARLIER_RESULTS}
    results -= {MASKS, NIFTI, DICOM_SEG} if keep_masks else set()

    @cache
    def is_result(candidate: Path) -> bool:
        if candidate == folder:
            return False
        is_marked = candidate.name in results and (candidate.parent / MARKER).exists()
        return is_marked or is_result(candidate.parent)

    return [path for path in paths if not is_result(path)]


def check_writable(out: Path) -> None:
    """Refuse a folder in a newer format, or one whose tables a user has edited. Hold `tables_lock` for it."""
    version = _format_version(out)
    if version > FORMAT_VERSION:
        raise InputError(out, f"a newer mfseg wrote it (format {version}, not {FORMAT_VERSION}); upgrade mfseg")
    if version == FORMAT_VERSION:
        for table in TABLES:
            check_table_unchanged(out / table)


def mark(out: Path) -> None:
    """Mark `out` as a results folder in the present format. Hold `tables_lock` for it."""
    if _format_version(out) == FORMAT_VERSION:
        return
    # Format 1 cannot show whether its tables were edited, so a copy of each is kept.
    for table in TABLES:
        if (out / table).exists():
            set_aside(out, table)
            record_table(out / table, [file_digest(out / table)])
    about = "mfseg predict may replace its own results in this folder, and never takes them for inputs."
    write_json(out / MARKER, {"format_version": FORMAT_VERSION, "about": about})


def tables_lock(out: Path) -> FileLock:
    """Runs that share a folder take turns with its tables."""
    return FileLock(out / LOCK)


def _format_version(out: Path) -> int:
    """A folder with no marker counts as format 1, since it has no records either."""
    try:
        return int(json.loads((out / MARKER).read_bytes())["format_version"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return 1
