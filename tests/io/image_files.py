"""Image files made byte by byte from their specifications, and ways to load them."""

import re
import struct
import zlib

import numpy as np
import pytest

from jaxsim.io import load_image

ADAM7 = ["16462646", "7" * 8, "56" * 4, "7" * 8, "36463646", "7" * 8, "56" * 4, "7" * 8]


def load(path, content, **options):
    path.write_bytes(content)
    return load_image(path, **options)


def assert_refused(path, content, message):
    with pytest.raises(ValueError, match=f"^{re.escape(str(path))}: .*{message}"):
        load(path, content)


def noise(*shape, seed=0):
    return np.random.default_rng(seed).random(shape, np.float32)


def chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def filtered(rows, step):
    """Rows of bytes under each of PNG's five filters in turn."""
    out, above = bytearray(), bytes(len(rows[0]))
    for number, row in enumerate(rows):
        out.append(number % 5)
        for i, byte in enumerate(row):
            a, b, c = (row[i - step], above[i], above[i - step]) if i >= step else (0, above[i], 0)
            paeth = min((a, b, c), key=lambda near, guess=a + b - c: abs(guess - near))
            out.append((byte - (0, a, b, (a + b) // 2, paeth)[number % 5]) % 256)
        above = row
    return bytes(out)


def png(samples, bits, *, kind=None, extra=b"", interlaced=False, size=None):
    height, width, channels = samples.shape
    stream = b""
    for current in "1234567" if interlaced else [None]:
        rows = []
        for y in range(height):
            xs = [x for x in range(width) if current in (None, ADAM7[y % 8][x % 8])]
            digits = "".join(f"{value:0{bits}b}" for value in samples[y, xs].ravel())
            rows += [np.packbits([int(digit) for digit in digits]).tobytes()] if xs else []
        stream += filtered(rows, max(1, channels * bits // 8)) if rows else b""
    kind = {1: 0, 2: 4, 3: 2, 4: 6}[channels] if kind is None else kind
    header = struct.pack(">IIBBBBB", *(size or (width, height)), bits, kind, 0, 0, interlaced)
    packed = zlib.compress(stream)
    pixels = chunk(b"IDAT", packed[:7]) + chunk(b"IDAT", packed[7:])
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + extra + pixels + chunk(b"IEND", b"")


def exr(channels, *, origin=(0, 0), display=None, data=None):
    """Uncompressed scanlines of the named (height, width) arrays. Windows are (x0, y0, x1, y1)."""
    names = sorted(channels)
    height, width = channels[names[0]].shape
    window = data or (*origin, origin[0] + width - 1, origin[1] + height - 1)
    kinds = {name: ["uint32", "float16", "float32"].index(channels[name].dtype) for name in names}
    listed = b"".join(name.encode() + struct.pack("<xi4xii", kinds[name], 1, 1) for name in names)
    attributes = {
        "channels\0chlist": listed + b"\0",
        "compression\0compression": b"\0",
        "dataWindow\0box2i": struct.pack("<4i", *window),
        "displayWindow\0box2i": struct.pack("<4i", *(display or window)),
        "lineOrder\0lineOrder": b"\0",
        "pixelAspectRatio\0float": struct.pack("<f", 1),
        "screenWindowCenter\0v2f": bytes(8),
        "screenWindowWidth\0float": struct.pack("<f", 1),
    }
    header = b"v/1\x01\x02\0\0\0"
    for name, value in attributes.items():
        header += name.encode() + struct.pack("<xi", len(value)) + value
    rows = [b"".join(channels[name][y].tobytes() for name in names) for y in range(height)]
    rows = [struct.pack("<ii", origin[1] + y, len(row)) + row for y, row in enumerate(rows)]
    offsets = len(header) + 1 + 8 * height + len(rows[0]) * np.arange(height, dtype="<u8")
    return header + b"\0" + offsets.tobytes() + b"".join(rows)


def hdr(size, pixels, *, header=b"FORMAT=32-bit_rle_rgbe\n"):
    return b"#?RADIANCE\n" + header + b"\n" + size.encode() + b"\n" + bytes(pixels)
