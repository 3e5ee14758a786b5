"""Running an experiment through time, with or without derivatives.

A take is cut into steps with one number of substeps, so that one compiled program serves any take,
any part of it and any stiffness. Forward mode carries the derivatives from each step to the next.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim import cloth
from jaxsim.fitting._experiment import Experiment, first_state, rotation_matrix, world_at
from jaxsim.fitting._grippers import GripperSpline
from jaxsim.fitting._simulators.base import Report
from jaxsim.fitting._simulators.schedule import Schedule

_STEPS = 24  # the most in each compiled call
#: About critical for a pendulum as long as a towel, in 1/s.
_SETTLING_DRAG = 12.0
_PHYSICS = ("model", "fabric", "start", "holds", "disturbance", "solver")


class Variation(NamedTuple):
    """What to differentiate by: `size` numbers, which `apply` adds to an experiment."""

    apply: Callable[[Any, Experiment, Any], Experiment]
    key: Any  # its first argument, which must be hashable
    size: int


class Drive(NamedTuple):
    """What moves a cloth."""

    grippers: Sequence[GripperSpline] = ()
    #: From times to the `(times, pins, 3)` positions of the pins, if they move.
    pins: Callable[[np.ndarray], np.ndarray] | None = None

    def controls(self, times: np.ndarray, radius: float, dtype: Any) -> cloth.Control:
        """For each step from one of the times to the next."""
        cast, radii = partial(np.asarray, dtype=dtype), np.full(len(times) - 1, radius, dtype)
        poses = ([cast(x) for x in gripper.at(times)] for gripper in self.grippers)
        grasps = tuple(cloth.Grasp(x[1:], turn[1:], radii, shut[:-1]) for x, turn, shut in poses)
        pins = None if self.pins is None else cast(self.pins(times[1:]))
        return cloth.Control(pin_positions=pins, grasps=grasps or None)


class Motion(NamedTuple):
    """The cloth at some times, and between them."""

    begin: float
    times: np.ndarray  # since then
    positions: np.ndarray  # (times, n, 3)
    tangents: np.ndarray  # (times, size, n, 3)
    report: Report

    def at(self, times: np.ndarray) -> np.ndarray:
        """The positions. Before the beginning they are the first."""
        return self._blend(self.positions, times, 0)

    def velocities_at(self, times: np.ndarray) -> np.ndarray:
        return self._blend(self.positions, times, 1)

    def tangents_at(self, times: np.ndarray) -> np.ndarray:
        return self._blend(self.tangents, times, 0)

    def _blend(self, values: np.ndarray, times: np.ndarray, order: int) -> np.ndarray:
        """Catmull and Rom's cubic through the frames, or its derivative."""
        since, last = times - self.begin, len(values) - 1
        frame, t = np.divmod(np.interp(since, self.times, np.arange(last + 1)), 1)
        rows = frame.astype(int) + np.arange(-1, 3)[:, None]
        knots = np.pad(self.times, (1, 2), "reflect", reflect_type="odd")[rows + 1]
        length = knots[2] - knots[1]
        powers = np.stack([t**0, t, t**2, t**3] if order == 0 else [0 * t, t**0, 2 * t, 3 * t**2])
        hermite = np.array([[1, 0, -3, 2], [0, 1, -2, 1], [0, 0, 3, -2], [0, 0, -1, 1]])
        here, leaving, there, arriving = hermite @ powers * ((since > 0) / length if order else 1)
        leaving, arriving = [leaving, arriving] * (length / (knots[2:] - knots[:2]))
        weights = np.stack([-leaving, here - arriving, there + leaving, arriving])
        near = values[np.clip(rows, 0, last)]
        return np.einsum("kf,kf...->f...", weights.astype(values.dtype), near)


