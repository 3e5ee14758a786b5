"""Grippers' paths: checking them, and following them between their samples."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from jaxsim import _checks, io

Paths: TypeAlias = io.GripperPath | Sequence[io.GripperPath] | None

#: Samples that arrive within this many seconds may be one reading that was sent twice.
_BURST = 0.02


class GripperSpline:
    """A gripper's path, between and beyond its samples."""

    def __init__(self, path: io.GripperPath) -> None:
        from scipy.interpolate import CubicHermiteSpline

        self.times, self._closed = np.asarray(path.times, np.float64), np.asarray(path.closed, bool)
        #: Its samples.
        self.path = self.times, np.asarray(path.positions), np.asarray(path.rotations), self._closed
        rows = np.column_stack([self.times - self.times[0], path.positions, path.rotations])
        rows = _without_bursts(rows)
        # Straight lines would jerk the cloth at each sample. These are Catmull and Rom's slopes,
        # but for 0 where the tool stands still, so that it does not overshoot a stop.
        steps = np.pad(np.diff(rows, axis=0), ((1, 1), (0, 0)))
        spans, stands = steps[:-1] + steps[1:], (steps[:, 0] > 0) & ~steps[:, 1:].any(axis=1)
        slopes = spans[:, 1:] / spans[:, :1] * ~(stands[:-1] | stands[1:])[:, None]
        self._poses = CubicHermiteSpline(rows[:, 0], rows[:, 1:], slopes)

    def at(self, times: Any) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its positions, its rotation vectors and whether it is closed."""
        poses = self._poses(np.clip(times - self.times[0], *self._poses.x[[0, -1]]))
        latest = np.maximum(np.searchsorted(self.times, times, side="right") - 1, 0)
        return poses[..., :3], poses[..., 3:], self._closed[latest]


def _without_bursts(rows: np.ndarray) -> np.ndarray:
    """The mean of each pair of rows that are far closer in time than their neighbours.

    A logger that falls behind writes one pose twice. Through both, the path would stop dead.
    """
    gaps = np.diff(rows[:, 0])
    if len(gaps) < 3:
        return rows
    around = np.pad(gaps, 1, constant_values=np.inf)
    repeats = (gaps < _BURST) & (gaps < 0.25 * np.minimum(around[:-2], around[2:]))
    firsts = np.flatnonzero(np.r_[True, ~repeats])
    return np.add.reduceat(rows, firsts) / np.diff(np.r_[firsts, len(rows)])[:, None]


def checked_grippers(gripper: Paths) -> tuple[GripperSpline, ...]:
    given: Any = () if gripper is None else gripper
    paths = given if isinstance(given, tuple | list) else [given]
    return tuple(GripperSpline(_checked_path(path)) for path in paths)


def _checked_path(path: io.GripperPath) -> io.GripperPath:
    if not isinstance(path, io.GripperPath):
        raise TypeError(
            f"gripper must be a GripperPath or a list of them, but it is a {type(path).__name__}. "
            "Read one with io.load_gripper_path."
        )
    count = np.size(path.times)
    for field, shape in (("times", (count,)), ("positions", (count, 3)), ("rotations", (count, 3))):
        _checks.floats(f"gripper.{field}", getattr(path, field), shape)
    if np.shape(path.closed) != (count,):
        raise ValueError(f"gripper.closed must have shape {(count,)}, not {np.shape(path.closed)}.")
    if count < 2 or not (np.diff(path.times) > 0).all():
        raise ValueError("A gripper's path needs at least two times, and they must increase.")
    return path


def covered(times: np.ndarray, grippers: Sequence[GripperSpline], reach: float = 0.0) -> np.ndarray:
    """Which times are within `reach` of every path, give or take a tick of the faster clock."""
    inside = np.ones(len(times), bool)
    for gripper in grippers:
        ticks = (np.median(np.diff(each)) for each in (gripper.times, times) if len(each) > 1)
        first, last, slack = *gripper.times[[0, -1]], reach + min(ticks)
        inside &= (times >= first - slack) & (times <= last + slack)
        if not inside.any():
            raise ValueError(
                f"The gripper's path runs from {first:.3f} to {last:.3f} s, but the frames from "
                f"{times[0]:.3f} to {times[-1]:.3f} s. Put them on one clock, or give the delay: "
                f"{times[0] - first:.3f} s more would make them start together."
            )
    return inside
