"""How well a recording determines each unknown.

With thousands of points, noise alone would allow hardly any doubt. Most of it comes from errors
that many points share, so those are measured too.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from jaxsim.fitting._problem import Problem, Trial
from jaxsim.fitting._unknowns import REACH

#: An unknown is only determined if half and twice its value are two deviations away.
_PROBE = math.log(2)


class Uncertainty(NamedTuple):
    """For each entry of the search's vector, in its units."""

    deviations: np.ndarray
    determined: np.ndarray
    partners: list[int | None]  # an entry of another unknown that can make up for it
    jitter: float = 0.0  # the deviation of the frames' times, in s

    @staticmethod
    def unbounded(size: int) -> "Uncertainty":
        return Uncertainty(np.full(size, np.inf), np.zeros(size, bool), [None] * size)


def uncertainty(problem: Problem, trial: Trial) -> Uncertainty:
    trial = problem.refreshed(trial, len(trial.lags), min(_PROBE / 2, problem.simulator.stale))
    site, owners = trial.run.site, problem.unknowns.owners
    local = problem.local(trial, problem.observations.stages()[-1])
    inflation, (quadratic, jitter) = local.inflation, local.reduced()
    with_prior = partial(problem.with_prior, local=local)
    gradient, curvature = with_prior(quadratic.gradient, quadratic.curvature)
    covariance = np.linalg.inv(curvature)

    shared = [
        jackknife(quadratic.gradients.sum(axis), quadratic.curvatures.sum(axis), with_prior)
        for axis in (0, 1)
    ]
    # Each unknown's own prior is taken out again: only the recording may vouch for it.
    share = np.maximum(1 - np.diag(covariance) / problem.prior**2, 1e-12)
    expected = np.diag(covariance) * local.design_effect / inflation
    excess = np.max([expected, *shared], axis=0) - expected

    # The simulator's error is of first order, so a finer one shows half of it.
    finer = problem.trial(site._replace(schedule=problem.simulator.finer(site.schedule)))
    by_frame = local.loss.quadratic(finer.misfit)
    change = local._replace(by_frame=by_frame).reduced()[0].gradient - quadratic.gradient
    solver, unfinished = 2 * covariance @ change / inflation, covariance @ gradient
    deviations = np.sqrt((np.diag(covariance) + excess) / share + solver**2 + unfinished**2)

    # A slope can come from a vibration whose phase tells nothing, or hold on one side only, as
    # it does for cloth that is too stiff to be seen to stretch. So try half and twice the value.
    here = local.value(trial)
    for i in np.flatnonzero(problem.unknowns.factors & (deviations <= _PROBE / 2)):
        step = _PROBE * np.clip(covariance[i] / covariance[i, i], -2, 2)
        tried = (problem.beside(trial, way * step, jitter) for way in (1, -1))
        rise = min(local.value(each) if each else math.inf for each in tried) - here
        probed = _PROBE / math.sqrt(2 * rise) if rise > 0 else math.inf
        if probed > _PROBE / 2:
            deviations[i] = probed

    scales = np.sqrt(np.diag(covariance))
    links = abs(covariance) / np.outer(scales, scales) * (owners[:, None] != owners)
    partners = [int(row.argmax()) if row.max() > 0.9 else None for row in links]
    bounded = deviations < REACH
    reach = np.where(problem.unknowns.factors, math.log(problem.resolves), _PROBE)
    determined = deviations <= reach / 2
    return Uncertainty(np.where(bounded, deviations, np.inf), determined, partners, local.deviation)


def jackknife(
    gradients: np.ndarray, curvatures: np.ndarray, with_prior: Callable[..., tuple]
) -> np.ndarray:
    """Each entry's variance, from how the minimum moves as each group's share is left out.

    A few groups say little of it, so Student's t widens it until two deviations cover 90%.
    """
    from scipy.special import stdtrit

    filled = curvatures.any(axis=(1, 2))
    if (freedom := filled.sum() - 1) < 1:
        return np.zeros(gradients.shape[1])
    others = (shares.sum(axis=0) - shares[filled] for shares in (gradients, curvatures))
    steps = [np.linalg.solve(*with_prior(*each)[::-1]) for each in zip(*others, strict=True)]
    return freedom * np.var(steps, axis=0) * max(1, stdtrit(freedom, 0.95) / 2) ** 2
