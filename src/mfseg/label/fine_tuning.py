"""One training on the labels so far, through the bundle's config, and the verdict on its model."""

import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mfseg.bundles import NETWORKS
from mfseg.data import Case, DataOptions, Dataset, find_dataset
from mfseg.errors import InputError, MfsegError
from mfseg.inference.segmenter import Segmenter, load
from mfseg.label.corrections import read_correction
from mfseg.label.holdout import HELD_OUT, TRAIN, assign
from mfseg.label.served import Served
from mfseg.label.studies import read_state
from mfseg.metrics import selection_score, tally
from mfseg.reading import open_scan
from mfseg.storage.files import write_csv, write_json
from mfseg.storage.mlflow_store import store_uri
from mfseg.storage.models import WEIGHTS_FILE, ModelRecord, model_folder
from mfseg.storage.network_spec import NetworkSpec, is_plain
from mfseg.storage.runs import SPLITS_FILE, STATE_FILE, read_history
from mfseg.training import train
from mfseg.training.auto_config import GENERAL_MODEL
from mfseg.training.tracking.store import connect
from mfseg.writing.nifti import write_nifti

logger = logging.getLogger(__name__)

EXPERIMENT = "mfseg-label"
TRAINING, SERVED, WORSE, STOPPED, FAILED = "training", "served", "worse", "stopped", "failed"
# Each label was drawn on its image and placed on it as it was submitted, so there is no guess to check.
AS_SUBMITTED: DataOptions = {"skip_checks": "all"}
SECONDS_TO_END = 20
TOO_FEW = "training needs at least two unrelated images with a lesion outlined: one to learn from and one to hold out"


