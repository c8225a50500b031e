"""Whole commands, from a cold start."""

import shutil
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pydicom
import torch
from PIL import Image

import mfseg
from benchmarks.timing import Row, Setting, Timing, take_turns, time_python
from peers import stock

FRAMES, FRAMES_A_SECOND = 300, 30
MEASURE_LOOP = """
import sys, cv2, mfseg
cv2.setNumThreads(1)
segment = mfseg.load(sys.argv[1], threads=1)
print(sum(len(segment(frame).lesions) for frame in mfseg.read(sys.argv[2])))
"""
DECODE = "import sys, mfseg; mfseg.read(sys.argv[1])[0]"


def many_files(setting: Setting) -> Iterator[Row]:
    photographs, one, tenfold = setting.data / "kvasir_seg/images", setting.scratch / "one", setting.scratch / "tenfold"
    one.mkdir()
    shutil.copy(min(photographs.iterdir()), one)
    count = len(list(photographs.iterdir()))
    for copy in range(10):
        shutil.copytree(photographs, tenfold / str(copy), copy_function=shutil.copyfile)
    # Untrained, the peer's masks would be noise, which is slow to compress. These weights leave them empty.
    weights = {
        name: torch.full_like(one, -1) if name.endswith("bias") else 0 * one
        for name, one in stock.stock_unet().state_dict().items()
    }
    torch.save({"model": weights}, setting.scratch / "stock.pt")
    for what, folder, target in (("one file", one, "15x"), (f"{count:,} files", photographs, "10x")):
        contenders = {"ours": partial(_predict, setting, folder), "theirs": partial(_predict_stock, setting, folder)}
        times = take_turns(contenders, setting.rounds)
        yield Row(f"`mfseg predict --masks-only`, {what}", times["ours"], "stock MONAI bundle", times["theirs"], target)
    large = [_predict(setting, tenfold) for _ in range(setting.rounds)]
    scaled = [Timing(10 * usual.seconds) for usual in times["ours"]]
    yield Row(f"the same, {10 * count:,} files", large, f"10 times our time for {count:,}", scaled, "1x")


def large_inputs(setting: Setting) -> Iterator[Row]:
    for frames in (FRAMES, 4 * FRAMES):
        loop = write_loop(setting.scratch / f"{frames}.dcm", min(setting.data.glob("busi/malignant/*.jpg")), frames)
        times = [time_python("-c", MEASURE_LOOP, setting.mflunet, loop, threads=1) for _ in range(setting.rounds)]
        assert int(times[0].output) >= frames / 2, "the model finds too little in the loop for measuring to be timed"
        what = f"{frames:,} frames of 800 x 600 JPEG DICOM: start, decode, segment, measure, 1 thread"
        yield Row(what, times, "its playing time", [Timing(frames / FRAMES_A_SECOND)] * setting.rounds, "5x")
    photograph = setting.scratch / "photograph.jpg"
    with Image.open(min(setting.data.glob("busi/malignant/*.jpg"))) as small:
        small.convert("RGB").resize((6000, 4000)).save(photograph, quality=92)
    contenders = {
        "ours": partial(_predict, setting, photograph),
        "theirs": partial(time_python, "-c", DECODE, photograph, threads=setting.threads),
    }
    times = take_turns(contenders, setting.rounds)
    yield Row(
        "`mfseg predict --masks-only`, one 6,000 x 4,000 JPEG",
        times["ours"],
        "only decoding it",
        times["theirs"],
        "near 1x",
    )


def write_loop(path: Path, still: Path, frames: int) -> Path:
    """A calibrated cine loop, stored as scanners store them, in which `still` drifts from side to side."""
    picture = cv2.resize(np.asarray(mfseg.read(still)[0]), (800, 600))
    sampling = [cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_422, cv2.IMWRITE_JPEG_QUALITY, 90]
    shifts = (round(40 * np.sin(frame / 20)) for frame in range(frames))
    region, loop = pydicom.Dataset(), pydicom.Dataset()
    region.update(
        {"RegionSpatialFormat": 1, "RegionDataType": 1, "PhysicalUnitsXDirection": 3, "PhysicalUnitsYDirection": 3}
        | {"RegionLocationMinX0": 0, "RegionLocationMinY0": 0, "RegionLocationMaxX1": 799, "RegionLocationMaxY1": 599}
        | {"PhysicalDeltaX": 0.01, "PhysicalDeltaY": 0.01}
    )
    loop.update(
        {"SOPClassUID": pydicom.uid.UltrasoundMultiFrameImageStorage, "SOPInstanceUID": pydicom.uid.generate_uid()}
        | {"Rows": 600, "Columns": 800, "NumberOfFrames": frames, "SequenceOfUltrasoundRegions": [region]}
        | {"SamplesPerPixel": 3, "PhotometricInterpretation": "YBR_FULL_422", "PlanarConfiguration": 0}
        | {"BitsAllocated": 8, "BitsStored": 8, "HighBit": 7, "PixelRepresentation": 0}
    )
    encoded = [cv2.imencode(".jpg", np.roll(picture, shift, axis=1), sampling)[1].tobytes() for shift in shifts]
    loop.add_new("PixelData", "OB", pydicom.encaps.encapsulate(encoded))
    loop.file_meta = pydicom.dataset.FileMetaDataset()
    loop.file_meta.TransferSyntaxUID = pydicom.uid.JPEGBaseline8Bit
    loop.save_as(path, enforce_file_format=True)
    return path


def _predict(setting: Setting, source: Path) -> Timing:
    options = ["--model", setting.mflunet, "--out", tempfile.mkdtemp(dir=setting.scratch), "--threads", setting.threads]
    return time_python("-m", "mfseg", "predict", source, "--masks-only", *options, threads=setting.threads)


def _predict_stock(setting: Setting, folder: Path) -> Timing:
    out = Path(tempfile.mkdtemp(dir=setting.scratch))
    options = ["--dataset_dir", folder, "--output_dir", out, "--weights", setting.scratch / "stock.pt"]
    timing = time_python(
        "-m", "monai.bundle", "run", "--config_file", stock.INFERENCE, *options, threads=setting.threads
    )
    assert len(list(out.iterdir())) == len(list(folder.iterdir()))
    return timing
