"""Colliders at rest and without friction, as an energy of each vertex's gap to them.

Contact is a logarithmic barrier that turns into a stiff spring inside the collider. Its `hover` is
the gap at which it carries a vertex's weight.
"""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim.cloth._colliders import SdfCollider
from jaxsim.cloth._contact import INSIDE, SINK, WEIGHT
from jaxsim.cloth._obstacles import FAR, Obstacle, find_faces, touch

# A vertex in a mesh's hollow rests on up to this many faces at once.
_FACES = 3
#: In m: the height at which the barrier carries a vertex's weight, in the end.
FINEST_HOVER = 1e-8
# In 1/s²: under its own weight a vertex would sink 10 nm into a wall with no barrier.
_HARDNESS = 1e9
# The barrier ends at this many times the height at which it carries a vertex's weight.
_REACH = 1000.0
# One step may multiply a wall's push by this much.
_GROWTH = 30.0

#: For each obstacle that is a mesh, the faces that each vertex was last nearest to, or −1.
Recent = tuple[Array | None, ...]


class Walls(NamedTuple):
    """Each obstacle is one wall, and a mesh is one for each recent face."""

    obstacles: tuple[Obstacle, ...]
    softness: Array | None

    @property
    def number(self) -> int:
        return sum(map(_walls_in, self.obstacles))

    def inside(self, gaps: Array, free: Array) -> Array:
        """How many free vertices are within a solid itself."""
        limits = [body.solid.thickness for body in self.obstacles for _ in range(_walls_in(body))]
        depths = self.floor() - gaps - jnp.asarray(limits, gaps.dtype)[:, None]
        return jnp.sum(free & (depths > INSIDE).any(axis=0), dtype=jnp.int32)

    def no_faces(self, size: int) -> Recent:
        none = jnp.full((_FACES, size), -1, jnp.int32)
        return tuple(None if body.skin is None else none for body in self.obstacles)

    def nearest(self, recent: Recent, positions: Array) -> Recent:
        """`recent` with the faces nearest to `positions` in front."""
        zero = jnp.zeros((), positions.dtype)

        def update(body: Obstacle, faces: Array) -> Array:
            face = find_faces(body, None, positions, 0 * positions, zero, zero + FAR, zero + 1)
            assert face is not None
            rows, passed = [face], jnp.zeros(face.shape, bool)
            for earlier, later in pairwise(faces):
                passed |= earlier == face
                rows.append(jnp.where(passed, later, earlier))
            return jnp.stack(rows).astype(faces.dtype)

        each = zip(self.obstacles, recent, strict=True)
        return tuple(None if faces is None else update(body, faces) for body, faces in each)

    def gaps(self, recent: Recent, positions: Array) -> tuple[Array, Array]:
        """The `(walls, size)` gaps, and their `(walls, 3, size)` gradients."""
        found = [(positions[:0], positions[None][:0])]
        for body, faces in zip(self.obstacles, recent, strict=True):
            distances, normals = _distances(body, faces, positions)
            found.append((distances - body.solid.thickness, normals))
        gaps, normals = map(jnp.concatenate, zip(*found, strict=True))
        return gaps, normals

    def comparable(self, before: Recent, after: Recent, size: int) -> Array:
        """Which walls' energies to compare. One that has just been found was there all along."""
        rows = [jnp.ones((0, size), bool)]
        for old, new in zip(before, after, strict=True):
            rows.append(jnp.ones((1, size), bool))
            if old is not None and new is not None:
                rows += [(old == new[:1]).any(axis=0, keepdims=True)] * (_FACES - 1)
        return jnp.concatenate(rows)

    def floor(self) -> Array | float:
        """The gap at which hard contact starts."""
        return 0.0 if self.softness is None else -SINK * self.softness

    def energy(self, gaps: Array, hover: Array | float) -> Array:
        """For each gap, per unit of mass."""
        reach = _REACH * hover
        height = gaps - self.floor()
        height = jnp.where(height < reach, height, reach)
        push, last = _barrier(height, hover), _barrier(reach, hover)
        energy = (push**2 - last**2) / (2 * _HARDNESS) + WEIGHT * hover * jnp.log(push / last)
        return energy + last * (height - reach) + self._cushion(gaps)

    def push(self, gaps: Array, hover: Array | float) -> Array:
        """The acceleration at each gap."""
        return -jax.grad(lambda gaps: self.energy(gaps, hover).sum())(gaps)

    def stiffness(self, gaps: Array, hover: Array | float, expected: Array) -> Array:
        """How fast `push` falls with the gap. The push to expect in the end makes it truer."""
        height = gaps - self.floor()
        push = _barrier(height, hover)
        trusted = jnp.clip(expected, push / 10, push * 1000)
        hard = trusted / (WEIGHT * hover / push + trusted / _HARDNESS)
        slope = jax.grad(lambda gaps: self._cushion(gaps).sum())
        soft = jax.grad(lambda gaps: slope(gaps).sum())(gaps)
        return jnp.where(height < _REACH * hover, hard, 0) + soft

    def least_gaps(self, gaps: Array, hover: Array) -> Array:
        """How far one step may close each gap."""
        most = _GROWTH * _barrier(gaps - self.floor(), hover)
        return self.floor() + WEIGHT * hover / most - most / _HARDNESS

    def _cushion(self, gaps: Array) -> Array:
        if self.softness is None or not self.obstacles:
            return jnp.zeros_like(gaps)
        length, depth = jnp.where(self.softness > 0, self.softness, 1), self.floor() - gaps
        # Past the floor its push stops growing, so that it cannot overflow.
        cushion = jnp.exp(jnp.where(depth > 0, SINK, -gaps / length))
        cushion *= WEIGHT * (length + jnp.where(depth > 0, depth, 0))
        nearest = np.concatenate([np.arange(_walls_in(body)) == 0 for body in self.obstacles])
        return jnp.where(nearest[:, None] & (self.softness > 0), cushion, 0)


