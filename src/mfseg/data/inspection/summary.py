"""What `mfseg inspect` says about a data set."""

from collections import Counter, defaultdict
from dataclasses import asdict
from typing import Any

from mfseg.data.dataset import Dataset
from mfseg.data.masks.alignment import size_text
from mfseg.data.masks.values import value_text
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.splitting.splits import SHARES, Splits

EXAMPLES = 10


def summarise(dataset: Dataset, splits: Splits) -> dict[str, Any]:
    lesions: Counter[int] = Counter()
    empty = set()
    for case in dataset.cases:
        labels = [lesion.label for lesion in dataset.outlines(case).lesions]
        lesions.update(labels)
        empty |= set() if labels else {case}
    shapes = sorted({record.canvas.shape for record in dataset.records.values()}, key=lambda s: s[0] * s[1])
    copies = [
        Problem(Kind.COPIES, first.name, f"has near-duplicates: {some(case.name for case in rest)}")
        for first, *rest in splits.copies
    ]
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
        "cases_without_lesion": len(empty),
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
        "split_origin": splits.origin,
        "splits": {
            part: {
                "cases": len(cases := getattr(splits, part)),
                "without_lesion": len(empty.intersection(cases)),
                "groups": len(set(map(splits.group_of, cases))),
            }
            for part in SHARES
        },
        "copies": [[case.name for case in cases] for cases in splits.copies],
        "problems": [asdict(problem) for problem in (*dataset.problems, *splits.problems, *copies)],
    }


def summary_text(summary: dict[str, Any]) -> str:
    image, *masks = summary["example"]
    classes = [f"{each['name']}: {each['lesions']}" for each in summary["classes"]]
    parts = [f"{counts['cases']} {part}" for part, counts in summary["splits"].items()]
    facts = {
        "layout": f"{summary['layout']}, such as {image} with {some(masks, 2)}",
        "images": f"{summary['images']}, of which {summary['pairs']} have a mask",
        "cases": f"{summary['cases']} usable, {summary['cases_without_lesion']} of them with no lesion",
        "sizes": " to ".join(dict.fromkeys((summary["smallest"], summary["largest"]))),
        "masks": f"{summary['mask_values']} ({some(classes, 20)})",
        "split": f"{', '.join(parts)}; {summary['split_origin']}",
        "copies": f"{sum(map(len, summary['copies']))} cases in {len(summary['copies'])} sets",
        "problems": len(summary["problems"]) or "none",
    }
    lines = [summary["folder"], *(f"  {name:<9}{fact}" for name, fact in facts.items())]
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
    return "\n".join(lines)
