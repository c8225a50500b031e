"""What each config does first."""

import ctypes
import platform
import sys
from types import TracebackType

import cv2
import mlflow.telemetry
import torch

from mfseg.errors import NOT_STARTED, REFUSALS, root_cause
from mfseg.training.workflow.checks import check_settings
from mfseg.training.workflow.running_config import read_init_none

M_TRIM_THRESHOLD, M_MMAP_MAX = -1, -4


def start(kind: str, threads: int | None = None, seed: int | None = None) -> None:
    # Under `python -m monai.bundle`, MLflow was imported before mfseg could switch its telemetry off.
    mlflow.telemetry.set_telemetry_client()
    if getattr(sys.modules["__main__"].__spec__, "name", None) == "monai.bundle.__main__":
        sys.excepthook = _report_plainly
    check_settings(kind)
    if threads is not None:
        torch.set_num_threads(threads)
        cv2.setNumThreads(threads)
    if seed is not None:
        torch.manual_seed(seed)
    if kind == "train":
        read_init_none()
        keep_freed_memory()


def keep_freed_memory() -> None:
    """By default glibc hands each large tensor back to the system, and every step pays to fault its pages in again."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_MAX, 0)
        mallopt(M_TRIM_THRESHOLD, 2**31 - 1)


def _report_plainly(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    if isinstance(cause := root_cause(error), REFUSALS):
        print(f"mfseg: {cause}", file=sys.stderr)
        raise SystemExit(NOT_STARTED)
    sys.__excepthook__(kind, error, trace)
