"""XPBD substeps: predict, solve, update.

A substep moves a vertex by far less than float32 resolves in its position. So substeps run in
short blocks, within which a position is a fixed anchor plus a small offset, and a velocity is
its value at the block's start plus a small change. Blocks are also the unit of checkpointing.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim.cloth._constraints import edges_of, from_first_corner
from jaxsim.cloth._contact import plane_response
from jaxsim.cloth._system import System
from jaxsim.cloth._world import World

#: λ for each kind of constraint.
Multipliers = tuple[Array, ...]


class Forcing(NamedTuple):
    """What acts on the cloth, besides its elasticity, during one frame."""

    world: World
    acceleration: Array  # from gravity and forces
    damping: Array | None  # None when it is known to be zero


class Motion(NamedTuple):
    """The cloth between blocks. Its positions are `anchor + offsets`."""

    anchor: Array
    offsets: Array
    velocities: Array
    multipliers: Multipliers  # of the latest substep


def advance(
    system: System, forcing: Forcing, motion: Motion, *, substeps: int, iterations: int
) -> Motion:
    """Take `substeps` substeps."""
    length = block_length(substeps)
    spare = -substeps % length

    @partial(jax.checkpoint, prevent_cse=False)
    def block(motion: Motion, skip: Array | None) -> tuple[Motion, None]:
        return _block(system, forcing, motion, skip, length=length, iterations=iterations), None

    # Substeps that only fill up a block come first, so that the last one always counts.
    skips = (np.arange(substeps + spare) < spare).reshape(-1, length) if spare else None
    return lax.scan(block, motion, skips, length=(substeps + spare) // length)[0]


def block_length(substeps: int) -> int:
    """Substeps per block: enough to pay for a new anchor, and with few to spare."""
    return min(range(12, 0, -1), key=lambda length: -(-substeps // length) * (length + 1))


def _block(
    system: System,
    forcing: Forcing,
    motion: Motion,
    skips: Array | None,
    *,
    length: int,
    iterations: int,
) -> Motion:
    anchor, dt, drag = motion.anchor, system.dt, forcing.world.drag
    edges = tuple(edges_of(kind.colouring, anchor) for kind in system.constraints)

    @partial(jax.checkpoint, prevent_cse=False)
    def substep(before: tuple, skip: Array | None) -> tuple[tuple, None]:
        start, gained, _ = before
        if forcing.damping is not None:
            gained += _damp(system, edges, start, motion.velocities + gained, forcing.damping)
        pull = (forcing.acceleration - drag * (motion.velocities + gained)) * (dt / (1 + drag * dt))
        gained += jnp.where(system.free[None], pull, 0)
        predicted = start + dt * (motion.velocities + gained)
        end, multipliers = _solve(system, forcing.world, anchor, edges, start, predicted, iterations)
        # Differencing the start and the end instead would lose most of the velocity's digits.
        gained += (end - predicted) * (1 / dt)
        if skip is not None:
            end, gained = jnp.where(skip, start, end), jnp.where(skip, before[1], gained)
        return (end, gained, multipliers), None

    first = (motion.offsets, jnp.zeros_like(motion.velocities), motion.multipliers)
    (offsets, gained, multipliers), _ = lax.scan(substep, first, skips, length=length)
    moved = anchor + offsets
    rounding = lax.stop_gradient(offsets - (moved - anchor))
    return Motion(moved, rounding, motion.velocities + gained, multipliers)


def _solve(
    system: System,
    world: World,
    anchor: Array,
    edges: tuple[Array, ...],
    start: Array,
    predicted: Array,
    iterations: int,
) -> tuple[Array, Multipliers]:
    def iterate(carry: tuple, _: None) -> tuple[tuple, None]:
        offsets, multipliers, pushes = carry[0], list(carry[1]), list(carry[2])
        for i, kind in enumerate(system.constraints):
            offsets, multipliers[i] = kind.solve(edges[i], offsets, multipliers[i])
        # A contact's push is its λ: each iteration takes the last one back and finds it anew.
        for i, plane in enumerate(world.colliders):
            offsets -= pushes[i]
            push = plane_response(plane, anchor, start, offsets, system.dt)
            pushes[i] = jnp.where(system.free[None], push, 0)
            offsets += pushes[i]
        return (offsets, tuple(multipliers), tuple(pushes)), None

    first = (
        predicted,
        tuple(kind.no_multipliers() for kind in system.constraints),
        tuple(jnp.zeros_like(predicted) for _ in world.colliders),
    )
    (offsets, multipliers, _), _ = lax.scan(iterate, first, length=iterations)
    return offsets, lax.stop_gradient(multipliers)


@partial(jax.checkpoint, prevent_cse=False)
def _damp(
    system: System, anchor_edges: tuple[Array, ...], offsets: Array, velocities: Array, time: Array
) -> Array:
    """The change in velocity from dashpots.

    They get a sweep of their own. Inside the elastic constraints they would multiply the
    solver's stiffness error by `1 + time / dt`, and damped cloth would sag.
    """

    def change() -> Array:
        damped = velocities
        for kind, edges in zip(system.constraints, anchor_edges, strict=True):
            current = edges + from_first_corner(kind.colouring.corners(offsets))
            damped = kind.damp(current, damped, time / system.dt)
        return damped - velocities

    return lax.cond(_matters(time), change, lambda: jnp.zeros_like(velocities))


@jax.custom_jvp
def _matters(coefficient: Array) -> Array:
    """Whether a term must be computed: its coefficient is not zero, or is being differentiated."""
    return coefficient != 0


@_matters.defjvp
def _matters_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, np.ndarray]:
    return jnp.asarray(True), np.zeros((), jax.dtypes.float0)
