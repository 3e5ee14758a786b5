"""Colliders at rest and without friction, as an energy of each vertex's gap to them.

Contact is a logarithmic barrier that turns into a stiff spring inside the collider. Its `width` is
the gap at which it carries a vertex's weight.
"""

from itertools import pairwise
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim.cloth._contact.colliders.base import FAR, Instant, Obstacle
from jaxsim.cloth._contact.rules import (
    WEIGHT,
    cushion_length,
    hard_gap,
    is_inside,
    log_cushion,
)

# A vertex in a mesh's hollow rests on up to this many faces at once.
_FACES = 3
#: In m: the height at which the barrier carries a vertex's weight, in the end.
FINEST_WIDTH = 1e-8
# In 1/s²: under its own weight a vertex would sink 10 nm into a wall with no barrier.
_HARDNESS = 1e9
# The barrier ends at this many times the height at which it carries a vertex's weight.
_REACH = 1000.0
# One step may multiply a wall's push by this much.
_GROWTH = 30.0

#: For each obstacle that is a mesh, the faces that each vertex was last nearest to, or −1.
NearestFaces = tuple[Array | None, ...]


class ContactBarrier(NamedTuple):
    """Each obstacle is one wall, and a mesh is one for each recent face."""

    obstacles: tuple[Obstacle, ...]
    softness: Array | None

    @property
    def number(self) -> int:
        return sum(map(_walls_in, self.obstacles))

    def inside(self, gaps: Array, free: Array) -> Array:
        """How many free vertices are within a solid itself."""
        limits = [body.solid.thickness for body in self.obstacles for _ in range(_walls_in(body))]
        inside = is_inside(gaps + jnp.asarray(limits, gaps.dtype)[:, None], self.softness)
        return jnp.sum(free & inside.any(axis=0), dtype=jnp.int32)

    def no_faces(self, size: int) -> NearestFaces:
        none = jnp.full((_FACES, size), -1, jnp.int32)
        return tuple(None if body.solid.faces is None else none for body in self.obstacles)

    def nearest(self, recent: NearestFaces, positions: Array) -> NearestFaces:
        """`recent` with the faces nearest to `positions` in front."""
        zero = jnp.zeros((), positions.dtype)
        instant = Instant(positions, 0 * positions, zero)

        def update(body: Obstacle, faces: Array) -> Array:
            face = body.solid.kind._find(body, instant, lambda _: zero + FAR)
            assert face is not None
            rows, passed = [face], jnp.zeros(face.shape, bool)
            for earlier, later in pairwise(faces):
                passed |= earlier == face
                rows.append(jnp.where(passed, later, earlier))
            return jnp.stack(rows).astype(faces.dtype)

        each = zip(self.obstacles, recent, strict=True)
        return tuple(None if faces is None else update(body, faces) for body, faces in each)

    def gaps(self, recent: NearestFaces, positions: Array) -> tuple[Array, Array]:
        """The `(walls, size)` gaps, and their `(walls, 3, size)` gradients."""
        found = [(positions[:0], positions[None][:0])]
        for body, faces in zip(self.obstacles, recent, strict=True):
            distances, normals = _distances(body, faces, positions)
            found.append((distances - body.solid.thickness, normals))
        gaps, normals = map(jnp.concatenate, zip(*found, strict=True))
        return gaps, normals

    def comparable(self, before: NearestFaces, after: NearestFaces, size: int) -> Array:
        """Which walls' energies to compare. One that has just been found was there all along."""
        rows = [jnp.ones((0, size), bool)]
        for old, new in zip(before, after, strict=True):
            rows.append(jnp.ones((1, size), bool))
            if old is not None and new is not None:
                rows += [(old == new[:1]).any(axis=0, keepdims=True)] * (_FACES - 1)
        return jnp.concatenate(rows)

    def energy(self, gaps: Array, width: Array | float) -> Array:
        """For each gap, per unit of mass."""
        reach = _REACH * width
        height = gaps - hard_gap(self.softness)
        height = jnp.where(height < reach, height, reach)
        push, last = _barrier(height, width), _barrier(reach, width)
        energy = (push**2 - last**2) / (2 * _HARDNESS) + WEIGHT * width * jnp.log(push / last)
        return energy + last * (height - reach) + self._cushion(gaps)

    def push(self, gaps: Array, width: Array | float) -> Array:
        """The acceleration at each gap."""
        return -jax.grad(lambda gaps: self.energy(gaps, width).sum())(gaps)

    def stiffness(self, gaps: Array, width: Array | float, expected: Array) -> Array:
        """How fast `push` falls with the gap. The push to expect in the end makes it truer."""
        height = gaps - hard_gap(self.softness)
        push = _barrier(height, width)
        trusted = jnp.clip(expected, push / 10, push * 1000)
        hard = trusted / (WEIGHT * width / push + trusted / _HARDNESS)
        slope = jax.grad(lambda gaps: self._cushion(gaps).sum())
        soft = jax.grad(lambda gaps: slope(gaps).sum())(gaps)
        return jnp.where(height < _REACH * width, hard, 0) + soft

    def least_gaps(self, gaps: Array, width: Array) -> Array:
        """How far one step may close each gap."""
        most = _GROWTH * _barrier(gaps - hard_gap(self.softness), width)
        return hard_gap(self.softness) + WEIGHT * width / most - most / _HARDNESS

    def _cushion(self, gaps: Array) -> Array:
        if self.softness is None or not self.obstacles:
            return jnp.zeros_like(gaps)
        length, depth = cushion_length(self.softness), hard_gap(self.softness) - gaps
        # Past the floor its push stops growing, so that it cannot overflow.
        push = jnp.exp(
            log_cushion(jnp.where(depth > 0, hard_gap(self.softness), gaps), self.softness)
        )
        cushion = push * (length + jnp.where(depth > 0, depth, 0))
        nearest = np.concatenate([np.arange(_walls_in(body)) == 0 for body in self.obstacles])
        return jnp.where(nearest[:, None] & (self.softness > 0), cushion, 0)


def _walls_in(body: Obstacle) -> int:
    return 1 if body.solid.faces is None else _FACES


def _barrier(height: Array | float, width: Array | float) -> Array:
    """The p for which `p · (height + p / hardness) = g · width`."""
    total = jnp.sqrt(height**2 + 4 * WEIGHT * width / _HARDNESS) + jnp.where(
        height > 0, height, -height
    )
    return jnp.where(height > 0, 2 * WEIGHT * width / total, _HARDNESS * total / 2)


def _distances(body: Obstacle, faces: Array | None, positions: Array) -> tuple[Array, Array]:
    zero, size = jnp.zeros((), positions.dtype), positions.shape[1]
    count = 1 if faces is None else len(faces)
    points = jnp.tile(positions, (1, count))
    rows = None if faces is None else faces.ravel()
    distance, normal, _ = body.touch(rows, Instant(points, jnp.zeros_like(points), zero))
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
