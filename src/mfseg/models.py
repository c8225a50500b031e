"""Where a trained model lies, and the record that travels inside it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from mfseg.errors import InputError

FORMAT_VERSION = 1
ONNX_FILE = Path("models/model.onnx")
WEIGHTS_FILE = Path("models/model.pt")
RECORD_FILE = Path("models/model.json")
RECORD_KEY = "mfseg"


@dataclass(frozen=True)
class ModelRecord:
    """What it takes, beside the weights, to get the masks that validation got.

    `network` holds the network's class under `_target_`, and its arguments. `threshold` and `box_margin` are
    as `decode` takes them. `seen` holds the `image_digest` of each
    image that the model was trained or chosen on.
    """

    network: dict[str, Any]
    size: int
    normalisation: str
    class_names: list[str]
    threshold: float
    box_margin: float
    seen: list[str]

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | bytes, source: Path) -> "ModelRecord":
        try:
            fields = json.loads(text)
            check_version(fields.pop("format_version"), source)
            return cls(**fields)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(source, "it is not an mfseg model, or its record is damaged") from error


def check_version(version: int, source: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(source, f"a newer mfseg wrote it (format {version}, not {FORMAT_VERSION}); upgrade mfseg")


def find_onnx(model: str | Path) -> Path:
    path = Path(model)
    if path.is_file():
        return path
    if (path / ONNX_FILE).is_file():
        return path / ONNX_FILE
    if path.is_dir():
        raise InputError(path, f"it holds no {ONNX_FILE}; if training was stopped, run the same command to finish it")
    raise InputError(path, "no such model; give a run folder or an .onnx file")
