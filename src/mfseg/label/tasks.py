"""Outlining, choosing and training, in the shapes that MONAI Label expects."""

import _thread
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType
from monailabel.interfaces.tasks.strategy import Strategy
from monailabel.interfaces.tasks.train import TrainTask

from mfseg.errors import MfsegError
from mfseg.label.fine_tuning import SERVED, TRAINING, FineTuning
from mfseg.label.outlining import numbered, outline
from mfseg.label.sample_selection import Chooser
from mfseg.label.served import Served
from mfseg.storage.files import spelling

SERVER_PID = "MFSEG_LABEL_SERVER"
# All that a request may set, by the config's name for it. Each is a whole number, so none can be an expression.
TRAINING_OPTIONS = {"max_epochs": "epochs", "size": "size"}

Request = Mapping[str, Any]


class Outlining(InferTask):
    def __init__(self, served: Served) -> None:
        super().__init__(InferType.SEGMENTATION, numbered(served.classes), 2, "Outlines the lesions in each frame")
        self.served = served

    def is_valid(self) -> bool:
        return self.served.model is not None

    def __call__(self, request: Request) -> tuple[str | None, dict[str, Any]]:
        if (segmenter := self.served.segmenter()) is None:
            raise MfsegError("there is no model yet: submit some labels, then train")
        file, facts = outline(segmenter, Path(request["image"]), request, self.served.studies.scratch)
        return str(file) if file else None, facts


class NextSample(Strategy):
    def __init__(self, description: str, chooser: Chooser, judge: Served | None = None) -> None:
        super().__init__(description)
        self.chooser, self.judge = chooser, judge

    def __call__(self, request: Request, datastore: Any) -> dict[str, Any] | None:
        segmenter = self.judge.segmenter() if self.judge else None
        if (image_id := next(self.chooser.offers(segmenter), None)) is None:
            return None
        return {"id": image_id} | ({"doubt": self.chooser.doubts.get(image_id)} if segmenter else {})


class Training(TrainTask):
    def __init__(self, tuning: FineTuning, threads: int | None) -> None:
        super().__init__("Trains on the submitted labels, and serves the result if it is no worse on held-out ones")
        self.tuning, self.threads = tuning, threads

    def config(self) -> dict[str, int]:
        """The options that a viewer offers. Their default of 0 leaves the choice to the bundle."""
        return dict.fromkeys(TRAINING_OPTIONS, 0)

    def stats(self) -> dict[str, Any]:
        """The served model and the trainings so far, with the keys that Slicer's two progress bars read."""
        history, model = self.tuning.history(), self.tuning.served.model
        stats: dict[str, Any] = {"model": model and spelling(model), "trainings": history}
        for entry in history:
            if entry["outcome"] == SERVED and model == str(self.tuning.served.runs / entry["run"]):
                stats["best_metric"] = entry.get("held_out_score", 0)
        if history and history[-1]["outcome"] == TRAINING:
            stats["epoch"], stats["total_epochs"] = self.tuning.progress(history[-1]["run"])
        return stats

    def __call__(self, request: Request, datastore: Any) -> dict[str, Any]:
        if (server := int(os.environ.get(SERVER_PID, os.getpid()))) != os.getpid():
            threading.Thread(target=_stop_after, args=[server], daemon=True).start()
        settings = {TRAINING_OPTIONS[key]: value for key, value in training_options(request).items()}
        return self.tuning.run(**settings, **({"threads": self.threads} if self.threads else {}))


def training_options(request: Request) -> dict[str, int]:
    options = {key: request[key] for key in TRAINING_OPTIONS if request.get(key)}
    for key, value in options.items():
        if type(value) is not int or value < 0:
            raise MfsegError(f"{key} must be a whole number, not {value!r}")
    return options


def _stop_after(server: int) -> None:
    """Interrupt this training when the server's process ends, since a killed server cannot do that itself."""
    with suppress(psutil.NoSuchProcess):
        psutil.Process(server).wait()
    _thread.interrupt_main()
