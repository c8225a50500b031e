"""MFA-Net's loss. Every shape is fixed by the batch and the number of lesion slots, so a GPU can replay it."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from mfseg.networks.anchors import BINS, anchor_grid, boxes_from, complete_iou, expected_reach
from mfseg.networks.losses import SURE_BACKGROUND, boxed_cross_entropy, extent, without_ignored

POSITIVES_PER_LESION = 10
THINNEST_LESION = 2  # pixels; one no thicker than this is a sliver left by cropping


class Assignment(NamedTuple):
    """For each anchor (B x A): whether it answers for a lesion, that lesion's slot, and the score it should give."""

    positive: Tensor
    slot: Tensor
    quality: Tensor


def lesion_boxes(label: Tensor, slots: int) -> tuple[Tensor, Tensor]:
    """Tight boxes (B x 4 x slots) and classes from 0 (B x slots) of the lesions numbered 1 to `slots`.

    A slot with no lesion, or with a sliver, gets a box of zeros.
    """
    batch, _, height, width = label.shape
    numbers = label[:, 1].long()
    # Per lesion, its class in each row (or column) that it reaches, else 0.
    rows, columns = (
        label.new_zeros(shape).scatter_(axis, numbers, label[:, 0])
        for axis, shape in ((2, (batch, height, slots + 1)), (1, (batch, slots + 1, width)))
    )
    rows, columns = rows.mT[:, 1:], columns[:, 1:]
    (left, right), (top, bottom) = extent(columns > 0), extent(rows > 0)
    classes = rows.amax(dim=2).long()
    kept = (classes > 0) & (torch.minimum(right - left, bottom - top) > THINNEST_LESION)
    return (torch.stack([left, top, right, bottom], dim=1) * kept[:, None]).float(), (classes - 1).clamp(min=0)


@torch.no_grad()
def assign(scores: Tensor, boxes: Tensor, centres: Tensor, true_boxes: Tensor, true_classes: Tensor) -> Assignment:
    """Task-aligned assignment (Feng et al., 2021): a lesion takes the anchors inside it that predict it best."""
    truth, points = true_boxes[..., None], centres[:, None]
    inside = ((points > truth[:, :2]) & (points < truth[:, 2:])).all(dim=1)
    overlap = complete_iou(boxes[:, :, None], truth).clamp(min=0) * inside
    alignment = torch.take_along_dim(scores, true_classes[..., None], dim=1).sqrt() * overlap**6
    best = alignment.masked_fill(~inside, -1).topk(min(POSITIVES_PER_LESION, inside.shape[2]), dim=2).indices
    claimed = torch.zeros_like(inside).scatter_(2, best, True) & inside
    slot = overlap.masked_fill(~claimed, -1).argmax(dim=1, keepdim=True)
    won = torch.zeros_like(claimed).scatter_(1, slot, True) & claimed
    alignment, overlap = alignment * won, overlap * won
    peak = alignment.amax(dim=2, keepdim=True).clamp(min=torch.finfo(alignment.dtype).tiny)
    quality = alignment / peak * overlap.amax(dim=2, keepdim=True)
    return Assignment(won.any(dim=1), slot[:, 0], quality.amax(dim=1))


def distribution_focal_loss(logits: Tensor, distances: Tensor) -> Tensor:
    """Cross-entropy against the two bins round each true distance: B x 64 x A and B x 4 x A (in strides) to B x A."""
    bins = torch.arange(BINS, device=logits.device)[:, None]
    shares = (1 - (distances.clamp(0, BINS - 1.01)[:, :, None] - bins).abs()).clamp(min=0)
    return -(logits.unflatten(1, (4, BINS)).log_softmax(dim=2) * shares).sum(dim=2).mean(dim=1)


