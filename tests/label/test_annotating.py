"""Listing, outlining, correcting and choosing, through the real server."""

import json
import shutil
import zipfile
from io import BytesIO
from pathlib import Path

import cv2
import numpy as np
import pydicom
import pytest
import SimpleITK
from label.serving import SHAPE, add_phantoms, voxels
from PIL import Image
from reading.samples import dicom, region

import mfseg
from mfseg.cli import main
from mfseg.data.annotations.polygons import filled
from mfseg.data.phantoms import phantom
from mfseg.label.sample_selection import doubt
from mfseg.outlines import Outlines
from mfseg.writing import write_picture

FILES = {
    "extra/plain": "plain.png",
    "extra/twin.JPG": "twin.JPG",
    "extra/twin.png": "twin.png",
    "extra/turned": "turned.jpeg",
    "extra/환자 [1]/a+b & c": "환자 [1]/a+b & c.png",
    "extra/IM1": "IM1",
    "extra/loop": "loop.dcm",
}


@pytest.fixture
def formats(server):
    """Oblong scans, each with a lesion."""
    random, folder = np.random.default_rng(5), server.studies / "extra"
    scans = (image for image, mask in iter(lambda: phantom(random, SHAPE), None) if mask.sum() > 400)
    for name in ("plain.png", "twin.png", "환자 [1]/a+b & c.png"):
        write_picture(folder / name, next(scans))
    Image.fromarray(next(scans)).save(folder / "twin.JPG", dpi=(300, 300), quality=95)
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(next(scans))).save(folder / "turned.jpeg", exif=exif, quality=95)
    regions = [region(0, 0, SHAPE[0] - 1, SHAPE[1] - 1, 0.2, 0.4)]
    dicom(folder / "IM1", [next(scans)], SequenceOfUltrasoundRegions=regions)
    dicom(folder / "loop.dcm", [next(scans) for _ in range(3)])
    return folder


