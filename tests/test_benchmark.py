"""The benchmark's arithmetic, and that its peers' pipelines run. Nothing here is timed."""

import cv2
import numpy as np
import torch
from monai.bundle import ConfigWorkflow

from benchmarks.timing import Row, Timing
from mfseg.data.phantoms import phantom
from mfseg.writing import write_picture
from peers import stock


def test_ratios_are_turn_by_turn_and_a_stopped_peer_gives_a_bound():
    ours = [Timing(1, 2e6), Timing(2), Timing(4)]
    row = Row("a", ours, "b", [Timing(3), Timing(8), Timing(8, finished=False)], "2x")
    assert str(row) == "| a | 2.00 s, 2 MB | b | over 8.00 s | over **3.00x** (2.00 to 4.00) | 2x |"


def run(config, **settings):
    workflow = ConfigWorkflow(str(config), logging_file=False, **settings)
    workflow.initialize()
    workflow.run()
    return workflow


def test_the_stock_pipelines_train_and_write_masks(tmp_path):
    image, mask = phantom(np.random.default_rng(1), (48, 80))
    for part in ("train", "val"):
        write_picture(tmp_path / part / "images/a.png", np.dstack([image, image, image // 2]))
        write_picture(tmp_path / part / "masks/a.png", mask.astype(np.uint8))
    trained = run(stock.TRAIN, dataset_dir=str(tmp_path), epochs=1)
    assert trained.evaluator.state.metrics["dice_mean"] > 0
    torch.save({"model": trained.trainer.network.state_dict()}, tmp_path / "weights.pt")
    folders = {"dataset_dir": str(tmp_path / "val/images"), "output_dir": str(tmp_path / "out")}
    run(stock.INFERENCE, weights=str(tmp_path / "weights.pt"), **folders)
    assert cv2.imread(next((tmp_path / "out").iterdir()), 0).shape == (48, 80)
