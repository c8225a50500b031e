"""Training on BUSI, each contender in a process of its own."""

import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from benchmarks.timing import Row, Setting, Timing, take_turns, time_python
from mfseg.bundles import BUNDLES
from mfseg.data import find_dataset, split
from mfseg.training.cache import LARGEST_IN_MEMORY
from mfseg.writing import write_picture
from peers import stock

GOAL = 0.78
EPOCHS = 172  # what the bundles choose for BUSI
# From random weights, since the general model has learnt from BUSI.
AS_THE_STOCK = {"epochs": EPOCHS, "init": None, "val_interval": 1}
STOCK, UNEXT = "stock MONAI pipeline", "UNeXt-S in our pipeline"


class Contenders:
    def __init__(self, setting: Setting, device: str = "cpu") -> None:
        self.setting, self.device = setting, device
        dataset = find_dataset(setting.data / "busi")
        parts = split(dataset, setting.data / "splits/busi.csv", find_copies=False)
        self.images = len(parts.train)
        # The stock pipeline needs one mask for each image. Converting is not timed.
        for part in ("train", "val"):
            for number, case in enumerate(getattr(parts, part)):
                frame, outlines = dataset.load(case)
                write_picture(setting.scratch / f"stock/{part}/images/{number}.png", frame)
                write_picture(setting.scratch / f"stock/{part}/masks/{number}.png", outlines.class_map())

    def run(self, name: str, more: dict | None = None, **stop: float) -> tuple[Timing, list[tuple[float, float]]]:
        """The whole process, and the time and Dice after each epoch."""
        setting = self.setting
        config = BUNDLES / ("mfanet" if name == "MFA-Net" else "mflunet") / "configs/train.yaml"
        if name == STOCK:
            config, workers = stock.TRAIN, 0 if self.device == "cpu" else os.cpu_count()
            settings = {"dataset_dir": setting.scratch / "stock", "epochs": EPOCHS, "workers": workers}
        else:
            settings = {"dataset_dir": setting.data / "busi", "splits": setting.data / "splits/busi.csv"}
            settings |= {"output_dir": tempfile.mkdtemp(dir=setting.scratch), **AS_THE_STOCK}
            settings |= {"network_def": {"_target_": "peers.unext.UNeXtS"}} if name == UNEXT else {}
        order = {"config": config, "settings": settings | {"device": self.device} | (more or {}), **stop}
        timing = time_python(
            "-m", "benchmarks.watched_training", json.dumps(order, default=str), threads=setting.threads
        )
        return timing, [(float(at), float(dice)) for at, dice in re.findall(r"^epoch (\S+) (\S+)", timing.output, re.M)]

    def epoch(self, name: str, more: dict | None = None) -> Timing:
        """After the first, with its validation, checkpoint and logging."""
        timing, epochs = self.run(name, more, epochs=2 if self.device == "cpu" else 11)
        return replace(timing, seconds=(epochs[-1][0] - epochs[0][0]) / (len(epochs) - 1))

    def to_goal(self, name: str, seed: int, **stop: float) -> Timing:
        timing, epochs = self.run(name, {"seed": seed}, dice=GOAL, **stop)
        best = max(dice for _, dice in epochs)
        print(f"{name}, seed {seed}: Dice {best:.3f} in {len(epochs)} epochs, {epochs[-1][0]:.0f} s", file=sys.stderr)
        return replace(timing, seconds=epochs[-1][0], finished=best >= GOAL)


def throughput(setting: Setting) -> Iterator[Row]:
    contenders = Contenders(setting)
    times = take_turns(
        {name: partial(contenders.epoch, name) for name in ("MFLUnet", STOCK, "MFA-Net", UNEXT)}, setting.rounds
    )
    for ours, peer, target in (("MFLUnet", STOCK, "6x"), ("MFA-Net", STOCK, "1.5x"), ("MFLUnet", UNEXT, "1.5x")):
        yield Row(
            f"training {ours}, {setting.threads} threads", times[ours], peer, times[peer], target, contenders.images
        )


def convergence(setting: Setting) -> Iterator[Row]:
    """A seed for each round. A peer is stopped a tenth past the time that meets the target."""
    contenders, targets = Contenders(setting), {STOCK: 4, UNEXT: 2}
    times: dict[str, list[Timing]] = {name: [] for name in ("MFLUnet", *targets)}
    for seed in range(setting.rounds):
        times["MFLUnet"].append(ours := contenders.to_goal("MFLUnet", seed))
        for peer, target in targets.items():
            times[peer].append(contenders.to_goal(peer, seed, seconds=1.1 * target * ours.seconds))
    for peer, target in targets.items():
        yield Row(f"MFLUnet, cold start to {GOAL} validation Dice", times["MFLUnet"], peer, times[peer], f"{target}x")


def beyond_memory(setting: Setting) -> Iterator[Row]:
    """Ten times the training cases is past the size at which they are mapped from disk."""
    contenders = Contenders(setting)
    assert 10 * contenders.images * 5 * 256**2 > LARGEST_IN_MEMORY
    tenfold = partial(
        contenders.epoch,
        "MFLUnet",
        {"train::dataset::data": "$@data.train * 10", "validate::dataset::data": "$@data.val * 10"},
    )
    times = take_turns({"large": tenfold, "usual": partial(contenders.epoch, "MFLUnet")}, setting.rounds)
    large = [replace(one, seconds=one.seconds / 10) for one in times["large"]]
    what = f"training MFLUnet on {10 * contenders.images:,} cases, mapped from disk"
    yield Row(what, large, f"{contenders.images} cases in memory", times["usual"], "1x", contenders.images)


def on_gpu(setting: Setting) -> Iterator[Row]:
    contenders = Contenders(setting, "cuda")
    times = take_turns(
        {name: partial(contenders.epoch, name) for name in ("MFLUnet", STOCK, "MFA-Net")}, setting.rounds
    )
    for ours in ("MFLUnet", "MFA-Net"):
        yield Row(
            f"training {ours} on a GPU", times[ours], f"{STOCK}, AMP, workers", times[STOCK], "10x", contenders.images
        )
    whole, _ = contenders.run("MFLUnet", {"epochs": 300})
    yield Row("300 epochs of MFLUnet on a GPU, cold start to model", [whole], "a minute", [Timing(60)], "1x")
