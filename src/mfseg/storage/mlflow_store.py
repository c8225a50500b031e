"""Where an MLflow store lies, worked out without MLflow."""

import os
from pathlib import Path
from urllib.parse import unquote

SQLITE, STORE = "sqlite:///", "mlflow.db"


def store_uri(chosen: str | None, folder: Path) -> str:
    """`chosen`, else `MLFLOW_TRACKING_URI`, else an SQLite store in `folder`."""
    embedded = SQLITE + (folder / STORE).as_posix().replace("%", "%25").replace("?", "%3F")
    return chosen or os.environ.get("MLFLOW_TRACKING_URI") or embedded


def store_file(uri: str) -> Path | None:
    """The file of an SQLite store, or None for any other kind of store."""
    return Path(unquote(uri.removeprefix(SQLITE).partition("?")[0])) if uri.startswith(SQLITE) else None
