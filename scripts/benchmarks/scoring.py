"""Scoring a thousand masks, beside MONAI's metrics."""

import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import cv2
import numpy as np
import torch
from monai import metrics

from benchmarks.timing import Row, Setting, Timing, take_turns
from mfseg.data import find_dataset
from mfseg.metrics import Tolerance, breakdown, score_image
from mfseg.outlines import Outlines

IMAGES = 1000
# The figures that both give, to show that they did the same work.
SHARED = ("dice_mean", "iou_mean", "sensitivity", "hd95_px", "surface_dice_px")

Pairs = Sequence[tuple[np.ndarray, np.ndarray]]


def thousand_images(setting: Setting) -> Iterator[Row]:
    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    for name, folder in (("BUSI", "busi"), ("Kvasir-SEG", "kvasir_seg"), ("DSB 2018", "dsb2018")):
        dataset = find_dataset(setting.data / folder)
        truths = [dataset.outlines(case).class_map() for case in dataset.cases if dataset.has_lesion(case)]
        random = np.random.default_rng(0)
        pairs = [(truth, _roughly(truth, random)) for truth in (truths[n % len(truths)] for n in range(IMAGES))]
        figures: dict[Callable, list[float]] = {}
        contenders = {one.__name__: partial(_timed, one, pairs, figures) for one in (with_mfseg, with_monai)}
        ours, theirs = take_turns(contenders, setting.rounds).values()
        np.testing.assert_allclose(figures[with_mfseg], figures[with_monai], rtol=1e-4)
        what = f"every figure and interval for {IMAGES:,} {name} masks in memory, 1 thread"
        yield Row(what, ours, "MONAI's Dice, IoU, confusion matrix, HD95 and surface Dice", theirs, "3x")


def with_mfseg(pairs: Pairs) -> list[float]:
    scores = [score_image(*map(Outlines.from_class_map, pair)) for pair in pairs]
    figures = breakdown(scores, [str(number) for number in range(len(pairs))], ["lesion"])
    return [figures[name] for name in SHARED]


def with_monai(pairs: Pairs) -> list[float]:
    """One image at a time, as their sizes differ."""
    meters = [
        metrics.DiceMetric(),
        metrics.MeanIoU(),
        metrics.ConfusionMatrixMetric(metric_name="sensitivity"),
        metrics.HausdorffDistanceMetric(include_background=True, percentile=95),
        metrics.SurfaceDiceMetric([Tolerance().px], include_background=True),
    ]
    with warnings.catch_warnings(action="ignore"):
        for pair in pairs:
            truth, predicted = (torch.from_numpy(mask)[None, None].float() for mask in pair)
            for meter in meters:
                meter(predicted, truth)
    return [float(meter.aggregate()[0]) for meter in meters]


def _timed(score: Callable, pairs: Pairs, figures: dict[Callable, list[float]]) -> Timing:
    start = time.perf_counter()
    figures[score] = score(pairs)
    return Timing(time.perf_counter() - start)


def _roughly(truth: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A stand-in for a prediction: the truth, bent by up to 4% of the image's side. It is never empty."""
    height, width = truth.shape
    bend = cv2.resize(random.uniform(-0.04, 0.04, (6, 6, 2)) * (width, height), (width, height))
    places = (np.dstack(np.meshgrid(range(width), range(height))) + bend).astype(np.float32)
    bent = cv2.remap(truth, places, None, cv2.INTER_NEAREST)
    return bent if bent.any() else truth
