"""A box."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim._checks import Numbers
from jaxsim._trees import register_distinct
from jaxsim._vectors import Vec3, greater, lesser
from jaxsim.cloth._contact.colliders.base import (
    POINT,
    CheckedCollider,
    Hull,
    Obstacle,
    RigidCollider,
    Touch,
    Triangles,
    length_and_direction,
)
from jaxsim.cloth._contact.colliders.tessellation import halved
from jaxsim.cloth._fields import ROTATION, VECTOR, Field
from jaxsim.cloth._kernels import vec

_SIDES = ((0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3))


@register_distinct
@dataclass(frozen=True)
class BoxCollider(RigidCollider):
    """A solid box with sides of the three lengths in `size`.

    The other attributes are as for `SphereCollider`.
    """

    center: Numbers
    size: Numbers

    _fields: ClassVar = {"center": VECTOR, "rotation": ROTATION, "size": Field((3,), "positive")}

    @staticmethod
    def _distance(body: Obstacle, faces: Array | None, local: Vec3, progress: Array) -> Touch:
        change = None if body.change is None else vec(body.change["size"] / 2)
        return box_distance(local, vec(body.now("size", progress) / 2), change)

    @staticmethod
    def _hull(solid: CheckedCollider) -> Hull:
        size = solid.form["size"]
        lattice = np.delete(np.indices((3, 3, 3)).reshape(3, -1).T - 1, 13, axis=0)
        return Hull.centred(size**2 / 12, size[None] * jnp.asarray(lattice / 2, size.dtype))

    def _triangles(self, size: dict[str, np.ndarray]) -> Triangles:
        return size["size"] * (np.indices((2, 2, 2)).reshape(3, -1).T - 0.5), halved(_SIDES)


def box_distance(local: Vec3, half: Vec3, change: Vec3 | None) -> Touch:
    """To a box about the origin, whose `half` sizes grow by `change` in a frame."""
    x, y, z = excess = abs(local) - half
    deepest = greater(x, greater(y, z))
    first, second = (x >= y) & (x >= z), (y > x) & (y >= z)
    exit_face = Vec3(*(axis.astype(x.dtype) for axis in (first, second, ~(first | second))))
    length, normal = length_and_direction(Vec3(*(greater(e, 0) for e in excess)), exit_face)
    normal = Vec3(*(jnp.where(p < 0, -n, n) for p, n in zip(local, normal, strict=True)))
    growth = None
    if change is not None:
        axes = zip(local, half, change, strict=True)
        growth = Vec3(*(lesser(greater(p / h, -1), 1) * rate for p, h, rate in axes))
    return Touch(jnp.where(deepest > POINT**0.5, length, deepest), normal, growth)
