"""Prediction, plain and in two shards, killed into an empty folder or one with another model's results."""

import random
import shutil
from argparse import Namespace
from pathlib import Path

from core.levels import EXACT, NARROW, level_run, write_steps
from reading.samples import dicom

from campaigns import Trials
from campaigns.children import command, contents, counting_steps, killer, litter, start
from mfseg.reading import read
from mfseg.storage.results_tables import FILES, LESIONS


def run(folder: Path, draw: random.Random, args: Namespace) -> Trials:
    data = write_steps(folder / "data")
    dicom(data / "images/deeper/loop.dcm", [read(data / f"images/{number}.png")[0] for number in range(3)])
    old, new = finished = folder / "old", folder / "new"

    def predict(level: int, out: Path) -> list[object]:
        return ["predict", data / "images", "--model", folder / str(level), "--out", out, "--nifti", "--coco"]

    for level, out in zip((NARROW, EXACT), finished, strict=True):
        level_run(folder / str(level), data, level)
        whole = command([*predict(level, out), "--threads", 2], counting_steps)
    for kind, parts in (
        ("plain", [["--threads", 2]]),
        ("shards", [["--threads", 1, "--shard", f"{n}/2"] for n in "12"]),
    ):
        kills = 0
        while kills < args.count:
            out = folder / f"{kind}-{kills}"
            shutil.rmtree(out, ignore_errors=True)
            if draw.random() < 0.5:
                shutil.copytree(old, out)
            commands = [[*predict(EXACT, out), *part] for part in parts]
            if any([wait().was_killed for wait in [start(words, killer(draw, whole)) for words in commands]]):  # noqa: C419
                kills += 1
                faults = [_half_done(out, finished)]
                faults += [wait().fault(0) for wait in [start(words) for words in commands]]
                results = {name: found for name, found in contents(out).items() if ".mfseg-receipts" not in name}
                faults += [litter(out) and f"litter in {out}", results != contents(new) and f"{out} is not as {new}"]
                yield kind, next(filter(None, faults), None)


def _half_done(out: Path, finished: tuple[Path, Path]) -> str | None:
    """Each file is whole, and an input that is listed as done has one model's masks and that model's lesions."""
    versions = list(map(contents, finished))
    for name, found in contents(out).items():
        if "/" in name and ".mfseg-" not in name and not any(found == version.get(name, False) for version in versions):
            return f"{out / name} is not whole"
    for row in FILES.read(out):
        if row["status"] == "done" and _results(out, row["name"]) not in [
            _results(one, row["name"]) for one in finished
        ]:
            return f"{out}: {row['name']} is listed as done, and is not"
    return None


def _results(out: Path, name: str) -> list[object]:
    masks = sorted([*out.glob(f"masks/{name}.png"), *out.glob(f"masks/{name}/frame*")])
    return [*map(Path.read_bytes, masks), *(row for row in LESIONS.read(out) if row["name"] == name)]
