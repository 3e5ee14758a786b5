"""Tables with a whole cloud on each row, as ROS exports a topic."""

from decimal import Decimal
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim.io._headers import LENGTHS, names_many_points
from jaxsim.io._table import Table


class CloudRows(NamedTuple):
    """`(rows, n, 3)` points, valid or not, the metres in their unit if stated, and their table."""

    points: np.ndarray
    unit: float | None
    table: Table


def has_cloud_rows(table: Table) -> bool:
    """Columns that are simply x, y and z go before numbered ones."""
    plain = {each.quantity for each in table.headings} >= set("xyz")
    return not plain and names_many_points(table.headings)


def read_cloud_rows(table: Table) -> CloudRows:
    columns = _columns(table)
    if not len(table.lines):
        raise ContentError("it has a header, but no rows of numbers.")
    points = table.numbers(columns).reshape(len(table.lines), -1, 3)
    return CloudRows(points, table.unit(columns, LENGTHS), table)


def row_numbers(table: Table) -> list[Decimal] | None:
    """The frames' numbers, if a column such as `frame` or ROS's `seq` counts them."""
    for each, column in zip(table.headings, table.columns, strict=True):
        counts = each.quantity == "name" or each.name.endswith("seq")
        if counts and all(cell.strip().isdecimal() for cell in column):
            numbers = list(map(Decimal, column))
            if all(earlier < later for earlier, later in pairwise(numbers)):
                return numbers
    return None


def _columns(table: Table) -> list[int]:
    """The columns of x, y and z, for one point after another by their numbers."""
    found: dict[tuple[int, str], int] = {}
    for column, each in enumerate(table.headings):
        if each.point is not None and found.setdefault(each.point, column) != column:
            number, axis = each.point
            raise ContentError(
                f"columns {found[each.point] + 1} and {column + 1} both stand for {axis} of "
                f"point {number}. Rename or remove one.",
                line=table.header_line,
            )
    wanted = [(number, axis) for number in sorted({key[0] for key in found}) for axis in "xyz"]
    for number, axis in wanted:
        if (number, axis) not in found:
            raise ContentError(
                f"the header has no column for {axis} of point {number}. "
                "Give each point its x, y and z.",
                line=table.header_line,
            )
    return [found[key] for key in wanted]
