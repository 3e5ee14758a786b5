"""Tracked points of the cloth as observations: every vertex, or a few markers with gaps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from jaxsim.fitting._observations.base import (
    EARLY_CHI_SQUARE,
    PATCHES,
    Quadratic,
    Stage,
    horizons,
    lasting,
    patch_labels,
)

_POOL = 150  # sightings, from which the typical miss of some frames is measured
#: For a normal miss in three dimensions, the mean of its square over the median.
_MEAN_OVER_MEDIAN = 1.27
_OUTLIER = 6.0  # in typical squared misses: where a sighting's weight has fallen to a half


class Markers(NamedTuple):
    """Places on a mesh, as a weighted sum of vertices each."""

    vertices: np.ndarray  # (markers, corners)
    weights: np.ndarray

    def on(self, poses: np.ndarray) -> np.ndarray:
        """From `(..., n, 3)` to `(..., markers, 3)`."""
        return np.einsum("mk,...mkx->...mx", self.weights, poses[..., self.vertices, :])


@dataclass(frozen=True)
class Tracks:
    """A misfit is the `(frames, markers, 3)` misses, with NaN in the gaps.

    Attributes:
        times: Of each frame.
        positions: `(frames, markers, 3)`, with NaN where a marker was not seen.
        markers: Where they are on the cloth.
        rest: The cloth's rest positions.
        edge: The length of its typical edge.
        windowed: Whether the frames are those of `Windows`, one after another.
    """

    times: np.ndarray
    positions: np.ndarray
    markers: Markers
    rest: np.ndarray
    edge: float
    windowed: bool

    def stages(self) -> list[Stage]:
        return [Stage(len(self.times), resolution=0.01)] if self.windowed else horizons(self.times)

    def compare(self, values: np.ndarray) -> np.ndarray:
        return self.markers.on(values) - self.positions[: len(values)].astype(np.float64)

    def mean_square(self, misfit: np.ndarray) -> float:
        return float(np.nanmean(np.sum(misfit**2, axis=-1)))

    def loss(self, misfit: np.ndarray, slopes: np.ndarray, stage: Stage) -> "WeightedSquares":
        """The sandwich formula scales the weights, so that the loss is half of a χ²."""
        rows, squares = self.markers.on(slopes), np.sum(misfit**2, axis=-1)
        size = np.ptp(self.rest, axis=0).max()
        floor = 0.02 * size if stage.early else 1e-3 * self.edge
        if self.windowed:
            weights = self._trust(rows, squares) / (squares.mean(axis=1, keepdims=True) + floor**2)
        else:
            typical = _typical(squares) + floor**2
            weights = np.nan_to_num(1 / typical / (1 + (squares / (_OUTLIER * typical)) ** 2))
        noise = np.nan_to_num(squares) / 3 + (1e-6 * size) ** 2
        variance = np.sum(weights**2 * noise) / weights.sum()
        if stage.early:
            variance *= max(1, 3 * np.count_nonzero(weights) / EARLY_CHI_SQUARE)
        labels = patch_labels(self.markers.on(self.rest))
        return WeightedSquares(weights / variance, rows, labels)

    def _trust(self, rows: np.ndarray, squares: np.ndarray) -> np.ndarray:
        """How far the exact derivative of each point holds.

        Where cloth flutters or buckles, it grows tenfold in a frame and holds only over a tiny
        change. Counted in full, those few points would swamp the curvature and stall the search.
        """
        scale = 0.05 * self.edge + 0.3 * np.sqrt(squares.mean())
        sensitivity = np.sum((rows / scale) ** 2, axis=(1, 3))
        return 1 / (1 + sensitivity) / (1 + sensitivity.mean(axis=1, keepdims=True))


def _typical(squares: np.ndarray) -> np.ndarray:
    """For each frame, the mean of the squared misses around it, as far as outliers let it show."""
    seen = np.isfinite(squares).sum(axis=1).cumsum()
    pools = (seen - 1) * max(1, seen[-1] // _POOL) // seen[-1]
    parts = np.split(squares, np.flatnonzero(np.diff(pools)) + 1)
    medians = np.repeat([np.nanmedian(part) for part in parts], [len(part) for part in parts])
    return _MEAN_OVER_MEDIAN * medians[:, None]


class WeightedSquares(NamedTuple):
    """Half the weighted sum of the squared misses."""

    weights: np.ndarray  # (frames, markers)
    rows: np.ndarray  # (frames, entries, markers, 3), the derivative of the misses
    labels: np.ndarray  # each marker's patch

    def value(self, misfit: np.ndarray) -> float:
        return float(np.sum(self._scores(misfit) ** 2)) / 2

    def quadratic(self, misfit: np.ndarray) -> Quadratic:
        scores, rows = self._scores(misfit), self.rows * np.sqrt(self.weights)[:, None, :, None]
        gradients, curvatures = [], []
        for own in self.labels == np.arange(PATCHES)[:, None]:
            part = rows[:, :, own].reshape(*rows.shape[:2], 3 * own.sum())
            gradients.append(np.einsum("fimx,fmx->fi", rows[:, :, own], scores[:, own]))
            curvatures.append(part @ part.mT)
        return Quadratic(np.stack(gradients, 1), np.stack(curvatures, 1), lasting(scores))

    def _scores(self, misfit: np.ndarray) -> np.ndarray:
        return np.nan_to_num(misfit) * np.sqrt(self.weights)[..., None]
