"""Running an mfseg command in a forked child, which may be killed or held within limits."""

import encodings.utf_8_sig  # noqa: F401  An unprivileged child may be unable to read Python's own files.
import os
import random
import resource
import signal
import sys
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Imported once, and not in each child.
import mfseg.cli.inspect
import mfseg.evaluating.comparing
import mfseg.inference.batch
import mfseg.writing.nifti  # noqa: F401
from mfseg.cli import main

MOST_CPU_SECONDS, MOST_SECONDS, MOST_MORE_BYTES = 60, 400, 3 << 30
SOCKET, STEPS, NOBODY = "a socket was tried", "steps on disk:", 65534
CHANGES = ("os.rename", "os.remove", "os.mkdir", "os.rmdir")

Setup = Callable[[], object]


@dataclass(frozen=True)
class Ended:
    status: int
    output: str
    seconds: float

    @property
    def was_killed(self) -> bool:
        return self.status == -signal.SIGKILL

    def fault(self, *statuses: int, saying: Sequence[object] = ()) -> str | None:
        """What is wrong, or None if it ended with one of `statuses`, with no traceback, and said each of `saying`."""
        is_quiet = "Traceback" not in self.output and SOCKET not in self.output
        if self.status in statuses and is_quiet and all(str(words) in self.output for words in saying):
            return None
        return f"status {self.status}, wanted {statuses} and {list(map(str, saying))}: {self.output[-700:]}"


def start(words: Sequence[object], setup: Setup | None = None) -> Callable[[], Ended]:
    """Start the command in a child, and give a function that waits for it to end."""
    (reader, writer), began = os.pipe(), time.monotonic()
    sys.stdout.flush()
    if not (child := os.fork()):
        status = 99
        try:
            for stream in (1, 2):
                os.dup2(writer, stream)
            sys.stdout = os.fdopen(1, "w", closefd=False)  # The parent's may take itself for a file that can seek.
            _confine()
            if setup:
                setup()
            status = main(list(map(str, words)))
            sys.stdout.flush()
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(status)
    os.close(writer)

    def wait() -> Ended:
        with os.fdopen(reader, errors="replace") as pipe:
            output = pipe.read()
        return Ended(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), output, time.monotonic() - began)

    return wait


def command(words: Sequence[object], setup: Setup | None = None) -> Ended:
    return start(words, setup)()


def at_each_step(action: Callable[[int], object]) -> None:
    """Call `action`, with a count from 1, before each thing that this process does to a file."""
    count = 0

    def watch(event: str, arguments: tuple[Any, ...]) -> None:
        nonlocal count
        if event in CHANGES or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR)):
            count += 1
            action(count)

    sys.addaudithook(watch)


def counting_steps() -> None:
    at_each_step(lambda _: os.write(2, STEPS.encode()))


def killer(draw: random.Random, whole: Ended) -> Setup:
    """Kills at a random time or, as often, at a random step of the `whole` run, since writing takes little of it."""
    step, seconds = draw.randint(1, whole.output.count(STEPS)), draw.uniform(0, whole.seconds)

    def die() -> None:
        os.kill(os.getpid(), signal.SIGKILL)

    if draw.random() < 0.5:
        return lambda: at_each_step(lambda count: count == step and die())
    return lambda: threading.Timer(seconds, die).start()


def full_disk(largest_file: int) -> Setup:
    return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file))


def unprivileged() -> None:
    if not os.geteuid():
        os.setuid(NOBODY)


def contents(folder: Path) -> dict[str, bytes | None]:
    """The bytes of each file below `folder`, hidden or not, and None for each folder."""
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() if path.is_file() else None for path in folder.rglob("*")
    }


def litter(folder: Path) -> list[str]:
    return [path.name for kind in ("draft", "claim") for path in folder.rglob(f".mfseg-{kind}*")]


def _confine() -> None:
    def refuse(event: str, _: object) -> None:
        if event.startswith("socket.") and event != "socket.gethostname":
            os.write(2, SOCKET.encode())
            raise OSError("no network")

    sys.addaudithook(refuse)
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + MOST_MORE_BYTES,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (MOST_CPU_SECONDS, MOST_CPU_SECONDS + 1))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.alarm(MOST_SECONDS)
