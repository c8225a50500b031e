"""`mfseg predict`."""

import argparse
import math
import os
import sys
import warnings
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mfseg.errors import ALL_DONE, INTERRUPTED, SOME_FAILED, MfsegError

if TYPE_CHECKING:
    from mfseg.inference.batch import Outcome

EXAMPLE = "mfseg predict scans/ --model runs/breast --out results/"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="image files, or folders to search for them")
    add("--model", required=True, help="a run folder, an .onnx file or a name from `mfseg models`")
    add("--out", required=True, type=Path, metavar="DIR", help="where masks/, overlays/ and lesions.csv go")
    add("--threads", type=_thread_count, metavar="N", help="default: the cores that this process may use")
    add("--device", default="cpu", help="cpu (the default), cuda or cuda:N")
    add("--accurate", action="store_true", help="let mirrored and zoomed views vote, at several times the cost")
    add("--shard", type=_shard, metavar="I/N", help="do every Nth file, and skip those already finished")
    add("--masks-only", action="store_true", help="add no overlays and no table of lesions")
    add("--nifti", action="store_true", help="also write each file's masks as a NIfTI volume")
    add("--coco", action="store_true", help="also write the outlines as polygons in coco.json")
    add("--dicom-seg", action="store_true", help="also write a DICOM segmentation for each DICOM file")
    add("--spacing-mm", type=_spacing, metavar="ROW[,COLUMN]", help="the pixel size, in place of any in the files")
    add("--keep-masks", action="store_true", help="do not pass over the masks of other images")


def run(args: argparse.Namespace) -> int:
    # Before NumPy and OpenCV load, as each would start a thread per core for matrix products that are never large.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # FFmpeg's and OpenCV's own complaints name no file; ours do.
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    import cv2

    from mfseg.inference.batch import Outputs, plan, predict
    from mfseg.inference.segmenter import load

    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    # Unlike Python's count, OpenCV's allows for a container's quota.
    threads = args.threads or cv2.getNumberOfCPUs()
    # Files in parallel beat threads inside one call, but a lone file can only use the latter.
    is_one_file = len(args.paths) == 1 and args.paths[0].is_file()
    segment = load(args.model, threads=threads if is_one_file else 1, device=args.device, accurate=args.accurate)
    cv2.setNumThreads(threads)
    jobs = plan(args.paths, args.out, keep_masks=args.keep_masks, shard=args.shard)
    cv2.setNumThreads(1)
    in_full = not args.masks_only
    outputs = Outputs(overlays=in_full, lesions=in_full, nifti=args.nifti, coco=args.coco, dicom_seg=args.dicom_seg)
    progress = _Progress(len(jobs))
    try:
        # Libraries warn of every untidy DICOM header without naming the file.
        with warnings.catch_warnings(action="ignore"):
            failures = predict(
                jobs,
                segment,
                args.out,
                outputs,
                threads=threads,
                spacing_mm=args.spacing_mm,
                report=progress.add,
                resume_as=_model_settings(args) if args.shard else None,
            )
    except KeyboardInterrupt:
        print(f"\nmfseg: interrupted; {args.out / 'files.csv'} lists what was finished", file=sys.stderr)
        return INTERRUPTED
    if progress.statuses["passed over"] == len(jobs) and not args.shard:
        raise MfsegError("none of the files holds an image")
    print(f"{progress.summary(in_full)}; results in {args.out}")
    return SOME_FAILED if failures else ALL_DONE


def _model_settings(args: argparse.Namespace) -> dict[str, Any]:
    from mfseg.storage.files import file_digest
    from mfseg.storage.models import find_onnx

    return {"model": file_digest(find_onnx(args.model)), "accurate": args.accurate, "device": args.device}


class _Progress:
    """Names each problem as it is met, above a running count if there is a terminal to show it on."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.statuses: Counter[str] = Counter()
        self.lesions = self.skipped = 0
        self._counter = ""

    def add(self, outcome: "Outcome") -> None:
        self.statuses[outcome.status] += 1
        self.lesions += len(outcome.lesions)
        self.skipped += outcome.was_skipped
        lines = [f"{message}\n" for message in outcome.messages()]
        erase = f"\r{' ' * len(self._counter)}\r" if self._counter else ""
        count = self.statuses.total()
        self._counter = f"{count} of {self.total} files" if sys.stderr.isatty() and count < self.total else ""
        print(erase, *lines, self._counter, sep="", end="", file=sys.stderr, flush=True)

    def summary(self, with_lesions: bool) -> str:
        parts = [f"{self.statuses['done']} of {self.total} files done"]
        parts += [f"{self.skipped} of them by an earlier run"] if self.skipped else []
        parts += [f"{self.statuses[status]} {status}" for status in ("failed", "passed over") if self.statuses[status]]
        return ", ".join(parts) + (f"; lesions found: {self.lesions}" if with_lesions else "")


def _thread_count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError("give a whole number, 1 or more")
    return int(text)


def _shard(text: str) -> slice:
    """0/N and N/N are the same shard, so a job array may count from 0 or from 1."""
    index, _, count = text.partition("/")
    if not (index.isdecimal() and count.isdecimal() and max(int(index), 1) <= int(count)):
        raise argparse.ArgumentTypeError("give this job's number and the number of jobs, as in 3/8")
    return slice(int(index) % int(count), None, int(count))


def _spacing(text: str) -> tuple[float, float]:
    try:
        row, column = map(float, text.split(",") if "," in text else [text, text])
    except ValueError:
        row = column = 0
    if not (0 < row < math.inf and 0 < column < math.inf):
        raise argparse.ArgumentTypeError("give millimetres a pixel as 0.1, or as 0.1,0.3 for rows and columns")
    return row, column
