"""Putting a recording's clouds, its grippers and the cloth on one clock and in one place."""

import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxsim import cloth, io
from jaxsim.fitting import _alignment
from jaxsim.fitting._alignment import DELAY_REACH
from jaxsim.fitting._experiment import Experiment
from jaxsim.fitting._grippers import GripperSpline, covered
from jaxsim.fitting._observations.base import FEWEST_FRAMES
from jaxsim.fitting._observations.clouds import Clouds, checked_times
from jaxsim.fitting._setup import holding
from jaxsim.fitting._simulators.motion import Drive, simulate
from jaxsim.fitting._simulators.schedule import Schedule, check_length
from jaxsim.fitting._warnings import empty_grip

#: How long before the first cloud a held cloth is followed, in s. Its swings have died by then.
_LEAD = 3.0


class CloudSequence(NamedTuple):
    """The clouds of a recording that have points and that the grippers' paths cover."""

    clouds: Clouds
    first: float  # the time of the first cloud that they cover, even an empty one

    @staticmethod
    def of(
        model: cloth.Model,
        clouds: Sequence[io.PointCloud],
        grippers: Sequence[GripperSpline],
        *,
        delay: float,
        reach: float,
        max_points: int,
    ) -> "CloudSequence":
        times = checked_times(clouds)
        inside = covered(times - delay, grippers, reach)
        check_length("clouds", times[inside])
        kept = [x for x, used in zip(clouds, inside, strict=True) if used and len(x.points)]
        if len(kept) < FEWEST_FRAMES:
            raise ValueError(
                f"Only {len(kept)} of the {len(clouds)} clouds have points"
                f"{' and lie within the time of the gripper path' * bool(grippers)}, "
                f"and a fit needs {FEWEST_FRAMES}."
            )
        return CloudSequence(Clouds(model, kept, max_points), float(times[inside][0]))


def warn_of_uncovered(
    clouds: Sequence[io.PointCloud], grippers: Sequence[GripperSpline], delay: float, reach: float
) -> None:
    if outside := np.sum(~covered(checked_times(clouds) - delay, grippers, reach)):
        warnings.warn(
            f"{outside} of the {len(clouds)} clouds are from before or after the gripper's path, "
            "and are left out.",
            stacklevel=3,
        )


def hung(
    experiment: Experiment,
    take: CloudSequence,
    grippers: Sequence[GripperSpline],
    held: Sequence[np.ndarray],
    *,
    delay_known: bool,
) -> tuple[Experiment, float]:
    """The experiment with its cloth hung where the first clouds show it, and when it begins."""
    rough = experiment
    if not delay_known:
        delay = _alignment.delay_from_tools(take.clouds, grippers, experiment.delay)
        rough = replace(experiment, delay=delay)
    begin = max(take.first - rough.delay - _LEAD, *(gripper.times[0] for gripper in grippers))
    pose = _alignment.hanging_pose(take.clouds, rough, grippers, held, begin)
    start = replace(experiment.start, positions=jnp.asarray(pose, experiment.start.positions.dtype))
    return holding(replace(experiment, start=start), grippers, held, begin), begin


def found_delay(
    experiment: Experiment,
    take: CloudSequence,
    grippers: Sequence[GripperSpline],
    begin: float | None,
) -> float:
    """The best delay for the guess, from one simulation of all that the clouds may show."""
    times = take.clouds.times - experiment.delay
    if begin is None:
        # The start may be from as early as the grippers' paths allow.
        begin = max(times[0] - DELAY_REACH, *(gripper.times[0] for gripper in grippers))
        if empty_grip(experiment, grippers, begin):
            begin = take.first - experiment.delay
    schedule = Schedule.even(experiment, begin)
    motion = simulate(experiment, Drive(grippers), schedule, times + DELAY_REACH)
    return _alignment.delay_from_motion(take.clouds, experiment, motion, experiment.delay)
