"""Running a model over users' files: several files at once, each a frame at a time."""

import logging
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import numpy as np

from mfseg.data.pairing import without_masks
from mfseg.errors import InputError, MfsegError
from mfseg.files import write_json
from mfseg.outlines import Outlines
from mfseg.reading import NotAnImage, Scan, open_scan
from mfseg.reading.frame import Spacing
from mfseg.reading.scan import MAX_PIXELS, check_size_at_once, naming_faults
from mfseg.writing import overlay, write_picture
from mfseg.writing.coco import coco_document, coco_frame
from mfseg.writing.layout import COCO, DICOM_SEG, MASKS, NIFTI, OVERLAYS, Job, claim, inputs_below, name_jobs
from mfseg.writing.tables import FILES, LESIONS, Row, lesion_rows
from mfseg.writing.video import video_writer

if TYPE_CHECKING:
    from mfseg.segmenter import Segmenter

__all__ = ["Job", "Outcome", "Outputs", "plan", "predict", "write_mask"]

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Outputs:
    """What to write beside the masks."""

    overlays: bool = True
    lesions: bool = True
    nifti: bool = False
    coco: bool = False
    dicom_seg: bool = False


@dataclass
class Outcome:
    """What became of one input."""

    job: Job
    error: InputError | None = None
    warnings: list[str] = field(default_factory=list)
    frames: int = 0
    lesions: list[Row] = field(default_factory=list)
    coco: list[dict[str, Any]] = field(default_factory=list)

    @property
    def status(self) -> str:
        return "done" if self.error is None else "passed over" if isinstance(self.error, NotAnImage) else "failed"


def plan(paths: Sequence[str | Path], out: str | Path, *, keep_masks: bool = False) -> list[Job]:
    """List the images in `paths`, give each a name of its own in `out`, and claim that folder for results.

    Files in a folder that are named as another image's mask are left out, unless `keep_masks` is set.
    """
    given = [Path(path) for path in paths]
    if not any(path.exists() for path in given):
        raise MfsegError(f"no such file or folder: {', '.join(map(str, given))}")
    files: dict[Path, str] = {}
    seen: set[Path] = set()
    for path, prefix in zip(given, _prefixes(given), strict=True):
        found = {path: prefix}
        if path.is_dir():
            images = inputs_below(path)
            sources = images if keep_masks else without_masks(images)
            if passed_over := len(images) - len(sources):
                log.warning("%s: passed over %d files named as masks of the other images", path, passed_over)
            found = {source: prefix / source.relative_to(path) for source in sources}
        for source, relative in found.items():
            if (absolute := _absolute(source)) not in seen:
                seen.add(absolute)
                files[source] = relative.as_posix()
    if not files:
        raise MfsegError(
            f"no images in {', '.join(map(str, given))}: looked for DICOM, PNG, JPEG, TIFF, BMP, NIfTI, NRRD, "
            "MetaImage, MP4 and AVI files, in sub-folders too"
        )
    jobs = name_jobs(files, Path(out))
    claim(Path(out), list(files))
    return jobs


