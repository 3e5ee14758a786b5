"""The scene of a recording: all that it takes to simulate it again, but for the grippers' paths."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import _checks, cloth
from jaxsim._checks import Numbers

Solver: TypeAlias = Literal["auto", "xpbd", "explicit", "global"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Hold:
    """The vertices that a tool holds from the start, and where. Vectors are in the tool's axes.

    Attributes:
        vertices: Their numbers.
        offset: From the tool to their mean, in m.
        span: From the first of them to the last, in m.
    """

    vertices: np.ndarray
    offset: np.ndarray
    span: np.ndarray
    #: The starting pose is `offset + _shape + _along * span`.
    _shape: np.ndarray
    _along: np.ndarray

    @staticmethod
    def of(vertices: Numbers, positions: Numbers, position: Numbers, rotation: Numbers) -> "Hold":
        """How a tool with this position and rotation vector holds a cloth at `positions`."""
        local = (np.asarray(positions, np.float64) - np.asarray(position)) @ rotation_matrix(
            rotation
        )
        held = _checks.indices("vertices", vertices, len(local), of=("vertex", "vertices"))
        offset, span = local[held].mean(axis=0), local[held[-1]] - local[held[0]]
        along = ((local - offset) @ span / (span @ span or 1.0))[:, None]
        shape = local - offset - along * span
        return Hold(vertices=held, offset=offset, span=span, _shape=shape, _along=along)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Disturbance:
    """What happened in one take alone: a start that was not quite the one given, and gusts.

    Attributes:
        shapes: `(k, n, 3)` smooth ways in which the start may differ.
        pose: How far it does in each, in m.
        velocity: How fast it moves in each, in m/s.
        gusts: `(waves, 2)`, in m/s along x and z. Row i is the amplitude of a cosine that makes
            i + 1 half turns during `window`. So they add nothing to the mean wind.
        window: The first and last times of the take, on the cloth's clock.
    """

    shapes: np.ndarray
    pose: np.ndarray
    velocity: np.ndarray
    gusts: np.ndarray
    window: np.ndarray

    def gust(self, time: Numbers) -> Array:
        """What is added to the wind at one time."""
        share = jnp.clip((time - self.window[0]) / (self.window[1] - self.window[0]), 0, 1)
        turns = jnp.arange(1, len(self.gusts) + 1, dtype=share.dtype)
        level = jnp.sum(jnp.cos(np.pi * share * turns)[:, None] * self.gusts, axis=0)
        return jnp.insert(level, 1, 0)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Experiment:
    """A cloth in its rig, as a fit leaves it. `predict` runs it with another gripper path.

    Attributes:
        model: The cloth.
        fabric: Its material.
        world: Its surroundings.
        start: The cloth before it settles. With holds, it goes to wherever the tools start.
        holds: For each gripper a `Hold`, or None if it takes what is within `gripper_radius`.
        gripper_radius: A gripper's reach as it closes, in m.
        settle: Seconds for which the cloth first comes to rest, with the grippers held still.
        delay: By how many seconds the camera's times are later than the grippers'.
        camera_shift: How far the camera puts the point `camera_pivot` from where it is, in m.
        camera_turn: How it turns the scene about that point: the axis times the angle.
        camera_pivot: A point in the middle of the scene.
        camera_zoom: A video camera's true focal length over the one given. It is also that much
            farther away, so the scene only looks that much shallower along `camera_axis`.
        camera_axis: The direction in which that camera looks.
        lead: For how many seconds the cloth had been moving from its start at the first frame.
        disturbance: What `predict` leaves out, since it was particular to the fitted take.
        solver: As in `cloth.rollout`.
        tolerance: The stiffness error that the number of substeps aims for.
    """

    model: cloth.Model
    fabric: cloth.Fabric
    world: cloth.World
    start: cloth.State
    holds: tuple[Hold | None, ...] = ()
    gripper_radius: float = 0.02
    settle: float = 0.0
    delay: float = 0.0
    camera_shift: Numbers = (0.0, 0.0, 0.0)
    camera_turn: Numbers = (0.0, 0.0, 0.0)
    camera_pivot: Numbers = (0.0, 0.0, 0.0)
    camera_zoom: float = 1.0
    camera_axis: Numbers = (0.0, 0.0, 0.0)
    lead: float = 0.0
    disturbance: Disturbance | None = None
    solver: Solver = field(default="auto", metadata={"static": True})
    tolerance: float = 0.02


def first_state(experiment: Experiment, poses: list[tuple[Array, Array, Array]]) -> cloth.State:
    """The start, for each gripper's position, rotation vector and rotation matrix. It traces."""
    start = experiment.start
    count, dtype = len(start.positions), start.positions.dtype
    grips, carried, weights = [], [], []
    for hold, (place, rotation, matrix) in zip(experiment.holds, poses, strict=True):
        held, local = jnp.zeros(count, dtype), jnp.zeros_like(start.positions)
        if hold is not None:
            held = held.at[hold.vertices].set(1)
            local = hold.offset[None] + hold._shape + hold._along * hold.span[None]
            carried.append(place[None] + jnp.matmul(local, matrix.T, precision="highest"))
            arms = start.positions[:, None] - start.positions[hold.vertices][None]
            weights.append(1 / (jnp.sum(arms**2, axis=2).min(axis=1, keepdims=True) + 1e-12))
        closed, placed = jnp.asarray(hold is not None, dtype), jnp.ones((), dtype)
        grips.append(cloth.Grip(place, rotation, closed, held, local * held[:, None], placed))
    if carried:
        # Between several tools, a vertex goes mostly with the nearest.
        shares = jnp.stack(weights) / jnp.stack(weights).sum(axis=0, keepdims=True)
        blend = jnp.sum(shares * jnp.stack(carried), axis=0)
        start = replace(start, positions=blend)
    if (own := experiment.disturbance) is not None:
        pose, velocity = (
            jnp.sum(x[:, None, None] * own.shapes, axis=0) for x in (own.pose, own.velocity)
        )
        start = replace(
            start, positions=start.positions + pose, velocities=start.velocities + velocity
        )
    return replace(start, grips=tuple(grips) or None)


def world_at(experiment: Experiment, time: Array) -> cloth.World:
    """With the gust of that time. It traces."""
    world, own = experiment.world, experiment.disturbance
    if own is None or not len(own.gusts):
        return world
    air: Any = world.wind if isinstance(world.wind, cloth.Wind) else cloth.Wind(world.wind)  # type: ignore[arg-type]
    return replace(world, wind=replace(air, velocity=jnp.asarray(air.velocity) + own.gust(time)))


def as_seen(experiment: Experiment, positions: np.ndarray) -> np.ndarray:
    """Where the camera puts these points, with the error of its pose."""
    pivot = np.asarray(experiment.camera_pivot)
    turned = (positions - pivot) @ rotation_matrix(experiment.camera_turn).T
    moved = (turned + experiment.camera_shift) @ foreshortening(experiment)
    return (moved + pivot).astype(positions.dtype)


def foreshortening(experiment: Experiment) -> np.ndarray:
    """The symmetric matrix by which a wrong focal length distorts the scene."""
    axis = np.asarray(experiment.camera_axis)
    return np.eye(3) + (1 / experiment.camera_zoom - 1) * np.outer(axis, axis)


def rotation_matrix(rotation: Any) -> np.ndarray:
    """For one rotation vector, or a stack of them."""
    from scipy.spatial.transform import Rotation

    return Rotation.from_rotvec(np.array(rotation, np.float64)).as_matrix()
