"""Damaged scans, masks, lists and records: each is used or refused by name, and costs no other file."""

import json
import random
import shutil
from argparse import Namespace
from pathlib import Path

from core.levels import EXACT, level_run, write_steps
from data.making import save, texture
from reading.samples import blob

from campaigns import Trials, samples
from campaigns.children import command
from mfseg.reading import read
from mfseg.storage.results_tables import FILES

BATCH = 25
# Each kind's share of the trials.
SHARES = {"scans": 0.5, "masks": 0.3, "lists": 0.14, "records": 0.06}
HEADER_BYTES = 1200
ODD_BYTES = [
    b"\0",
    b"\xff",
    b"\x7f",
    b"\x80",
    b"\xff" * 4,
    b"\0" * 4,
    b"-",
    b"9",
    b"e9",
    b'"',
    b"\n",
    b",",
    b"[",
    b"%d",
]
RECORDS = (
    "models/model.onnx",
    "run.json",
    "history.csv",
    "configs/train.yaml",
    "scores/cases.json",
    "scores/summary.json",
)


def run(folder: Path, draw: random.Random, args: Namespace) -> Trials:
    model = level_run(folder / "run", write_steps(folder / "data"), EXACT)
    command(["evaluate", folder / "data", "--model", model, "--out", model / "scores"])
    sound = {"scans": samples.scans(folder / "scans"), "masks": samples.masks(folder / "masks")}
    for path in (*sound["scans"], *sound["masks"]):
        read(path)
    for kind, share in SHARES.items():
        count, step = round(args.count * share), BATCH if kind in sound else 1
        for first in range(0, count, step):
            place, size = folder / f"{kind}-{first}", min(step, count - first)
            if kind in sound:
                fault = _among_sound_files(place, kind, draw.choices(sound[kind], k=size), model, draw)
            else:
                fault = _damaged_list(place, draw) if kind == "lists" else _damaged_record(place, model, draw)
            yield kind, fault and f"{place}: {fault}"
            yield from [(kind, None)] * (size - 1)
            if not fault:
                shutil.rmtree(place)


def mutated(content: bytes, draw: random.Random) -> bytes:
    """A few bytes changed, added or cut, more often in the header than not."""
    damaged = bytearray(content)
    for _ in range(draw.choice([1, 1, 2, 4, 8])):
        at = draw.randrange(min(len(damaged), draw.choice([150, HEADER_BYTES, HEADER_BYTES, len(damaged)])) or 1)
        new = draw.choice([draw.randbytes(1), draw.choice(ODD_BYTES)])
        (replaced,) = draw.choices([len(new), 0, draw.randrange(2, 40), len(damaged)], [16, 2, 2, 1])
        damaged[at : at + replaced] = new
    return bytes(damaged)


def _among_sound_files(place: Path, kind: str, originals: list[Path], model: Path, draw: random.Random) -> str | None:
    data = place / "data"
    damaged, intact = (data / name for name in (("images", "masks") if kind == "scans" else ("masks", "images")))
    save(data / "images/sound.png", texture(0))
    save(data / "masks/sound.png", blob())
    for number, original in enumerate(originals):
        (damaged / f"{number}{''.join(original.suffixes)}").write_bytes(mutated(original.read_bytes(), draw))
        save(intact / f"{number}.png", blob() if kind == "scans" else texture(0))
    words = ["inspect", data, "--json", "--images", "images", "--masks", "masks", "--mask-values", "binary"]
    if fault := command([*words, "--out", place / "seen"]).fault(0, 1):
        return fault
    if not json.loads((place / "seen/inspect.json").read_bytes())["cases"]:
        return "the sound pair was lost"
    if kind == "masks":
        return None
    words = ["predict", damaged, "--model", model, "--out", place / "out", "--threads", 1, "--nifti"]
    if fault := command(words).fault(0, 1):
        return fault
    statuses = {row["name"]: row["status"] for row in FILES.read(place / "out")}
    return None if statuses["sound"] == "done" and "planned" not in statuses.values() else f"undone: {statuses}"


def _damaged_list(place: Path, draw: random.Random) -> str | None:
    name = draw.choice([*samples.LISTS, "seg.dcm"])
    if name == "seg.dcm":
        samples.segmentation(place / "a.dcm", place / name)
    else:
        for image in ("a", "c"):
            save(place / f"{image}.png", texture(image))
        for mask in {"list.csv": ["b"], "dataset.json": ["b"], "splits.csv": ["a_mask", "c_mask"]}.get(name, []):
            save(place / f"{mask}.png", blob())
        for text in ("a.txt", "data.yaml") if name in ("a.txt", "data.yaml") else [name]:
            (place / text).write_bytes(samples.LISTS[text].encode())
    (place / name).write_bytes(mutated((place / name).read_bytes(), draw))
    ended = command(["inspect", place, "--json", *["--splits", place / name] * (name == "splits.csv")])
    return ended.fault(0, 1, 2, saying=[place])


def _damaged_record(place: Path, model: Path, draw: random.Random) -> str | None:
    copy, name = shutil.copytree(model, place / "run"), draw.choice(RECORDS)
    (copy / name).write_bytes(mutated((copy / name).read_bytes(), draw))
    if not name.startswith("scores"):
        shutil.rmtree(copy / "scores")
    ended = command(["compare", copy, "--out", place / "out"])
    return ended.fault(0, 2, saying=[place / "run"] if ended.status else [])
