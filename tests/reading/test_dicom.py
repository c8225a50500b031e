import struct
import tracemalloc

import cv2
import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import apply_windowing
from reading.samples import (
    BLOB,
    SHAPE,
    blob,
    dicom,
    difference,
    encoded,
    h264,
    item,
    loop,
    picture,
    region,
    rgb,
    video,
)

from mfseg.errors import InputError
from mfseg.reading import NotAnImage, read, read_stored, tissue_window

GREY = picture()[..., 0]
PLAIN = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian]


def lookup_table(entries, first_index, bits):
    table = pydicom.Dataset()
    table.add_new("LUTDescriptor", "US", [len(entries), first_index, bits])
    table.add_new("LUTData", "OW", entries.astype("<u2").tobytes())
    return table


@pytest.fixture
def path(tmp_path):
    return tmp_path / "scan.dcm"


def ybr(pixels):
    return np.array(Image.fromarray(pixels).convert("YCbCr"))


@pytest.mark.parametrize("syntax", [*PLAIN, uid.ExplicitVRBigEndian])
def test_three_grey_frames_are_not_one_colour_frame(path, syntax):
    frames = loop(3)[..., 0]
    scan = read(dicom(path, frames, syntax=syntax, FrameTime=40))
    assert np.array_equal(list(scan), rgb(frames))
    assert np.array_equal(scan[-2], rgb(frames[1]))
    assert (scan.patient_id, scan.modality, scan.spacing_mm, scan.frames_per_second) == ("P7", "US", None, 25)


@pytest.mark.parametrize("implicit", [True, False])
def test_a_bare_data_set(path, implicit):
    dataset = pydicom.dcmread(dicom(path, [picture()]))
    dataset.preamble = None
    del dataset.file_meta
    dataset.save_as(path.with_name("IM1"), implicit_vr=implicit, little_endian=True)
    assert np.array_equal(read(path.with_name("IM1"))[0], picture())


def test_planes_of_ybr(path):
    dicom(path, [picture()], "YBR_FULL", PlanarConfiguration=1, PixelData=ybr(picture()).transpose(2, 0, 1).tobytes())
    assert difference(read(path)[0], picture()).max() <= 3


def test_full_chroma_labelled_as_halved(path):
    assert difference(read(dicom(path, [ybr(picture())], "YBR_FULL_422"))[0], picture()).max() <= 3


def test_monochrome1_is_inverted_for_display_only(path):
    dicom(path, [255 - GREY], "MONOCHROME1")
    assert np.array_equal(read(path)[0], rgb(GREY))
    assert np.array_equal(read_stored(path), 255 - GREY[None, ..., None])


@pytest.mark.parametrize(
    ("syntax", "order"), [(uid.ImplicitVRLittleEndian, "<"), (uid.ExplicitVRBigEndian, ">")], ids=["little", "big"]
)
@pytest.mark.parametrize(("bits", "entry", "factor"), [(16, "u2", 256), (16, "u2", 1), (8, "u1", 1), (8, "u2", 1)])
def test_palettes(path, syntax, order, bits, entry, factor):
    colours = np.zeros((300, 3), int)
    colours[0], colours[299] = (10, 20, 60), (230, 140, 30)
    tables = {}
    for name, values in zip(["Red", "Green", "Blue"], colours.T * factor, strict=True):
        tables[f"{name}PaletteColorLookupTableDescriptor"] = [300, 100, bits]
        tables[f"{name}PaletteColorLookupTableData"] = values.astype(entry).view("u2").astype(f"{order}u2").tobytes()
    # One index lies below the table and the other above it.
    indices = np.where(blob(), 1000, 3).astype(f"{order}u2")
    dicom(path, indices[None], "PALETTE COLOR", syntax, **tables)
    assert difference(read(path)[0], picture()).max() <= 1
    assert np.array_equal(read_stored(path)[0, ..., 0], indices)


