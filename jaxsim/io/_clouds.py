"""Points in PLY files, NumPy arrays and text tables, as the file has them."""

import io
from typing import NamedTuple

import numpy as np

from jaxsim._files.errors import ContentError
from jaxsim._files.limits import MAX_POINTS, check_count, check_lines
from jaxsim.io._cloud_rows import CloudRows, has_cloud_rows, read_cloud_rows
from jaxsim.io._headers import LENGTHS
from jaxsim.io._npy import read_array, reporting_damage
from jaxsim.io._ply_elements import read_elements
from jaxsim.io._table import Table, read_table

_MAX_COLUMNS = 16


class Scan(NamedTuple):
    """`(n, 3)` points, valid or not, and the metres in their unit if the file states that."""

    points: np.ndarray
    unit: float | None = None


def read_ply(data: bytes) -> Scan:
    if b"format ascii" in data[:1000]:
        check_lines(data)
    vertex = read_elements(data).get("vertex")
    if vertex is None:
        return Scan(np.empty((0, 3)))
    axes = "xyz"
    if any(axis not in vertex.columns or axis in vertex.lengths for axis in axes):
        raise ContentError("its vertices lack the properties x, y and z.")
    return Scan(np.stack([vertex.columns[axis] for axis in axes], axis=1))


def read_npy(data: bytes) -> Scan:
    if not data.startswith(np.lib.format.MAGIC_PREFIX):
        raise ContentError("it is not a .npy file. Save it with numpy.save.")
    with reporting_damage():
        array = read_array(io.BytesIO(data), "the array", len(data))
    if array.dtype.names is not None:
        array = _named_fields(array)
    if array.dtype.kind not in "fiu":
        raise ContentError(f"the array must hold real numbers, but its dtype is {array.dtype}.")
    if array.shape == (0,):
        return Scan(np.empty((0, 3)))
    if array.ndim not in (2, 3) or not 3 <= array.shape[-1] <= _most_columns(array.shape[:-1]):
        raise ContentError(
            f"the array has shape {array.shape}, but points have shape (n, 3) or (height, width, "
            "3), with a few more columns at most. Transpose it, or save a depth map as 16-bit PNG."
        )
    check_count(array.size // array.shape[-1], MAX_POINTS, "points")
    return Scan(array[..., :3].reshape(-1, 3))


def _most_columns(rows: tuple[int, ...]) -> int:
    """Three long rows are far more likely to be x, y and z than to be three points."""
    return 7 if rows == (3,) else _MAX_COLUMNS


def _named_fields(array: np.ndarray) -> np.ndarray:
    names = {name.lower(): name for name in array.dtype.names or ()}
    fields = [array[names[axis]] for axis in "xyz" if axis in names]
    if len(fields) < 3 or any(f.shape != array.shape or f.dtype.kind not in "fiu" for f in fields):
        raise ContentError(f"the array needs numeric fields x, y and z, but it has {array.dtype}.")
    return np.stack([field.ravel() for field in fields], axis=1)


def read_text(data: bytes) -> Scan | CloudRows:
    table = read_table(data, "xyz")
    if has_cloud_rows(table):
        return read_cloud_rows(table)
    if not table.headings and not table.columns:
        return Scan(np.empty((0, 3)))
    columns = table.require("xyz") if table.headings else _leading_columns(table)
    return Scan(table.numbers(columns), table.unit(columns, LENGTHS))


def _leading_columns(table: Table) -> list[int]:
    """The first three columns of a table with no header, unless there is reason for doubt."""
    width, line = len(table.columns), int(table.lines[0])
    if width < 3:
        raise ContentError(f"a point needs x, y and z, but rows have {width} cells.", line=line)
    if width > _most_columns(table.lines.shape):
        raise ContentError(
            f"it has {len(table.lines):,} rows of {width:,} numbers, which may be one for each "
            "point. Transpose it, or add a header that names x, y and z.",
            line=line,
        )
    first = table.columns[0]
    if width > 3 and len(first) > 2 and first[0].strip() in ("0", "1"):
        counted = enumerate(first, start=int(first[0]))
        if all(cell.strip() == str(number) for number, cell in counted):
            raise ContentError(
                "the first column may be x, or may number the rows. Add a header such as "
                "'index,x,y,z' to say which.",
                line=line,
            )
    cells = (cell for column in table.columns for cell in column)
    if width > 4 and table.separator == "," and all(cell.lstrip("-").isdigit() for cell in cells):
        raise ContentError(
            f"its commas may separate {width} whole numbers, or be decimal commas too. Add a "
            "header such as 'x,y,z,r,g,b', or save it with semicolons between numbers.",
            line=line,
        )
    return [0, 1, 2]
