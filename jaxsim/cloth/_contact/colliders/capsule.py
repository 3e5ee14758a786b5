"""A ball swept along a segment."""

from dataclasses import dataclass
from typing import ClassVar

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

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
)
from jaxsim.cloth._contact.colliders.sphere import SphereCollider
from jaxsim.cloth._contact.colliders.tessellation import rounded
from jaxsim.cloth._fields import Field


@register_distinct
@dataclass(frozen=True)
class CapsuleCollider(RigidCollider):
    """All within `radius` of a segment, which is `length` long and runs along y until rotated.

    The other attributes are as for `SphereCollider`.
    """

    center: Numbers
    radius: ArrayLike
    length: ArrayLike

    _fields: ClassVar = {**SphereCollider._fields, "length": Field((), "non-negative")}

    @staticmethod
    def _distance(body: Obstacle, faces: Array | None, local: Vec3, progress: Array) -> Touch:
        half = body.now("length", progress) / 2
        foot = lesser(greater(local.y, -half), half)
        ball = SphereCollider._distance(body, faces, local._replace(y=local.y - foot), progress)
        if body.change is None or ball.travel is None:
            return ball
        axial = foot / greater(2 * half, POINT**0.5) * body.change["length"]
        return ball._replace(travel=ball.travel._replace(y=ball.travel.y + axial))

    @staticmethod
    def _hull(solid: CheckedCollider) -> Hull:
        radius, length = solid.form["radius"], solid.form["length"]
        shaft = length / (length + 4 * radius / 3)  # its share of the volume
        across = radius**2 * (shaft / 4 + (1 - shaft) / 5)
        caps = length**2 / 4 + 3 * length * radius / 8 + radius**2 / 5
        along = shaft * length**2 / 12 + (1 - shaft) * caps
        points = length * jnp.asarray(np.outer(np.linspace(-0.5, 0.5, 9), [0, 1, 0]), length.dtype)
        return Hull.centred(jnp.stack([across, along, across]), points, radius)

    def _triangles(self, size: dict[str, np.ndarray]) -> Triangles:
        return rounded(size["radius"], size["length"])
