"""Finding and opening an MLflow store."""

import os
from pathlib import Path
from urllib.parse import unquote

from filelock import FileLock
from mlflow import MlflowClient

SQLITE, STORE, ARTIFACTS = "sqlite:///", "mlflow.db", "mlartifacts"


def store_uri(chosen: str | None, folder: Path) -> str:
    """`chosen`, else `MLFLOW_TRACKING_URI`, else an SQLite store in `folder`."""
    embedded = SQLITE + (folder / STORE).as_posix().replace("%", "%25").replace("?", "%3F")
    return chosen or os.environ.get("MLFLOW_TRACKING_URI") or embedded


def connect(uri: str, experiment: str) -> tuple[MlflowClient, str]:
    """A client, and the id of `experiment`, which is made if it is new."""
    # MLflow's own seven retries take minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    if not uri.startswith(SQLITE):
        return _open(uri, experiment, None)
    store = Path(unquote(uri.removeprefix(SQLITE).partition("?")[0])).absolute()
    artifacts, unfinished = (store.parent / ARTIFACTS).as_uri(), store.with_name(f".{store.name}.unfinished")
    # Two runs that start together would both build the store's tables, and one killed meanwhile would leave a
    # store that MLflow can never open.
    with FileLock(store.with_name(f".{store.name}.lock")):
        if unfinished.exists() or not store.exists():
            from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

            unfinished.touch()
            store.unlink(missing_ok=True)
            # Left to the client, a new store would record the working directory, which may be a patient's folder.
            SqlAlchemyStore(uri, artifacts)
        opened = _open(uri, experiment, artifacts)
        unfinished.unlink(missing_ok=True)
        return opened


def _open(uri: str, experiment: str, artifacts: str | None) -> tuple[MlflowClient, str]:
    client = MlflowClient(uri)
    found = client.get_experiment_by_name(experiment)
    # Without this tag, MLflow's pages open on traces of language models.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    return client, found.experiment_id if found else client.create_experiment(experiment, artifacts, kind)
