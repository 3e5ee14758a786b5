"""Tables of numbers in text, as programs, spreadsheets and people save them."""

import bisect
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim._files.limits import MAX_CELLS, check_count, check_lines
from jaxsim._files.text import decoded
from jaxsim.io import _cells
from jaxsim.io._headers import UNITS, Heading, is_ros_header
from jaxsim.io._preamble import (
    MAX_PREAMBLE_LINES,
    check_stated_count,
    find_header,
    first_faulty_row,
    first_row,
    has_cloud_header,
    is_comment,
    noted_units,
)
from jaxsim.io._separators import PADDING, best_separator, split, trimmed, uncommented
from jaxsim.io._text import quoted

#: How many rows from the start, and again from all over the file, decide the separator.
_SAMPLE = 50
#: Characters on a line, and on one that holds a whole cloud.
_MAX_LINE, _MAX_CLOUD_LINE = 10_000, 2_000_000
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*')
#: How spreadsheets typeset numbers, and the mark that each of several joined files starts with.
_REPLACEMENTS = {"\N{MINUS SIGN}": "-", "\xa0": " ", "\u202f": " ", "\N{BYTE ORDER MARK}": ""}


@dataclass(frozen=True)
class Table:
    """Cells in lower case, by column, and the line of each row. Columns may have no headings.

    `notes` are the units that it gives elsewhere than in its header.
    """

    columns: list[list[str]]
    lines: np.ndarray
    headings: list[Heading]
    header_line: int | None
    separator: str
    notes: frozenset[str] = frozenset()

    @property
    def is_ros_export(self) -> bool:
        return is_ros_header(self.headings)

    def take(self, rows: Sequence[int]) -> "Table":
        columns = [[column[row] for row in rows] for column in self.columns]
        return replace(self, columns=columns, lines=self.lines[list(rows)])

    def find(self, quantity: str) -> int | None:
        """The column of a quantity. Its plain name goes before its other names."""
        found = [i for i, each in enumerate(self.headings) if each.quantity == quantity]
        found = [i for i in found if self.headings[i].name == quantity] or found
        if len(found) > 1:
            raise ContentError(
                f"columns {found[0] + 1} and {found[1] + 1} both stand for {quantity}. "
                "Rename or remove one.",
                line=self.header_line,
            )
        return found[0] if found else None

    def require(self, quantities: Sequence[str]) -> list[int]:
        found = {quantity: self.find(quantity) for quantity in quantities}
        if absent := [quantity for quantity, column in found.items() if column is None]:
            raise ContentError(
                f"the header has no column {', '.join(absent)}, only "
                f"{', '.join(quoted(each.text) for each in self.headings[:12])}. "
                f"Name the columns {', '.join(quantities)}.",
                line=self.header_line,
            )
        return [column for column in found.values() if column is not None]

    def numbers(self, columns: Sequence[int]) -> np.ndarray:
        chosen = [self.columns[column] for column in columns]
        wanted = set(columns)
        others = [cells for column, cells in enumerate(self.columns) if column not in wanted]
        units = {self.headings[i].unit for i in columns if self.headings} | self.notes
        small = any(UNITS.get(str(unit), 1) <= 1e-3 for unit in units)
        mark = _cells.decimal_mark(chosen, others, self.separator, small_unit=small)
        return _cells.numbers(chosen, self.lines, mark)

    def unit(self, columns: Sequence[int], units: dict[str, float]) -> float | None:
        """The size of the unit that the table gives these columns, if it gives one."""
        stated = [self.headings[column].unit for column in columns] if self.headings else []
        names = sorted({unit for unit in stated if unit not in (None, "", "-")}, key=str)
        names = names or sorted(self.notes & units.keys())
        sizes = {units.get(str(name)) for name in names}
        if None in sizes or len(sizes) > 1:
            known = {size: name for name, size in reversed(units.items())}
            raise ContentError(
                f"it gives the unit as {' and '.join(map(repr, names))}. "
                f"Use just one of {', '.join(sorted(known.values()))}, or none.",
                line=self.header_line,
            )
        return sizes.pop() if sizes else None


