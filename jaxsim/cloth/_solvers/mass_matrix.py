"""The mass matrix of selective mass scaling, and solves with it."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3
from jaxsim.cloth._elasticity.flat import FlatElement
from jaxsim.cloth._elasticity.membrane import inverse_shape
from jaxsim.cloth._elasticity.system import System
from jaxsim.cloth._kernels import pack
from jaxsim.cloth._model import Model
from jaxsim.cloth._solvers import cyclic_reduction


class MassMatrix(NamedTuple):
    """The mass matrix, per unit of density."""

    stretch: FlatElement
    metric: Array  # (3, slots): the entries 11, 12 and 22 of each triangle's form on its two edges
    lumped: Array
    free: Array
    places: Array  # of each vertex in the band's order
    order: Array  # the inverse of `places`, as (blocks, width)
    levels: tuple[cyclic_reduction.Level, ...]

    @staticmethod
    def of(model: Model, system: System, stretch: FlatElement, betas: Array) -> "MassMatrix":
        one, other = shape_gradients(stretch)
        metric = materialize(
            jnp.stack([one.dot(one), one.dot(other), other.dot(other)]) * betas[None]
        )
        band, size = model._tables.band, len(system.free)
        places = jnp.concatenate([band.places, jnp.arange(len(band.places), size, dtype=jnp.int32)])
        blocks = -(-len(band.places) // band.reach)
        order = jnp.full(blocks * band.reach, size, jnp.int32)
        order = order.at[places].set(
            jnp.arange(size, dtype=jnp.int32), mode="drop", unique_indices=True
        )
        lumped = jnp.where(system.free, system.lumped, 1)
        inertia = MassMatrix(
            stretch, metric, lumped, system.free, places, order.reshape(blocks, -1), ()
        )
        return inertia._replace(
            levels=cyclic_reduction.reduce(*lax.stop_gradient(inertia)._blocks())
        )

    def added(self, velocities: Array) -> Array:
        """The momentum that the triangles add at each vertex."""
        (a, b, c), (one, other) = self.metric, self.stretch.vectors(self.stretch.edges(velocities))
        one, other = one * a + other * b, one * b + other * c
        return self.stretch.at_vertices(pack((one + other) * -1.0, one, other))

    def solve(self, change: Array, impulse: Array) -> Array:
        """The change of velocity for a push that would give `change` to the vertices' own mass."""
        free, lumped = self.free[None], self.lumped[None]

        def momentum(velocities: Array) -> Array:
            return lumped * velocities + jnp.where(free, self.added(free * velocities), 0)

        push = jnp.where(free, lumped * change + impulse, 0)
        return lax.custom_linear_solve(momentum, push, lambda _, x: self._solve(x), symmetric=True)

    def _solve(self, momenta: Array) -> Array:
        given = materialize(momenta).at[:, self.order].get(mode="fill", fill_value=0)
        found = materialize(cyclic_reduction.solve(self.levels, materialize(given.swapaxes(0, 1))))
        rows = found.swapaxes(0, 1).reshape(3, -1)
        return materialize(rows.at[:, self.places].get(mode="fill", fill_value=0))

    def _blocks(self) -> tuple[Array, Array]:
        """The matrix's diagonal blocks, and those below them. A held vertex is coupled to none."""
        (blocks, width), (a, b, c) = self.order.shape, self.metric
        corners = self.stretch.corners.reshape(3, -1)
        ends = jnp.stack([corners.ravel(), jnp.roll(corners, -1, axis=0).ravel()])
        springs = jnp.concatenate([a + b, -b, b + c])
        own = self.lumped.at[ends].add(jnp.where(self.free[ends], springs[None], 0))
        # Rounding must not leave the matrix with less than no mass.
        own *= 1 + jnp.finfo(own.dtype).eps
        own = own.at[self.order].get(mode="fill", fill_value=1)

        row, column = self.places[ends].max(axis=0), self.places[ends].min(axis=0)
        first = column // width * width
        kept = self.free[ends].all(axis=0) & (row - first < 2 * width)
        index = jnp.where(kept, (first + row) * width + column - first, 2 * blocks * width**2)
        lower = jnp.zeros(2 * blocks * width**2, own.dtype).at[index].add(-springs, mode="drop")
        inside, below = jnp.unstack(lower.reshape(blocks, 2, width, width), axis=1)
        return inside + inside.mT + own[:, None] * jnp.eye(width, dtype=own.dtype)[None], below


def shape_gradients(stretch: FlatElement) -> tuple[Vec3, Vec3]:
    """∇v in the rest plane, for a unit difference of v along each of a triangle's two edges."""
    zero = jnp.zeros_like(stretch.terms.stiffness)
    u, v = inverse_shape(stretch.terms).times(
        Vec3(zero + 1, zero, zero), Vec3(zero, zero + 1, zero)
    )
    return Vec3(u.x, v.x, zero), Vec3(u.y, v.y, zero)
