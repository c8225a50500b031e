"""Turn a finished run into a model that comes with mfseg: pack it, score the packed model, and write its card.

python scripts/ship.py mflunet-breast RUN --data DATA

DATA holds a folder for each data set of shipped.yaml, and splits/FOLDER.csv.
"""

import argparse
import json
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

import yaml
from model_card import CARD_FIGURES, Facts, Scored, card, training_command

from mfseg import cli
from mfseg.bundles import BUNDLES
from mfseg.errors import ALL_DONE, NOT_STARTED, REFUSALS, InputError, MfsegError
from mfseg.export.bundle import draft_folder, write_model
from mfseg.export.source import Source
from mfseg.storage.files import write_json, write_text
from mfseg.storage.models import CARD_FILE, METADATA_FILE, RECORD_FILE, SHIPPED
from mfseg.storage.runs import SCORES_FOLDER, read_state

FACTS = Path(__file__).with_name("shipped.yaml")
MOST_BYTES = 30_000_000


def ship(
    name: str,
    run: Path,
    data: Path,
    facts: Facts,
    bundles: Path,
    reports: Path,
    init: str | None,
    left_out: Path | None,
) -> Path:
    if name not in facts["models"]:
        raise MfsegError(f"there are no facts for {name}, only for {', '.join(facts['models'])}")
    model, (network, _, kind) = facts["models"][name], name.partition("-")
    source = Source(run, modalities=model["modalities"])
    if source.metadata["name"] != network:
        raise InputError(run, f"it is a run of {source.metadata['name']}, not of {network}")
    state = read_state(source.folder)
    settings = state["settings"] | {key: value for key, value in state["chosen"].items() if key == "init"}
    if settings.get("init") and (init := init or Path(settings["init"]).name) not in facts["models"]:
        raise InputError(run, f"it began from {settings['init']}, whose terms apply too; give --init its shipped name")
    settings["init"] = settings.get("init") and init
    learnt = dict.fromkeys(model["data"] + (facts["models"][init]["data"] if settings["init"] else []))
    sets = facts["data_sets"]

    out = bundles / network / SHIPPED / kind
    with draft_folder(out) as folder:
        write_model(source, folder, float16=True)
        # The ONNX file holds the digests of seen images too, and they can outweigh a small network.
        write_text(folder / RECORD_FILE, replace(source.record, seen=[]).to_json())
        scores = [
            score(folder, data / key, data / "splits" / f"{key}.csv", reports, f"{sets[key]['name']}, test rows")
            for key in model["data"]
        ]
        tested = {} if model.get("training_rows_only") else mean_figures(scores)
        scores += [
            score(folder, data / key, None, reports, f"{sets[key]['name']}, all unseen")
            for key in model.get("unseen", [])
        ]
        metadata = source.metadata | {
            "task": model["task"],
            "data_source": ", ".join(sets[key]["name"] for key in model["data"]),
            "data_terms": {sets[key]["name"]: sets[key]["terms"] for key in learnt},
            "eval_metrics": tested,
            "description": json.loads((BUNDLES / network / METADATA_FILE).read_bytes())["description"],
        }
        write_json(folder / METADATA_FILE, metadata)
        folder_of_tables = "training-rows" if model.get("training_rows_only") else "splits"
        tables = {key: f"{folder_of_tables}/{key}.csv" for key in model["data"]}
        command, new_sites = training_command(network, kind, tables, settings), left_out_scores(left_out, sets)
        uses = dict.fromkeys(model.get("unseen", []), "Scored on only") | dict.fromkeys(learnt, f"Through `{init}`")
        uses |= dict.fromkeys(model["data"], "Trained on")
        used = [sets[key] | {"use": uses[key]} for key in [*learnt, *model.get("unseen", [])]]
        write_text(
            folder / CARD_FILE,
            card(name, model, source.record, metadata, used, command, scores, new_sites),
        )
        if (total := shipped_bytes(bundles) - (folder_bytes(out) if out.exists() else 0)) > MOST_BYTES:
            raise MfsegError(f"with {name} the shipped models would take {total:,} bytes, over {MOST_BYTES:,}")
        if out.exists():
            out.rename(folder.with_name(f"{kind}-replaced"))
        folder.rename(out)
    return out


def score(model: Path, data: Path, splits: Path | None, reports: Path, title: str) -> Scored:
    summaries = []
    for mode, options in (("plain", []), ("accurate", ["--accurate"])):
        out = reports / f"{data.name}-{mode}"
        words = ["evaluate", data, "--model", model, "--out", out, "--threads", 1, "--no-pictures", *options]
        if cli.main([str(word) for word in words + (["--splits", splits] if splits else [])]) != ALL_DONE:
            raise InputError(data, "not all of it could be scored, so nothing was shipped")
        summaries.append(json.loads((out / "summary.json").read_bytes()))
    return Scored(title, *summaries)


def mean_figures(scores: list[Scored]) -> Facts:
    """Over the data sets that have each figure."""
    found = {name: [one.plain[name] for one in scores if one.plain[name] is not None] for name in CARD_FIGURES}
    return {f"test_{name}": fmean(values) for name, values in found.items() if values}


def left_out_scores(experiment: Path | None, sets: Facts) -> dict[str, Facts]:
    """Each site's summary from `mfseg experiment --leave-one-site-out`, with the `epochs` of the run that it scores."""
    found = {}
    for summary in sorted(experiment.glob(f"*/*/{SCORES_FOLDER}/summary.json")) if experiment else ():
        state = read_state(summary.parents[1])
        epochs = (state["settings"] | state["chosen"])["epochs"]
        found[sets[state["fold"]]["name"]] = json.loads(summary.read_bytes()) | {"epochs": epochs}
    return found


def folder_bytes(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def shipped_bytes(bundles: Path) -> int:
    return sum(map(folder_bytes, bundles.glob(f"*/{SHIPPED}")))


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("name", metavar="NETWORK-KIND")
    add("run", type=Path, metavar="RUN")
    add("--data", required=True, type=Path)
    add("--init", metavar="NAME", help="the shipped name of the run that this one began from")
    add("--left-out", type=Path, metavar="DIR", help="an experiment on its data that left out each site in turn")
    add("--reports", type=Path, metavar="DIR", help="keep the evaluations here")
    add("--facts", type=Path, default=FACTS)
    add("--bundles", type=Path, default=BUNDLES, help="default: the installed package's")
    args = parser.parse_args(argv)
    try:
        with TemporaryDirectory() as scratch:
            facts, reports = yaml.safe_load(args.facts.read_bytes()), args.reports or Path(scratch)
            out = ship(args.name, args.run, args.data, facts, args.bundles, reports, args.init, args.left_out)
    except REFUSALS as error:
        print(f"ship: {error}", file=sys.stderr)
        return NOT_STARTED
    print(f"{out}: {folder_bytes(out):,} bytes; all shipped: {shipped_bytes(args.bundles):,} of {MOST_BYTES:,}")
    return ALL_DONE


if __name__ == "__main__":
    sys.exit(main())
