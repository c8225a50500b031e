"""A training from its start, or from where it was stopped, to its exported model."""

import logging
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer

from mfseg.export import export_onnx
from mfseg.files import replacing, write_csv, write_text
from mfseg.models import ONNX_FILE, RECORD_FILE, WEIGHTS_FILE, ModelRecord
from mfseg.training.cache import CachedCases
from mfseg.training.configs import running_workflow
from mfseg.training.data import TrainingData
from mfseg.training.history import History
from mfseg.training.run_folder import CHECKPOINT_FILE, HISTORY_FILE, SPLITS_FILE, RunFolder
from mfseg.training.tracking import Tracker
from mfseg.training.weights import load_tensors

logger = logging.getLogger(__name__)

IMAGES_TO_CHECK_EXPORT = 16
# Only these settings reach MLflow. Any other may hold a path.
LOGGED = (
    *("seed", "precision", "batch_size", "accumulation_steps", "learning_rate", "clip_norm", "size", "normalisation"),
    *("loss", "optimizer", "schedule", "average", "augmentation", "val_interval", "thresholds", "healthy_weight"),
)


@dataclass
class Session:
    trainer: SupervisedTrainer
    history: History
    data: TrainingData
    folder: RunFolder
    tracker: Tracker
    train_cases: CachedCases
    val_cases: CachedCases
    size: int
    normalisation: str
    box_margin: float

    def run(self) -> None:
        data = self.data.describe()
        with self.folder.claim(data):
            self.data.splits.save(self.folder.path / SPLITS_FILE)
            self._resume()
            self.tracker.start(self.folder.state.get("mlflow_run"), self.folder.bundle, self._parameters() | data)
            self.folder.note(mlflow_run=self.tracker.run_id)
            try:
                self.trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save_epoch)
                # Ignite would take a run that has had all its epochs for a new one.
                if self.trainer.state.epoch < self.trainer.state.max_epochs:
                    self.trainer.run()
                self._finish()
            except BaseException as error:
                self.tracker.end("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
                raise

    def _parts(self) -> dict[str, Any]:
        return {"network": self.trainer.network, "average": self.history.evaluator.network, "history": self.history}

    def _save_epoch(self) -> None:
        rows = self.history.rows
        self.tracker.log({name: value for name, value in rows[-1].items() if name != "epoch"}, len(rows))
        write_csv(self.folder.path / HISTORY_FILE, list(dict.fromkeys(name for row in rows for name in row)), rows)
        state = {name: part.state_dict() for name, part in self._parts().items()}
        with replacing(self.folder.path / CHECKPOINT_FILE) as draft:
            torch.save(state | {"moments": self.trainer.optimizer.state_dict()["state"]}, draft)

    def _resume(self) -> None:
        if not (self.folder.path / CHECKPOINT_FILE).exists():
            return
        state = load_tensors(self.folder.path / CHECKPOINT_FILE)
        for name, part in self._parts().items():
            part.load_state_dict(state[name])
        # The optimiser keeps its own settings, which suit the device that it is on now.
        self.trainer.optimizer.load_state_dict(self.trainer.optimizer.state_dict() | {"state": state["moments"]})
        self.trainer.state.epoch = len(self.history.rows)
        self.trainer.state.iteration = self.trainer.state.epoch * self.trainer.state.epoch_length
        logger.info("resuming after epoch %d", self.trainer.state.epoch)

    def _finish(self) -> None:
        best, path = self.history.best, self.folder.path
        seen = sorted({*self.train_cases.kept["digest"], *self.val_cases.kept["digest"]})
        record = ModelRecord(
            _network_spec(),
            self.size,
            self.normalisation,
            self.data.class_names,
            best["val_threshold"],
            self.box_margin,
            seen,
        )
        network = self.history.evaluator.network
        network.load_state_dict(self.history.best_weights)
        with replacing(path / WEIGHTS_FILE) as draft:
            torch.save(self.history.best_weights, draft)
        write_text(path / RECORD_FILE, record.to_json())
        export_onnx(network, record, path / ONNX_FILE, self.val_cases.tensors["image"][:IMAGES_TO_CHECK_EXPORT])
        scores = {name: value for name, value in best.items() if name.startswith("val_")}
        self.folder.write_bundle(record, scores)
        self.tracker.log(
            {f"best_{name}": value for name, value in (scores | {"epoch": best["epoch"]}).items()},
            len(self.history.rows),
        )
        self.tracker.end("FINISHED", [path / ONNX_FILE, path / WEIGHTS_FILE, path / RECORD_FILE])
        self.folder.note(finished=True, best=best)
        (path / CHECKPOINT_FILE).unlink()
        logger.info(
            "kept epoch %d, with validation Dice %.3f, in %s", best["epoch"], best.get("val_dice_mean", 0), path
        )

    def _parameters(self) -> dict[str, Any]:
        recipe = {key: self.folder.settings[key] for key in LOGGED}
        count = sum(parameter.numel() for parameter in self.trainer.network.parameters())
        facts = {"bundle": self.folder.bundle, "parameters": count, "device": self.trainer.state.device.type}
        facts |= {"epochs": self.trainer.state.max_epochs, "pretrained": self.folder.settings["init"] is not None}
        return dict(_flattened(recipe | {"network_def": _network_spec()})) | facts


def _network_spec() -> dict[str, Any]:
    """`network_def` with its expressions worked out."""
    parser = running_workflow().parser
    return {key: parser.get_parsed_content(f"network_def::{key}") for key in parser["network_def"]}


def _flattened(settings: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Dotted names and plain values. References to other settings are left out."""
    for key, value in settings.items():
        name = prefix + ("type" if key == "_target_" else key)
        if isinstance(value, list) and any(isinstance(entry, dict) for entry in value):
            value = {str(place): entry for place, entry in enumerate(value)}
        if isinstance(value, dict):
            yield from _flattened(value, f"{name}.")
        elif not str(value).startswith(("@", "$")):
            yield name, value
