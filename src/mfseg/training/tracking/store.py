"""Opening an MLflow store."""

import os
from pathlib import Path

from filelock import FileLock
from mlflow import MlflowClient

from mfseg.storage.mlflow_store import store_file

ARTIFACTS, UNFINISHED = "mlartifacts", ".unfinished"


def connect(uri: str, experiment: str) -> tuple[MlflowClient, str]:
    """A client, and the id of `experiment`, which is made if it is new."""
    # MLflow's own seven retries take minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    # Closing a run would first print the address, with any password, and emoji that fail in a pipe on Windows.
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    if (file := store_file(uri)) is None:
        return _open(uri, experiment, None)
    store = file.absolute()
    artifacts = (store.parent / ARTIFACTS).as_uri()
    # Two runs that start together would both build the store's tables.
    with FileLock(store.with_name(f".{store.name}.lock")):
        if not store.exists():
            _build(uri, store, artifacts)
        return _open(uri, experiment, artifacts)


def _build(uri: str, store: Path, artifacts: str) -> None:
    """Build a new store under another name, since MLflow can never open one whose building was cut short.

    Left to the client, a new store would also record the working directory, which may be a patient's folder.
    """
    from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore

    (draft := store.with_name(store.name + UNFINISHED)).unlink(missing_ok=True)
    # Windows moves no open file.
    SqlAlchemyStore(uri.partition("?")[0] + UNFINISHED, artifacts).engine.dispose()
    draft.replace(store)
    # MLflow keeps its connections, which may be to a store that has been deleted from this place.
    SqlAlchemyStore(uri, artifacts).engine.dispose()


def _open(uri: str, experiment: str, artifacts: str | None) -> tuple[MlflowClient, str]:
    client = MlflowClient(uri)
    found = client.get_experiment_by_name(experiment)
    # Without this tag, MLflow's pages open on traces of language models.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    return client, found.experiment_id if found else client.create_experiment(experiment, artifacts, kind)
