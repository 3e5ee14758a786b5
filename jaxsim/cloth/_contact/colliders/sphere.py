"""A ball."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsim._checks import Numbers
from jaxsim._trees import register_distinct
from jaxsim._vectors import Vec3
from jaxsim.cloth._contact.colliders.base import (
    CheckedCollider,
    Hull,
    Obstacle,
    RigidCollider,
    Touch,
    Triangles,
    axis,
    length_and_direction,
)
from jaxsim.cloth._contact.colliders.tessellation import rounded
from jaxsim.cloth._fields import LENGTH, ROTATION, VECTOR


@register_distinct
@dataclass(frozen=True)
class SphereCollider(RigidCollider):
    """A solid ball.

    Attributes:
        center: In m.
        radius: In m.
        rotation: About `center`: the axis times the angle in radians. Friction feels it change.
        friction: The coefficient of both static and sliding friction.
        thickness: How far from the surface the cloth stays. None is the model's.
    """

    center: Numbers
    radius: ArrayLike

    _fields: ClassVar = {"center": VECTOR, "rotation": ROTATION, "radius": LENGTH}

    @staticmethod
    def _distance(body: Obstacle, faces: Array | None, local: Vec3, progress: Array) -> Touch:
        length, normal = length_and_direction(local, axis(0, local.x))
        growth = None if body.change is None else normal * body.change["radius"]
        return Touch(length - body.now("radius", progress), normal, growth)

    @staticmethod
    def _hull(solid: CheckedCollider) -> Hull:
        radius = solid.form["radius"]
        return Hull.centred(jnp.full(3, radius**2 / 5), jnp.zeros((1, 3), radius.dtype), radius)

    def _triangles(self, size: dict[str, np.ndarray]) -> Triangles:
        return rounded(size["radius"], 0.0)
