import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from mfseg.networks import DeepSupervision, InstanceLoss, MFANet, MFLUnet, SigmoidDiceCELoss
from mfseg.networks.depthwise import Depthwise
from mfseg.networks.mfanet_blocks import Fuse, GSConv
from mfseg.networks.mfanet_prediction import FoldedPrototypes
from peers.unext import UNeXtS

ROWS = [
    (MFLUnet, {}, 38_757),
    (MFLUnet, {"variant": "paper"}, 38_757),
    (MFLUnet, {"variant": "deep"}, 231_444),
    (MFLUnet, {"block": "single"}, 40_517),
    (MFLUnet, {"block": "undilated"}, 44_389),
    (MFLUnet, {"reduction": 1}, 85_060),
    (MFLUnet, {"reduction": 2}, 60_552),
    (MFLUnet, {"reduction": 4}, 46_022),
    (MFLUnet, {"fusion": "single"}, 33_821),
    (MFLUnet, {"block": "plain", "fusion": "none"}, 104_316),
    (MFLUnet, {"fusion": "none"}, 31_420),
    (MFLUnet, {"block": "plain"}, 111_653),
    (MFANet, {}, 2_827_613),
    (MFANet, {"weighted_fusion": False}, 2_827_605),
    (MFANet, {"weighted_fusion": False, "slim_neck": False}, 3_267_989),
    (MFANet, {"weighted_fusion": False, "slim_neck": False, "attention": False}, 3_263_795),
    (MFANet, {"same_level_skip": True}, 2_843_998),
]


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def count(network):
    return sum(parameter.numel() for parameter in network.parameters())


@pytest.mark.parametrize(("kind", "arguments", "parameters"), [*ROWS, (UNeXtS, {}, 253_561)])
def test_parameter_counts(kind, arguments, parameters):
    assert count(kind(**arguments)) == parameters


def test_the_image_gets_through_an_untrained_fast_block():
    network, features = MFLUnet(), torch.randn(4, 32, 16, 16)
    assert network.encoder[4][0](features).std(dim=(0, 2, 3)).mean() > 0.3
    assert MFLUnet(variant="paper").encoder[4][0](features).std(dim=(0, 2, 3)).mean() < 0.1


@pytest.mark.parametrize(("kind", "arguments"), [row[:2] for row in ROWS])
def test_every_parameter_gets_a_gradient(kind, arguments):
    network = kind(classes=2, **arguments)
    label = torch.zeros(3, 2, 128, 160)
    # Lesions of three sizes, as an untrained detector gives each level the ones that suit its stride.
    for index, (rows, columns) in enumerate([(24, 24), (100, 120), (128, 160)]):
        label[index, :, :rows, :columns] = torch.tensor([1 + index % 2, 1])[:, None, None]
    outputs = network(torch.rand(3, 3, 128, 160))
    if kind is MFANet:
        loss = InstanceLoss()(outputs, label) + sum(
            outputs[name].square().mean() for name in ("distances", "coefficients")
        )
    else:
        loss = DeepSupervision([SigmoidDiceCELoss()])(outputs, label)
    loss.backward()
    assert [name for name, one in network.named_parameters() if one.grad is None or not one.grad.any()] == []


