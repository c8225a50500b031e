"""Several data folders as one data set, in which each folder is a site."""

import os
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import permutations
from pathlib import Path
from typing import NamedTuple, Unpack

from mfseg.data import finding
from mfseg.data.dataset import Case, Dataset
from mfseg.data.file_names import fold
from mfseg.data.masks.legend import ONE_CLASS, Legend, Meaning
from mfseg.data.options import DataOptions
from mfseg.data.problems import Problem, some
from mfseg.errors import InputError, MfsegError
from mfseg.outlines import Outlines
from mfseg.storage.files import absolute

Folders = str | Path | Sequence[str | Path]


class Folder(NamedTuple):
    """One data folder, read by itself. `cases` gives the whole data set's case for each of the folder's own."""

    name: str
    dataset: Dataset
    cases: dict[Case, Case]


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Dataset):
    """The cases of several folders, each named `site/name`. `root` is the nearest folder that holds them all.

    Its legend gives only the class names, since each folder's masks are read with that folder's own legend.
    """

    folders: list[Folder] = field(repr=False)
    sources: dict[Case, tuple[Dataset, Case]] = field(repr=False)

    def outlines(self, case: Case) -> Outlines:
        dataset, own = self.sources[case]
        outlines = dataset.outlines(own)
        lesions = [replace(one, label=pooled_label(self.class_names, dataset, one.label)) for one in outlines.lesions]
        return replace(outlines, lesions=lesions)

    def has_lesion(self, case: Case) -> bool:
        dataset, own = self.sources[case]
        return dataset.has_lesion(own)


def pooled_label(class_names: Sequence[str], dataset: Dataset, label: int) -> int:
    """The number that a class of one folder's `dataset` has among the `class_names` of all folders, or 0."""
    if len(class_names) == 1 or class_names == dataset.class_names:
        return min(label, len(class_names))
    labels = {fold(name): number for number, name in enumerate(class_names, 1)}
    return labels.get(fold(dataset.class_names[label - 1]), 0)


def find_dataset(root: Folders, **options: Unpack[DataOptions]) -> Dataset:
    """Read one data folder, or several as one data set. A list (CSV, Decathlon or COCO) stands for its folder.

    The options apply to every folder. Nothing is written.
    """
    paths = paths_in(root)
    if len(paths) == 1:
        return finding.find_dataset(paths[0], **options)
    names = _site_names([path.parent if path.is_file() else path for path in paths])
    return _pool({name: finding.find_dataset(path, **options) for name, path in zip(names, paths, strict=True)})


def paths_in(data: Folders) -> list[Path]:
    """The absolute paths of one data folder or of several."""
    paths = [absolute(path) for path in ([data] if isinstance(data, str | os.PathLike) else data)]
    if not paths:
        raise MfsegError("no data folder was given")
    return paths


def folders_of(dataset: Dataset) -> list[Folder]:
    """The folders of a pool, or the one folder of any other data set."""
    if isinstance(dataset, Pool):
        return dataset.folders
    return [Folder(dataset.root.name, dataset, {case: case for case in dataset.cases})]


def roots_of(dataset: Dataset) -> list[Path]:
    """The data folders that the data set was read from, in the order given."""
    return [folder.dataset.root for folder in folders_of(dataset)]


def name_in_folder(dataset: Dataset, case: Case) -> str:
    """The case's name without its site, which is the same whatever other folders are given."""
    return dataset.sources[case][1].name if isinstance(dataset, Pool) else case.name


def possible_names(root: Path) -> list[str]:
    """What a site in this folder may be called, shortest first: `data`, `oslo-data`, `home-oslo-data`."""
    return ["-".join(root.parts[-depth:]) for depth in range(1, len(root.parts))]


def _site_names(roots: Sequence[Path]) -> list[str]:
    """Each folder's name, with as many of its parents' names as it takes to tell it from the others."""
    for one, other in permutations(roots, 2):
        if one.resolve() == other.resolve():
            raise InputError(other, "this data folder is given twice")
        if one.resolve().is_relative_to(other.resolve()):
            raise InputError(one, f"it lies inside {other}, which is given too, so its images would count twice")
    counts = Counter(fold(name) for root in roots for name in possible_names(root))
    return [
        next((name for name in possible_names(root) if counts[fold(name)] == 1), f"{root.name}~{number}")
        for number, root in enumerate(roots, 1)
    ]


def _pool(datasets: Mapping[str, Dataset]) -> Pool:
    folders = [
        Folder(name, dataset, {case: replace(case, name=f"{name}/{case.name}") for case in dataset.cases})
        for name, dataset in datasets.items()
    ]
    sources = {case: (folder.dataset, own) for folder in folders for own, case in folder.cases.items()}
    class_names = _class_names(list(datasets.values()))
    return Pool(
        root=Path(os.path.commonpath([dataset.root for dataset in datasets.values()])),
        layout=f"{len(folders)} folders",
        images=[image for dataset in datasets.values() for image in dataset.images],
        pairs=sum(dataset.pairs for dataset in datasets.values()),
        legend=Legend(Meaning.CLASSES if len(class_names) > 1 else Meaning.BINARY, class_names),
        cases=list(sources),
        records={case: dataset.records[own] for case, (dataset, own) in sources.items()},
        problems=[_in_pool(problem, folder) for folder in folders for problem in folder.dataset.problems],
        folders=folders,
        sources=sources,
    )


def _in_pool(problem: Problem, folder: Folder) -> Problem:
    """A problem of one folder, with its file named as the pool names it."""
    if Path(problem.file).is_absolute():
        return problem
    is_whole_folder = problem.file in (".", folder.dataset.root.name)
    return replace(problem, file=folder.name if is_whole_folder else f"{folder.name}/{problem.file}")


def _class_names(datasets: Sequence[Dataset]) -> tuple[str, ...]:
    """Join the folders' classes by name. If no folder has several classes, all have the same one."""
    datasets = [dataset for dataset in datasets if any(map(dataset.has_lesion, dataset.cases))] or datasets
    fullest = max(datasets, key=lambda dataset: len(dataset.class_names))
    if len(fullest.class_names) == 1:
        given = {dataset.class_names for dataset in datasets} - {ONE_CLASS}
        return given.pop() if len(given) == 1 else ONE_CLASS
    names: dict[str, str] = {}
    for dataset in datasets:
        strange = set(map(fold, dataset.class_names)) - set(map(fold, fullest.class_names))
        # A class that is named after its mask value cannot be known to differ from another folder's.
        if len(strange) == len(dataset.class_names) or any(name.startswith("class ") for name in strange):
            raise InputError(
                dataset.root,
                f"its classes ({some(dataset.class_names)}) cannot be matched with those of {fullest.root} "
                f"({some(fullest.class_names)}). Name them alike with --classes, as in "
                "--classes '1=cyst,128=cyst,2=tumour,255=tumour', or make them all one with --mask-values binary",
            )
        names |= {fold(name): name for name in dataset.class_names if fold(name) not in names}
    return tuple(names.values())