def read_table(data: bytes, quantities: Sequence[str]) -> Table:
    """Read a table that should hold these quantities, whose names tell its header from a title."""
    raw = text_lines(data)
    declared = _DECLARATION.fullmatch(raw[0])
    if declared:
        raw[0] = ""
    lines = list(map(uncommented, raw))
    kept = [i for i, x in enumerate(lines) if (bare := x.lstrip(PADDING)) and not is_comment(bare)]
    start = first_row(lines, kept, quantities)
    sample = _sample(lines, kept[start:])
    # Fewer rows tell as much if each is a whole cloud.
    stride = max(map(len, sample), default=0) // _MAX_LINE + 1
    separator = declared[1] if declared else best_separator(sample[::stride])
    width, first = _width(sample, separator), [*kept[start : start + 1], len(lines)][0]
    first = first_faulty_row(raw, first, separator, width, quantities)
    above, kept = raw[:first], kept[bisect.bisect_left(kept, first) :]
    header_line, headings = find_header(above, separator, width, quantities)
    if len(quantities) == 1 and len(headings) < 2 and _is_one_column(sample):
        separator, width = ";", 1
    if header_line is not None:
        # Files that were joined repeat their header.
        kept = [index for index in kept if raw[index] != raw[header_line - 1]]
    check_stated_count(above, len(kept))
    numbering = [] if headings else _numbering(sample, separator)
    numbers = np.array(kept[bool(numbering) :], np.int64) + 1
    rows = [raw[index] for index in kept[bool(numbering) :]]
    columns = _columns(rows, numbers, separator, len(headings) or width)
    if not headings:
        indexed = numbering[:1] == [""]
        columns = [column for column in columns[indexed:] if any(map(str.strip, column))]
    notes = noted_units(above)
    for each, column in zip(headings, columns, strict=False):
        if each.name in ("unit", "units"):
            notes |= {cell.strip() for cell in set(column)}
    return Table(columns, numbers, headings, header_line, separator, frozenset(notes))


def _sample(lines: list[str], rows: list[int]) -> list[str]:
    return [lines[index] for index in rows[:_SAMPLE] + rows[_SAMPLE :: len(rows) // _SAMPLE + 1]]


def text_lines(data: bytes) -> list[str]:
    """Every line, in lower case."""
    check_lines(data)
    text = decoded(data).lower()
    if "\0" in text:
        raise ContentError("it is not text, or is UTF-16 with no mark. Save it as CSV in UTF-8.")
    for old, new in _REPLACEMENTS.items():
        text = text.replace(old, new)
    lines = text.split("\n")
    _check_lengths(lines)
    return lines


def _check_lengths(lines: list[str]) -> None:
    longest = max(lines, key=len)
    if len(longest) <= _MAX_LINE:
        return
    limit, remedy = _MAX_LINE, "Write one point or one time on each line."
    if has_cloud_header([line[:_MAX_CLOUD_LINE] for line in lines[:MAX_PREAMBLE_LINES]]):
        limit, remedy = _MAX_CLOUD_LINE, "Thin the clouds out, or save each in a file of its own."
    if len(longest) > limit:
        raise ContentError(
            f"this line has {len(longest):,} characters, but the limit is {limit:,}. {remedy}",
            line=lines.index(longest) + 1,
        )


def _is_one_column(sample: list[str]) -> bool:
    return all(re.fullmatch(r"\s*-?\d+(,\d+)?(e[-+]?\d+)?\s*", line) for line in sample)


def _width(sample: list[str], separator: str) -> int:
    """The cells in the first row, less those at its end that are empty in every row."""
    if not sample:
        return 0
    filled = max(len(trimmed(row, separator)) for row in sample)
    return min(filled, len(split(sample[0], separator)))


def _numbering(sample: list[str], separator: str) -> list[str]:
    """The first row, if it is the header that pandas gives to columns without names."""
    if len(sample) < 2:
        return []
    cells = trimmed(sample[0], separator)
    counted = list(map(str, range(len(cells))))
    if cells == ["", *counted[:-1]]:
        return cells
    if cells == ["0"]:
        # Times often start at a bare 0, but never hold it twice.
        return cells if re.fullmatch(r"\s*0\.0*\s*", sample[1]) else []
    # A row of numbers would have been written like the next.
    return (
        cells if cells == counted and all("." in x for x in trimmed(sample[1], separator)) else []
    )


def _columns(rows: list[str], lines: np.ndarray, separator: str, width: int) -> list[list[str]]:
    check_count(len(rows) * width, MAX_CELLS, "cells")
    cells: list[str] = []
    for index, text in enumerate(rows):
        row = split(uncommented(text), separator)
        if len(row) != width and "#" in text:
            readings = (split(each, separator) for each in (text, uncommented(text, always=True)))
            row = next((each for each in readings if len(each) == width), row)
        if len(row) != width:
            if len(row) < width or "".join(row[width:]).strip():
                count = len(trimmed(text, separator))
                remedy = (
                    "If it has decimal commas too, save it with semicolons between numbers."
                    if separator == "," and count > 3 and "." not in text
                    else "Is it cut short, or are its separators mixed?"
                )
                raise ContentError(
                    f"this row has {count} cells, but the table has {width} columns. {remedy}",
                    line=int(lines[index]),
                )
            del row[width:]
        cells += row
    return [cells[column::width] for column in range(width)]
