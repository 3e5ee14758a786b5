"""What a query takes and returns."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsim._checks import Numbers, checked_numbers, expect


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Ray:
    """The points `origin + t * direction` for 0 < t ≤ `t_max`. The leading shapes broadcast.

    A ray with a NaN in it, an infinite origin or direction, or a zero direction hits nothing.

    Attributes:
        origin: `(..., 3)`.
        direction: `(..., 3)`, of any length. With a unit vector, t is a distance.
        t_max: `(...)`. A value of 0 turns a ray off.
    """

    origin: Numbers
    direction: Numbers
    t_max: Numbers = math.inf


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Hit:
    """Which primitive each ray meets.

    Attributes:
        shape: Its place in the list of shapes, or −1 for a miss.
        face: The triangle within a mesh, 0 for any other shape, or −1 for a miss.
        rounded: Whether Embree found it among float32 copies of float64 triangles.
    """

    shape: Int[Array, "..."]
    face: Int[Array, "..."]
    rounded: bool = field(default=False, kw_only=True, metadata={"static": True})

    @property
    def valid(self) -> Bool[Array, "..."]:
        """Whether the ray meets anything."""
        return self.shape >= 0


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Surface:
    """The surface where each ray meets it, in world space.

    On a miss, `shape` and `face` are −1, and every float and its derivatives are 0.

    Attributes:
        valid: Whether the ray meets anything.
        t: The distance, in lengths of the ray's direction.
        point: `origin + t * direction`, with its rounding projected onto the surface.
        normal: The unit geometric normal. It is not flipped towards the ray.
        shading_normal: The unit blend of a mesh's vertex normals, or else `normal`.
        uv: Texture coordinates. A mesh with none gives the weights of its last two corners.
        dp_du: The partial derivative of `point` with respect to u.
        dp_dv: The same for v.
        shape: As in `Hit`.
        face: As in `Hit`.
        margin: How far from the surface a new ray must start, to be clear of rounding.
        inset: A step along the surface that keeps a new ray clear of the primitive's border.
    """

    valid: Bool[Array, "..."]
    t: Float[Array, "..."]
    point: Float[Array, "... 3"]
    normal: Float[Array, "... 3"]
    shading_normal: Float[Array, "... 3"]
    uv: Float[Array, "... 2"]
    dp_du: Float[Array, "... 3"]
    dp_dv: Float[Array, "... 3"]
    shape: Int[Array, "..."]
    face: Int[Array, "..."]
    margin: Float[Array, "..."] = field(kw_only=True)
    inset: Float[Array, "... 3"] = field(kw_only=True)


def common_shape(shapes: dict[str, tuple[int, ...]]) -> tuple[int, ...]:
    """The shape that these named leading shapes broadcast to."""
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError as error:
        listed = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
        raise ValueError(f"The leading shapes must broadcast, but {listed}.") from error


def checked_ray(
    ray: Ray, dtype: Any, others: dict[str, tuple[int, ...]]
) -> tuple[tuple[Array, Array, Array], tuple[int, ...]]:
    """The fields of `ray` as arrays, and the leading shape that they share with `others`."""
    expect("ray", ray, Ray, "Ray(origin, direction)")
    origin = checked_numbers("ray.origin", ray.origin, dtype)
    direction = checked_numbers("ray.direction", ray.direction, dtype)
    t_max = checked_numbers("ray.t_max", ray.t_max, dtype, vectors=False)
    leading = {"ray.origin": origin.shape[:-1], "ray.direction": direction.shape[:-1]}
    return (origin, direction, t_max), common_shape(leading | {"ray.t_max": t_max.shape} | others)
