"""Tables of numbers in text, as programs, spreadsheets and people save them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxsim.io import _cells
from jaxsim.io._errors import ContentError
from jaxsim.io._headers import UNITS, Heading, heading
from jaxsim.io._limits import MAX_CELLS, check_count, check_lines
from jaxsim.io._separators import best_separator, split, trimmed
from jaxsim.io._text import plain, quoted

#: How many lines are searched for the header, and how many rows decide the separator.
_SAMPLE = 100
_MAX_LINE = 10_000
_COMMENT_MARKS = ("#", "//", "%")
_PADDING = ' \t,;|"'
_DECLARATION = re.compile(r'"?sep=(.)"?[,;\s]*')
_REPLACEMENTS = {"\N{MINUS SIGN}": "-", "\N{NARROW NO-BREAK SPACE}": " ", "\r\n": "\n", "\r": "\n"}


class _Line(NamedTuple):
    number: int
    text: str


@dataclass(frozen=True)
class Table:
    """Cells in lower case, by column, and the line of each row. Columns may have no headings."""

    columns: list[list[str]]
    lines: np.ndarray
    headings: list[Heading]
    header_line: int | None
    separator: str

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
        return _cells.numbers(chosen, self.lines, semicolons=self.separator == ";")

    def unit(self, columns: Sequence[int], units: dict[str, float]) -> float | None:
        """The size of the unit that the header gives these columns, if it gives one."""
        stated = [self.headings[column].unit for column in columns] if self.headings else []
        names = sorted({unit for unit in stated if unit not in (None, "", "-")}, key=str)
        sizes = {units.get(str(name)) for name in names}
        if None in sizes or len(sizes) > 1:
            known = {size: name for name, size in reversed(units.items())}
            raise ContentError(
                f"the header gives the unit as {' and '.join(map(repr, names))}. "
                f"Use just one of {', '.join(sorted(known.values()))}, or none.",
                line=self.header_line,
            )
        return sizes.pop() if sizes else None


def read_table(data: bytes, quantities: Sequence[str]) -> Table:
    """Read a table that should hold these quantities, whose names tell its header from a title."""
    lines = _lines(data)
    declared = _DECLARATION.fullmatch(lines[0])
    if declared:
        lines[0] = ""
    kept = [
        index
        for index, line in enumerate(lines)
        if (bare := line.lstrip(_PADDING)) and not _is_comment(bare)
    ]
    start = _first_row(lines, kept[:_SAMPLE], len(quantities))
    kept = kept[start:]
    above = lines[: kept[0]] if kept else lines
    sample = [lines[index] for index in kept[:_SAMPLE] + kept[_SAMPLE :: len(kept) // _SAMPLE + 1]]
    separator = declared[1] if declared else best_separator(sample)
    header, headings = _header(above, separator if kept else None, quantities)
    if len(quantities) == 1 and len(headings) < 2 and _is_one_column(sample):
        separator = ";"
    if header is not None:
        # Files that were joined repeat their header.
        kept = [index for index in kept if lines[index] != header.text]
    rows, numbers = [lines[index] for index in kept], np.array(kept, np.int64) + 1
    if not headings and len(rows) > 1 and _is_numbering(rows[0], rows[1], separator):
        rows, numbers = rows[1:], numbers[1:]
        if not split(lines[kept[0]], separator)[0]:
            rows = [row.partition(separator)[2] for row in rows]
    width = len(headings) or max((len(trimmed(row, separator)) for row in rows[:1]), default=0)
    if not headings and separator != " " and rows:
        width = max(len(trimmed(row, separator)) for row in [*rows[:_SAMPLE], rows[-1]])
        width = min(width, len(split(rows[0], separator)))
    columns = _columns(rows, numbers, separator, width)
    if not headings:
        columns = [column for column in columns if any(map(str.strip, column))]
    return Table(columns, numbers, headings, header and header.number, separator)


def _lines(data: bytes) -> list[str]:
    data = plain(data)
    if b"\0" in data or data.startswith(b"PK\x03\x04"):
        raise ContentError("it is not text, or is UTF-16 with no mark. Save it as CSV in UTF-8.")
    check_lines(data)
    text = data.decode(errors="replace").lower()
    for old, new in _REPLACEMENTS.items():
        text = text.replace(old, new)
    lines = text.split("\n")
    if len(longest := max(lines, key=len)) > _MAX_LINE:
        raise ContentError(
            f"this line has {len(longest):,} characters, but the limit is {_MAX_LINE:,}. "
            "Write one point or one time on each line.",
            line=lines.index(longest) + 1,
        )
    if " #" in text or "\t# " in text:
        comment = re.compile(r"(?<=\S)( +#(?!n/a)|\t+# ).*")
        lines = [comment.sub("", line) for line in lines]
    return lines


def _is_comment(line: str) -> bool:
    return line.startswith(_COMMENT_MARKS) and not line.startswith(("#n/a", "#num!"))


def _first_row(lines: list[str], kept: list[int], least: int) -> int:
    """How many of the kept lines are titles, headers or a count of the rows."""
    for place, index in enumerate(kept):
        line = lines[index]
        cells = [cell for cell in trimmed(line, best_separator([line])) if cell]
        numeric = [_cells.is_numeric(cell) or _cells.is_missing(cell) for cell in cells]
        if least > 1 and place == 0 and line.strip().isdigit():
            continue
        if numeric[0] or sum(numeric) >= least:
            # What looks like a row is a title if a header follows it at once.
            later = [lines[index] for index in kept[place + 1 : place + 6]]
            if not all(numeric) and any(_names(each, None, ["x", "t"]) for each in later):
                continue
            return place
    if len(kept) > 2:
        raise ContentError(
            f"{quoted(lines[kept[1]])} is not a row of {least} or more numbers, and none follows. "
            "Separate the numbers with commas, semicolons, tabs or spaces.",
            line=kept[1] + 1,
        )
    return len(kept)


def _headings(line: str, separator: str) -> list[Heading]:
    return [heading(cell) for cell in trimmed(line.lstrip("#/%"), separator)]


def _names(line: str, separator: str | None, quantities: Sequence[str]) -> list[Heading]:
    """The headings of a line, cut so as to name most of the quantities, if it names any."""
    cuts = [_headings(line, each) for each in (separator or "") + ";\t|, "]

    def named(cut: list[Heading]) -> int:
        return len({each.quantity for each in cut} & set(quantities))

    best = max(cuts, key=named)
    return best if named(best) else []


def _header(
    above: list[str], separator: str | None, quantities: Sequence[str]
) -> tuple[_Line | None, list[Heading]]:
    """The header among the lines above the first row, and its headings."""
    lines = [_Line(i, text) for i, text in enumerate(above, start=1) if text.strip(_PADDING)]
    units: list[str] = []
    for line in reversed(lines[-_SAMPLE:]):
        headings = _names(line.text, separator, quantities)
        known = [each.quantity for each in headings if each.quantity]
        if _is_comment(line.text.lstrip(_PADDING)):
            # A comment is a header only if it names every quantity, and is not a sentence.
            complete = set(known) >= set(quantities)
            if not complete or (
                headings[0].quantity is None and " " in (separator, *line.text[2:])
            ):
                continue
        if headings:
            for column, unit in enumerate(units[: len(headings)]):
                headings[column] = headings[column]._replace(unit=unit or headings[column].unit)
            return line, headings
        cells = [cell.strip("()[]") for cell in trimmed(line.text, separator or ",")]
        if any(cell in UNITS for cell in cells):
            units = cells
    return None, []


def _is_one_column(sample: list[str]) -> bool:
    return all(re.fullmatch(r"\s*-?\d+(,\d+)?(e[-+]?\d+)?\s*", line) for line in sample)


def _is_numbering(first: str, second: str, separator: str) -> bool:
    """Whether the first row is the header that pandas gives to columns without names."""
    cells = trimmed(first, separator)
    numbering = list(map(str, range(len(cells))))
    if cells == ["", *numbering[:-1]]:
        return True
    return cells == numbering and all("." in cell for cell in trimmed(second, separator))


def _columns(rows: list[str], lines: np.ndarray, separator: str, width: int) -> list[list[str]]:
    check_count(len(rows) * width, MAX_CELLS, "cells")
    cells: list[str] = []
    for index, text in enumerate(rows):
        row = split(text, separator)
        if len(row) != width:
            if len(row) < width or "".join(row[width:]).strip():
                count = len(trimmed(text, separator))
                remedy = (
                    "If its commas are decimal ones too, save it with semicolons between numbers."
                    if separator == "," and count > width
                    else "Is it cut short, or are its separators mixed?"
                )
                raise ContentError(
                    f"this row has {count} cells, but the table has {width} columns. {remedy}",
                    line=int(lines[index]),
                )
            del row[width:]
        cells += row
    return [cells[column::width] for column in range(width)]
