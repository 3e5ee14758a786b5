"""The tables of a PLY file, ASCII or binary, whatever they mean."""

import re
import struct
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from jaxsim._files.errors import ContentError, refuse_first
from jaxsim.io._text import Rows, lines_of, quoted

_TYPE_NAMES = {
    "b": "char int8",
    "B": "uchar uint8",
    "h": "short int16",
    "H": "ushort uint16",
    "i": "int int32",
    "I": "uint uint32",
    "q": "int64",
    "Q": "uint64",
    "f": "float float32",
    "d": "double float64",
}
_TYPES = {name: code for code, names in _TYPE_NAMES.items() for name in names.split()}
_BYTE_ORDERS = {"ascii": "", "binary_little_endian": "<", "binary_big_endian": ">"}
_MAX_HEADER_BYTES = 2**20
_BINARY = re.compile(
    rb"[^\r\n]*(\r\n|\r|\n)(?>.*?format[ \t]+binary).*?[\r\n][ \t]*end_header[ \t]*", re.I | re.S
)


@dataclass(frozen=True)
class _Property:
    name: str
    code: str
    length_code: str | None


@dataclass
class Element:
    """One table: a value in `columns` for each record, or `lengths` of them if it holds lists."""

    name: str
    count: int
    properties: list[_Property] = field(default_factory=list)
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    lengths: dict[str, np.ndarray] = field(default_factory=dict)
    lines: np.ndarray | None = None


def read_elements(data: bytes) -> dict[str, Element]:
    binary = _BINARY.match(data, 0, _MAX_HEADER_BYTES)
    lines = lines_of(data if binary is None else data[: binary.end()])
    if next(filter(None, lines), None) != "ply":
        raise ContentError("a PLY file starts with the line 'ply', but this one does not.", line=1)
    if "end_header" not in lines:
        raise ContentError("the header has no 'end_header'. Is it cut short?", line=len(lines))
    header = lines[: lines.index("end_header") + 1]
    order, elements = _parse_header(header)
    if binary is None or not order:
        _read_ascii(lines if binary is None else lines_of(data), len(header), elements)
    else:
        # Data may start with a newline's byte, so only the header's own ending is skipped.
        ending = binary[1] if data.startswith(binary[1], binary.end()) else b"\n"
        _read_binary(data[binary.end() + len(ending) :], order, elements)
    return {element.name: element for element in elements}


def _parse_header(header: list[str]) -> tuple[str, list[Element]]:
    order: str | None = None
    elements: list[Element] = []
    for line, text in enumerate(header, start=1):
        match text.split():
            case ["format", name, _] if name in _BYTE_ORDERS:
                order = _BYTE_ORDERS[name]
            case ["element", name, count] if count.isdigit() and len(count) < 19:
                elements.append(Element(name, int(count)))
            case ["property", kind, name] if elements and kind in _TYPES:
                elements[-1].properties.append(_Property(name, _TYPES[kind], None))
            case ["property", "list", length, kind, name] if (
                elements and kind in _TYPES and _TYPES.get(length, "f") not in "fd"
            ):
                elements[-1].properties.append(_Property(name, _TYPES[kind], _TYPES[length]))
            case ["format" | "element" | "property", *_]:
                raise ContentError(f"{quoted(text)} is not a valid PLY declaration.", line=line)
    if order is None:
        raise ContentError("the header has no 'format' line.", line=len(header))
    return order, [element for element in elements if element.properties and element.count]


def _read_ascii(lines: list[str], header_lines: int, elements: list[Element]) -> None:
    records = [
        number
        for number, text in enumerate(lines, start=1)
        if number > header_lines and text and not text.startswith("comment")
    ]
    used = 0
    for element in elements:
        if element.count > len(records) - used:
            raise _cut_short(element, line=len(lines))
        rows = Rows()
        for line in records[used : used + element.count]:
            rows.add(lines[line - 1].split(), line)
        _fill_from_rows(element, rows)
        used += element.count
    if used < len(records):
        raise ContentError("the file has more records than its header says.", line=records[used])


