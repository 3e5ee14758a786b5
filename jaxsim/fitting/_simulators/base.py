"""What the search asks of a simulator."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np

from jaxsim.fitting._experiment import Experiment

if TYPE_CHECKING:
    from jaxsim.fitting._unknowns import Unknowns


class Report(NamedTuple):
    """How a simulation went."""

    substeps: int = 0  # between typical frames of the recording
    residual: float = 0.0  # the median
    contacts_needed: int = 0
    inside: int = 0  # vertices in a collider at the start
    unrest: float = 0.0  # the greatest speed after settling
    empty_grasp: float | None = None  # how long after the beginning a gripper is closed on nothing


class Site(NamedTuple):
    """All that decides a simulation."""

    point: np.ndarray  # the vector of the unknowns
    lags: np.ndarray  # of each frame in use, beyond the delay, in s
    schedule: Any  # a tuple of numbers that say how finely to simulate


class Run(NamedTuple):
    """One simulation."""

    site: Site
    values: np.ndarray  # what it predicts, such as the `(frames, n, 3)` poses that the camera sees
    report: Report
    detail: Any  # what the simulator keeps for `slopes`


class Simulator(Protocol):
    """From unknowns to what the observations are compared with."""

    @property
    def stale(self) -> float:
        """How far the point may move before tangents are taken anew. With 0 every run has them."""

    def schedule(self, experiment: Experiment, earlier: Any = None) -> Any:
        """One that is fine enough. The `earlier` one is kept while it will do."""

    def finer(self, schedule: Any) -> Any:
        """One with half the error."""

    def run(self, unknowns: Unknowns, site: Site, *, tangents: bool) -> Run:
        """It raises `FloatingPointError` if the result is not finite."""

    def slopes(self, unknowns: Unknowns, run: Run, linearised: Run) -> np.ndarray:
        """The derivative of `run.values`, with an axis for the unknowns after the first.

        `linearised` is a run nearby that has tangents. If the frames' times may jitter, one more
        entry is for each frame's lag.
        """
