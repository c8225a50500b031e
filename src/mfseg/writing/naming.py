"""Choosing where each input's results go, so that none replaces another input's or a user's own file."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, count
from pathlib import Path

from mfseg.errors import InputError, MfsegError
from mfseg.reading import open_scan
from mfseg.reading.folders import image_stem
from mfseg.storage.files import spelling
from mfseg.storage.results_folder import COCO, FRAME_MASK, MARKER, RESULT_FOLDERS
from mfseg.storage.results_records import RECORDS, InputRecord, content_digest, patient_mark
from mfseg.storage.results_tables import FILES, LESIONS
from mfseg.writing.jobs import Job
from mfseg.writing.pictures import is_overlay_of


def name_jobs(files: Mapping[Path, str], out: Path) -> list[Job]:
    """Name each source after its relative path in `files`.

    Sources that would share a name keep their suffix. One whose name another input already has in `out` gets a number.
    """
    stems = {source: _without_suffix(file) for source, file in files.items()}
    wanted = Counter(map(_folded, stems.values()))
    earlier = {_folded(row["name"]): row for row in FILES.read(out) if row["status"] != "passed over"}
    has_records = (out / RECORDS).exists()
    # A loop's masks go into a folder with its name, and a folder cannot share its name with a mask.
    in_the_way = set(map(_loop_holding, (*wanted, *earlier))) - earlier.keys()
    in_the_way |= {match[1] for name in wanted if (match := re.match(r"(.*?)\.(png|mp4|dcm|nii\.gz)/", name))}
    taken: set[str] = set()

    def is_free(job: Job) -> bool:
        folded = _folded(job.name)
        if folded in taken or folded in in_the_way or (folded in wanted and job.name != stems[job.source]):
            return False
        if _loop_holding(folded) in earlier or (job.earlier_row and job.earlier_row["name"] != spelling(job.name)):
            return False
        return _may_replace(job, InputRecord.read(out, job.name) if has_records else None, out)

    jobs = []
    for source, file in files.items():
        stem = stems[source]
        plain = file if wanted[_folded(stem)] > 1 else stem
        names = chain([plain], (f"{stem}~{number}" for number in count(2)))
        jobs.append(next(filter(is_free, (Job(source, name, file, earlier.get(_folded(name))) for name in names))))
        taken.add(_folded(jobs[-1].name))
    return jobs


def check_safe(out: Path, sources: Sequence[Path]) -> None:
    """Refuse `out` if writing there could replace an input or someone's own files."""
    results = [out / name for name in (*RESULT_FOLDERS, COCO)]
    within_results = tuple(f"{path.resolve()}{os.sep}" for path in results)
    for source in sources:
        if os.path.realpath(source).startswith(within_results):
            raise MfsegError(f"{source} lies where results are written: choose another --out")
    FILES.read(out)
    LESIONS.read(out)
    for path in results:
        # The marker is looked for last, as another run may be starting here at this moment.
        if (path.is_file() or (path.is_dir() and any(path.iterdir()))) and not (out / MARKER).exists():
            raise MfsegError(f"{path} was not written by mfseg predict and could be lost: choose another --out")


def _may_replace(job: Job, record: InputRecord | None, out: Path) -> bool:
    """Whether the job's name is unused in `out`, or belongs to this same input, which may have been edited or moved."""
    owner = job.earlier_row["source"] if job.earlier_row else record.source if record else None
    if owner is None:
        return True
    is_same_path = spelling(owner) == spelling(job.full_path)
    if is_same_path or os.path.exists(owner):  # noqa: PTH110
        return (is_same_path or _is_same_file(Path(owner), job.source)) and _is_same_patient(record, job.source)
    if record and record.content:
        return record.content == content_digest(job.source)
    return not job.files_in(out) or _is_shown_in_overlay(job, out)


def _is_same_file(one: Path, other: Path) -> bool:
    try:
        return one.samefile(other)
    except OSError:
        return False


def _is_same_patient(record: InputRecord | None, source: Path) -> bool:
    """Scanners give each export the same file names, so the file at a path may now be another patient's."""
    if record is None or record.patient is None:
        return True
    try:
        is_untouched = source.stat().st_mtime_ns == record.modified
        return is_untouched or patient_mark(open_scan(source).patient_id) == record.patient
    except InputError:
        return False
    except OSError:
        return True  # It is gone, so it will replace nothing.


def _is_shown_in_overlay(job: Job, out: Path) -> bool:
    """Recognise a moved still that has no recorded digest by its picture."""
    try:
        scan = open_scan(job.source)
        return len(scan) == 1 and is_overlay_of(open_scan(out / job.overlay_file(1))[0], scan[0])
    except InputError:
        return False


def _loop_holding(name: str) -> str | None:
    """The name of the loop that would keep a frame's mask at the very path where `name` keeps its own."""
    loop, _, last = name.rpartition("/")
    return loop if loop and FRAME_MASK.fullmatch(last) else None


def _without_suffix(file: str) -> str:
    folder, slash, name = file.rpartition("/")
    return folder + slash + image_stem(name)


def _folded(name: str) -> str:
    """The same text for all the names that macOS and Windows take for one."""
    return unicodedata.normalize("NFC", spelling(name)).casefold()
