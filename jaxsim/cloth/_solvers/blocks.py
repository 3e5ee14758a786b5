"""The loops over a frame's substeps, and the stages that all solvers share.

A substep moves a vertex by far less than float32 resolves in its position. So substeps run in
short blocks, within which a position is a fixed anchor plus a small offset, and a velocity is
its value at the block's start plus a small change. Blocks are also the unit of checkpointing.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsim.cloth._contact.colliders.base import Instant
from jaxsim.cloth._contact.contacts import Candidates, Exchange, Solid
from jaxsim.cloth._solvers.base import Frame, Motion
from jaxsim.cloth._wind import wind_forces

LONGEST_BLOCK = 12

#: What a solver carries from one substep to the next.
_Memory = TypeVar("_Memory")


class Tick(NamedTuple):
    """A substep's place in its frame."""

    dry: Array | None  # whether it only finds the stress, and moves nothing. None if none does
    progress: Array | None  # None if nothing depends on it
    first: Array


class Move(NamedTuple):
    """One substep's move. Positions are offsets from the anchor."""

    forces: Array  # in N, on each vertex
    change: Array  # of the velocity, by the forces and the loads
    predicted: Array
    end: Array
    candidates: Candidates
    exchange: Exchange


class Substep(NamedTuple):
    """The cloth as a substep starts, and the stages that take it on."""

    frame: Frame
    tick: Tick
    instant: Instant
    velocities: Array
    candidates: Candidates
    exchange: Exchange
    solids: tuple[Solid, ...]
    coasting: Array | float  # in a dry run, the stride that only its contacts take

    @property
    def moves(self) -> Array:
        return jnp.asarray(True) if self.tick.dry is None else ~self.tick.dry

    def unless_dry(self, value: Array, otherwise: ArrayLike = 0) -> Array:
        return value if self.tick.dry is None else jnp.where(self.tick.dry, otherwise, value)

    def wind_forces(self) -> Array | None:
        if (air := self.frame.loads.air) is None:
            return None
        return wind_forces(air, self.instant, self.velocities, self.frame.system.dt)

    def accelerate(self, forces: Array | None) -> Array:
        """The change of velocity under these forces and the loads. Drag is implicit."""
        system, (acceleration, drag, *_) = self.frame.system, self.frame.loads
        if forces is not None:
            acceleration += forces * system.inverse_mass[None]
        if (stitches := self.frame.loads.stitches) is not None:
            positions = self.instant.anchor + self.instant.start
            acceleration += stitches.pull(positions, system.inverse_mass, system.dt)
        change = (acceleration - drag * self.velocities) * (system.dt / (1 + drag * system.dt))
        return jnp.where(system.free[None], change, 0)

    def predict(self, forces: Array | None, change: Array) -> Move:
        """Where the cloth would go, and what it may run into on the way."""
        stride = self.frame.system.dt * (self.velocities + change)
        contacts = self.frame.contacts
        found = contacts.detect(
            self.solids, self.candidates, self.instant, stride + self.coasting, self.moves
        )
        end = self.instant.start + stride
        forces = jnp.zeros_like(end) if forces is None else forces
        return Move(forces, change, end, end, found, self.exchange)

    def project(
        self,
        move: Move,
        iterations: int,
        sweep: Callable[[Array, Any], tuple[Array, Any]] = lambda *unchanged: unchanged,
        multipliers: Any = (),
    ) -> tuple[Move, Any]:
        """Gauss-Seidel: each iteration is `sweep(offsets, multipliers)`, and then the contacts."""
        system, _, contacts, _, substeps = self.frame
        scene = system, self.solids, move.candidates, self.exchange, self.instant, 1 / substeps

        def iterate(carry: tuple, first: Array) -> tuple[tuple, None]:
            (end, multipliers), pushes = sweep(*carry[:2]), carry[2]
            if self.exchange.last:
                end += jnp.where(first, sum(push.move for push in pushes.each), 0)
            end, pushes = contacts.project(*scene, end + self.coasting, pushes)
            return (end - self.coasting, multipliers, pushes), None

        first = move.predicted, multipliers, contacts.warm(self.exchange, move.predicted)
        end, multipliers, pushes = lax.scan(iterate, first, np.arange(iterations) == 0)[0]
        end, found, exchange = contacts.finish(*scene, self.moves, end, pushes)
        return move._replace(end=end, candidates=found, exchange=exchange), multipliers


