"""Cutting the lines of a table into cells, at whichever separator it was saved with."""

import csv
import re
from collections.abc import Sequence
from contextlib import suppress

from jaxsim.io._cells import SHEET_ERROR, is_missing, is_numeric

#: In order of preference. A space stands for any run of spaces and tabs.
SEPARATORS = ";\t|, "
#: What a row holds when it holds nothing.
PADDING = SEPARATORS + '"'
_SPACED_CELL = re.compile(r'"[^"]*"|\S+(?:\s+[(\[][^\s)\]]*[)\]])?')
_MARK = rf"(?<=\S)( +(?!{SHEET_ERROR.pattern})#|\t+# )"
_COMMENT = re.compile(_MARK + ".*")
_SURE_COMMENT = re.compile(_MARK + r'(?!\S* *[,;\t|"]).*')


def split(line: str, separator: str) -> list[str]:
    if separator == " ":
        if '"' in line or "[" in line or "(" in line:
            return [cell.strip('"') for cell in _SPACED_CELL.findall(line)]
        return line.split()
    if '"' in line:
        # csv refuses a cell of over 128 KiB, as a long row is when tried at the wrong separator.
        with suppress(csv.Error):
            return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return line.split(separator)


def trimmed(line: str, separator: str) -> list[str]:
    """A line's cells without spaces around them, or empty ones at the end."""
    cells = [cell.strip() for cell in split(line, separator)]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def best_separator(lines: Sequence[str]) -> str:
    """The separator that leaves the most numbers and the fewest words, in rows of one length."""

    def merit(separator: str) -> tuple[int, bool]:
        rows = [split(line, separator) for line in lines]
        cells = [cell.strip() for row in rows for cell in row]
        # Words count against a cut only if they hold digits, as the halves of two numbers do.
        score = sum(
            2 if is_numeric(cell) else -any(map(str.isdigit, cell))
            for cell in cells
            if not is_missing(cell)
        )
        return score, len(set(map(len, rows))) == 1

    present = [each for each in SEPARATORS if each == " " or any(each in line for line in lines)]
    # A decimal comma cuts one number in two, so a comma never wins against a semicolon by count.
    for each in ";\t|":
        if all(each in line.strip().rstrip(each) for line in lines) and "," in present:
            cells = [cell.strip() for line in lines for cell in split(line, each)]
            if not any(_is_cut_by_commas(cell) for cell in cells):
                present.remove(",")
    return max(present, key=merit)


def _is_cut_by_commas(cell: str) -> bool:
    """Whether its commas cannot be those of one number, as when a label holds the other mark."""
    pieces = cell.split(",")
    several = len(pieces) > 2 and sum(is_numeric(piece.strip()) for piece in pieces) > 1
    return cell.endswith(",") or (several and not is_numeric(cell))


def uncommented(line: str, *, always: bool = False) -> str:
    """The line less a comment after its cells. `Take #2,0` has none, unless `always`."""
    return (_COMMENT if always else _SURE_COMMENT).sub("", line) if "#" in line else line
