import math

import pytest
import torch
from monai.losses import DiceCELoss
from monai.networks.nets import UNet

from mfseg.networks import AreaNormalisedLoss, DeepSupervision, InstanceLoss, SigmoidDiceCELoss
from mfseg.networks.anchors import anchor_grid, complete_iou
from mfseg.networks.instance_loss import assign, distribution_focal_loss, lesion_boxes

LN2 = math.log(2)


def boxes(*rows):
    """1 x 4 x N."""
    return torch.tensor(rows, dtype=torch.float32).T[None]


def label_of(*lesions, size=64):
    """Each lesion is (left, top, right, bottom, class)."""
    label = torch.zeros(1, 2, size, size)
    for number, (left, top, right, bottom, kind) in enumerate(lesions, start=1):
        label[0, :, top:bottom, left:right] = torch.tensor([kind, number])[:, None, None]
    return label


def test_dice_ce_by_hand_and_against_monai():
    target = torch.tensor([[[[1.0, 0], [0, 0]]]])
    assert SigmoidDiceCELoss()(torch.zeros(1, 1, 2, 2), target) == pytest.approx(LN2 + 1 - (1 + 1) / (2 + 1 + 1))
    logits = torch.randn(1, 1, 2, 2)
    assert SigmoidDiceCELoss()(logits, target) == pytest.approx(
        DiceCELoss(sigmoid=True, smooth_nr=1, smooth_dr=1)(logits, target)
    )


def test_a_false_alarm_costs_only_where_the_class_is_absent():
    logits, target = torch.logit(torch.full((2, 1, 10, 10), 0.03)), torch.zeros(2, 1, 10, 10)
    target[0, 0, 0, 0] = 1
    extra = SigmoidDiceCELoss(alarm_weight=0.2)(logits, target) - SigmoidDiceCELoss()(logits, target)
    assert extra == pytest.approx(0.2 / 2 / 2, abs=1e-6)


@pytest.mark.parametrize(("dice_on_empty", "expected"), [(False, LN2), (True, LN2 + 1 - 1 / 3)])
def test_an_empty_image(dice_on_empty, expected):
    assert SigmoidDiceCELoss(dice_on_empty)(torch.zeros(1, 1, 2, 2), torch.zeros(1, 1, 2, 2)) == pytest.approx(expected)


@pytest.mark.parametrize(("enlarge", "expected"), [(False, 1 / 8 + 0.5 * 1 / 32), (True, 1.5 * 1 / 8)])
def test_deep_supervision_weighs_each_level(enlarge, expected):
    label = torch.zeros(1, 1, 4, 4)
    label[..., :2, :2] = 2
    outputs = [torch.zeros(1, 2, 2, 2), torch.zeros(1, 2, 1, 1)]
    assert DeepSupervision([torch.nn.MSELoss()], enlarge=enlarge)(outputs, label) == pytest.approx(expected)


def test_area_normalised_loss_weighs_small_and_large_alike():
    pulls = []
    for side in (4, 40):
        target, logits = torch.zeros(1, 1, 48, 80), torch.full((1, 1, 48, 80), -1.0, requires_grad=True)
        target[..., 3 : 3 + side, 20 : 20 + side] = 1
        loss = AreaNormalisedLoss()(logits, target)
        loss.backward()
        assert loss.item() == pytest.approx(math.log(1 + math.e))
        assert torch.equal(logits.grad != 0, target > 0)
        pulls.append(logits.grad.sum().item())
    assert pulls[0] == pytest.approx(pulls[1])


def test_area_normalised_loss_with_a_margin_and_on_an_empty_image():
    target, logits = torch.zeros(1, 1, 8, 8), torch.ones(1, 1, 8, 8)
    wrong, right = math.log(1 + math.e), math.log(1 + 1 / math.e)
    assert AreaNormalisedLoss()(logits, target) == pytest.approx(wrong)
    target[..., 3:5, 3:5] = 1
    assert AreaNormalisedLoss(margin=0.5)(logits, target) == pytest.approx((4 * right + 12 * wrong) / 16)