@pytest.mark.parametrize(("variant", "stride"), [("fast", 4), ("paper", 2), ("deep", 4)])
def test_mflunet_gives_one_tensor_when_predicting(variant, stride):
    assert MFLUnet(3, variant).eval()(torch.rand(2, 3, 48, 80)).shape == (2, 3, 48 // stride, 80 // stride)


def test_mfanet_boxes_are_shares_of_an_oblong_input():
    network = MFANet(classes=3).eval()
    for head in network.box_heads:
        nn.init.zeros_(head[-1].weight)
    outputs = network(torch.rand(1, 3, 64, 96))
    assert {name: tuple(one.shape[1:]) for name, one in outputs.items()} == {
        "scores": (3, 126),
        "boxes": (4, 126),
        "coefficients": (32, 126),
        "prototypes": (32, 16, 24),
    }
    # Even odds over 16 bins are 7.5 strides, here of 8 pixels, from the second anchor at x = 12, y = 4.
    assert outputs["boxes"][0, :, 1].tolist() == pytest.approx([-48 / 96, -56 / 64, 72 / 96, 64 / 64])


@pytest.mark.parametrize(("kind", "fits"), [(MFLUnet, "64 x 80"), (MFANet, "64 x 96")])
def test_a_bad_size_is_told_one_that_works(kind, fits):
    with pytest.raises(ValueError, match=f"{fits} would work"):
        kind()(torch.rand(1, 3, 51, 80))


def test_the_deep_variant_takes_no_ablation_and_learns_from_one_tiny_image():
    with pytest.raises(ValueError, match="set variant too"):
        MFLUnet(variant="deep", fusion="none")
    outputs = MFLUnet(variant="deep")(torch.rand(1, 3, 48, 16))
    assert [tuple(one.shape[2:]) for one in outputs] == [(12, 4), (6, 2), (3, 1), (2, 1)]
    assert DeepSupervision([SigmoidDiceCELoss()])(outputs, torch.ones(1, 1, 48, 16)).isfinite()


def test_a_misspelt_variant_is_refused():
    with pytest.raises(ValueError, match="papr"):
        MFLUnet(variant="papr")


def test_stem_copy_is_as_if_thinned_and_then_resized():
    fusion = MFLUnet().skips
    stages = [torch.randn(1, width, side, side) for width, side in ((16, 32), (16, 16), (24, 8), (32, 4), (48, 4))]
    thin = [extract(stage) for extract, stage in zip(fusion.extract, stages, strict=True)]
    for index, skip in enumerate(fusion(stages)):
        resized = [F.interpolate(one, skip.shape[2:], mode="bilinear") for one in thin[index : index + 3]]
        torch.testing.assert_close(skip, fusion.fuse[index](torch.cat(resized, dim=1)))


@given(
    st.sampled_from([(1, 5), (5, 1), (1, 7), (7, 1), (1, 19), (3, 3), (5, 5), (7, 7)]),
    st.integers(1, 3),
    st.tuples(st.integers(1, 24), st.integers(1, 24)),
    st.booleans(),
)
def test_depthwise_gradients_equal_torchs_own(kernel, dilation, sides, bias):
    layer = Depthwise(8, kernel, dilation, bias)
    x = torch.randn(2, 8, *sides).contiguous(memory_format=torch.channels_last).requires_grad_()
    weights = torch.randn(2, 8, *sides)
    results = []
    for y in (layer(x), nn.Conv2d.forward(layer, x)):
        results.append([y, *torch.autograd.grad((y * weights).sum(), [x, *layer.parameters()])])
    torch.testing.assert_close(*results, atol=1e-3, rtol=1e-4)


def test_gsconv_puts_even_channels_before_odd():
    assert GSConv(3, 6, 1).shuffle(torch.arange(6.0).view(1, 6, 1, 1)).flatten().tolist() == [0, 2, 4, 1, 3, 5]


def test_fusion_weights_are_shares_and_never_negative():
    fuse = Fuse((1, 1, 1), weighted=True)
    fuse.weights.data = torch.tensor([3.0, 1.0, -2.0])
    assert fuse([torch.ones(1, 1, 1, 1)] * 3).flatten().tolist() == pytest.approx([0.75, 0.25, 0], abs=1e-4)


@pytest.mark.parametrize("arguments", [row[1] for row in ROWS if row[0] is MFLUnet])
@torch.no_grad()
def test_mflunet_for_prediction_is_exact(arguments):
    network, image = MFLUnet(2, **arguments), torch.randn(2, 3, 48, 80)
    for _ in range(20):
        network(image)
    torch.testing.assert_close(network.for_prediction(0.5, 0)(image), network.eval()(image), atol=1e-4, rtol=1e-4)


def lively_mfanet():
    """With measured norm statistics: under the initial ones the signal dies out, and every output is its bias."""
    network = MFANet()
    for norm in network.modules():
        if isinstance(norm, nn.BatchNorm2d):
            norm.momentum = 1.0
    for fuse in network.neck.fuse:
        nn.init.uniform_(fuse.weights, 0.5, 2)
    with torch.no_grad():
        network(torch.rand(4, 3, 160, 224))
    return network.eval().requires_grad_(False)


def test_merged_prototype_head_is_exact_up_to_the_edges():
    head, level = lively_mfanet().prototype_head, torch.randn(1, 64, 5, 7)
    head[1].bias.normal_()
    for merged in (head, FoldedPrototypes(head)):
        torch.testing.assert_close(merged(level), nn.Sequential.forward(head, level), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize(("passing", "fallback"), [(0, 1), (0, 0), (1, 1), (2, 0), (20, 1)])
def test_sparse_mfanet_is_exact_wherever_it_is_read(passing, fallback):
    network, image = lively_mfanet(), torch.rand(1, 3, 160, 224)
    for box_head, class_head in zip(network.box_heads, network.class_heads, strict=True):
        box_head[-1].bias.copy_(-torch.arange(16.0).repeat(4))
        class_head[-1].bias.zero_()
    dense = network(image)
    threshold = float(torch.cat([torch.ones(1), dense["scores"].flatten()]).topk(passing + 2).values[-2:].mean())
    sparse = network.for_prediction(threshold, 0.15, fallback)(image)
    kept = dense["scores"][0, 0] > threshold
    assert kept.sum() == passing
    kept[dense["scores"].argmax()] |= fallback == 0
    torch.testing.assert_close(sparse["scores"], dense["scores"], atol=1e-4, rtol=0)
    for name in ("boxes", "coefficients"):
        torch.testing.assert_close(sparse[name][..., kept], dense[name][..., kept], atol=1e-3, rtol=0)
    for left, top, right, bottom in (dense["boxes"][0, :, kept].T * torch.tensor([56, 40, 56, 40])).tolist():
        rows, columns = (
            slice(max(0, int(start - 0.15 * (end - start) - 1.5)), int(end + 0.15 * (end - start) + 2.5))
            for start, end in ((top, bottom), (left, right))
        )
        parts = (outputs["prototypes"][..., rows, columns] for outputs in (sparse, dense))
        torch.testing.assert_close(*parts, atol=1e-3, rtol=1e-3)
    if passing < 2:
        assert (sparse["prototypes"] == 0).float().mean() > 0.5
