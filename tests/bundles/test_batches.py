import pytest
import torch

from mfseg.outlines import Outlines
from mfseg.training import CachedCases, ShuffledBatches
from mfseg.transforms import RandColourd, RandWarpd


def batch_with(transform, epochs_left):
    """From mid-grey images that are all lesion, in a training whose last two epochs are gentle."""
    image, label = torch.full((3, 40, 40), 128, dtype=torch.uint8), torch.ones(1, 40, 40)
    cases = CachedCases([{"image": image, "label": label, "truth": Outlines((40, 40))}] * 4, dict, keep=())
    batches = ShuffledBatches(cases, 4, [transform], seed=0, gentle_epochs=2)
    batches.epochs_left = epochs_left
    return next(iter(batches))


@pytest.mark.parametrize(("epochs_left", "strength"), [(2, 1), (1, 0.4), (0, 0.4)])
def test_the_last_epochs_are_gentle(epochs_left, strength):
    full, found = (batch_with(RandColourd(brightness=0.3), left)["image"] - 128 / 255 for left in (9, epochs_left))
    assert full.abs().max() > 0.05
    torch.testing.assert_close(found, strength * full)
    shown = batch_with(RandWarpd(40, zoom=(0.5, 0.5)), epochs_left)["label"].mean()
    assert shown == pytest.approx(0.25**strength, abs=0.02)