class Block(NamedTuple):
    """The cloth as a block starts."""

    frame: Frame
    motion: Motion
    ticks: Tick
    begun: Array  # its progress through the frame
    candidates: Candidates

    @property
    def length(self) -> int:
        return len(self.ticks.first)

    def run(
        self, substep: Callable[[Substep, _Memory], tuple[Move, _Memory]], memory: _Memory
    ) -> tuple[Motion, _Memory]:
        """Take each substep, and update the velocities from its move. The anchor stays."""
        frame, motion = self.frame, self.motion

        def update(before: tuple, tick: Tick) -> tuple[tuple, None]:
            start, gained, candidates, exchange, forces, memory = before
            progress = self.begun if tick.progress is None else tick.progress
            instant = Instant(motion.anchor, start, progress)
            solids = frame.contacts.solids(exchange, instant, frame.system.dt)
            velocities = motion.velocities + gained
            coasting: Array | float = 0.0
            if tick.dry is not None:
                coasting = jnp.where(tick.dry, velocities * frame.system.dt, 0)
                velocities = jnp.where(tick.dry, 0, velocities)
            now = Substep(frame, tick, instant, velocities, candidates, exchange, solids, coasting)
            move, memory = substep(now, memory)
            if forces is not None:
                forces += now.unless_dry(move.forces)
            # Differencing the start and the end instead would lose most of the velocity's digits.
            corrected = (move.end - move.predicted) * (1 / frame.system.dt)
            gained += now.unless_dry(move.change + corrected)
            kept = start, exchange._replace(last=move.exchange.last)
            end, exchange = jax.tree.map(now.unless_dry, (move.end, move.exchange), kept)
            return (end, gained, move.candidates, exchange, forces, memory), None

        still = jnp.zeros_like(motion.velocities)
        first = motion.offsets, still, self.candidates, motion.exchange, motion.forces, memory
        offsets, gained, found, exchange, forces, memory = lax.scan(update, first, self.ticks)[0]
        velocities = motion.velocities + gained
        return Motion(motion.anchor, offsets, velocities, found.pairs, exchange, forces), memory


def in_blocks(
    frame: Frame,
    motion: Motion,
    block: Callable[[Block, _Memory], tuple[Motion, _Memory]],
    memory: _Memory,
    *,
    dry_runs: int = 0,
) -> tuple[Motion, _Memory, Array]:
    """Take a frame by calling `block`. Also count the vertices that start inside an obstacle.

    At least `dry_runs` go before the first substep, and more fill up the first block.
    """
    system, loads, contacts, smoothing, substeps = frame
    dry_runs = max(dry_runs, contacts.dry_runs)
    length = block_length(substeps + dry_runs)
    blocks = -(-(substeps + dry_runs) // length)
    index = np.arange(substeps - blocks * length, substeps).reshape(blocks, length)
    timed = loads.air is not None or any(x.change is not None for x in contacts.obstacles)
    ticks = Tick(
        jnp.asarray(index < 0) if index[0, 0] else None,
        jnp.asarray(np.maximum(index, 0) / substeps, system.dt.dtype) if timed else None,
        jnp.asarray(index == 0),
    )

    @partial(jax.checkpoint, prevent_cse=False)
    def each(before: tuple[Motion, Any], ticks: Tick) -> tuple[tuple[Motion, Any], Array | None]:
        motion, memory = before
        begun = jnp.zeros_like(system.dt) if ticks.progress is None else ticks.progress[0]
        instant = Instant(motion.anchor, motion.offsets, begun)
        solids = contacts.solids(motion.exchange, instant, system.dt)
        found = contacts.find(solids, motion.pairs, motion.velocities, length * system.dt)
        inside = contacts.count_inside(solids, found, system.free)

        motion, memory = block(Block(frame, motion, ticks, begun, found), memory)

        anchor, velocities = motion.anchor + motion.offsets, motion.velocities
        rounding = lax.stop_gradient(motion.offsets - (anchor - motion.anchor))
        if smoothing is not None:
            velocities = smoothing.damped(anchor, velocities, length, 1 / substeps)
        motion = motion._replace(anchor=anchor, offsets=rounding, velocities=velocities)
        return (motion, memory), inside

    (motion, memory), inside = lax.scan(each, (motion, memory), ticks)
    return motion, memory, jnp.zeros((), jnp.int32) if inside is None else inside[0]


def block_length(substeps: int) -> int:
    """Substeps per block: enough to pay for a new anchor, and with few to spare."""
    lengths = range(LONGEST_BLOCK, 0, -1)
    return min(lengths, key=lambda length: -(-substeps // length) * (length + 0.3))
