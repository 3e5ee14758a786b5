"""One rigid pose, such as a camera's: a matrix, or a position and a quaternion."""

import re

import numpy as np

from jaxsim._files.errors import ContentError, FilePath, errors_with_path, finite, refuse_first
from jaxsim._files.limits import read_bytes
from jaxsim.io._headers import LENGTHS
from jaxsim.io._placement import is_rigid
from jaxsim.io._preamble import MAX_PREAMBLE_LINES, names_any
from jaxsim.io._separators import uncommented
from jaxsim.io._stamps import check_one_frame
from jaxsim.io._table import read_table, text_lines
from jaxsim.io._text import is_number, quoted

QUATERNION = ("qx", "qy", "qz", "qw")
_FORMS = (
    "it must hold the 16 numbers of a 4×4 matrix, row by row, with decimal points; or the 7 "
    "numbers x, y, z, qx, qy, qz, qw; or a table whose header has those names"
)


def load_pose(path: FilePath) -> np.ndarray:
    """Read a rigid motion as a 4×4 float64 matrix in metres, to pass as `to_world`.

    The file holds the matrix's 16 numbers row by row; or the 7 numbers x, y, z, qx, qy, qz, qw;
    or a table whose header names those, such as a ROS export of a pose. Its last row counts.

    Raises:
        ValueError: The file is malformed, or its pose is not a rotation and a translation.
        OSError: The file is missing or cannot be read.
    """
    with errors_with_path(path):
        data = read_bytes(path)
        lines = text_lines(data)
        if names_any([uncommented(line) for line in lines[:MAX_PREAMBLE_LINES]], QUATERNION):
            return _from_table(data)
        numbers = _bare_numbers(lines)
        if len(numbers) == 7:
            return _matrix(numbers[:3], numbers[3:], None)
        pose = numbers.reshape(4, 4)
        if not is_rigid(pose):
            raise ContentError(
                "its matrix must be a rotation and a translation, with a last row of (0, 0, 0, 1), "
                f"but it is {pose.round(4).tolist()}. Is it transposed, mirrored or scaled?"
            )
        return pose


def check_unit_length(quaternions: np.ndarray, lines: np.ndarray | None) -> None:
    problem = "this quaternion's length is not 1. Are its columns the right ones?"
    refuse_first(np.abs(np.linalg.norm(quaternions, axis=1) - 1) > 0.02, problem, lines)


def _bare_numbers(lines: list[str]) -> np.ndarray:
    numbers = []
    for line, text in enumerate(lines, start=1):
        for word in re.findall(r'[^\s,;"\[\]]+', text.partition("#")[0]):
            if not is_number(word):
                raise ContentError(f"{_FORMS}, but it has {quoted(word)}.", line=line)
            numbers.append(finite(np.array([[float(word)]]), "line", lines=np.array([line])).item())
            if len(numbers) > 16:
                raise ContentError(f"{_FORMS}, but it has more than 16 numbers and no such header.")
    if len(numbers) not in (7, 16):
        raise ContentError(f"{_FORMS}, but it has {len(numbers)} numbers.")
    return np.array(numbers)


def _from_table(data: bytes) -> np.ndarray:
    quantities = (*"xyz", *QUATERNION)
    table = read_table(data, quantities)
    if not table.headings or not len(table.lines):
        raise ContentError(f"{_FORMS}, but it has no row of numbers that fits its header.")
    check_one_frame(table)
    columns = table.require(quantities)
    last = table.lines[-1:]
    # The other rows may show which decimal mark the last one has.
    values = table.numbers(columns)[-1:]
    problem = "the last row lacks a number. Fill it in, or remove the row."
    refuse_first(np.isnan(values).any(axis=1), problem, last)
    (row,) = finite(values, "row", lines=last)
    return _matrix(row[:3] * (table.unit(columns[:3], LENGTHS) or 1), row[3:], last)


def _matrix(position: np.ndarray, quaternion: np.ndarray, lines: np.ndarray | None) -> np.ndarray:
    from scipy.spatial.transform import Rotation

    check_unit_length(quaternion[None], lines)
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = Rotation.from_quat(quaternion).as_matrix(), position
    return pose
