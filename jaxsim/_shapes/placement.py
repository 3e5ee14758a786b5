"""The affine matrix that places an analytic shape."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import _checks
from jaxsim._checks import Numbers


def checked_placement(name: str, to_world: Numbers) -> Array:
    """`to_world` as a 4×4 array, checked to be invertible and affine if it is concrete."""
    matrix = _checks.floats(name, to_world, (4, 4))
    if _checks.is_traced(to_world):
        return matrix
    values = np.asarray(to_world, _checks.common_dtype(matrix))
    if not is_affine(values):
        raise ValueError(
            f"{name} must be affine, with a last row of (0, 0, 0, 1), but that row is "
            f"{tuple(values[3].tolist())}. The translation belongs in the last column."
        )
    if not is_invertible(values):
        raise ValueError(
            f"{name} must be invertible, but its linear part {values[:3, :3].tolist()} is "
            "singular. Use no scale of 0, even along a flat shape's z."
        )
    return matrix


def is_affine(matrix: Any) -> Any:
    """Whether the last row is (0, 0, 0, 1), give or take a numerical inverse's rounding."""
    return (abs(matrix[3] - np.eye(4, dtype=matrix.dtype)[3]) < 1e-4).all()


def is_invertible(matrix: Any) -> Any:
    """Whether the three axes are independent beyond rounding. It takes NumPy or JAX arrays."""
    xp, limits = matrix.__array_namespace__(), jnp.finfo(matrix.dtype)
    lengths = abs(matrix[:3, :3]).max(axis=0, keepdims=True)
    x, y, z = (matrix[:3, :3] / xp.maximum(lengths, limits.tiny)).T
    return (abs((xp.cross(x, y) * z).sum()) > 8 * limits.eps) & (lengths > limits.tiny).all()
