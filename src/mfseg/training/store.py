"""Opening an MLflow store."""

import os

from filelock import FileLock
from mlflow import MlflowClient

from mfseg.stores import store_file, store_uri

__all__ = ["ARTIFACTS", "connect", "store_uri"]

ARTIFACTS = "mlartifacts"


def connect(uri: str, experiment: str) -> tuple[MlflowClient, str]:
    """A client, and the id of `experiment`, which is made if it is new."""
    # MLflow's own seven retries take minutes.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    if (file := store_file(uri)) is None:
        return _open(uri, experiment, None)
    store = file.absolute()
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
            unfinished.unlink()
        return _open(uri, experiment, artifacts)


def _open(uri: str, experiment: str, artifacts: str | None) -> tuple[MlflowClient, str]:
    client = MlflowClient(uri)
    found = client.get_experiment_by_name(experiment)
    # Without this tag, MLflow's pages open on traces of language models.
    kind = {"mlflow.experimentKind": "custom_model_development"}
    return client, found.experiment_id if found else client.create_experiment(experiment, artifacts, kind)
