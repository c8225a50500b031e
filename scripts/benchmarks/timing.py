"""Taking turns, and showing ratios."""

import os
import platform
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from statistics import median

import torch

SCRIPTS = Path(__file__).parents[1]
HEADER = "| what is timed | mfseg | peer | its figure | ratio (range) | target |\n|---|---|---|---|---|---|"
# A child's peak memory starts at its parent's size, so a small process stands between us and what is measured.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.run(sys.argv[1:]).returncode
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
print(f"\\n{time.perf_counter() - start} {peak}")
sys.exit(status)
"""


@dataclass(frozen=True)
class Setting:
    data: Path
    mflunet: Path
    mfanet: Path
    scratch: Path
    rounds: int
    threads: int


@dataclass(frozen=True)
class Timing:
    """One turn. `finished` is false if it was stopped short of its goal, so that it would have taken longer."""

    seconds: float
    peak_bytes: float = 0
    output: str = ""
    finished: bool = True


@dataclass(frozen=True)
class Row:
    """The ratio is the peer's time over ours, turn by turn. With `images`, times show as images a second."""

    what: str
    ours: Sequence[Timing]
    peer: str
    theirs: Sequence[Timing]
    target: str = ""
    images: int | None = None

    def __str__(self) -> str:
        ratios = [theirs.seconds / ours.seconds for ours, theirs in zip(self.ours, self.theirs, strict=True)]
        ratio = f"{_bound(self.theirs)}**{median(ratios):.2f}x** ({min(ratios):.2f} to {max(ratios):.2f})"
        ratio = "not reached" if _bound(self.ours) else ratio
        cells = (self.what, self._shown(self.ours), self.peer, self._shown(self.theirs), ratio, self.target)
        return f"| {' | '.join(cells)} |"

    def _shown(self, timings: Sequence[Timing]) -> str:
        seconds, peak = median(one.seconds for one in timings), max(one.peak_bytes for one in timings)
        text = (
            f"{seconds * 1000:.2f} ms" if seconds < 0.1 else f"{seconds:.2f} s" if seconds < 100 else f"{seconds:.0f} s"
        )
        text = f"{self.images / seconds:.0f} images/s" if self.images else _bound(timings) + text
        return text + (f", {peak / 1e6:,.0f} MB" if peak else "")


def _bound(timings: Sequence[Timing]) -> str:
    return "" if all(one.finished for one in timings) else "over "


def take_turns(contenders: Mapping[str, Callable[[], Timing]], rounds: int) -> dict[str, list[Timing]]:
    turns = [[contender() for contender in contenders.values()] for _ in range(rounds)]
    return {name: list(timings) for name, timings in zip(contenders, zip(*turns, strict=True), strict=True)}


def time_calls(function: Callable, inputs: Sequence) -> Timing:
    """The mean time of a call, once warm."""
    for one in inputs[:8]:
        function(one)
    start = time.perf_counter()
    for one in inputs:
        function(one)
    return Timing((time.perf_counter() - start) / len(inputs))


def time_python(*words: object, threads: int) -> Timing:
    """A new Python process, from its start to its end."""
    environment = os.environ | {"OMP_NUM_THREADS": str(threads), "PYTHONPATH": str(SCRIPTS)}
    command = [sys.executable, "-c", METER, sys.executable, *map(str, words)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(done.stderr)
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    seconds, peak = map(float, figures.split())
    return Timing(seconds, peak, output)


def machine() -> str:
    described = Path("/proc/cpuinfo")
    name = re.search(r"model name\s*: (.*)", described.read_text()) if described.exists() else None
    parts = [
        name[1] if name else platform.processor(),
        torch.backends.cpu.get_cpu_capability(),
        f"{os.cpu_count()} cores",
    ]
    parts += [torch.cuda.get_device_name()] if torch.cuda.is_available() else []
    return ", ".join(parts + [f"{package} {version(package)}" for package in ("torch", "monai")])
