"""The pulls of stretch tests as observations."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxsim import io
from jaxsim.fitting._observations.base import PATCHES, Quadratic, Stage, lasting
from jaxsim.fitting._simulators.strips import samples, spline

_BANDS = 12  # of strain, which stand for a motion's frames. The pulls stand for its patches


class Pulls:
    """A misfit is each sample's miss, scaled so that a strip's sum to its mean squared error.

    That error is a share of the strip's greatest force, so all directions count alike.
    """

    def __init__(self, strips: Sequence[io.StripTest]) -> None:
        from scipy.linalg import block_diag

        blends, forces, cells = [], [], []
        for strip in strips:
            curve = samples(strip)
            unit = curve.forces.max() * np.sqrt(len(curve.forces))
            blends.append(spline(strip, curve.distances) / unit)
            forces.append(curve.forces / unit)
            strains = (curve.distances - strip.length) / (curve.distances.max() - strip.length)
            pulls = np.repeat(np.arange(len(strip.loading)), [len(x.forces) for x in strip.loading])
            bands = np.clip(strains * _BANDS, 0, _BANDS - 1).astype(int)
            cells.append(bands * PATCHES + pulls % PATCHES)
        self._blend, self._ends = block_diag(*blends), np.cumsum([len(x) for x in forces])
        self._forces, self._cells = np.concatenate(forces), np.concatenate(cells)

    def stages(self) -> list[Stage]:
        return [Stage(_BANDS, resolution=0.01)]

    def compare(self, values: np.ndarray) -> np.ndarray:
        return self._blend @ values - self._forces

    def errors(self, misfit: np.ndarray) -> np.ndarray:
        """Of each strip."""
        return np.array([np.linalg.norm(part) for part in np.split(misfit, self._ends[:-1])])

    def mean_square(self, misfit: np.ndarray) -> float:
        return float(np.mean(self.errors(misfit) ** 2))

    def loss(self, misfit: np.ndarray, slopes: np.ndarray, stage: Stage) -> "Squares":
        """A sensor's noise is a larger share of a weak strip's force, so each has its own."""
        counts = np.diff(self._ends, prepend=0)
        deviations = np.repeat((self.errors(misfit) + 1e-5) / np.sqrt(counts), counts)
        return Squares(deviations, self._blend @ slopes / deviations[:, None], self._cells)


class Squares(NamedTuple):
    """Half the sum of the squared misses, each over its deviation."""

    deviations: np.ndarray
    rows: np.ndarray  # (samples, entries)
    cells: np.ndarray  # each sample's band and pull, as one number

    def value(self, misfit: np.ndarray) -> float:
        return float(np.sum((misfit / self.deviations) ** 2)) / 2

    def quadratic(self, misfit: np.ndarray) -> Quadratic:
        scores = misfit / self.deviations
        own = self.cells == np.arange(_BANDS * PATCHES).reshape(_BANDS, PATCHES, 1)
        curvatures = np.tensordot(own, self.rows[:, None] * self.rows[..., None], 1)
        return Quadratic(own @ (self.rows * scores[:, None]), curvatures, lasting(scores))
