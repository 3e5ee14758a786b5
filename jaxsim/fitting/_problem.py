"""A recording with its unknowns and its simulator, and the loss around a point."""

import math
from typing import Any, NamedTuple

import numpy as np

from jaxsim.fitting._jitter import LARGEST, Jitter, likeliest_deviation, without_lags
from jaxsim.fitting._observations.base import Loss, Observations, Quadratic, Stage
from jaxsim.fitting._simulators.base import Run, Simulator, Site
from jaxsim.fitting._unknowns import Unknowns

# A misfit that lasts is the model's error, of which the fit hides whatever looks like a change of
# the unknowns. Each is taken to hide a quarter of the χ² that shows, and all together at most this.
_HIDDEN = 0.75
_PERIODS = 12


class Trial(NamedTuple):
    """One simulation, and how it fits."""

    run: Run
    misfit: Any
    linearised: Run | None  # a run nearby, which has tangents

    @property
    def point(self) -> np.ndarray:
        return self.run.site.point

    @property
    def lags(self) -> np.ndarray:
        return self.run.site.lags


class Local(NamedTuple):
    """The loss around a trial."""

    loss: Loss
    by_frame: Quadratic  # with each frame's lag as one more entry, if the times may jitter
    site: Site
    deviation: float = 0.0  # of the lags
    design_effect: float = 1.0
    hidden: float = 0.0  # the χ² of the model's error that the unknowns may have absorbed

    @property
    def inflation(self) -> float:
        """How many times the loss overstates what the recording knows."""
        return self.design_effect + self.hidden

    @property
    def jitters(self) -> bool:
        return self.by_frame.gradients.shape[-1] > len(self.site.point)

    def reduced(self) -> tuple[Quadratic, Jitter]:
        """By period, and with the lags at their best."""
        point, lags, _ = self.site
        each, jitter = self.by_frame, Jitter(lags, 0.0, np.zeros((len(lags), len(point))))
        if self.jitters:
            stiffness = self.inflation / self.deviation**2 if self.deviation else math.inf
            each, jitter = without_lags(each, lags, stiffness)
        firsts = np.unique(np.arange(_PERIODS) * len(lags) // _PERIODS)
        gradients, curvatures = (np.add.reduceat(x, firsts) for x in each[:2])
        return Quadratic(gradients, curvatures, each.lasting), jitter

    def value(self, trial: Trial) -> float:
        prior = trial.lags @ trial.lags / (2 * self.deviation**2) if self.deviation else 0.0
        return self.loss.value(trial.misfit) / self.inflation + float(prior)


class Problem(NamedTuple):
    """What is to be found, and from what."""

    unknowns: Unknowns
    simulator: Simulator
    observations: Observations
    #: The deviation of a weak prior about the guess, which holds what the recording does not.
    prior: float = 1.5
    #: The point to take as the first step, if a coarse search has found a better than the guess.
    opening: np.ndarray | None = None
    #: Unknowns that nobody asked for, and of whose doubts nobody is warned.
    nuisances: tuple[str, ...] = ()
    #: A positive unknown is determined if a change by this factor is two deviations away.
    resolves: float = 2.0

    def site(self, point: np.ndarray, lags: np.ndarray, earlier: Any = None) -> Site:
        return Site(point, lags, self.simulator.schedule(self.unknowns.experiment(point), earlier))

    def whole(self, point: np.ndarray) -> Trial:
        """Over every frame."""
        return self.trial(self.site(point, np.zeros(self.observations.stages()[-1].frames)))

    def cut(self, trial: Trial, frames: int) -> Trial:
        """Over its first frames alone."""
        if frames == len(trial.lags):
            return trial
        return self.trial(trial.run.site._replace(lags=trial.lags[:frames]))

    def trial(self, site: Site, linearised: Run | None = None, *, tangents: bool = False) -> Trial:
        """For as many frames as there are lags."""
        tangents |= not self.simulator.stale
        try:
            run = self.simulator.run(self.unknowns, site, tangents=tangents)
        except FloatingPointError as error:
            values = self.unknowns.values(site.point)
            listed = ", ".join(f"{k} {float(v):.4g}" for k, v in values.items() if not v.shape)
            raise FloatingPointError(
                f"{error} with {listed}. Check the units of the cloth and of the recording."
            ) from None
        return Trial(run, self.observations.compare(run.values), run if tangents else linearised)

    def beside(
        self, trial: Trial, step: np.ndarray, jitter: Jitter, share: float = 0.0
    ) -> Trial | None:
        """Another point, or None if its motion is not finite.

        It is on the same schedule, so that their losses can be compared, unless the solver would
        be unstable there. The lags also take `share` of their own step.
        """
        lags = trial.lags + jitter.coupling @ step + share * jitter.newton
        site = Site(trial.point + step, lags, trial.run.site.schedule)
        if self.unknowns.guess.solver == "explicit":
            site = self.site(*site)
        try:
            return self.trial(site, trial.linearised)
        except FloatingPointError:
            return None

    def refreshed(self, trial: Trial, frames: int, within: float) -> Trial:
        """Over so many frames, on the schedule that it needs, with tangents from `within` this."""
        old, same = trial.run.site, frames == len(trial.lags)
        site = self.site(old.point, old.lags if same else np.zeros(frames), old.schedule)
        if same and trial.linearised is not None:
            moved = abs(site.point - trial.linearised.site.point)[self.unknowns.simulated]
            if moved.max(initial=0) <= within:
                kept = site.schedule == old.schedule
                return trial if kept else self.trial(site, trial.linearised)
        return self.trial(site, tangents=True)

    def slopes(self, trial: Trial) -> np.ndarray:
        assert trial.linearised is not None
        return self.simulator.slopes(self.unknowns, trial.run, trial.linearised)

    def local(self, trial: Trial, stage: Stage, slopes: np.ndarray | None = None) -> Local:
        slopes = self.slopes(trial) if slopes is None else slopes
        loss = self.observations.loss(trial.misfit, slopes, stage)
        local = Local(loss, loss.quadratic(trial.misfit), trial.run.site)
        # While the fabric is far off, its misfit would pass for jitter, or for the model's error.
        if not stage.early:
            hidden = _HIDDEN / max(len(trial.point), 3) * local.by_frame.lasting
            if local.jitters:
                effect = self._design_effect(local._replace(deviation=LARGEST))
                if deviation := likeliest_deviation(local.by_frame, trial.lags, effect):
                    return local._replace(deviation=deviation, design_effect=effect, hidden=hidden)
            local = local._replace(hidden=hidden)
        return local._replace(design_effect=self._design_effect(local))

    def with_prior(
        self, gradient: np.ndarray, curvature: np.ndarray, local: Local
    ) -> tuple[np.ndarray, np.ndarray]:
        """The quadratic of the loss over its inflation, and of the prior."""
        point, inflation = local.site.point, local.inflation
        prior = np.eye(len(point)) / self.prior**2
        return gradient / inflation + prior @ point, curvature / inflation + prior

    def _design_effect(self, local: Local) -> float:
        """The scatter of the periods' gradients at the minimum, over what independent noise gives.

        It measures the errors that points share, for which the prior would else be no match.
        """
        quadratic = local.reduced()[0]
        gradients, curvatures = quadratic.gradients.sum(axis=1), quadratic.curvatures.sum(axis=1)
        periods, size = gradients.shape
        covariance = np.linalg.inv(quadratic.curvature + np.eye(size) / self.prior**2)
        left = gradients - curvatures @ (covariance @ quadratic.gradient)
        left -= left.mean(axis=0)
        known = max(np.trace(covariance @ quadratic.curvature), 1.0)
        return max(1.0, np.sum(left @ covariance * left) / known * periods / max(periods - 1, 1))
