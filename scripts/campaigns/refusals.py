"""A full disk, a read-only folder, a folder in use and an unusable model each get a message and cost nothing."""

import json
import os
import random
import shutil
from argparse import Namespace
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import onnx
from core.levels import EXACT, level_run, write_steps
from reading.samples import dicom, loop

from campaigns import Trials
from campaigns.children import at_each_step, command, contents, full_disk, litter, start, unprivileged
from mfseg.storage.models import ONNX_FILE, RECORD_FILE, RECORD_KEY
from mfseg.storage.results_folder import TABLES
from mfseg.storage.results_records import RECORDS


def run(folder: Path, draw: random.Random, args: Namespace) -> Trials:
    data = write_steps(folder / "data")
    model = level_run(folder / "run", data, EXACT)
    scans = shutil.copytree(data / "images", folder / "scans")
    dicom(scans / "loop.dcm", loop(3))
    commands: dict[str, Callable[[Path], list[object]]] = {
        "predict": lambda model: ["predict", scans, "--model", model, "--nifti", "--coco", "--threads", 1],
        "evaluate": lambda model: ["evaluate", data, "--model", model],
        "compare": lambda model: ["compare", model],
        "inspect": lambda model: ["inspect", data],
    }
    for name, words in commands.items():
        out = folder / name
        yield name, command([*words(model), "--out", out]).fault(0)
        yield from into_bad_folders(name, [*words(model), "--out", out], out, draw, args.count)
    for how, broken, cause in unusable_models(model, folder):
        for name in ("predict", "evaluate", "compare"):
            before = contents(out := folder / name)
            fault = command([*commands[name](broken), "--out", out]).fault(2, saying=[broken, cause])
            yield how, fault or _lost(out, before)
    yield "models", command(["models"]).fault(0)


def into_bad_folders(name: str, words: Sequence[object], out: Path, draw: random.Random, count: int) -> Trials:
    """`words` is a command that has already written into `out`, and gives the same files each time."""
    before = contents(out)
    sizes = [len(found) for found in before.values() if found]
    for _ in range(count):
        ended = command(words, full_disk(draw.randrange(draw.choice(sizes))))
        yield (
            f"{name}, full disk",
            ended.fault(1, 2, saying=[out, "cannot be written"]) or _lost(out, before, has_failures=True),
        )
    yield f"{name}, room again", command(words).fault(0) or _lost(out, before)

    out.chmod(0o555)
    ended = command(words, unprivileged)
    out.chmod(0o755)
    yield f"{name}, read-only", ended.fault(2, saying=[out, "cannot be written"]) or _lost(out, before)

    paused, resumed = os.pipe(), os.pipe()
    waits = [lambda: (os.write(paused[1], b"."), os.read(resumed[0], 1))]

    def pause_once_drafting(_: int) -> None:
        # Not while it has the tables, for which the second would simply wait.
        if waits and any(path.suffix not in (".csv", ".json") for path in out.rglob(".mfseg-draft*")):
            waits.pop()()

    first = start(words, lambda: at_each_step(pause_once_drafting))
    os.close(paused[1])
    os.read(paused[0], 1)
    second = command(words)
    os.write(resumed[1], b".")
    faults = first().fault(0), second.fault(2, saying=[out, "another mfseg"])
    yield f"{name}, two at once", faults[0] or faults[1] or _lost(out, before)


def unusable_models(model: Path, folder: Path) -> Iterator[tuple[str, Path, str]]:
    """What is wrong with a copy of the run folder `model`, the copy, and what its refusal must say."""
    record = json.loads((model / RECORD_FILE).read_bytes())
    for number, (how, change, cause) in enumerate(
        [
            ("newer model", {"format_version": 99}, "a newer mfseg"),
            ("damaged model", {"threshold": None}, "damaged"),
            ("damaged model", {"class_names": []}, "damaged"),
            ("damaged model", {"size": 32}, "what its record says"),
            ("foreign model", None, "not an mfseg model"),
        ]
    ):
        copy = shutil.copytree(model, folder / f"broken-{number}", ignore=shutil.ignore_patterns("scores"))
        graph = onnx.load(model / ONNX_FILE)
        onnx.helper.set_model_props(graph, {RECORD_KEY: json.dumps(record | change)} if change else {})
        onnx.save(graph, copy / ONNX_FILE)
        yield how, copy, cause
    whole = (model / ONNX_FILE).read_bytes()
    for content in (b"", whole[: len(whole) // 2], b"version https://git-lfs.github.com/spec/v1\n"):
        (copy / ONNX_FILE).write_bytes(content)
        yield "damaged model", copy, "damaged"


def _lost(out: Path, before: dict[str, bytes | None], has_failures: bool = False) -> str | None:
    """If it `has_failures`, the tables of `predict` may differ, since they list what failed, but must be whole."""
    tables: tuple[str, ...] = TABLES if has_failures else ()
    tables += tuple(f"{RECORDS}/{name}.json" for name in tables)
    now = contents(out)
    lost = [name for name in before if name not in now or (now[name] != before[name] and name not in tables)]
    lost += [name for name in tables if name in now and not (now[name] or b"").endswith(b"\n")]
    return f"{out} has lost {lost}, and has the litter {litter(out)}" if lost or litter(out) else None
