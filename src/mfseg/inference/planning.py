"""From the paths that a user gives to a job for each image."""

import logging
import os
from collections.abc import Sequence
from itertools import compress
from pathlib import Path

from mfseg.data.annotations.pairing import without_masks
from mfseg.data.problems import relative_name, some
from mfseg.errors import MfsegError
from mfseg.reading import find_images
from mfseg.reading.threads import in_threads
from mfseg.storage.files import absolute, writing_to
from mfseg.storage.output_lock import locked_output
from mfseg.storage.results_folder import check_writable, mark, tables_lock, without_results
from mfseg.storage.results_tables import FILES
from mfseg.writing.jobs import Job
from mfseg.writing.naming import check_safe, name_jobs

log = logging.getLogger(__name__)


def plan(
    paths: Sequence[str | Path], out: str | Path, *, keep_masks: bool = False, shard: slice | None = None
) -> list[Job]:
    """List the images in `paths`, mark `out` as holding results, and reserve a name there for each.

    The masks of a folder's images are left out, unless `keep_masks` is set. With `shard`, only those jobs are given.
    """
    given, out = [Path(path) for path in paths], Path(out)
    if not any(path.exists() for path in given):
        raise MfsegError(f"no such file or folder: {', '.join(map(str, given))}")
    files: dict[Path, str] = {}
    seen: set[Path] = set()
    for path, prefix in zip(given, _prefixes(given), strict=True):
        for source in _images_in(path, keep_masks) if path.is_dir() else [path]:
            if (place := absolute(source)) not in seen:
                seen.add(place)
                files[source] = (prefix / source.relative_to(path)).as_posix()
    if not files:
        raise MfsegError(
            f"no images in {', '.join(map(str, given))}: looked for DICOM, PNG, JPEG, TIFF, BMP, NIfTI, NRRD, "
            "MetaImage, MP4 and AVI files, in sub-folders too"
        )
    check_safe(out, list(files))
    with writing_to(out), tables_lock(out):
        check_writable(out)
        jobs = name_jobs(files, out)
        own = jobs[shard or slice(None)]
        names = {job.name for job in own}
        with locked_output(out, names, deep=True):
            mark(out)
            # Whatever an earlier run's row says may no longer be true of the results, if this run is killed.
            FILES.update(out, names, (job.row("planned") for job in jobs))
    return own


def _images_in(folder: Path, keep_masks: bool) -> list[Path]:
    files = without_results(folder, find_images(folder))
    named = [] if keep_masks else sorted(set(files) - set(without_masks(files)))
    if not named:
        return files
    from mfseg.data.masks.values import mask_likeness

    # A scan may be called `a_seg.png` too.
    masks = set(compress(named, in_threads(mask_likeness, named)))
    if masks:
        examples = some(relative_name(mask, folder) for mask in sorted(masks))
        log.warning("%s: passed over %d masks of the other images: %s", folder, len(masks), examples)
    return [path for path in files if path not in masks]


def _prefixes(paths: Sequence[Path]) -> list[Path]:
    """Each path relative to the deepest folder that holds them all, so that `x/a.png` and `y/a.png` stay apart."""
    places = [absolute(path) for path in paths]
    try:
        root = os.path.commonpath([path if path.is_dir() else path.parent for path in places if path.exists()])
    except ValueError:  # On several Windows drives.
        return [Path(path.name) for path in places]
    return [path.relative_to(root) if path.is_relative_to(root) else Path(path.name) for path in places]
