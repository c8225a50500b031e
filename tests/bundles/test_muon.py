import copy

import pytest
import torch
from torch import nn

from mfseg.training import Muon


def step(network, optimiser, gradients):
    for parameter, gradient in zip(network.parameters(), gradients, strict=True):
        parameter.grad = gradient.reshape(parameter.shape).clone()
    optimiser.step()


def test_stacked_kernels_move_as_torchs_own_muon_moves_each_matrix():
    torch.manual_seed(0)
    kernels = [(3, 16, 3, 1), (24, 24, 5, 24), (40, 6, 1, 1), (6, 40, 1, 1), (48, 48, 3, 1)]
    ours = nn.Sequential(*(nn.Conv2d(a, b, side, groups=groups, bias=False) for a, b, side, groups in kernels))
    ours.to(memory_format=torch.channels_last)
    theirs = nn.ParameterList(one.detach().flatten(1).clone() for one in ours.parameters())
    start = [one.detach().clone() for one in theirs]
    optimisers = (
        Muon(ours, 0.01, 0.5, momentum=0.9),
        torch.optim.Muon(theirs, 0.01, 0.5, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
    )
    for _ in range(4):
        gradients = [torch.randn_like(one) for one in start]
        step(ours, optimisers[0], gradients)
        step(theirs, optimisers[1], gradients)
    for got, expected, before in zip(ours.parameters(), theirs, start, strict=True):
        # Torch's works in bfloat16.
        assert (got.flatten(1) - expected).norm() < 0.05 * (expected - before).norm()


def test_a_bias_moves_against_its_gradient_by_a_fixed_length_and_does_not_decay():
    layer = nn.ParameterList([torch.ones(4)])
    step(layer, Muon(layer, 0.5, 1.0), [torch.tensor([300.0, -400, 0, 0])])
    # A root mean square of 0.2 over four is a length of 0.4.
    assert layer[0].tolist() == pytest.approx([1 - 0.5 * 0.4 * 0.6, 1 + 0.5 * 0.4 * 0.8, 1, 1])


def test_weights_without_a_gradient_stay_and_a_zero_gradient_is_harmless():
    network = nn.Sequential(nn.Linear(5, 5), nn.Linear(5, 5))
    before = copy.deepcopy(network.state_dict())
    (0 * network[0](torch.ones(5))).sum().backward()
    Muon(network, 0.1, 0).step()
    torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)
