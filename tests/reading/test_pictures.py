import struct
import zlib

import cv2
import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image, ImageOps
from reading.samples import SHAPE, blob, difference, encoded, loop, picture, rgb

from mfseg.errors import InputError
from mfseg.reading import exif_orientation, read, read_stored, upright

GREY = picture()[..., 0]
LABELS = np.where(blob(), 300, 2).astype(np.uint16)


def oriented(orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.mark.parametrize(
    ("suffix", "modes"),
    [
        ("png", "1 L LA P RGB RGBA"),
        ("jpg", "L RGB CMYK"),
        ("tif", "1 L LA P RGB RGBA CMYK YCbCr"),
        ("bmp", "1 L P RGB"),
        ("gif", "L P"),
        ("webp", "RGB"),
        ("ppm", "L RGB"),
    ],
)
def test_every_mode_shows_as_pillow_shows_it(tmp_path, suffix, modes):
    for mode in modes.split():
        path = tmp_path / f"{mode}.{suffix}"
        Image.fromarray(picture()).convert(mode).save(path, dpi=(300, 300))
        scan = read(path)
        with Image.open(path) as image:
            assert difference(scan[0], np.array(image.convert("RGB"))).max() <= 2, mode
        assert (len(scan), scan.shape, scan.spacing_mm, scan.patient_id) == (1, SHAPE, None, None)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_orientation_is_applied_once(tmp_path, suffix, orientation):
    path, stored = tmp_path / f"a.{suffix}", Image.fromarray(picture())
    stored.save(path, exif=oriented(orientation), **({"quality": 98, "subsampling": 0} if suffix == "jpg" else {}))
    stored.getexif()[0x0112] = orientation
    expected = np.array(ImageOps.exif_transpose(stored))
    scan = read(path)
    assert (scan.shape, exif_orientation(path)) == (expected.shape[:2], orientation)
    assert difference(scan[0], expected).mean() < 1
    assert difference(read_stored(path)[0], expected).mean() < 1
    assert np.array_equal(upright(blob(), orientation), expected[..., 0] > 127)


@pytest.mark.parametrize("suffix", ["png", "tif"])
@pytest.mark.parametrize("factor", [1, 4, 16, 64, 257])
def test_sixteen_bit_files_are_scaled_by_the_depth_they_use(tmp_path, suffix, factor):
    for pixels in (rgb(GREY), picture()):
        values = pixels * np.uint16(factor)
        stored = values[..., ::-1] if pixels[..., 1:].std(axis=2).any() else values[..., 0]
        cv2.imwrite(str(path := tmp_path / f"a.{suffix}"), stored)
        assert difference(read(path)[0], pixels).max() <= 1
        assert (read_stored(path)[0] == values).all()


def test_fractions_show_over_their_own_range(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", np.array([[-0.5, 0.0, np.nan, 2.0]]))
    assert read(path)[0][0, :, 0].tolist() == [0, 51, 0, 255]


@pytest.mark.parametrize("options", [{"compression": "lzw"}, {"tile": (16, 16)}, {"byteorder": ">"}, {"bigtiff": True}])
@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.float64])
def test_tiff_labels_keep_their_values(tmp_path, dtype, options):
    tifffile.imwrite(path := tmp_path / "a.tif", LABELS.astype(dtype), **options)
    assert np.array_equal(read_stored(path), LABELS[None, ..., None])


def test_tiff_planes_and_jpeg(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", picture().transpose(2, 0, 1), photometric="rgb", planarconfig=2)
    assert np.array_equal(read(path)[0], picture())
    tifffile.imwrite(path, picture(), compression="jpeg")
    assert difference(read(path)[0], picture()).mean() < 4


def test_tiff_pages_of_one_size_are_frames(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif") as tiff:
        for page in [*loop(3), picture()[:9]]:
            tiff.write(page)
    scan = read(path)
    assert np.array_equal(list(scan), loop(3))
    assert "1 of its 4 pages" in scan.warnings[0]
    path.write_bytes(path.read_bytes()[: picture().nbytes * 3 // 2])
    with pytest.raises(InputError, match="cut short"):
        read(path)


@pytest.mark.parametrize(("format", "frames"), [("GIF", 3), ("PNG", 3), ("MPO", 1)])
def test_animations_are_loops_but_a_phones_extra_pictures_are_not(tmp_path, format, frames):
    first, *rest = map(Image.fromarray, loop(3))
    first.save(path := tmp_path / "a", format, save_all=True, append_images=rest)
    assert difference(list(read(path)), loop(frames)).mean(axis=(1, 2, 3)).max() < 4


def test_masks_keep_indices_bits_and_alpha(tmp_path):
    path = tmp_path / "a.png"
    indexed = Image.fromarray(blob().astype(np.uint8))
    indexed.putpalette([0, 0, 0, 128, 0, 0])
    for image in (indexed, Image.fromarray(blob())):
        image.save(path)
        assert read_stored(path).dtype == np.uint8
        assert np.array_equal(read_stored(path), blob()[None, ..., None])
    in_alpha = np.dstack([np.zeros_like(picture()), blob() * np.uint8(255)])
    Image.fromarray(in_alpha).save(path)
    assert np.array_equal(read_stored(path)[0], in_alpha)


@given(
    arrays(np.uint8, st.tuples(st.integers(1, 9), st.integers(1, 9), st.just(3))),
    st.sampled_from(["PNG", "BMP", "TIFF"]),
)
def test_any_small_picture_comes_back_whatever_its_name(tmp_path_factory, pixels, format):
    path = tmp_path_factory.getbasetemp() / "초음파 [é] %d.JPG"
    path.write_bytes(encoded(pixels, format))
    assert np.array_equal(read(path)[0], pixels)


@pytest.mark.parametrize(
    ("format", "options"), [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {}), ("BMP", {}), ("TIFF", {})]
)
def test_a_picture_cut_anywhere_is_refused(tmp_path, format, options):
    whole = encoded(np.random.default_rng(0).integers(0, 256, (*SHAPE, 3), np.uint8), format, **options)
    for length in range(5, len(whole) - 30, len(whole) // 25):
        (path := tmp_path / "half.jpg").write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"half\.jpg"):
            read(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "empty"), (b"<html>", "not an image"), (b"\0\0\0\x18ftypheic", "HEIC"), (None, "no such file")],
)
def test_other_refusals(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.png").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.png: .*{cause}"):
        read(tmp_path / "a.png")


@pytest.mark.parametrize("side", [9_000, 60_000])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, side):
    data = bytearray(encoded(GREY, "PNG"))
    data[16:24] = struct.pack(">2I", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (path := tmp_path / "a.png").write_bytes(data)
    with pytest.raises(InputError, match="over the limit of 80,000,000 pixels"):
        read(path)
