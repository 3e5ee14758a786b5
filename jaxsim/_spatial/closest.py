"""Closest points between a point and a triangle, or between two segments, by one formula."""

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxsim._vectors import greater, lesser

# Segments closer to parallel than this squared sine meet near their middles. Without that, their
# closest points would jump from end to end, and have unbounded derivatives.
_PARALLEL = 1e-3
# In m²: a side of no length divides by this, whose square is still a normal float32.
_POINT = 1e-18


def closest_parameters(
    uu: Array, uv: Array, vv: Array, pu: Array, pv: Array, *, segments: ArrayLike = False
) -> tuple[Array, Array]:
    """The s and t that make `p + s u + t v` shortest, from the dot products of those vectors.

    They lie in the unit square where `segments` holds, and elsewhere also have s + t ≤ 1.
    """
    ridge = jnp.where(segments, _PARALLEL * uu * vv, 0)
    determinant = uu * vv - uv * uv + ridge
    regular = determinant > 1e-7 * uu * vv + _POINT
    s = _unit((uv * pv - vv * pu + ridge / 2) / jnp.where(regular, determinant, 1))
    t = _unit(-(pv + s * uv) / greater(vv, _POINT))
    s = _unit(-(pu + t * uv) / greater(uu, _POINT))
    # Distance is convex: if the square's best is beyond the diagonal, the triangle's is on it.
    along = _unit((pv - pu + vv - uv) / greater(uu + vv - 2 * uv, _POINT))
    beyond = (s + t > 1) & jnp.logical_not(segments)
    return jnp.where(beyond, along, s), jnp.where(beyond, 1 - along, t)


def _unit(x: Array) -> Array:
    return lesser(greater(x, 0), 1)