def test_area_normalised_loss_trains_a_monai_network_beside_dice_ce():
    torch.manual_seed(0)
    network, label = UNet(2, 1, 1, (4, 8), (2,)), label_of((4, 4, 12, 10, 1), size=16)[:, :1]
    loss = DeepSupervision([DiceCELoss(sigmoid=True), AreaNormalisedLoss()])
    optimizer = torch.optim.Adam(network.parameters(), 0.05)
    for _ in range(60):
        optimizer.zero_grad()
        loss(network(label), label).backward()
        optimizer.step()
    assert torch.equal(network(label) > 0, label > 0)


def test_complete_iou_by_hand():
    unlike = 4 / math.pi**2 * (math.atan(2) - math.atan(1)) ** 2
    expected = [1, 1 / 7 - 2 / 18, 0.5 - 1 / 20 - unlike**2 / (0.5 + unlike), 0 - 16 / 40]
    others = boxes([0, 0, 2, 2], [1, 1, 3, 3], [0, 0, 4, 2], [4, 0, 6, 2])
    assert complete_iou(boxes([0, 0, 2, 2]), others)[0].tolist() == pytest.approx(expected, abs=1e-5)


def test_distribution_focal_loss_by_hand():
    odds = torch.full((16,), 0.25 / 14)
    odds[2], odds[3] = 0.5, 0.25
    loss = distribution_focal_loss(odds.log().repeat(4).view(1, 64, 1), torch.tensor([2.25, 2, 3, 99]).view(1, 4, 1))
    assert loss.item() == pytest.approx((0.75 * LN2 + 0.25 * 2 * LN2 + LN2 + 2 * LN2 + math.log(56)) / 4)


def test_lesion_boxes_keep_touching_lesions_apart_and_drop_slivers():
    found, classes = lesion_boxes(label_of((2, 4, 10, 20, 1), (10, 4, 30, 12, 3), (40, 40, 42, 60, 1)), slots=4)
    assert found[0].T.tolist() == [[2, 4, 10, 20], [10, 4, 30, 12], [0, 0, 0, 0], [0, 0, 0, 0]]
    assert classes[0, :2].tolist() == [0, 2]


def test_assignment_by_hand():
    truth = boxes([0, 0, 10, 10], [4, 4, 12, 12])
    centres = torch.tensor([[2.0, 3, 6, 10, 20], [2, 3, 6, 2, 20]])
    predicted = boxes([0, 0, 10, 10], [1, 1, 9, 9], [4, 4, 12, 12], [0, 0, 10, 10], [0, 0, 10, 10])
    scores = torch.tensor([[[0.25, 1, 0.5, 1, 1]]])
    positive, slot, quality = assign(scores, predicted, centres, truth, torch.zeros(1, 2, dtype=torch.long))
    # The third anchor is in both and fits the second better; the fourth is on an edge and the fifth outside.
    assert positive[0].tolist() == [True, True, True, False, False]
    assert slot[0, :3].tolist() == [0, 0, 1]
    assert quality[0].tolist() == pytest.approx([1, 0.64**6 / 0.5, 1, 0, 0], abs=1e-4)


def test_a_lesion_takes_its_ten_best_anchors():
    centres, truth = torch.rand(2, 30) * 8 + 1, boxes([0, 0, 10, 10])
    scores = torch.linspace(0.1, 0.9, 30).view(1, 1, 30)
    positive, *_ = assign(scores, truth.expand(1, 4, 30), centres, truth, torch.zeros(1, 1, dtype=torch.long))
    assert positive[0].tolist() == [False] * 20 + [True] * 10


