"""What surrounds a cloth, and what drives it."""

from dataclasses import dataclass
from typing import Any

import jax
from jax.typing import ArrayLike

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim.cloth._model import Model


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class PlaneCollider:
    """A solid half-space with Coulomb friction.

    Attributes:
        point: Any point on its surface.
        normal: The direction out of the solid, of any length.
        friction: The coefficient of both static and sliding friction.
    """

    point: Numbers = (0.0, 0.0, 0.0)
    normal: Numbers = (0.0, 1.0, 0.0)
    friction: ArrayLike = 0.5


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class World:
    """A cloth's surroundings.

    Attributes:
        gravity: In m/s².
        colliders: What the cloth rests on. There is no ground unless one is listed.
        drag: Air drag, in 1/s: each vertex slows by `drag` times its velocity.
    """

    gravity: Numbers = (0.0, -9.81, 0.0)
    colliders: tuple[PlaneCollider, ...] = ()
    drag: ArrayLike = 0.0


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Control:
    """What drives a cloth during one frame. For `rollout`, each array has a leading frame axis.

    Attributes:
        pin_positions: `(pins, 3)`, where the pins are at the end of the frame, in the order of
            `model.pinned`. They go there at a steady speed. With None they stay put.
        forces: `(n, 3)`, in N, on each vertex throughout the frame.
    """

    pin_positions: Numbers | None = None
    forces: Numbers | None = None


def checked_world(world: World, dtype: Any) -> World:
    """`world` with each value validated and made an array of `dtype`."""
    if not isinstance(world, World):
        raise TypeError(f"world must be a World, but it is a {type(world).__name__}.")
    if not isinstance(world.colliders, tuple | list):
        raise TypeError(
            f"world.colliders must be a tuple, but it is a {type(world.colliders).__name__}. "
            "Write a single collider as (collider,)."
        )
    return World(
        gravity=_checks.floats("world.gravity", world.gravity, (3,), dtype=dtype),
        colliders=tuple(
            _checked_plane(f"world.colliders[{index}]", plane, dtype)
            for index, plane in enumerate(world.colliders)
        ),
        drag=_checks.floats("world.drag", world.drag, (), dtype=dtype, sign="non-negative"),
    )


def checked_control(
    name: str, control: Control | None, model: Model, leading: tuple[int, ...], dtype: Any
) -> Control:
    """`control` with each value validated and made an array of `dtype`."""
    if control is None:
        return Control()
    if not isinstance(control, Control):
        raise TypeError(f"{name} must be a Control, but it is a {type(control).__name__}.")

    def checked(field: str, rows: int) -> jax.Array | None:
        value = getattr(control, field)
        if value is None:
            return None
        return _checks.floats(f"{name}.{field}", value, (*leading, rows, 3), dtype=dtype)

    return Control(
        pin_positions=checked("pin_positions", len(model.pinned)),
        forces=checked("forces", len(model.rest_positions)),
    )


def _checked_plane(name: str, plane: PlaneCollider, dtype: Any) -> PlaneCollider:
    if not isinstance(plane, PlaneCollider):
        raise TypeError(f"{name} must be a PlaneCollider, but it is a {type(plane).__name__}.")
    return PlaneCollider(
        point=_checks.floats(f"{name}.point", plane.point, (3,), dtype=dtype),
        normal=_checks.direction(f"{name}.normal", plane.normal, dtype=dtype),
        friction=_checks.floats(
            f"{name}.friction", plane.friction, (), dtype=dtype, sign="non-negative"
        ),
    )