@pytest.fixture
def predicted(server, formats, tmp_path):
    """What `mfseg predict` writes, F x H x W, by image id."""
    assert main(["predict", str(formats), "--model", server.stats()["model"], "--out", str(tmp_path / "out")]) == 0
    masks = {}
    for image in FILES:
        stem = tmp_path / "out/masks" / image.removeprefix("extra/")
        files = sorted(stem.iterdir()) if stem.is_dir() else [Path(f"{stem}.png")]
        masks[image] = np.stack([np.asarray(Image.open(file)) // 255 for file in files])
        assert masks[image].any()
    return masks


def opened(server, image):
    """As Slicer has it: downloaded under the name that it is told, and with three axes."""
    path = server.scratch / server.get("/datastore/image/info", image=image)["name"]
    path.write_bytes(server.ask("GET", "/datastore/image", params={"image": image}).content)
    volume = SimpleITK.ReadImage(path)
    return SimpleITK.JoinSeries([volume]) if volume.GetDimension() == 2 else volume


def drawn_on(volume):
    mask = np.zeros(volume.GetSize()[::-1], np.uint8)
    mask[-1, 8:20, 60:90] = 1
    label = SimpleITK.GetImageFromArray(mask)
    label.CopyInformation(volume)
    return mask, label


def test_files_are_listed_as_they_are(server, formats):
    write_picture(formats / "plain_mask.png", np.pad(np.full((20, 20), 255, np.uint8), [(4, 40), (60, 16)]))
    dicom(formats / "outlines.dcm", np.zeros((1, *SHAPE), np.uint8), Modality="SEG")
    (formats / "notes.txt").write_text("not an image")
    objects = server.get("/datastore/", output="all")["objects"]
    listed = {image: entry["image"]["info"]["name"] for image, entry in objects.items() if image.startswith("extra/")}
    assert listed == {image: Path(file).name for image, file in FILES.items()}
    assert server.get("/datastore/")["total"] == len(objects)
    downloaded = server.ask("GET", "/datastore/image", params={"image": "extra/plain"})
    assert downloaded.content == (formats / "plain.png").read_bytes()


def test_an_outline_has_the_pixels_of_predict_and_lies_on_the_image_that_the_viewer_has(server, formats, predicted):
    for image, file in FILES.items():
        volume = opened(server, image)
        assert np.array_equal(SimpleITK.GetArrayFromImage(volume), np.stack(list(mfseg.read(formats / file)))[..., 0])
        for suffix, dtype in ((".nrrd", "uint8"), (".nrrd", "uint16"), (".nii.gz", "uint8")):
            mask = SimpleITK.ReadImage(server.outline(image, result_extension=suffix, result_dtype=dtype))
            assert SimpleITK.GetArrayFromImage(mask).dtype == dtype
            assert np.array_equal(SimpleITK.GetArrayFromImage(mask), predicted[image]), image
            for placing in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
                assert getattr(mask, placing)() == pytest.approx(getattr(volume, placing)()), (image, placing)
    assert opened(server, "extra/IM1").GetSpacing()[:2] == pytest.approx((0.4, 0.2))
    assert server.infer("extra/IM1", output="json").json()["lesions"][0]["unit"] == "mm"


def test_ohif_names_a_series_and_exchanges_bare_voxels(server, formats, predicted):
    series = pydicom.dcmread(formats / "loop.dcm").SeriesInstanceUID
    reply = server.infer(series, result_extension=".nrrd", result_dtype="uint16", result_compress=False)
    buffer = reply.content.partition(b"\n\n")[2]
    assert buffer == predicted["extra/loop"].astype("<u2").tobytes()
    (server.scratch / "label.bin").write_bytes(buffer)
    server.submit(series, server.scratch / "label.bin")
    assert np.array_equal(server.label("extra/loop"), predicted["extra/loop"])


def test_cvat_uploads_a_picture_and_gets_polygons_that_can_be_sent_back(server, formats, predicted):
    form = {
        "data": {"params": '{"output": "json"}'},
        "files": {"file": ("a.png", (formats / "plain.png").read_bytes())},
    }
    answer = server.ask("POST", "/infer/mfseg?image=", **form).json()
    elements = answer["annotations"][0]["annotation"]["elements"]
    assert {element["label"] for element in elements} == {"lesion"}
    lesions = [filled([np.array(ring)], SHAPE, 1) for element in elements for ring in element["contours"]]
    assert np.array_equal(Outlines(SHAPE, lesions).class_map(), predicted["extra/plain"][0])
    (server.scratch / "label.json").write_text(json.dumps(answer))
    server.submit("extra/plain", server.scratch / "label.json")
    assert np.array_equal(server.label("extra/plain"), predicted["extra/plain"])


@pytest.mark.parametrize("suffix", [".nii.gz", ".nrrd", ".seg.nrrd"])
def test_a_correction_from_slicer_lines_up_and_changes_no_image(server, formats, suffix):
    before = {file: (formats / file).read_bytes() for file in FILES.values()}
    completed = server.get("/datastore/")["completed"]
    for image in FILES:
        mask, label = drawn_on(opened(server, image))
        SimpleITK.WriteImage(label, path := server.scratch / f"label{suffix}")
        assert server.submit(image, path, label_info=[{"name": "lesion", "idx": 1}])["label"] == image
        assert np.array_equal(server.label(image), mask), image
    assert server.get("/datastore/")["completed"] == completed + len(FILES)
    assert {file: (formats / file).read_bytes() for file in FILES.values()} == before


def test_every_label_is_kept_even_if_replaced_refused_or_removed(server):
    add_phantoms(server.studies / "extra", 1, seed=1)
    mask = np.zeros(SHAPE, np.uint8)
    server.submit("extra/1-0", mask)
    assert not server.label("extra/1-0").any()
    mask[5:15, 50:80] = 1
    server.submit("extra/1-0", mask)
    refusal = server.submit("extra/1-0", mask.T.copy(), 400)["detail"]
    assert "extra/1-0" in refusal and "64 x 96" in refusal and "96 x 64" in refusal
    assert np.array_equal(server.label("extra/1-0")[0], mask)
    assert "resized" in server.submit("extra/1-0", mask.repeat(2, 0).repeat(2, 1))["warnings"][0]
    server.ask("DELETE", "/datastore/label", params={"id": "extra/1-0", "tag": "final"})
    server.ask("GET", "/datastore/label", 404, params={"label": "extra/1-0", "tag": "final"})
    kept = [voxels(file) for file in sorted((server.state / "submitted/extra/1-0").glob("*.png"))]
    assert [(one.shape, one.sum()) for one in kept] == [
        (SHAPE, 0),
        (SHAPE, 300),
        (SHAPE[::-1], 300),
        ((128, 192), 1200),
    ]


def test_next_sample_goes_from_the_least_sure_down_and_passes_over_copies_and_broken_files(server):
    folder = server.studies / "extra"
    waiting = [f"extra/{image}" for image in add_phantoms(folder, 6, seed=2)]
    labelled = cv2.imread(server.studies / "0-3.png")
    shutil.copy(server.studies / "0-4.png", folder / "same.png")
    Image.fromarray(cv2.resize(labelled, None, fx=2, fy=2)).save(folder / "enlarged.jpg", quality=90)
    (folder / "broken.png").write_bytes(b"")
    segmenter = mfseg.load(server.stats()["model"])
    doubts = {image: doubt(segmenter, mfseg.read(server.studies / f"{image}.png")[0]) for image in waiting}
    assert len(set(doubts.values())) > 3
    offers = [server.ask("POST", "/activelearning/least_sure").json() for _ in waiting]
    assert [doubts[offer["id"]] for offer in offers] == sorted(doubts.values(), reverse=True)
    assert Path(offers[0]["path"]).read_bytes() == (server.studies / f"{offers[0]['id']}.png").read_bytes()
    assert {server.ask("POST", "/activelearning/random").json()["id"] for _ in waiting} == set(waiting)
    for image in waiting:
        server.submit(image, np.zeros(SHAPE))
    assert server.ask("POST", "/activelearning/least_sure").json() == {}
    assert "broken.png" in server.infer("extra/broken", 400).json()["detail"]


def test_monai_labels_own_client_goes_round_the_loop(server, tmp_path):
    pytest.importorskip("cgi", reason="the client needs a module that Python 3.13 removed", exc_type=ImportError)
    from monailabel.client import MONAILabelClient

    truth = add_phantoms(server.studies / "extra", 1, seed=3)
    client = MONAILabelClient(server.url, str(tmp_path))
    info = client.info()
    assert info["labels"] == ["lesion"] and info["models"]["mfseg"]["dimension"] == 2
    assert list(info["strategies"]) == ["random", "least_sure"]
    sample = client.next_sample("least_sure", {})
    assert sample["id"] == "extra/3-0"
    options = {"result_extension": ".nrrd", "result_dtype": "uint8"}
    file, params = client.infer("mfseg", sample["id"], options)
    expected = mfseg.load(server.stats()["model"])(mfseg.read(sample["path"])[0]).mask
    assert params["label_names"] == {"lesion": 1} and expected.any() and np.array_equal(voxels(file)[0], expected)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(truth["3-0"][None].astype(np.uint8)), tmp_path / "fixed.nii.gz")
    client.save_label(sample["id"], str(tmp_path / "fixed.nii.gz"))
    assert np.array_equal(voxels(client.download_label(sample["id"], "final"))[0], truth["3-0"])
    assert "final" in client.datastore()["objects"][sample["id"]]["labels"]
    assert client.next_sample("random", {}) == {}

    # A volume that was opened in Slicer itself is outlined in a session, and uploaded with its label.
    SimpleITK.WriteImage(opened(server, sample["id"]), own := tmp_path / "own.nii.gz")
    file, _ = client.infer("mfseg", "own", options, session_id=client.create_session(str(own))["session_id"])
    assert np.array_equal(voxels(file)[0], expected)
    assert client.upload_image(str(own), "own") == {"image": "own"}
    assert (server.studies / "own.nii.gz").read_bytes() == own.read_bytes()
    (server.studies / "own.nii.gz").unlink()
    assert not client.train_status(check_if_running=True)


def test_a_batch_saves_first_outlines_and_the_archive_holds_the_finished_pairs(server, predicted, beginning):
    (server.studies / "extra/broken.png").write_bytes(b"")
    server.get("/datastore/", output="all")
    done = server.ask("POST", "/batch/infer/mfseg?images=unlabeled&run_sync=true").json()
    assert "empty" in done["extra/broken"]["error"]
    assert np.array_equal(server.label("extra/turned", "original"), predicted["extra/turned"])
    shutil.rmtree(server.studies / "labels/original")
    with zipfile.ZipFile(BytesIO(server.ask("GET", "/datastore/dataset").content)) as archive:
        pairs = ((f"{image}.png", f"labels/final/{image}.nii.gz") for image in beginning.truth)
        assert set(archive.namelist()) == {name for pair in pairs for name in pair}
