"""4×4 matrices that act on column vectors. All of them trace and differentiate."""

from functools import partial, reduce

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxsim import _checks
from jaxsim._checks import Numbers


def translate(offset: Numbers) -> Float[Array, "4 4"]:
    """The matrix that moves points by `offset`."""
    shift = _checks.floats("offset", offset, (3,))
    return jnp.eye(4, dtype=shift.dtype).at[:3, 3].set(shift)


def rotate(axis: Numbers, angle: Numbers) -> Float[Array, "4 4"]:
    """The matrix that turns points by `angle` radians about `axis`, by the right-hand rule."""
    unit = _checks.direction("axis", axis)
    turn = _checks.floats("angle", angle, ())
    identity = jnp.eye(3, dtype=unit.dtype)
    return _embed(
        jnp.cos(turn) * identity
        + jnp.sin(turn) * jnp.cross(identity, unit[None])
        + (1 - jnp.cos(turn)) * jnp.outer(unit, unit)
    )


def scale(factor: Numbers) -> Float[Array, "4 4"]:
    """The matrix that scales about the origin, by one factor or by one for each axis."""
    shape = () if jnp.asarray(factor).ndim == 0 else (3,)
    return _embed(jnp.diag(jnp.broadcast_to(_checks.floats("factor", factor, shape), (3,))))


def compose(*matrices: Numbers) -> Float[Array, "4 4"]:
    """The product of 4×4 matrices, of which the last acts first.

    Use it in place of `@`, which a GPU may round to three digits.

    Example:
        >>> compose(translate((1, 0, 0)), scale(2.0))[0].tolist()
        [2.0, 0.0, 0.0, 1.0]
    """
    dtype = _checks.common_dtype(matrices)
    factors = [
        _checks.floats(f"matrices[{i}]", matrix, (4, 4), dtype=dtype)
        for i, matrix in enumerate(matrices)
    ]
    return reduce(partial(jnp.matmul, precision="highest"), factors or [jnp.eye(4, dtype=dtype)])


def _embed(linear: Float[Array, "3 3"]) -> Float[Array, "4 4"]:
    return jnp.eye(4, dtype=linear.dtype).at[:3, :3].set(linear)
