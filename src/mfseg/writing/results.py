"""Everything that is written for an input, and the tables that sum up a run."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from mfseg.errors import InputError
from mfseg.measuring.result import Result
from mfseg.measuring.sizes import Lesion
from mfseg.outlines import Outlines
from mfseg.reading import Frame, NotAnImage, Scan
from mfseg.reading.scan import check_size_at_once
from mfseg.storage.files import scratch_in
from mfseg.storage.results_folder import COCO, FRAME_MASK, MASKS, grey_step, tables_lock
from mfseg.storage.results_tables import BOX, FILES, LESIONS, SIZES, Row
from mfseg.writing.coco import Entry, coco_frame, update_coco
from mfseg.writing.jobs import Job
from mfseg.writing.pictures import overlay, write_picture
from mfseg.writing.video import video_writer


@dataclass(frozen=True)
class Outputs:
    """What to write beside the masks."""

    overlays: bool = True
    lesions: bool = True
    nifti: bool = False
    coco: bool = False
    dicom_seg: bool = False

    @property
    def hold_all_frames(self) -> bool:
        return self.nifti or self.dicom_seg


@dataclass
class Outcome:
    """What became of one input. It `was_skipped` if an earlier run's results still stood."""

    job: Job
    error: InputError | None = None
    warnings: list[str] = field(default_factory=list)
    frames: int = 0
    lesions: list[Row] = field(default_factory=list)
    coco: list[Entry] = field(default_factory=list)
    was_skipped: bool = False

    @property
    def status(self) -> str:
        return "done" if self.error is None else "passed over" if isinstance(self.error, NotAnImage) else "failed"


def write_mask(
    job: Job, frame_index: int, frame_count: int, class_map: np.ndarray, class_count: int, out: str | Path
) -> Path:
    path = job.mask_path(Path(out), frame_index, frame_count)
    write_picture(path, np.asarray(class_map, np.uint8) * np.uint8(grey_step(class_count)))
    return path


@dataclass(frozen=True)
class ResultWriter:
    out: Path
    outputs: Outputs
    class_names: Sequence[str]

    def write(self, outcome: Outcome, scan: Scan, results: Iterable[tuple[Frame, Result]]) -> None:
        """Write each of `scan`'s frames as it comes, and note in `outcome` what belongs in the tables."""
        job, outputs = outcome.job, self.outputs
        if outputs.hold_all_frames:
            check_size_at_once(job.source, len(scan) * scan.shape[0] * scan.shape[1])
        lesions, polygons, kept = [], [], []
        with self._masks_root(job, scan) as root, self._overlay_writer(job, scan) as add_overlay:
            for index, (frame, result) in enumerate(results):
                write_mask(job, index, len(scan), result.mask, len(self.class_names), root)
                if add_overlay:
                    add_overlay(overlay(frame, result.outlines))
                if outputs.lesions:
                    place = {"file": job.file, "frame": index, "name": job.name}
                    lesions += [place | row for row in lesion_rows(result.lesions, self.class_names)]
                if outputs.coco:
                    polygons.append(coco_frame(job, index, result.outlines, self.class_names))
                if outputs.hold_all_frames:
                    kept.append(result.outlines)
        outcome.frames, outcome.lesions, outcome.coco = len(scan), lesions, polygons
        if outputs.hold_all_frames:
            self._write_volumes(outcome, scan, kept)

    def write_tables(self, outcomes: Sequence[Outcome]) -> None:
        """A table that was not asked for still loses the rows of results that have been replaced."""
        names = {outcome.job.name for outcome in outcomes}
        with tables_lock(self.out):
            if self.outputs.lesions or (self.out / LESIONS.file_name).exists():
                LESIONS.update(self.out, names, (row for outcome in outcomes for row in outcome.lesions))
            if self.outputs.coco or (self.out / COCO).exists():
                frames = (frame for outcome in outcomes for frame in outcome.coco)
                update_coco(self.out / COCO, names, frames, self.class_names)
            # Last, since its `done` vouches for the other tables.
            FILES.update(self.out, names, map(self._file_row, outcomes))

    @contextmanager
    def _masks_root(self, job: Job, scan: Scan) -> Iterator[Path]:
        """A loop's masks are gathered out of sight, and put in place once all of them are there."""
        if len(scan) == 1:
            yield self.out
            return
        folder = job.mask_path(self.out, 0, len(scan)).parent
        with scratch_in(self.out / MASKS, folder) as scratch:
            yield scratch
            folder.mkdir(parents=True, exist_ok=True)
            masks = [job.mask_path(self.out, index, len(scan)) for index in range(len(scan))]
            for index, mask in enumerate(masks):
                job.mask_path(scratch, index, len(scan)).replace(mask)
            # The loop may have been longer when it was last predicted.
            for surplus in {file for file in folder.glob("*.png") if FRAME_MASK.fullmatch(file.stem)} - set(masks):
                surplus.unlink()

    def _overlay_writer(self, job: Job, scan: Scan) -> AbstractContextManager[Callable[[np.ndarray], None] | None]:
        if not self.outputs.overlays:
            return nullcontext()
        path = job.overlay_path(self.out, len(scan))
        if len(scan) == 1:
            return nullcontext(partial(write_picture, path))
        return video_writer(path, scan.shape, scan.frames_per_second)

    def _write_volumes(self, outcome: Outcome, scan: Scan, outlines: Sequence[Outlines]) -> None:
        job = outcome.job
        class_maps = np.empty((len(scan), *scan.shape), np.uint8)
        for class_map, frame_outlines in zip(class_maps, outlines, strict=True):
            class_map[:] = frame_outlines.class_map()
        if self.outputs.dicom_seg:
            from mfseg.reading.dicom import DicomScan
            from mfseg.writing.dicom_seg import write_dicom_seg

            if isinstance(scan, DicomScan):
                write_dicom_seg(job.dicom_seg_path(self.out), scan.header, class_maps, self.class_names)
            else:
                outcome.warnings.append("is not DICOM, so there is nothing for a DICOM segmentation to refer to")
        if self.outputs.nifti:
            from mfseg.writing.nifti import write_nifti

            write_nifti(job.nifti_path(self.out), scan, class_maps)

    def _file_row(self, outcome: Outcome) -> Row:
        return outcome.job.row(outcome.status) | {
            "frames": outcome.frames or "",
            "lesions": len(outcome.lesions) if outcome.frames and self.outputs.lesions else "",
            "message": outcome.error.cause if outcome.error else "; ".join(outcome.warnings),
        }


def lesion_rows(lesions: Sequence[Lesion], class_names: Sequence[str]) -> list[Row]:
    return [
        {"lesion": number, "class": class_names[lesion.label - 1], "score": round(float(lesion.score), 4)}
        | {"unit": lesion.unit}
        | {size: _rounded(getattr(lesion, size)) for size in SIZES}
        | dict(zip(BOX, lesion.box, strict=True))
        for number, lesion in enumerate(lesions, 1)
    ]


def _rounded(size: float) -> float:
    """Three decimals, or four digits for what is as small as a cell."""
    return round(size, 3) if size >= 1 else float(f"{size:.4g}")
