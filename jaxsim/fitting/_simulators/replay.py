"""A whole take, simulated from its start."""

from dataclasses import dataclass

import numpy as np

from jaxsim.fitting._experiment import Experiment, as_seen
from jaxsim.fitting._simulators.base import Run, Site
from jaxsim.fitting._simulators.motion import Drive, simulate
from jaxsim.fitting._simulators.schedule import Schedule
from jaxsim.fitting._unknowns import Unknowns, delay_slopes

_SAME_BEGINNING = 5e-3  # s


@dataclass(frozen=True)
class Replay:
    """It has the smooth derivative, since over seconds the exact one follows every snap.

    Attributes:
        times: Of each frame, on the camera's clock.
        drive: What moves the cloth.
        begin: When the cloth is in its starting state.
        begins_with_camera: Whether that is on the camera's clock, or else on the grippers'.
        jitters: Whether the frames' times have errors.
        aligned: Whether a step ends at each frame, unless they jitter.
        stale: Tangents cost ten simulations or so, and serve until the point has moved this far.
    """

    times: np.ndarray
    drive: Drive
    begin: float
    begins_with_camera: bool = True
    jitters: bool = False
    stale: float = 0.2
    aligned: bool = True

    def schedule(self, experiment: Experiment, earlier: tuple | None = None) -> Schedule:
        begin = self.begin - experiment.delay * self.begins_with_camera
        known = None if earlier is None else Schedule(*earlier)
        if known and abs(begin - known.begin) < _SAME_BEGINNING:
            begin = known.begin
        if self.jitters or not self.aligned:
            return Schedule.even(experiment, begin, known)
        return Schedule.on_frames(experiment, begin, float(np.median(np.diff(self.times))), known)

    def finer(self, schedule: tuple) -> Schedule:
        return Schedule(*schedule)._replace(split=2)

    def run(self, unknowns: Unknowns, site: Site, *, tangents: bool) -> Run:
        experiment = unknowns.experiment(site.point)
        times, variation = self._times(experiment, site), unknowns.variation if tangents else None
        motion = simulate(experiment, self.drive, Schedule(*site.schedule), times, variation)
        return Run(site, as_seen(experiment, motion.at(times)), motion.report, motion)

    def slopes(self, unknowns: Unknowns, run: Run, linearised: Run) -> np.ndarray:
        experiment = unknowns.experiment(run.site.point)
        times = self._times(experiment, run.site)
        moves = unknowns.moves(experiment, run.detail, times, linearised.detail)
        if not self.jitters:
            return moves
        return np.concatenate([moves, delay_slopes(experiment, run.detail, times)], axis=1)

    def _times(self, experiment: Experiment, site: Site) -> np.ndarray:
        return self.times[: len(site.lags)] - experiment.delay + experiment.lead - site.lags
