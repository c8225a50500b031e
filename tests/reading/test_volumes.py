import itk
import nibabel
import numpy as np
import pytest
from PIL import Image
from reading.samples import BLOB, SHAPE, blob, dicom, loop, picture, rgb

from mfseg.errors import InputError
from mfseg.reading import read, read_stored

pytestmark = pytest.mark.filterwarnings("ignore:builtin type")

SUFFIXES = ["nii", "nii.gz", "nrrd", "nhdr", "mha", "mhd"]
GREY = picture()[..., 0].copy()


def nrrd(path, voxels, fields, dtype="uint8"):
    sizes = " ".join(map(str, voxels.shape[::-1]))
    lines = ["NRRD0004", f"type: {dtype}", f"dimension: {voxels.ndim}", f"sizes: {sizes}"]
    path.write_bytes("\n".join([*lines, "encoding: raw", *fields, "", ""]).encode() + voxels.tobytes())
    return path


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("source", ["png", "dcm"])
def test_a_mask_that_itk_saves_over_a_picture_lines_up(tmp_path, source, suffix):
    path = tmp_path / f"a.{source}"
    if source == "png":
        Image.fromarray(GREY).save(path)
    else:
        dicom(path, [GREY], ImageOrientationPatient=[0, 1, 0, 0, 0, -1], ImagePositionPatient=[5, 6, 7])
    reader = itk.ImageFileReader[itk.Image[itk.UC, 3]].New(FileName=str(path))
    reader.Update()
    mask = itk.image_from_array((itk.array_from_image(reader.GetOutput()) > 127).astype(np.int16) * 300)
    mask.CopyInformation(reader.GetOutput())
    itk.imwrite(mask, tmp_path / f"mask.{suffix}", compression=True)
    assert np.array_equal(read_stored(tmp_path / f"mask.{suffix}")[0, ..., 0], (read(path)[0][..., 0] > 127) * 300)
    assert read(tmp_path / f"mask.{suffix}").spacing_mm is None


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha"])
@pytest.mark.parametrize("voxels", [GREY, picture(), loop(3)[..., 0].copy(), loop(2)], ids=["2d", "rgb", "3d", "both"])
def test_frames_colours_and_spacing(tmp_path, suffix, voxels):
    is_colour = voxels.shape[-1] == 3
    image = itk.image_from_array(voxels, is_vector=is_colour)
    image.SetSpacing([0.3, 0.1, 2.0][: image.GetImageDimension()])
    itk.imwrite(image, path := tmp_path / f"a.{suffix}")
    scan = read(path)
    assert np.array_equal(list(scan), (voxels if is_colour else rgb(voxels)).reshape(-1, *SHAPE, 3))
    assert scan.spacing_mm == pytest.approx((0.1, 0.3))


@pytest.mark.parametrize(
    ("shape", "steps"),
    [((80, 48, 1), [300, 100, 7]), ((80, 1, 48), [300, 7, 100]), ((1, 80, 48), [7, 300, 100])],
)
def test_one_slice_along_any_axis_in_microns(tmp_path, shape, steps):
    image = nibabel.Nifti1Image(GREY.T.reshape(shape).astype(np.float32), np.diag([*steps, 1]))
    image.header.set_xyzt_units("micron")
    nibabel.save(image, path := tmp_path / "a.nii.gz")
    scan = read(path)
    assert np.array_equal(list(scan), [rgb(GREY)])
    assert scan.spacing_mm == pytest.approx((0.1, 0.3))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int32", "int64", "float", "double"])
def test_nrrd_labels_of_any_type(tmp_path, dtype):
    labels = (blob() * 3).astype({"float": "float32"}.get(dtype, dtype))
    stored = read_stored(nrrd(tmp_path / "a.nrrd", labels, ["endian: little"], dtype))
    assert np.array_equal(stored, labels[None, ..., None])
    assert (stored.dtype.kind == "f") == (labels.dtype.kind == "f")


def test_a_time_series_is_a_loop(tmp_path):
    frames = loop(3)[..., 0]
    nibabel.save(nibabel.Nifti1Image(frames.T[:, :, None], np.eye(4)), path := tmp_path / "a.nii")
    assert np.array_equal(list(read(path)), rgb(frames))


@pytest.mark.parametrize(("unit", "spacing"), [("microns", (0.002, 0.004)), ("pixel", None)])
def test_nrrd_units(tmp_path, unit, spacing):
    path = nrrd(tmp_path / "a.nrrd", GREY, ["spacings: 4 2", f'units: "{unit}" "{unit}"'])
    assert read(path).spacing_mm == (spacing and pytest.approx(spacing))


def test_a_slicer_segmentation_cropped_and_in_layers(tmp_path):
    layers = np.zeros((1, 16, 24, 2), np.uint8)
    layers[..., 0], layers[:, :4, :5, 1] = 1, 1
    fields = [
        "space: left-posterior-superior",
        "space directions: none (1,0,0) (0,1,0) (0,0,1)",
        "kinds: list domain domain domain",
        "space origin: (48,8,0)",
        *(f"Segment{n}_{field}" for n in (0, 1) for field in (f"ID:=S{n}", "LabelValue:=1", f"Layer:={n}")),
        "Segmentation_ConversionParameters:=Smoothing factor|0.5|Range 0 to 1&"
        "Reference image geometry|-1;0;0;0;0;-1;0;0;0;0;1;0;0;0;0;1;0;79;0;47;0;0;|Geometry&",
        "Segmentation_ReferenceImageExtentOffset:=48 8 0",
    ]
    expected = blob().astype(int)
    expected[BLOB][:4, :5] = 2
    assert np.array_equal(read_stored(nrrd(tmp_path / "a.seg.nrrd", layers, fields)), expected[None, ..., None])


@pytest.mark.parametrize("suffix", ["nii", "nii.gz", "nrrd", "mha"])
def test_half_a_volume_is_refused(tmp_path, suffix):
    noise = np.random.default_rng(0).integers(0, 256, (2, *SHAPE), np.uint8)
    itk.imwrite(itk.image_from_array(noise), path := tmp_path / f"a.{suffix}")
    path.write_bytes(path.read_bytes()[:4000])
    with pytest.raises(InputError, match=f"a.{suffix}"):
        read(path)


def test_a_huge_volume_is_refused_from_its_header(tmp_path):
    (path := tmp_path / "a.nrrd").write_text(
        "NRRD0004\ntype: uint8\ndimension: 3\nsizes: 4000 4000 900\nencoding: raw\n\n"
    )
    with pytest.raises(InputError, match="over the limit"):
        read(path)


def test_a_metaimage_with_absurdly_many_axes_is_refused(tmp_path):
    (path := tmp_path / "a.mha").write_text("NDims = 93\nOffset = 0 0\nDimSize = 6 6\nElementDataFile = LOCAL\n")
    with pytest.raises(InputError, match="more than four axes"):
        read(path)


@pytest.mark.parametrize("suffix", ["mha", "nrrd", "nii.gz"])
@pytest.mark.parametrize("dots", [72, 96, 300])
def test_a_converted_photographs_dots_per_inch_are_no_scale(tmp_path, suffix, dots):
    image = itk.image_from_array(GREY)
    image.SetSpacing([25.4 / dots] * 2)
    itk.imwrite(image, path := tmp_path / f"a.{suffix}")
    scan = read(path)
    assert scan.spacing_mm is None and "dots per inch" in scan.warnings[0]
