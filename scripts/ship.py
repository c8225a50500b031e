"""Turn a finished run into a model that comes with mfseg: pack it, score the packed model, and write its card.

python scripts/ship.py mflunet-breast RUN --data DATA

DATA holds a folder for each data set of shipped.yaml, and splits/FOLDER.csv.
"""

import argparse
import json
import re
import shlex
import sys
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import yaml

from mfseg import cli
from mfseg.bundles import BUNDLES
from mfseg.errors import ALL_DONE, NOT_STARTED, REFUSALS, InputError, MfsegError
from mfseg.evaluating.report.text import cautions, figure_text, interval_text, remarks
from mfseg.export.bundle import draft_folder, write_model
from mfseg.export.source import Source
from mfseg.metrics import FIGURES
from mfseg.storage.files import write_json, write_text
from mfseg.storage.models import CARD_FILE, METADATA_FILE, RECORD_FILE, SHIPPED, ModelRecord
from mfseg.storage.runs import read_config, read_state

FACTS = Path(__file__).with_name("shipped.yaml")
MOST_BYTES = 30_000_000
CARD_FIGURES = ("dice_mean", "dice_pooled", "lesion_f1", "miss_rate", "false_alarm_rate")
FOLDERS_OF_A_PATH = re.compile(r'(?<![^"\s=])/(?:[^/"]+/)+')
Facts = dict[str, Any]


@dataclass(frozen=True)
class Scored:
    """The summaries that `mfseg evaluate` wrote for one data set."""

    title: str
    plain: Facts
    accurate: Facts


def ship(name: str, run: Path, data: Path, facts: Facts, bundles: Path, reports: Path, init: str | None) -> Path:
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
        tested = {f"test_{figure}": scores[0].plain[figure] for figure in CARD_FIGURES} if len(scores) == 1 else {}
        scores += [
            score(folder, data / key, None, reports, f"{sets[key]['name']}, all unseen")
            for key in model.get("unseen", [])
        ]
        metadata = source.metadata | {
            "task": model["task"],
            "data_source": ", ".join(sets[key]["name"] for key in model["data"]),
            "data_terms": {sets[key]["name"]: sets[key]["terms"] for key in learnt},
            "eval_metrics": {figure: value for figure, value in tested.items() if value is not None},
        }
        write_json(folder / METADATA_FILE, metadata)
        command = training_command(network, kind, model["data"], settings)
        uses = dict.fromkeys(model.get("unseen", []), "Scored on only") | dict.fromkeys(learnt, f"Through `{init}`")
        uses |= dict.fromkeys(model["data"], "Trained on")
        used = [sets[key] | {"use": uses[key]} for key in [*learnt, *model.get("unseen", [])]]
        write_text(folder / CARD_FILE, card(name, model, source.record, metadata, used, command, scores))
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


def training_command(network: str, kind: str, data: list[str], settings: Facts) -> str:
    """With each setting in which the run differs from today's defaults. The recipe ends where `imports` begins."""
    defaults = read_config(BUNDLES / network)
    recipe = list(defaults)[: list(defaults).index("imports")]
    folder = "+".join(data)
    words = [
        "mfseg",
        "train",
        folder,
        "--splits",
        f"splits/{folder}.csv",
        "--network",
        network,
        "--out",
        f"runs/{kind}",
    ]
    for key in recipe:
        if settings.get(key, defaults[key]) != defaults[key]:
            text = settings[key] if isinstance(settings[key], str) else json.dumps(settings[key])
            words += ["--set", f"{key}={FOLDERS_OF_A_PATH.sub('', text)}"]
    pooling = f"python scripts/pool_training_rows.py . {' '.join(data)}\n" * (len(data) > 1)
    return pooling + shlex.join(words).replace(" --set ", " \\\n    --set ")


def card(
    name: str, model: Facts, record: ModelRecord, metadata: Facts, sets: list[Facts], command: str, scores: list[Scored]
) -> str:
    made_for = f" It is made for DICOM modality {' or '.join(record.modalities)}." if record.modalities else ""
    fallback = f", or is the image's best and above {record.fallback}" * (record.fallback < record.threshold)
    notes = [f"{one.title}: {note}" for one in scores for note in cautions(one.plain) + remarks(one.plain)]
    failures = [*model["failures"], "Its outlines on any other kind of image are not to be trusted."]
    parts = [
        f"# {name}",
        _wrapped(
            f"{model['task'].capitalize()}, for research.{made_for} The input is {record.size} x {record.size}, and a "
            f"lesion counts if its score is above {record.threshold}{fallback}. Its larger kernels are stored as "
            "float16."
        ),
        _wrapped(f"{metadata['description']} It follows {metadata['references'][0]}"),
        f"```\nmfseg predict scans/ --model {name} --out results/\nmfseg train data/ --network {metadata['name']} "
        f"--init {name} --set size={record.size} --out runs/mine\n```",
        "## Data and terms",
        "The masks are the work of those credited. Heed each set's terms when you use weights that were trained on it.",
        _listed(
            f"{one['use']}: **{one['name']}**, {one['content']}; our copy: {one['copy']}. By {one['credit']}. "
            f"Terms: {one['terms']}."
            for one in sets
        ),
        "## Training",
        f"```\n{command}\n```",
        "## Scores",
        _wrapped(
            "From `mfseg evaluate` on this very model, with 95% intervals over groups of related images. Figures on "
            "our copies are close to those on the originals, but not the same."
        ),
        _score_table(scores),
        *map(_wrapped, notes),
        "## Known failures",
        _listed(failures),
    ]
    return "\n\n".join(parts) + "\n"


def _score_table(scores: list[Scored]) -> str:
    figures = [name for name in CARD_FIGURES if any(one.plain[name] is not None for one in scores)]
    rows = [["Images", "Mode", *(FIGURES[name].title for name in figures)], ["---"] * (2 + len(figures))]
    for one in scores:
        for mode, summary in (("plain", one.plain), ("`--accurate`", one.accurate)):
            cells = (
                f"{figure_text(name, summary[name])} ({interval_text(name, summary['intervals'][name])})"
                for name in figures
            )
            rows.append([f"{one.title} ({summary['images']})", mode, *(cell.removesuffix(" ()") for cell in cells)])
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _wrapped(text: str, first: str = "") -> str:
    return textwrap.fill(text, 120, initial_indent=first, subsequent_indent=" " * len(first), break_on_hyphens=False)


def _listed(items: Iterable[str]) -> str:
    return "\n".join(_wrapped(item, "- ") for item in items)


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
    add("--reports", type=Path, metavar="DIR", help="keep the evaluations here")
    add("--facts", type=Path, default=FACTS)
    add("--bundles", type=Path, default=BUNDLES, help="default: the installed package's")
    args = parser.parse_args(argv)
    try:
        with TemporaryDirectory() as scratch:
            facts, reports = yaml.safe_load(args.facts.read_bytes()), args.reports or Path(scratch)
            out = ship(args.name, args.run, args.data, facts, args.bundles, reports, args.init)
    except REFUSALS as error:
        print(f"ship: {error}", file=sys.stderr)
        return NOT_STARTED
    print(f"{out}: {folder_bytes(out):,} bytes; all shipped: {shipped_bytes(args.bundles):,} of {MOST_BYTES:,}")
    return ALL_DONE


if __name__ == "__main__":
    sys.exit(main())