def _fill_from_rows(element: Element, rows: Rows) -> None:
    element.lines = np.array(rows.lines)
    values, ends = np.asarray(rows.values), np.cumsum(rows.sizes)
    _fill(element, ends - rows.sizes, ends, lambda at, _: values[at], lambda _: 1)


def _read_binary(body: bytes, order: str, elements: list[Element]) -> None:
    def take(offsets: np.ndarray, code: str) -> np.ndarray:
        places = max(len(body) - _width(code) + 1, 0)
        return np.ndarray((places,), order + code, body, strides=(1,))[offsets]

    offset = 0
    for element in elements:
        bounds = _record_bounds(body, offset, order, element, take)
        _fill(element, bounds[:-1], bounds[1:], take, _width)
        offset = int(bounds[-1])
    if body[offset:].strip(b"\r\n \0"):
        raise ContentError(f"it has {len(body) - offset:,} bytes more than its header says.")


def _record_bounds(
    body: bytes,
    offset: int,
    order: str,
    element: Element,
    take: Callable[[np.ndarray, str], np.ndarray],
) -> np.ndarray:
    """The byte at which each record starts, and then the end of the last."""
    # Each list is preceded by a gap of fixed size, and the record ends with another.
    lists, gap = [], 0
    for item in element.properties:
        if item.length_code is None:
            gap += _width(item.code)
        else:
            lists.append((gap, struct.Struct(order + item.length_code), _width(item.code)))
            gap = 0
    smallest = gap + sum(before + prefix.size for before, prefix, _ in lists)
    if element.count * smallest > len(body) - offset:
        raise _cut_short(element)

    def walk(at: int) -> tuple[int, list[tuple[int, str, int]]]:
        prefixes = []
        for before, prefix, width in lists:
            at += before
            if at + prefix.size > len(body) or (length := prefix.unpack_from(body, at)[0]) < 0:
                raise _cut_short(element)
            prefixes.append((at, prefix.format[1:], length))
            at += prefix.size + length * width
        if at + gap > len(body):
            raise _cut_short(element)
        return at + gap, prefixes

    # Usually every record is as long as the first, and they need not be walked one by one.
    end, prefixes = walk(offset)
    if element.count * (end - offset) <= len(body) - offset:
        steps = np.arange(element.count + 1) * (end - offset)
        if all(np.all(take(at + steps[:-1], code) == length) for at, code, length in prefixes):
            return offset + steps
    bounds = [offset]
    for _ in range(element.count):
        bounds.append(walk(bounds[-1])[0])
    return np.array(bounds)


def _fill(
    element: Element,
    starts: np.ndarray,
    ends: np.ndarray,
    take: Callable[[np.ndarray, str], np.ndarray],
    width: Callable[[str], int],
) -> None:
    """Read one property after another, from all the records at once."""

    def require(holds: np.ndarray) -> None:
        problem = "this record does not hold the numbers that the header lists. Is it cut short?"
        refuse_first(~holds, problem, element.lines)

    at = starts
    for item in element.properties:
        code = item.length_code or item.code
        require(at + width(code) <= ends)
        values, at = take(at, code), at + width(code)
        if item.length_code is not None:
            room = (ends - at) // width(item.code)
            require((values >= 0) & (values <= room) & (values == np.floor(values)))
            lengths = element.lengths[item.name] = values.astype(np.int64)
            within = np.arange(lengths.sum()) - np.repeat(np.cumsum(lengths) - lengths, lengths)
            values = take(np.repeat(at, lengths) + within * width(item.code), item.code)
            at = at + lengths * width(item.code)
        element.columns[item.name] = values
    require(at == ends)


def _width(code: str) -> int:
    return struct.calcsize("<" + code)


def _cut_short(element: Element, *, line: int | None = None) -> ContentError:
    return ContentError(
        f"the file ends before the {element.count:,} {quoted(element.name)} records "
        "that its header promises. Is it cut short?",
        line=line,
    )
