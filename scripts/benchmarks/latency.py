"""One call on an image in memory."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval

import mfseg
from benchmarks.timing import Row, Setting, take_turns, time_calls
from mfseg.export.onnx_file import to_onnx
from mfseg.geometry import fit
from mfseg.networks.rewrites import BlockedPool, InterleavedStem
from mfseg.reading import find_images
from mfseg.training import TrainedModel
from peers.stock import stock_unet
from peers.unext import UNeXtS

IMAGES, TURNS = 100, 9


def on_cpu(setting: Setting) -> Iterator[Row]:
    cv2.setNumThreads(1)
    small = {"UNeXt-S": (UNeXtS(), "4x"), "UNeXt-S, given our graph rewrites,": (_rewritten(UNeXtS().eval()), "")}
    for name, model, folder, peers in (
        ("MFLUnet", setting.mflunet, "busi", small),
        ("MFA-Net", setting.mfanet, "ddti", {"MONAI UNet": (stock_unet(), "2x")}),
    ):
        images = _images(setting.data / folder)
        calls = {"ours": _masker(model, "cpu")} | {peer: _on_onnx_runtime(peers[peer][0]) for peer in peers}
        times = take_turns({key: partial(time_calls, call, images) for key, call in calls.items()}, TURNS)
        for peer, (_, target) in peers.items():
            what = f"{name}, `segment(image).mask`, 256 x 256, 1 thread"
            yield Row(what, times["ours"], f"{peer} on ONNX Runtime", times[peer], target)


def on_gpu(setting: Setting) -> Iterator[Row]:
    for name, model, folder, limit in (
        ("MFLUnet", setting.mflunet, "busi", 0.3),
        ("MFA-Net", setting.mfanet, "ddti", 0.6),
    ):
        images, trained = _images(setting.data / folder), TrainedModel(model)
        peers = {"UNeXt-S": UNeXtS(), name: trained.fill(trained.build())}
        calls = {"ours": _masker(model, "cuda")} | {peer: _in_torch(network, "cuda") for peer, network in peers.items()}
        times = take_turns({key: partial(time_calls, call, images) for key, call in calls.items()}, TURNS)
        for peer in peers:
            yield Row(
                f"{name} on a GPU, batch 1", times["ours"], f"{peer} in eager torch", times[peer], f"5x; {limit} ms"
            )


def _rewritten(network: UNeXtS) -> UNeXtS:
    """With the two rewrites that export gives MFLUnet, which fit this peer's first stage too."""
    network.encoder[0] = stage = BlockedPool(fuse_conv_bn_eval(*network.encoder[0][:2]))
    stage.convolution = InterleavedStem(stage.convolution)
    return network


def _images(folder: Path) -> list[np.ndarray]:
    """Evenly spread over a data set, at 256 x 256."""
    files = [file for file in find_images(folder) if file.suffix == ".jpg"]
    return [fit(mfseg.read(file)[0], 256)[0] for file in files[:: max(1, len(files) // IMAGES)]]


def _masker(model: Path, device: str) -> Callable:
    segment = mfseg.load(model, threads=1, device=device)
    return lambda image: segment(image).mask


class _Peer(nn.Module):
    """With the cheapest normalising, and the threshold, inside the graph, where they run fastest."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        output = self.network((image.float() * (1 / 255)).permute(0, 3, 1, 2))
        return (output["prototypes"] if isinstance(output, dict) else output)[0, 0] > 0


def _on_onnx_runtime(network: nn.Module) -> Callable:
    model = to_onnx(_Peer(network), torch.zeros(1, 256, 256, 3, dtype=torch.uint8), ["mask"])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda image: session.run(None, {"image": image[None]})[0]


def _in_torch(network: nn.Module, device: str) -> Callable:
    peer = _Peer(network).to(device).eval()
    return torch.inference_mode()(lambda image: peer(torch.from_numpy(image[None]).to(device)).cpu().numpy())
