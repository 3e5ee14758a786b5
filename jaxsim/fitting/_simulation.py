"""Running an experiment along its grippers' paths, with or without derivatives.

A take is cut into rollouts of one length, so that one compiled program serves any take, any part
of it and any stiffness. Forward mode carries the derivatives from each to the next.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import cloth
from jaxsim.fitting._experiment import Experiment, first_state, rotation_matrix
from jaxsim.fitting._grippers import GripperSpline

_FRAMES = 12  # in each rollout
_FRAME_DT = 1 / 60
_BLOCK = 12  # substeps, which the solvers take together
# A soft fabric is stable at long substeps, but those damp its swing as a drag would. So a substep
# lasts no more than the tolerance times this, in s.
_LONGEST_SUBSTEP = 0.01
_MOST_RATE = 6e6  # substeps a second
#: About critical for a pendulum as long as a towel, in 1/s.
_SETTLING_DRAG = 12.0
#: A longer take more likely has its times in another unit.
LONGEST = 120.0  # s


class Variation(NamedTuple):
    """What to differentiate by: `size` numbers, which `apply` adds to an experiment."""

    apply: Callable[[Any, Experiment, Any], Experiment]
    key: Any  # its first argument, which must be hashable
    size: int


class Schedule(NamedTuple):
    """When a simulation starts, on the grippers' clock, and how it steps."""

    begin: float
    frame_dt: float
    substeps: int

    @staticmethod
    def of(experiment: Experiment, begin: float, earlier: "Schedule | None" = None) -> "Schedule":
        """Enough substeps for the fabric. An `earlier` count is kept while it will do."""
        needed = cloth.suggest_substeps(
            experiment.model, experiment.fabric,
            frame_dt=_FRAME_DT, tolerance=experiment.tolerance, solver=experiment.solver,
        )  # fmt: skip
        needed = max(needed, math.ceil(_FRAME_DT / (experiment.tolerance * _LONGEST_SUBSTEP)))
        if needed > _MOST_RATE * _FRAME_DT:
            raise ValueError(
                f"The fabric needs {needed / _FRAME_DT:,.0f} substeps a second, over the limit of "
                f"{_MOST_RATE:,.0f}. Check that the mesh is in metres, and the fabric in SI units."
            )
        if earlier is None or not 1 / 3 < needed / max(earlier.substeps, _BLOCK) < 3:
            return Schedule(begin, _FRAME_DT, _BLOCK * math.ceil(needed / _BLOCK))
        # Shorter frames compile nothing. They shorten in steps, so that the loss seldom jumps.
        shortenings = max(0, math.ceil(math.log(needed / earlier.substeps, 1.25)))
        return Schedule(begin, _FRAME_DT / 1.25**shortenings, earlier.substeps)


class Motion(NamedTuple):
    """The cloth at even times from the schedule's beginning."""

    schedule: Schedule
    positions: np.ndarray  # (frames, n, 3)
    tangents: np.ndarray  # (frames, size, n, 3)
    residual: float
    contacts_needed: int
    inside: int  # vertices in a collider at the start
    unrest: float  # the greatest speed after settling
    empty_grasp: float | None  # how long after the beginning a gripper is closed on nothing

    def at(self, times: np.ndarray) -> np.ndarray:
        """The positions. Before the beginning they are the first."""
        return self._blend(self.positions, times, 0)

    def velocities_at(self, times: np.ndarray) -> np.ndarray:
        return self._blend(self.positions, times, 1)

    def tangents_at(self, times: np.ndarray) -> np.ndarray:
        return self._blend(self.tangents, times, 0)

    def _blend(self, values: np.ndarray, times: np.ndarray, order: int) -> np.ndarray:
        """Catmull and Rom's cubic through the frames, or its derivative."""
        place = (times - self.schedule.begin) / self.schedule.frame_dt
        frame, t = np.divmod(np.clip(place, 0, len(values) - 1), 1)
        powers = np.stack([t**0, t, t**2, t**3] if order == 0 else [0 * t, t**0, 2 * t, 3 * t**2])
        cubic = np.array([[0, -1, 2, -1], [2, 0, -5, 3], [0, 1, 4, -3], [0, 0, -1, 1]]) / 2
        weights = cubic @ powers * ((place > 0) / self.schedule.frame_dt if order else 1)
        rows = np.clip(frame.astype(int) + np.arange(-1, 3)[:, None], 0, len(values) - 1)
        return np.einsum("kf,kf...->f...", weights.astype(values.dtype), values[rows])


