"""What 3D Slicer and OHIF send and expect, through the app's own objects and with no server."""

import hashlib
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import SimpleITK
from label.serving import SHAPE, add_phantoms

import mfseg
from mfseg.errors import InputError, MfsegError
from mfseg.label.application import LesionApp
from mfseg.label.corrections import read_correction
from mfseg.label.datastore import StudiesDatastore
from mfseg.label.served import Served
from mfseg.label.studies import Studies
from mfseg.writing import write_picture

CLASSES = ["cyst", "종양", "lesion 2"]


@pytest.fixture
def drawn(tmp_path):
    """A scan, and a mask on it with the values 1 and 3."""
    add_phantoms(tmp_path, 1)
    mask = np.zeros(SHAPE, np.uint8)
    mask[5:15, 5:15], mask[30:50, 60:90] = 1, 3
    return mfseg.read(tmp_path / "0-0.png"), mask


def test_images_with_like_names_stay_apart_in_slicers_one_cache_folder(tmp_path):
    ids = ["p1/scan", "p2/scan", "x (2)", "x (3)"]
    for number, image_id in enumerate(ids):
        write_picture(tmp_path / f"{image_id}.png", np.full(SHAPE, 60 + number, np.uint8))
    datastore = StudiesDatastore(Served(Studies(tmp_path)))
    infos = [datastore.get_image_info(image_id) for image_id in ids]
    # ITK stacks the files whose names are the same but for their digits.
    assert len({"".join(filter(str.isalpha, info["name"])) for info in infos}) == len(ids)
    for image_id, info in zip(ids, infos, strict=True):
        assert info["checksum"] == f"SHA256:{hashlib.sha256(datastore.get_image(image_id).read()).hexdigest()}"
        assert Path(info["name"]).suffix == ".png"
    write_picture(tmp_path / "p1/scan.png", np.full(SHAPE, 9, np.uint8))
    assert datastore.get_image_info("p1/scan")["name"] != infos[0]["name"]


def test_ohif_2_gives_each_segments_value(drawn, tmp_path):
    scan, mask = drawn
    mask.astype("<u2").tofile(path := tmp_path / "label.bin")
    segments = [{"name": "cyst", "segmentIndex": 3}, {"name": "종양", "segmentIndex": 1}]
    assert np.array_equal(read_correction(path, scan, CLASSES, segments)[0][0], np.array([0, 2, 0, 1])[mask])
    with pytest.raises(InputError, match="none of its segments"):
        read_correction(path, scan, CLASSES, segments[:1])


@pytest.mark.parametrize(
    ("first", "classes", "expected"), [("lesion 2", CLASSES, [0, 3, 0, 2]), ("background", ["종양"], [0, 0, 0, 1])]
)
def test_slicers_segments_go_by_their_stored_values_after_one_was_deleted(drawn, tmp_path, first, classes, expected):
    scan, mask = drawn
    label = SimpleITK.GetImageFromArray(mask[None])
    for place, (name, value) in enumerate([(first, 1), ("종양", 3)]):
        for key, text in {"Name": name, "LabelValue": str(value), "Layer": "0"}.items():
            label.SetMetaData(f"Segment{place}_{key}", text)
    SimpleITK.WriteImage(label, path := tmp_path / "label.seg.nrrd")
    sent = [{"name": first, "idx": 1}, {"name": "종양", "idx": 2}]
    assert np.array_equal(read_correction(path, scan, classes, sent)[0][0], np.array(expected)[mask])


def test_a_models_outline_cannot_be_saved_as_final():
    app = SimpleNamespace(_infers={"mfseg": None}, served=SimpleNamespace(studies=None))
    request = {"model": "mfseg", "image": "a", "save_label": True, "label_tag": "final"}
    with pytest.raises(MfsegError, match="never saved under the tag final"):
        LesionApp.infer(app, request)
    with pytest.raises(MfsegError, match="never saved under the tag final"):
        LesionApp.init_batch_infer(app)(request, None, None)
