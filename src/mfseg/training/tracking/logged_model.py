"""A run's ONNX file as an MLflow model."""

import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import numpy as np
from mlflow import MlflowClient
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.pyfunc import add_to_model
from mlflow.types import Schema, TensorSpec

NAME = "segmenter"


def log_model(client: MlflowClient, run_id: str, onnx_file: Path, epoch: int) -> str:
    """Log the ONNX file as a model of the run, and return the model's id.

    MLflow's own `log_model` works only on the global store, and records the user's name and the script's path.
    """
    run = client.get_run(run_id)
    logged = client.create_logged_model(run.info.experiment_id, NAME, run_id, params=run.data.params)
    images, masks = (Schema([TensorSpec(np.dtype(np.uint8), shape)]) for shape in ((-1, -1, -1, 3), (-1, -1, -1)))
    model = Model(run_id=run_id, model_id=logged.model_id, signature=ModelSignature(images, masks))
    add_to_model(model, loader_module="mfseg.pyfunc", data=onnx_file.name)
    with tempfile.TemporaryDirectory() as folder:
        shutil.copyfile(onnx_file, Path(folder, onnx_file.name))
        model.save(Path(folder, "MLmodel"))
        # mfseg is not listed: pip would take whatever bears that name on PyPI.
        Path(folder, "requirements.txt").write_text(f"mlflow=={version('mlflow')}\n")
        client.log_model_artifacts(logged.model_id, folder)
    client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, epoch)])
    client.finalize_logged_model(logged.model_id, "READY")
    return logged.model_id
