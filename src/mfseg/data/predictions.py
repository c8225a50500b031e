"""Another tool's masks, or those that `predict` wrote, matched to a data set's cases."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mfseg.data.annotations.mask_files import names_of
from mfseg.data.annotations.matching import Match, match
from mfseg.data.annotations.pairing import called_masks
from mfseg.data.csv_tables import Paths
from mfseg.data.dataset import Case, Dataset
from mfseg.data.file_names import Name, Words, fold
from mfseg.data.masks.legend import Legend, Meaning, is_plain
from mfseg.data.masks.segment_names import renumber_by_name
from mfseg.data.masks.values import Layer, value_text
from mfseg.data.problems import Kind, Problem, relative_name, some
from mfseg.data.samples import MaskFile, Sample
from mfseg.data.sites import folders_of, pooled_label
from mfseg.data.survey import FRAME_NAME, problem_of, read_layers
from mfseg.errors import InputError, MfsegError
from mfseg.outlines import Outlines
from mfseg.reading import find_images
from mfseg.reading.threads import in_threads
from mfseg.storage.files import absolute
from mfseg.storage.results_folder import MASKS, grey_step
from mfseg.storage.results_tables import FILES


@dataclass(frozen=True)
class Predictions:
    """`missing` holds the cases with no usable mask, each of which has a line in `problems`."""

    dataset: Dataset
    legends: dict[Case, Legend]
    layers: dict[Case, list[Layer]]
    missing: list[Case]
    problems: list[Problem]

    def outlines(self, case: Case) -> Outlines:
        """The predicted lesions at the image's size. A missing case has none."""
        shape = self.dataset.records[case].canvas.shape
        return self.legends[case].outlines(self.layers[case], shape) if case in self.layers else Outlines(shape, [])


def read_predictions(dataset: Dataset, cases: Sequence[Case], folder: str | Path) -> Predictions:
    """Find and read the mask of each of `cases` in `folder`, which has a subfolder for each site if names repeat."""
    folder = absolute(folder)
    if not folder.is_dir():
        raise InputError(folder, "no such folder")
    files = _files_by_image(dataset, folder)
    canvases = {case.image: dataset.records[case].canvas for case in cases}

    def read_one(image: Path) -> tuple[dict[int, list[Layer]], list[Problem]]:
        found: list[Problem] = []
        sample = Sample(image, [MaskFile(name.path) for name in files[image]])
        try:
            return read_layers(folder, sample, canvases[image], found), found
        except InputError as error:
            return {}, [problem_of(error, folder)]

    images = [image for image in canvases if image in files]
    results = dict(zip(images, in_threads(read_one, images), strict=True))
    problems = [problem for _, found in results.values() for problem in found]
    layers = {
        case: results[case.image][0][case.frame]
        for case in cases
        if case.image in results and case.frame in results[case.image][0]
    }
    if not layers:
        details = "".join(f"\n  {problem}" for problem in problems[:5])
        raise InputError(folder, f"holds no usable mask for {some(case.name for case in cases)}{details}")
    missing = [case for case in cases if case not in layers]
    problems += [Problem(Kind.UNPAIRED, case.name, "has no usable prediction", left_out=True) for case in missing]
    legends: dict[Case, Legend] = {}
    for site in folders_of(dataset):
        own = {case: layers[case] for case in site.cases.values() if case in layers}
        legend = _legend_by_name(dataset.class_names, list(own.values()), folder, problems)
        legends |= dict.fromkeys(own, legend or _legend(dataset.class_names, site.dataset, own, folder))
    return Predictions(dataset, legends, layers, missing, problems)


def _image_names(dataset: Dataset) -> list[Name]:
    """Where there are several data folders, each image's path starts with its site, as its case's name does."""
    sites = folders_of(dataset)
    if len(sites) == 1:
        return names_of(dataset.root, dataset.images)
    return [
        Name(name.path, (site.name, *name.parts))
        for site in sites
        for name in names_of(site.dataset.root, site.dataset.images)
    ]