def simulate(
    experiment: Experiment,
    grippers: Sequence[GripperSpline],
    schedule: Schedule,
    end: float,
    variation: Variation | None = None,
) -> Motion:
    """Settle the cloth, and then move it until `end` at least."""
    dtype = experiment.start.positions.dtype
    cast = partial(np.asarray, dtype=dtype)
    scene, static = _split(experiment)
    run = partial(_rollout, scene, static=static, variation=variation, substeps=schedule.substeps)

    def grasps(times: np.ndarray) -> tuple[cloth.Grasp, ...]:
        poses = [[cast(x) for x in gripper.at(times)] for gripper in grippers]
        radius = cast(experiment.gripper_radius)
        return tuple(cloth.Grasp(x[1:], turn[1:], radius, shut[:-1]) for x, turn, shut in poses)

    firsts = [gripper.at(schedule.begin)[:2] for gripper in grippers]
    poses = [(cast(x), cast(turn), cast(rotation_matrix(turn))) for x, turn in firsts]
    carry = _start(scene, poses, cast(experiment.settle), static=static, variation=variation)
    reports, unrest, length = [], 0.0, _FRAMES * schedule.frame_dt
    if count := math.ceil(experiment.settle / length):
        still = grasps(np.full(_FRAMES + 1, schedule.begin))
        frame_dt = cast(experiment.settle / (count * _FRAMES))
        for _ in range(count):
            carry, (*_, report) = run(carry, still, frame_dt, cast(_SETTLING_DRAG))
            reports.append(report)
        unrest = float(np.linalg.norm(carry[0].velocities, axis=1).max())
        carry = tuple(replace(x, velocities=cast(np.zeros(x.velocities.shape))) for x in carry)

    parts, grips = [tuple(np.asarray(x.positions)[None] for x in carry)], []
    for index in range(max(1, math.ceil((end - schedule.begin + schedule.frame_dt) / length))):
        times = schedule.begin + schedule.frame_dt * (index * _FRAMES + np.arange(_FRAMES + 1))
        carry, (*part, report) = run(carry, grasps(times), cast(schedule.frame_dt), cast(0))
        parts.append(jax.device_get(part))
        reports.append(report)
        grips.append(carry[0].grips or ())
    reports, grips = jax.device_get((reports, grips))
    positions, tangents = (np.concatenate(each) for each in zip(*parts, strict=True))
    empty = (
        (index + 1) * length
        for index, each in enumerate(grips)
        if any(grip.closed and not grip.held.any() for grip in each)
    )
    return Motion(
        schedule,
        positions,
        tangents,
        residual=float(np.median([report.residual for report in reports])),
        contacts_needed=int(np.max([report.contacts_needed for report in reports])),
        inside=int(reports[0].inside[0]),
        unrest=unrest,
        empty_grasp=next(empty, None),
    )


def _split(experiment: Experiment) -> tuple[list[Any], tuple[Any, ...]]:
    """The physics' numbers, and the rest, such as a wind's function or a zero that saves work."""
    dtype = experiment.start.positions.dtype
    physics = Experiment(
        **{
            key: getattr(experiment, key) for key in ("model", "fabric", "start", "holds", "solver")
        },
        world=replace(experiment.world, drag=np.asarray(experiment.world.drag, dtype)),
    )

    def number(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array):
            return leaf
        if isinstance(leaf, np.ndarray):
            return jnp.asarray(leaf, dtype if leaf.dtype.kind == "f" else None)
        return None if callable(leaf) or not leaf else jnp.asarray(np.asarray(leaf, dtype))

    leaves, structure = jax.tree.flatten(physics)
    numbers = [number(leaf) for leaf in leaves]
    return numbers, (
        structure,
        *(x if y is None else None for x, y in zip(leaves, numbers, strict=True)),
    )


def _with_tangents(
    fn: Callable[..., tuple[Any, Any]],
    numbers: list[Any],
    static: tuple[Any, ...],
    variation: Variation | None,
    carry: tuple[Any, Any],
) -> tuple[Any, Any, Any]:
    """`fn(experiment, carry[0])`'s result, its tangents on a leading axis, and its report."""
    leaves = (
        x if number is None else number for number, x in zip(numbers, static[1:], strict=True)
    )
    experiment = jax.tree.unflatten(static[0], leaves)
    if variation is None:
        result, report = fn(experiment, carry[0])
        return result, jax.tree.map(lambda x: x[None][:0], result), report

    def varied(change: Array, state: Any) -> tuple[Any, Any]:
        return fn(variation.apply(variation.key, experiment, change), state)

    def along(direction: Array, tangent: Any) -> tuple[Any, Any, Any]:
        here = jnp.zeros_like(direction), carry[0]
        return jax.jvp(varied, here, (direction, tangent), has_aux=True)

    directions = jnp.eye(variation.size, dtype=experiment.start.positions.dtype)
    return jax.vmap(along, out_axes=(None, 0, None))(directions, carry[1])


@partial(jax.jit, static_argnames=("static", "variation"))
def _start(
    numbers: list[Any], poses: Any, settle: Array, *, static: Any, variation: Variation | None
) -> tuple[cloth.State, ...]:
    def start(experiment: Experiment, _: None) -> tuple[cloth.State, None]:
        state = first_state(experiment, poses)
        return replace(state, time=state.time - settle), None

    return _with_tangents(start, numbers, static, variation, (None, None))[:2]


@partial(jax.jit, static_argnames=("static", "variation", "substeps"))
def _rollout(
    numbers: list[Any],
    carry: tuple[cloth.State, cloth.State],
    grasps: tuple[cloth.Grasp, ...],
    frame_dt: Array,
    more_drag: Array,
    *,
    static: Any,
    variation: Variation | None,
    substeps: int,
) -> tuple[tuple[cloth.State, ...], tuple[Array, Array, cloth.Diagnostics]]:
    def advance(experiment: Experiment, state: cloth.State) -> tuple[Any, cloth.Diagnostics]:
        world = replace(experiment.world, drag=experiment.world.drag + more_drag)
        motion = cloth.rollout(
            experiment.model, experiment.fabric, world, state,
            frames=_FRAMES, substeps=substeps, frame_dt=frame_dt,
            controls=cloth.Control(grasps=grasps or None),
            solver=experiment.solver, derivative="smooth", check=False,
        )  # fmt: skip
        return (motion.final_state, motion.positions), motion.diagnostics

    values, tangents, report = _with_tangents(advance, numbers, static, variation, carry)
    return (values[0], tangents[0]), (values[1], tangents[1].swapaxes(0, 1), report)
