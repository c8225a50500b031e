"""One MLflow run for each training. It is told numbers, settings and the model: no pixels, names or paths."""

import logging
import os
import platform
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param

logger = logging.getLogger(__name__)

PACKAGES = ("mfseg", "monai", "torch", "numpy", "mlflow")
SQLITE, STORE, ARTIFACTS = "sqlite:///", "mlflow.db", "mlartifacts"


class Tracker:
    """Logs to `uri`, else to `MLFLOW_TRACKING_URI`, else to an SQLite store in `folder`.

    It leaves a caller's own active run alone, and a store that fails costs the logging but not the training.
    """

    def __init__(self, folder: Path, uri: str | None, experiment: str, name: str | None) -> None:
        self.experiment, self.name = str(experiment), name
        beside = SQLITE + (folder / STORE).as_posix().replace("%", "%25").replace("?", "%3F")
        self.uri = uri or os.environ.get("MLFLOW_TRACKING_URI") or beside
        self.run_id: str | None = None
        self._client: MlflowClient | None = None
        self._failed = False

    def start(self, run_id: str | None, network: str, parameters: Mapping[str, Any]) -> None:
        """Carry on with `run_id` if the store has it, or begin a run."""
        # MLflow's own seven retries would hold training up for minutes.
        os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
        self.run_id = run_id
        with self._or_give_up():
            self._client, experiment = self._connect()
            if run_id and self._client.search_runs([experiment], f"attributes.run_id = '{run_id}'"):
                self._client.update_run(run_id, status="RUNNING")
                return
            versions = {"version.python": platform.python_version()} | {
                f"version.{one}": version(one) for one in PACKAGES
            }
            name = self.name or f"{network}-{time.strftime('%Y%m%d-%H%M%S')}"
            self.run_id = self._client.create_run(experiment, tags=versions, run_name=str(name)).info.run_id
            self._client.log_batch(self.run_id, params=[Param(key, str(value)) for key, value in parameters.items()])

    def log(self, figures: Mapping[str, float], epoch: int) -> None:
        if self._client and self.run_id and not self._failed:
            now = int(time.time() * 1000)
            with self._or_give_up():
                self._client.log_batch(self.run_id, [Metric(key, value, now, epoch) for key, value in figures.items()])

    def end(self, status: str, model_files: Sequence[Path] = ()) -> None:
        if (client := self._client) and self.run_id:
            with self._or_give_up():
                for file in model_files:
                    client.log_artifact(self.run_id, str(file), "model")
            # Tried even after a failure, so that the run is not left as running.
            with self._or_give_up():
                client.set_terminated(self.run_id, status)

    def _connect(self) -> tuple[MlflowClient, str]:
        if not self.uri.startswith(SQLITE):
            return self._open(None)
        store = Path(unquote(self.uri.removeprefix(SQLITE).partition("?")[0])).absolute()
        unfinished = store.with_name(f".{store.name}.unfinished")
        # Two runs that start together would both build the store's tables, and one killed meanwhile would leave a
        # store that MLflow can never open.
        with FileLock(store.with_name(f".{store.name}.lock")):
            if unfinished.exists() or not store.exists():
                unfinished.touch()
                store.unlink(missing_ok=True)
            opened = self._open((store.parent / ARTIFACTS).as_uri())
            unfinished.unlink(missing_ok=True)
            return opened

    def _open(self, artifacts: str | None) -> tuple[MlflowClient, str]:
        client = MlflowClient(self.uri)
        found = client.get_experiment_by_name(self.experiment)
        return client, found.experiment_id if found else client.create_experiment(self.experiment, artifacts)

    @contextmanager
    def _or_give_up(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Stores fail in the ways of their drivers, which MLflow does not always wrap.
            logger.warning(
                "MLflow failed, so this run is no longer logged there; history.csv has its figures: %s", error
            )
            self._failed = True
