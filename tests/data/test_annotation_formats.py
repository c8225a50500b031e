"""What annotation tools export, checked against pixels that are worked out here."""

import base64
import io
import json
import zipfile

import numpy as np
import pytest
from data.making import SHAPE, box, names, pairs_of, save, save_dicom, texture, write
from PIL import Image
from roifile import ROI_OPTIONS, ROI_TYPE, ImagejRoi

from mfseg.data import find_dataset, split
from mfseg.errors import InputError

BOX = [[50, 8], [68, 8], [68, 20], [50, 20]]
HOLE = [[54, 10], [60, 10], [60, 14], [54, 14]]
LEFT = [[4, 8], [22, 8], [22, 20], [4, 20]]
RING = box() & ~box(10, 54, 4, 6)
# No flip or turn of it is the same.
FLAG = np.array([[1, 1, 1, 1], [1, 1, 0, 0], [1, 0, 0, 0]], bool)


def oval(x, y, along, across, degrees=0):
    rows, columns = np.indices(SHAPE) + 0.5
    turned = ((columns - x) + 1j * (rows - y)) * np.exp(-1j * np.radians(degrees))
    return (turned.real / along) ** 2 + (turned.imag / across) ** 2 < 1


def placed(pixels, top, left):
    whole = np.zeros(SHAPE, bool)
    whole[top : top + pixels.shape[0], left : left + pixels.shape[1]] = pixels
    return whole


def images(root, *files):
    return write(root, dict.fromkeys(files, ()))


