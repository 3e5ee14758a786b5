"""Levenberg-Marquardt, through the stages that a recording asks for."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from jaxsim.fitting._observations.base import Stage
from jaxsim.fitting._problem import Local, Problem, Trial
from jaxsim.fitting._simulators.base import Site
from jaxsim.fitting._unknowns import REACH

_STRIDE = 0.7  # the longest step
_TRIES = 3
_POLL = 0.1
_SETTLED = 0.3  # the step, in standard deviations, that is not worth taking
_GAIN = 0.25  # of a step that calls for another
# The loss is scaled anew for each step, so a search may go in circles. After this many steps in a
# stage, it settles for ever less.
_STRICT_STEPS = 8


@dataclass(frozen=True)
class Progress:
    """All that the search knows. From here it always goes on in the same way."""

    points: tuple[np.ndarray, ...]  # the guess, and the point after each step
    losses: tuple[float, ...] = ()  # the mean squared misfit before each step
    stage: int = 0
    stage_steps: int = 0
    finished: bool = False
    sites: tuple[Site, ...] = ()  # of the last trial, and of its tangents if they are another's


def restored(problem: Problem, progress: Progress) -> Trial:
    """The last trial of a search."""
    if not progress.sites:
        return problem.whole(progress.points[-1])
    linearised = problem.trial(progress.sites[-1], tangents=True)
    if len(progress.sites) == 1:
        return linearised
    return problem.trial(progress.sites[0], linearised.run)


def descend(
    problem: Problem, progress: Progress, trial: Trial, guess: Trial
) -> Iterator[tuple[Progress, Trial]]:
    """After each step and each stage, until the search has settled on the whole recording."""
    stages, size = problem.observations.stages(), problem.observations.mean_square
    while not progress.finished:
        stage, taken = stages[min(progress.stage, len(stages) - 1)], progress.stage_steps
        leniency = 1.5 ** np.clip(taken - _STRICT_STEPS, 0, 100)
        grown = stage.frames > len(trial.lags)
        trial = problem.refreshed(trial, stage.frames, problem.simulator.stale)
        local, done = problem.local(trial, stage), True
        # A short start can lead away from a good guess, and into a false minimum of a longer part.
        better = problem.cut(guess, stage.frames) if grown and trial.point.any() else None
        if better and size(better.misfit) < size(trial.misfit):
            done = False
        elif better := _improved(problem, trial, local, leniency * stage.resolution):
            gain = _objective(problem, local, trial) - _objective(problem, local, better)
            moved = abs(better.point - trial.point).max()
            done = bool(max(gain / _GAIN, moved / stage.resolution) < leniency)
            done |= taken + 1 >= stage.patience
        if done and local.hidden > local.design_effect and taken < 2 * _STRICT_STEPS:
            polled = _polled(problem, better or trial, stage, local)
            better, done = polled or better, not polled
        if better:
            loss, trial = size(trial.misfit), better
            points, losses = (*progress.points, trial.point), (*progress.losses, loss)
            progress = replace(progress, points=points, losses=losses)
        runs = [trial.run] + [trial.linearised] * (trial.linearised is not trial.run)
        progress = replace(
            progress,
            stage=progress.stage + done,
            stage_steps=0 if done else taken + 1,
            finished=progress.stage + done >= len(stages),
            sites=tuple(run.site for run in runs if run),
        )
        yield progress, trial


def _objective(problem: Problem, local: Local, trial: Trial) -> float:
    return local.value(trial) + float(trial.point @ trial.point) / (2 * problem.prior**2)


def _improved(problem: Problem, trial: Trial, local: Local, resolution: float) -> Trial | None:
    """A trial with a lower loss, or None if there is none to be had nearby."""
    point, (quadratic, jitter) = trial.point, local.reduced()
    gradient, curvature = problem.with_prior(quadratic.gradient, quadratic.curvature, local)

    before, stride = _objective(problem, local, trial), _STRIDE
    for attempt in range(_TRIES):
        step, share = _damped_step(gradient, curvature, stride), 3.0**-attempt
        step = np.clip(point + step, -REACH, REACH) - point
        # Each lag may be as unsettled as the unknowns are together.
        lags = share**2 * jitter.gain / local.inflation / len(trial.lags)
        if max(step @ curvature @ step, lags) < _SETTLED**2 and abs(step).max() < resolution:
            return None
        after = problem.beside(trial, step, jitter, share)
        if after and _objective(problem, local, after) < before:
            return after
        stride = max(abs(step).max() / 3, 1e-9)
    return None


def _polled(problem: Problem, trial: Trial, stage: Stage, local: Local) -> Trial | None:
    """A better trial from differences along each factor, if it is worth another step.

    The smooth derivative leaves out vibrations, and says nothing of how to bring one into phase.
    So where a misfit lasts, a search that seems settled looks around before it ends.
    """
    unknowns, jitter = problem.unknowns, local.reduced()[1]
    still = jitter._replace(coupling=0 * jitter.coupling)
    tried, slopes = [], np.array(problem.slopes(trial))
    for i in np.flatnonzero(
        unknowns.factors & unknowns.simulated & (abs(trial.point) < REACH - _POLL)
    ):
        step = _POLL * np.eye(len(trial.point))[i]
        ahead, behind = (problem.beside(trial, way * step, still) for way in (1, -1))
        if ahead and behind:
            slopes[:, i] = (ahead.run.values - behind.run.values) / (2 * _POLL)
            tried += [ahead, behind]
    if not tried:
        return None
    stepped = _improved(problem, trial, problem.local(trial, stage, slopes), stage.resolution)
    value = partial(_objective, problem, local)
    best = min([*tried, stepped or trial], key=value)
    return best if value(best) < value(trial) - _SETTLED**2 else None


def _damped_step(gradient: np.ndarray, curvature: np.ndarray, stride: float) -> np.ndarray:
    """Newton's step, with as much damping as keeps it within `stride`."""
    damping, identity = 0.0, np.eye(len(gradient))
    while abs(step := -np.linalg.solve(curvature + damping * identity, gradient)).max() > stride:
        damping = 1.2 * damping + 0.1
    return step
