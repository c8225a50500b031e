"""The card of a shipped model, from its written facts and its measured scores."""

import json
import re
import shlex
import textwrap
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from mfseg.bundles import BUNDLES
from mfseg.evaluating.report.text import cautions, figure_text, interval_text, remarks
from mfseg.metrics import FIGURES
from mfseg.storage.models import ModelRecord
from mfseg.storage.runs import read_config

CARD_FIGURES = ("dice_mean", "dice_pooled", "lesion_f1", "miss_rate", "false_alarm_rate")
FOLDERS_OF_A_PATH = re.compile(r'(?<![^"\s=])/(?:[^/"]+/)+')
TRAINING_ROWS = "A table in `training-rows/` lists only a set's training rows. Validation images are drawn from those."
Facts = dict[str, Any]


@dataclass(frozen=True)
class Scored:
    """The summaries that `mfseg evaluate` wrote for one data set."""

    title: str
    plain: Facts
    accurate: Facts


def training_command(network: str, kind: str, tables: dict[str, str], settings: Facts) -> str:
    """With each setting in which the run differs from today's defaults. `tables` maps data folders to their splits."""
    defaults = read_config(BUNDLES / network)
    recipe = list(defaults)[: list(defaults).index("imports")]  # The wiring begins there.
    words = ["mfseg", "train", *tables, "--network", network, "--out", f"runs/{kind}"]
    words += [word for table in tables.values() for word in ("--splits", table)]
    for key in recipe:
        if settings.get(key, defaults[key]) != defaults[key]:
            text = settings[key] if isinstance(settings[key], str) else json.dumps(settings[key])
            words += ["--set", f"{key}={FOLDERS_OF_A_PATH.sub('', text)}"]
    return re.sub(" (--set|--splits) ", r" \\\n    \1 ", shlex.join(words))


def card(
    name: str,
    model: Facts,
    record: ModelRecord,
    metadata: Facts,
    sets: list[Facts],
    command: str,
    scores: list[Scored],
    new_sites: dict[str, Facts],
) -> str:
    made_for = f" It is made for DICOM modality {' or '.join(record.modalities)}." if record.modalities else ""
    fallback = f", or is the image's best and above {record.fallback}" * (record.fallback < record.threshold)
    notes = [f"{one.title}: {note}" for one in scores for note in cautions(one.plain) + remarks(one.plain)]
    failures = [*model["failures"], "Its outlines on any other kind of image are not to be trusted."]
    parts = [
        f"# {name}",
        *_at_a_new_site(new_sites, scores[len(model["data"]) :]),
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
        *[_wrapped(TRAINING_ROWS)] * ("training-rows/" in command),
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


def _at_a_new_site(new_sites: dict[str, Facts], unseen: list[Scored]) -> list[str]:
    if unseen:
        figures = (f"**{figure_text('dice_mean', one.plain['dice_mean'])}** ({one.title})" for one in unseen)
        return [_wrapped(f"At a site that it was not trained on, its mean Dice is {' and '.join(figures)}.")]
    if not new_sites:
        return ["It has not been scored at a site that it was not trained on. Expect less there than the scores below."]
    lines = (
        f"Without {site}, for {one['epochs']} epochs from random weights: a mean Dice there of "
        f"**{figure_text('dice_mean', one['dice_mean'])}** "
        f"({interval_text('dice_mean', one['intervals']['dice_mean'])}), with {one['miss_rate']:.0%} of its lesion "
        "images left empty."
        for site, one in new_sites.items()
    )
    lead = (
        "The shipped model learnt from all its sites, so its score at a new one is unknown. These are the scores of "
        "models that were trained with one site fewer, and for less long:"
    )
    return [_wrapped(lead), _listed(lines)]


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