def dump(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def assert_drawn(dataset, expected):
    """`expected` has the class map of every case, by its name."""
    assert names(dataset.cases) == list(expected)
    for case in dataset.cases:
        assert np.array_equal(dataset.outlines(case).class_map(), expected[case.name] * np.ones(SHAPE)), case.name


def counts(dataset):
    return [len(dataset.outlines(case).lesions) for case in dataset.cases]


def said(dataset):
    return "\n".join(map(str, dataset.problems))


def labelme(path, *shapes, image=None):
    listed = [
        {"label": label, "shape_type": kind, "points": points, **dict(*more)} for label, kind, points, *more in shapes
    ]
    stated = image or f"{path.stem}.png"
    dump(path, {"shapes": listed, "imagePath": stated, "imageData": None, "imageHeight": 48, "imageWidth": 80})


@pytest.mark.parametrize(
    ("classes", "class_names", "tumour", "cyst"),
    [
        (None, ("cyst", "tumour"), 2, 1),
        ("tumour,cyst", ("tumour", "cyst"), 1, 2),
        ("1=tumour,2=cyst", ("tumour", "cyst"), 1, 2),
        ("abscess,Cyst,tumour", ("abscess", "Cyst", "tumour"), 3, 2),
        ("tumour", ("tumour",), 1, 0),
        ("cyst,mass", ("cyst", "mass"), 2, 1),
    ],
)
def test_shapes_keep_their_class_whatever_the_order_or_letter_case(tmp_path, classes, class_names, tumour, cyst):
    images(tmp_path, "a.png", "b.png")
    labelme(tmp_path / "a.json", ("tumour", "polygon", BOX), ("cyst", "polygon", LEFT))
    labelme(tmp_path / "b.json", ("Tumour", "polygon", BOX))
    dataset = find_dataset(tmp_path, classes=classes)
    assert dataset.class_names == class_names
    assert_drawn(dataset, {"a.png": tumour * box() + cyst * box(left=4), "b.png": tumour * box()})
    with pytest.raises(InputError, match="name the classes cyst, tumour"):
        find_dataset(tmp_path, classes="mass,cyst")


def test_labelme(tmp_path):
    images(tmp_path, *(f"{name}.png" for name in "abcde"))
    Image.fromarray(FLAG.astype(np.uint8)).save(encoded := io.BytesIO(), "PNG")
    mask = {"mask": base64.b64encode(encoded.getvalue()).decode()}
    labelme(
        tmp_path / "a.json",
        ("tumour", "polygon", BOX),
        ("_background_", "polygon", HOLE),
        ("cyst", "circle", [[20, 30], [23, 34]]),
        ("cyst", "mask", [[2, 1], [5, 3]], mask),
        ("__ignore__", "polygon", LEFT),
    )
    labelme(tmp_path / "b.json", *(("tumour", "polygon", ring, {"group_id": 1}) for ring in (BOX, LEFT)), image="a.png")
    labelme(tmp_path / "b - Copy.json", ("cyst", "polygon", HOLE), image="b.png")
    labelme(tmp_path / "c.json")
    (tmp_path / "e.json").write_text('{"shapes": [')
    dataset = find_dataset(tmp_path)
    first = 2 * RING + oval(20, 30, 5, 5) + placed(FLAG, 1, 2)
    assert_drawn(dataset, {"a.png": first, "b.png": 2 * (box() | box(left=4)), "c.png": 0})
    assert (dataset.class_names, counts(dataset)) == (("cyst", "tumour"), [3, 1, 0])
    assert dataset.outlines(dataset.cases[0]).ignored.area == 12 * 18
    for remark in ("b - Copy.json", "d.png: has no mask", "e.json: is not valid JSON"):
        assert remark in said(dataset)


def test_labelme_files_in_their_own_folder_but_never_for_another_patients_image(tmp_path):
    images(tmp_path, "scans/a.png", "p1/0.png", "p2/1.png")
    labelme(tmp_path / "drawn/a.json", ("x", "polygon", BOX), image="..\\old\\a.png")
    labelme(tmp_path / "p1/1.json", ("x", "polygon", BOX))
    assert_drawn(find_dataset(tmp_path), {"scans/a.png": box()})


@pytest.mark.parametrize(
    ("kind", "points"),
    [
        ("rectangle", LEFT[::2]),
        ("point", LEFT[:1]),
        ("linestrip", LEFT),
        ("polygon", LEFT[:2]),
        ("polygon", [[100, 100], [120, 100], [120, 120]]),
        ("polygon", [["a", 1], [2, 3], [4, 5]]),
    ],
)
def test_an_image_with_an_annotation_that_outlines_nothing_is_left_out(tmp_path, kind, points):
    images(tmp_path, "alone.png", "mixed.png", "sound.png")
    labelme(tmp_path / "alone.json", ("x", kind, points))
    labelme(tmp_path / "mixed.json", ("x", "polygon", BOX), ("x", kind, points))
    labelme(tmp_path / "sound.json", ("x", "polygon", BOX))
    dataset = find_dataset(tmp_path)
    assert_drawn(dataset, {"sound.png": box()})
    assert [(problem.file, problem.left_out) for problem in dataset.problems] == [
        ("alone.json", True),
        ("mixed.json", True),
    ]


def cvat_points(ring):
    return ";".join(f"{x:.2f},{y:.2f}" for x, y in ring)


def test_cvat_for_images(tmp_path):
    images(tmp_path, *(f"images/Train/{name}.png" for name in "abcd"), "images/Test/a.png")
    size = 'width="80" height="48"'
    (tmp_path / "annotations.xml").write_text(f"""<annotations><version>1.1</version>
        <meta><project><labels>
          <label><name>tumour</name></label><label><name>cyst</name></label>
        </labels></project></meta>
        <image name="a.png" subset="Train" {size}>
          <polygon label="background" points="{cvat_points(HOLE)}" z_order="1"/>
          <polygon label="tumour" source="semi-auto" points="{cvat_points(BOX)}" z_order="0"/>
          <ellipse label="cyst" cx="20" cy="30" rx="12" ry="5" rotation="30"/>
          <mask label="cyst" rle="0, 6, 2, 1, 3" left="2" top="1" width="4" height="3"/>
        </image>
        <image name="b.png" subset="Train" {size}><tag label="normal"/></image>
        <image name="c.png" subset="Train" {size}><box label="cyst" xtl="1" ytl="1" xbr="9" ybr="9"/></image>
        <image name="d.png" subset="Train" {size}>
          <polygon label="cyst" source="auto" points="{cvat_points(BOX)}"/>
        </image>
        <image name="a.png" subset="Test" {size}><polygon label="cyst" points="{cvat_points(LEFT)}"/></image>
        </annotations>""")
    dataset = find_dataset(tmp_path)
    first = RING + 2 * (oval(20, 30, 12, 5, 30) | placed(FLAG, 1, 2))
    assert_drawn(dataset, {"images/Test/a.png": 2 * box(left=4), "images/Train/a.png": first, "images/Train/b.png": 0})
    assert (dataset.class_names, names(split(dataset).test)) == (("tumour", "cyst"), ["images/Test/a.png"])
    for remark in (
        "c.png is unusable: it has a box",
        "d.png: has an outline that a model drew",
        "tags on whole images",
    ):
        assert remark in said(dataset)
    assert "images/Train/d.png" not in names(find_dataset(tmp_path / "annotations.xml").cases)
    assert "images/Train/d.png" in names(find_dataset(tmp_path, masks="annotations.xml").cases)


@pytest.mark.parametrize("exported_frames", [False, True])
def test_cvat_tracks(tmp_path, exported_frames):
    if exported_frames:
        images(tmp_path, *(f"images/frame_{frame:06}.PNG" for frame in (1, 3, 5)))
    else:
        save_dicom(tmp_path / "loop.dcm", [texture(seed) for seed in range(7)])
    (tmp_path / "annotations.xml").write_text(f"""<annotations><meta><task><start_frame>1</start_frame>
        <stop_frame>5</stop_frame><frame_filter>step=2</frame_filter><source>loop.dcm</source></task></meta>
        <track label="polyp" source="manual">
          <polygon frame="1" outside="0" keyframe="1" points="{cvat_points(BOX)}"/>
          <polygon frame="3" outside="0" keyframe="0" points="{cvat_points(LEFT)}"/>
          <polygon frame="5" outside="1" keyframe="1" points="{cvat_points(LEFT)}"/>
        </track></annotations>""")
    name = "images/frame_00000{}.PNG" if exported_frames else "loop.dcm#{}"
    assert_drawn(find_dataset(tmp_path), {name.format(1): box(), name.format(3): box(left=4), name.format(5): 0})


def test_xml_entities_are_never_expanded(tmp_path):
    entities = '<!ENTITY e0 "ha">' + "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(9))
    (images(tmp_path, "a.png") / "a.xml").write_text(f"<!DOCTYPE x [{entities}]><annotations>&e9;</annotations>")
    with pytest.raises(InputError, match=r"a\.xml: is not usable XML: EntitiesForbidden"):
        find_dataset(tmp_path)


def percent(ring):
    return (np.array(ring) / [0.8, 0.48]).tolist()


def brush(pixels):
    """Label Studio's run lengths: the first pixel as a list of its four values, and each other as a run of one."""
    bits = f"{pixels.size * 4:032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    first, *rest = (255 * pixels).ravel()
    bits += f"000{3:03b}" + f"{first:08b}" * 4 + "".join(f"101{3:04b}{value:08b}" for value in rest)
    return np.packbits(np.array(list(bits), np.uint8)).tolist()


REGIONS = [
    {"points": percent(BOX), "closed": True, "polygonlabels": ["tumour"]},
    {"x": 25, "y": 62.5, "radiusX": 15, "radiusY": 5 / 0.48, "rotation": 30, "ellipselabels": ["cyst"]},
    {"format": "rle", "rle": brush(placed(FLAG, 0, 0) | box(40, 60, 4, 9)), "brushlabels": ["cyst"]},
]
ALL_REGIONS = 2 * box() + (oval(20, 30, 12, 5, 30) | placed(FLAG, 0, 0) | box(40, 60, 4, 9))
SIZE = {"original_width": 80, "original_height": 48}


def annotation(*values, person=1, origin="manual", **more):
    return {"completed_by": person, "result": [{"value": value, "origin": origin, **SIZE} for value in values], **more}


def test_label_studio(tmp_path):
    images(tmp_path, "a (1).png", "x/b.png", "y/b.png", *(f"{name}.png" for name in "cdefghi"))
    shape = {"points": percent(LEFT)}
    tasks = {
        "/data/upload/3/0a1b2c3d-a_1.png": [annotation(*REGIONS)],
        "/data/local-files/?d=set%201/x/b.png": [annotation(shape, shape | {"labels": ["cyst"]})],
        "s3://bucket/y/b.png?signature=1": [annotation({"choices": ["normal"]})],
        "c.png": [],
        "i.png": [annotation({"sequence": [], "labels": ["cyst"]})],
        "d.png": [annotation(was_cancelled=True)],
        "e.png": [annotation(REGIONS[0], {"x": 1, "y": 1, "width": 9, "height": 9, "rectanglelabels": ["cyst"]})],
        "f.png": [annotation(REGIONS[0]), annotation(REGIONS[1], person=2)],
        "g.png": [annotation(REGIONS[0], ground_truth=True), annotation(REGIONS[1], person=2)],
        "h.png": [annotation(REGIONS[0], origin="prediction")],
    }
    predictions = [annotation({"points": percent(HOLE), "polygonlabels": ["other"]})]
    content = [{"data": {"img": image}, "annotations": own, "predictions": predictions} for image, own in tasks.items()]
    dump(tmp_path / "project-3.json", content)
    save(tmp_path / "task-1-annotation-1-by-1-tag-cyst-0.png", box())
    dataset = find_dataset(tmp_path)
    assert_drawn(dataset, {"a (1).png": ALL_REGIONS, "g.png": 2 * box(), "x/b.png": box(left=4), "y/b.png": 0})
    assert (dataset.class_names, counts(dataset)) == (("cyst", "tumour"), [4, 1, 1, 0])
    remarks = (
        "c.png: has only a model's",
        "e.png is unusable",
        "f.png: was annotated by several",
        "h.png: has an outl",
        "project-3.json: has answers that outline nothing (normal)",
    )
    assert all(remark in said(dataset) for remark in (*remarks, "1 mask files are not used: task-1"))


def test_label_studio_json_min(tmp_path):
    images(tmp_path, "a.png", "b.png", "c.png")
    rows = [
        {"image": "/data/upload/1/0a1b2c3d-a.png", "id": 1, "annotation_id": 5, "tag": [one | SIZE for one in REGIONS]},
        {"image": "b.png", "id": 2, "annotator": 1, "annotation_id": 6},
        {"image": "c.png", "id": 3, "annotator": None, "annotation_id": None},
    ]
    dump(tmp_path / "result.json", rows)
    assert_drawn(find_dataset(tmp_path), {"a.png": ALL_REGIONS, "b.png": 0})


@pytest.mark.parametrize("suffix", ["png", "npy"])
def test_label_studios_task_numbers_never_lead_to_an_image(tmp_path, suffix):
    (images(tmp_path, "images/1.png", "images/2.png") / "masks").mkdir()
    for task in (1, 2):
        path = tmp_path / f"masks/task-{task}-annotation-{task}-by-1-tag-cyst-0.{suffix}"
        save(path, box()) if suffix == "png" else np.save(path, box())
    for options in ({}, {"masks": "masks"}):
        with pytest.raises(InputError, match="Export the project as JSON"):
            find_dataset(tmp_path, **options)


def test_label_studios_masks_in_a_folder_per_case(tmp_path):
    pairs = {f"{n}/{n}.png": [f"{n}/task-{3 - n}-annotation-{3 - n}-by-1-tag-cyst-0.png"] for n in (1, 2)}
    assert pairs_of(find_dataset(write(tmp_path, pairs))) == pairs


def roi(ring=None, **fields):
    made = ImagejRoi.frompoints(np.array(ring)) if ring else ImagejRoi()
    for key, value in ({"name": "0014-0059"} | fields).items():
        setattr(made, key, value)
    return made


def roi_set(path, *rois):
    path.parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for number, one in enumerate(rois):
            archive.writestr(f"{number}.roi", one.tobytes())
        archive.writestr("__MACOSX/._0.roi", b"junk")


def test_imagej(tmp_path):
    images(tmp_path, *(f"{name}.tif" for name in "abcde"))
    bounds = {"left": 8, "top": 25, "right": 32, "bottom": 35}
    path = [number for ring in (BOX, HOLE) for number in (*np.column_stack([[0, 1, 1, 1], ring]).ravel(), 4)]
    ring = roi(roitype=ROI_TYPE.RECT, multi_coordinates=np.array(path, np.float32), shape_roi_size=len(path), **bounds)
    roi_set(tmp_path / "a_RoiSet.zip", ring, roi(roitype=ROI_TYPE.OVAL, **bounds))
    fine = roi((np.array(BOX) + 0.6).tolist(), name="b", position=2)
    assert fine.options & ROI_OPTIONS.SUB_PIXEL_RESOLUTION
    fine.tofile(tmp_path / "b.tif.roi")
    roi_set(tmp_path / "c.zip", roi(BOX), roi(roitype=ROI_TYPE.RECT, **bounds))
    roi_set(tmp_path / "d_ROIs.zip", roi(BOX), roi(LEFT, roitype=ROI_TYPE.POLYLINE))
    (tmp_path / "e_ROIs.zip").write_bytes(b"PK")
    dataset = find_dataset(tmp_path)
    assert_drawn(dataset, {"a.tif": RING | oval(20, 30, 12, 5), "b.tif": box(9, 51)})
    assert (dataset.class_names, counts(dataset), len(dataset.problems)) == (("lesion",), [2, 1], 3)


def test_imagej_names_and_frames_in_a_folder_per_case(tmp_path):
    for case in (1, 2):
        save_dicom(tmp_path / f"{case}/loop.dcm", [texture(seed) for seed in range(5)])
    roi_set(tmp_path / "1/RoiSet.zip", roi(BOX, name="tumour-1", position=1), roi(LEFT, name="cyst 2", t_position=5))
    roi(BOX, name="cyst", z_position=2).tofile(tmp_path / "2/0001-0014-0059.roi")
    assert_drawn(
        find_dataset(tmp_path), {"1/loop.dcm#0": 2 * box(), "1/loop.dcm#4": box(left=4), "2/loop.dcm#1": box()}
    )


def test_imagej_names_that_are_no_classes_and_folders_that_are(tmp_path):
    images(tmp_path, "a.tif", "b.tif")
    for image in "ab":
        roi_set(tmp_path / f"cyst/{image}.zip", ImagejRoi.frompoints(np.array(BOX)))
        roi_set(tmp_path / f"tumour/{image}.zip", roi(LEFT, name=f"{image}_roi_2"))
    with pytest.raises(InputError, match="--annotations 'cyst'"):
        find_dataset(tmp_path)
    assert find_dataset(tmp_path, annotations="cyst").class_names == ("lesion",)
    assert find_dataset(tmp_path, annotations="tumour").class_names == ("lesion",)
    both = box() + 2 * box(left=4)
    assert_drawn(find_dataset(tmp_path, mask_values="classes"), {"a.tif": both, "b.tif": both})


def feature(kind, coordinates, name=None, made="annotation"):
    properties = {"objectType": made} | ({"classification": {"name": name}} if name else {})
    return {"type": "Feature", "geometry": {"type": kind, "coordinates": coordinates}, "properties": properties}


def test_qupath(tmp_path):
    images(tmp_path, *(f"images/{name}.ome.tif" for name in "abcdef"))
    cell, tumour = feature("Polygon", [HOLE], made="cell"), feature("Polygon", [BOX], "Tumor")
    top = [[0, 0], [80, 0], [80, 24], [0, 24]]
    exports = {
        "a": {"type": "FeatureCollection", "features": [feature("MultiPolygon", [[BOX, HOLE], [LEFT]], "Stroma")]},
        "b": [tumour, cell, feature("Polygon", [top], "Region*")],
        "c": {"type": "FeatureCollection", "features": []},
        "d": [feature("Polygon", [top]), cell],
        "e": [tumour, feature("Point", [3, 3], "Tumor")],
        "f": [tumour, feature("Polygon", [LEFT])],
    }
    for name, content in exports.items():
        dump(tmp_path / f"export/{name}.geojson", content)
    dataset = find_dataset(tmp_path)
    assert_drawn(
        dataset, {"images/a.ome.tif": RING | box(left=4), "images/b.ome.tif": 2 * box(), "images/c.ome.tif": 0}
    )
    assert (dataset.class_names, counts(dataset)) == (("Stroma", "Tumor"), [1, 1, 0])
    assert dataset.outlines(dataset.cases[1]).ignored.window == (slice(24, 48), slice(0, 80))
    for remark in ("d.ome.tif: has an outline that a model drew", "has a point", "has no class", "sets of detections"):
        assert remark in said(dataset)


def test_other_versions_of_a_file_of_shapes_are_not_further_lesions(tmp_path):
    images(tmp_path, "a.png", "b.png")
    for name, ring in {"a": BOX, "a_old": LEFT, "b": BOX, "b (1)": LEFT}.items():
        dump(tmp_path / f"{name}.geojson", feature("Polygon", [ring]))
    assert_drawn(dataset := find_dataset(tmp_path), {"a.png": box()})
    assert [problem.file for problem in dataset.problems] == ["a_old.geojson", "b.png"]


def test_numpy_masks_and_arrays_that_are_not_masks(tmp_path):
    (images(tmp_path, "images/1.png", "images/2.png") / "masks").mkdir()
    np.save(tmp_path / "masks/1.npy", box())
    np.savez_compressed(tmp_path / "masks/2.npz", mask=box(left=4))
    np.save(tmp_path / "images/1_depth.npy", np.ones(SHAPE))
    for options in ({}, {"masks": "masks"}):
        assert_drawn(find_dataset(tmp_path, **options), {"images/1.png": box(), "images/2.png": box(left=4)})
    assert "1_depth.npy" in said(find_dataset(tmp_path))


def test_cellpose(tmp_path):
    touching = (box(left=32) + 2 * box()).astype(np.uint16)
    for name in ("000", "001"):
        images(tmp_path, f"{name}_img.tif", f"{name}_img_flows.tif")
        save(tmp_path / f"{name}_img_cp_masks.png", box(30))
        np.save(tmp_path / f"{name}_img_seg.npy", {"masks": touching})
        roi_set(tmp_path / f"{name}_img_rois.zip", roi(LEFT))
    with pytest.raises(InputError, match=r"(?s)Pickles can run code.*--masks '\*cp_masks\*'"):
        find_dataset(tmp_path)
    assert_drawn(find_dataset(tmp_path, masks="*cp_masks*"), dict.fromkeys(("000_img.tif", "001_img.tif"), box(30)))
    for name in ("000", "001"):
        save(tmp_path / f"{name}_masks.png", touching)
    dataset = find_dataset(tmp_path)
    assert_drawn(dataset, dict.fromkeys(("000_img.tif", "001_img.tif"), touching > 0))
    assert (counts(dataset), [problem for problem in dataset.problems if problem.left_out]) == ([2, 2], [])


@pytest.mark.parametrize("mode", ["P", "RGB"])
def test_pascal_voc(tmp_path, mode):
    values = np.where(box(), 2, 255 * box(6, 48, 16, 22)).astype(np.uint8)
    mask = Image.fromarray(values)
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0, *[0] * 756, 224, 224, 192])
    for name in "abcd":
        save(images(tmp_path, f"VOC/JPEGImages/{name}.jpg") / f"VOC/SegmentationClass/{name}.png", mask.convert(mode))
        save(tmp_path / f"VOC/SegmentationObject/{name}.png", box())
    (lists := tmp_path / "VOC/ImageSets/Segmentation").mkdir(parents=True)
    for part, text in {"train": "a\n", "val": "b\r\n", "trainval": "a\nb\nc\n", "test": "d"}.items():
        (lists / f"{part}.txt").write_text(text)
    (tmp_path / "VOC/labelmap.txt").write_text("# label:color\nbackground:0,0,0::\ncyst:128,0,0::\ntumour:0,128,0::\n")
    dataset = find_dataset(tmp_path)
    assert_drawn(dataset, {f"VOC/JPEGImages/{name}.jpg": 2 * box() for name in "abcd"})
    assert dataset.class_names == ("cyst", "tumour")
    assert dataset.outlines(dataset.cases[0]).ignored.area == 16 * 22 - 12 * 18
    assert [dataset.records[case].part for case in dataset.cases] == ["train", "val", "train", "test"]
    (lists / "test.txt").write_text("a")
    dataset = find_dataset(tmp_path)
    assert dataset.records[dataset.cases[0]].part == "test"
    assert "1 images are on two split lists" in said(dataset)


