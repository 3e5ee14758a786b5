"""Point clouds as observations, under a loss that stray points hardly pull."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from jaxsim import cloth, io
from jaxsim.fitting._observations.base import (
    FEWEST_FRAMES,
    PATCHES,
    Quadratic,
    Stage,
    horizons,
    patch_labels,
)
from jaxsim.fitting._observations.surface import Gaps, Surface

#: In spreads: where a point's weight has fallen to a quarter. That keeps 94% of the efficiency.
_REACH = 4.0
# Noise throws points past the cloth's border but none back. Without this much slack, in noises,
# they would pull the border out, and the cloth would seem to stretch.
_SLACK = 2.5


class Clouds:
    """Up to `max_points` of each cloud."""

    def __init__(
        self, model: cloth.Model, clouds: Sequence[io.PointCloud], max_points: int
    ) -> None:
        self.clouds, self.surface = tuple(clouds), Surface(model)
        self.times = np.array([cloud.time for cloud in clouds], np.float64)
        self.points = sampled(clouds, max_points)

    def stages(self) -> list[Stage]:
        return horizons(self.times)

    def compare(self, values: np.ndarray) -> Gaps:
        return self.surface.gaps(values, self.points[: len(values)])

    def mean_square(self, misfit: Gaps) -> float:
        return misfit.spread() ** 2

    def inliers(self, misfit: Gaps) -> float:
        weights = self.loss(misfit, np.empty(0), Stage(0)).weighted(misfit)[1]
        return float(np.mean(weights > 0.25))

    def loss(self, misfit: Gaps, slopes: np.ndarray, stage: Stage) -> "GemanMcClure":
        """Huber's sandwich formula, E[ψ²] / E[ψ′], gives the variance."""
        least = self.surface.size * (0.02 if stage.early else 1e-4)
        spread = max(misfit.spread(), least)
        slack = _SLACK * min(misfit.noise(), spread)
        unscaled = GemanMcClure(self.surface, slopes, spread, slack)
        misses, weights = unscaled.weighted(misfit)
        height = misses[:, 0]
        second = weights * (1 - 4 * np.sqrt(weights) * (height / (_REACH * spread)) ** 2)
        variance = max(np.mean((weights * height) ** 2) / second.mean(), (0.1 * least) ** 2)
        return unscaled._replace(variance=variance, curvature_factor=second.sum() / weights.sum())


class GemanMcClure(NamedTuple):
    """A loss whose pull fades with distance, scaled to be half of a χ².

    Attributes:
        moves: The `(frames, entries, n, 3)` derivative of the poses.
        spread: The distance that is typical of a point on the cloth.
        slack: How far a point may overshoot the border for free.
        variance: What the loss is divided by, for its curvature to be the inverse covariance.
        curvature_factor: Its mean second derivative, over the mean weight.
    """

    surface: Surface
    moves: np.ndarray
    spread: float
    slack: float
    variance: float = 1.0
    curvature_factor: float = 1.0

    def weighted(self, gaps: Gaps) -> tuple[np.ndarray, np.ndarray]:
        """The `(points, 2)` lengths that count, and each point's weight."""
        misses = gaps.lengths.copy()
        misses[:, 1] = np.maximum(misses[:, 1] - self.slack * gaps.on_border, 0)
        return misses, (1 + np.vecdot(misses, misses) / (_REACH * self.spread) ** 2) ** -2

    def value(self, misfit: Gaps) -> float:
        misses, weights = self.weighted(misfit)
        return float(np.vecdot(misses, misses) @ np.sqrt(weights)) / (2 * self.variance)

    def quadratic(self, misfit: Gaps) -> Quadratic:
        (misses, weights), moves = self.weighted(misfit), self.moves
        frames, size = moves.shape[:2]
        rows = np.stack([self.surface.slopes(misfit, moves[:, i]) for i in range(size)], axis=-1)
        rows[:, 1] *= misses[:, 1:] > 0
        scaled = rows * (weights / self.variance)[:, None, None]
        labels = patch_labels(self.surface.centres[misfit.face])
        patches = (labels == np.arange(PATCHES)[:, None]).astype(float)
        gradients, curvatures = [], []
        for own in map(slice, *np.searchsorted(misfit.frame, np.arange(frames) + np.c_[0:2])):
            gradients.append(patches[:, own] @ np.einsum("pci,pc->pi", scaled[own], misses[own]))
            curvatures.append(np.tensordot(patches[:, own], scaled[own].mT @ rows[own], 1))
        return Quadratic(
            np.array(gradients),
            self.curvature_factor * np.array(curvatures),
            self._persistence(misfit) * len(misses),
        )

    def _persistence(self, gaps: Gaps) -> float:
        """The correlation between misses on one face in consecutive frames, beyond chance."""
        misses, weights = self.weighted(gaps)
        pulls, stride = weights * misses[:, 0], gaps.face.max() + 1
        cells, index, counts = np.unique(
            gaps.frame * stride + gaps.face, return_inverse=True, return_counts=True
        )
        sums = np.bincount(index, pulls)
        _, now, then = np.intersect1d(cells, cells + stride, return_indices=True)
        pairs = counts[now] @ counts[then]
        if not pairs:
            return 0.0
        variance = np.mean(pulls**2) + np.finfo(float).eps * self.variance
        return max(0.0, sums[now] @ sums[then] / (pairs * variance) - 2 / math.sqrt(pairs))


def checked_times(clouds: Sequence[io.PointCloud], *, fewest: int = FEWEST_FRAMES) -> np.ndarray:
    if not isinstance(clouds, tuple | list) or not all(
        isinstance(cloud, io.PointCloud) for cloud in clouds
    ):
        raise TypeError(
            "clouds must be a sequence of PointCloud, as io.load_points gives for a folder. "
            "Wrap an array of your own as io.PointCloud(points, 0, name, time)."
        )
    if len(clouds) < fewest:
        raise ValueError(f"There are {len(clouds)} clouds, and it takes {fewest}.")
    times: list[float] = []
    for cloud in clouds:
        if cloud.time is None:
            raise ValueError(
                f"{cloud.name} has no time. Put a times.csv in its folder, or pass times to "
                "io.load_points."
            )
        if not np.isfinite(cloud.time) or (times and cloud.time <= times[-1]):
            raise ValueError(
                f"The clouds' times must be finite and increase, but {cloud.name} is at "
                f"{cloud.time} s" + (f", after one at {times[-1]} s." if times else ".")
            )
        if (shape := np.shape(cloud.points))[1:] != (3,):
            raise ValueError(f"The points of {cloud.name} must have shape (n, 3), not {shape}.")
        if not np.isfinite(cloud.points).all():
            raise ValueError(f"The points of {cloud.name} must be finite. Drop the others.")
        times.append(float(cloud.time))
    return np.array(times)


def sampled(clouds: Sequence[io.PointCloud], most: int) -> np.ndarray:
    """Up to `most` points of each cloud, in a random order, and padded with NaN.

    Every n-th one could fall in a few columns of an image.
    """
    random = np.random.default_rng(0)
    largest = max(len(cloud.points) for cloud in clouds)
    # A round size lets recordings share one compiled search.
    points = np.full((len(clouds), min(most, 1 << (largest - 1).bit_length()), 3), np.nan)
    for row, cloud in zip(points, clouds, strict=True):
        chosen = random.choice(len(cloud.points), min(most, len(cloud.points)), replace=False)
        row[: len(chosen)] = np.asarray(cloud.points)[chosen]
    return points
