"""Times in seconds: a column of a table, or one for each frame of a folder."""

import os
import re
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from pathlib import PurePosixPath

import numpy as np

from jaxsim._checks import Numbers
from jaxsim._files.errors import ContentError, FilePath, errors_with_path, line_of, refuse_first
from jaxsim._files.limits import read_bytes
from jaxsim.io._cells import is_numeric
from jaxsim.io._headers import DURATIONS
from jaxsim.io._table import Table, read_table
from jaxsim.io._text import quoted

#: Unix time reaches this in the year 5138, and in milliseconds passed it in 1973.
_MAX_SECONDS = 1e11


def seconds(table: Table, column: int) -> np.ndarray:
    times = table.numbers([column])[:, 0] / (1 / (table.unit([column], DURATIONS) or 1))
    refuse_first(~np.isfinite(times), "this row has no time. Fill it in.", table.lines)
    problem = "this time is too large to be in seconds. Give its unit in a header, as in 't [ns]'."
    refuse_first(np.abs(times) > _MAX_SECONDS, problem, table.lines)
    return times


def check_increasing(
    times: np.ndarray, lines: np.ndarray | None, *, names: Sequence[str] | None = None
) -> None:
    stalled = np.flatnonzero(times[1:] <= times[:-1])
    if stalled.size:
        row = int(stalled[0]) + 1
        this, last = ("this row", "the one before") if names is None else names[row::-1][:2]
        raise ContentError(
            f"times must increase, but {this} is at {times[row]} s and {last} at "
            f"{times[row - 1]} s. Are they out of order, or saved with too few digits?",
            line=line_of(row, lines),
        )


def frame_times(given: Numbers | FilePath, names: Sequence[str], folder: FilePath) -> list[float]:
    """The time of each named frame, from a file or a sequence."""
    if isinstance(given, str | os.PathLike):
        with errors_with_path(given):
            return _from_table(read_table(read_bytes(given), "t"), names).tolist()
    times = np.asarray(given)
    if times.dtype.kind not in "fiu" or times.ndim != 1 or not np.isfinite(times).all():
        raise ValueError(f"times must be a path or a sequence of finite seconds, not {given!r}.")
    with errors_with_path(folder):
        _check_count(len(times), names)
        check_increasing(times, None, names=names)
    return times.astype(np.float64).tolist()


def ticks(numbers: Sequence[Decimal] | None, names: Sequence[str]) -> np.ndarray:
    """How many periods after the first each frame comes, at a fixed rate, with the missing ones.

    The frames' `numbers` may rise by any step, and unevenly, as those that count milliseconds do.
    """
    if numbers is None or len(numbers) < 2:
        return np.arange(len(names))
    steps = np.array([float(later - earlier) for earlier, later in pairwise(numbers)])
    periods = steps / steps[steps < 1.5 * steps.min()].mean()
    if (doubt := np.abs(periods - periods.round()) > 0.25).any():
        first, second = names[doubt.argmax() :][:2]
        raise ContentError(
            f"its frames' numbers rise unevenly, so it is unclear how many are missing between "
            f"{first} and {second}. Give each frame's time."
        )
    return np.concatenate([[0], periods.round().cumsum()])


def _check_count(count: int, names: Sequence[str]) -> None:
    if count != len(names):
        raise ContentError(
            f"there are {count} times for {len(names)} frames ({names[0]} to {names[-1]}). "
            "Give one time for each frame."
        )


def _from_table(table: Table, names: Sequence[str]) -> np.ndarray:
    _check_count(len(table.lines), names)
    time, label = _roles(table)
    rows = np.arange(len(names)) if label is None else _rows_of(names, table, label)
    times = seconds(table, time)[rows]
    check_increasing(times, table.lines[rows], names=names)
    return times


def _roles(table: Table) -> tuple[int, int | None]:
    """The column of times, and that of the frames' names or numbers if there is one."""
    words = [i for i, column in enumerate(table.columns) if not is_numeric(column[0].strip())]
    if table.headings:
        (time,) = table.require("t")
        labels = [i for i, each in enumerate(table.headings) if each.quantity == "name"]
        return time, next(iter([i for i in labels if i in words] or labels), None)
    if len(table.columns) == 1:
        _check_not_numbered(table)
        return 0, None
    if len(table.columns) == 2 and (words == [1] or words == [0]):
        return 1 - words[0], words[0]
    if len(table.columns) == 2 and all(cell.strip().isdigit() for cell in table.columns[0]):
        return 1, 0
    raise ContentError(
        f"it is unclear which of {len(table.columns)} columns holds the times. "
        "Add a header that calls it 'time'.",
        line=int(table.lines[0]),
    )


def _check_not_numbered(table: Table) -> None:
    (cells,) = table.columns
    pairs = [re.fullmatch(r"([0-9]{1,9}),(0|[1-9][0-9]*)", cell.strip()) for cell in cells]
    firsts = [int(pair[1]) for pair in pairs if pair]
    if len(firsts) == len(cells) > 1 and (np.diff(firsts) == 1).all():
        raise ContentError(
            f"{quoted(cells[0])} may be a frame and its time, or a time with a decimal comma. "
            "Add the header 'frame,time' or 'time' to say which.",
            line=int(table.lines[0]),
        )


def _rows_of(names: Sequence[str], table: Table, column: int) -> np.ndarray:
    """The row for each frame, by its name, its stem or the last number in that."""
    labels = [PurePosixPath(cell.strip().replace("\\", "/")).name for cell in table.columns[column]]
    keys: list[list[object]] = [[name.lower(), os.path.splitext(name)[0].lower()] for name in names]
    rows: dict[object, int] = {label: row for row, label in enumerate(labels)}
    if all(re.fullmatch("[0-9]{1,30}", label) for label in labels):
        counts = list(map(int, labels))
        if counts == list(range(counts[0], counts[0] + len(counts))):
            return np.arange(len(names))
        rows = {count: row for row, count in enumerate(counts)}
        keys = [list(map(Decimal, re.findall("[0-9]+", str(stem))[-1:])) for _, stem in keys]
    found = [next((rows[key] for key in each if key in rows), None) for each in keys]
    if None in found:
        spare = min(set(range(len(labels))) - set(found))
        raise ContentError(
            f"no row names the frame {names[found.index(None)]}, and this one names "
            f"{quoted(labels[spare])}. Give one row for each frame.",
            line=int(table.lines[spare]),
        )
    return np.array(found)
