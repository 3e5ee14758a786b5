"""The search for a video's parameters: Gauss-Newton steps, from coarse to fine.

A picture only says which way to go while the cloth overlaps itself in the video. So the search
starts with the first few frames, blurred, where a wrong guess has not yet strayed far.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from jaxsim.fitting._descent import REACH
from jaxsim.fitting._pixels import Misfit


class _Stage(NamedTuple):
    share: float  # of the frames
    blur: float  # in widths of the picture
    settled: float  # the step below which the next stage begins


_STAGES = (
    _Stage(1 / 6, 1 / 32, 0.1),
    _Stage(1 / 3, 1 / 32, 0.05),
    _Stage(2 / 3, 1 / 64, 0.05),
    _Stage(1, 1 / 128, 0.01),
)
_FEWEST_FRAMES = 3
_PATIENCE = 8  # steps in any stage but the last
_FULL_STEPS = 4  # in the last stage; later ones shrink, which averages out the noise
_STRIDE = 0.5  # the longest step, in the logarithm of a parameter
# A parameter moves slowly while its effect is small beside the miss, which then says little of it.
_CAUTION = 0.02


@dataclass(frozen=True)
class Progress:
    """All that the search knows. With the same key, it goes on from here in the same way."""

    points: tuple[tuple[float, ...], ...]  # the guess, and the point after each step
    losses: tuple[float, ...] = ()  # before each step
    stage: int = 0
    stage_steps: int = 0
    curvature: tuple[tuple[float, ...], ...] = ()  # at the last step

    @property
    def point(self) -> np.ndarray:
        return np.array(self.points[-1])

    @property
    def converged(self) -> bool:
        return self.stage >= len(_STAGES)

    def scope(self, frames: int, width: int) -> tuple[int, float]:
        """How many frames the next step looks at, and their blur in pixels."""
        share, blur, _ = _STAGES[self.stage]
        return min(frames, max(_FEWEST_FRAMES, math.ceil(share * frames))), blur * width

    def stepped(self, misfit: Misfit) -> "Progress":
        last, taken = self.stage == len(_STAGES) - 1, self.stage_steps + 1
        curvature = misfit.curvature
        ridge = _CAUTION * max(misfit.blurred, 0) + 1e-6 * np.trace(curvature) + 1e-20
        step = -np.linalg.solve(curvature + ridge * np.eye(len(curvature)), misfit.gradient)
        step /= max(1, np.abs(step).max() / _STRIDE, last * taken / _FULL_STEPS)
        point = np.clip(self.point + step, -math.log(REACH), math.log(REACH))
        settled = np.abs(point - self.point).max() < _STAGES[self.stage].settled
        done = bool(settled or (taken >= _PATIENCE and not last))
        return replace(
            self,
            points=(*self.points, tuple(point.tolist())),
            losses=(*self.losses, float(misfit.loss)),
            stage=self.stage + done,
            stage_steps=0 if done else taken,
            curvature=tuple(map(tuple, curvature.tolist())),
        )
