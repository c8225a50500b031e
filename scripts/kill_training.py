"""Kill trainings at random moments, and check that their files are whole and that they resume to the same result.

python scripts/kill_training.py [--count 50] [--seed N]

It forks, so that torch and MONAI are imported only once, and so needs Linux or macOS.
"""

import argparse
import csv
import itertools
import json
import multiprocessing
import random
import sys
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import redirect_stderr
from io import StringIO
from multiprocessing.process import BaseProcess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml
from mlflow import MlflowClient

import mfseg
from mfseg.bundles import NETWORKS
from mfseg.data.phantoms import write_phantoms
from mfseg.export.trained_model import load_tensors
from mfseg.storage.files import DRAFT
from mfseg.storage.mlflow_store import store_uri
from mfseg.storage.models import ONNX_FILE, WEIGHTS_FILE
from mfseg.storage.runs import STATE_FILE, read_history, read_state
from mfseg.training import train
from mfseg.training.run_folder import CHECKPOINT_FILE

TINY = {"epochs": 8, "size": 64, "batch_size": 4, "threads": 1, "device": "cpu"}
# Each stage begins when its file is written.
STAGES = {"start": None, "store": STATE_FILE, "epochs": CHECKPOINT_FILE, "export": WEIGHTS_FILE, "ending": ONNX_FILE}
# One job is killed in all of these in turn, so that resumed runs are killed too.
KILLS = ("start", "store", "store", "epochs", "epochs", "export", "ending")
READERS = {
    ".json": lambda path: json.loads(path.read_bytes()),
    ".yaml": lambda path: yaml.safe_load(path.read_bytes())["training" if path.stem == "train" else "run"],
    ".csv": lambda path: list(zip(*csv.reader(path.read_text(encoding="utf-8").splitlines()), strict=True)),
    ".pt": load_tensors,
    ".onnx": mfseg.load,
}


class Job:
    """One training, with an MLflow store of its own."""

    def __init__(self, network: str, data: Path, folder: Path, settings: dict[str, Any]) -> None:
        self.network, self.data, self.run, self.settings = network, data, folder / "run", TINY | settings

    def train(self) -> None:
        with redirect_stderr(StringIO()):
            train(self.network, self.data, self.run, **self.settings)

    def start(self) -> BaseProcess:
        self._stamps = {stage: self._stamp(stage) for stage in STAGES}
        process = multiprocessing.get_context("fork").Process(target=self.train)
        process.start()
        return process

    def wait_for(self, stage: str, process: BaseProcess) -> None:
        while STAGES[stage] and self._stamp(stage) == self._stamps[stage] and process.is_alive():
            time.sleep(0.005)

    def time_stages(self) -> dict[str, float]:
        """Run it unbroken."""
        process, times = self.start(), []
        for stage in STAGES:
            self.wait_for(stage, process)
            times.append(time.monotonic())
        process.join()
        assert process.exitcode == 0
        spans = itertools.pairwise([*times, time.monotonic()])
        return {stage: end - start for stage, (start, end) in zip(STAGES, spans, strict=True)}

    def kill(self, stage: str, seconds: float) -> bool:
        """Whether it was still running that long into `stage`."""
        process = self.start()
        self.wait_for(stage, process)
        process.join(seconds)
        process.kill()
        process.join()
        assert process.exitcode is not None and process.exitcode <= 0, f"it failed before its kill in {stage}"
        for file in self.run.rglob("[!.]*.*"):
            READERS.get(file.suffix, Path.stat)(file)
        return process.exitcode < 0

    def is_finished(self) -> bool:
        return read_state(self.run).get("finished", False)

    def check_against(self, unbroken: "Job") -> None:
        for file in (WEIGHTS_FILE, ONNX_FILE):
            assert (self.run / file).read_bytes() == (unbroken.run / file).read_bytes(), f"{file} differs"
        ours, theirs = (read_history(job.run) | {"seconds": []} for job in (self, unbroken))
        assert ours == theirs
        assert not list(self.run.rglob(f"{DRAFT}*"))
        client, run_id = MlflowClient(store_uri(None, self.run.parent)), read_state(self.run)["mlflow_run"]
        assert client.get_run(run_id).info.status == "FINISHED"
        assert [(one.step, one.value) for one in client.get_metric_history(run_id, "train_loss")] == ours["train_loss"]

    def _stamp(self, stage: str) -> int | None:
        try:
            return (self.run / str(STAGES[stage])).stat().st_mtime_ns
        except FileNotFoundError:
            return None


def campaign(folder: Path, count: int, seed: int, networks: Sequence[str] = NETWORKS, **settings: Any) -> Counter:
    """Gives the number of kills for each network and stage."""
    chance, kills, data = random.Random(seed), Counter[tuple[str, str]](), folder / "data"
    write_phantoms(data, 12, seed=0, shape=(64, 96))
    # Whatever a training imports on the way is then ready for every child.
    (warm := Job(networks[0], data, folder / "warm", settings)).train()
    unbroken = {network: Job(network, data, folder / network, settings) for network in networks}
    seconds = {network: job.time_stages() for network, job in unbroken.items()}
    warm.check_against(unbroken[networks[0]])
    for number, network in enumerate(itertools.cycle(networks)):
        if kills.total() >= count:
            break
        job = Job(network, data, folder / str(number), settings)
        for stage in KILLS:
            if not job.is_finished():
                kills[network, stage] += job.kill(stage, chance.uniform(0, seconds[network][stage]))
        if not job.is_finished():
            job.train()
        job.check_against(unbroken[network])
        print(f"{network} resumed to the same files; {kills.total()} kills so far", flush=True)
    return kills


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=50, metavar="N", help="the fewest kills; default: 50")
    parser.add_argument("--seed", type=int, default=0, metavar="N")
    args = parser.parse_args()
    with TemporaryDirectory() as folder:
        for (network, stage), count in campaign(Path(folder), args.count, args.seed).items():
            print(f"{network}, {stage}: {count}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
