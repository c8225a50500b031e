"""The steps from a DICOM frame's stored values to what a viewer shows: PS3.3 C.11, and C.7.6.3 for palettes."""

import numpy as np
from pydicom import Dataset
from pydicom.pixels import apply_color_lut

from mfseg.reading.dicom_header import first_number, functional_group
from mfseg.reading.display import stretch, value_range


def displayed_grey(values: np.ndarray, header: Dataset, index: int) -> np.ndarray:
    """The uint8 grey levels of frame `index`, in which black is 0 whatever the photometric interpretation."""
    bits, padding = header.get("BitsStored", 32), None
    if bits <= 8 and values.dtype.kind == "u":
        grey = values.astype(np.uint8, copy=False) if bits == 8 else stretch(values, 0, 2**bits - 1)
    elif (windowed := _windowed(rescaled := _rescaled(values, header, index), header, index)) is not None:
        grey = windowed
    else:
        padding = _padding(values, header)
        grey = stretch(rescaled, *value_range(rescaled, padding))
    if header.PhotometricInterpretation.strip() == "MONOCHROME1":
        grey = ~grey
    if padding is not None:
        grey[padding] = 0
    return grey


def palette(header: Dataset) -> tuple[int, np.ndarray]:
    """The first stored value that has a colour, and the uint8 colours from there on."""
    count, first_index, _ = header.RedPaletteColorLookupTableDescriptor
    if "RedPaletteColorLookupTableData" in header:
        tables = (header[f"{name}PaletteColorLookupTableData"].value for name in ("Red", "Green", "Blue"))
        colours = np.stack([_entries(table, count, header) for table in tables], axis=1)
    else:
        colours = apply_color_lut(first_index + np.arange(count or 2**16), header)[:, :3]
    # Scanners put 8-bit colours in either byte of an entry, whatever depth they state.
    return first_index, stretch(colours, 0, 65535 if colours.max() > 255 else 255).copy(order="C")


def _rescaled(values: np.ndarray, header: Dataset, index: int) -> np.ndarray:
    rescale = functional_group(header, "PixelValueTransformationSequence", index)
    if tables := rescale.get("ModalityLUTSequence"):
        return _looked_up(values, tables[0], header)
    slope, intercept = first_number(rescale, "RescaleSlope"), first_number(rescale, "RescaleIntercept")
    return values if slope is None or intercept is None else values * slope + intercept


def _windowed(values: np.ndarray, header: Dataset, index: int) -> np.ndarray | None:
    """`values` through the frame's first window, or else its first VOI table. None if it has neither."""
    voi = functional_group(header, "FrameVOILUTSequence", index)
    centre, width = first_number(voi, "WindowCenter"), first_number(voi, "WindowWidth")
    function = str(voi.get("VOILUTFunction") or "").strip().upper()
    # Not pydicom's `apply_windowing`, which gives the same levels at several times the cost.
    if centre is not None and width is not None and width > 0:
        if function == "SIGMOID":
            return stretch(np.tanh(2 * (values - centre) / width), -1, 1)
        if function == "LINEAR_EXACT":
            return stretch(values, centre - width / 2, centre + width / 2)
        # A linear window of width 1 would leave only black and white: it is a placeholder.
        if width > 1:
            return stretch(values, centre - width / 2, centre + width / 2 - 1)
    if tables := voi.get("VOILUTSequence") or header.get("VOILUTSequence"):
        return stretch(_looked_up(values, tables[0], header), 0, 2 ** tables[0].LUTDescriptor[2] - 1)
    return None


def _padding(values: np.ndarray, header: Dataset) -> np.ndarray | None:
    """Where the stored `values` only fill the picture out to a rectangle: PS3.3 C.7.5.1.1.2."""
    stated = (first_number(header, keyword) for keyword in ("PixelPaddingValue", "PixelPaddingRangeLimit"))
    ends = [int(end) for end in stated if end is not None]
    if not ends:
        return None
    if values.dtype == np.int16:  # Some writers give a negative value as an unsigned one.
        ends = np.array(ends).astype(np.int16).tolist()
    return (values >= min(ends)) & (values <= max(ends))


def _looked_up(values: np.ndarray, table: Dataset, header: Dataset) -> np.ndarray:
    count, first_index, _ = table.LUTDescriptor
    return _entries(table.LUTData, count, header).take(values.astype(np.int32) - first_index, mode="clip")


def _entries(data: bytes | list[int], count: int, header: Dataset) -> np.ndarray:
    """A look-up table's entries. pydicom wraps indices past 255 if they have 8 bits, and ignores their byte order."""
    count = count or 2**16
    word = "<u2" if header.file_meta.TransferSyntaxUID.is_little_endian else ">u2"
    words = np.array(np.frombuffer(data, word) if isinstance(data, bytes) else data, "<u2", ndmin=1)
    return (words if len(words) >= count else words.view(np.uint8))[:count]
