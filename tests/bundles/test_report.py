import monai.bundle
import numpy as np
import torch

import mfseg
from mfseg.cli import main
from mfseg.evaluating.report.attention import Attention
from mfseg.geometry import fit
from mfseg.networks.mfanet_blocks import CBAM
from mfseg.storage.models import ONNX_FILE
from mfseg.training import TrainedModel
from mfseg.transforms import normalise


def test_attention_is_what_torch_computes(trained, network, data):
    attention = Attention.of(trained / ONNX_FILE)
    assert (attention is not None) == (network == "mfanet")
    model, picture, gates = TrainedModel(trained), mfseg.read(data / "images/000.png")[0], []
    module = model.fill(model.build()).eval()
    for block in filter(lambda block: isinstance(block, CBAM), module.modules()):
        block.places.register_forward_hook(lambda _, __, logits: gates.append(logits.sigmoid()[0, 0].detach()))
        pixels = torch.from_numpy(fit(picture, model.record.size)[0])[None].float()
        module(normalise(pixels, model.record.normalisation, white=255).permute(0, 3, 1, 2))
        np.testing.assert_allclose(attention(picture), gates[0], atol=1e-4)


def test_the_bundle_writes_the_same_files_and_sections(trained, network, data, tmp_path):
    assert main(["evaluate", str(data), "--model", str(trained), "--out", str(tmp_path / "ours")]) == 0
    folders = {"dataset_dir": str(data), "output_dir": str(tmp_path / "bundle")}
    monai.bundle.run("evaluating", config_file=str(trained / "configs/evaluate.yaml"), **folders)
    for out in (tmp_path / "ours", tmp_path / "bundle"):
        assert {file.name for file in out.glob("[!.]*")} == {"cases.csv", "cases.json", "report.html", "summary.json"}
        page = (out / "report.html").read_text()
        assert "Training loss" in page and ("<h2>Attention" in page) == (network == "mfanet")
