"""The numbers in a table's cells, with decimal points or decimal commas."""

import re
from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim.io._text import is_number, quoted

#: Such as #N/A, #DIV/0! and #NAME?, in any language. It starts as a comment does.
SHEET_ERROR = re.compile(r"#(?:n/[ad]|nv|[¡¿]?[^\W\d_][\w/]*[!?])(?=[\s,;|\"]|$)")
#: How spreadsheets, R, databases and C runtimes write that there is no number.
_MISSING = re.compile(
    rf"|-|n/?a|null|none|{SHEET_ERROR.pattern}|-?nan\(\w*\)|-?1[.,]#(qnan|ind|inf)0*"
)
#: Numbers in which the key could be the decimal mark, as the other mark groups thousands.
_GROUPED = {
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_SPACED = re.compile(r"[-+]?[1-9]\d{0,2}([ '’]\d{3})+([.,]\d*)?")


def is_missing(cell: str) -> bool:
    return _MISSING.fullmatch(cell.strip()) is not None


def is_numeric(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return not cell.endswith(",") and any(_reading(cell, mark) is not None for mark in ".,")


def numbers(columns: Sequence[list[str]], lines: np.ndarray, mark: str | None) -> np.ndarray:
    """The columns side by side as float64, with NaN for missing values.

    With no decimal `mark`, a cell that the two would read differently is an error.
    """
    return np.stack([_column(column, lines, mark) for column in columns], axis=1)


def decimal_mark(
    columns: Sequence[list[str]], others: Sequence[list[str]], separator: str, *, small_unit: bool
) -> str | None:
    """The mark of these columns, as their cells show it, or else those of the other columns.

    `small_unit` says that their unit makes numbers in the thousands likely.
    """
    used = [mark for mark in ".," if any(mark in "".join(column) for column in columns)]
    if not used or (used == ["."] and separator == ","):
        return "."
    if proven := _proven(columns, used) or _proven(others, ".,"):
        return proven[0] if len(proven) == 1 else None
    if used != ["."]:
        return "," if separator == ";" and used == [","] else None
    # Each point has three digits after it. A program that writes 1.500 for 1.5 writes no bare 125.
    cells = [cell.strip() for column in columns for cell in column]
    whole = [abs(int(cell)) for cell in cells if re.fullmatch("[-+]?[0-9]{1,18}", cell)]
    padded = any("." in cell and cell.endswith("0") for cell in cells)
    grouped = separator == ";" or small_unit or (whole and (padded or max(whole) >= 100))
    return None if grouped else "."


def _proven(columns: Sequence[list[str]], marks: Sequence[str]) -> list[str]:
    """The marks that some number can only have as its decimal one."""

    def proves(cell: str, mark: str) -> bool:
        other = ".,".replace(mark, "")
        return _reading(cell, other) is None and _reading(cell, mark) is not None

    return [
        mark
        for mark in marks
        if any(mark in cell and proves(cell.strip(), mark) for cells in columns for cell in cells)
    ]


def _reading(cell: str, mark: str) -> float | None:
    other = "," if mark == "." else "."
    if _SPACED.fullmatch(cell):
        cell = re.sub("[ '’]", "", cell)
    if other in cell and not _GROUPED[mark].fullmatch(cell):
        return None
    cell = cell.replace(other, "").replace(mark, ".")
    return float(cell) if is_number(cell) else None


def _column(cells: list[str], lines: np.ndarray, mark: str | None) -> np.ndarray:
    if mark == ".":
        with suppress(ValueError):
            return np.array(cells, np.float64)
    text = "\n".join(cells)
    if mark is not None and ".,".replace(mark, "") not in text:
        try:
            return np.array([cell or "nan" for cell in text.replace(",", ".").split("\n")], float)
        except ValueError:
            pass  # The cells are read one by one, which finds the one at fault.
    rows = zip(cells, lines.tolist(), strict=True)
    return np.array([_number(cell.strip(), line, mark) for cell, line in rows])


def _number(cell: str, line: int, mark: str | None) -> float:
    if mark == "." and is_number(cell):
        return float(cell)
    if is_missing(cell):
        return np.nan
    readings = [x for each in mark or ".," if (x := _reading(cell, each)) is not None]
    if not readings:
        raise ContentError(
            f"{quoted(cell)} is not a number. Correct it, or start its line with '#'.", line=line
        )
    if not np.array_equal(readings[0], readings[-1], equal_nan=True):
        raise ContentError(
            f"{quoted(cell)} may mean {readings[0]:g} or {readings[1]:g}, and the other numbers do "
            "not tell. Save the file with decimal points and no thousands separators.",
            line=line,
        )
    return readings[0]
