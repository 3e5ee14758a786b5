"""OpenEXR, through its own library."""

import io
import re
from typing import Any, BinaryIO

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim.io._pixels import MAX_PIXELS, check_size

SIGNATURE = b"v/1\x01"

#: The library unpacks every channel of every part, whichever are wanted.
_MAX_SAMPLES = 4 * MAX_PIXELS
_MAX_HEADER_BYTES = 2**20
_ATTRIBUTE = re.compile(rb"\0?[^\0]{1,255}\0([^\0]{1,255})\0(.{4})", re.DOTALL)
_DAMAGED = "this EXR file is damaged or cut short."
_NOT_UTF8 = "a name in this EXR file's header is damaged, or is not UTF-8."


def read(file: BinaryIO) -> np.ndarray:
    """The first part's display window, as float32 with 1 to 4 channels."""
    file = _with_utf8_text(file)
    # A header lives only as long as the object that holds it.
    outline = _open(file, header_only=True)
    headers = [part.header for part in outline.parts]
    _check(headers)
    try:
        names = _choose([channel.name for channel in headers[0]["channels"]])
    except UnicodeDecodeError:
        raise ContentError(_NOT_UTF8) from None
    whole = _open(file, separate_channels=True)
    # The library drops a part that it cannot read, and raises nothing.
    if len(whole.parts) != len(headers):
        raise ContentError(_DAMAGED)
    channels = [whole.channels()[name] for name in names]
    if any((channel.xSampling, channel.ySampling) != (1, 1) for channel in channels):
        raise ContentError("its channels are subsampled. Save it as full-size RGB.")
    pixels = np.stack([channel.pixels for channel in channels], axis=2, dtype=np.float32)
    return _displayed(pixels, headers[0])


def _with_utf8_text(file: BinaryIO) -> BinaryIO:
    """The file, or a copy with any comment blanked that the library would fail to decode."""
    header, at, faulty = file.read(_MAX_HEADER_BYTES), 8, []
    while attribute := _ATTRIBUTE.match(header, at):
        start, at = attribute.end(), attribute.end() + int.from_bytes(attribute[2], "little")
        text = header[start:at]
        if attribute[1] == b"string" and text.decode(errors="ignore").encode() != text:
            faulty.append((start, len(text)))
    if not faulty:
        return file
    copy = io.BytesIO(header + file.read())
    for start, size in faulty:
        copy.seek(start)
        copy.write(b"?" * size)
    return copy


def _open(file: BinaryIO, **options: bool) -> Any:
    import OpenEXR  # type: ignore[import-not-found]

    file.seek(0)
    try:
        return OpenEXR.File(file, **options)
    except UnicodeDecodeError:
        raise ContentError(_NOT_UTF8) from None
    except (RuntimeError, ValueError, OverflowError):
        raise ContentError(_DAMAGED) from None


def _window(header: dict[str, Any], name: str) -> tuple[np.ndarray, np.ndarray]:
    """A window's first (row, column), and the one past its end."""
    first, last = np.array(header[name], np.int64)[:, ::-1]
    return first, last + 1


def _check(headers: list[dict[str, Any]]) -> None:
    samples = 0
    for header in headers:
        if "deep" in str(header.get("type")):
            raise ContentError("it is a deep image. Flatten it.")
        for name in ("displayWindow", "dataWindow"):
            start, stop = _window(header, name)
            height, width = (stop - start).tolist()
            check_size(width, height)
        samples += width * height * len(header["channels"])
    if samples > _MAX_SAMPLES:
        raise ContentError(
            f"its channels hold {samples:,} values, but the limit is {_MAX_SAMPLES:,}. "
            "Save only the layer that you need."
        )


def _choose(names: list[str]) -> list[str]:
    """The channels of the picture: grey or RGB, and then alpha if there is one."""
    if len(names) == 1:
        return names
    layers: dict[str, dict[str, str]] = {}
    for name in names:
        layer, _, channel = name.rpartition(".")
        layers.setdefault(layer, {})[channel.upper()] = name
    pictures = {}
    for layer, channels in layers.items():
        # Y is luminance alone only if it has no chroma beside it, and is not part of a vector.
        grey = "Y" in channels and not channels.keys() & {"RY", "BY", "X"}
        wanted = "RGB" if channels.keys() >= set("RGB") else "Y" if grey else ""
        if wanted:
            pictures[layer] = [channels[key] for key in wanted + "A" if key in channels]
    # Blender calls its finished picture Combined.
    combined = [layer for layer in pictures if layer.endswith("Combined")]
    candidates = [""] if "" in pictures else combined or list(pictures)
    if len(candidates) != 1:
        raise ContentError(
            f"its channels, {', '.join(names[:12])}{', …' * (len(names) > 12)}, are not one "
            "picture. Save one layer, as R, G and B or as a single channel."
        )
    return pictures[candidates[0]]


def _displayed(pixels: np.ndarray, header: dict[str, Any]) -> np.ndarray:
    """The data in its place in the display window, cropped to it and padded with zeros."""
    (start, stop), (origin, end) = _window(header, "dataWindow"), _window(header, "displayWindow")
    if np.array_equal((start, stop), (origin, end)):
        return pixels
    frame = np.zeros((*(end - origin), pixels.shape[2]), np.float32)
    low, high = np.maximum(start, origin), np.minimum(stop, end)
    if (low < high).all():
        target = tuple(map(slice, low - origin, high - origin))
        frame[target] = pixels[tuple(map(slice, low - start, high - start))]
    return frame


def write(pixels: np.ndarray) -> bytes:
    """A losslessly compressed file of float16 or float32 pixels."""
    import OpenEXR

    names = "Y" if pixels.shape[2] == 1 else "RGBA"[: pixels.shape[2]]
    # The library ignores strides, and writes wrong pixels from any but a contiguous array.
    channels = {name: pixels[..., index].copy(order="C") for index, name in enumerate(names)}
    header = {"compression": OpenEXR.ZIP_COMPRESSION, "type": OpenEXR.scanlineimage}
    stream = io.BytesIO()
    OpenEXR.File(header, channels).write(stream)
    return stream.getvalue()
