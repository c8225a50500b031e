"""Everything that is written for an input, and the tables that sum up a run."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mfseg.errors import InputError
from mfseg.measuring.result import Result
from mfseg.measuring.sizes import Lesion
from mfseg.outlines import Outlines
from mfseg.reading import Frame, NotAnImage, Scan
from mfseg.reading.scan import check_size_at_once, naming_faults
from mfseg.storage.files import spelling
from mfseg.storage.results_folder import COCO, DICOM_SEG, NIFTI, OVERLAYS, grey_step, tables_lock
from mfseg.storage.results_tables import BOX, FILES, LESIONS, SIZES, Row
from mfseg.writing.coco import Entry, coco_frame, update_coco
from mfseg.writing.drafts import Drafts
from mfseg.writing.jobs import Job
from mfseg.writing.pictures import encode_png, overlay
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
    """What became of one input. It has `frames` once its new results are in place.

    It `was_skipped` if an earlier run's results still stood, and `lost_results` if it failed and they no longer did.
    """

    job: Job
    error: InputError | None = None
    warnings: list[str] = field(default_factory=list)
    frames: int = 0
    lesions: list[Row] = field(default_factory=list)
    coco: list[Entry] = field(default_factory=list)
    was_skipped: bool = False
    lost_results: bool = False

    @property
    def status(self) -> str:
        return "done" if self.error is None else "passed over" if isinstance(self.error, NotAnImage) else "failed"

    @property
    def outdates_earlier_rows(self) -> bool:
        """After a killed run, which leaves its inputs `planned`, the earlier rows may belong to other masks."""
        return bool(self.frames) or self.lost_results or self.job.earlier_status == "planned"

    def messages(self) -> list[str]:
        """The lines to show the user: any warnings, and then the cause of a failure."""
        warnings = [f"warning: {self.job.source}: {warning}" for warning in self.warnings]
        return [*warnings, f"{self.status}: {self.error}"] if self.error else warnings


class ResultWriter:
    """Writes one run's results into `out`.

    Besides the `requested` outputs, it makes again those that the folder already holds, so that a run with fewer
    options neither loses them nor leaves them out of step with the masks.
    """

    def __init__(self, out: Path, requested: Outputs, class_names: Sequence[str]) -> None:
        self.out, self.requested, self.class_names = out, requested, class_names
        self._with_tables = replace(
            requested,
            lesions=requested.lesions or (out / LESIONS.file_name).exists(),
            coco=requested.coco or (out / COCO).exists(),
        )
        self._earlier_lesions: dict[str, list[Row]] = defaultdict(list)
        for row in [] if requested.lesions else LESIONS.read(out):
            self._earlier_lesions[row["name"]].append(row)

    def outputs_for(self, drafts: Drafts) -> Outputs:
        folders, outputs = {file.partition("/")[0] for file in drafts.existing}, self._with_tables
        if not folders:
            return outputs
        return replace(
            outputs,
            overlays=outputs.overlays or OVERLAYS in folders,
            nifti=outputs.nifti or NIFTI in folders,
            dicom_seg=outputs.dicom_seg or DICOM_SEG in folders,
        )

    @contextmanager
    def writing(self, outcome: Outcome, scan: Scan, drafts: Drafts) -> Iterator[Callable[[int, Frame, Result], None]]:
        """Give a function that takes each frame's number, picture and result in turn.

        If the block succeeds, the files are put in place and `outcome` is given what belongs in the tables.
        """
        job, outputs, class_names = outcome.job, self.outputs_for(drafts), self.class_names
        if outputs.hold_all_frames:
            check_size_at_once(job.source, len(scan) * scan.shape[0] * scan.shape[1])
        lesions: list[Row] = []
        polygons: list[Entry] = []
        held: list[Outlines] = []

        def add(index: int, frame: Frame, result: Result) -> None:
            drafts.add(job.mask_file(index, len(scan)), encode_png(grey_levels(result.mask, len(class_names))))
            if add_overlay:
                add_overlay(overlay(frame, result.outlines))
            if outputs.lesions:
                place = {"file": job.file, "frame": index, "name": job.name}
                lesions.extend(place | row for row in lesion_rows(result.lesions, class_names))
            if outputs.coco:
                polygons.append(coco_frame(job, index, result.outlines, class_names))
            if outputs.hold_all_frames:
                held.append(result.outlines)

        try:
            with _overlay_writer(drafts, scan, outputs) as add_overlay:
                yield add
            if outputs.hold_all_frames:
                self._draft_volumes(outcome, scan, drafts, outputs, held)
            # Rows that were not asked for stay while they are true: they may have been measured with a given spacing.
            earlier = self._earlier_lesions.get(spelling(job.name)) if job.earlier_status == "done" else None
            if earlier and drafts.repeats_earlier_outlines(class_names):
                lesions = earlier
            # A new DICOM segmentation has new UIDs, and the old ones may already be in an archive.
            optional = [] if self.requested.dicom_seg else [job.dicom_seg_file]
            outcome.warnings += drafts.commit(class_names, scan.patient_id, optional)
        finally:
            drafts.discard()
        outcome.frames, outcome.lesions, outcome.coco = len(scan), lesions, polygons

    def write_tables(self, outcomes: Sequence[Outcome], untouched: Sequence[Job] = ()) -> None:
        """Bring the tables up to date. Jobs that were left `untouched` get their earlier rows of `files.csv` back."""
        outdated = {outcome.job.name for outcome in outcomes if outcome.outdates_earlier_rows}
        rows = [*map(self._file_row, outcomes), *(job.earlier_row for job in untouched if job.earlier_row)]
        with tables_lock(self.out):
            if self.requested.lesions or (self.out / LESIONS.file_name).exists():
                LESIONS.update(self.out, outdated, (row for outcome in outcomes for row in outcome.lesions))
            if self.requested.coco or (self.out / COCO).exists():
                frames = (frame for outcome in outcomes for frame in outcome.coco)
                update_coco(self.out / COCO, outdated, frames, self.class_names)
            # Last, since its `done` vouches for the other tables.
            FILES.update(self.out, {row["name"] for row in rows}, rows)

    def _draft_volumes(
        self, outcome: Outcome, scan: Scan, drafts: Drafts, outputs: Outputs, outlines: Sequence[Outlines]
    ) -> None:
        class_maps = np.empty((len(scan), *scan.shape), np.uint8)
        for class_map, frame_outlines in zip(class_maps, outlines, strict=True):
            class_map[:] = frame_outlines.class_map()
        if outputs.dicom_seg:
            from mfseg.reading.dicom import DicomScan
            from mfseg.writing.dicom_seg import write_dicom_seg

            if isinstance(scan, DicomScan):
                with _copying_header(outcome, "DICOM segmentation"), drafts.making(drafts.job.dicom_seg_file) as path:
                    write_dicom_seg(path, scan.header, class_maps, self.class_names, scan.has_true_pixel_spacing)
            else:
                outcome.warnings.append("is not DICOM, so there is nothing for a DICOM segmentation to refer to")
        if outputs.nifti:
            from mfseg.writing.nifti import write_nifti

            with _copying_header(outcome, "NIfTI volume"), drafts.making(drafts.job.nifti_file) as path:
                write_nifti(path, scan, class_maps)

    def _file_row(self, outcome: Outcome) -> Row:
        return outcome.job.row(outcome.status) | {
            "frames": outcome.frames or "",
            "lesions": len(outcome.lesions) if outcome.frames and self._with_tables.lesions else "",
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


@contextmanager
def _overlay_writer(drafts: Drafts, scan: Scan, outputs: Outputs) -> Iterator[Callable[[np.ndarray], None] | None]:
    file = drafts.job.overlay_file(len(scan))
    if not outputs.overlays:
        yield None
    elif len(scan) == 1:
        yield lambda pixels: drafts.add(file, encode_png(pixels))
    else:
        with drafts.making(file) as path, video_writer(path, scan.shape, scan.frames_per_second) as add:
            yield add


@contextmanager
def _copying_header(outcome: Outcome, output: str) -> Iterator[None]:
    """If a library refuses the input's header while it makes `output`, the input fails but keeps its other results."""
    try:
        with naming_faults(outcome.job.source, f"its {output} cannot be made"):
            yield
    except InputError as error:
        outcome.error = error.bare()


def grey_levels(class_map: np.ndarray, class_count: int) -> np.ndarray:
    return np.asarray(class_map, np.uint8) * np.uint8(grey_step(class_count))


def _rounded(size: float) -> float:
    """Three decimals, or four significant digits for a size under 1, such as a cell's in millimetres."""
    return round(size, 3) if size >= 1 else float(f"{size:.4g}")
