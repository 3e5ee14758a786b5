"""What surrounds a cloth."""

from dataclasses import dataclass
from typing import NamedTuple

import jax
from jax import Array
from jax.typing import ArrayLike

from jaxsim import _checks
from jaxsim._checks import Numbers, known_zero
from jaxsim.cloth._bodies import Body, CheckedBody, checked_body
from jaxsim.cloth._contact.colliders.base import CheckedCollider, Collider, checked_collider
from jaxsim.cloth._wind import Flow, Wind, checked_wind


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class World:
    """A cloth's surroundings.

    Attributes:
        gravity: In m/s².
        colliders: What the cloth rests on. There is no ground unless one is listed.
        bodies: Solids that are free to move, which the cloth pushes back.
        drag: Air drag, in 1/s: each vertex and body slows by `drag` times its velocity.
        wind: A `Wind`, or just its velocity. None is a vacuum, and (0, 0, 0) is still air.
        softness: The distance, in m, over which a collider's push grows by a factor of e. It
            smooths the gradients through contact. With None or 0, contact is hard.
        self_friction: The coefficient of friction of the cloth on itself.
    """

    gravity: Numbers = (0.0, -9.81, 0.0)
    colliders: tuple[Collider, ...] = ()
    bodies: tuple[Body, ...] = ()
    drag: ArrayLike = 0.0
    wind: Wind | Flow | None = None
    softness: ArrayLike | None = None
    self_friction: ArrayLike = 0.5


class CheckedWorld(NamedTuple):
    """A `World` with each value validated and made an array."""

    gravity: Array
    solids: tuple[CheckedCollider, ...]
    drag: Array
    wind: Wind | None
    softness: Array | None
    self_friction: Array
    bodies: tuple[CheckedBody, ...]


def checked_world(world: World, thickness: Array) -> CheckedWorld:
    """`thickness` is the colliders' default, and sets the dtype."""
    if not isinstance(world, World):
        raise TypeError(f"world must be a World, but it is a {type(world).__name__}.")
    for field, one in ("colliders", "collider"), ("bodies", "body"):
        if not isinstance(given := getattr(world, field), tuple | list):
            raise TypeError(
                f"world.{field} must be a tuple, but it is a {type(given).__name__}. "
                f"Write a single {one} as ({one},)."
            )
    dtype = thickness.dtype

    def number(field: str) -> Array:
        value = getattr(world, field)
        return _checks.floats(f"world.{field}", value, (), dtype=dtype, sign="non-negative")

    softness = None if world.softness is None else number("softness")
    return CheckedWorld(
        _checks.floats("world.gravity", world.gravity, (3,), dtype=dtype),
        tuple(
            checked_collider(f"world.colliders[{index}]", collider, thickness)
            for index, collider in enumerate(world.colliders)
        ),
        number("drag"),
        checked_wind(world.wind, dtype),
        None if softness is None or known_zero(world.softness) else softness,
        number("self_friction"),
        tuple(checked_body(f"world.bodies[{i}]", x, thickness) for i, x in enumerate(world.bodies)),
    )