def test_roboflow_masks_go_by_the_names_in_each_folder(tmp_path):
    files = {
        "test/a_png.rf.0f3a9c1e7b5d2a48": "1, tumour\n2, cyst",
        "train/b_png.rf.9c1e7b5d2a480f3a": "1, cyst\n2, tumour",
    }
    for stem, rows in files.items():
        save(images(tmp_path, f"{stem}.jpg") / f"{stem}_mask.png", box().astype(np.uint8))
        (tmp_path / stem).with_name("_classes.csv").write_text(f"Pixel Value, Class\n0, background\n{rows}")
    dataset = find_dataset(tmp_path)
    assert_drawn(dataset, {f"{stem}.jpg": label * box() for stem, label in zip(files, (2, 1), strict=True)})
    assert (dataset.class_names, dataset.problems) == (("cyst", "tumour"), [])
    (tmp_path / "train/_classes.csv").write_bytes((tmp_path / "test/_classes.csv").read_bytes())
    assert find_dataset(tmp_path).class_names == ("tumour", "cyst")


def test_ph2(tmp_path):
    pairs = {f"IMD{n}/IMD{n}_Dermoscopic_Image/IMD{n}.bmp": [f"IMD{n}/IMD{n}_lesion/IMD{n}_lesion.bmp"] for n in (2, 3)}
    save(write(tmp_path, pairs) / "IMD2/IMD2_roi/IMD2_R1_Label3.bmp", box(30))
    dataset = find_dataset(tmp_path)
    assert pairs_of(dataset) == pairs
    assert "IMD2_R1_Label3.bmp" in said(dataset)


