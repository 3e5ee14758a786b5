"""A cylinder with flat ends."""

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
from jaxsim.cloth._contact.colliders.box import box_distance
from jaxsim.cloth._contact.colliders.tessellation import revolved
from jaxsim.cloth._fields import LENGTH, ROTATION, VECTOR


@register_distinct
@dataclass(frozen=True)
class CylinderCollider(RigidCollider):
    """A solid cylinder with flat ends, which is `height` long and runs along y until rotated.

    The other attributes are as for `SphereCollider`.
    """

    center: Numbers
    radius: ArrayLike
    height: ArrayLike

    _fields: ClassVar = {"center": VECTOR, "rotation": ROTATION, "radius": LENGTH, "height": LENGTH}

    @staticmethod
    def _distance(body: Obstacle, faces: Array | None, local: Vec3, progress: Array) -> Touch:
        # In the plane through the axis and a vertex, it is a box that has no bound across.
        radial, outward = length_and_direction(local._replace(y=0.0), axis(0, local.x))
        half = Vec3(body.now("radius", progress), body.now("height", progress) / 2, jnp.inf)
        change = body.change and Vec3(body.change["radius"], body.change["height"] / 2, 0.0)
        section = box_distance(Vec3(radial, local.y, jnp.zeros_like(radial)), half, change or None)

        def turned(vector: Vec3) -> Vec3:
            return (outward * vector.x)._replace(y=vector.y)

        travel = None if section.travel is None else turned(section.travel)
        return Touch(section.distance, turned(section.normal), travel)

    @staticmethod
    def _hull(solid: CheckedCollider) -> Hull:
        radius, height = solid.form["radius"], solid.form["height"]
        turns, ends = np.meshgrid(np.arange(32) * np.pi / 16, [-0.5, 0.5])
        rims = np.stack([np.cos(turns), ends, np.sin(turns)], axis=-1).reshape(-1, 3)
        points = jnp.asarray(rims, radius.dtype) * jnp.stack([radius, height, radius])[None]
        return Hull.centred(jnp.stack([radius**2 / 4, height**2 / 12, radius**2 / 4]), points)

    def _triangles(self, size: dict[str, np.ndarray]) -> Triangles:
        radii, heights = np.array([[0, 1, 1, 0], [0.5, 0.5, -0.5, -0.5]])
        return revolved(size["radius"] * radii, size["height"] * heights)
