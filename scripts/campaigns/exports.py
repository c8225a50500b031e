"""Export in every format: killed, refused room, and given unusable models."""

import random
import shutil
from argparse import Namespace
from contextlib import redirect_stdout
from pathlib import Path

import torch

from campaigns import Trials
from campaigns.children import command, contents, counting_steps, killer, litter
from campaigns.refusals import into_bad_folders, unusable_models
from mfseg.cli import main
from mfseg.storage.files import remove
from mfseg.storage.models import WEIGHTS_FILE, model_folder

FILES = {"onnx": "a.onnx", "dense": "a.onnx", "ts": "a.ts", "ptl": "a.ptl", "zip": "a.zip", "folder": "a"}
# Between these full runs, each killed export starts on what the last one left.
KILLS_A_RESUME = 10


def run(folder: Path, draw: random.Random, args: Namespace) -> Trials:
    model = shutil.copytree(model_folder(args.model) or args.model, folder / "run")
    for kind in args.formats:
        out = folder / kind / FILES[kind]
        words = ["export", str(model), "--out", str(out), "--overwrite", *["--dense"] * (kind == "dense")]
        with redirect_stdout(None):
            main(words)  # So that torch's late imports happen once.
        remove(out)
        whole = command(words, counting_steps)
        expected, kills = _content(out), 0
        while kills < args.count:
            if kind == "folder" or draw.random() < 0.5:
                remove(out)
            was_there = out.exists()
            if not command(words, killer(draw, whole)).was_killed:
                continue
            kills += 1
            is_whole = _content(out) == expected if out.exists() else not was_there
            # At most the draft of the last to get that far.
            drafts = list(out.parent.glob(".mfseg-draft*"))
            fault = None if is_whole and len(drafts) <= 1 else f"{out} is not whole, or lies among {drafts}"
            if kills % KILLS_A_RESUME == 0 or kills == args.count:
                remove(out)
                fault = command(words).fault(0) or fault
                fault = fault or (
                    f"{out} differs, or has litter" if _content(out) != expected or litter(out.parent) else None
                )
            yield f"{kind}, killed", fault
        if kind != "folder":
            yield from into_bad_folders(kind, words, out.parent, draw, min(args.count, 3))
    yield from _from_unusable_models(model, folder)


def _from_unusable_models(model: Path, folder: Path) -> Trials:
    def refused(broken: Path, cause: str) -> str | None:
        ended = command(["export", broken, "--out", out := folder / "refused/a.onnx"])
        return ended.fault(2, saying=[broken, cause]) or (f"{out.parent} was made" if out.parent.exists() else None)

    for how, broken, cause in unusable_models(model, folder):
        yield how, refused(broken, cause)
    copy = shutil.copytree(model, folder / "broken")
    (copy / "run.json").write_text('{"format_version": 99}')
    yield "newer model", refused(copy, "a newer mfseg")
    (copy / "run.json").unlink()
    for content in (b"", (model / WEIGHTS_FILE).read_bytes()[:5000], b"junk"):
        (copy / WEIGHTS_FILE).write_bytes(content)
        yield "damaged model", refused(copy, "model.pt")
    for weights in (torch.nn.Linear(2, 2).state_dict(), [1]):
        torch.save(weights, copy / WEIGHTS_FILE)
        yield "foreign model", refused(copy, "weights")


def _content(out: Path) -> object:
    return contents(out) if out.is_dir() else out.read_bytes()
