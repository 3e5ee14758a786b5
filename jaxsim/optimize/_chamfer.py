"""The distance between two point clouds."""

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from jaxsim import _checks
from jaxsim._checks import Numbers

_PAIRS_AT_ONCE = 2**20


def chamfer(points: Numbers, target: Numbers) -> Float[Array, ""]:
    """The mean squared distance from each cloud to its nearest point in the other, summed.

    The clouds are `(n, d)` and `(m, d)`. Time grows as `n * m`, and memory as `n + m`.
    """
    one, other = _cloud("points", points), _cloud("target", target)
    if one.shape[1] != other.shape[1]:
        raise ValueError(
            f"points has {one.shape[1]} coordinates per point, but target has {other.shape[1]}."
        )
    return _one_sided(one, other) + _one_sided(other, one)


def _cloud(name: str, value: Numbers) -> Array:
    shape = jnp.asarray(value).shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"{name} must have shape (n, d) with at least one point, but its shape is {shape}. "
            "Use jax.vmap for a batch of clouds."
        )
    return _checks.floats(name, value, shape)


def _one_sided(points: Array, target: Array) -> Array:
    fixed = lax.stop_gradient(target)

    # Expanding the square into a matrix product would cancel digits far from the origin.
    def nearest(point: Array) -> Array:
        return jnp.argmin(sum((axis - x) ** 2 for axis, x in zip(fixed.T, point, strict=True)))

    batch = max(1, _PAIRS_AT_ONCE // len(target))
    index = lax.map(nearest, lax.stop_gradient(points), batch_size=min(batch, len(points)))
    return jnp.mean(jnp.sum((points - target[index]) ** 2, axis=1))
