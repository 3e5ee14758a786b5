"""A ball swept along a segment."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsim._checks import Numbers
from jaxsim._trees import register_distinct
from jaxsim._vectors import Vec3, greater, lesser
from jaxsim.cloth._contact.colliders.base import POINT, Obstacle, RigidCollider, Touch, Triangles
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

    def _triangles(self, size: dict[str, np.ndarray]) -> Triangles:
        return rounded(size["radius"], size["length"])