class InstanceLoss(nn.Module):
    """Class, box, distribution focal and area-normalised mask terms, times the batch size.

    Takes `MFANet`'s training outputs and a B x 2 x H x W label: the class map, with -1 where it is ignored, then each
    lesion's number from 1.

    Args:
        gains: the weight of each term, by the names that `terms` gives.
        mask_margin: masks are taught this far past the true box, as a share of its sides, so that they end of their
            own accord where a predicted box is too tight.
        most_lesions: the highest number that a label can hold. Given this, a GPU need not stop to count them.
    """

    def __init__(
        self, gains: Mapping[str, float] | None = None, mask_margin: float = 0.0, most_lesions: int | None = None
    ) -> None:
        super().__init__()
        self.gains = {"class": 0.5, "box": 7.5, "distribution": 1.5, "mask": 7.5, **(gains or {})}
        self.mask_margin = mask_margin
        self.most_lesions = most_lesions

    def forward(self, outputs: Mapping[str, Tensor], label: Tensor) -> Tensor:
        slots = int(label[:, 1].max()) if label.is_cpu or self.most_lesions is None else self.most_lesions
        terms = self.terms({name: output.float() for name, output in outputs.items()}, label, max(slots, 1))
        return torch.stack([gain * terms[name] for name, gain in self.gains.items()]).sum() * len(label)

    def terms(self, outputs: Mapping[str, Tensor], label: Tensor, slots: int) -> dict[str, Tensor]:
        class_logits = outputs["class_logits"]
        centres, strides = anchor_grid(label.shape[2], label.shape[3], label.device)
        true_boxes, true_classes = lesion_boxes(label, slots)
        boxes = boxes_from(expected_reach(outputs["distances"].detach()), centres, strides)
        positive, slot, quality = assign(class_logits.sigmoid(), boxes, centres, true_boxes, true_classes)
        total = quality.sum().clamp(min=1)
        wanted = torch.zeros_like(class_logits).scatter_(1, true_classes.gather(1, slot)[:, None], quality[:, None])
        columns, rows = centres.long()
        is_ignored = (label[:, 0, rows, columns] < 0) & ~positive
        class_logits = class_logits.masked_fill(is_ignored[:, None], SURE_BACKGROUND)

        # The other terms concern positives alone: gather them, padded with anchors that weigh nothing.
        counted, anchors = positive.float().topk(min(POSITIVES_PER_LESION * slots, len(strides)), dim=1)
        slot, quality = slot.gather(1, anchors), quality.gather(1, anchors)
        truth, distances = _pick(true_boxes, slot), _pick(outputs["distances"], anchors)
        centres, strides = centres[:, anchors].transpose(0, 1), strides[anchors][:, None]
        boxes = boxes_from(expected_reach(distances), centres, strides)
        reach = torch.cat([centres - truth[:, :2], truth[:, 2:] - centres], dim=1) / strides
        masks = self._mask_errors(
            _pick(outputs["coefficients"], anchors), outputs["prototypes"], label, slot, truth, slots
        )
        return {
            "class": F.binary_cross_entropy_with_logits(class_logits, wanted, reduction="sum") / total,
            "box": (quality * (1 - complete_iou(boxes, truth))).sum() / total,
            "distribution": (quality * distribution_focal_loss(distances, reach)).sum() / total,
            "mask": (counted * masks).sum() / counted.sum().clamp(min=1),
        }

    def _mask_errors(
        self, coefficients: Tensor, prototypes: Tensor, label: Tensor, slot: Tensor, truth: Tensor, slots: int
    ) -> Tensor:
        batch, _, height, width = prototypes.shape
        stride = label.shape[2] // height
        # The share of each cell that each lesion covers.
        numbers = F.pixel_unshuffle(label[:, 1:], stride).long()
        shares = prototypes.new_zeros(batch, slots + 1, height, width)
        shares.scatter_add_(1, numbers, prototypes.new_full((), stride**-2).expand(numbers.shape))
        targets = shares[torch.arange(batch, device=slot.device)[:, None], slot + 1]
        logits = (coefficients.mT @ prototypes.flatten(2)).view_as(targets)
        ignored = F.avg_pool2d((label[:, :1] < 0).float(), stride)
        logits, targets = (maps.flatten(0, 1) for maps in without_ignored(logits, targets, ignored))
        return boxed_cross_entropy(logits, targets, truth.mT.flatten(0, 1) / stride, self.mask_margin).view_as(slot)


def _pick(values: Tensor, places: Tensor) -> Tensor:
    """B x C x N at B x P places along the last dimension."""
    return values.gather(2, places[:, None].expand(-1, values.shape[1], -1))
