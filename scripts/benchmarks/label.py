"""One outline in MONAI Label: from the image file to the NRRD file that 3D Slicer asks for."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import torch

from benchmarks.timing import Row, Setting, take_turns, time_calls
from mfseg.label.served import Served
from mfseg.label.studies import Studies
from mfseg.reading import find_images

IMAGES, TURNS = 30, 5
AS_SLICER_ASKS = {"result_extension": ".nrrd", "result_dtype": "uint8", "device": "cpu"}


def outlines(setting: Setting) -> Iterator[Row]:
    # Here, so that the other groups run without MONAI Label.
    from mfseg.label.tasks import Outlining
    from peers.stock_label import StockTask

    cv2.setNumThreads(1)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    for name, model, folder in (("MFLUnet", setting.mflunet, "busi"), ("MFA-Net", setting.mfanet, "ddti")):
        served = Served(Studies(tempfile.mkdtemp(dir=setting.scratch)))
        served.begin(str(model))
        files = [file for file in find_images(setting.data / folder) if file.suffix == ".jpg"]
        files = files[:: max(1, len(files) // IMAGES)]
        tasks = {"ours": Outlining(served), "stock": StockTask()}
        times = take_turns({key: partial(time_calls, partial(_ask, task), files) for key, task in tasks.items()}, TURNS)
        what = f"{name}, an outline in MONAI Label, file to file, 1 thread"
        yield Row(what, times["ours"], "its stock task with MONAI UNet", times["stock"], "2x")
    torch.set_num_threads(threads)


def _ask(task: Callable, image: Path) -> None:
    file, _ = task(AS_SLICER_ASKS | {"image": str(image)})
    Path(file).unlink()