def simulate(
    experiment: Experiment,
    drive: Drive,
    schedule: Schedule,
    times: np.ndarray,
    variation: Variation | None = None,
    *,
    derivative: str = "smooth",
) -> Motion:
    """Settle the cloth, and then move it through all the times.

    Raises:
        FloatingPointError: The motion or its derivative stopped being finite.
    """
    dtype = experiment.start.positions.dtype
    cast = partial(np.asarray, dtype=dtype)
    scene, static = _split(experiment)
    options = {"static": static, "variation": variation}
    step = partial(_steps, scene, **options, substeps=schedule.substeps, derivative=derivative)

    def advance(carry: Any, knots: np.ndarray, kept: np.ndarray, settles: bool) -> tuple[Any, Any]:
        """The last carry, and the positions and tangents at the `kept` knots after the first."""
        parts = []
        for first in range(0, len(knots) - 1, _STEPS):
            own = knots[first : first + _STEPS + 1]
            count, own = len(own) - 1, np.pad(own, (0, _STEPS + 1 - len(own)), "edge")
            clock = schedule.begin + own * (not settles)
            controls = drive.controls(clock, experiment.gripper_radius, dtype)
            drag = cast(_SETTLING_DRAG * settles)
            carry, results = step(carry, controls, cast(np.diff(own)), count, drag)
            *poses, report = jax.tree.map(lambda x, n=count: x[:n], jax.device_get(results))
            if not all(np.isfinite(x).all() for x in poses):
                raise FloatingPointError("The motion or its derivative stopped being finite")
            parts.append([*(x[kept[first + 1 : first + 1 + count]] for x in poses), report])
        return carry, jax.tree.map(lambda *each: np.concatenate(each), *parts)

    firsts = [gripper.at(schedule.begin)[:2] for gripper in drive.grippers]
    poses = [(cast(x), cast(turn), cast(rotation_matrix(turn))) for x, turn in firsts]
    carry = _start(scene, poses, cast(experiment.settle), **options)
    settling, unrest = None, 0.0
    if count := math.ceil(experiment.settle / schedule.step_dt) * schedule.split:
        knots = np.linspace(0, experiment.settle, count + 1)
        carry, (*_, settling) = advance(carry, knots, knots < 0, settles=True)
        unrest = float(np.linalg.norm(carry[0].velocities, axis=1).max())
        carry = tuple(replace(x, velocities=cast(np.zeros(x.velocities.shape))) for x in carry)

    knots, kept = schedule.knots(times - schedule.begin)
    *later, found = advance(carry, knots, kept, settles=False)[1]
    positions, tangents = (
        np.concatenate([np.asarray(first.positions)[None], rest])
        for first, rest in zip(carry, later, strict=True)
    )
    before = settling or found
    report = Report(
        schedule.substeps_in(np.median(np.diff(times)) if len(times) > 1 else 0.0),
        residual=float(np.median(found.residual)),
        contacts_needed=int(max(before.contacts_needed.max(), found.contacts_needed.max())),
        inside=int(before.inside[0]),
        unrest=unrest,
        empty_grasp=next(iter(knots[1:][found.empty_grasp].tolist()), None),
    )
    return Motion(schedule.begin, knots[kept], positions, tangents, report)


def _split(experiment: Experiment) -> tuple[list[Any], tuple[Any, ...]]:
    """The physics' numbers, and the rest, such as a wind's function or a zero that saves work."""
    dtype = experiment.start.positions.dtype
    physics = Experiment(
        **{key: getattr(experiment, key) for key in _PHYSICS},
        world=replace(experiment.world, drag=np.asarray(experiment.world.drag, dtype)),
    )

    def number(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array):
            return jnp.asarray(leaf, leaf.dtype)  # a weak type would compile again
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


class _StepReport(NamedTuple):
    residual: Any
    contacts_needed: Any
    inside: Any
    empty_grasp: Any


@partial(jax.jit, static_argnames=("static", "variation", "substeps", "derivative"))
def _steps(
    numbers: list[Any],
    carry: tuple[cloth.State, cloth.State],
    controls: cloth.Control,
    durations: Array,
    count: Array,
    more_drag: Array,
    *,
    static: Any,
    variation: Variation | None,
    substeps: int,
    derivative: Any,
) -> tuple[tuple[cloth.State, ...], tuple[Array, Array, _StepReport]]:
    """The first `count` steps. The rows of the others are left as zeros."""

    def step(index: Array, loop: tuple[Any, Any]) -> tuple[Any, Any]:
        def advance(experiment: Experiment, state: cloth.State) -> tuple[cloth.State, _StepReport]:
            world = world_at(experiment, state.time + durations[index] / 2)
            world = replace(world, drag=world.drag + more_drag)
            state, found = cloth.step(
                experiment.model, experiment.fabric, world, state,
                substeps=substeps, frame_dt=durations[index],
                control=jax.tree.map(lambda x: x[index], controls),
                solver=experiment.solver, derivative=derivative, check=False,
            )  # fmt: skip
            empty = [(grip.closed > 0) & ~grip.held.any() for grip in state.grips or ()]
            lost = jnp.any(jnp.asarray(empty, bool))
            return state, _StepReport(found.residual, found.contacts_needed, found.inside, lost)

        state, tangent, report = _with_tangents(advance, numbers, static, variation, loop[0])
        row = state.positions, tangent.positions, report
        return (state, tangent), jax.tree.map(lambda x, y: x.at[index].set(y), loop[1], row)

    report = _StepReport(durations[0], jnp.int32(0), jnp.int32(0), jnp.bool_(False))
    row = carry[0].positions, carry[1].positions, report
    rows = jax.tree.map(lambda x: jnp.zeros((len(durations), *x.shape), x.dtype), row)
    return lax.fori_loop(0, count, step, (carry, rows))
