"""A training from its start, or from where it was stopped, to its exported model."""

import hashlib
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ignite.engine import Events
from monai.engines import SupervisedTrainer
from PIL import Image

from mfseg.errors import InputError, MfsegError
from mfseg.evaluating.report.text import figure_text
from mfseg.export import export_onnx
from mfseg.export.cost import latency_ms, network_cost
from mfseg.export.trained_model import TrainedModel, load_tensors, save_tensors
from mfseg.inference.segmenter import load
from mfseg.storage.files import replacing, write_text
from mfseg.storage.models import FORMAT_VERSION, ONNX_FILE, RECORD_FILE, WEIGHTS_FILE, ModelRecord
from mfseg.storage.runs import SPLITS_FILE, recipe_fingerprint
from mfseg.training.auto_config import in_words, knows_healthy
from mfseg.training.cache import CachedCases
from mfseg.training.calibration import Calibration
from mfseg.training.data import TrainingData, describe
from mfseg.training.distributed import all_gather, is_leader, rank_count, unwrapped
from mfseg.training.history import History
from mfseg.training.run_folder import CHECKPOINT_FILE, RunFolder
from mfseg.training.tracking.tracker import Tracker
from mfseg.writing import overlay

logger = logging.getLogger(__name__)

IMAGES_TO_CHECK_EXPORT, PICTURES_TO_LOG = 16, 8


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
    network_spec: dict[str, Any]
    chosen: dict[str, Any]
    logged_settings: dict[str, Any]
    init: Any = None
    log_cases: bool = False
    calibration: Calibration | None = None

    def run(self) -> None:
        data = describe(self.data.dataset, self.data.splits)
        if any(theirs != data for theirs in all_gather(data)):
            raise MfsegError("the machines hold different data or splits; give each the same files")
        if not is_leader():
            self._resume()
            self._train()
            return
        record, chosen, cost = self._record(), self.chosen, self._cost()
        with self.folder.claim(data, chosen):
            if chosen:
                logger.info("chosen to suit the data: %s", in_words(chosen))
            self.data.splits.save(self.folder.path / SPLITS_FILE)
            self._resume()
            labels = self.tracker.member.labels() if self.tracker.member else {}
            parameters = self._parameters() | data | cost | labels
            if isinstance(labels.get("fold"), str):  # A site is named after a folder, and MLflow is told no names.
                parameters["fold"] = "site-" + hashlib.sha256(ascii(labels["fold"]).encode()).hexdigest()[:8]
            self.tracker.start(self.folder.state.get("mlflow_run"), self.folder.bundle, parameters)
            self.folder.note(mlflow_run=self.tracker.run_id, **labels)
            try:
                self.trainer.add_event_handler(Events.EPOCH_COMPLETED, self._save_epoch)
                self._train()
                self._finish(record, cost)
            except BaseException as error:
                self.tracker.abandon("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
                self._note_mlflow_run()
                raise

    def _train(self) -> None:
        # Ignite would take a run that has had all its epochs for a new one.
        if self.trainer.state.epoch < self.trainer.state.max_epochs:
            self.trainer.run()

    def _parts(self) -> dict[str, Any]:
        network = unwrapped(self.trainer.network)
        return {"network": network, "average": self.history.evaluator.network, "history": self.history}

    def _note_mlflow_run(self) -> None:
        """Save the MLflow run's id, which a slow store gives only after training has begun."""
        if self.tracker.run_id != self.folder.state["mlflow_run"]:
            self.folder.note(mlflow_run=self.tracker.run_id)

    def _save_epoch(self) -> None:
        rows = self.history.rows
        self.folder.write_history(rows)
        state = {name: part.state_dict() for name, part in self._parts().items()}
        moments = self.trainer.optimizer.state_dict()["state"]
        save_tensors(state | {"moments": moments}, self.folder.path / CHECKPOINT_FILE)
        self.tracker.log(rows)
        self._note_mlflow_run()

    def _resume(self) -> None:
        checkpoint, optimizer = self.folder.path / CHECKPOINT_FILE, self.trainer.optimizer
        try:
            # The leader passes the checkpoint on, as other machines need not see its folder.
            state = all_gather(load_tensors(checkpoint) if is_leader() and checkpoint.exists() else None)[0]
            if state is None:
                return
            for name, part in self._parts().items():
                part.load_state_dict(state[name])
            # The optimiser keeps its own settings, which suit the device that it is on now.
            optimizer.load_state_dict(optimizer.state_dict() | {"state": state["moments"]})
        except (InputError, LookupError, TypeError, RuntimeError) as error:
            raise InputError(
                checkpoint, "it is damaged, or not this run's; restore it, or remove it to start again"
            ) from error
        self.trainer.state.epoch = len(self.history.rows)
        self.trainer.state.iteration = self.trainer.state.epoch * self.trainer.state.epoch_length
        logger.info("resuming after epoch %d", self.trainer.state.epoch)

    def _record(self) -> ModelRecord:
        """All but what calibration adds. It is made before training, as the start and the data may be moved."""
        start = None if self.init is None else TrainedModel(self.init).record
        inherited, start_knows_healthy = start.seen if start else [], knows_healthy(self.init)
        seen = sorted({*inherited, *self.train_cases.kept["digest"], *self.val_cases.kept["digest"]})
        names, modalities = self.data.class_names, self.data.modalities()
        record = ModelRecord(self.network_spec, self.size, self.normalisation, names, 0, self.box_margin, seen)
        attention = getattr(self.history.evaluator.network, "attention_kernel", None)
        healthy = not all(self.data.has_lesion) or start_knows_healthy
        # For now the fallback is the start's, which is kept unless healthy validation images can judge another.
        is_judged = not all(map(self.data.dataset.has_lesion, self.data.splits.val))
        fallback = start.fallback if start and start_knows_healthy and not is_judged else 0
        return replace(
            record, modalities=modalities, attention_kernel=attention, knows_healthy=healthy, fallback=fallback
        )

    def _cost(self) -> dict[str, int]:
        """This is the network's first run, in which it refuses a size that does not suit it."""
        try:
            return network_cost(self.history.evaluator.network, self.size)
        except ValueError as error:
            raise MfsegError(f"the network cannot take a size of {self.size}: {error}") from error

    def _finish(self, record: ModelRecord, cost: dict[str, int]) -> None:
        best, path = self.history.best, self.folder.path
        network, by_site = self.history.evaluator.network, {}
        network.load_state_dict(self.history.best_weights)
        if self.calibration:
            calibrated = self.calibration.thresholds(network.eval(), record.fallback)
            best = best | {f"val_{name}": value for name, value in calibrated.figures.items()}
            record = replace(record, appearance=dict(self.calibration.appearance()))
            by_site = calibrated.by_site if len(calibrated.by_site) > 1 else {}
        record = replace(record, threshold=best["val_threshold"], fallback=best.get("val_fallback", 1))
        save_tensors(self.history.best_weights, path / WEIGHTS_FILE)
        write_text(path / RECORD_FILE, record.to_json())
        images = self.val_cases.tensors["image"][:IMAGES_TO_CHECK_EXPORT]
        export_onnx(network, record, path / ONNX_FILE, images)
        speed = {"latency_ms": latency_ms(path / ONNX_FILE, images)}
        scores = {name: value for name, value in best.items() if name.startswith("val_")}
        self.folder.write_bundle(record, scores)
        figures = {f"best_{name}": value for name, value in (scores | {"epoch": best["epoch"]}).items()} | speed
        files = {path / file: "model" for file in (ONNX_FILE, WEIGHTS_FILE, RECORD_FILE)}
        files |= dict.fromkeys([path / SPLITS_FILE, *self._draw_cases()], "cases") if self.log_cases else {}
        self.tracker.log(self.history.rows)
        self.tracker.finish(figures, path / ONNX_FILE, files)
        logged = {"mlflow_run": self.tracker.run_id, "mlflow_model": self.tracker.model_id}
        self.folder.note(
            format_version=FORMAT_VERSION, finished=True, best=best, best_by_site=by_site, cost=cost | speed, **logged
        )
        (path / CHECKPOINT_FILE).unlink()
        logger.info(
            "kept epoch %d, with validation Dice %.3f, in %s", best["epoch"], best.get("val_dice_mean", 0), path
        )
        for site, own in by_site.items():
            logger.info("  %s: validation Dice %s", site, figure_text("dice_mean", own["dice_mean"]))

    def _draw_cases(self) -> list[Path]:
        """Save some validation images with the drawn and the predicted outlines, and return their paths."""
        segment, cases, files = load(self.folder.path), self.data.splits.val, []
        for number, case in enumerate(cases[:: max(1, len(cases) // PICTURES_TO_LOG)][:PICTURES_TO_LOG]):
            frame, truth = self.data.dataset.load(case)
            files.append(self.folder.path / "pictures" / f"validation-{number}.png")
            with replacing(files[-1]) as draft:
                Image.fromarray(overlay(frame, segment(frame).outlines, truth)).save(draft)
        return files

    def _parameters(self) -> dict[str, Any]:
        state = self.trainer.state
        facts = {"bundle": self.folder.bundle, "device": state.device.type, "processes": rank_count()}
        facts |= {"epochs": state.max_epochs, "pretrained": self.init is not None}
        # The logged settings cannot tell which runs are repeats: those that follow the data differ between folds.
        facts |= {"recipe_fingerprint": recipe_fingerprint(self.folder.settings)}
        return self.logged_settings | facts
