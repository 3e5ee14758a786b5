"""Radiance HDR: three 8-bit mantissas to a pixel, with one exponent between them."""

import re
from typing import BinaryIO

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim._files.text import decoded
from jaxsim.io._pixels import check_size
from jaxsim.io._text import quoted

SIGNATURE = b"#?"
LARGEST = 255 * 2.0**119

_MAX_HEADER_BYTES = 2**20
_RESOLUTION = re.compile(rb"([-+])([XY])\s+(\d{1,18})\s+([-+])(?!\2)[XY]\s+(\d{1,18})")
_REPEAT = b"\1\1\1"


def read(file: BinaryIO) -> np.ndarray:
    """Radiance as float32 RGB, upright and with the header's exposure undone."""
    gain, resolution = _header(file)
    slow_sign, slow_axis, count, fast_sign, length = resolution.groups()
    count, length, by_columns = int(count), int(length), slow_axis == b"X"
    check_size(*((count, length) if by_columns else (length, count)))
    # No encoding takes more than two bytes for each of a pixel's four.
    rgbe = _scanlines(file.read(count * (8 * length + 4)), count, length)
    x_sign, y_sign = (slow_sign, fast_sign) if by_columns else (fast_sign, slow_sign)
    rgbe = rgbe.transpose(1, 0, 2) if by_columns else rgbe
    rgbe = rgbe[:: 1 if y_sign == b"-" else -1, :: 1 if x_sign == b"+" else -1]

    # Radiance itself adds a half to each mantissa. Most readers do not, which keeps 0 and 1 exact.
    steps = np.ldexp(np.float32(1), np.arange(256) - 136)
    steps[0] = 0
    with np.errstate(over="ignore"):
        pixels = rgbe[..., :3] * steps[rgbe[..., 3:]]
        pixels /= gain
    if not np.isfinite(pixels).all():
        raise ContentError(f"undoing its EXPOSURE of {gain.min():g} overflows float32.")
    return pixels


def _quoted(text: bytes) -> str:
    return quoted(decoded(text))


def _header(file: BinaryIO) -> tuple[np.ndarray, re.Match[bytes]]:
    """The factor by which each colour has been multiplied, and the line that gives the size."""
    gain = np.ones(3)
    while line := _line(file):
        name, _, value = (part.strip() for part in line.partition(b"="))
        if name == b"FORMAT" and value != b"32-bit_rle_rgbe":
            raise ContentError(f"its format is {_quoted(value)}. Convert it to 32-bit_rle_rgbe.")
        if name in (b"EXPOSURE", b"COLORCORR"):
            try:
                with np.errstate(over="ignore"):
                    gain *= [float(word) for word in value.split()]
            except ValueError:
                gain *= np.nan
            if not ((gain > 0) & (gain < np.inf)).all():
                raise ContentError(f"{_quoted(line)} must give a positive, finite factor.")
    line = _line(file)
    resolution = _RESOLUTION.fullmatch(line)
    if resolution is None:
        raise ContentError(f"{_quoted(line)} is not a size such as '-Y 128 +X 256'.")
    return gain, resolution


def _line(file: BinaryIO) -> bytes:
    line = file.readline(_MAX_HEADER_BYTES - file.tell())
    if not line.endswith(b"\n"):
        raise ContentError("its Radiance header is cut short, or longer than 1 MiB.")
    return line.strip()


def _scanlines(data: bytes, count: int, length: int) -> np.ndarray:
    rgbe, at = np.empty((count, length, 4), np.uint8), 0
    for row in range(count):
        packed = 8 <= length < 2**15 and data[at : at + 2] == b"\2\2"
        try:
            rgbe[row], at = (_packed if packed and data[at + 2] < 128 else _flat)(data, at, length)
        except (IndexError, ValueError):
            raise ContentError(f"scanline {row} of {count} is damaged or cut short.") from None
    return rgbe


def _packed(data: bytes, at: int, length: int) -> tuple[np.ndarray, int]:
    """A scanline that holds each channel in turn as runs, and where the next one starts."""
    if int.from_bytes(data[at + 2 : at + 4]) != length:
        raise ValueError
    planes, at = bytearray(), at + 4
    while len(planes) < 4 * length:
        code = data[at]
        if code > 128:
            planes += data[at + 1 : at + 2] * (code - 128)
            at += 2
        else:
            planes += data[at + 1 : at + 1 + code]
            at += 1 + code
    return np.frombuffer(planes, np.uint8).reshape(4, length).T, at


def _flat(data: bytes, at: int, length: int) -> tuple[np.ndarray, int]:
    """A scanline of whole pixels. In old files, (1, 1, 1, n) repeats the last one n times."""
    plain = data[at : at + 4 * length]
    if _REPEAT not in plain:
        return np.frombuffer(plain, np.uint8).reshape(length, 4), at + len(plain)
    pixels, shift = bytearray(), 0
    while len(pixels) < 4 * length:
        last = data[at + 3]
        if data[at : at + 3] != _REPEAT:
            pixels += data[at : at + 4]
            shift = 0
        elif pixels and shift < 32 and last << shift < length:
            # Markers in a row are the digits of one count, in base 256.
            pixels += pixels[-4:] * (last << shift)
            shift += 8
        else:
            raise ValueError
        at += 4
    return np.frombuffer(pixels, np.uint8).reshape(length, 4), at


def write(pixels: np.ndarray) -> bytes:
    """Flat scanlines of grey or RGB pixels from 0 to `LARGEST`, each rounded to the nearest."""
    height, width, _ = pixels.shape
    fraction, exponent = np.frexp(pixels.max(axis=2, keepdims=True))
    exponent += np.rint(256 * fraction) == 256
    rgbe = np.zeros((height, width, 4), np.uint8)
    lit = (fraction > 0) & (exponent > -128)
    rgbe[..., :3] = lit * np.rint(np.ldexp(pixels, 8 - exponent))
    rgbe[..., 3:] = lit * (exponent + 128)
    return b"#?RADIANCE\nFORMAT=32-bit_rle_rgbe\n\n-Y %d +X %d\n" % (height, width) + rgbe.tobytes()
