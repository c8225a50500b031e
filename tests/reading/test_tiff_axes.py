import numpy as np
import pytest
import tifffile
from reading.samples import SHAPE, loop, picture, rgb

from mfseg.errors import InputError
from mfseg.reading import read, read_stored

KINDS = {"imagej": {"imagej": True}, "ome": {"ome": True}, "shaped": {}}


def saved(path, frames, axes, **options):
    """T x Y x X x C `frames`, stored in the order of `axes`, where Z may stand for T."""
    values = np.einsum(f"TYXC->{axes.replace('Z', 'T')}", frames)
    tifffile.imwrite(path, values, metadata={"axes": axes}, **options)
    return path


@pytest.mark.parametrize("channels", [2, 3])
@pytest.mark.parametrize(
    ("kind", "axes"),
    [(kind, axes) for kind in KINDS for axes in ("CYX", "TCYX", "ZCYX")]
    + [("ome", "CZYX"), ("shaped", "CTYX"), ("shaped", "YXC"), ("shaped", "TYXC"), ("shaped", "XYCT")],
)
def test_channels_make_one_picture_for_each_frame(tmp_path, kind, axes, channels):
    frames = loop(5 if len(axes) == 4 else 1)
    frames[..., channels:] = 0
    options = KINDS[kind] | {"photometric": "minisblack"}
    path = saved(tmp_path / "a.tif", frames[..., :channels], axes, **options)
    assert np.array_equal(list(read(path)), frames) and np.array_equal(read_stored(path), frames)


@pytest.mark.parametrize(("axes", "photometric"), [("ZYX", "rgb"), ("YXT", "rgb"), ("YXT", "minisblack")])
def test_three_stated_frames_are_not_colours(tmp_path, axes, photometric):
    frames = loop(3)[..., :1]
    path = saved(tmp_path / "a.tif", frames, axes, photometric=photometric)
    assert np.array_equal(list(read(path)), rgb(frames[..., 0]))


def test_an_imagej_stack_with_a_single_directory_has_all_its_frames(tmp_path):
    frames = loop()[..., :1]
    assert np.array_equal(
        list(read(saved(tmp_path / "a.tif", frames, "TYX", imagej=True, truncate=True))), rgb(frames[..., 0])
    )


def test_each_channel_is_scaled_alone_and_a_fourth_is_grey(tmp_path):
    values = np.zeros((1, *SHAPE, 4), np.uint16)
    for channel, peak in enumerate([1023, 4095, 65535, 255]):
        values[0, 10 * channel : 10 * channel + 10, :, channel] = peak
    shown = read(saved(tmp_path / "a.tif", values, "CYX", imagej=True))[0]
    assert shown[5::10, 0].tolist() == [[255, 0, 0], [0, 255, 0], [0, 0, 255], [255, 255, 255], [0, 0, 0]]


def test_further_samples_that_are_not_transparency_are_channels(tmp_path):
    tifffile.imwrite(path := tmp_path / "a.tif", picture()[..., :2], photometric="minisblack", planarconfig="contig")
    assert np.array_equal(read(path)[0], picture() * (1, 1, 0))


def test_the_positions_of_an_ome_file_are_frames(tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "a.tif", ome=True) as tiff:
        for frame in loop(2):
            tiff.write(frame.transpose(2, 0, 1), photometric="minisblack", metadata={"axes": "CYX"})
    assert np.array_equal(list(read(path)), loop(2))


def test_too_many_channels_are_refused(tmp_path):
    with pytest.raises(InputError, match=r"a\.tif: it has 9 channels"):
        read(saved(tmp_path / "a.tif", np.zeros((1, *SHAPE, 9), np.uint8), "CYX", imagej=True))