def write_mask(
    job: Job, frame_index: int, frame_count: int, class_map: np.ndarray, class_count: int, out: str | Path
) -> Path:
    """Class `k` is saved as the grey level `k * (255 // class_count)`, so that it shows in any viewer."""
    path = job.mask_path(Path(out), frame_index, frame_count)
    write_picture(path, np.asarray(class_map, np.uint8) * np.uint8(255 // class_count))
    return path


def predict(
    jobs: Sequence[Job],
    segment: "Segmenter",
    out: str | Path,
    outputs: Outputs | None = None,
    *,
    threads: int = 1,
    spacing_mm: Spacing | None = None,
    report: Callable[[Outcome], None] = lambda outcome: None,
) -> list[InputError]:
    """Write the results of `jobs` and return the failures. `report` hears of each job, in order."""
    run = _Run(segment, Path(out), outputs or Outputs(), spacing_mm)
    with ThreadPoolExecutor(threads) as pool:
        futures = [pool.submit(run.attempt, job) for job in jobs]
        try:
            for future in futures:
                report(future.result())
        finally:
            # After Ctrl-C too, the tables say what is on disk.
            run.stopping.set()
            pool.shutdown(cancel_futures=True)
            outcomes = [future.result() for future in futures if not future.cancelled()]
            run.write_tables(outcomes)
    return [outcome.error for outcome in outcomes if outcome.error and outcome.status == "failed"]


class _Run:
    def __init__(self, segment: "Segmenter", out: Path, outputs: Outputs, spacing_mm: Spacing | None) -> None:
        self.segment, self.out, self.outputs, self.spacing_mm = segment, out, outputs, spacing_mm
        self.stopping = threading.Event()
        self._room = threading.Condition()
        self._free_pixels = MAX_PIXELS

    def attempt(self, job: Job) -> Outcome:
        outcome = Outcome(job)
        try:
            scan = open_scan(job.source)
            outcome.warnings = scan.warnings
            with self._room_for(scan), naming_faults(job.source, "not all of its results could be made"):
                self._predict(scan, outcome)
        except InputError as error:
            # A new error, as the traceback of the old one holds on to the frames.
            outcome.error = type(error)(error.path, error.cause)
        return outcome

    def write_tables(self, outcomes: Sequence[Outcome]) -> None:
        names = [outcome.job.name for outcome in outcomes]
        FILES.update(self.out, names, map(self._file_row, outcomes))
        if self.outputs.lesions or (self.out / LESIONS.file_name).exists():
            LESIONS.update(self.out, names, (row for outcome in outcomes for row in outcome.lesions))
        if self.outputs.coco:
            frames = (frame for outcome in outcomes for frame in outcome.coco)
            write_json(self.out / COCO, coco_document(frames, self.segment.class_names))

    def _predict(self, scan: Scan, outcome: Outcome) -> None:
        job, outputs, class_names = outcome.job, self.outputs, self.segment.class_names
        wants_volume = outputs.nifti or outputs.dicom_seg
        if wants_volume:
            check_size_at_once(job.source, len(scan) * scan.shape[0] * scan.shape[1])
        lesions, polygons, kept = [], [], []
        with self._masks_root(job, scan) as root, self._overlay_writer(job, scan) as add_overlay:
            for index, frame in enumerate(scan):
                if index and self.stopping.is_set():
                    raise InputError(job.source, "was interrupted")
                result = self.segment(frame, spacing_mm=self.spacing_mm)
                write_mask(job, index, len(scan), result.mask, len(class_names), root)
                if add_overlay:
                    add_overlay(overlay(frame, result.outlines))
                if outputs.lesions:
                    place = {"file": job.file, "frame": index, "name": job.name}
                    lesions += [place | row for row in lesion_rows(result.lesions, class_names)]
                if outputs.coco:
                    polygons.append(coco_frame(job.file, index, result.outlines))
                if wants_volume:
                    kept.append(result.outlines)
        outcome.frames, outcome.lesions, outcome.coco = len(scan), lesions, polygons
        if wants_volume:
            self._write_volumes(outcome, scan, kept)

    @contextmanager
    def _masks_root(self, job: Job, scan: Scan) -> Iterator[Path]:
        """A loop's masks are gathered out of sight, and put in place once all of them are there."""
        if len(scan) == 1:
            yield self.out
            return
        (self.out / MASKS).mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(prefix=".", dir=self.out / MASKS) as draft:
            yield Path(draft)
            job.mask_path(self.out, 0, len(scan)).parent.mkdir(parents=True, exist_ok=True)
            for index in range(len(scan)):
                job.mask_path(Path(draft), index, len(scan)).replace(job.mask_path(self.out, index, len(scan)))

    def _overlay_writer(self, job: Job, scan: Scan) -> AbstractContextManager[Callable[[np.ndarray], None] | None]:
        if not self.outputs.overlays:
            return nullcontext()
        if len(scan) == 1:
            return nullcontext(partial(write_picture, self.out / OVERLAYS / f"{job.name}.png"))
        return video_writer(self.out / OVERLAYS / f"{job.name}.mp4", scan.shape, scan.frames_per_second)

    def _write_volumes(self, outcome: Outcome, scan: Scan, outlines: Sequence[Outlines]) -> None:
        name = outcome.job.name
        class_maps = np.empty((len(scan), *scan.shape), np.uint8)
        for class_map, frame_outlines in zip(class_maps, outlines, strict=True):
            class_map[:] = frame_outlines.class_map()
        if self.outputs.dicom_seg:
            from mfseg.reading.dicom import DicomScan
            from mfseg.writing.dicom_seg import write_dicom_seg

            if isinstance(scan, DicomScan):
                write_dicom_seg(self.out / DICOM_SEG / f"{name}.dcm", scan.header, class_maps, self.segment.class_names)
            else:
                outcome.warnings.append("is not DICOM, so there is nothing for a DICOM segmentation to refer to")
        if self.outputs.nifti:
            from mfseg.writing.nifti import write_nifti

            write_nifti(self.out / NIFTI / f"{name}.nii.gz", scan, class_maps)

    def _file_row(self, outcome: Outcome) -> Row:
        job = outcome.job
        return {
            "file": job.file,
            "status": outcome.status,
            "frames": outcome.frames or "",
            "lesions": len(outcome.lesions) if outcome.frames and self.outputs.lesions else "",
            "message": outcome.error.cause if outcome.error else "; ".join(outcome.warnings),
            "name": job.name,
            "source": str(_absolute(job.source)),
        }

    @contextmanager
    def _room_for(self, scan: Scan) -> Iterator[None]:
        """Large files take turns, so that many threads need no more memory than the largest picture allowed."""
        holds_all_frames = scan.is_read_whole or self.outputs.nifti or self.outputs.dicom_seg
        pixels = min(MAX_PIXELS, scan.shape[0] * scan.shape[1] * (len(scan) if holds_all_frames else 1))
        with self._room:
            self._room.wait_for(lambda: self._free_pixels >= pixels)
            self._free_pixels -= pixels
        try:
            yield
        finally:
            with self._room:
                self._free_pixels += pixels
                self._room.notify_all()


def _prefixes(paths: Sequence[Path]) -> list[Path]:
    """Each path from the deepest folder that holds them all, so that `x/a.png` and `y/a.png` stay apart."""
    absolute = [_absolute(path) for path in paths]
    try:
        root = os.path.commonpath([path if path.is_dir() else path.parent for path in absolute if path.exists()])
    except ValueError:  # On several Windows drives.
        return [Path(path.name) for path in absolute]
    return [path.relative_to(root) if path.is_relative_to(root) else Path(path.name) for path in absolute]


def _absolute(path: Path) -> Path:
    """Without following links, whose own names are the ones that the user knows."""
    return Path(os.path.abspath(path))  # noqa: PTH100
