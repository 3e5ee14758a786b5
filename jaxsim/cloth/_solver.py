"""XPBD substeps: predict, solve, update.

A substep moves a vertex by far less than float32 resolves in its position. So substeps run in
short blocks, within which a position is a fixed anchor plus a small offset, and a velocity is
its value at the block's start plus a small change. Blocks are also the unit of checkpointing.
"""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsim.cloth._constraints import edges_of
from jaxsim.cloth._contact import plane_push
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
    multipliers: Multipliers  # the elastic part of the latest substep's λ


class _Move(NamedTuple):
    """One substep's move, as offsets from the anchor."""

    anchor: Array
    anchor_edges: tuple[Array, ...]
    start: Array
    predicted: Array


def advance(
    system: System, forcing: Forcing, motion: Motion, *, substeps: int, iterations: int
) -> Motion:
    """Take `substeps` substeps.

    They may be preceded by dry runs, which find the stress and move nothing. Damping needs one,
    to compare the first substep's stress with, and more fill up the first block.
    """
    needed = substeps + (forcing.damping is not None)
    length = block_length(needed)
    blocks = -(-needed // length)
    dry = np.arange(blocks * length).reshape(blocks, length) < blocks * length - substeps

    @partial(jax.checkpoint, prevent_cse=False)
    def block(motion: Motion, dry: Array | None) -> tuple[Motion, None]:
        return _block(system, forcing, motion, dry, length=length, iterations=iterations), None

    return lax.scan(block, motion, dry if dry.any() else None, length=blocks)[0]


def block_length(substeps: int) -> int:
    """Substeps per block: enough to pay for a new anchor, and with few to spare."""
    return min(range(12, 0, -1), key=lambda length: -(-substeps // length) * (length + 0.3))


def _block(
    system: System,
    forcing: Forcing,
    motion: Motion,
    dry_runs: Array | None,
    *,
    length: int,
    iterations: int,
) -> Motion:
    anchor, dt, drag = motion.anchor, system.dt, forcing.world.drag
    edges = tuple(edges_of(kind.colouring, anchor) for kind in system.constraints)

    def substep(before: tuple, dry: Array | None) -> tuple[tuple, None]:
        def unless_dry(value: Array, otherwise: ArrayLike) -> Array:
            return value if dry is None else jnp.where(dry, otherwise, value)

        start, gained, multipliers = before
        velocities = unless_dry(motion.velocities + gained, 0)
        pull = (forcing.acceleration - drag * velocities) * (dt / (1 + drag * dt))
        pull = jnp.where(system.free[None], pull, 0)
        move = _Move(anchor, edges, start, start + dt * (velocities + pull))

        if forcing.damping is None:
            end, multipliers = _solve(system, forcing.world, move, iterations=iterations)
        else:
            ratio = unless_dry(forcing.damping / dt, 0)
            end, multipliers = _solve_damped(
                system, forcing.world, move, multipliers, ratio, iterations
            )

        # Differencing the start and the end instead would lose most of the velocity's digits.
        gained += unless_dry(pull + (end - move.predicted) * (1 / dt), 0)
        return (unless_dry(end, start), gained, multipliers), None

    first = (motion.offsets, jnp.zeros_like(motion.velocities), motion.multipliers)
    (offsets, gained, multipliers), _ = lax.scan(substep, first, dry_runs, length=length)
    moved = anchor + offsets
    rounding = lax.stop_gradient(offsets - (moved - anchor))
    return Motion(moved, rounding, motion.velocities + gained, multipliers)


def _solve(
    system: System,
    world: World,
    move: _Move,
    multipliers: Multipliers | None = None,
    *,
    iterations: int,
) -> tuple[Array, Multipliers]:
    def iterate(carry: tuple, _: None) -> tuple[tuple, None]:
        offsets, multipliers, pushes = carry[0], list(carry[1]), list(carry[2])
        for i, kind in enumerate(system.constraints):
            offsets, multipliers[i] = kind.sweep(move.anchor_edges[i], offsets, multipliers[i])
        # A contact's push is its λ: each iteration takes the last one back and finds it anew.
        for i, plane in enumerate(world.colliders):
            offsets -= pushes[i]
            pushes[i] = plane_push(plane, system, move.anchor, move.start, offsets)
            offsets += pushes[i]
        return (offsets, tuple(multipliers), tuple(pushes)), None

    pushes = tuple(jnp.zeros_like(move.predicted) for _ in world.colliders)
    first = (move.predicted, multipliers or system.no_multipliers(), pushes)
    return lax.scan(iterate, first, length=iterations)[0][:2]


def _solve_damped(
    system: System, world: World, move: _Move, previous: Multipliers, ratio: Array, iterations: int
) -> tuple[Array, Multipliers]:
    """`_solve` with a dashpot beside each constraint. `ratio` is the damping time over dt.

    The impulse is `λ = s + ratio · (s − previous)`, where s = −k C is its elastic part. That is an
    undamped constraint `1 + ratio` times as stiff, whose multiplier starts at `ratio · previous`.

    XPBD's usual damping takes the strain rate from the vertices' moves so far. Those are not zero
    in mid-sweep even at rest, so it multiplies the stiffness error by `1 + ratio`. This does not.
    """
    stiffer = tuple(replace(c, stiffness=c.stiffness * (1 + ratio)) for c in system.constraints)
    start = tuple(ratio * elastic for elastic in previous)
    end, totals = _solve(
        system._replace(constraints=stiffer), world, move, start, iterations=iterations
    )
    return end, tuple(total * (1 / (1 + ratio)) for total in totals)