def _files_by_image(dataset: Dataset, folder: Path) -> dict[Path, list[Name]]:
    recorded = _recorded_names(dataset, folder)
    names = names_of(folder, find_images(folder / MASKS if recorded and (folder / MASKS).is_dir() else folder))
    # All images take part, so that the mask of another image is not given to a case with a like name.
    images = _image_names(dataset)
    masks = called_masks(names)
    if recorded or 2 * len(masks) < min(len(names) - len(masks), len(images)):
        masks = names
    by_path = {path: image.path for image in images for path in ((*image.parts[:-1], image.text), image.parts)}
    renamed = set(recorded.values())
    by_path = {path: image for path, image in by_path.items() if image not in renamed} | recorded
    files = defaultdict(list)
    loose = []
    for mask in masks:
        path = (*mask.parts[mask.parts[0] == MASKS : -1], mask.text)
        if image := by_path.get(path) or (FRAME_NAME.fullmatch(mask.text) and by_path.get(path[:-1])):
            files[image].append(mask)
        else:
            loose.append(mask)
    exact = set(files) | renamed
    for mask, (candidates, _) in (matches := match(images, loose)).items():
        if exact.isdisjoint(image.path for image in candidates):
            if len(candidates) > 1:
                fits = some(relative_name(image.path, dataset.root) for image in candidates)
                raise InputError(mask.path, f"fits more than one image ({fits}); keep the data set's folders")
            files[candidates[0].path].append(mask)
    for found in files.values():
        if len({(mask.folders, _wording(mask, matches.get(mask))) for mask in found}) > 1:
            rivals = some(relative_name(name.path, folder) for name in found)
            raise InputError(folder, f"holds more than one set of masks ({rivals}); give a folder with only one")
    return files


def _recorded_names(dataset: Dataset, folder: Path) -> dict[Words, Path]:
    """Read which image each result is of from the table that `predict` writes, since it renames those that collide."""
    try:
        rows = FILES.read(folder) or (FILES.read(folder.parent) if folder.name == MASKS else [])
    except MfsegError:  # Another tool's table.
        return {}
    by_place = {os.path.realpath(image): [image] for image in dataset.images}
    moved = Paths(dataset.root, dataset.images if rows else ())
    names: dict[Path, Words] = {}
    # The surest evidence comes last and wins: the path as given, the end of the whole path, the very file.
    for find in (
        lambda row: moved.find(row["file"]),
        lambda row: moved.find(row["source"]),
        lambda row: by_place.get(os.path.realpath(row["source"]), []),
    ):
        names |= {found[0]: tuple(row["name"].split("/")) for row in rows if len(found := find(row)) == 1}
    return {name: image for image, name in names.items()}


def _wording(mask: Name, found: Match | None) -> Words:
    """The words that a mask's name adds to its image's, which tell two sets apart: `a_probability`, `a_binary`."""
    if found is None or found.images[0].identity in mask.place:
        return ()
    return tuple(filter(str.isalpha, found.rest))


def _legend_by_name(
    names: tuple[str, ...], frames: Sequence[list[Layer]], folder: Path, problems: list[Problem]
) -> Legend | None:
    """Renumber Slicer's segments as the classes `names`, and give their legend; None where values must decide."""
    found = {fold(name) for layers in frames for layer in layers for name in layer.names.values()}
    # With one class that no segment is named after, every segment is a lesion.
    if len(names) == 1 and fold(names[0]) not in found:
        return None
    classes, remarks = renumber_by_name(folder, frames, names, only_wanted=True)
    problems += remarks
    return Legend(Meaning.CLASSES, names, {label: label for label in range(1, len(names) + 1)}) if classes else None


def _legend(names: tuple[str, ...], dataset: Dataset, layers: Mapping[Case, list[Layer]], folder: Path) -> Legend:
    """Tell which of the classes `names` each predicted value means, for the images of one data folder."""
    values = {region.value for each in layers.values() for layer in each for region in layer.regions}
    if len(names) == 1 and (not dataset.legend.labels or all(map(is_plain, values))):
        numbered = any(len(layer.regions) > 1 for each in layers.values() for layer in each)
        return Legend(Meaning.INSTANCES if numbered else Meaning.BINARY, names)
    counted = range(1, len(names) + 1)
    drawn = {region.value for record in dataset.records.values() for layer in record.layers for region in layer.regions}
    as_drawn = dict.fromkeys(drawn, 0) | {
        value: label and pooled_label(names, dataset, label) for value, label in dataset.legend.labels.items()
    }
    for labels in (as_drawn, {label * grey_step(len(names)): label for label in counted}, {n: n for n in counted}):
        if values <= set(labels):
            return Legend(Meaning.CLASSES, names, labels)
    raise InputError(
        folder,
        f"its masks have the values {some(map(value_text, sorted(values)), 10)}, which are neither those of the "
        f"drawn masks ({some(map(value_text, sorted(drawn)), 10)}) nor class numbers from 1 to {len(names)}",
    )
