"""`mfseg models`."""

import argparse
import json
from pathlib import Path
from typing import Any

from mfseg.errors import ALL_DONE, InputError
from mfseg.evaluating.report.text import aligned, figure_text
from mfseg.storage.models import CARD_FILE, METADATA_FILE, RECORD_FILE, ModelRecord, model_folder, shipped_models

EXAMPLE = "mfseg models mflunet-breast"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name", nargs="?", metavar="NAME", help="print this model's card, and where its files lie")
    parser.add_argument("--json", action="store_true", help="print the facts as JSON")


def run(args: argparse.Namespace) -> int:
    if args.name is None:
        models = [_facts(name, folder) for name, folder in shipped_models().items()]
        print(json.dumps(models, indent=2) if args.json else _table(models))
    elif (folder := model_folder(args.name)) is None:
        raise InputError(args.name, "a lone file has no card; give a run folder or a shipped name")
    elif args.json:
        print(json.dumps(_facts(args.name, folder), indent=2))
    else:
        print((folder / CARD_FILE).read_text(encoding="utf-8"), f"Its files lie in {folder.absolute()}", sep="\n")
    return ALL_DONE


def _facts(name: str, folder: Path) -> dict[str, Any]:
    record = ModelRecord.from_json((folder / RECORD_FILE).read_bytes(), folder)
    metadata = json.loads((folder / METADATA_FILE).read_bytes())
    return {
        "name": name,
        "task": metadata["task"],
        "modalities": record.modalities,
        "classes": record.class_names,
        "size": record.size,
        "data": metadata.get("data_source"),
        "terms": metadata.get("data_terms"),
        "scores": metadata.get("eval_metrics", {}),
        "folder": str(folder.absolute()),
    }


def _table(models: list[dict[str, Any]]) -> str:
    if not models:
        return "this copy of mfseg comes with no models"
    rows = [("name", "for", "DICOM", "input", "test Dice", "trained on")]
    for model in models:
        modalities = ", ".join(model["modalities"]) or "any"
        score = figure_text("dice_mean", model["scores"].get("test_dice_mean"))
        rows.append((model["name"], model["task"], modalities, str(model["size"]), score, model["data"]))
    return f"{aligned(rows, '<<<>><')}\n\n`mfseg models NAME` gives a model's terms, scores and known failures."
