"""Simulating a recording: the cloth at each cloud's time, as the grippers move it."""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import cloth
from jaxsim.cloth._grasp import new_grip
from jaxsim.fitting._take import Take
from jaxsim.fitting._trajectory import CHUNK
from jaxsim.fitting._unknowns import Scene

# A gripper moves in a straight line within a chunk, so chunks are short however limp the cloth is.
_LEAST_RATE = 120.0 * CHUNK
_MOST_RATE = 6e6
#: About critical for a pendulum as long as a towel, in 1/s.
_SETTLING_DRAG = 12.0


class Run(NamedTuple):
    """One simulation, up to some frame."""

    positions: np.ndarray  # (frames, n, 3)
    residual: float
    contacts_needed: int
    inside: int  # vertices in a collider at the start
    unrest: float  # the greatest speed after settling
    empty_grasp: float | None  # when a gripper was first seen closed on nothing


class Replay(NamedTuple):
    """What every simulation of one recording shares."""

    model: cloth.Model
    start: cloth.State
    take: Take
    radius: float
    settle: float
    tolerance: float

    def rate(self, fabric: cloth.Fabric) -> float:
        """The substeps a second that the fabric needs."""
        needed = cloth.suggest_substeps(self.model, fabric, frame_dt=1.0, tolerance=self.tolerance)
        if needed > _MOST_RATE:
            raise ValueError(
                f"The fabric needs {needed:,} substeps a second, over the limit of "
                f"{_MOST_RATE:,.0f}. Check that the mesh is in metres, and the fabric in SI units."
            )
        return max(float(needed), _LEAST_RATE)

    @staticmethod
    def substeps(duration: float, rate: float) -> int:
        return CHUNK * math.ceil(duration * rate / CHUNK)

    def run(self, scene: Scene, frames: int, rate: float) -> Run:
        """Simulate the first `frames` frames, at `rate` substeps a second or a few more.

        The loop is on the host, so that one compilation serves any times, rate and length.
        """
        number = self.start.positions.dtype.type
        world = replace(scene.world, drag=number(scene.world.drag))
        state, unrest = self._first_state(), 0.0
        reports: list[cloth.Diagnostics] = []
        if self.settle:
            calm = scene.fabric, replace(world, drag=number(_SETTLING_DRAG))
            state, reports = self._advance(calm, state, -self.settle, 0.0, rate)
            unrest = float(np.linalg.norm(state.velocities, axis=1).max())
            state = replace(state, velocities=0 * state.velocities)

        states, now = [], 0.0
        for time in self.take.times[:frames] - scene.lag:
            # Over a shorter time, a velocity would be mostly the rounding of a position.
            if time - now > 0.1 / rate:
                state, more = self._advance((scene.fabric, world), state, now, time, rate)
                now, reports = time, reports + more
            states.append(state)
        states, reports = jax.device_get((states, reports))
        empty = (
            time
            for time, state in zip(self.take.times.tolist(), states, strict=False)
            if any(grip.closed and not grip.held.any() for grip in state.grips or ())
        )
        return Run(
            np.stack([state.positions for state in states]),
            residual=float(np.median([report.residual for report in reports] or 0)),
            contacts_needed=max((int(report.contacts_needed) for report in reports), default=0),
            inside=int(reports[0].inside) if reports else 0,
            unrest=unrest,
            empty_grasp=next(empty, None),
        )

    def _first_state(self) -> cloth.State:
        """The start, with each gripper in its place and about to close."""
        blank, dtype = new_grip(self.start.positions), self.start.positions.dtype
        grips, placed = [], jnp.ones_like(blank.placed)
        for hand in self.take.hands:
            position, rotation, _ = (jnp.asarray(x, dtype) for x in hand.at(np.zeros(())))
            grips.append(replace(blank, position=position, rotation=rotation, placed=placed))
        return replace(self.start, grips=tuple(grips) or None)

    def _advance(
        self, scene: Any, state: cloth.State, begin: float, end: float, rate: float
    ) -> tuple[cloth.State, list[cloth.Diagnostics]]:
        cast = partial(np.asarray, dtype=self.start.positions.dtype)
        chunks = self.substeps(end - begin, rate) // CHUNK
        clock, duration = np.linspace(begin, end, chunks + 1, retstep=True)
        poses = [[cast(x) for x in hand.at(np.maximum(clock, 0))] for hand in self.take.hands]
        arrays, others = _split(scene)
        reports = []
        for i, time in enumerate(cast(float(self.start.time) + clock[:-1])):
            grasps = tuple(
                cloth.Grasp(position[i + 1], rotation[i + 1], cast(self.radius), closed[i])
                for position, rotation, closed in poses
            )
            state = replace(state, time=time)
            state, report = _chunk(self.model, arrays, others, state, grasps, cast(duration))
            reports.append(report)
        return state, reports


def _split(tree: Any) -> tuple[list[Any], tuple[Any, ...]]:
    """A tree's arrays, and the rest, such as a wind's function or a zero that saves work."""
    leaves, structure = jax.tree.flatten(tree)
    arrays = [x if isinstance(x, np.ndarray | np.generic | jax.Array) else None for x in leaves]
    others = (x if array is None else None for x, array in zip(leaves, arrays, strict=True))
    return arrays, (structure, *others)


@partial(jax.jit, static_argnames="others")
def _chunk(
    model: cloth.Model,
    arrays: list[Any],
    others: tuple[Any, ...],
    state: cloth.State,
    grasps: tuple[cloth.Grasp, ...],
    duration: Any,
) -> tuple[cloth.State, cloth.Diagnostics]:
    leaves = (x if array is None else array for array, x in zip(arrays, others[1:], strict=True))
    fabric, world = jax.tree.unflatten(others[0], leaves)
    control = cloth.Control(grasps=grasps or None)
    return cloth.step(
        model, fabric, world, state, substeps=CHUNK, frame_dt=duration, control=control
    )
