"""How far a recording's points are from a simulated cloth, and how that changes as it moves.

Distances run from the points to the surface and never back, so hidden cloth costs nothing.
"""

from typing import NamedTuple

import jax
import numpy as np

from jaxsim import cloth, geometry
from jaxsim.geometry._normals import face_normals

#: The standard deviation of a normal distribution, in medians of its absolute value.
_DEVIATIONS = 1.4826
#: In spreads: where a point's weight has fallen to a quarter. That keeps 94% of the efficiency.
_REACH = 4.0
# Noise throws points past the cloth's border but none back. Without this much slack, in spreads,
# they would pull the border out, and the cloth would seem to stretch.
_SLACK = 2.5
_CORNER_BITS = np.array([1, 2, 4])


class Gaps(NamedTuple):
    """From the cloth to each point, along the normal of the nearest face and then across it."""

    frame: np.ndarray  # (points,)
    face: np.ndarray
    weights: np.ndarray  # (points, 3), barycentric
    lengths: np.ndarray  # (points, 2)
    directions: np.ndarray  # (points, 2, 3)
    on_border: np.ndarray

    def spread(self) -> float:
        """The standard deviation of the distances, as far as outliers let it be known."""
        return _DEVIATIONS * float(np.median(np.hypot(*self.lengths.T)))

    def noise(self) -> float:
        """The part of the spread that points on one face do not share, and no fabric explains."""
        order = np.lexsort((self.face, self.frame))
        paired = (np.diff(self.face[order]) == 0) & (np.diff(self.frame[order]) == 0)
        differences = np.diff(self.lengths[order, 0])[paired]
        if not differences.size:
            return self.spread()
        return _DEVIATIONS * float(np.median(abs(differences))) / 2**0.5


class Surface:
    """A cloth's triangles, and the points that they should pass through."""

    def __init__(self, model: cloth.Model, points: np.ndarray) -> None:
        rest, self.faces = np.asarray(model.rest_positions), np.asarray(model.faces)
        self.size = float(np.ptp(rest[np.unique(self.faces)], axis=0).max())
        self.centres = rest[self.faces].mean(axis=1)
        self._points = points.astype(rest.dtype)
        sides = np.sort(np.stack([self.faces, np.roll(self.faces, 1, axis=1)], axis=-1))
        edges, counts = np.unique(sides.reshape(-1, 2), axis=0, return_counts=True)
        self._inner = ~np.isin(self.faces, edges[counts == 1])
        self._first_face = _first_faces(self.faces)

    def gaps(self, positions: np.ndarray) -> Gaps:
        """For the first `len(positions)` frames."""
        points = self._points[: len(positions)]
        each = [
            geometry.closest_point(geometry.Mesh(vertices, self.faces), cloud)  # type: ignore[arg-type]
            for vertices, cloud in zip(positions, points, strict=True)
        ]
        kept = np.isfinite(points[..., 0])
        found = jax.tree.map(lambda *frames: np.stack(frames)[kept], *jax.device_get(each))
        frame = np.nonzero(kept)[0]
        face, weights = self._untied(found.face, found.weights)
        normal = face_normals(np.asarray(positions, np.float64)[frame[:, None], self.faces[face]])
        offsets = (points[kept] - found.point).astype(np.float64)
        height = np.vecdot(offsets, normal)
        across = offsets - height[:, None] * normal
        width = np.linalg.norm(across, axis=1)
        # Over a face, what is left is rounding, and has no direction.
        beside = width > 1e-5 * self.size
        across *= (beside / np.where(beside, width, 1))[:, None]
        return Gaps(
            frame,
            face,
            weights,
            np.stack([height, width * beside], axis=1),
            np.stack([normal, across], axis=1),
            on_border=beside & (np.vecdot(weights, self._inner[face]) < 1e-4),
        )

    def _untied(self, face: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same places, each on the first of the faces that share its edge or vertex.

        Otherwise rounding picks the face, and with it the plane in which the border has slack.
        The loss would jump by more than a step gains, and the search would stop early.
        """
        first = self._first_face[face, (weights != 0) @ _CORNER_BITS]
        same = self.faces[first, :, None] == self.faces[face, None, :]
        return first, np.vecdot(same, weights[:, None])

    def slopes(self, gaps: Gaps, move: np.ndarray) -> np.ndarray:
        """The derivative of `gaps.lengths` along a `(frames, n, 3)` move of the vertices."""
        corners = move[gaps.frame[:, None], self.faces[gaps.face]]
        return -np.einsum(
            "pcx,px->pc", gaps.directions, np.einsum("pk,pkx->px", gaps.weights, corners)
        )


def _first_faces(faces: np.ndarray) -> np.ndarray:
    """For each face and each of the 8 sets of its corners, the first face that has them all."""
    sets = np.where(np.arange(8)[:, None] & _CORNER_BITS, faces[:, None], -1).reshape(-1, 3)
    _, first, which = np.unique(np.sort(sets), axis=0, return_index=True, return_inverse=True)
    return first[which].reshape(-1, 8) // 8


class Loss(NamedTuple):
    """Geman and McClure's loss, whose pull fades with distance, scaled to be half of a χ².

    Attributes:
        spread: The distance that is typical of a point on the cloth.
        variance: What the loss is divided by, for its curvature to be the inverse covariance.
        bend: Its mean second derivative, over the mean weight.
    """

    spread: float
    variance: float
    bend: float

    @staticmethod
    def suited_to(gaps: Gaps, *, least_spread: float) -> "Loss":
        """Huber's sandwich formula, E[ψ²] / E[ψ′], gives the variance."""
        spread = max(gaps.spread(), least_spread)
        misses, weights = Loss(spread, 1.0, 1.0).weighted(gaps)
        height = misses[:, 0]
        second = weights * (1 - 4 * np.sqrt(weights) * (height / (_REACH * spread)) ** 2)
        variance = np.mean((weights * height) ** 2) / second.mean()
        return Loss(spread, max(variance, (0.1 * least_spread) ** 2), second.sum() / weights.sum())

    def weighted(self, gaps: Gaps) -> tuple[np.ndarray, np.ndarray]:
        """The `(points, 2)` lengths that count, and each point's weight."""
        misses = gaps.lengths.copy()
        misses[:, 1] = np.maximum(misses[:, 1] - _SLACK * self.spread * gaps.on_border, 0)
        return misses, (1 + np.vecdot(misses, misses) / (_REACH * self.spread) ** 2) ** -2

    def value(self, gaps: Gaps) -> float:
        misses, weights = self.weighted(gaps)
        return float(np.vecdot(misses, misses) @ np.sqrt(weights)) / (2 * self.variance)

    def inliers(self, gaps: Gaps) -> float:
        return float(np.mean(self.weighted(gaps)[1] > 0.25))

    def quadratic(self, gaps: Gaps, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each point's gradient and Gauss-Newton matrix, from `(points, 2, unknowns)` slopes."""
        misses, weights = self.weighted(gaps)
        rows = slopes * np.stack([np.ones(len(misses)), misses[:, 1] > 0], axis=1)[..., None]
        scaled = rows * (weights / self.variance)[:, None, None]
        return np.einsum("pci,pc->pi", scaled, misses), self.bend * scaled.mT @ rows
