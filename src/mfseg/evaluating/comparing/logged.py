"""Fetching models, and what is known of their training, from an MLflow store."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.utils.mlflow_tags import MLFLOW_PARENT_RUN_ID

from mfseg.errors import InputError, MfsegError
from mfseg.storage.mlflow_store import store_file, store_uri
from mfseg.storage.runs import Origin, recipe_fingerprint

MODEL_ARTIFACT = "model/model.onnx"


def fetch_models(run_id: str, uri: str | None, scratch: Path) -> list[tuple[str, Origin, Path]]:
    """Download a run's model into `scratch`, and return the run's `runs:/` name, its origin and the ONNX file.

    An experiment's parent run has no model of its own, so its finished children are returned.
    """
    uri = store_uri(uri, Path())
    # MLflow would create a store that is not there, and then find no run in it.
    if (store := store_file(uri)) and not store.is_file():
        raise InputError(store, "no such MLflow store; give --tracking-uri, as in sqlite:///runs/mlflow.db")
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
    os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
    try:
        return list(_fetch(MlflowClient(uri), run_id, scratch))
    except MfsegError:
        raise
    except Exception as error:  # Stores fail in the ways of their drivers.
        raise MfsegError(f"MLflow could not give the run {run_id} and its model: {error}") from error


def _fetch(client: MlflowClient, run_id: str, scratch: Path) -> Iterator[tuple[str, Origin, Path]]:
    named = client.get_run(run_id)
    finished_children = f"tags.`{MLFLOW_PARENT_RUN_ID}` = '{run_id}' and attributes.status = 'FINISHED'"
    children = client.search_runs([named.info.experiment_id], finished_children, order_by=["attributes.start_time"])
    for run in children or [named]:
        if run.info.status != "FINISHED" or "bundle" not in run.data.params:
            raise MfsegError(f"the MLflow run {run.info.run_id} is not a finished training of mfseg's")
        (folder := scratch / run.info.run_id).mkdir()
        model = client.download_artifacts(run.info.run_id, MODEL_ARTIFACT, str(folder))
        yield f"runs:/{run.info.run_id}", _origin(run), Path(model)


def _origin(run: Any) -> Origin:
    params = {key: value for key, value in run.data.params.items() if value != "None"}
    seed, fold = (_number_or_name(params.get(name)) for name in ("seed", "fold"))
    # The number of images is all that the folds and seeds of one data set share. Runs that each leave a site
    # out do not share even that.
    is_site = isinstance(fold, str)
    images = None if is_site else sum(int(value) for key, value in params.items() if key.endswith("_images"))
    variant, fingerprint = params.get("variant"), params.get("recipe_fingerprint")
    recipe = fingerprint and recipe_fingerprint({"settings": fingerprint, "variant": variant, "images": images})
    known = params | run.data.metrics
    cost = {name: float(known[name]) for name in ("parameters", "macs", "latency_ms") if name in known}
    return Origin(run.info.run_name, recipe, variant, seed, fold, cost)


def _number_or_name(param: str | None) -> int | str | None:
    """MLflow keeps every parameter as text. A fold is a number, or the name of the site that was left out."""
    return int(param) if param and param.isdecimal() else param