class FineTuning:
    """`trainings.json` has an entry for each: its run, its `outcome`, and the held-out scores of both models."""

    def __init__(self, served: Served) -> None:
        self.served, self.studies = served, served.studies
        self._file = self.studies.state / "trainings.json"
        self._lock = FileLock(self.studies.state / "training.lock")

    def history(self) -> list[dict[str, Any]]:
        return read_state(self._file, [])

    def progress(self, run: str) -> tuple[int, int]:
        """The epochs that are done, and those that are planned."""
        folder = self.served.runs / run
        done = len(read_history(folder).get("epoch", []))
        state = read_state(folder / STATE_FILE, {})
        planned = (state.get("settings", {}) | state.get("chosen", {})).get("epochs")
        return done, planned if isinstance(planned, int) else done + 1

    def check_labels(self) -> None:
        self.studies.refresh()
        if len(self.studies.finished()) < 2:
            raise MfsegError(TOO_FEW)

    def run(self, **settings: Any) -> dict[str, Any]:
        """Train with `settings` of the bundle's config, and serve the new model unless it is worse."""
        try:
            held = self._lock.acquire(timeout=SECONDS_TO_END)
        except Timeout:
            raise InputError(self.studies.root, "another training is running on it") from None
        with held:
            self.settle()
            self.check_labels()
            taken = [*(entry["run"] for entry in self.history()), *(path.name for path in self.served.runs.glob("*"))]
            name = f"{max(map(int, filter(str.isdecimal, taken)), default=0) + 1:03d}"
            start = time.monotonic()
            self._note(name, outcome=TRAINING)
            try:
                verdict = self._train_and_judge(name, settings)
            except Exception as error:
                # A broken pipe means that the server, which reads our output, is gone: that is a stop.
                if not isinstance(error, BrokenPipeError):
                    self._note(name, outcome=FAILED, cause=str(error))
                raise
            return self._note(name, **verdict, seconds=round(time.monotonic() - start, 1))

    def settle(self) -> None:
        """Record the outcome of any training that was killed before it could do so itself."""
        with suppress(Timeout), self._lock.acquire(timeout=SECONDS_TO_END):
            for entry in self.history():
                if entry["outcome"] == TRAINING:
                    self._tell_mlflow(entry["run"], {})
                    is_served = self.served.model == str(self.served.runs / entry["run"])
                    self._note(entry["run"], outcome=SERVED if is_served else STOPPED)

    def _train_and_judge(self, name: str, settings: Mapping[str, Any]) -> dict[str, Any]:
        old, run, data = self.served.segmenter(), self.served.runs / name, self.studies.state / "data" / name
        network, start = self._starting_point(old)
        dataset = self._snapshot(data)
        held_out = self._divide(dataset, data / SPLITS_FILE, old.record.seen if old else ())
        settings = (
            start
            | dict(settings)
            | {"splits": data / SPLITS_FILE, "experiment": EXPERIMENT, "data_options": AS_SUBMITTED}
        )
        train(network, data, run, run_name=f"{network}-{name}", **settings)
        weight = read_state(run / STATE_FILE, {})["settings"]["healthy_weight"]
        scores = {"held_out_score": _score(load(run), dataset, held_out, weight)}
        if old:
            scores["held_out_score_before"] = _score(old, dataset, held_out, weight)
        is_no_worse = scores["held_out_score"] >= scores.get("held_out_score_before", 0)
        if is_no_worse:
            self.served.promote(name)
        self._tell_mlflow(name, scores | {"served": float(is_no_worse)})
        logger.info("run %s is %s: %s", name, "now served" if is_no_worse else "worse, and not served", scores)
        return {"outcome": SERVED if is_no_worse else WORSE, "held_out_images": len(held_out), **scores}

    def _starting_point(self, old: Segmenter | None) -> tuple[str, dict[str, Any]]:
        """The bundle, and the settings that make its network the served one. An ONNX file has no weights to give."""
        if old is None or (model := self.served.model) is None:
            return self.served.network, {}
        network, settings = training_settings_of(old.record, model)
        if model == GENERAL_MODEL:
            del settings["size"]  # It was made for no images in particular, so these decide, as in `mfseg train`.
        folder = model_folder(model)
        return network, settings | ({"init": folder} if folder and (folder / WEIGHTS_FILE).exists() else {})

    def _snapshot(self, folder: Path) -> Dataset:
        """The labels as they are now, so that one submitted meanwhile does not disturb the run."""
        classes, images, pairs = self.served.classes, self.studies.images(), []
        for number, (image_id, label) in enumerate(self.studies.finished().items()):
            try:
                scan = open_scan(images[image_id])
                write_nifti(folder / f"{number}.nii.gz", scan, read_correction(label, scan, classes)[0])
            except InputError as error:
                logger.warning("left out: %s", error)
            else:
                pairs.append({"image": str(scan.path), "label": f"{number}.nii.gz"})
        # A Decathlon list, which takes any file name and needs no copy of the images.
        write_json(folder / "dataset.json", {"labels": dict(enumerate(classes, 1)), "training": pairs})
        return find_dataset(folder, **AS_SUBMITTED)

    def _divide(self, dataset: Dataset, table: Path, seen: Sequence[str]) -> list[Case]:
        """Write the split, and give the held-out cases. Training draws its validation cases from the rest."""
        file, images = self.studies.state / "parts.json", self.studies.images()
        earlier, present = read_state(file, {}), {case.image for case in dataset.cases}
        ids = {path: image_id for image_id, path in images.items() if path in present}
        parts = assign(dataset, {path: earlier[one] for path, one in ids.items() if one in earlier}, seen)
        cases = [case for case in dataset.cases if case.image in parts]
        if {parts[case.image] for case in cases if dataset.has_lesion(case)} != {TRAIN, HELD_OUT}:
            raise MfsegError(TOO_FEW)
        write_json(file, earlier | {ids[path]: part for path, part in parts.items()})
        write_csv(table, ("image", "split"), ({"image": case.name, "split": parts[case.image]} for case in cases))
        return [case for case in cases if parts[case.image] == HELD_OUT]

    def _note(self, run: str, **facts: Any) -> dict[str, Any]:
        entry = {"run": run, **facts}
        write_json(self._file, [*(other for other in self.history() if other["run"] != run), entry])
        return entry

    def _tell_mlflow(self, name: str, figures: Mapping[str, float]) -> None:
        state = read_state(self.served.runs / name / STATE_FILE, {})
        if not (run_id := state.get("mlflow_run")):
            return
        try:
            client, _ = connect(store_uri(None, self.served.runs), EXPERIMENT)
            for key, value in figures.items():
                client.log_metric(run_id, key, value)
            client.set_terminated(run_id, "FINISHED" if state["finished"] else "KILLED")
        except Exception as error:  # Whatever the store's driver raises, the verdict stands.
            logger.warning("MLflow was not told how run %s ended: %s", name, error)


def training_settings_of(record: ModelRecord, model: str) -> tuple[str, dict[str, Any]]:
    """The bundle and settings of a model's network. A config is code, so only plain words and numbers go into it."""
    spec = NetworkSpec.of(record.network)
    if not spec.is_ours or spec.name.lower() not in NETWORKS:
        raise InputError(model, "only MFLUnet and MFA-Net can be trained here")
    settings = {"size": record.size, "normalisation": record.normalisation}
    if not (spec.is_plain and is_plain(settings)):
        raise InputError(model, "its record holds more than words and numbers")
    return spec.name.lower(), settings | {f"network_def#{key}": value for key, value in spec.layer_arguments.items()}


def _score(segmenter: Segmenter, dataset: Dataset, cases: Sequence[Case], healthy_weight: float) -> float:
    tallies = [tally(truth, segmenter(frame).outlines) for frame, truth in map(dataset.load, cases)]
    return selection_score(tallies, healthy_weight)
