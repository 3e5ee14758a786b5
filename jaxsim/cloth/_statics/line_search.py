"""How far to go along a Newton step, and how to bend it so that the cloth does not stretch."""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim.cloth._contact.barrier import NearestFaces
from jaxsim.cloth._statics.energy import (
    Expansion,
    Shape,
    Statics,
    contact_mass,
    energy_change,
    measure,
    second_order_residual,
    solve,
)

_CORRECTIONS = 4
_SHORTEST, _LONGEST = 1e-6, 64.0


class Line(NamedTuple):
    """A step, and all that it was found from."""

    statics: Statics
    start: Shape
    local: Expansion
    factor: Array
    direction: Array
    barrier_width: Array


class Found(NamedTuple):
    positions: Array
    recent: NearestFaces
    length: Array  # in Newton steps, or 0 if none lowered the energy
    change: Array  # in the energy
    trusted: Array  # whether that was at least half of what was expected


def search(line: Line, wanted: Array) -> Found:
    """Shorten the step until the energy falls, or lengthen it while it falls more than expected."""
    statics, start = line.statics, line.start
    slope = -jnp.sum(line.local.forces * line.direction)
    pushed = abs(statics.loads).sum() + jnp.sum(contact_mass(statics) * line.local.pushes)
    stored = sum(abs(stress).sum() for stress in start.stresses)
    unresolved = -slope <= 1e-14 * (stored + pushed * abs(start.positions).max())

    def attempt(carry: tuple[Array, Found]) -> tuple[Array, Found]:
        length, best = carry
        expected = slope * length * (1 - jnp.minimum(length, 1) / 2)
        shape, change = _bend(line, length, expected)
        enough = (change < 0.1 * expected) | (unresolved & jnp.isfinite(change))
        better = jnp.where(length > 1, change < best.change, enough)
        trusted = best.trusted | (change < expected / 2) | unresolved
        found = Found(shape.positions, shape.recent, length, change, trusted)
        promising = (length > 1) | ((length == 1) & (change < 1.3 * expected) & ~unresolved)
        longer = jnp.where(promising & (length < _LONGEST), 2 * length, 0)
        following = jnp.where(better, longer, jnp.where(length > 1, 0, length / 3))
        return following, jax.tree.map(partial(jnp.where, better), found, best)

    zero = jnp.zeros_like(slope)
    first = wanted.astype(slope.dtype), Found(start.positions, start.recent, zero, zero, zero > 0)
    return lax.while_loop(lambda carry: carry[0] > _SHORTEST, attempt, first)[1]


def _bend(line: Line, length: Array, expected: Array) -> tuple[Shape, Array]:
    """The step, corrected for the stress that turning adds and a straight line leaves out."""
    statics, start, barrier = line.statics, line.start, line.statics.barrier
    least, straight = barrier.least_gaps(start.gaps, line.barrier_width), length * line.direction

    def correct(carry: tuple) -> tuple:
        count, _, moves, best, lowest = carry
        positions = start.positions + moves
        # No step may pass the plane that touches a wall, so none can jump through one.
        for gap, normal, limit in zip(best.gaps, best.normals, least, strict=True):
            depth = limit - gap - jnp.sum(normal * (positions - best.positions), axis=0)
            positions += normal * jnp.where(statics.free & (depth > 0), depth, 0)[None]
        shape = measure(statics, positions, barrier.nearest(start.recent, positions))
        change = energy_change(statics, start, shape, line.barrier_width)

        gaining = (lowest - change > -0.05 * expected) & (change > 0.9 * expected)
        again = gaining & (count < _CORRECTIONS) & (change < lowest)
        moves = lax.cond(
            again,
            lambda: (
                straight
                + solve(
                    statics, line.factor, second_order_residual(statics, line.local, start, shape)
                )
            ),
            lambda: moves,
        )
        kept = jax.tree.map(partial(jnp.where, change < lowest), (shape, change), (best, lowest))
        return count + 1, again, moves, *kept

    first = jnp.int32(0), jnp.asarray(True), straight, start, jnp.full_like(length, jnp.inf)
    return lax.while_loop(lambda carry: carry[1], correct, first)[3:]
