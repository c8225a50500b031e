"""Where each input's results go, such that none replaces another or a user's file."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path, PurePosixPath

from mfseg.errors import MfsegError
from mfseg.reading.folders import image_stem
from mfseg.storage.files import absolute
from mfseg.storage.results_folder import COCO, DICOM_SEG, FRAME_MASK, MARKER, MASKS, NIFTI, OVERLAYS, RESULT_FOLDERS
from mfseg.storage.results_tables import FILES, LESIONS, Row


@dataclass(frozen=True)
class Job:
    """One input. Its results are at `name`, plus a suffix, in each result folder; `file` is how tables refer to it."""

    source: Path
    name: str
    file: str

    def mask_path(self, out: Path, frame_index: int, frame_count: int) -> Path:
        return out / MASKS / (f"{self.name}.png" if frame_count == 1 else f"{self.name}/frame_{frame_index:05d}.png")

    def overlay_path(self, out: Path, frame_count: int) -> Path:
        return out / OVERLAYS / f"{self.name}.{'png' if frame_count == 1 else 'mp4'}"

    def nifti_path(self, out: Path) -> Path:
        return out / NIFTI / f"{self.name}.nii.gz"

    def dicom_seg_path(self, out: Path) -> Path:
        return out / DICOM_SEG / f"{self.name}.dcm"

    def possible_results(self, out: Path, frame_count: int) -> list[Path]:
        masks = [self.mask_path(out, index, frame_count) for index in range(frame_count)]
        return [*masks, self.overlay_path(out, frame_count), self.nifti_path(out), self.dicom_seg_path(out)]

    def row(self, status: str) -> Row:
        return {"file": self.file, "status": status, "name": self.name, "source": str(absolute(self.source))}


def name_jobs(files: Mapping[Path, str], out: Path) -> list[Job]:
    """Name each source after its relative path in `files`. Those that would share a name keep their suffix."""
    stems = {source: _without_suffix(file) for source, file in files.items()}
    wanted = Counter(map(_folded, stems.values()))
    earlier = {_folded(row["name"]): row["source"] for row in FILES.read(out) if row["status"] != "passed over"}
    # A loop's masks go into a folder with its name, and a folder cannot share its name with a mask.
    in_the_way = set(map(_loop_holding, (*wanted, *earlier))) - earlier.keys()
    in_the_way |= {match[1] for name in wanted if (match := re.match(r"(.*?)\.(png|mp4|dcm|nii\.gz)/", name))}
    taken: set[str] = set()

    def is_free(name: str, source: Path) -> bool:
        folded = _folded(name)
        if folded in taken or folded in in_the_way or (folded in wanted and name != stems[source]):
            return False
        if _loop_holding(folded) in earlier:
            return False
        owner = earlier.get(folded)
        return owner is None or not _is_another_file(Path(owner), source)

    jobs = []
    for source, file in files.items():
        stem = stems[source]
        plain = file if wanted[_folded(stem)] > 1 else stem
        names = chain([plain], (f"{stem}~{number}" for number in count(2)))
        name = next(name for name in names if is_free(name, source))
        taken.add(_folded(name))
        jobs.append(Job(source, name, file))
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


def _loop_holding(name: str) -> str | None:
    """The name of the loop that would have a frame's mask where `name` has its own."""
    loop, _, last = name.rpartition("/")
    return loop if loop and FRAME_MASK.fullmatch(last) else None


def _is_another_file(owner: Path, source: Path) -> bool:
    """An input that is gone has probably been moved, and is being predicted again."""
    try:
        return not owner.samefile(source)
    except OSError:
        return False


def _without_suffix(file: str) -> str:
    path = PurePosixPath(file)
    return str(path.parent / image_stem(path.name))


def _folded(name: str) -> str:
    """What macOS and Windows take for one name."""
    return unicodedata.normalize("NFC", name).casefold()
