"""Run by torchrun. For each network: a whole training, then one that is stopped and resumed. Each rank keeps notes.

The arguments are the data folder, a folder that holds a split table for each network, and the folder for runs.
"""

import hashlib
import json
import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import monai.bundle
from ignite.engine import Events
from torch import distributed

from mfseg.bundles import BUNDLES, NETWORKS
from mfseg.training import CachedCases, session, train, validation

data, tables, runs = map(Path, sys.argv[1:])
notes, trained = defaultdict(list), {}


def digest(tensors):
    return hashlib.sha256(b"".join(one.detach().contiguous().numpy().tobytes() for one in tensors)).hexdigest()


class Watcher:
    def __init__(self, average):
        self.average = average

    def attach(self, trainer):
        trainer.add_event_handler(Events.EPOCH_STARTED, self.begin)
        trainer.add_event_handler(Events.EPOCH_COMPLETED, self.end)
        # The leader goes on to calibrate by itself, which is no part of what is shared out.
        trainer.add_event_handler(Events.COMPLETED, lambda: trained.update(json.loads(json.dumps(notes))))

    def begin(self, trainer):
        if trainer.state.epoch == stop_at:
            raise KeyboardInterrupt

    def end(self, trainer):
        notes["weights"].append(digest(trainer.network.parameters()))
        notes["validated"].append(digest(self.average.network.state_dict().values()))


def fetch(cases, places, plain=CachedCases.__getitem__):
    notes["val" if "truth" in cases.kept else "train"] += places.tolist()
    return plain(cases, places)


def summarise(tallies, plain=validation.summarise):
    notes["counted"].append(len(tallies))
    return plain(tallies)


VALIDATE = {"_target_": "ValidationHandler", "validator": "@validate::evaluator", "interval": 1}
WATCHING = {"balanced": False, "train::handlers": [VALIDATE, {"_target_": "__main__.Watcher", "average": "@average"}]}

CachedCases.__getitem__, validation.summarise = fetch, summarise
session.export_onnx, session.latency_ms = lambda network, record, path, images: path.touch(), lambda *_: 1.0
for network in NETWORKS:
    settings = {"epochs": 2, "size": 64, "batch_size": 2, "splits": str(tables / f"{network}.csv"), **WATCHING}
    configs = [str(BUNDLES / network / f"configs/{name}.yaml") for name in ("train", "multi_gpu_train")]
    stop_at = None
    notes.clear()
    whole = str(runs / f"ranks-{network}-whole")
    monai.bundle.run("training", config_file=configs, dataset_dir=str(data), output_dir=whole, **settings)
    (tables / f"{network}-{distributed.get_rank()}.json").write_text(json.dumps(trained))
    for stop_at in (2, None):  # noqa: B007 (Watcher reads it)
        distributed.barrier()
        with suppress(KeyboardInterrupt):
            train(network, data, runs / f"ranks-{network}-resumed", **settings)
