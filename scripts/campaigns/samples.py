"""Small sound files of each kind that mfseg reads, for damaging."""

import json
from pathlib import Path

import imagecodecs
import nibabel
import numpy as np
import tifffile
from data.test_faults import DOCUMENTS
from PIL import Image
from pydicom import dcmread, uid
from reading.samples import blob, dicom, encoded, h264, loop, picture, region, video

from mfseg.writing.dicom_seg import write_dicom_seg

LISTS = {
    "list.csv": "image,mask,patient,split\r\na.png,b.png,7,train\r\nc.png,b.png,8,test\r\n",
    "splits.csv": "image;group;split\na.png;g1;train\nc.png#0;g2;test\n",
    "a.txt": "0 0.1 0.1 0.9 0.1 0.5 0.9\n1 0.6 0.6 0.7 0.6 0.7 0.7\n",
    "data.yaml": "path: .\nnames:\n  0: cyst\n  1: 'tumour'\n",
    **{name: json.dumps(content) for name, content in DOCUMENTS.items()},
}


def scans(folder: Path) -> list[Path]:
    frames, grey = loop(2), picture()[..., 0].copy()
    deep = grey.astype(np.uint16) * 16
    palette = {f"{name}PaletteColorLookupTableDescriptor": [256, 0, 16] for name in ("Red", "Green", "Blue")}
    palette |= {name.replace("Descriptor", "Data"): (np.arange(256, dtype="<u2") * 257).tobytes() for name in palette}
    placed = {
        "PixelSpacing": [0.5, 0.5],
        "ImagePositionPatient": [0, 0, 0],
        "ImageOrientationPatient": [1, 0, 0, 0, 1, 0],
    }
    dicom(folder / "plain.dcm", frames, SequenceOfUltrasoundRegions=[region(2, 2, 45, 77, 0.1)], FrameTime=40)
    dicom(
        folder / "window.dcm", [deep], WindowCenter=2000, WindowWidth=4000, RescaleSlope=1, RescaleIntercept=0, **placed
    )
    dicom(folder / "palette.dcm", [grey], "PALETTE COLOR", uid.ImplicitVRLittleEndian, **palette)
    dicom(folder / "deflated.dcm", [grey], syntax=uid.DeflatedExplicitVRLittleEndian)
    dicom(folder / "jpeg.dcm", frames, "YBR_FULL_422", uid.JPEGBaseline8Bit, list(map(encoded, frames)))
    dicom(folder / "h264.dcm", frames, "YBR_PARTIAL_420", uid.MPEG4HP41, [h264(frames)])
    for syntax, data in [
        (uid.JPEGLosslessSV1, imagecodecs.jpeg8_encode(grey, lossless=True)),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode(grey)),
        (uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode(grey, codecformat="j2k")),
    ]:
        dicom(folder / f"{syntax.keyword}.dcm", [grey], None, syntax, [bytes(data)])
    (rle := dcmread(folder / "plain.dcm")).compress(uid.RLELossless, encoding_plugin="pydicom")
    rle.save_as(folder / "rle.dcm")
    video(folder / "clip.mp4", frames)
    video(folder / "clip.avi", frames, "MJPG")
    return _pictures_and_volumes(folder, picture(), deep)


def masks(folder: Path) -> list[Path]:
    folder.mkdir()
    return _pictures_and_volumes(folder, blob() * np.uint8(255), blob().astype(np.uint16))


def segmentation(source: Path, path: Path) -> None:
    write_dicom_seg(path, dcmread(dicom(source, loop(2))), np.uint8([blob(), blob(8)]), ["lesion"])


def _pictures_and_volumes(folder: Path, pixels: np.ndarray, deep: np.ndarray) -> list[Path]:
    image, exif = Image.fromarray(pixels), Image.Exif()
    exif[0x0112] = 1
    for suffix in ("png", "jpg", "bmp", "gif", "webp", "ppm"):
        image.save(folder / f"picture.{suffix}", exif=exif)
    image.convert("P").save(folder / "palette.png")
    Image.fromarray(deep).save(folder / "deep.png")
    tifffile.imwrite(folder / "lzw.tif", pixels, compression="lzw")
    tifffile.imwrite(folder / "tiles.tif", deep, tile=(32, 32), compression="zlib")
    for kind in ("imagej", "ome"):
        tifffile.imwrite(folder / f"{kind}.tif", np.stack([deep] * 2), metadata={"axes": "CYX"}, **{kind: True})
    for name in ("volume.nii", "volume.nii.gz"):
        nibabel.save(nibabel.Nifti1Image(deep.T, np.diag([0.5, 0.5, 1, 1])), folder / name)
    nrrd = "NRRD0004\ntype: ushort\ndimension: 3\nspace: left-posterior-superior\nsizes: 80 48 1\nendian: little\n"
    nrrd += "space directions: (0.5,0,0) (0,0.5,0) (0,0,1)\nspace origin: (0,0,0)\nencoding: raw\n\n"
    meta = "NDims = 2\nDimSize = 80 48\nElementSpacing = 0.5 0.5\nElementType = MET_USHORT\nElementDataFile = LOCAL\n"
    for name, header in (("volume.nrrd", nrrd), ("volume.mha", meta)):
        (folder / name).write_bytes(header.encode() + deep.tobytes())
    return sorted(folder.iterdir())
