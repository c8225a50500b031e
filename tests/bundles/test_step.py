"""The parts of a training step, and what a GPU needs of them."""

import copy
import math
from functools import partial
from types import SimpleNamespace

import pytest
import torch
from ignite.engine import Events
from monai.engines import SupervisedTrainer
from torch import nn
from torch.nn.utils import parameters_to_vector

from mfseg.networks import DeepSupervision, InstanceLoss, MFANet, MFLUnet, SigmoidDiceCELoss
from mfseg.training import Average, Plateau, Schedule, Step, adamw, prepared
from mfseg.training.cuda_graph import CudaGraphStep
from mfseg.training.step import changing_tensors


def batches(count):
    torch.manual_seed(0)
    return [{"image": torch.randn(4, 3), "label": torch.randn(4, 1)} for _ in range(count)]


def trainer_of(network, data, optimizer=None, **arguments):
    optimizer = optimizer or adamw(network, 0.01, 0.1)
    arguments = {"loss_function": nn.MSELoss(), "decollate": False, "max_epochs": 2, "device": "cpu"} | arguments
    return SupervisedTrainer(train_data_loader=data, network=network, optimizer=optimizer, **arguments)


@pytest.mark.parametrize("together", [1, 2])
def test_the_step_is_monais_own(together):
    ours = nn.Linear(3, 1)
    theirs, average = copy.deepcopy(ours), Average(ours, decay=0, ramp=1)
    # MONAI averages accumulated losses, and we add them.
    trainer_of(
        ours,
        batches(5),
        torch.optim.SGD(ours.parameters(), 0.1 / together),
        iteration_update=Step(average),
        accumulation_steps=together,
    ).run()
    trainer_of(theirs, batches(5), torch.optim.SGD(theirs.parameters(), 0.1), accumulation_steps=together).run()
    torch.testing.assert_close(ours.state_dict(), theirs.state_dict())
    torch.testing.assert_close(average.network.state_dict(), theirs.state_dict())


def test_average_by_hand():
    network = nn.BatchNorm1d(1)
    average = Average(network, decay=0.8, ramp=1 / math.log(2))
    network.running_mean.fill_(10)
    average.update(1)
    assert average.network.running_mean.item() == pytest.approx(6)


def test_schedules_by_hand():
    rates = [Schedule(1, 10, "linear", final=0.1).at(step, 100) for step in (5, 50, 100)]
    assert rates == pytest.approx([0.5 * 0.955, 0.55, 0.1])
    assert Schedule(2, 0, "cosine", final=0).at(100, 300) == pytest.approx(1.5)


def test_a_plateau_halves_the_rate_and_then_stops():
    history, rates = SimpleNamespace(rows=[]), []
    trainer = trainer_of(nn.Linear(3, 1), batches(1), max_epochs=20, train_handlers=[Plateau(1, history, 2, 5)])

    @trainer.on(Events.EPOCH_COMPLETED)
    def score():
        rates.append(trainer.optimizer.param_groups[0]["lr"].item())
        history.rows.append({"val_score": 0.6 if len(rates) == 4 else 0.5})

    trainer.run()
    assert rates == [1, 1, 1, 0.5, 0.5, 0.5, 0.25, 0.25, 0.125]


def faithful(network, work):
    return work


def stuck(network, work):
    loss = work()
    return lambda: loss


def idle(network, work):
    """Everything moves but the weights."""

    def replay():
        weights, loss = parameters_to_vector(network.parameters()).detach(), work()
        for parameter, old in zip(
            network.parameters(), weights.split([one.numel() for one in network.parameters()]), strict=True
        ):
            parameter.data.copy_(old.view_as(parameter))
        return loss

    return replay


def failing(network, work):
    for parameter in network.parameters():
        parameter.grad = torch.full_like(parameter, torch.nan)
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("capture", [faithful, stuck, idle, failing])
def test_a_replay_gives_the_plain_result_or_gives_way(capture, caplog):
    start, results = nn.Sequential(nn.BatchNorm1d(3), nn.Linear(3, 1)), []
    for replayed in (False, True):
        network = copy.deepcopy(start)
        trainer = trainer_of(network, [], adamw(network, 1e-4, 0))
        learn = partial(Step(Average(network, 0, 1)).learn, trainer)
        step = (
            CudaGraphStep(learn, partial(changing_tensors, trainer), partial(capture, network)) if replayed else learn
        )
        results.append(([step(**batch) for batch in batches(8)], network.state_dict()))
    torch.testing.assert_close(*results, rtol=0, atol=0)
    assert step.failed == (capture is not faithful) == ("without a CUDA graph" in caplog.text)


PAIRS = [(MFLUnet, DeepSupervision([SigmoidDiceCELoss()])), (MFANet, InstanceLoss(most_lesions=3))]


@pytest.mark.parametrize(("kind", "loss"), PAIRS)
def test_a_step_needs_no_values_from_the_device(kind, loss):
    """On the meta device tensors have no contents, so anything that would break a CUDA graph by waiting raises."""
    network = kind().to("meta")
    loss(network(torch.empty(2, 3, 64, 64, device="meta")), torch.empty(2, 2, 64, 64, device="meta")).backward()
    assert all(parameter.grad.shape == parameter.shape for parameter in network.parameters())


CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize(("kind", "loss"), PAIRS)
def test_mixed_precision_learns(kind, loss, device, caplog):
    torch.manual_seed(0)
    label = torch.zeros(2, 2, 64, 64, device=device)
    label[..., 8:40, 16:56] = 1
    network, losses = prepared(kind(), device), []
    step = Step(Average(network, 0, 1), clip_norm=10, precision="bfloat16")
    data = [{"image": label[:, :1] + torch.rand(2, 3, 64, 64, device=device), "label": label}] * 10
    trainer = trainer_of(
        network, data, adamw(network, 0.002, 0), device=device, loss_function=loss, iteration_update=step
    )
    trainer.add_event_handler(Events.ITERATION_COMPLETED, lambda: losses.append(trainer.state.output["loss"].item()))
    trainer.run()
    assert losses[-1] < 0.9 * losses[0] and "without a CUDA graph" not in caplog.text
