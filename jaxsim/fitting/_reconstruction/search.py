"""The search for the forces: a window that slides along the video, and then all of it at once."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import NamedTuple

import jax
import numpy as np

from jaxsim.fitting._footage.pictures import Picture
from jaxsim.fitting._reconstruction.appearance import Look, Seen, miss_and_slope
from jaxsim.fitting._reconstruction.dynamics import (
    CONSTANTS,
    Kinematics,
    Reference,
    Rig,
    Settings,
    advance,
    pull_back,
)

_WINDOW, _WINDOW_GRADIENTS = 3, 20
_WHOLE_GRADIENTS = 70
# The weights of the pattern's levels, from the finest.
_TRACKING, _REFINING = (0.5, 0.5, 0.5), (1.0, 0.4, 0.1)
# What a push costs, and a change of it from frame to frame, for each (m/s²)².
_EFFORT, _JERK = 2e-6, 1e-5
_PRIOR = 2e-3  # what a unit of each constant costs, squared
_DETOUR, _CONSTANT = 2e-3, 0.3  # for a unit of the search, in m and in the constants' units


class Motion(NamedTuple):
    """The frames that have been reached."""

    states: list[Kinematics]
    pushes: list[np.ndarray]  # between them
    constants: np.ndarray


class Round(NamedTuple):
    """The frames after `first` and up to `last` are varied."""

    first: int
    last: int
    whole: bool


def rounds(frames: int, passes: int) -> list[Round]:
    windows = [Round(max(last - _WINDOW, 0), last, False) for last in range(1, frames)]
    return windows + [Round(0, frames - 1, True)] * passes


def cost(own: Round) -> int:
    """In gradients of one frame."""
    return (own.last - own.first) * (_WHOLE_GRADIENTS if own.whole else _WINDOW_GRADIENTS)


class Search(NamedTuple):
    rig: Rig
    settings: Settings
    look: Look
    pictures: Sequence[Picture]
    seconds: np.ndarray  # from each frame to the next
    edges: bool

    def start(self) -> Motion:
        state = jax.device_get(self.rig.scene.start)
        return Motion([Kinematics(state.positions, state.velocities)], [], np.zeros(CONSTANTS, "f"))

    def packed(self, motion: Motion) -> np.ndarray:
        """Its unknowns, with zeros for the frames that it has not reached."""
        unreached = [self._still] * (len(self.seconds) - len(motion.pushes))
        return np.r_[motion.constants, np.ravel(motion.pushes + unreached)]

    def unpacked(self, unknowns: np.ndarray, frames: int) -> Motion:
        constants, pushes = np.split(np.float32(unknowns), [CONSTANTS])
        motion = self.start()._replace(constants=constants)
        for push in pushes.reshape(-1, *self._still.shape)[:frames]:
            motion = self._extended(motion, push)
        return motion

    @property
    def _still(self) -> np.ndarray:
        return np.zeros((self.rig.modes.shapes.shape[1], 3), np.float32)

    def _extended(self, motion: Motion, push: np.ndarray) -> Motion:
        states, pushes, constants = motion
        reference = Reference(states[-1], push, self.seconds[len(pushes)])
        detours = np.stack([self._still] * 3)
        end = advance(states[-1], detours, constants, self.rig, reference, self.settings)[0]
        return Motion([*states, jax.device_get(end)], [*pushes, push], constants)

    def improved(self, motion: Motion, own: Round, tick: Callable[[int], object]) -> Motion:
        """After a few steps of L-BFGS. `tick` is told of the `cost` as it is spent."""
        from scipy.optimize import minimize

        if own.last == len(motion.states):
            motion = self._extended(motion, motion.pushes[-1] if own.last > 2 else self._still)
        frames, least, best = range(own.first + 1, own.last + 1), np.inf, motion
        seen = [
            self.look.seen(motion.states[i].positions, self.pictures[i], edges=self.edges)
            for i in frames
        ]
        shape = len(frames), *motion.pushes[0].shape
        scale = _DETOUR * len(frames) ** 0.5
        left = cost(own) // len(frames)

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            nonlocal left, least, best
            if not left:
                raise StopIteration
            change, detours = np.split(np.float32(point), [CONSTANTS])
            constants = motion.constants + _CONSTANT * own.whole * change
            loss, by_constants, by_detours, tried = self.evaluate(
                motion, own, seen, scale * detours.reshape(shape), constants
            )
            left -= 1
            tick(len(frames))
            slope = np.r_[_CONSTANT * own.whole * by_constants, scale * by_detours.ravel()]
            if not (np.isfinite(loss) and np.isfinite(slope).all()):
                raise StopIteration
            if loss < least:
                least, best = loss, tried
            return loss, slope.astype(float)

        with suppress(StopIteration):
            origin = np.zeros(CONSTANTS + np.prod(shape))
            minimize(objective, origin, jac=True, method="L-BFGS-B", options={"maxcor": 30})
        if least == np.inf:
            raise FloatingPointError(
                f"The motion or its derivative stopped being finite by frame {own.last}. Check "
                "that the template is in metres, and the frames' times in seconds."
            )
        tick(left * len(frames))
        return best

    def evaluate(
        self,
        motion: Motion,
        own: Round,
        seen: Sequence[Seen],
        detours: np.ndarray,
        constants: np.ndarray,
    ) -> tuple[float, np.ndarray, np.ndarray, Motion]:
        """The loss, its slopes by the constants and by the detours, and the motion."""
        states, pushes = motion.states[: own.first + 1], motion.pushes[: own.first]
        levels = np.array(_REFINING if own.whole else _TRACKING, np.float32)
        padded = np.concatenate([np.zeros_like(detours, shape=(2, *detours.shape[1:])), detours])
        inputs, misses = [], []
        for k, i in enumerate(range(own.first, own.last)):
            reference = Reference(motion.states[i], motion.pushes[i], self.seconds[i])
            inputs.append((states[i], padded[k : k + 3], constants, self.rig, reference))
            end, push = jax.device_get(advance(*inputs[-1], self.settings))
            states, pushes = [*states, end], [*pushes, push]
            picture = self.pictures[i + 1]
            misses.append(miss_and_slope(end.positions, self.look, picture, seen[k], levels))

        loss, by_pushes = _effort(np.stack(pushes), own.first)
        loss += sum(float(miss) for miss, _ in misses) + own.whole * _PRIOR * constants @ constants
        by_constants, by_detours = 2 * _PRIOR * own.whole * constants, np.zeros_like(padded)
        by_state = Kinematics(*np.zeros_like(states[0]))
        for k in reversed(range(len(inputs))):
            by_state = by_state._replace(positions=by_state.positions + np.asarray(misses[k][1]))
            slopes = pull_back((by_state, by_pushes[k]), *inputs[k], self.settings)
            by_state, by_three, more = jax.device_get(slopes)
            by_detours[k : k + 3] += by_three
            by_constants = by_constants + more
        return float(loss), by_constants, by_detours[2:], Motion(states, pushes, constants)


def _effort(pushes: np.ndarray, first: int) -> tuple[float, np.ndarray]:
    """What the pushes from `first` on cost, and its slope by them.

    The video's first push is nearly free, since it also stands for the cloth's first velocity.
    """
    numbers = np.arange(len(pushes), dtype=np.float32)[:, None, None]
    weights = np.where(numbers > 0, 1, np.float32(0.01)) * (numbers >= first)
    changes = np.diff(pushes, axis=0, prepend=pushes[:1]) * (numbers > 1) * (numbers >= first)
    loss = _EFFORT * np.sum(weights * pushes**2) + _JERK * np.sum(changes**2)
    slope = _EFFORT * weights * pushes - _JERK * np.diff(changes, axis=0, append=0 * pushes[:1])
    return float(loss), 2 * slope[first:]
