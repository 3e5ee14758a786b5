"""How well a recording determines each unknown.

With thousands of points, noise alone would allow hardly any doubt. Most of it comes from errors
that many points share, so those are measured too.
"""

import math
from typing import NamedTuple

import numpy as np

from jaxsim.fitting._descent import REACH
from jaxsim.fitting._misfit import Gaps, Loss
from jaxsim.fitting._search import PRIOR, SECANT, Problem, Trial, with_prior

_PERIODS = 8
_ROUNDS = 8
_SHORTEST = 1e-3  # of the steps whose effect float32 still resolves
# A misfit that lasts is the model's error, of which the fit hides whatever looks like a change of
# the unknowns. The hidden part is taken to be half as large as the part that shows.
_HIDDEN = 0.5
#: An unknown is determined if half and twice its value are two deviations away.
_PROBE = math.log(2)


class Doubt(NamedTuple):
    """For each unknown, in the units of the search."""

    deviations: np.ndarray
    determined: np.ndarray
    partners: list[int | None]  # another unknown that can make up for it


class _Linear(NamedTuple):
    """What one set of slopes says of the unknowns."""

    covariance: np.ndarray  # from independent noise alone
    inflation: np.ndarray  # of its diagonal, by errors that groups of points share
    deviations: np.ndarray  # from every source


def doubt(problem: Problem, trial: Trial) -> Doubt:
    loss, identity = problem.loss(trial), np.eye(len(trial.point))
    finer = problem.trial(trial.point, len(trial.run.positions), 2 * trial.rate)
    moves = problem.moves(trial, SECANT * identity)
    broad = _linear(problem, trial, finer, loss, moves)
    sharp = _linear(problem, trial, finer, loss, _sharpened(problem, trial, loss, moves))
    deviations = np.maximum(broad.deviations, sharp.deviations)

    # A slope can come from a vibration whose phase tells nothing, or hold on one side only, as
    # it does for cloth that is too stiff to be seen to stretch. So try half and twice the value.
    here = loss.value(trial.gaps)
    for i in np.flatnonzero(deviations <= _PROBE / 2):
        step = _PROBE * np.clip(broad.covariance[i] / broad.covariance[i, i], -2, 2)
        rise = min(loss.value(problem.beside(trial, way * step).gaps) for way in (1, -1)) - here
        probed = _PROBE * math.sqrt(broad.inflation[i] / (2 * rise)) if rise > 0 else math.inf
        if probed > _PROBE / 2:
            deviations[i] = probed

    scales = np.sqrt(np.diag(sharp.covariance))
    links = abs(sharp.covariance) / np.outer(scales, scales) - identity
    partners = [int(row.argmax()) if row.max() > 0.95 else None for row in links]
    bounded = deviations < math.log(REACH)
    return Doubt(np.where(bounded, deviations, np.inf), deviations <= _PROBE / 2, partners)


def _linear(problem: Problem, trial: Trial, finer: Trial, loss: Loss, moves: np.ndarray) -> _Linear:
    gradients, curvatures = loss.quadratic(trial.gaps, problem.slopes(trial, moves))
    gradient, curvature = with_prior(gradients.sum(axis=0), curvatures.sum(axis=0), trial.point)
    covariance = np.linalg.inv(curvature)
    white = np.diag(covariance)

    periods = trial.gaps.frame * _PERIODS // len(trial.run.positions)
    shared = [
        jackknife(gradients, curvatures, labels, trial.point)
        for labels in (periods, _regions(problem, trial))
    ]
    inflation = np.max([white, *shared], axis=0) / white
    model = _HIDDEN**2 * persistence(trial.gaps, loss) * len(gradients)

    # The solver's error is of first order, so halving the substep shows half of it.
    finer_gradient = loss.quadratic(finer.gaps, problem.slopes(finer, moves))[0].sum(axis=0)
    solver = 2 * covariance @ (finer_gradient - gradients.sum(axis=0))
    unfinished = covariance @ gradient

    # Each unknown's own prior is taken out again: only the recording may vouch for it.
    share = np.maximum(1 - white / PRIOR**2, 1e-12)
    variances = white * (inflation + model) / share + solver**2 + unfinished**2
    return _Linear(covariance, inflation, np.sqrt(variances))


def _sharpened(problem: Problem, trial: Trial, loss: Loss, moves: np.ndarray) -> np.ndarray:
    """`moves` again, by differences of about ten deviations along the axes of the covariance.

    Where two unknowns make up for each other, the errors of a difference for each would pass for
    a way to tell them apart. A difference along the valley itself shows how flat it is.
    """
    earlier = np.zeros(len(moves))
    for _ in range(_ROUNDS):
        curvature = loss.quadratic(trial.gaps, problem.slopes(trial, moves))[1].sum(axis=0)
        values, axes = np.linalg.eigh(curvature)
        deviations = (np.maximum(values, 0) + PRIOR**-2) ** -0.5
        if np.all(deviations < 1.3 * earlier):
            break
        steps = np.clip(10 * deviations, _SHORTEST, _PROBE)[:, None] * axes.T
        moves, earlier = problem.moves(trial, steps), deviations
    return moves


def jackknife(
    gradients: np.ndarray, curvatures: np.ndarray, labels: np.ndarray, point: np.ndarray
) -> np.ndarray:
    """Each unknown's variance, from how the minimum moves as each group of points is left out."""
    steps = []
    for label in np.unique(labels):
        kept = labels != label
        gradient, curvature = with_prior(gradients[kept].sum(0), curvatures[kept].sum(0), point)
        steps.append(np.linalg.solve(curvature, gradient))
    return (len(steps) - 1) * np.var(steps, axis=0)


def persistence(gaps: Gaps, loss: Loss) -> float:
    """The correlation between misses on one face in consecutive frames, beyond chance."""
    misses, weights = loss.weighted(gaps)
    pulls, stride = weights * misses[:, 0], gaps.face.max() + 1
    cells, index, counts = np.unique(
        gaps.frame * stride + gaps.face, return_inverse=True, return_counts=True
    )
    sums = np.bincount(index, pulls)
    _, now, then = np.intersect1d(cells, cells + stride, return_indices=True)
    pairs = counts[now] @ counts[then]
    if not pairs:
        return 0.0
    variance = np.mean(pulls**2) + np.finfo(float).eps * loss.variance
    return max(0.0, sums[now] @ sums[then] / (pairs * variance) - 2 / math.sqrt(pairs))


def _regions(problem: Problem, trial: Trial) -> np.ndarray:
    """Which of eight patches of the cloth each point is on. They hold about as many points each."""
    places = problem.surface.centres[trial.gaps.face]
    labels = np.zeros(len(places), int)
    for _ in range(3):
        labels *= 2
        for label in np.unique(labels):
            patch = labels == label
            along = places[patch, places[patch].std(axis=0).argmax()]
            labels[patch] += along > np.median(along)
    return labels
