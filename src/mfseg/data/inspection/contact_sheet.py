"""One picture of many cases with their outlines, to see at a glance whether the masks fit."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np

from mfseg.data.dataset import Case, Dataset
from mfseg.data.sites import folders_of
from mfseg.outlines import Outline, Outlines
from mfseg.reading.threads import in_threads
from mfseg.writing import overlay

TILE, CAPTION, COLUMNS, MOST_CASES = 240, 20, 6, 36
FONT = cv2.FONT_HERSHEY_SIMPLEX, 0.4


def sample_of(dataset: Dataset) -> list[Case]:
    """Choose the cases to show, with an equal share of the sheet for each folder."""
    folders = folders_of(dataset)
    share = max(1, MOST_CASES // len(folders))
    return [folder.cases[case] for folder in folders for case in _sample(folder.dataset, share)]


def _sample(dataset: Dataset, most: int) -> list[Case]:
    """Cases whose masks were used with a remark, for up to a third of `most`, then an even spread of the rest."""
    remarked = {dataset.root / problem.file for problem in dataset.problems}
    first = [case for case in dataset.cases if any(layer.path in remarked for layer in dataset.records[case].layers)]
    first = first[: most // 3]
    rest = [case for case in dataset.cases if case not in first]
    count = min(len(rest), most - len(first))
    return first + [rest[index * len(rest) // count] for index in range(count)]


def contact_sheet(dataset: Dataset, cases: Sequence[Case]) -> np.ndarray:
    tiles = list(in_threads(partial(_tile, dataset), cases))
    columns = min(COLUMNS, len(tiles))
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % columns)
    return np.vstack([np.hstack(tiles[start : start + columns]) for start in range(0, len(tiles), columns)])


def _tile(dataset: Dataset, case: Case) -> np.ndarray:
    frame, outlines = dataset.load(case)
    scale = (TILE - 4) / max(outlines.shape)
    height, width = (max(1, round(side * scale)) for side in outlines.shape)
    picture = cv2.resize(np.asarray(frame), (width, height), interpolation=cv2.INTER_AREA)
    lesions = [_scaled(lesion, scale) for lesion in outlines.lesions]
    tile = np.full((TILE + CAPTION, TILE, 3), 32, np.uint8)
    top, left = (TILE - height) // 2, (TILE - width) // 2
    tile[top : top + height, left : left + width] = overlay(picture, Outlines((height, width), lesions))
    caption = case.name.encode(errors="replace").decode()
    while cv2.getTextSize(caption, *FONT, 1)[0][0] > TILE - 8:
        caption = "..." + caption[4:]
    cv2.putText(tile, caption, (4, TILE + CAPTION // 2), *FONT, (235, 235, 235), 1, cv2.LINE_AA)
    return tile


def _scaled(lesion: Outline, scale: float) -> Outline:
    """Outlines are drawn after shrinking, so that they stay sharp and a tiny lesion still shows."""
    size = [max(1, round(side * scale)) for side in lesion.pixels.shape[::-1]]
    share = cv2.resize(lesion.pixels.astype(np.float32), size, interpolation=cv2.INTER_AREA)
    return Outline(round(lesion.top * scale), round(lesion.left * scale), share >= share.max() / 2, lesion.label)
