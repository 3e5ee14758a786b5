"""Multiple shooting: short windows of a take, each restarted from the recorded state."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxsim import cloth
from jaxsim.fitting._experiment import Experiment
from jaxsim.fitting._simulators.base import Report, Run, Site
from jaxsim.fitting._simulators.motion import Drive, simulate
from jaxsim.fitting._simulators.schedule import Schedule
from jaxsim.fitting._unknowns import Unknowns


class Windows(NamedTuple):
    """Arrays whose first axis is the window. Over so few frames the exact derivative holds."""

    times: np.ndarray  # (windows, 1 + frames), with the start
    positions: np.ndarray  # (windows, 1 + frames, n, 3)
    velocities: np.ndarray  # (windows, n, 3), at the start

    @property
    def stale(self) -> float:
        return 0.0

    def schedule(self, experiment: Experiment, earlier: tuple | None = None) -> Schedule:
        known = None if earlier is None else Schedule(*earlier)
        return Schedule.on_frames(experiment, 0.0, float(np.median(np.diff(self.times))), known)

    def finer(self, schedule: tuple) -> Schedule:
        return Schedule(*schedule)._replace(split=2)

    def run(self, unknowns: Unknowns, site: Site, *, tangents: bool) -> Run:
        experiment, motions = unknowns.experiment(site.point), []
        pinned, variation = np.asarray(experiment.model.pinned), unknowns.variation
        for clock, positions, velocities in zip(*self, strict=True):
            start = cloth.State(positions[0], velocities, positions.dtype.type(clock[0]))
            times = clock - clock[0]
            drive = Drive(pins=partial(_between, times, positions[:, pinned]))
            scene = replace(experiment, start=start), drive, Schedule(*site.schedule), times
            motions.append(simulate(*scene, variation, derivative="exact"))
        reports = [motion.report for motion in motions]
        report = Report(
            reports[0].substeps,
            float(np.median([each.residual for each in reports])),
            max(each.contacts_needed for each in reports),
        )
        poses = np.concatenate([motion.positions[1:] for motion in motions])
        return Run(site, poses, report, np.concatenate([motion.tangents[1:] for motion in motions]))

    def slopes(self, unknowns: Unknowns, run: Run, linearised: Run) -> np.ndarray:
        return linearised.detail


def _between(knots: np.ndarray, values: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Along straight lines, as `cloth.Control` moves its pins."""
    weights = [np.interp(times, knots, row) for row in np.eye(len(knots))]
    return np.tensordot(weights, values, (0, 0))
