"""Point cloud files made from their specifications, and ways to load them."""

import re
import struct

import numpy as np
import pytest

from jaxsim.io import load_points

POINTS = [[0.5, -1.25, 2.0], [3.0, 4.5, -0.125], [-7.75, 8.0, 1234.5]]


def write(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def load(path, content, **options):
    return load_points(write(path, content), **options)


def refusal(path, message, line=None):
    where = "" if line is None else f", line {line}"
    return pytest.raises(ValueError, match=f"^{re.escape(str(path))}{where}: .*{message}")


def rows(separator, *, before="", after="", mark=".", quote=""):
    lines = [separator.join(f"{quote}{x}{quote}".replace(".", mark) for x in p) for p in POINTS]
    return "".join(f"{before}{line}{after}\n" for line in lines)


def lzf(data):
    """Greedy LZF, one literal at a time, with matches that may overlap."""
    out, at = bytearray(), 0
    while at < len(data):
        length, back = 0, 0
        for distance in range(1, min(at, 400) + 1):
            n = 0
            while n < 264 and at + n < len(data) and data[at + n] == data[at + n - distance]:
                n += 1
            length, back = max((length, back), (n, distance - 1))
        if length < 3:
            out += bytes([0, data[at]])
        elif length < 9:
            out += bytes([(length - 2) << 5 | back >> 8, back & 255])
        else:
            out += bytes([224 | back >> 8, length - 9, back & 255])
        at += length if length >= 3 else 1
    return bytes(out)


def pcd(records, layout, *, height=1):
    names = records.dtype.names
    fields = [records[name].reshape(len(records), -1) for name in names]
    header = [
        "# .PCD v0.7 - Point Cloud Data file format",
        "VERSION 0.7",
        "FIELDS " + " ".join(names),
        "SIZE " + " ".join(str(field.itemsize) for field in fields),
        "TYPE " + " ".join(field.dtype.kind.upper() for field in fields),
        "COUNT " + " ".join(str(field.shape[1]) for field in fields),
        f"WIDTH {len(records) // height}",
        f"HEIGHT {height}",
        "VIEWPOINT 1 2 3 0 1 0 0",
        f"POINTS {len(records)}",
        f"DATA {layout}\n",
    ]
    if layout == "ascii":
        body = "".join(" ".join(map(str, row)) + "\n" for row in np.hstack(fields)).encode()
    elif layout == "binary":
        body = records.tobytes()
    else:
        packed = lzf(b"".join(field.tobytes() for field in fields))
        body = struct.pack("<II", len(packed), records.nbytes) + packed
    return "\n".join(header).encode() + body


def ply(points, layout):
    header = f"ply\nformat {layout} 1.0\nelement vertex {len(points)}\nproperty uchar red\n"
    header += "property double z\nproperty float x\nproperty float y\nend_header\n"
    if layout == "ascii":
        return (header + "".join(f"10 {z} {x} {y}\n" for x, y, z in points)).encode()
    code = ">Bdff" if "big" in layout else "<Bdff"
    return header.encode() + b"".join(struct.pack(code, 10, z, x, y) for x, y, z in points)