def test_annotations_that_are_not_used_are_listed_and_can_be_chosen(tmp_path):
    write(tmp_path, {"a.png": ["a_mask.png"]})
    labelme(tmp_path / "a.json", ("x", "polygon", BOX))
    (tmp_path / "a.mat").write_bytes(b"MATLAB")
    dataset = find_dataset(tmp_path)
    assert_drawn(dataset, {"a.png": box(left=4)})
    assert "LabelMe files are not used: a.json" in said(dataset)
    assert "no format that mfseg reads are not used: a.mat" in said(dataset)
    for option in ("masks", "annotations"):
        assert_drawn(find_dataset(tmp_path, **{option: "*.json"}), {"a.png": box()})


def test_an_image_is_not_healthy_while_another_format_outlines_it(tmp_path):
    write(tmp_path, {"a.png": [], "b.png": ["b_mask.png"], "c.png": [], "d.png": [], "e.png": []})
    save(tmp_path / "c_mask.png", box() & False)
    for name in "abcde":
        labelme(tmp_path / f"{name}.json", *[("x", "polygon", BOX)] * (name == "a"))
    dump(tmp_path / "d.geojson", feature("Polygon", [BOX]))
    assert_drawn(find_dataset(tmp_path), {"a.png": box(), "c.png": 0, "e.png": 0})
