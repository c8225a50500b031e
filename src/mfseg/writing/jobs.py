"""One input, and the files that hold its results."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from mfseg.storage.results_folder import DICOM_SEG, FRAME_MASK, MASKS, NIFTI, OVERLAYS
from mfseg.storage.results_tables import Row


@dataclass(frozen=True)
class Job:
    """One input. Its results are at `name`, plus a suffix, in each result folder; `file` is how tables refer to it.

    `earlier_row` is what `files.csv` said of `name` before this run. Result files are given as paths within the
    results folder, as text, since making thousands of `Path` objects takes a good share of a run's time.
    """

    source: Path
    name: str
    file: str
    earlier_row: Row | None = field(default=None, compare=False)

    @property
    def full_path(self) -> str:
        """The input's absolute path, with links not followed."""
        return os.path.abspath(self.source)  # noqa: PTH100

    @property
    def earlier_status(self) -> str | None:
        return self.earlier_row["status"] if self.earlier_row else None

    def mask_file(self, frame_index: int, frame_count: int) -> str:
        return f"{MASKS}/{self.name}.png" if frame_count == 1 else f"{MASKS}/{self.name}/frame_{frame_index:05d}.png"

    def overlay_file(self, frame_count: int) -> str:
        return f"{OVERLAYS}/{self.name}.{'png' if frame_count == 1 else 'mp4'}"

    @property
    def nifti_file(self) -> str:
        return f"{NIFTI}/{self.name}.nii.gz"

    @property
    def dicom_seg_file(self) -> str:
        return f"{DICOM_SEG}/{self.name}.dcm"

    def files_in(self, out: Path) -> list[str]:
        """The result files of every kind that `out` holds under this name."""
        files = [self.mask_file(0, 1), self.overlay_file(1), self.overlay_file(2), self.nifti_file, self.dicom_seg_file]
        if os.path.isdir(f"{out}/{MASKS}/{self.name}"):  # noqa: PTH112
            frames = sorted((out / MASKS / self.name).glob("*.png"))
            files += [f"{MASKS}/{self.name}/{frame.name}" for frame in frames if FRAME_MASK.fullmatch(frame.stem)]
        return [file for file in files if os.path.isfile(f"{out}/{file}")]  # noqa: PTH113

    def row(self, status: str) -> Row:
        return {"file": self.file, "status": status, "name": self.name, "source": self.full_path}
