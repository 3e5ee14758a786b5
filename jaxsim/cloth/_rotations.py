"""Rotation vectors: the axis times the angle. Each formula is smooth through zero."""

import jax.numpy as jnp
from jax import Array

# Below this squared angle a series takes over from the closed form.
_SMALL = 1e-6


def matrix(rotation: Array) -> Array:
    """The 3×3 matrix of a rotation vector."""
    return _matrix(*_quaternion(rotation))


def matrix_of_quaternion(unit: Array) -> Array:
    return _matrix(unit[0], unit[1:])


def quaternion(rotation: Array) -> Array:
    """With the scalar first."""
    w, v = _quaternion(rotation)
    return jnp.concatenate([w[None], v])


def of_quaternion(unit: Array) -> Array:
    """The shortest rotation vector."""
    return (
        2 * jnp.where(unit[0] < 0, -1, 1).astype(unit.dtype) * _angle_along(unit[1:], abs(unit[0]))
    )


def product(left: Array, right: Array) -> Array:
    """Of two quaternions."""
    a, u, b, v = left[0], left[1:], right[0], right[1:]
    return jnp.concatenate([(a * b - jnp.sum(u * v))[None], a * v + b * u + jnp.cross(u, v)])


def _matrix(w: Array, v: Array) -> Array:
    identity = jnp.eye(3, dtype=v.dtype)
    skew = jnp.cross(identity, v[None])
    return (2 * w * w - 1) * identity + 2 * (v[:, None] * v[None] + w * skew)


def times(left: Array, right: Array) -> Array:
    """A product with three inner terms, which a GPU's matrix unit would round to ten bits."""
    return sum(left[:, k, None] * right[None, k] for k in range(3))  # type: ignore[return-value]


def applied(matrix: Array, vector: Array) -> Array:
    """A 3×3 matrix times one vector."""
    return jnp.sum(matrix * vector[None], axis=1)


def between(start: Array, end: Array) -> Array:
    """The shortest rotation that, applied after `start`, gives `end`."""
    return of_quaternion(product(quaternion(end), quaternion(-start)))


def aligning(start: Array, end: Array) -> Array:
    """The shortest rotation from one unit vector to another."""
    return _angle_along(jnp.cross(start, end), jnp.sum(start * end))


def _quaternion(rotation: Array) -> tuple[Array, Array]:
    square = jnp.sum(rotation**2)
    small = square < _SMALL
    angle = jnp.sqrt(jnp.where(small, 1, square))
    return (
        jnp.where(small, 1 - square / 8, jnp.cos(angle / 2)),
        rotation * jnp.where(small, 0.5 - square / 48, jnp.sin(angle / 2) / angle),
    )


def _angle_along(axis: Array, cosine: Array) -> Array:
    """`axis`, whose length is an angle's sine, at the length of that angle."""
    square = jnp.sum(axis**2)
    small = square < _SMALL
    sine = jnp.sqrt(jnp.where(small, 1, square))
    return axis * jnp.where(small, 1 + square / 6, jnp.arctan2(sine, cosine) / sine)
