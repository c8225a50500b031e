from itertools import product

import cv2
import numpy as np
import pytest
from reading.samples import dicom, loop

import mfseg
from mfseg.cli import main
from mfseg.inference.segmenter import Segmenter
from mfseg.metrics import tally
from mfseg.outlines import Outlines
from mfseg.reading import Frame, Region
from mfseg.storage.models import ModelRecord


class Brightness:
    """A network that finds bright pixels. `fault` changes its logits, given the number of the view."""

    def __init__(self, fault=None):
        self.fault, self.views = fault, 0

    def __call__(self, pixels):
        logits = (pixels[..., 0].astype(np.float32) - 127.5) / 20
        if self.fault:
            self.fault(logits, self.views)
        self.views += 1
        return {"logits": logits[None]}


def segmenter(network, accurate=True, size=128, **more):
    return Segmenter(network, ModelRecord({}, size, "unit", ["lesion"], 0.5, 0, [], **more), accurate)


def discs(centres, radius, shape=(150, 220)):
    image = np.zeros((*shape, 3), np.uint8)
    for row, column in centres:
        cv2.circle(image, (column, row), radius, (255, 255, 255), -1)
    return image


def counts(image, result):
    return tally(Outlines.from_class_map(np.uint8(image[..., 0] > 0)), result.outlines)


def test_the_views_line_up_within_an_off_centre_tissue_region():
    image, network = discs([(45, 170)], 20), Brightness()
    found = counts(image, segmenter(network)(Frame.of(image, [Region(10, 60, 140, 215)])))
    assert (found.dice > 0.98, found.predicted_lesions, network.views) == (True, 1, 4)


def test_one_views_false_lesion_and_wrong_border_are_outvoted():
    def fault(logits, view):
        if view == 0:
            logits[:] = np.roll(logits, 4, axis=1)
            logits[40:50, 80:90] = 3

    image = discs([(70, 90)], 20)
    plain, voted = (counts(image, segmenter(Brightness(fault), accurate)(image)) for accurate in (False, True))
    assert (plain.predicted_lesions, voted.predicted_lesions) == (2, 1)
    assert plain.dice < 0.8 < 0.93 < voted.dice


@pytest.mark.parametrize("blind", [{0}, {1, 2, 3}])
def test_a_lesion_is_found_by_the_other_views_or_kept_from_the_plain_one(blind):
    image = discs([(70, 90)], 20)
    network = Brightness(lambda logits, view: logits.fill(-5) if view in blind else None)
    assert counts(image, segmenter(network)(image)).dice > 0.95


def test_hundreds_of_lesions_take_ten_views_and_stay_apart_where_one_view_joins_them():
    def fault(logits, view):
        if view == 1:
            logits[8:11] = 5

    image, network = discs(product(range(9, 250, 14), repeat=2), 4, (256, 256)), Brightness(fault)
    found = counts(image, segmenter(network, size=256)(image))
    assert (network.views, found.predicted_lesions, found.matched_lesions) == (10, 324, 324)
    assert found.dice > 0.97


@pytest.mark.parametrize("shape", [(1, 1), (2, 300), (40, 30)])
@pytest.mark.parametrize("level", [0, 255])
def test_flat_and_tiny_pictures(shape, level):
    assert (segmenter(Brightness())(np.full(shape, level, np.uint8)).mask == np.full(shape, level > 0)).all()


@pytest.mark.parametrize(
    ("modality", "made_for", "warns"),
    [
        ("CT", ["US"], True),
        ("US", ["XC", "US"], False),
        ("OT", ["US"], False),
        (None, ["US"], False),
        ("CT", [], False),
    ],
)
def test_another_modality_is_warned_of(tmp_path, monkeypatch, capsys, modality, made_for, warns):
    segment = segmenter(Brightness(), modalities=made_for)
    monkeypatch.setattr("mfseg.inference.segmenter.load", lambda model, **options: segment)
    dicom(tmp_path / "a.dcm", loop(1), Modality=modality)
    assert (segment.caution(mfseg.read(tmp_path / "a.dcm")) is not None) == warns
    assert main(["predict", str(tmp_path / "a.dcm"), "--model", "any", "--out", str(tmp_path / "out")]) == 0
    for text in (capsys.readouterr().err, (tmp_path / "out/files.csv").read_text()):
        assert ("is CT, but the model was made for US" in text) == warns


def test_a_record_without_modalities_loads():
    older = ModelRecord({}, 64, "unit", ["lesion"], 0.5, 0, []).to_json().replace(', "modalities": []', "")
    assert "modalities" not in older and ModelRecord.from_json(older, "model").modalities == []