def flat_outputs(mask_logit=0.0, size=64):
    anchors = len(anchor_grid(size, size, torch.device("cpu"))[1])
    return {
        "class_logits": torch.zeros(1, 1, anchors),
        "distances": torch.zeros(1, 64, anchors),
        "coefficients": torch.full((1, 1, anchors), mask_logit),
        "prototypes": torch.ones(1, 1, size // 4, size // 4),
    }


def test_an_empty_image_has_only_the_class_term():
    assert InstanceLoss()(flat_outputs(), label_of()) == pytest.approx(0.5 * 84 * LN2)


def test_instance_terms_by_hand():
    # The only anchor inside is at (4, 4), and it predicts 7.5 strides each way: a square of side 120 on one of 8.
    terms = InstanceLoss().terms(flat_outputs(), label_of((0, 0, 8, 8, 1)), slots=1)
    iou = 64 / 120**2
    expected = {"class": 84 * LN2, "box": iou * (1 - iou), "distribution": iou * math.log(16), "mask": LN2}
    assert {name: term.item() for name, term in terms.items()} == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("side", [8, 48])
def test_mask_term_weighs_small_and_large_alike(side):
    terms = InstanceLoss().terms(flat_outputs(-1.0), label_of((8, 8, 8 + side, 8 + side, 1)), slots=1)
    assert terms["mask"].item() == pytest.approx(math.log(1 + math.e))


def test_a_hole_and_a_neighbour_are_background_to_a_lesions_mask():
    label = label_of((8, 8, 40, 40, 1), (16, 16, 18, 32, 1))
    label[..., 16:32, 18:32] = 0
    expected = 0.75 * math.log(1 + 1 / math.e) + 0.25 * math.log(1 + math.e)
    assert InstanceLoss().terms(flat_outputs(1.0), label, slots=2)["mask"].item() == pytest.approx(expected)


def test_spare_slots_change_nothing():
    torch.manual_seed(0)
    outputs = {name: torch.randn_like(one) for name, one in flat_outputs().items()}
    label = label_of((2, 4, 30, 20, 1), (20, 10, 60, 50, 1))
    torch.testing.assert_close(
        InstanceLoss().terms(outputs, label, slots=2), InstanceLoss().terms(outputs, label, slots=12)
    )


@pytest.mark.parametrize(
    ("term", "taught"),
    [
        ("class", {"class_logits"}),
        ("box", {"distances"}),
        ("distribution", {"distances"}),
        ("mask", {"coefficients", "prototypes"}),
    ],
)
def test_each_term_teaches_its_own_outputs_and_no_others(term, taught):
    outputs = {name: one.requires_grad_() for name, one in flat_outputs(1.0).items()}
    InstanceLoss().terms(outputs, label_of((2, 4, 50, 40, 1)), slots=1)[term].backward()
    assert {name for name, one in outputs.items() if one.grad is not None and one.grad.any()} == taught


def test_ignored_pixels_give_no_loss_and_no_gradient():
    label = label_of((8, 8, 24, 24, 1))
    label[:, 0, 32:] = -1
    logits = torch.randn(1, 1, 16, 16, generator=torch.Generator().manual_seed(0), requires_grad=True)
    loss = DeepSupervision([SigmoidDiceCELoss(alarm_weight=0.15)])
    loss(logits, label).backward()
    assert logits.grad[..., :8, :].all() and not logits.grad[..., 8:, :].any()
    sure_of_a_lesion_there = torch.cat([logits[..., :8, :], torch.full((1, 1, 8, 16), 9.0)], dim=2)
    assert loss(sure_of_a_lesion_there, label) == loss(logits, label)


def test_a_detector_is_not_taught_that_ignored_pixels_are_background():
    label = label_of((8, 4, 28, 24, 1))
    label[:, 0, 32:] = -1
    shapes = {"class_logits": (1, 84), "distances": (64, 84), "coefficients": (2, 84), "prototypes": (2, 16, 16)}
    outputs = {name: torch.full((1, *shape), 0.1, requires_grad=True) for name, shape in shapes.items()}
    InstanceLoss(mask_margin=2)(outputs, label).backward()
    is_below = anchor_grid(64, 64, "cpu")[0][1] >= 32
    classes, prototypes = outputs["class_logits"].grad[0, 0], outputs["prototypes"].grad
    assert classes[~is_below].all() and not classes[is_below].any()
    assert prototypes[..., :8, :].any() and not prototypes[..., 8:, :].any()
