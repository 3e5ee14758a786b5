"""Grippers: what they close on, and where they take it."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxsim._checks import Numbers
from jaxsim._trees import register_distinct
from jaxsim.cloth import _rotations
from jaxsim.cloth._fields import LENGTH, ROTATION, VECTOR, Field


@register_distinct
@dataclass(frozen=True)
class Grasp:
    """A gripper during one frame.

    It closes at the start of the first frame in which `closed` holds, on the free vertices then
    within `radius` of it, and carries them rigidly until the start of a frame in which it is open.
    In its very first frame it does not move, having no earlier pose to come from.

    Attributes:
        position: Where it is at the frame's end, in m.
        rotation: How it is turned by then: the axis times the angle in radians.
        radius: Its reach, in m.
        closed: True, or a number above 0.5.
    """

    position: Numbers
    rotation: Numbers
    radius: ArrayLike
    closed: Numbers


@register_distinct
@dataclass(frozen=True)
class Grip:
    """A gripper between frames. Its flags are 0 or 1, so that a `State` holds only floats.

    Attributes:
        position: Where it is.
        rotation: How it is turned.
        closed: Whether it is closed.
        held: `(n,)`: whether it holds each vertex.
        offsets: `(n, 3)`: where the held vertices are, in its own frame.
        placed: Whether it has had a frame, and so has a pose.
    """

    position: Array
    rotation: Array
    closed: Array
    held: Array
    offsets: Array
    placed: Array


def new_grip(positions: Array) -> Grip:
    """An open gripper that is nowhere yet."""
    count = len(positions)
    shapes = ((3,), (3,), (), (count,), (count, 3), ())
    return Grip(*(jnp.zeros_like(positions, shape=shape) for shape in shapes))


def operate(grip: Grip, grasp: Grasp, positions: Array, free: Array) -> Grip:
    """The gripper at the end of a frame that starts with the cloth at `positions`."""
    position, rotation, radius, closed = map(jnp.asarray, jax.tree.leaves(grasp))
    origin = jnp.where(grip.placed > 0, grip.position, position)
    basis = _rotations.matrix(jnp.where(grip.placed > 0, grip.rotation, rotation))
    arms = positions - origin[None]
    within = free & (jnp.sum(arms**2, axis=1) <= radius**2)
    closed, kept = closed > 0.5, grip.closed > 0
    held = closed & jnp.where(kept, grip.held > 0, within)
    offsets = jnp.where(kept, grip.offsets, _rotations.times(arms, basis))
    offsets = jnp.where(held[:, None], offsets, 0)
    closed, held = (flag.astype(positions.dtype) for flag in (closed, held))
    return Grip(position, rotation, closed, held, offsets, jnp.ones_like(grip.placed))


def holds(grips: tuple[Grip, ...]) -> tuple[Array, Array]:
    """Which vertices are held, and where. Of two grippers on one vertex, the later one wins."""
    held, targets = grips[0].held > 0, jnp.zeros_like(grips[0].offsets)
    for grip in grips:
        carried = _rotations.times(grip.offsets, _rotations.matrix(grip.rotation).T)
        targets = jnp.where(grip.held[:, None] > 0, grip.position[None] + carried, targets)
        held |= grip.held > 0
    return held, targets


def checked_grasp(name: str, grasp: Grasp, frames: int | None, dtype: Any) -> Grasp:
    """With `frames`, each array gets a leading axis of that length or 1."""
    if not isinstance(grasp, Grasp):
        raise TypeError(f"{name} must be a Grasp, but it is a {type(grasp).__name__}.")

    def checked(key: str, field: Field) -> Array:
        value = getattr(grasp, key)
        value = jax.tree.map(_as_number, value) if key == "closed" else value
        return field.by_frame(f"{name}.{key}", value, field.shape_for(value), frames, dtype)

    return Grasp(
        checked("position", VECTOR),
        checked("rotation", ROTATION),
        checked("radius", LENGTH),
        checked("closed", Field(())),
    )


def _as_number(flag: Any) -> Any:
    if isinstance(flag, bool):
        return int(flag)
    return flag.astype("int32") if getattr(flag, "dtype", None) == jnp.bool_ else flag
