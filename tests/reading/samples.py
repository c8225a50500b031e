"""Small files to read: an oblong picture with an off-centre blob, so that swaps and flips show."""

from io import BytesIO

import cv2
import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

HEIGHT, WIDTH = SHAPE = 48, 80
BLOB = np.s_[8:24, 48:72]
ORANGE, NAVY = (230, 140, 30), (10, 20, 60)


def picture(shift=0):
    pixels = np.full((*SHAPE, 3), NAVY, np.uint8)
    pixels[BLOB] = ORANGE
    return np.roll(pixels, -shift, axis=1)


def blob(shift=0):
    return picture(shift)[..., 0] > 127


def loop(frames=5):
    return np.stack([picture(8 * index) for index in range(frames)])


def rgb(grey):
    return np.stack([grey] * 3, axis=-1)


def difference(first, second):
    return np.abs(np.asarray(first, float) - second)


def encoded(pixels, format="JPEG", **options):
    buffer = BytesIO()
    Image.fromarray(pixels).save(buffer, format, **options)
    return buffer.getvalue()


def item(**attributes):
    dataset = Dataset()
    dataset.update(attributes)
    return dataset


def region(top, left, last_row, last_column, row_mm, column_mm=None, **attributes):
    return item(
        **{
            "RegionSpatialFormat": 1,
            "RegionDataType": 1,
            "RegionFlags": 2,
            "RegionLocationMinY0": top,
            "RegionLocationMinX0": left,
            "RegionLocationMaxY1": last_row,
            "RegionLocationMaxX1": last_column,
            "PhysicalUnitsXDirection": 3,
            "PhysicalUnitsYDirection": 3,
            "PhysicalDeltaY": row_mm / 10,
            "PhysicalDeltaX": (column_mm or row_mm) / 10,
        }
        | attributes
    )


def dicom(path, frames, photometric=None, syntax=uid.ExplicitVRLittleEndian, compressed=None, **attributes):
    """Save F x H x W (x 3) `frames`, or the `compressed` pixel data that stands for them. None deletes an attribute."""
    frames = np.asarray(frames)
    is_colour, is_loop = frames.ndim == 4, len(frames) > 1
    header = {
        "SOPClassUID": uid.UltrasoundMultiFrameImageStorage if is_loop else uid.UltrasoundImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": uid.generate_uid(),
        "SeriesInstanceUID": uid.generate_uid(),
        "Modality": "US",
        "PatientID": "P7",
        "NumberOfFrames": len(frames) if is_loop else None,
        "Rows": frames.shape[1],
        "Columns": frames.shape[2],
        "SamplesPerPixel": 3 if is_colour else 1,
        "PlanarConfiguration": 0 if is_colour else None,
        "PhotometricInterpretation": photometric or ("RGB" if is_colour else "MONOCHROME2"),
        "BitsAllocated": 8 * frames.itemsize,
        "BitsStored": 8 * frames.itemsize,
        "HighBit": attributes.get("BitsStored", 8 * frames.itemsize) - 1,
        "PixelRepresentation": int(frames.dtype.kind == "i"),
        "PixelData": encapsulate(compressed) if compressed else frames.tobytes(),
    } | attributes
    dataset = item(**{keyword: value for keyword, value in header.items() if value is not None})
    if "PixelData" in dataset:
        dataset["PixelData"].VR = "OB" if frames.itemsize == 1 or compressed else "OW"
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = syntax
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def video(path, frames, codec="mp4v"):
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*codec), 25, frames[0].shape[1::-1])
    for frame in frames:
        writer.write(frame[..., ::-1].copy())
    writer.release()
    return path


def h264(frames):
    """An H.264 stream of uncompressed (I_PCM) macroblocks, as none of our libraries has an encoder for it."""

    def golomb(*numbers):
        return "".join(f"{number + 1:b}".zfill(2 * (number + 1).bit_length() - 1) for number in numbers)

    def aligned(bits):
        bits += "0" * (-len(bits) % 8)
        return int(bits, 2).to_bytes(len(bits) // 8)

    size = golomb(WIDTH // 16 - 1, HEIGHT // 16 - 1)
    sequence = b"\x67\x42\x00\x1e" + aligned(golomb(0, 0, 2, 0) + "0" + size + "11001")
    parameters = b"\x68" + aligned(golomb(0, 0) + "00" + golomb(0, 0, 0) + "000" + golomb(0, 0, 0) + "0001")
    units = [sequence, parameters]
    for number, frame in enumerate(frames):
        planes = cv2.cvtColor(frame, cv2.COLOR_RGB2YUV_I420)
        luma, chroma = planes[:HEIGHT], planes[HEIGHT:].reshape(2, HEIGHT // 2, WIDTH // 2)
        unit, bits = b"\x65", golomb(0, 7, 0) + "0000" + golomb(number) + "00" + golomb(0)
        for row, column in np.ndindex(HEIGHT // 16, WIDTH // 16):
            unit += aligned(bits + golomb(25)) + luma[16 * row :, 16 * column :][:16, :16].tobytes()
            unit += chroma[:, 8 * row :, 8 * column :][:, :8, :8].tobytes()
            bits = ""
        units.append(unit + b"\x80")
    return b"".join(b"\0\0\0\1" + unit for unit in units)
