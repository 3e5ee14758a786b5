"""The explicit solver's elasticity: forces from all constraints at once, with no sweep.

A symplectic Euler step delivers the whole stiffness, but is stable only while

    (ω dt)² · (1 + 2 · damping / dt) < 4

for the fastest vibration ω. No ω exceeds that of the fastest constraint on its own, when each
vertex's mass is shared out among its constraints (Irons and Treharne, 1971). So a constraint
that would pass the bound is softened until it does not.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim._fusion import materialize
from jaxsim.cloth._constraints import Constraints, Terms, from_first_corner, harmless_edges
from jaxsim.cloth._permute import gather_sum
from jaxsim.cloth._system import System
from jaxsim.cloth._vectors import Vec, pack, reciprocal, stage, unpack

#: The most that the left side of the bound may be.
STABLE = 3.8
#: Forces are taken this share of a step ahead. That stills the vibrations which a step barely
#: resolves, at a tenth of the damping that an implicit step has.
AHEAD = 0.1


class Bank(NamedTuple):
    """One kind of constraint, with all its colours side by side in one row of slots."""

    kind: Constraints
    terms: Terms
    corners: Array  # (1, arity * slots): the vertex at each corner
    incident: Array  # (colours, size): the corners at each vertex
    damping: Array | None  # in s
    dt: Array
    scale: Array  # as in `System`
    borne: Array  # how many times its stable load each may have, with added inertia

    @staticmethod
    def of(kind: Constraints, damping: Array | None, system: System) -> "Bank":
        tables = kind.colouring
        (colours, width), arity = tables.active.shape, tables.arity
        valence = tables.sum_at_vertices(jnp.ones_like(kind.stiffness))
        shared = tables.corners(valence[None])[:, 0]
        geometry, *more = kind.constants
        geometry = jnp.concatenate([geometry[:, :arity] * shared, geometry[:, arity:]], axis=1)
        kind = replace(kind, constants=(geometry, *more))
        rows = [row.ravel() for stack in kind.constants for row in jnp.unstack(stack, axis=1)]

        corner, slot = divmod(tables.slots.astype(jnp.uint32), jnp.uint32(width))
        first = jnp.arange(colours, dtype=jnp.uint32)[:, None]
        return Bank(
            kind,
            materialize(Terms(kind.stiffness.ravel(), rows[:arity], rows[arity:])),
            tables.order.reshape(colours, arity, width).swapaxes(0, 1).reshape(1, -1),
            (corner * colours + first) * width + slot,
            damping if damping is None or not damping.ndim else damping.ravel(),
            system.dt,
            system.scale,
            jnp.ones_like(system.scale),
        )

    def edges(self, vectors: Array) -> Array:
        """`(3, size)` values at the vertices, as their differences along each edge."""
        corners = materialize(gather_sum(materialize(vectors), self.corners, self.incident))
        return from_first_corner(corners.reshape(3, self.kind.colouring.arity, -1))

    def anchored(self, anchor: Array) -> Array:
        """The `edges` of positions."""
        tables = self.kind.colouring
        harmless = harmless_edges(tables, anchor.dtype)
        return materialize(jnp.where(tables.active.reshape(1, -1), self.edges(anchor), harmless))

    def forces(self, edges: Array, velocities: Array, substeps: int) -> Array:
        """The force in N on each vertex, to be held for `substeps`."""
        rates = None if self.damping is None else self.edges(velocities)
        # Redoing this is quicker than storing all that its derivative needs.
        at_corners = jax.checkpoint(partial(Bank._at_corners, substeps=substeps), prevent_cse=False)
        return self.at_vertices(at_corners(self, edges, rates)) * (-1 / self.scale)

    def at_vertices(self, pulls: Array) -> Array:
        """The sum at each vertex of vectors at the corners."""
        pulls = materialize(pulls).reshape(3, -1)
        return materialize(gather_sum(pulls, self.incident, self.corners))

    @staticmethod
    def vectors(edges: Array) -> tuple[Vec, ...]:
        return unpack(edges.reshape(3, len(edges) // 3, -1))

    def load(self, positions: Array) -> Array:
        """Each constraint's `Response.load`."""
        return self.kind.respond(self.terms, self.vectors(self.anchored(positions))).load

    def strictness(self, substeps: int | Array) -> Array | float:
        """In steps of `substeps`, a load is stable while it is below 1 over this."""
        viscous = 0 if self.damping is None else self.damping / (substeps * self.dt)
        return (1 + 2 * AHEAD + 2 * viscous) * (substeps**2 / STABLE)

    def share(self, load: Array, substeps: int) -> Array:
        """How much of its stiffness each constraint can have, in steps of `substeps`."""
        excess = load * (self.strictness(substeps) / self.borne)
        return materialize(reciprocal(jnp.where(excess > 1, excess, 1)))

    def _at_corners(self, edges: Array, rates: Array | None, *, substeps: int) -> Array:
        stress, load, pull = self.kind.respond(self.terms, self.vectors(edges))
        if rates is not None:
            _, changes = jax.jvp(
                lambda edges: self.kind.respond(self.terms, self.vectors(edges)).stress,
                (edges,),
                (rates,),
            )
            stress = [x + self.damping * change for x, change in zip(stress, changes, strict=True)]
        share = self.share(load, substeps)
        others = pull(stage(*(part * share for part in stress)))
        return pack(sum(others[1:], others[0]) * -1.0, *others)


def banks(system: System, damping: Sequence[Array] | None) -> tuple[Bank, ...]:
    """A bank for the stretch, and one for any hinges. `damping` is from `damping_times`."""
    times = damping or (None,) * len(system.constraints)
    return tuple(Bank.of(*each, system) for each in zip(system.constraints, times, strict=True))
