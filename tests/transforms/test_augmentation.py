import colorsys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai.transforms import Compose
from scipy import ndimage

from mfseg.transforms import (
    Normalised,
    RandBlankd,
    RandColourd,
    RandGammad,
    RandHealthyd,
    RandMarksd,
    RandMosaicd,
    RandNoised,
    RandSharpnessd,
    RandStyled,
    RandWarpd,
)

EVERYTHING = {"rotate": 40, "zoom": (0.6, 1.5), "stretch": 0.3, "shift": 0.1, "elastic": 0.03, "flip": (0.5, 0.5)}


def blobs(count=4, size=64):
    """Off-centre lesions, the first of class 2, drawn white on black in the image too."""
    label = torch.zeros(count, 2, size, size)
    label[:, :, 14:30, 20:44] = torch.tensor([2, 1])[:, None, None]
    label[1::2, :, 40:50, 22:32] = torch.tensor([1, 2])[:, None, None]
    return {"image": (label[:, :1] > 0).float().repeat(1, 3, 1, 1), "label": label}


def noise():
    return {**blobs(), "image": torch.rand(4, 3, 64, 64, generator=torch.Generator().manual_seed(0))}


@pytest.mark.parametrize(
    "transform",
    [
        RandWarpd(64),
        RandWarpd(64, **EVERYTHING | {"flip": (0, 0)}, prob=0),
        Compose([RandMosaicd(prob=0), RandWarpd(64)]),
        RandColourd(),
        RandColourd(0.5, 0.5, 0.5, 0.5, 0.5, 0.5, prob=0),
        RandGammad(1),
        RandSharpnessd(0),
        RandNoised(),
        RandMarksd(prob=0),
        RandStyled(),
        RandBlankd(prob=0),
        RandHealthyd(prob=0),
    ],
)
def test_with_nothing_to_do_nothing_changes(transform):
    torch.testing.assert_close(transform(noise()), noise(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("flip", "axis"), [((1, 0), 3), ((0, 1), 2)])
def test_flips(flip, axis):
    expected = {key: one.flip(axis) for key, one in noise().items()}
    torch.testing.assert_close(RandWarpd(64, flip=flip)(noise()), expected, atol=1e-4, rtol=0)


def test_zooming_out_shows_the_fill_and_no_label():
    out = RandWarpd(64, zoom=(0.5, 0.5), fill=0.4)(blobs())
    assert out["image"][:, :, :15].flatten().tolist() == pytest.approx([0.4] * (4 * 3 * 15 * 64))
    assert (out["label"][0, 0] > 0).sum() == 16 * 24 / 4


@given(st.integers(0, 1000), st.booleans())
def test_image_and_label_move_together(seed, mosaic):
    out = Compose([RandMosaicd()] * mosaic + [RandWarpd(64, **EVERYTHING)]).set_random_state(seed)(blobs())
    lesion = out["label"][:, 0] > 0
    # The nearest pixel has at least a quarter of the bilinear weight.
    assert (out["image"][:, 0][lesion] > 0.249).all() and (out["image"][:, 0][~lesion] < 0.751).all()
    assert torch.equal(lesion, out["label"][:, 1] > 0)
    assert set(out["label"][:, 0].unique().tolist()) <= {0, 1, 2}


@given(st.integers(0, 1000))
def test_a_mosaic_gives_every_lesion_its_own_number(seed):
    for classes, numbers in RandMosaicd().set_random_state(seed)(blobs())["label"].numpy():
        assert ndimage.label(classes > 0)[1] == len(np.unique(numbers)) - 1 >= 1


@pytest.mark.parametrize(("epochs_left", "side"), [(10, 128), (9, 64), (0, 64)])
def test_a_mosaic_rests_in_the_last_epochs(epochs_left, side):
    assert RandMosaicd(last_epochs=10)({**blobs(), "epochs_left": epochs_left})["image"].shape[-1] == side


def test_hue_turns_colours_within_its_limit_and_leaves_grey():
    image = torch.tensor([[0.6, 0.5], [0.5, 0.5], [0.4, 0.5]]).view(1, 3, 1, 2).repeat(200, 1, 1, 1)
    out = RandColourd(hue=0.05).set_random_state(0)({"image": image})["image"]
    turns = [colorsys.rgb_to_hsv(*colour)[0] - 1 / 12 for colour in out[:, :, 0, 0].tolist()]
    assert (min(turns), max(turns)) == pytest.approx((-0.05, 0.05), abs=0.005)
    torch.testing.assert_close(out[..., 1], image[..., 1])


def test_gamma_is_a_power():
    image = noise()["image"]
    out = RandGammad(2).apply({"image": image}, torch.tensor([0.5, 1, 2, 1.3]).view(4, 1, 1, 1))["image"]
    torch.testing.assert_close(out[2], image[2] ** 2)


def test_sharpness_lies_on_the_line_through_the_blurred_image():
    image = noise()["image"]
    change = (RandSharpnessd(1).set_random_state(0)({"image": image})["image"] - image).numpy()
    to_blurred = ndimage.uniform_filter(image.numpy(), (1, 1, 3, 3), mode="constant") - image.numpy()
    for one, full in zip(change, to_blurred, strict=True):
        amount = (one * full).sum() / (full * full).sum()
        assert 0 < abs(amount) <= 1
        np.testing.assert_allclose(one, amount * full, atol=1e-5)


def test_noise_has_its_stated_strength():
    out = RandNoised(std=0.05).set_random_state(0)({"image": torch.full((100, 3, 32, 32), 0.5)})["image"]
    assert out.std(dim=(1, 2, 3)).max() == pytest.approx(0.05, abs=0.005)


def test_standard_normalisation_by_numpy_and_on_a_blank_image():
    image = torch.cat([noise()["image"][:1], torch.zeros(1, 3, 64, 64)])
    out, first = Normalised("standard")({"image": image})["image"].numpy(), image[0].numpy()
    np.testing.assert_allclose(out[0], (first - first.mean()) / first.std(), atol=2e-3)
    assert not out[1].any()


def test_augmentation_needs_no_values_from_the_device():
    """On the meta device tensors have no contents, so anything that would stall a GPU, or assumes a CPU, raises."""
    steps = [
        RandMosaicd(),
        RandWarpd(64, **EVERYTHING),
        RandColourd(0.2),
        RandGammad(2),
        RandSharpnessd(1),
        RandNoised(0.1),
    ]
    out = Compose([*steps, Normalised("standard")])({key: one.to("meta") for key, one in blobs().items()})
    assert (out["image"].shape, out["label"].shape, out["image"].is_meta) == ((4, 3, 64, 64), (4, 2, 64, 64), True)


def test_marks_are_sparse_and_light_and_leave_the_label_and_the_input_alone():
    batch = {**blobs(16, 256), "image": torch.full((16, 3, 256, 256), 0.25)}
    out = RandMarksd().set_random_state(0)(batch)
    assert torch.equal(out["label"], blobs(16, 256)["label"]) and (batch["image"] == 0.25).all()
    assert out["image"].min() == 0.25 and 0.6 < out["image"].max() <= 1
    assert 0.001 < (out["image"] > 0.25).float().mean() < 0.03


def test_a_style_changes_brightness_and_keeps_colour():
    image = 0.4 + 0.1 * noise()["image"]
    styled = RandStyled(tone=0.1, texture=0.5, depth=0.05).set_random_state(0)({"image": image})["image"]
    assert (styled - image).abs().mean(dim=(1, 2, 3)).min() > 0.005
    torch.testing.assert_close(styled.diff(dim=1), image.diff(dim=1))


def test_greying_leaves_no_colour_whatever_the_tint():
    grey = RandColourd(tint=0.3, rgb_shift=0.1, grey=1)(noise())["image"]
    torch.testing.assert_close(grey, noise()["image"].mean(dim=1, keepdim=True).expand_as(grey))


def test_a_healthy_copy_is_made_only_of_tissue_clear_of_the_lesion():
    batch = blobs()
    batch["image"] = torch.arange(64.0).expand(4, 3, 64, 64)
    batch["label"][0, :, 5, 2:62] = 1  # This one leaves too little on either side.
    batch["label"][1, :, 5, 2:20] = 1
    made = RandHealthyd().set_random_state(0)(batch)
    assert made["label"].flatten(1).any(dim=1).tolist() == [True, False, False, False]
    # The lesions end before column 44 and begin at 20, and a margin of 3 columns is kept.
    assert [set(image.unique().tolist()) for image in made["image"][:3]] == [
        set(range(64)),
        set(range(47, 64)),
        set(range(17)),
    ]


def test_a_blank_has_no_lesion():
    made = RandBlankd().set_random_state(0)(blobs())
    assert not made["label"].any() and 0 <= made["image"].min() < made["image"].max() <= 1
    assert (made["image"] != blobs()["image"]).flatten(1).any(dim=1).all()
