"""Which data folders stored scores were made from."""

from collections.abc import Iterable
from pathlib import Path

from mfseg.data.problems import some
from mfseg.evaluating.evaluation_results import Scores


def data_folders(scores: Scores) -> dict[str, Path]:
    """The folders that hold the scored images, by name.

    Scores of several folders record only a folder above them all. Their cases are named `site/path`, where `path`
    leads from the site's own folder to the image, so that folder is found by going as many steps up from the image.
    """
    folders = {}
    for case in scores.cases:
        name, *path = case.name.split("/")
        above = (scores.data / case.file).parents
        if not case.site or case.site.split("/")[0] != name or not 0 < len(path) <= len(above):
            return {scores.data.name: scores.data}
        folders[name] = above[len(path) - 1]
    return folders


def data_name(evaluations: Iterable[Scores]) -> str:
    """What a page's title calls the data that was scored."""
    return some(dict.fromkeys(name for scores in evaluations for name in data_folders(scores)), 3)
