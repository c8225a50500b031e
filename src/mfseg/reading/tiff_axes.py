"""The axes that ImageJ, OME and tifffile state in a TIFF, which say what is a channel and what is a frame."""

import math
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tifffile import TiffFile, TiffFrame, TiffPage, TiffPageSeries

from mfseg.reading.scan import check_frame_count, check_size_at_once

CHANNEL_AXES = "CS"


class Stack(NamedTuple):
    """Frames of one `size`, each a function that reads H x W x `depth` values, stored as `page` describes.

    If it `has_channels`, those are separate stains or wavelengths, and not the components of a colour.
    """

    page: TiffPage
    size: tuple[int, int]
    frames: list[Callable[[], np.ndarray]]
    depth: int
    has_channels: bool
    is_read_whole: bool = False


def stated_stacks(path: Path, tiff: TiffFile) -> list[Stack]:
    """A stack for each image in the file. There are none if it states no axes, or only that each page is a frame."""
    if not (tiff.is_imagej or tiff.is_ome or tiff.is_shaped):
        return []
    # tifffile calls an axis Q where the file does not name it.
    images = [series for series in tiff.series if {"Y", "X"} <= set(series.axes) and "Q" not in series.axes]
    if all(_is_paged(series) and "C" not in series.axes for series in images):
        return []
    return [stack for series in images if (stack := _stack(path, series)).frames]


def _is_paged(series: TiffPageSeries) -> bool:
    """Whether each page is one whole plane of the image, and so can be read alone."""
    page = series.keyframe
    own = len(series.axes) - len(page.axes)
    is_plane = series.axes[own:].replace("C", "S") == page.axes and series.shape[own:] == page.shape
    return is_plane and page.imagedepth == 1 and len(series) == math.prod(series.shape[:own])


def _stack(path: Path, series: TiffPageSeries) -> Stack:
    axes, lengths = series.axes, dict(zip(series.axes, series.shape, strict=True))
    size = lengths["Y"], lengths["X"]
    channel_count = math.prod(lengths.get(axis, 1) for axis in CHANNEL_AXES)
    frame_count = series.size // (math.prod(size) * channel_count)
    check_frame_count(path, frame_count)
    if not _is_paged(series):
        check_size_at_once(path, series.nbytes)
        order = sorted(range(len(axes)), key=lambda axis: f"YX{CHANNEL_AXES}".find(axes[axis]))
        whole = cache(lambda: series.asarray(maxworkers=1).transpose(order).reshape(-1, *size, channel_count))
        frames = [partial(lambda index: whole()[index].copy(), index) for index in range(frame_count)]
        return Stack(series.keyframe, size, [*frames], channel_count, "C" in axes, is_read_whole=True)
    check_size_at_once(path, series.nbytes // frame_count)
    numbers = np.arange(len(series)).reshape(series.shape[: len(axes) - series.keyframe.ndim])
    if "C" in axes[: numbers.ndim]:
        numbers = np.moveaxis(numbers, axes.index("C"), -1)
    # An OME image may go on in other files. Their pages are missing here, and those files are inputs of their own.
    pages = ([series[number] for number in row] for row in numbers.reshape(frame_count, -1).tolist())
    present = [[page for page in group if page is not None] for group in pages]
    channel_count = max(map(len, present)) * series.keyframe.samplesperpixel
    return Stack(
        series.keyframe, size, [partial(_planes, group) for group in present if group], channel_count, "C" in axes
    )


def page_values(page: TiffPage | TiffFrame) -> np.ndarray:
    """H x W, or H x W x C however the page lays its samples out."""
    values = page.asarray(maxworkers=1)
    return np.moveaxis(values, 0, -1) if page.axes == "SYX" else values


def _planes(pages: list[TiffPage | TiffFrame]) -> np.ndarray:
    return np.dstack([page_values(page) for page in pages])
