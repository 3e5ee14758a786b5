"""A recording's clouds and gripper paths, checked and put on one clock that starts at 0."""

import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxsim import _checks, io

_FEWEST_FRAMES = 3
#: A longer recording more likely has its times in another unit.
_LONGEST = 120.0  # s


class Hand:
    """A gripper's path, between and beyond its samples."""

    def __init__(self, path: io.GripperPath, origin: float) -> None:
        from scipy.interpolate import PchipInterpolator  # type: ignore[import-untyped, unused-ignore]

        self._times, self._closed = np.asarray(path.times) - origin, np.asarray(path.closed, bool)
        # Straight lines would jerk the cloth at each sample, and a spline would overshoot a stop.
        self._poses = PchipInterpolator(self._times, np.hstack([path.positions, path.rotations]))

    def at(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Its positions, its rotations and whether it is closed."""
        times = np.clip(times, self._times[0], self._times[-1])
        poses = self._poses(times)
        latest = np.searchsorted(self._times, times, side="right") - 1
        return poses[..., :3], poses[..., 3:], self._closed[latest]


class Take(NamedTuple):
    """The frames that can be fitted."""

    clouds: tuple[io.PointCloud, ...]
    times: np.ndarray  # in s from the start
    points: np.ndarray  # (frames, most, 3), padded with NaN
    hands: tuple[Hand, ...]


def checked_take(
    clouds: Sequence[io.PointCloud],
    gripper: io.GripperPath | Sequence[io.GripperPath] | None,
    *,
    delay: float,
    max_points: int,
) -> Take:
    """The clock starts at the first cloud that every gripper's path covers, even an empty one."""
    times = _cloud_times(clouds)
    given: Any = () if gripper is None else gripper
    paths = [_checked_path(p) for p in (given if isinstance(given, tuple | list) else [given])]
    covered = _covered(times - delay, paths)
    origin = times[covered][0]
    if (length := times[covered][-1] - origin) > _LONGEST:
        raise ValueError(
            f"The clouds span {length:g} s, over the limit of {_LONGEST:g} s. Check that their "
            "times are in seconds, or fit a part of the recording."
        )
    kept = [i for i in np.flatnonzero(covered).tolist() if len(clouds[i].points)]
    if len(kept) < _FEWEST_FRAMES:
        raise ValueError(
            f"Only {len(kept)} of the {len(clouds)} clouds have points"
            f"{' and lie within the time of the gripper path' * bool(paths)}, "
            f"and a fit needs {_FEWEST_FRAMES}."
        )
    used = tuple(clouds[i] for i in kept)
    hands = tuple(Hand(path, origin - delay) for path in paths)
    return Take(used, times[kept] - origin, _sampled(used, max_points), hands)


def _cloud_times(clouds: Sequence[io.PointCloud]) -> np.ndarray:
    if not isinstance(clouds, tuple | list) or not all(
        isinstance(cloud, io.PointCloud) for cloud in clouds
    ):
        raise TypeError(
            "clouds must be a sequence of PointCloud, as io.load_points gives for a folder. "
            "Wrap an array of your own as io.PointCloud(points, 0, name, time)."
        )
    if len(clouds) < _FEWEST_FRAMES:
        raise ValueError(f"There are {len(clouds)} clouds, and a fit needs {_FEWEST_FRAMES}.")
    times: list[float] = []
    for cloud in clouds:
        if cloud.time is None:
            raise ValueError(
                f"{cloud.name} has no time. Put a times.csv in its folder, or pass times to "
                "io.load_points."
            )
        if not np.isfinite(cloud.time) or (times and cloud.time <= times[-1]):
            raise ValueError(
                f"The clouds' times must be finite and increase, but {cloud.name} is at "
                f"{cloud.time} s" + (f", after one at {times[-1]} s." if times else ".")
            )
        if (shape := np.shape(cloud.points))[1:] != (3,):
            raise ValueError(f"The points of {cloud.name} must have shape (n, 3), not {shape}.")
        times.append(float(cloud.time))
    return np.array(times)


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


def _covered(times: np.ndarray, paths: Sequence[io.GripperPath]) -> np.ndarray:
    """Which times lie within every path, give or take one of the faster clock's ticks."""
    covered = np.ones(len(times), bool)
    for path in paths:
        slack = min(np.median(np.diff(path.times)), np.median(np.diff(times)))
        first, last = path.times[0], path.times[-1]
        covered &= (times >= first - slack) & (times <= last + slack)
        if not covered.any():
            raise ValueError(
                f"The gripper's path runs from {first:.3f} to {last:.3f} s, but the clouds from "
                f"{times[0]:.3f} to {times[-1]:.3f} s. Put them on one clock, or give the delay: "
                f"{times[0] - first:.3f} s more would make them start together."
            )
    if not covered.all():
        warnings.warn(
            f"{np.sum(~covered)} of the {len(times)} clouds are from before or after the "
            "gripper's path, and are left out.",
            stacklevel=4,
        )
    return covered


def _sampled(clouds: Sequence[io.PointCloud], most: int) -> np.ndarray:
    """Up to `most` points of each cloud. Every n-th one could fall in a few columns of an image."""
    random = np.random.default_rng(0)
    largest = max(len(cloud.points) for cloud in clouds)
    # A round size lets recordings share one compiled search.
    points = np.full((len(clouds), min(most, 1 << (largest - 1).bit_length()), 3), np.nan)
    for row, cloud in zip(points, clouds, strict=True):
        chosen = random.choice(len(cloud.points), min(most, len(cloud.points)), replace=False)
        row[: len(chosen)] = np.asarray(cloud.points)[chosen]
        if not np.isfinite(row[: len(chosen)]).all():
            raise ValueError(f"The points of {cloud.name} must be finite. Drop the others.")
    return points
