"""A gripper's path, from a table of times and poses."""

import re
from dataclasses import dataclass

import numpy as np

from jaxsim._checks import Numbers
from jaxsim._files.errors import ContentError, FilePath, errors_with_path, finite, refuse_first
from jaxsim._files.limits import read_bytes
from jaxsim.io._cells import is_numeric
from jaxsim.io._headers import ANGLES, LENGTHS
from jaxsim.io._placement import Placement
from jaxsim.io._pose import QUATERNION, check_unit_length
from jaxsim.io._stamps import timed_rows
from jaxsim.io._table import Table, read_table
from jaxsim.io._text import quoted

_ROTATION_VECTOR = ("rx", "ry", "rz")
#: Spreadsheets write true and false in their own language.
_STATES = {
    **dict.fromkeys(["true", "yes", "y", "closed", "wahr", "vrai", "verdadero"], True),
    **dict.fromkeys(["false", "no", "n", "open", "falsch", "faux", "falso"], False),
}
#: Columns that may hold a rotation or a grip, by their names without punctuation.
_OTHER_ROTATION = re.compile(
    "(?!.*(joint|control|protocol)).*(roll|pitch|yaw|euler|rot|quat|orient|angle|heading|rpy).*"
    "|.*(attitude|azimuth).*"
    "|.*(ori|ang|axis)[xyzw0-9]|.*q[xyzw0-3]|(ee|tcp|tool|flange)(r[xyz]|[abc])|[rm][0-3][0-3]"
    "|[abcuvw]|[aeo][xyz]|alpha|beta|gamma|phi|psi|theta[xyz0-9]?"
)
#: Beside rx, ry and rz, these would make them an axis or part of a quaternion.
_REST_OF_ROTATION = re.compile("w|.*angle|theta")
_OTHER_STATE = re.compile(
    ".*(grip|grasp|open|clos|jaw|finger|suction|vacuum|aperture).*|(ee|tool|hand)?state|width|holding"
)
_OTHER_QUANTITY = re.compile(".*(vel|rate|speed|twist|angular|acc|cov|torque|force|frameid|seq$).*")


@dataclass(frozen=True, eq=False)
class GripperPath:
    """Where a gripper was, as NumPy arrays of float64 and of booleans.

    Attributes:
        times: `(k,)`, in seconds, strictly increasing.
        positions: `(k, 3)`, in metres, with y up.
        rotations: `(k, 3)`, the axis times the angle in radians. The angle goes on past π where
            it would otherwise jump, so rows can be interpolated.
        closed: `(k,)`, whether it grips.
    """

    times: np.ndarray
    positions: np.ndarray
    rotations: np.ndarray
    closed: np.ndarray


def load_gripper_path(
    path: FilePath, *, scale: float = 1.0, up: str = "y", to_world: Numbers | None = None
) -> GripperPath:
    """Read a CSV file with the columns t, x, y and z, in any order.

    It may also have a quaternion (qx, qy, qz, qw) or a rotation vector (rx, ry, rz), and `closed`.
    Without them the gripper does not turn, and is always closed, unless another column may say
    otherwise, as `yaw` or `gripper_width` would. That is an error.

    It also reads what ROS's `rostopic echo -p` writes for a pose, a transform or a point. Those
    rows are ordered by their stamps, and of rows with nearly the same stamp the first is kept.

    Args:
        path: The file, with any common separator and either decimal mark.
        scale: Metres per unit of the file, unless its header gives the unit.
        up: The axis that points up after `to_world`: "x", "y" or "z", with an optional sign.
        to_world: A 4×4 rigid motion in metres, such as the pose of the robot's base. As `up` does,
            it moves the positions and turns the rotations' axes.

    Raises:
        ValueError: The file is malformed or ambiguous. The message names it and the line.
        OSError: The file is missing or cannot be read.
    """
    placement = Placement.of(scale, up, to_world)
    with errors_with_path(path):
        table = read_table(read_bytes(path), "txyz")
        if not len(table.lines):
            raise ContentError("it has no rows of numbers. Write one of t, x, y, z for each time.")
        axes = _position_columns(table)
        rows, times = timed_rows(table)
        table = table.take(rows.tolist())
        positions = placement.positions(_values(table, axes), table.unit(axes, LENGTHS))
        rotations, closed = _rotations(table), _closed(table)
    return GripperPath(
        times,
        positions,
        np.zeros_like(positions) if rotations is None else placement.turned(rotations),
        np.ones(len(times), bool) if closed is None else closed,
    )


def _position_columns(table: Table) -> list[int]:
    if table.headings:
        # A ROS export has two columns of times.
        return table.require("xyz" if table.is_ros_export else "txyz")[-3:]
    if len(table.columns) != 4:
        raise ContentError(
            f"it has {len(table.columns)} columns, and no header that names t, x, y and z. "
            "Add one such as 't,x,y,z,qx,qy,qz,qw,closed'.",
            line=int(table.lines[0]),
        )
    return [1, 2, 3]