@pytest.mark.parametrize(
    ("attributes", "shown"),
    [
        ({}, [0, 51, 102, 255]),
        ({"WindowCenter": [500.5, 9], "WindowWidth": [1001, 9]}, [0, 51, 102, 255]),
        ({"WindowCenter": 228, "WindowWidth": 256}, [0, 100, 255, 255]),
        ({"WindowCenter": 128, "WindowWidth": 256, "RescaleSlope": 0.5, "RescaleIntercept": -50}, [0, 50, 150, 255]),
        ({"WindowCenter": "", "WindowWidth": "", "RescaleSlope": ""}, [0, 51, 102, 255]),
        (
            {"SharedFunctionalGroupsSequence": [item(FrameVOILUTSequence=[item(WindowCenter=228, WindowWidth=256)])]},
            [0, 100, 255, 255],
        ),
        ({"VOILUTSequence": [lookup_table(np.arange(1000) // 4, 0, 8)]}, [0, 50, 100, 249]),
        (
            {
                "SharedFunctionalGroupsSequence": [
                    item(FrameVOILUTSequence=[item(VOILUTSequence=[lookup_table(np.arange(1000) // 4, 0, 8)])])
                ]
            },
            [0, 50, 100, 249],
        ),
        ({"ModalityLUTSequence": [lookup_table(np.arange(256), 150, 16)]}, [0, 50, 250, 255]),
    ],
)
def test_deep_grey_goes_through_its_first_window_or_its_own_range(path, attributes, shown):
    dicom(path, np.array([[[0, 200, 400, 1000]]], np.uint16), BitsStored=12, **attributes)
    assert read(path)[0][0, :, 0].tolist() == shown


@pytest.mark.parametrize(
    ("function", "width"), [("LINEAR", 3), ("LINEAR_EXACT", 0.5), ("SIGMOID", 0.5), ("SIGMOID", 3)]
)
def test_window_functions_agree_with_pydicom(path, function, width):
    values = np.arange(0, 4000, 50, dtype=np.uint16)[None]
    window = {"WindowCenter": 2, "WindowWidth": width, "VOILUTFunction": function}
    eight_bit = item(**window, PhotometricInterpretation="MONOCHROME2", BitsStored=8, PixelRepresentation=0)
    dicom(path, [values], RescaleSlope=0.001, RescaleIntercept=0, **window)
    assert difference(read(path)[0][..., 0], apply_windowing(values / 1000, eight_bit)).max() <= 0.51


@pytest.mark.parametrize(
    ("dtype", "padding", "stated"),
    [
        (np.int16, -2000, [("SS", -2000)]),
        (np.int16, -2000, [("US", 63536)]),
        (np.uint16, 4000, [("US", 4000)]),
        (np.uint16, 5, [("US", 0), ("US", 9)]),
    ],
)
def test_padding_is_black_and_not_part_of_the_range(path, dtype, padding, stated):
    values = (1000 + 255 * blob()).astype(dtype)
    values[30:], values[:4] = padding, 1100
    dataset = pydicom.dcmread(dicom(path, [values], RescaleSlope=2, RescaleIntercept=-1024))
    for keyword, element in zip(["PixelPaddingValue", "PixelPaddingRangeLimit"], stated, strict=False):
        dataset.add_new(keyword, *element)
    dataset.save_as(path)
    assert read(path)[0][[0, 5, 10, 40], 60, 0].tolist() == [100, 0, 255, 0]


LOSSLESS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(
        frame, lossless=True, bitspersample=8 * frame.itemsize, **({"outcolorspace": "RGB"} if frame.ndim == 3 else {})
    ),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: encoded(frame, "JPEG2000", no_jp2=True),
    uid.HTJ2KLossless: lambda frame: imagecodecs.htj2k_encode(frame, reversible=True),
}


@pytest.mark.parametrize("syntax", LOSSLESS, ids=lambda syntax: syntax.keyword)
@pytest.mark.parametrize("frames", [loop(2), loop(2)[..., 0].copy(), loop(2)[..., 0] * np.uint16(200)])
def test_lossless_encodings(path, syntax, frames):
    dicom(path, frames, syntax=syntax, compressed=[LOSSLESS[syntax](frame) for frame in frames])
    assert np.array_equal(read_stored(path).squeeze(), frames)


@pytest.mark.parametrize("syntax", [uid.JPEGLosslessSV1, uid.JPEGLSLossless])
def test_lossless_ybr_and_signed_values(path, syntax):
    dicom(path, [picture()], "YBR_FULL", syntax, [LOSSLESS[syntax](ybr(picture()))])
    assert difference(read(path)[0], picture()).max() <= 3
    signed = GREY.astype(np.int16) * 8 - 1000
    dicom(path, [signed], None, syntax, [LOSSLESS[syntax](signed.view(np.uint16) & 0xFFF)], BitsStored=12)
    assert np.array_equal(read_stored(path).squeeze(), signed)


def test_twelve_bit_jpeg(path):
    values = GREY * np.uint16(16)
    data = imagecodecs.jpeg8_encode(values, level=98, bitspersample=12)
    dicom(path, [values], None, uid.JPEGExtended12Bit, [data], BitsStored=12)
    assert difference(read_stored(path).squeeze(), values).max() < 16


@given(
    st.tuples(st.integers(1, 3), st.integers(1, 9), st.integers(1, 9), st.sampled_from([1, 3])).flatmap(
        lambda shape: arrays(st.sampled_from([np.uint8, np.uint16]), shape)
    ),
    st.booleans(),
)
def test_any_small_array_comes_back_plain_or_from_pydicoms_rle(tmp_path_factory, frames, as_rle):
    path = dicom(tmp_path_factory.getbasetemp() / "any.dcm", frames if frames.shape[3] == 3 else frames[..., 0])
    if as_rle:
        dataset = pydicom.dcmread(path)
        dataset.compress(uid.RLELossless, encoding_plugin="pydicom")
        dataset.save_as(path)
    assert np.array_equal(read_stored(path), frames)


@pytest.mark.parametrize(
    "sop_class", [uid.UltrasoundImageStorage, uid.VLPhotographicImageStorage, uid.DermoscopicPhotographyImageStorage]
)
@pytest.mark.parametrize("label", ["YBR_FULL_422", "RGB"])
@pytest.mark.parametrize("holds_rgb", [False, True])
def test_jpeg_has_true_colours_whatever_its_label(path, sop_class, label, holds_rgb):
    data = encoded(picture(), quality=98, keep_rgb=holds_rgb, subsampling=0)
    scan = read(dicom(path, [picture()], label, uid.JPEGBaseline8Bit, [data], SOPClassUID=sop_class))
    assert difference(scan[0], picture()).mean() < 1
    assert scan.spacing_mm is None


def test_jpeg_with_no_marker_is_what_its_label_says(path):
    data = imagecodecs.jpeg8_encode(picture(), 98, colorspace="YCbCr", outcolorspace="YCbCr", subsampling="444")
    bare = data[:2] + data[data.index(b"\xff\xdb") :]
    assert difference(read(dicom(path, [picture()], "RGB", uid.JPEGBaseline8Bit, [bare]))[0], picture()).mean() < 1


@pytest.mark.parametrize(
    ("pixels", "label", "options"),
    [
        (picture(), "RGB", {"subsampling": 1}),
        (picture(), "RGB", {"subsampling": 2}),
        (rgb(GREY), "RGB", {"subsampling": 0}),
        (picture(), "YBR_FULL", {"subsampling": 0}),
        (picture(), "YBR_FULL_422", {"subsampling": 0, "keep_rgb": True}),
    ],
)
def test_jpeg_with_no_marker_is_what_its_stream_shows(path, pixels, label, options):
    data = encoded(pixels, quality=98, **options)
    bare = data[:2] + data[data.index(b"\xff\xdb") :]
    assert difference(read(dicom(path, [pixels], label, uid.JPEGBaseline8Bit, [bare]))[0], pixels).mean() < 2


@pytest.mark.parametrize(("stored", "transform"), [(picture(), 1), (ybr(picture()), 0)])
def test_jpeg_2000_is_converted_from_ybr_only_once(path, stored, transform):
    data = encoded(stored, "JPEG2000", no_jp2=True, mct=transform)
    assert difference(read(dicom(path, [stored], "YBR_FULL", uid.JPEG2000Lossless, [data]))[0], picture()).max() <= 3


@pytest.mark.parametrize(("fragments", "has_table"), [(1, True), (1, False), (3, True), (3, False)])
def test_jpeg_frames_come_in_order_however_they_are_fragmented(path, fragments, has_table):
    data = [encoded(frame, quality=95, subsampling=1) for frame in loop()]
    dicom(path, loop(), "YBR_FULL_422", uid.JPEGBaseline8Bit, data, PixelData=encapsulate(data, fragments, has_table))
    assert difference(list(read(path)), loop()).mean(axis=(1, 2, 3)).max() < 2


def test_memory_is_flat_in_the_length_of_a_loop(path):
    frames = np.broadcast_to(np.tile(picture(), (3, 3, 1)), (300, 144, 240, 3))
    dicom(path, frames, "YBR_FULL_422", uid.JPEGBaseline8Bit, [encoded(frames[0])] * 300)
    read(path)
    tracemalloc.start()
    count = sum(1 for _ in read(path))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300
    assert peak < 10 * frames[0].nbytes


@pytest.mark.parametrize("syntax", [uid.MPEG4HP41, uid.MPEG4HP41F, uid.MPEG2MPML], ids=["h264", "in parts", "mpeg2"])
def test_mpeg(path, syntax):
    data = video(path.with_suffix(".ts"), loop(), "mpg2").read_bytes() if syntax == uid.MPEG2MPML else h264(loop())
    parts = [data[:1000], data[1000:]] if syntax == uid.MPEG4HP41F else [data]
    scan = read(dicom(path, loop(), "YBR_PARTIAL_420", syntax, parts))
    assert difference(list(scan), loop()).mean(axis=(1, 2, 3)).max() < 4
    assert difference(scan[1], loop()[1]).mean() < 4


def test_a_clip_with_too_few_frames_names_the_first_that_is_missing(path):
    scan = read(dicom(path, loop(), "YBR_PARTIAL_420", uid.MPEG4HP41, [h264(loop(3))]))
    with pytest.raises(InputError, match="frame 3 cannot be decoded: the video ends after 3 frames"):
        list(scan)


@pytest.mark.parametrize(
    ("attributes", "spacing", "window"),
    [
        ({"PixelSpacing": [0.1, 0.3]}, (0.1, 0.3), np.s_[0:48, 0:80]),
        ({"PixelSpacing": [0, 0]}, None, np.s_[0:48, 0:80]),
        ({"ImagerPixelSpacing": [0.1, 0.1]}, None, np.s_[0:48, 0:80]),
        (
            {"SharedFunctionalGroupsSequence": [item(PixelMeasuresSequence=[item(PixelSpacing=[0.2, 0.4])])]},
            (0.2, 0.4),
            np.s_[0:48, 0:80],
        ),
    ],
)
def test_scale_without_regions(path, attributes, spacing, window):
    scan = read(dicom(path, [GREY], **attributes))
    assert (scan.spacing_mm, tissue_window(scan[0])) == (spacing, window)


SPECTRUM = region(30, 0, 47, 79, 5, RegionSpatialFormat=3, PhysicalUnitsXDirection=4, PhysicalUnitsYDirection=7)


@pytest.mark.parametrize(
    ("regions", "spacing", "window"),
    [
        ([region(4, 10, 39, 69, 0.1, 0.3)], (0.1, 0.3), np.s_[4:40, 10:70]),
        ([SPECTRUM, region(2, 10, 27, 69, 0.2)], (0.2, 0.2), np.s_[2:28, 10:70]),
        ([SPECTRUM], None, np.s_[0:48, 0:80]),
        ([region(0, 0, 47, 39, 0.1), region(4, 40, 40, 75, 0.2)], None, np.s_[0:48, 0:76]),
        ([region(4, 10, 48, 80, 0.1)], (0.1, 0.1), np.s_[4:48, 10:80]),
        ([region(4, 10, 90, 69, 0.1)], (0.1, 0.1), np.s_[4:48, 10:70]),
        ([region(4, 10, 39, 69, 0)], None, np.s_[4:40, 10:70]),
        ([region(0, 0, 0, 0, 0.1)], None, np.s_[0:48, 0:80]),
    ],
    ids=["one", "doppler", "trace only", "two panes", "one too far", "cropped", "zero scale", "no extent"],
)
def test_scale_and_tissue_from_regions(path, regions, spacing, window):
    scan = read(dicom(path, [GREY], SequenceOfUltrasoundRegions=regions, PixelSpacing=[1, 1]))
    assert scan.spacing_mm == (spacing and pytest.approx(spacing))
    assert (tissue_window(scan[0]), scan.warnings) == (window, [])


@pytest.mark.parametrize(
    ("regions", "window"),
    [
        ([region(0, 0, 0, 0, 0.1)], np.s_[0:48, 0:80]),
        ([region(4, 10, 39, 69, 0)], np.s_[4:40, 10:70]),
        ([region(4, 10, 39, 69, 1, PhysicalUnitsXDirection=0)], np.s_[4:40, 10:70]),
    ],
)
def test_pixel_spacing_stands_in_for_a_placeholder_region(path, regions, window):
    scan = read(dicom(path, [GREY], SequenceOfUltrasoundRegions=regions, PixelSpacing=[0.2, 0.3]))
    assert (scan.spacing_mm, tissue_window(scan[0])) == ((0.2, 0.3), window)


@pytest.mark.parametrize("layout", [4, 5])
def test_a_waveform_or_drawing_in_centimetres_is_not_tissue(path, layout):
    regions = [region(2, 10, 27, 69, 0.2), region(30, 0, 47, 79, 0.5, RegionSpatialFormat=layout)]
    scan = read(dicom(path, [GREY], SequenceOfUltrasoundRegions=regions))
    assert (scan.spacing_mm, tissue_window(scan[0])) == (pytest.approx((0.2, 0.2)), np.s_[2:28, 10:70])


def screen(box, is_fan):
    """A 600 x 800 ultrasound screen with speckle in `box`, a line of text and a grey bar."""
    top, left, bottom, right = box
    tissue = np.zeros((600, 800), np.uint8)
    if is_fan:
        cv2.ellipse(tissue, ((left + right) // 2, top), (bottom - top,) * 2, 0, 62, 118, 1, -1)
    else:
        tissue[top:bottom, left:right] = 1
    pixels = tissue * np.random.default_rng(0).integers(20, 200, tissue.shape, np.uint8)
    pixels[100:300, 10:25] = 128
    return cv2.putText(pixels, "Hospital 12:00 5 MHz", (20, 30), cv2.FONT_HERSHEY_PLAIN, 2, 255)


def with_region(path, pixels, box):
    top, left, bottom, right = box
    return read(dicom(path, [pixels], SequenceOfUltrasoundRegions=[region(top, left, bottom - 1, right - 1, 0.1)]))


@pytest.mark.parametrize(
    ("box", "is_fan", "factor"),
    [
        ((100, 200, 500, 600), False, 0.8),
        ((100, 200, 500, 600), True, 0.8),
        ((60, 150, 580, 650), True, 0.9),
        ((60, 100, 380, 780), False, 0.8),
        ((100, 200, 400, 600), False, 0.8),
        ((100, 200, 500, 600), False, 1.28),
    ],
    ids=["overruns below", "a fan", "a little", "overruns right", "no overrun", "enlarged"],
)
def test_a_resized_screen_has_no_scale(path, box, is_fan, factor):
    pixels = screen(box, is_fan)
    assert with_region(path, pixels, box).spacing_mm == pytest.approx((0.1, 0.1))
    scan = with_region(path, cv2.resize(pixels, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA), box)
    assert (scan.spacing_mm, scan[0].regions) == (None, ()) and "--spacing-mm" in scan.warnings[0]


@pytest.mark.parametrize("is_fan", [False, True])
@pytest.mark.parametrize("kept", [np.s_[:480], np.s_[:300], np.s_[:, :500]])
def test_a_screen_with_a_side_cut_off_keeps_its_scale(path, is_fan, kept):
    scan = with_region(path, screen(box := (100, 200, 500, 600), is_fan)[kept], box)
    assert (scan[0].regions[0].spacing_mm, scan.warnings) == (pytest.approx((0.1, 0.1)), [])


@pytest.mark.parametrize(("modality", "spacing"), [("XC", None), ("OT", None), ("CR", (0.127, 0.127))])
def test_a_photographs_dots_per_inch_are_no_scale(path, modality, spacing):
    assert read(dicom(path, [GREY], Modality=modality, PixelSpacing=[0.127, 0.127])).spacing_mm == spacing


def test_a_shrunk_picture_has_no_scale_and_says_so(path):
    scan = read(dicom(path, [GREY], SequenceOfUltrasoundRegions=[region(8, 20, 90, 150, 0.1)]))
    assert (scan.spacing_mm, tissue_window(scan[0])) == (None, np.s_[0:48, 0:80])
    assert "shrunk" in scan.warnings[0]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("compressed", [None, [encoded(frame) for frame in loop()]], ids=["plain", "jpeg"])
def test_a_file_cut_anywhere_is_refused_and_not_passed_over(path, compressed):
    syntax = uid.JPEGBaseline8Bit if compressed else uid.ExplicitVRLittleEndian
    whole = dicom(path, loop(), None, syntax, compressed).read_bytes()
    for length in [*range(0, 800, 7), len(whole) // 2, len(whole) - 20]:
        path.write_bytes(whole[:length])
        with pytest.raises(InputError, match=r"scan\.dcm") as raised:
            read(path)
        assert not isinstance(raised.value, NotAnImage), length


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"Rows": 60000, "Columns": 60000}, "60000 x 60000 is over the limit"),
        ({"NumberOfFrames": 2_000_000}, "2,000,000 frames is over the limit"),
        ({"NumberOfFrames": 2}, "cut short"),
        ({"syntax": uid.RLELossless, "compressed": [struct.pack("<16I", 1, 1 << 31, *[0] * 14)]}, "RLE data is cut"),
        ({"photometric": "HSV"}, "'HSV' is not read"),
        ({"syntax": uid.JPEG2000MC, "compressed": [b"12"]}, "JPEG 2000 Part 2 Multi-component .* is not read"),
        ({"syntax": uid.JPEGBaseline8Bit, "compressed": [encoded(GREY)[:-40]]}, "cut short"),
        ({"syntax": uid.JPEGBaseline8Bit, "compressed": [encoded(GREY[BLOB])]}, "its header says"),
        ({"syntax": uid.JPEGBaseline8Bit, "compressed": [encoded(np.tile(GREY, (4, 4)))]}, "cannot be decoded"),
    ],
)
def test_refusals_name_their_cause(path, arguments, cause):
    with pytest.raises(InputError, match=cause):
        read(dicom(path, [GREY], **arguments))


def test_a_deflated_file_is_not_inflated_past_the_limit(path, monkeypatch):
    monkeypatch.setattr("mfseg.reading.scan.MAX_BYTES_AT_ONCE", 5 * GREY.size)
    with pytest.raises(InputError, match="over the limit"):
        read(dicom(path, np.zeros((10, *SHAPE), np.uint8), syntax=uid.DeflatedExplicitVRLittleEndian))


def test_a_report_is_not_an_image(path):
    with pytest.raises(NotAnImage, match="Basic Text SR"):
        read(dicom(path, [GREY], SOPClassUID=uid.BasicTextSRStorage, PixelData=None, Rows=None, Columns=None))


def test_a_colour_flow_box_alone_is_not_all_the_tissue(tmp_path):
    flow = region(10, 20, 29, 39, 0.1, RegionDataType=2)
    for regions, window in [([flow], np.s_[0:48, 0:80]), ([flow, region(4, 8, 43, 71, 0.1)], np.s_[4:44, 8:72])]:
        assert tissue_window(read(dicom(tmp_path / "a.dcm", loop(1), SequenceOfUltrasoundRegions=regions))[0]) == window


@pytest.mark.parametrize(("modality", "spacing"), [("US", None), ("XC", None), ("MR", (1, 1))])
def test_a_converters_one_millimetre_is_no_scale(tmp_path, modality, spacing):
    assert read(dicom(tmp_path / "a.dcm", loop(1), Modality=modality, PixelSpacing=[1, 1])).spacing_mm == spacing
