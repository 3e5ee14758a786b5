"""Levenberg-Marquardt over a growing part of a recording."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from jaxsim.fitting._descent import REACH
from jaxsim.fitting._misfit import Gaps, Loss, Surface
from jaxsim.fitting._replay import Replay, Run
from jaxsim.fitting._unknowns import Unknowns

# A cloud has no state to restart from, and over a whole clip the exact derivative follows every
# snap and slip. A difference over this step follows the trend.
SECANT = 0.05
_STRIDE = 0.7  # the longest step
#: The deviation of a weak prior about the guess, which holds what the recording does not.
PRIOR = 1.5
_FIRST_HORIZON = 0.3  # s; about a quarter of a swing
_EARLY_STEPS = 4  # the most on each part of the clip
_TRIES = 4


class Trial(NamedTuple):
    """One simulation, and how it fits."""

    point: np.ndarray
    rate: float  # substeps a second
    run: Run
    gaps: Gaps


class Problem(NamedTuple):
    """A recording, and what is to be found from it."""

    unknowns: Unknowns
    replay: Replay
    surface: Surface

    def rate(self, point: np.ndarray) -> float:
        return self.replay.rate(self.unknowns.scene(point).fabric)

    def run(self, point: np.ndarray, frames: int, rate: float) -> Run:
        """Raises `FloatingPointError` if the motion is not finite."""
        scene = self.unknowns.scene(point, number=self.replay.start.positions.dtype.type)
        run = self.replay.run(scene, frames, rate)
        if not np.isfinite(run.positions).all():
            values = ", ".join(f"{k} {v:.4g}" for k, v in self.unknowns.values(point).items())
            raise FloatingPointError(
                f"The motion stopped being finite with {values}. Check the units of the mesh, "
                "the fabric and the gripper's path."
            )
        return run

    def trial(self, point: np.ndarray, frames: int, rate: float) -> Trial:
        run = self.run(point, frames, rate)
        return Trial(point, rate, run, self.surface.gaps(run.positions))

    def beside(self, trial: Trial, step: np.ndarray) -> Trial:
        """Another point, with the same frames and the same solver error."""
        return self.trial(trial.point + step, len(trial.run.positions), trial.rate)

    def moves(self, trial: Trial, steps: np.ndarray) -> np.ndarray:
        """How the vertices move for a unit of each unknown, from a run for each row of `steps`."""
        here = trial.run.positions
        runs = [self.run(trial.point + step, len(here), trial.rate) for step in steps]
        return np.tensordot(np.linalg.inv(steps), [run.positions - here for run in runs], 1)

    def slopes(self, trial: Trial, moves: np.ndarray) -> np.ndarray:
        return np.stack([self.surface.slopes(trial.gaps, move) for move in moves], axis=-1)

    def loss(self, trial: Trial, *, early: bool = False) -> Loss:
        # Early on, a part of the cloth that is far off must not be taken for outliers.
        least = self.surface.size * (0.02 if early else 1e-4)
        return Loss.suited_to(trial.gaps, least_spread=least)

    def predictable(self, trial: Trial) -> int:
        """How many frames pass before halving the substep moves the cloth by more than noise."""
        here = trial.run.positions
        finer = self.run(trial.point, len(here), 2 * trial.rate).positions
        apart = np.sqrt(np.sum((finer - here) ** 2, axis=2).mean(axis=1))
        lost = apart > max(1.5 * trial.gaps.noise(), 0.01 * self.surface.size)
        return int(lost.argmax()) if lost.any() else len(here)


def objective(loss: Loss, trial: Trial) -> float:
    return loss.value(trial.gaps) + float(trial.point @ trial.point) / (2 * PRIOR**2)


def with_prior(
    gradient: np.ndarray, curvature: np.ndarray, point: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return gradient + point / PRIOR**2, curvature + np.eye(len(point)) / PRIOR**2


def descend(problem: Problem) -> Iterator[Trial]:
    """Each better trial, until the search has settled on as much of the clip as can be predicted.

    A wrong fabric swings out of phase, which leaves a long clip with false minima. So the clip
    is doubled from a short start, and each part brings the next within reach.
    """
    point, fitted = np.zeros(len(problem.unknowns.names)), 0
    for horizon in horizons(problem.replay.take.times):
        trial = problem.trial(point, horizon, problem.rate(point))
        frames = max(problem.predictable(trial), fitted) if fitted else horizon
        if frames < horizon:
            trial = problem.trial(point, frames, trial.rate)
        if frames in (fitted, len(problem.replay.take.times)):
            break
        yield trial
        for better in islice(_steps(problem, trial, early=True), _EARLY_STEPS):
            yield (trial := better)
        point, fitted = trial.point, frames
    yield trial
    yield from _steps(problem, trial, early=False)


def _steps(problem: Problem, trial: Trial, *, early: bool) -> Iterator[Trial]:
    while better := _improved(problem, trial, problem.loss(trial, early=early)):
        moved, rate = abs(better.point - trial.point).max(), problem.rate(better.point)
        trial = better
        if not 0.7 < rate / trial.rate < 1.1:
            trial = problem.trial(trial.point, len(trial.run.positions), rate)
        yield trial
        if moved < (0.1 if early else 0.005):
            return


def horizons(times: np.ndarray) -> list[int]:
    """How many frames each stage of the search fits."""
    halvings = max(0, math.ceil(math.log2(times[-1] / _FIRST_HORIZON)))
    counts = np.searchsorted(times, times[-1] / 2 ** np.arange(halvings + 1), side="right")
    return np.unique(counts[counts >= 3]).tolist()


def _improved(problem: Problem, trial: Trial, loss: Loss) -> Trial | None:
    """A trial with a lower loss, or None if there is none to be had nearby."""
    point = trial.point
    moves = problem.moves(trial, SECANT * np.eye(len(point)))
    each = loss.quadratic(trial.gaps, problem.slopes(trial, moves))
    gradient, curvature = with_prior(each[0].sum(axis=0), each[1].sum(axis=0), point)
    before, stride = objective(loss, trial), _STRIDE
    for _ in range(_TRIES):
        step = _damped_step(gradient, curvature, stride)
        step = np.clip(point + step, -math.log(REACH), math.log(REACH)) - point
        # This is a third of a standard deviation.
        if step @ curvature @ step < 0.1:
            return None
        after = problem.beside(trial, step)
        if objective(loss, after) < before:
            return after
        stride = abs(step).max() / 3
    return None


def _damped_step(gradient: np.ndarray, curvature: np.ndarray, stride: float) -> np.ndarray:
    """Newton's step, with as much damping as keeps it within `stride`."""
    damping, identity = 0.0, np.eye(len(gradient))
    while abs(step := -np.linalg.solve(curvature + damping * identity, gradient)).max() > stride:
        damping = 1.2 * damping + 0.1
    return step
