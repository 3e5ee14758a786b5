"""The time of each row of a log. The stamps of a ROS export may repeat and step back."""

import numpy as np

from jaxsim._files.errors import ContentError, refuse_first
from jaxsim.io._headers import ROS_STAMP
from jaxsim.io._table import Table
from jaxsim.io._text import quoted
from jaxsim.io._times import check_increasing, seconds

#: In seconds. A longer step back is a clock that was reset, or two recordings in one file.
_MAX_STEP_BACK = 0.5
#: Rows are one sample if they are closer than both these seconds and this much of the usual step.
_BURST, _RELATIVE_BURST = 0.005, 0.1
#: How many different samples may share a stamp before the stamp is taken to be wrong.
_MAX_SHARING = 4
#: Only a clock that counts from 1970 gets this far, in seconds. Beside it, 0 means unset.
_UNIX_TIME = 1e8


def timed_rows(table: Table, *, merit: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The rows to keep and their strictly increasing times, in seconds.

    A plain table keeps every row. A ROS export is ordered by stamp, and each burst gives its first
    time and its first row of the highest `merit`.
    """
    if not table.is_ros_export:
        times = seconds(table, table.require("t")[0] if table.headings else 0)
        check_increasing(times, table.lines)
        return np.arange(len(times)), times
    check_one_frame(table)
    times = _stamps(table)
    _check_steps_back(times, table.lines)
    _check_not_stuck(times, table)
    order = np.argsort(times, kind="stable")
    bursts = np.split(order, _burst_starts(times[order])[1:])
    rows = [burst[0 if merit is None else merit[burst].argmax()] for burst in bursts]
    return np.array(rows), times[[burst[0] for burst in bursts]]


def _stamps(table: Table) -> np.ndarray:
    """When each message was measured, or else when it was received."""
    columns = [i for i, each in enumerate(table.headings) if each.quantity == "t"]
    columns.sort(key=lambda i: not ROS_STAMP.fullmatch(table.headings[i].name))
    for column in columns or table.require("t"):
        if (times := _ros_seconds(table, column)).any():
            break
    problem = "this row's stamp is 0, unlike the others. Remove the row."
    refuse_first((times == 0) & (times.max() > _UNIX_TIME), problem, table.lines)
    return times


def _ros_seconds(table: Table, column: int) -> np.ndarray:
    if table.headings[column].unit:
        return seconds(table, column)
    nanoseconds = table.numbers([column])[:, 0]
    refuse_first(~np.isfinite(nanoseconds), "this row has no time. Fill it in.", table.lines)
    problem = (
        "ROS writes whole nanoseconds, but this time has a fraction. "
        "If it is in seconds, add ' [s]' to its column's name."
    )
    refuse_first(nanoseconds % 1 != 0, problem, table.lines)
    # float64 holds Unix nanoseconds only to 256, so divide the integer and round once.
    pairs = zip(table.columns[column], nanoseconds.tolist(), strict=True)
    exact = [int(cell) if cell.isdecimal() and len(cell) < 30 else ns for cell, ns in pairs]
    return np.array([ns / 10**9 for ns in exact])


def check_one_frame(table: Table) -> None:
    """A topic such as /tf interleaves the poses of different things."""
    for heading, column in zip(table.headings, table.columns, strict=True):
        if heading.name.endswith("frameid") and heading.text.startswith("field."):
            names = [cell.strip() for cell in column]
            row = next((i for i, name in enumerate(names) if name != names[0]), None)
            if row is not None:
                raise ContentError(
                    f"{heading.text} changes from {quoted(names[0])} to {quoted(names[row])}. "
                    "Keep the rows of just one frame.",
                    line=int(table.lines[row]),
                )


def _check_steps_back(times: np.ndarray, lines: np.ndarray) -> None:
    behind = np.maximum.accumulate(times) - times
    if behind.max() > _MAX_STEP_BACK:
        row = int((behind > _MAX_STEP_BACK).argmax())
        raise ContentError(
            f"this stamp steps back by {behind[row]:.3g} s, but the limit is {_MAX_STEP_BACK} s. "
            "Was the clock reset, or were the rows sorted or joined? Keep one recording, in order.",
            line=int(lines[row]),
        )


def _check_not_stuck(times: np.ndarray, table: Table) -> None:
    """Merging would silently drop the motion under a stamp that stands still."""
    pairs = zip(table.headings, table.columns, strict=True)
    measured = [column for each, column in pairs if each.point or each.quantity not in (None, "t")]
    samples: dict[float, set[tuple[str, ...]]] = {}
    most = _MAX_SHARING if np.ptp(times) else 1
    for row, (time, *cells) in enumerate(zip(times.tolist(), *measured, strict=True)):
        samples.setdefault(time, set()).add(tuple(cells))
        if len(samples[time]) > most:
            raise ContentError(
                f"this is one of {most + 1} different rows with the same stamp. If a spreadsheet "
                "rounded the stamps, export them again. If they stand still, remove their "
                "column, and %time is used.",
                line=int(table.lines[row]),
            )


def _burst_starts(times: np.ndarray) -> list[int]:
    """Where each sample starts in sorted times. No two of those are close enough to be a burst."""
    steps = np.diff(np.unique(times))
    # Most steps may lie within bursts, so the median is no measure of the rate.
    least = min(_BURST, _RELATIVE_BURST * np.quantile(steps, 0.9)) if steps.size else _BURST
    starts = [0]
    for row, time in enumerate(times):
        if time - times[starts[-1]] >= least:
            starts.append(row)
    return starts
