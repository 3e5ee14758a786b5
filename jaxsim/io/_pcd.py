"""The Point Cloud Library's PCD files: ASCII, binary and compressed."""

import re
from contextlib import suppress
from itertools import accumulate

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim._files.limits import MAX_POINTS, check_bytes, check_count, check_lines
from jaxsim.io import _cells
from jaxsim.io._clouds import Scan
from jaxsim.io._text import lines_of, quoted

_MAX_HEADER_BYTES = 2**16
_BINARY = re.compile(rb"[\r\n][ \t]*data[ \t]+binary[^\r\n]*(?:\r?\n|\r|$)", re.IGNORECASE)
_TYPES = {"f4", "f8", *(kind + size for kind in "iu" for size in "1248")}


class _Header:
    """The number of points, and where x, y and z lie among the fields of each."""

    def __init__(self, lines: list[str]) -> None:
        self._entries = {
            words[0]: (number, words[1:])
            for number, line in enumerate(lines, start=1)
            if (words := line.split())
        }
        line, fields = self._entries.get("fields", (None, []))
        if not set(fields) >= set("xyz"):
            raise ContentError(f"its FIELDS must include x, y and z, but are {fields}.", line=line)
        self.axes = [fields.index(axis) for axis in "xyz"]
        self.sizes = self._integers("size", [4] * len(fields))
        self.counts = self._integers("count", [1] * len(fields))
        line, kinds = self._entries.get("type", (None, ["f"] * len(fields)))
        types = [f"{kind}{size}" for kind, size in zip(kinds, self.sizes, strict=False)]
        if len(kinds) != len(fields) or any(
            types[axis] not in _TYPES or self.counts[axis] != 1 for axis in self.axes
        ):
            raise ContentError(
                "every field needs a TYPE, and x, y and z must each be one float or integer.",
                line=line,
            )
        self.types = [np.dtype("<" + types[axis]) for axis in self.axes]
        if not self._entries.keys() & {"points", "width"}:
            raise ContentError("the header has neither POINTS nor WIDTH.", line=len(lines))
        grid = self._integers("width", [0])[0] * self._integers("height", [1])[0]
        (self.points,) = self._integers("points", [grid])
        if "width" in self._entries and grid != self.points:
            raise ContentError(
                f"POINTS is {self.points:,}, but WIDTH × HEIGHT is {grid:,}.",
                line=self._entries["points"][0],
            )
        check_count(self.points, MAX_POINTS, "points")

    def _integers(self, key: str, default: list[int]) -> list[int]:
        if key not in self._entries:
            return default
        line, words = self._entries[key]
        if len(words) != len(default) or not all(re.fullmatch("[0-9]{1,18}", w) for w in words):
            raise ContentError(
                f"{key.upper()} needs {len(default)} whole numbers, not {quoted(' '.join(words))}.",
                line=line,
            )
        return list(map(int, words))


def read(data: bytes) -> Scan:
    binary = _BINARY.search(data, 0, _MAX_HEADER_BYTES)
    if binary is None:
        check_lines(data)
    lines = lines_of(data if binary is None else data[: binary.end()])
    end = next((i for i, line in enumerate(lines, start=1) if re.match(r"data\s", line)), None)
    if end is None:
        raise ContentError("it has no 'DATA' line, which ends a PCD header. Is it cut short?")
    header, layout = _Header(lines[:end]), lines[end - 1].split()[1]
    if layout == "ascii":
        return Scan(_ascii(lines, end, header))
    if binary is None or layout not in ("binary", "binary_compressed"):
        raise ContentError(
            f"DATA must be ascii, binary or binary_compressed, not {quoted(layout)}.", line=end
        )
    if not header.points:
        return Scan(np.empty((0, 3)))
    return Scan(_binary(data[binary.end() :], header, compressed=layout != "binary"))


def _ascii(lines: list[str], header_lines: int, header: _Header) -> np.ndarray:
    kept = [index for index in range(header_lines, len(lines)) if lines[index]]
    if len(kept) != header.points:
        raise ContentError(
            f"the header promises {header.points:,} points, but there are {len(kept):,}."
            + " Is it cut short?" * (len(kept) < header.points),
            line=len(lines),
        )
    *starts, width = accumulate(header.counts, initial=0)
    x, y, z = (starts[axis] for axis in header.axes)
    cells: list[str] = []
    for index in kept:
        row = lines[index].split()
        if len(row) != width:
            raise ContentError(
                f"this point has {len(row)} numbers, but the header lists {width}.", line=index + 1
            )
        cells += row[x], row[y], row[z]
    # The format groups no thousands, so a comma can only be a decimal one.
    mark = "," if any("," in cell for cell in cells) else "."
    return _cells.numbers([cells[i::3] for i in range(3)], np.array(kept) + 1, mark)


def _binary(body: bytes, header: _Header, *, compressed: bool) -> np.ndarray:
    widths = [size * count for size, count in zip(header.sizes, header.counts, strict=True)]
    *starts, record = accumulate(widths, initial=0)
    count, offsets = header.points, [starts[axis] for axis in header.axes]
    strides = [record] * 3
    held = int.from_bytes(body[4:8], "little") if compressed else len(body)
    packed = int.from_bytes(body[:4], "little")
    # PCL pads a file with zeros to a whole page.
    surplus = held > count * record and (compressed or body[count * record :].strip(b"\r\n\0"))
    if held < count * record or surplus or (compressed and len(body) < 8 + packed):
        raise ContentError(
            f"its data do not match the header's {count:,} points of {record} bytes. "
            "Is it cut short?"
        )
    if compressed:
        check_bytes(held)
        # Here each field has all its values together.
        offsets, strides = [at * count for at in offsets], [t.itemsize for t in header.types]
        body = _unpacked(body[8 : 8 + packed], held)
    layouts = zip(header.types, offsets, strides, strict=True)
    return np.stack([np.ndarray(count, t, body, at, (step,)) for t, at, step in layouts], axis=1)


def _unpacked(data: bytes, size: int) -> bytes:
    import imagecodecs

    with suppress(imagecodecs.LzfError):
        if len(whole := imagecodecs.lzf_decode(data, out=size)) == size:
            return bytes(whole)
    raise ContentError("its compressed data are damaged or cut short.")
