"""A video of unknown lighting as observations: the outline of its masks, and how its pattern moves.

Both are distances in the picture, so they point the way from afar, as a pixel's colour does not.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np

from jaxsim.fitting._footage.matches import Matches
from jaxsim.fitting._footage.pictures import Picture, lookup, project
from jaxsim.fitting._footage.sight import Sheet, Spots, masked_outline, spots_at
from jaxsim.fitting._observations.base import (
    EARLY_CHI_SQUARE,
    FEWEST_FRAMES,
    PATCHES,
    Quadratic,
    Stage,
    lasting,
)

_HORIZONS, _EARLY_STEPS = (0.35, 0.9), 4  # s
_FAR = 0.1  # of the cloth's size. In the reported error, no miss counts for more
_LEAST_NOISE = 0.15  # pixels
# Cauchy's loss halves the weight of a miss of this many deviations.
_REACH = 2.4
# The pixels of an outline within this many of each other err alike.
_OUTLINE_GRAIN = 6.0
# A face that grows by more than this from one frame to another was seen too obliquely to tell.
_MOST_GROWTH = 2.5


class Edges(NamedTuple):
    """The points of a cloth that are on its outline in one frame."""

    frame: int
    picture: Picture
    spots: Spots
    weights: np.ndarray

    def misses(self, poses: np.ndarray) -> np.ndarray:
        """`(..., points, 1)`, for `(frames, ..., n, 3)` poses."""
        pixels = project(self.picture.matrix, self.spots.at(poses[self.frame]))
        return lookup(self.picture.distances, pixels)[..., None]


class Marks(NamedTuple):
    """The points of a cloth that were under some points of the pattern in an earlier frame."""

    frame: int
    key: int
    matrices: tuple[np.ndarray, np.ndarray]  # of the camera, then and now
    spots: Spots
    weights: np.ndarray
    origins: np.ndarray
    pixels: np.ndarray
    #: From the picture around each point then to that now. In another motion a different point
    #: lay under the pattern's, and this tells where that one went.
    warps: np.ndarray

    def misses(self, poses: np.ndarray) -> np.ndarray:
        """`(..., points, 2)`."""
        each = zip(self.matrices, (self.key, self.frame), strict=True)
        then, now = (project(matrix, self.spots.at(poses[i])) for matrix, i in each)
        return now - self.pixels - (self.warps * (then - self.origins)[..., None, :]).sum(axis=-1)


class Sighting(NamedTuple):
    """A misfit."""

    poses: np.ndarray
    kinds: tuple[Sequence[Edges | Marks], ...]  # the edges, and the marks
    expected: tuple[float, float]  # the weight that each kind would have if nothing were lost


@dataclass(frozen=True)
class Footage:
    """A video, ready to be compared with poses."""

    sheet: Sheet
    pictures: Sequence[Picture]
    matches: Sequence[Matches]
    times: np.ndarray
    labels: np.ndarray  # each vertex's patch
    size: float  # of the cloth, in pixels

    def stages(self) -> list[Stage]:
        counts = np.searchsorted(self.times - self.times[0], _HORIZONS, side="right")
        early = [x for x in np.unique(counts).tolist() if FEWEST_FRAMES <= x < len(self.times)]
        return [*(Stage(x, True, _EARLY_STEPS) for x in early), Stage(len(self.times))]

    def compare(self, values: np.ndarray, frames: Sequence[int] | None = None) -> Sighting:
        edges, marks, expected, under = [], [], [0.0, 0.0], {}
        for i in range(len(values)) if frames is None else frames:
            picture, matches = self.pictures[i], self.matches[i]
            if picture.distances is not None:
                whole, agreeing = masked_outline(self.sheet, values[i], picture)
                own = agreeing > 0
                spots = Spots(*(x[own] for x in self.sheet.middles))
                edges.append(Edges(i, picture, spots, agreeing[own] / _OUTLINE_GRAIN))
                expected[0] += whole.sum() / _OUTLINE_GRAIN
            if matches.found.any():
                if (key := matches.key) not in under:
                    view = values[key], self.pictures[key].matrix, matches.origins
                    under[key] = jax.device_get(spots_at(self.sheet, *view))
                marks.append(self._marks(i, values, *under[key]))
                expected[1] += matches.found.sum()
        return Sighting(values, (edges, marks), (expected[0], expected[1]))

    def _marks(self, frame: int, poses: np.ndarray, spots: Spots, hit: np.ndarray) -> Marks:
        key, origins, pixels, found = self.matches[frame]
        matrices = self.pictures[key].matrix, self.pictures[frame].matrix
        own = np.flatnonzero(hit & found)
        then, now = (
            np.diff(project(matrix, poses[i][spots.corners[own]]), axis=1).swapaxes(1, 2)
            for matrix, i in zip(matrices, (key, frame), strict=True)
        )
        warps = now @ np.linalg.pinv(then)
        kept = np.linalg.norm(warps, 2, axis=(1, 2)) < _MOST_GROWTH if len(own) else own > 0
        own = own[kept]
        return Marks(
            frame, key, matrices, Spots(*(x[own] for x in spots)), np.ones(len(own)),
            origins[own], pixels[own], warps[kept],
        )  # fmt: skip

    def mean_square(self, misfit: Sighting) -> float:
        """In sizes of the cloth. What has no match counts as a small miss: a hand may hide it."""
        far, means = (_FAR * self.size) ** 2, []
        for terms, expected in zip(misfit.kinds, misfit.expected, strict=True):
            if expected:
                squares, weights = _squares(terms, misfit.poses)
                lost = max(expected - weights.sum(), 0)
                means.append((weights @ np.minimum(squares, far) + lost * far / 25) / expected)
        return float(np.mean(means) if means else far) / self.size**2

    def loss(self, misfit: Sighting, slopes: np.ndarray, stage: Stage) -> "FootageLoss":
        kinds, count = [], 0.0
        for terms in misfit.kinds:
            squares, weights = _squares(terms, misfit.poses)
            if weights.any():
                median = np.quantile(squares, 0.5, weights=weights, method="inverted_cdf")
                # The median of a χ² with one or two degrees of freedom.
                variance = median / (0.455 if isinstance(terms[0], Edges) else 1.386)
                rows = [_slopes(term, misfit.poses, slopes) for term in terms]
                kinds.append(_Kind(terms, rows, max(float(variance), _LEAST_NOISE**2)))
                count += weights.sum()
        scale = min(1, 4 * EARLY_CHI_SQUARE / max(count, 1)) if stage.early else 1
        return FootageLoss(kinds, self.labels, slopes.shape[:2], scale)


class _Kind(NamedTuple):
    terms: Sequence[Edges | Marks]
    rows: list[np.ndarray]  # for each term, (entries, points, 1 or 2)
    variance: float


class FootageLoss(NamedTuple):
    """Cauchy's loss of the same points of the cloth, in any motion nearby."""

    kinds: list[_Kind]
    labels: np.ndarray
    shape: tuple[int, ...]  # frames and entries
    scale: float

    def value(self, misfit: Sighting) -> float:
        total = 0.0
        for terms, _, variance in self.kinds:
            squares, weights = _squares(terms, misfit.poses)
            total += weights @ np.log1p(squares / (_REACH**2 * variance))
        return float(self.scale * _REACH**2 / 2 * total)

    def quadratic(self, misfit: Sighting) -> Quadratic:
        frames, size = self.shape
        gradients = np.zeros((frames, PATCHES, size))
        curvatures = np.zeros((frames, PATCHES, size, size))
        for terms, each, variance in self.kinds:
            for term, rows in zip(terms, each, strict=True):
                misses = term.misses(misfit.poses)
                spread = variance + np.sum(misses**2, axis=1) / _REACH**2
                weighted = rows * (self.scale * term.weights / spread)[:, None]
                for patch in range(PATCHES):
                    own = self.labels[term.spots.corners[:, 0]] == patch
                    one, other = (
                        x[:, own].reshape(size, misses[own].size) for x in (weighted, rows)
                    )
                    gradients[term.frame, patch] += one @ misses[own].ravel()
                    curvatures[term.frame, patch] += one @ other.T
        scores = gradients / np.sqrt(np.einsum("fpii->fpi", curvatures) + 1e-30)
        return Quadratic(gradients, curvatures, lasting(scores))


def _squares(terms: Sequence[Edges | Marks], poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The squared miss of every point, and its weight."""
    squares = [np.sum(term.misses(poses) ** 2, axis=1, dtype=float) for term in terms]
    return np.concatenate([[], *squares]), np.concatenate([[], *(x.weights for x in terms)])


def _slopes(term: Edges | Marks, poses: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Over a millimetre or so, which also evens out the steps of a mask's outline."""
    frames = {term.frame, getattr(term, "key", term.frame)}
    reach = np.max([abs(slopes[i]).max(axis=(1, 2)) for i in frames], axis=0)
    steps = (2e-3 / (reach.astype(float) + 1e-12))[:, None, None]
    ahead, behind = (
        term.misses({i: poses[i] + way * steps * slopes[i] for i in frames})  # type: ignore[arg-type]
        for way in (1, -1)
    )
    return (ahead - behind) / (2 * steps)