def _values(table: Table, columns: list[int]) -> np.ndarray:
    values = table.numbers(columns)
    problem = "this row lacks a number. Fill it in, or remove the row."
    refuse_first(np.isnan(values).any(axis=1), problem, table.lines)
    return finite(values, "row", lines=table.lines)


def _rotations(table: Table) -> np.ndarray | None:
    if any(table.find(name) is not None for name in QUATERNION):
        quaternions = _values(table, table.require(QUATERNION))
        check_unit_length(quaternions, table.lines)
        vectors, w = quaternions[:, :3] * np.copysign(1, quaternions[:, 3:]), abs(quaternions[:, 3])
        return _unwrapped(vectors, 2 * np.arctan2(np.linalg.norm(vectors, axis=1), w))
    unread, remedy = _unread(table), "qx, qy, qz and qw, or the axis times the angle as rx, ry, rz"
    if all(table.find(name) is None for name in _ROTATION_VECTOR):
        named = [i for i, name in unread.items() if _OTHER_ROTATION.fullmatch(name)]
        _refuse(table, named or _unit_quaternion(table, unread), "the gripper's rotation", remedy)
        return None
    rest = [i for i, name in unread.items() if _REST_OF_ROTATION.fullmatch(name)]
    _refuse(table, rest, "part of the gripper's rotation", remedy)
    columns = table.require(_ROTATION_VECTOR)
    unit = table.unit(columns, ANGLES)
    vectors = _values(table, columns) * (unit or 1)
    angles = np.linalg.norm(vectors, axis=1)
    if unit is None:
        problem = "this rotation is over a full turn. Name its unit: 'rx [deg]' or 'rx [rad]'."
        refuse_first(angles > 2 * np.pi + 0.01, problem, table.lines)
    return _unwrapped(vectors, angles)


def _unread(table: Table) -> dict[int, str]:
    """The names of the columns that hold something, and are known neither to count nor not to."""
    return {
        i: each.name
        for i, each in enumerate(table.headings)
        if each.quantity is None
        and each.name
        and not _OTHER_QUANTITY.fullmatch(each.name)
        and any(map(str.strip, table.columns[i]))
    }


def _unit_quaternion(table: Table, unread: dict[int, str]) -> list[int]:
    """Four columns in a row whose squares add up to 1, whatever they are called."""
    numeric = {i for i in unread if all(is_numeric(cell.strip()) for cell in table.columns[i])}
    for run in ([*range(i, i + 4)] for i in sorted(numeric) if numeric >= {*range(i, i + 4)}):
        if np.allclose(np.hypot.reduce(table.numbers(run), axis=1), 1, atol=0.02):
            return run
    return []


def _refuse(table: Table, columns: list[int], meaning: str, remedy: str) -> None:
    if columns:
        names = ", ".join(quoted(table.headings[column].text) for column in columns[:9])
        raise ContentError(
            f"{names} may be {meaning}, in a form that is not read. Give that as {remedy}. If it "
            "is something else, rename or remove it.",
            line=table.header_line,
        )


def _unwrapped(directions: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Rotation vectors that do not jump where the axis flips, as it does at half a turn."""
    lengths = np.linalg.norm(directions, axis=1)
    # A row without rotation has no axis of its own, so it takes the last one's.
    last = np.maximum.accumulate(np.where(lengths > 0, np.arange(len(lengths)), 0))
    axes = (directions / np.where(lengths > 0, lengths, 1)[:, None])[last]
    flips = np.where(np.sum(axes[1:] * axes[:-1], axis=1) < 0, -1, 1)
    signs = np.cumprod(np.concatenate([[1], flips]))
    return axes * (signs * np.unwrap(signs * angles))[:, None]


def _closed(table: Table) -> np.ndarray | None:
    if (column := table.find("closed")) is None:
        unread = _unread(table)
        words = {i: {cell.strip() for cell in table.columns[i]} for i in unread}
        # These two words mean the same under any name.
        said = [i for i in unread if words[i] <= {"open", "closed"}]
        if len(said) != 1:
            doubtful = [
                i
                for i, name in unread.items()
                if _OTHER_STATE.fullmatch(name)
                or words[i] & {"open", "opened", "close", "closed"}
                or {_STATES.get(word, _digit_state(word)) for word in words[i]} == {True, False}
            ]
            _refuse(table, doubtful, "the gripper's state", "a column 'closed' of 0 and 1")
            return None
        (column,) = said
    cells = [cell.strip() for cell in table.columns[column]]
    states = [_STATES.get(cell, _digit_state(cell)) for cell in cells]
    if None in states:
        row = states.index(None)
        raise ContentError(
            f"'closed' must be 0 or 1, or true or false, but it is {quoted(cells[row])}.",
            line=int(table.lines[row]),
        )
    return np.array(states, bool)


def _digit_state(cell: str) -> bool | None:
    match = re.fullmatch(r"\+?([01])([.,]0*)?(e[-+]?0+)?", cell)
    return None if match is None else match[1] == "1"
