"""Vector algebra with x, y and z as separate arrays, the layout that XLA vectorises."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize

#: Added to a square without units, so that a collapsed element keeps finite derivatives.
TINY = 1e-12


class Vec(NamedTuple):
    """Many 3-vectors. Scalars multiply from the right."""

    x: Array
    y: Array
    z: Array

    def __add__(self, other: "Vec") -> "Vec":  # type: ignore[override]
        return Vec(self.x + other.x, self.y + other.y, self.z + other.z)

    def __sub__(self, other: "Vec") -> "Vec":
        return Vec(self.x - other.x, self.y - other.y, self.z - other.z)

    def __mul__(self, factor: Array | float) -> "Vec":  # type: ignore[override]
        return Vec(self.x * factor, self.y * factor, self.z * factor)

    def dot(self, other: "Vec") -> Array:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: "Vec") -> "Vec":
        return Vec(
            self.y * other.z - self.z * other.y,
            self.z * other.x - self.x * other.z,
            self.x * other.y - self.y * other.x,
        )


def vec(array: Array) -> Vec:
    """The vectors of a `(3, ...)` array."""
    return Vec(*jnp.unstack(array))


def pack(*vectors: Vec) -> Array:
    """`k` sets of vectors as one `(3, k, ...)` array."""
    return jnp.stack([jnp.stack(axis) for axis in zip(*vectors, strict=True)])


def unpack(array: Array) -> tuple[Vec, ...]:
    """The inverse of `pack`."""
    return tuple(Vec(*axes) for axes in zip(*map(jnp.unstack, jnp.unstack(array)), strict=True))


def stage(*values: Array) -> tuple[Array, ...]:
    """Return `values`, computed together in one kernel before any formula that uses them."""
    return jnp.unstack(materialize(jnp.stack(values)))


def stage_vectors(*vectors: Vec) -> tuple[Vec, ...]:
    """`stage` for vectors."""
    return unpack(materialize(pack(*vectors)))


# JAX's own rules for these two divide again, and XLA gives each division a kernel to itself.
@jax.custom_jvp
def reciprocal(x: Array) -> Array:
    return 1 / x


@jax.custom_jvp
def inverse_root(x: Array) -> Array:
    return lax.rsqrt(x)


reciprocal.defjvps(lambda dx, result, x: dx * -(result * result))
inverse_root.defjvps(lambda dx, result, x: dx * (-0.5 * result * result * result))

# Minimax fit of atan(t) / t on [0, 1], in rising powers of t². Its error is under 2e-8.
_ARCTANGENT = (
    1.0, -0.33333167, 0.199941372, -0.142142087, 0.106789386,
    -0.0758057437, 0.0435534922, -0.0165811533, 0.00297458234,
)  # fmt: skip


@jax.custom_jvp
def atan2(y: Array, x: Array) -> Array:
    """`jnp.arctan2`, which XLA:CPU leaves to a scalar library call, as a vectorised polynomial."""
    if x.dtype != jnp.float32:
        return jnp.arctan2(y, x)
    ratio = jnp.minimum(abs(x), abs(y)) / jnp.maximum(abs(x), abs(y))
    series = jnp.zeros_like(ratio)
    for coefficient in reversed(_ARCTANGENT):
        series = series * ratio**2 + coefficient
    angle = series * ratio
    angle = jnp.where(abs(y) > abs(x), math.pi / 2 - angle, angle)
    angle = jnp.where(x < 0, math.pi - angle, angle)
    return jnp.where(y < 0, -angle, angle)


@atan2.defjvp
def _atan2_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    (y, x), (dy, dx) = primals, tangents
    return atan2(y, x), (x * dy - y * dx) * reciprocal(x * x + y * y)
