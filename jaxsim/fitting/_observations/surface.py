"""How far a recording's points are from a simulated cloth, and how that changes as it moves.

Distances run from the points to the surface and never back, so hidden cloth costs nothing.
"""

from typing import NamedTuple

import jax
import numpy as np
from jax import Array, lax

from jaxsim import cloth, geometry

#: The standard deviation of a normal distribution, in medians of its absolute value.
DEVIATIONS = 1.4826
_BATCH = 8  # frames in each compiled search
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
        return DEVIATIONS * float(np.median(np.hypot(*self.lengths.T)))

    def noise(self) -> float:
        """The part of the spread that points on one face do not share, and no fabric explains."""
        order = np.lexsort((self.face, self.frame))
        paired = (np.diff(self.face[order]) == 0) & (np.diff(self.frame[order]) == 0)
        differences = np.diff(self.lengths[order, 0])[paired]
        if not differences.size:
            return self.spread()
        return DEVIATIONS * float(np.median(abs(differences))) / 2**0.5


class Surface:
    """A cloth's triangles."""

    def __init__(self, model: cloth.Model) -> None:
        rest, self.faces = np.asarray(model.rest_positions), np.asarray(model.faces)
        self.size = float(np.ptp(rest[np.unique(self.faces)], axis=0).max())
        self.centres = rest[self.faces].mean(axis=1)
        sides = np.sort(np.stack([self.faces, np.roll(self.faces, 1, axis=1)], axis=-1))
        edges, counts = np.unique(sides.reshape(-1, 2), axis=0, return_counts=True)
        self._inner = ~np.isin(self.faces, edges[counts == 1])
        self._first_face = _first_faces(self.faces)

    def gaps(self, positions: np.ndarray, points: np.ndarray) -> Gaps:
        """From `(frames, n, 3)` positions to `(frames, most, 3)` points, which NaN pads."""
        kept = np.isfinite(points[..., 0])
        found = jax.tree.map(lambda x: x[kept], closest_points(self.faces, positions, points))
        frame = np.nonzero(kept)[0]
        face, weights = self._untied(found.face, found.weights)
        a, b, c = np.asarray(positions, np.float64)[frame, self.faces[face].T]
        normal = np.cross(b - a, c - a)
        normal /= np.maximum(np.linalg.norm(normal, axis=1, keepdims=True), 1e-30)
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


def closest_points(
    faces: np.ndarray, positions: np.ndarray, points: np.ndarray
) -> geometry.ClosestPoint:
    """`geometry.closest_point` for each frame, as NumPy arrays."""
    rows = np.arange(-(-len(points) // _BATCH) * _BATCH).reshape(-1, _BATCH) % len(points)
    each = [_in_batch(faces, positions[i], points[i].astype(positions.dtype)) for i in rows]
    return jax.tree.map(lambda *parts: np.concatenate(parts)[: len(points)], *jax.device_get(each))


@jax.jit
def _in_batch(faces: Array, positions: Array, points: Array) -> geometry.ClosestPoint:
    def search(frame: tuple[Array, Array]) -> geometry.ClosestPoint:
        return geometry.closest_point(geometry.Mesh(frame[0], faces), frame[1])

    return lax.map(search, (positions, points))


def _first_faces(faces: np.ndarray) -> np.ndarray:
    """For each face and each of the 8 sets of its corners, the first face that has them all."""
    sets = np.where(np.arange(8)[:, None] & _CORNER_BITS, faces[:, None], -1).reshape(-1, 3)
    _, first, which = np.unique(np.sort(sets), axis=0, return_index=True, return_inverse=True)
    return first[which].reshape(-1, 8) // 8
