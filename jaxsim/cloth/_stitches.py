"""Threads that draw the two sides of an open seam together."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

# The share of its overstretch by which a thread moves a vertex in one substep.
_PULL = 0.15


class Stitches(NamedTuple):
    """Each ties two vertices to the point between them, or to a tack."""

    vertices: Array  # (2, stitches)
    lengths: Array  # of each half
    tacks: Array  # (3, stitches): fixed points that stand in for those middles,
    tacked: Array  # by this share
    most: Array  # the overstretch past which it pulls no harder, so that it tears nothing

    def halves(self, positions: Array) -> tuple[Array, Array]:
        """From each vertex to that point, as `(3, 2, stitches)`, and how far that is."""
        ends = positions[:, self.vertices]
        middles = ends.mean(axis=1)
        offsets = (middles + self.tacked[None] * (self.tacks - middles))[:, None] - ends
        return offsets, jnp.sqrt(jnp.sum(offsets**2, axis=0) + 1e-18)

    def pull(self, positions: Array, inverse_mass: Array, dt: Array) -> Array:
        """The acceleration of every vertex. Both ends feel the same force."""
        offsets, distances = self.halves(positions)
        lightness = inverse_mass[self.vertices]
        shares = _PULL * lightness / lightness.max(axis=0, keepdims=True)
        rates = shares * jnp.clip(distances - self.lengths, 0, self.most) / (distances * dt**2)
        return jnp.zeros_like(positions).at[:, self.vertices].add(offsets * rates[None])
