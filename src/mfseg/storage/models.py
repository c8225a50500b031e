"""Where a trained model lies, and the record that travels inside it."""

import json
import math
from dataclasses import asdict, dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mfseg.errors import InputError
from mfseg.storage.migrations import upgraded_record

if TYPE_CHECKING:
    import onnx

FORMAT_VERSION = 2
ONNX_FILE = Path("models/model.onnx")
WEIGHTS_FILE = Path("models/model.pt")
RECORD_FILE = Path("models/model.json")
METADATA_FILE = Path("configs/metadata.json")
STATE_FILE = "run.json"
CARD_FILE = Path("docs/README.md")
APPEARANCE_STATISTICS = 16
RECORD_KEY = "mfseg"
SHIPPED = "shipped"
# "Other" and "secondary capture" are what converters write for any picture.
UNTELLING_MODALITIES = (None, "OT", "SC")
UNFINISHED = (
    f"it is not the folder of a finished run, as it holds no {ONNX_FILE.as_posix()}; "
    "if training was stopped, run the same command to finish it"
)


class Decoding(NamedTuple):
    """How a network's outputs become lesions.

    A lesion counts if its score is above `threshold`. If none does, the best still counts if it is above `fallback`.
    A detection's mask may reach past its box by `box_margin`, a share of the box's side, and one cell.
    """

    threshold: float
    box_margin: float = 0
    fallback: float = 1


@dataclass(frozen=True)
class ModelRecord:
    """What it takes, beside the weights, to get the masks that validation got.

    `network` holds the network's class under `_target_`, and its arguments. `threshold`, `box_margin` and `fallback`
    are as in `Decoding`. `seen` holds the `perceptual_hash` of each image that it was trained or chosen on.
    `modalities` holds the DICOM codes of the kinds of image that it was made for, if they are known.
    `attention_kernel` is what the network says under that name. `appearance` describes the training images, as
    `measuring.appearance` does. A model `knows_healthy` images if it, or its start, was trained on some.
    """

    network: dict[str, Any]
    size: int
    normalisation: str
    class_names: list[str]
    threshold: float
    box_margin: float
    seen: list[str]
    modalities: list[str] = field(default_factory=list)
    fallback: float = 1
    attention_kernel: list[int] | None = None
    appearance: dict[str, Any] | None = None
    knows_healthy: bool = False

    @property
    def decoding(self) -> Decoding:
        return Decoding(self.threshold, self.box_margin, self.fallback)

    def caution(self, modality: str | None) -> str | None:
        if not self.modalities or modality in (*self.modalities, *UNTELLING_MODALITIES):
            return None
        made_for = " or ".join(self.modalities)
        return f"its DICOM modality is {modality}, but the model was made for {made_for}: do not trust the outlines"

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION, **asdict(self)})

    @classmethod
    def from_json(cls, text: str | bytes, source: Path) -> "ModelRecord":
        try:
            fields = json.loads(text)
            check_version(version := fields.pop("format_version"), source)
            record = cls(**upgraded_record(fields, version))
            record._check()
            return record
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(source, "it is not an mfseg model, or its record is damaged") from error

    def _check(self) -> None:
        if not (
            isinstance(self.network, dict)
            and isinstance(self.size, int)
            and self.size > 0
            and 0 <= self.threshold <= 1
            and 0 <= self.fallback <= 1
            and 0 <= self.box_margin < math.inf
            and self.class_names
            and (self.appearance is None or _is_whitening(**self.appearance))
            and all(isinstance(words, list) for words in (self.class_names, self.seen, self.modalities))
            and set(map(type, self.class_names + self.seen + self.modalities)) == {str}
        ):
            raise ValueError("a field has a value that no training gives")


def _is_whitening(mean: list[float], whitening: list[list[float]]) -> bool:
    rows = [mean, *whitening]
    return {len(whitening), *map(len, rows)} == {APPEARANCE_STATISTICS} and math.isfinite(sum(map(sum, rows)))


def check_version(version: int, source: Path) -> None:
    if version > FORMAT_VERSION:
        raise InputError(source, f"a newer mfseg wrote it (format {version}, not {FORMAT_VERSION}); upgrade mfseg")


def shipped_models() -> dict[str, Path]:
    """The folder of each model that comes with mfseg, by its name, `NETWORK-KIND`."""
    records = sorted(_bundles_folder().glob(f"*/{SHIPPED}/*/{RECORD_FILE.as_posix()}"))
    folders = (record.parents[1] for record in records)
    return {f"{folder.parents[1].name}-{folder.name}": folder for folder in folders}


def model_folder(model: str | Path) -> Path | None:
    """The run folder that `model` names, or None for a lone file. A file or run comes before a shipped name."""
    path = Path(model)
    if path.is_file():
        return None
    if (path / RECORD_FILE).is_file() or (path / ONNX_FILE).is_file():
        return path
    shipped = shipped_models()
    # A folder of results may well be named after the model that made them. An unfinished run has a run.json.
    if str(path) in shipped and not (path / STATE_FILE).exists():
        return shipped[str(path)]
    if path.is_dir():
        raise InputError(path, UNFINISHED)
    import difflib  # Here, since start-up is most of the time that one image takes.

    close = difflib.get_close_matches(str(path).lower(), shipped, n=1, cutoff=0.5)
    advice = f"did you mean {close[0]}?" if close else "give a run folder, an .onnx file or a name from `mfseg models`"
    raise InputError(path, f"no such model; {advice}")


def find_onnx(model: str | Path) -> Path:
    if (folder := model_folder(model)) is None:
        return Path(model)
    if not (folder / ONNX_FILE).is_file():
        raise InputError(folder, UNFINISHED)
    return folder / ONNX_FILE


def read_record(folder: Path) -> ModelRecord:
    record = ModelRecord.from_json((folder / RECORD_FILE).read_bytes(), folder)
    if record.seen or not (folder / ONNX_FILE).is_file():
        return record
    import onnx
    from google.protobuf.message import DecodeError

    # To save room, a shipped model keeps its hashes only in the ONNX file.
    try:
        model = onnx.load_model_from_string((folder / ONNX_FILE).read_bytes())
    except DecodeError as error:
        raise InputError(folder / ONNX_FILE, "it is damaged") from error
    return replace(record, seen=record_in(model, folder / ONNX_FILE).seen)


def record_in(model: "onnx.ModelProto", source: Path) -> ModelRecord:
    return ModelRecord.from_json(next((one.value for one in model.metadata_props if one.key == RECORD_KEY), ""), source)


def _bundles_folder() -> Path:
    # Found, not imported: the bundles lie above the core.
    spec = find_spec("mfseg.bundles")
    assert spec is not None and spec.origin is not None
    return Path(spec.origin).parent