def _walls_in(body: Obstacle) -> int:
    return 1 if body.skin is None else _FACES


def _barrier(height: Array | float, hover: Array | float) -> Array:
    """The p for which `p · (height + p / hardness) = g · hover`."""
    total = jnp.sqrt(height**2 + 4 * WEIGHT * hover / _HARDNESS) + jnp.where(
        height > 0, height, -height
    )
    return jnp.where(height > 0, 2 * WEIGHT * hover / total, _HARDNESS * total / 2)


def _distances(body: Obstacle, faces: Array | None, positions: Array) -> tuple[Array, Array]:
    zero, size = jnp.zeros((), positions.dtype), positions.shape[1]
    if body.solid.kind is SdfCollider:
        distances, pull_back = jax.vjp(lambda x: _smooth_grid(body, x), positions)
        return distances[None], pull_back(jnp.ones_like(distances))[0][None]
    count = 1 if faces is None else len(faces)
    points = jnp.tile(positions, (1, count))
    rows = None if faces is None else faces.ravel()
    distance, normal, _ = touch(body, rows, points, jnp.zeros_like(points), zero, 0.0)
    distances = distance.reshape(count, size)
    normals = jnp.stack(
        [jnp.broadcast_to(x, distance.shape).reshape(count, size) for x in normal], 1
    )
    if faces is None:
        return distances, normals
    # Only the nearest face knows inside from outside.
    others = np.arange(count)[:, None] > 0
    signs = jnp.where(others & (distances < 0), -1, 1).astype(distances.dtype)
    return jnp.where(others & (distances[:1] < 0), FAR, distances * signs), normals * signs[:, None]


def _smooth_grid(body: Obstacle, positions: Array) -> Array:
    """A grid's quadratic B-spline. A vertex would catch in the creases of a trilinear blend."""
    form = body.solid.form
    assert body.basis is not None
    lower, upper = form["lower"][:, None], form["upper"][:, None]
    local = body.basis.T @ (positions - form["position"][:, None])
    within = jnp.clip(local, lower, upper)
    cells = np.array(form["values"].shape, positions.dtype)[:, None] - 1
    place = (within - lower) / (upper - lower) * cells
    centre = jnp.round(place)
    off = place - centre
    u, v, w = jnp.stack([(0.5 - off) ** 2 / 2, 0.75 - off**2, (0.5 + off) ** 2 / 2], axis=1)
    i, j, k = centre.astype(jnp.int32)[:, None] + np.arange(3, dtype=np.int32)[None, :, None]
    values = jnp.pad(form["values"], 1, "reflect", reflect_type="odd")
    samples = values[i[:, None, None], j[None, :, None], k[None, None]]
    beyond = jnp.sum((local - within) ** 2, axis=0)
    outside = jnp.where(beyond > 0, jnp.sqrt(jnp.where(beyond > 0, beyond, 1)), 0)
    return jnp.einsum("ijkn,in,jn,kn->n", samples, u, v, w) + outside
