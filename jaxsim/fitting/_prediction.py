"""Replaying a fitted scene with another gripper path, and measuring how close that comes."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from jaxsim import io
from jaxsim.fitting._experiment import Experiment, as_seen
from jaxsim.fitting._grippers import checked_grippers
from jaxsim.fitting._observations.clouds import checked_times, sampled
from jaxsim.fitting._observations.surface import closest_points
from jaxsim.fitting._simulators.motion import Drive, simulate
from jaxsim.fitting._simulators.schedule import LONGEST, Schedule
from jaxsim.fitting._warnings import empty_grip, motion_troubles

_MOST_POINTS = 4096


@dataclass(frozen=True, kw_only=True)
class Comparison:
    """What `compare` measured.

    Attributes:
        error: The root-mean-square distance from the points to the surface, in m. Strays count.
        median: The median distance, which they hardly change.
        clouds: The clouds that have points and lie within the motion's times.
        errors: The root-mean-square distance of each.
        positions: The `(frames, n, 3)` cloth at their times.
    """

    error: float
    median: float
    clouds: tuple[io.PointCloud, ...]
    errors: np.ndarray
    positions: np.ndarray


def predict(
    experiment: Experiment, gripper: io.GripperPath | Sequence[io.GripperPath]
) -> io.Recording:
    """Simulate a fitted scene along a gripper's path, at 60 frames a second.

    The motion is as the fit's camera would record it: its times are the path's plus the delay, and
    its positions have the error of the camera's pose. For the motion itself, replace the
    experiment's `delay`, `camera_shift` and `camera_turn` with zeros, and its `camera_zoom` with 1.

    Args:
        experiment: From `Fit.experiment` or `load_experiment`.
        gripper: A path for each of its grippers. A held cloth starts wherever the path does.
    """
    if not isinstance(experiment, Experiment):
        raise TypeError(
            f"experiment must be an Experiment, but it is a {type(experiment).__name__}. "
            "Take a fit's .experiment, or read one with load_experiment."
        )
    grippers = checked_grippers(gripper)
    if not grippers or len(grippers) != len(experiment.holds):
        raise ValueError(
            f"The scene was fitted with {len(experiment.holds)} grippers, but there are "
            f"{len(grippers)} paths. A prediction takes one for each, and at least one."
        )
    begin, end = max(x.times[0] for x in grippers), min(x.times[-1] for x in grippers)
    if not 0 < end - begin <= LONGEST:
        raise ValueError(
            f"The grippers' paths must share up to {LONGEST:g} s, but they share "
            f"{max(end - begin, 0):g} s. Check that their times are in seconds, on one clock."
        )
    if fault := empty_grip(experiment, grippers, begin):
        raise ValueError(fault)
    experiment = replace(experiment, disturbance=None)
    schedule = Schedule.even(experiment, begin)
    motion = simulate(experiment, Drive(grippers), schedule, np.array([end]))
    for trouble in motion_troubles(experiment, motion.report):
        warnings.warn(trouble, stacklevel=2)
    frames = int(np.ceil((end - begin) / schedule.step_dt - 1e-4)) + 1
    return io.Recording(
        as_seen(experiment, motion.positions[:frames]),
        times=begin + experiment.delay + motion.times[:frames],
        faces=np.asarray(experiment.model.faces),
        rest_positions=np.asarray(experiment.model.rest_positions),
    )


def compare(motion: io.Recording, clouds: Sequence[io.PointCloud]) -> Comparison:
    """How far a recording's points are from a motion's surface at the same times.

    Args:
        motion: With times and faces, as `predict` gives.
        clouds: Frames with times. Up to 4,096 points of each are used.
    """
    if not isinstance(motion, io.Recording) or motion.times is None or motion.faces is None:
        raise TypeError("motion must be an io.Recording with times and faces, as predict gives.")
    times, (first, last) = checked_times(clouds, fewest=1), motion.times[[0, -1]]
    kept = (times >= first) & (times <= last) & [bool(len(cloud.points)) for cloud in clouds]
    if not kept.any():
        raise ValueError(
            f"No cloud with points lies within the motion, from {first:.3f} to {last:.3f} s. They "
            f"run from {times[0]:.3f} to {times[-1]:.3f} s. Are they of the same take?"
        )
    used = tuple(cloud for cloud, inside in zip(clouds, kept, strict=True) if inside)
    place = np.interp(times[kept], motion.times, np.arange(len(motion.times)))
    before, after = (motion.positions[fn(place).astype(int)] for fn in (np.floor, np.ceil))
    poses = (before + (place % 1)[:, None, None] * (after - before)).astype(before.dtype)
    found = closest_points(motion.faces, poses, sampled(used, _MOST_POINTS))
    distances = np.where(found.valid, found.distance, np.nan).astype(np.float64)
    return Comparison(
        error=float(np.sqrt(np.nanmean(distances**2))),
        median=float(np.nanmedian(distances)),
        clouds=used,
        errors=np.sqrt(np.nanmean(distances**2, axis=1)),
        positions=poses,
    )
