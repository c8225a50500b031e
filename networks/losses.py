"""Losses for networks that give one map of logits per class."""

import math
from collections.abc import Sequence

import torch
from monai.losses import DiceCELoss
from torch import Tensor, nn
from torch.nn import functional as F

HALF_ALARM_AREA = 0.03  # the share of an image at which a false alarm costs half of its most
SURE_BACKGROUND = -30.0  # a logit


class SigmoidDiceCELoss(DiceCELoss):
    """MONAI's Dice plus cross-entropy with each class as a yes-or-no question; the target has the logits' shape.

    Args:
        dice_on_empty: whether Dice also counts where a class is absent. There it is near 1 whatever the prediction,
            and its gradient is erratic, so by default it does not.
        alarm_weight: the most that a class costs, on top of cross-entropy, where it is absent. The cost rises steeply
            with the predicted area at first, since cross-entropy, a mean over the image, hardly sees a small blot.
    """

    def __init__(self, dice_on_empty: bool = False, alarm_weight: float = 0) -> None:
        super().__init__(sigmoid=True, smooth_nr=1.0, smooth_dr=1.0)
        self.dice.reduction = "none"
        self.dice_on_empty, self.alarm_weight = dice_on_empty, alarm_weight

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        dice, area = self.dice(input, target), input.sigmoid().mean(dim=(2, 3), keepdim=True)
        alarm = self.alarm_weight * area / (area + HALF_ALARM_AREA)
        present = target.amax(dim=(2, 3), keepdim=True) > 0
        return torch.where(present, dice, dice + alarm if self.dice_on_empty else alarm).mean() + self.bce(
            input, target
        )


class DeepSupervision(nn.Module):
    """The weighted sum of a loss over a network's outputs, finest first. A single output works too.

    The label is a B x 1 x H x W class map, with -1 where it is ignored. `losses` get one target map per class, and
    are added up.

    Args:
        enlarge: resize each output to the label, as the paper does. By default the label is shrunk to the output
            instead, each cell's target being the share of it that the class covers, which is far less work.
    """

    def __init__(
        self, losses: Sequence[nn.Module], weights: Sequence[float] = (1.0, 0.5, 0.3, 0.2), enlarge: bool = False
    ) -> None:
        super().__init__()
        self.losses = nn.ModuleList(losses)
        self.weights = weights
        self.enlarge = enlarge

    def forward(self, outputs: Tensor | Sequence[Tensor], label: Tensor) -> Tensor:
        outputs = [outputs] if isinstance(outputs, Tensor) else outputs
        classes = torch.arange(1, outputs[0].shape[1] + 1, device=label.device)
        # One map for each class, and last the ignored pixels.
        shares = (label[:, :1] == torch.cat([classes, -classes[:1]])[:, None, None]).float()
        terms = []
        for weight, output in zip(self.weights, outputs, strict=False):
            logits = output.float()
            if logits.shape[2:] != shares.shape[2:]:
                if self.enlarge:
                    logits = F.interpolate(logits, shares.shape[2:], mode="bilinear")
                else:
                    shares = F.avg_pool2d(shares, math.ceil(shares.shape[2] / logits.shape[2]), ceil_mode=True)
            logits, target = without_ignored(logits, shares[:, :-1], shares[:, -1:])
            terms += [weight * loss(logits, target) for loss in self.losses]
        return torch.stack(terms).sum()


def without_ignored(logits: Tensor, target: Tensor, ignored: Tensor) -> tuple[Tensor, Tensor]:
    """Cells that are mostly `ignored` become sure background in both maps, so that no loss or gradient comes of them.

    In the others, the target becomes a share of what is not ignored.
    """
    is_ignored = ignored > 0.5
    return logits.masked_fill(is_ignored, SURE_BACKGROUND), (target / (1 - ignored)).masked_fill(is_ignored, 0)


class AreaNormalisedLoss(nn.Module):
    """Mean cross-entropy inside the box round each target, so that a small lesion weighs as much as a large one.

    Takes logits and a target of the same shape, B x C x H x W. The box is that of all of a channel's foreground, and
    the whole map for an empty one. Nothing outside the box is taught: unless masks are cut to boxes afterwards, add
    this loss to one that sees the whole image, such as `DiceCELoss`.

    Args:
        margin: how far to grow the box on every side, as a share of its length.
    """

    def __init__(self, margin: float = 0.0) -> None:
        super().__init__()
        self.margin = margin

    def forward(self, input: Tensor, target: Tensor) -> Tensor:
        if input.shape != target.shape:
            raise ValueError(f"logits are {tuple(input.shape)} but the target is {tuple(target.shape)}")
        present = (target > 0).flatten(0, 1)
        (left, right), (top, bottom) = extent(present.any(dim=1)), extent(present.any(dim=2))
        boxes = torch.stack([left, top, right, bottom], dim=1).to(input.dtype)
        return boxed_cross_entropy(input.flatten(0, 1), target.flatten(0, 1).to(input.dtype), boxes, self.margin).mean()


def boxed_cross_entropy(logits: Tensor, targets: Tensor, boxes: Tensor, margin: float = 0.0) -> Tensor:
    """For N x h x w maps, the mean inside each of N boxes (left, top, right, bottom, in cells).

    A cell on a box's edge counts by the share of it that is inside.
    """
    growth = margin * (boxes[:, 2:] - boxes[:, :2])
    starts, ends = boxes[:, :2] - growth, boxes[:, 2:] + growth
    columns, rows = (_coverage(starts[:, axis], ends[:, axis], logits.shape[2 - axis]) for axis in (0, 1))
    errors = F.binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return ((errors * columns[:, None]).sum(dim=2) * rows).sum(dim=1) / (rows.sum(1) * columns.sum(1)).clamp(min=1e-6)


def _coverage(start: Tensor, end: Tensor, cells: int) -> Tensor:
    edges = torch.arange(cells, device=start.device)
    return (torch.minimum(end[:, None], edges + 1) - torch.maximum(start[:, None], edges)).clamp(min=0)


def extent(present: Tensor) -> tuple[Tensor, Tensor]:
    """Along the last dimension, the first set place and one past the last; all of it if none is set."""
    marks = present.byte()
    return marks.argmax(dim=-1), present.shape[-1] - marks.flip(-1).argmax(dim=-1)
