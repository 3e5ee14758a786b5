"""How finely a motion is simulated."""

import math
from typing import NamedTuple

import numpy as np

from jaxsim import cloth
from jaxsim.fitting._experiment import Experiment

_FRAME_DT = 1 / 60
_BLOCK = 12  # substeps, which the solvers take together
# A soft fabric is stable at long substeps, but those damp its swing as a drag would. So a substep
# lasts no more than the tolerance times this, in s.
_LONGEST_SUBSTEP = 0.01
_MOST_RATE = 6e6  # substeps a second
_ROUNDING = 1e-3  # of a step
#: A longer take more likely has its times in another unit.
LONGEST = 120.0  # s


class Schedule(NamedTuple):
    """When a simulation starts, on the grippers' clock, and how it steps."""

    begin: float
    step_dt: float  # the longest step
    substeps: int  # in each step
    aligned: bool = False  # whether a step ends at each frame. If not, frames are interpolated
    split: int = 1  # how many parts each step is cut into

    @staticmethod
    def even(experiment: Experiment, begin: float, earlier: "Schedule | None" = None) -> "Schedule":
        """With steps of one length. An `earlier` number of substeps is kept while it will do."""
        needed = _substeps_needed(experiment)
        if earlier is None or not 1 / 3 < needed / max(earlier.substeps, _BLOCK) < 3:
            return Schedule(begin, _FRAME_DT, _BLOCK * math.ceil(needed / _BLOCK))
        # Shorter steps compile nothing. They shorten by a fifth, so that the loss seldom jumps.
        shortenings = max(0, math.ceil(math.log(needed / earlier.substeps, 1.25)))
        return Schedule(begin, _FRAME_DT / 1.25**shortenings, earlier.substeps)

    @staticmethod
    def on_frames(
        experiment: Experiment, begin: float, frame_dt: float, earlier: "Schedule | None" = None
    ) -> "Schedule":
        """With short steps that end at the frames, which are about `frame_dt` apart."""
        substeps = 2 * _BLOCK
        steps = math.ceil(_substeps_needed(experiment) * frame_dt / _FRAME_DT / substeps - 1e-6)
        if earlier and steps <= round(frame_dt / earlier.step_dt) <= 1.25 * steps + 1:
            return earlier._replace(begin=begin)
        return Schedule(begin, frame_dt / steps, substeps, aligned=True)

    def knots(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends of the steps that reach these times since the beginning, and which to keep."""
        if not self.aligned:
            count = max(1, math.ceil(times.max() / self.step_dt) + 1) * self.split
            return self.step_dt / self.split * np.arange(count + 1), np.ones(count + 1, bool)
        later = times[times > _ROUNDING * self.step_dt]
        frames = np.r_[0, later if len(later) else self.step_dt]
        counts = np.ceil(np.diff(frames) / self.step_dt - _ROUNDING).clip(1) * self.split
        ends = np.r_[0, counts.cumsum()]
        steps = np.arange(ends[-1] + 1)
        return np.interp(steps, ends, frames), np.isin(steps, ends)

    def substeps_in(self, duration: float) -> int:
        return round(self.substeps * self.split * duration / self.step_dt)


def _substeps_needed(experiment: Experiment) -> int:
    """In a 60th of a second."""
    needed = cloth.suggest_substeps(
        experiment.model, experiment.fabric,
        frame_dt=_FRAME_DT, tolerance=experiment.tolerance, solver=experiment.solver,
    )  # fmt: skip
    needed = max(needed, math.ceil(_FRAME_DT / (experiment.tolerance * _LONGEST_SUBSTEP)))
    if needed > _MOST_RATE * _FRAME_DT:
        raise ValueError(
            f"The fabric needs {needed / _FRAME_DT:,.0f} substeps a second, over the limit of "
            f"{_MOST_RATE:,.0f}. Check that the mesh is in metres, and the fabric in SI units."
        )
    return needed


def check_length(name: str, times: np.ndarray) -> None:
    if (length := np.ptp(times)) > LONGEST:
        raise ValueError(
            f"The {name} span {length:g} s, over the limit of {LONGEST:g} s. Check that their "
            "times are in seconds, or fit a part of the recording."
        )
