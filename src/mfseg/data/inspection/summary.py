"""What `mfseg inspect` says about a data set."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

from mfseg.data.dataset import Case, Dataset
from mfseg.data.masks.alignment import size_text
from mfseg.data.masks.values import value_text
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.sites import folders_of
from mfseg.data.splitting.splits import SHARES, Splits

EXAMPLES = 10

# For each case, the class of each of its lesions.
Labels = dict[Case, list[int]]


def summarise(dataset: Dataset, splits: Splits) -> dict[str, Any]:
    """Describe the data set for JSON. `folders` is empty for one folder, and `by_site` for one site."""
    folders = folders_of(dataset)
    labels = _lesion_labels(dataset)
    at_site = defaultdict(set)
    for case, site in splits.sites.items():
        at_site[site].add(case)
    copies = [
        Problem(Kind.COPIES, first.name, f"has near-duplicates: {some(case.name for case in rest)}")
        for first, *rest in splits.copies
    ]
    return _contents(dataset, labels) | {
        "folders": {folder.name: _folder_contents(folder.dataset) for folder in folders if len(folders) > 1},
        "split_origin": splits.origin,
        "grouped_by": splits.grouped_by,
        "splits": _parts(splits, set(dataset.cases), labels),
        "by_site": {site: _parts(splits, cases, labels) for site, cases in at_site.items() if len(at_site) > 1},
        "copies": [[case.name for case in cases] for cases in splits.copies],
        "problems": [asdict(problem) for problem in (*dataset.problems, *splits.problems, *copies)],
    }


def _folder_contents(dataset: Dataset) -> dict[str, Any]:
    return _contents(dataset, _lesion_labels(dataset))


def _lesion_labels(dataset: Dataset) -> Labels:
    return {case: [lesion.label for lesion in dataset.outlines(case).lesions] for case in dataset.cases}


def _contents(dataset: Dataset, labels: Labels) -> dict[str, Any]:
    lesions = Counter(label for each in labels.values() for label in each)
    shapes = sorted({record.canvas.shape for record in dataset.records.values()}, key=lambda s: s[0] * s[1])
    example = dataset.cases[0]
    return {
        "folder": str(dataset.root),
        "layout": dataset.layout,
        "example": [
            example.name,
            *(relative_name(layer.path, dataset.root) for layer in dataset.records[example].layers),
        ],
        "images": len(dataset.images),
        "pairs": dataset.pairs,
        "cases": len(dataset.cases),
        "cases_without_lesion": sum(not each for each in labels.values()),
        "smallest": size_text(shapes[0]),
        "largest": size_text(shapes[-1]),
        "mask_values": str(dataset.legend.meaning),
        "classes": [
            {
                "name": name,
                "values": [value_text(value) for value, of in dataset.legend.labels.items() if of == label],
                "lesions": lesions[label],
            }
            for label, name in enumerate(dataset.class_names, 1)
        ],
    }


def _parts(splits: Splits, among: set[Case], labels: Labels) -> dict[str, dict[str, int]]:
    return {
        part: {
            "cases": len(cases := among.intersection(getattr(splits, part))),
            "without_lesion": sum(not labels[case] for case in cases),
            "groups": len(set(map(splits.group_of, cases))),
        }
        for part in SHARES
    }


def summary_text(summary: dict[str, Any]) -> str:
    folders = summary["folders"].values() or [summary]
    lines = [line for folder in folders for line in (folder["folder"], *_fact_lines(_folder_facts(folder)))]
    if summary["folders"]:
        lines += ["all folders", *_fact_lines({"cases": _cases_text(summary), "classes": _classes_text(summary)})]
    lines += _fact_lines({"split": f"{_parts_text(summary['splits'])}; {summary['split_origin']}"})
    for site, parts in summary["by_site"].items():
        lines += _fact_lines({"site": f"{site}: {_parts_text(parts)}"})
    facts = {
        "groups": f"grouped by {summary['grouped_by']}",
        "copies": f"{sum(map(len, summary['copies']))} cases in {len(summary['copies'])} sets",
        "problems": len(summary["problems"]) or "none",
    }
    return "\n".join([*lines, *_fact_lines(facts), *_problem_lines(summary)])


def _folder_facts(folder: dict[str, Any]) -> dict[str, Any]:
    image, *masks = folder["example"]
    return {
        "layout": f"{folder['layout']}, such as {image} with {some(masks, 2)}",
        "images": f"{folder['images']}, of which {folder['pairs']} have a mask",
        "cases": _cases_text(folder),
        "sizes": " to ".join(dict.fromkeys((folder["smallest"], folder["largest"]))),
        "masks": f"{folder['mask_values']} ({_classes_text(folder)})",
    }


def _cases_text(contents: dict[str, Any]) -> str:
    return f"{contents['cases']} usable, {contents['cases_without_lesion']} of them with no lesion"


def _classes_text(contents: dict[str, Any]) -> str:
    return some((f"{each['name']}: {each['lesions']}" for each in contents["classes"]), 20)


def _parts_text(parts: dict[str, dict[str, int]]) -> str:
    return ", ".join(f"{counts['cases']} {part}" for part, counts in parts.items())


def _fact_lines(facts: dict[str, Any]) -> list[str]:
    return [f"  {name:<9}{fact}" for name, fact in facts.items()]


def _problem_lines(summary: dict[str, Any]) -> list[str]:
    lines: list[str] = []
    by_kind = defaultdict(list)
    for problem in summary["problems"]:
        by_kind[problem["kind"]].append(Problem(**problem))
    for kind in filter(by_kind.__contains__, Kind):
        problems = by_kind[kind]
        # A file that is left out is always named.
        listed = [problem for index, problem in enumerate(problems) if problem.left_out or index < EXAMPLES]
        lines += ["", f"{kind.replace('_', ' ')} ({len(problems)})"]
        lines += [f"  {problem}{' [left out]' if problem.left_out else ''}" for problem in listed]
        if len(listed) < len(problems):
            lines.append(f"  and {len(problems) - len(listed)} more, which --json lists")
    return lines
