"""One MLflow run for each training. No failing or silent store can stop the training."""

import logging
import platform
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from threading import Thread
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from mfseg.storage.mlflow_store import store_file, store_uri
from mfseg.training.tracking.logged_model import log_model
from mfseg.training.tracking.store import connect

logger = logging.getLogger(__name__)

PACKAGES = ("mfseg", "monai", "torch", "numpy", "mlflow")
# Seconds to wait for the store: before training goes ahead, and for each thing that it is sent at the end.
START_PATIENCE, END_PATIENCE = 10, 60
# An embedded store may first have to be built, and two threads that build stores at once corrupt them.
BUILD_PATIENCE = 3600
GROUP_TAG = "mfseg.group"
PARENTS_PARAMETERS = ("variant", "bundle", "parameters", "macs")

Figures = Mapping[str, float]


@dataclass(frozen=True)
class Membership:
    """A run's place in an experiment, which lies in `folder`. Runs with one `group` go under one parent run."""

    folder: Path
    group: str
    variant: str
    fold: int | str | None

    def labels(self) -> dict[str, Any]:
        return {"variant": self.variant, "fold": self.fold}


class Tracker:
    """Logs to `uri`, else to `MLFLOW_TRACKING_URI`, else to an SQLite store in `folder`.

    The store is spoken to from a thread, one errand at a time. After a failure it is left alone until the end, and is
    then sent all that it missed. A caller's own active run is never touched.
    """

    def __init__(
        self, folder: Path, uri: str | None, experiment: str, name: str | None, member: Membership | None = None
    ) -> None:
        self.uri = store_uri(uri, member.folder if member else folder)
        self.experiment, self.name, self.member = str(experiment), name, member
        self.run_id: str | None = None
        self.model_id: str | None = None
        self._client: MlflowClient
        self._is_open = self._failed = False
        self._parameters: Mapping[str, Any] = {}
        self._rows: Sequence[Figures] = ()
        self._epochs_sent = 0
        self._errand, self._errand_began = Thread(), 0.0

    def start(self, run_id: str | None, network: str, parameters: Mapping[str, Any]) -> None:
        """Carry on with `run_id` if the store has it, or begin a run."""
        self.run_id, self._parameters = run_id, parameters
        self.name = self.name or f"{network}-{time.strftime('%Y%m%d-%H%M%S')}"
        self._send(self._catch_up, BUILD_PATIENCE if store_file(self.uri) else START_PATIENCE)

    def log(self, rows: Sequence[Figures]) -> None:
        """Send the epochs of `rows`, the whole history, that the store lacks. This never waits."""
        self._rows = tuple(rows)
        if not self._failed and not self._errand.is_alive():
            self._send(self._catch_up, 0)

    def finish(self, figures: Figures, onnx_file: Path, files: Mapping[Path, str]) -> None:
        """Log the model with its `figures`, and each of `files` into the artifact folder that it maps to."""
        self._end("FINISHED", partial(self._log_model, onnx_file, figures), *self._uploads(files))

    def abandon(self, status: str) -> None:
        if self._is_open:
            self._end(status)

    def add_scores(self, run_id: str, model_id: str | None, figures: Figures, files: Mapping[Path, str]) -> None:
        """Add to a run that has finished."""
        self.run_id, self.model_id = run_id, model_id
        self._send_all(self._connect, partial(self._log_figures, run_id, figures, model_id), *self._uploads(files))

    def add_to_parent(self, figures: Figures) -> None:
        if self.run_id and not self._failed:
            self._send_all(lambda: self._log_figures(self._parent(), figures))

    def _end(self, status: str, *errands: Callable[[], object]) -> None:
        complete = self._send_all(self._catch_up, *errands)
        # Even after a failure, so that the run is not left as running.
        if self._is_open and self.run_id and not self._errand.is_alive():
            complete &= self._send_all(partial(self._client.set_terminated, self.run_id, status))
        if not complete:
            logger.warning("MLflow lacks some or all of this run; the run folder has everything")

    def _send_all(self, *errands: Callable[[], object]) -> bool:
        return self._wait(END_PATIENCE) and all(self._send(errand, END_PATIENCE) for errand in errands)

    def _send(self, errand: Callable[[], object], patience: float) -> bool:
        def attempt() -> None:
            try:
                errand()
            except Exception as error:  # Stores fail in the ways of their drivers, which MLflow does not always wrap.
                logger.warning("MLflow failed, and work goes on without it: %s", str(error).partition("\n")[0])
                self._failed = True

        self._failed = False
        # A daemon, so that a request that is never answered cannot keep the process alive.
        self._errand, self._errand_began = Thread(target=attempt, name="tracker", daemon=True), time.monotonic()
        self._errand.start()
        return self._wait(patience) and not self._failed

    def _wait(self, patience: float) -> bool:
        if self._errand.is_alive():
            self._errand.join(max(0, self._errand_began + patience - time.monotonic()))
        return not self._errand.is_alive()

    def _connect(self) -> None:
        self._client, self._experiment_id = connect(self.uri, self.experiment)

    def _catch_up(self) -> None:
        if not self._is_open:
            self._open()
        if self.run_id and (rows := self._rows[self._epochs_sent :]):
            metrics = [one for row in rows for one in _metrics(row, int(row["epoch"])) if one.key != "epoch"]
            self._client.log_batch(self.run_id, metrics)
            self._epochs_sent += len(rows)

    def _open(self) -> None:
        self._connect()
        client = self._client
        if self.run_id and client.search_runs([self._experiment_id], f"attributes.run_id = '{self.run_id}'"):
            client.update_run(self.run_id, status="RUNNING")
            self._epochs_sent = max((one.step for one in client.get_metric_history(self.run_id, "seconds")), default=0)
        else:
            tags = {"version.python": platform.python_version()} | {f"version.{one}": version(one) for one in PACKAGES}
            tags |= {MLFLOW_PARENT_RUN_ID: self._parent()} if self.member else {}
            self.run_id = client.create_run(self._experiment_id, tags=tags, run_name=str(self.name)).info.run_id
        # A parameter cannot change, though a run may resume on another device.
        logged = client.get_run(self.run_id).data.params
        new = [Param(key, str(value)) for key, value in self._parameters.items() if key not in logged]
        client.log_batch(self.run_id, params=new)
        self._is_open = True

    def _parent(self) -> str:
        assert self.member
        group = self.member.group
        if found := self._client.search_runs([self._experiment_id], f"tags.`{GROUP_TAG}` = '{group}'"):
            return found[0].info.run_id
        parent = self._client.create_run(self._experiment_id, tags={GROUP_TAG: group}, run_name=self.member.variant)
        shared = [Param(key, str(value)) for key, value in self._parameters.items() if key in PARENTS_PARAMETERS]
        self._client.log_batch(parent.info.run_id, params=shared)
        self._client.set_terminated(parent.info.run_id)
        return parent.info.run_id

    def _log_model(self, onnx_file: Path, figures: Figures) -> None:
        assert self.run_id
        self.model_id = log_model(self._client, self.run_id, onnx_file, len(self._rows))
        self._log_figures(self.run_id, figures, self.model_id)

    def _log_figures(self, run_id: str, figures: Figures, model_id: str | None = None) -> None:
        self._client.log_batch(run_id, _metrics(figures, 0, model_id))

    def _uploads(self, files: Mapping[Path, str]) -> list[Callable[[], None]]:
        def upload(file: Path) -> None:
            self._client.log_artifact(self.run_id, str(file), files[file])

        return [partial(upload, file) for file in files]


def _metrics(figures: Figures, step: int, model_id: str | None = None) -> list[Metric]:
    now = int(time.time() * 1000)
    return [Metric(key, value, now, step, model_id) for key, value in figures.items()]
