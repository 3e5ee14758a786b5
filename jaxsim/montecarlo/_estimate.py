"""The mean of the samples, and its standard error."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Estimate:
    """An integral. Both fields have the structure and the shapes of the integrand's result.

    Attributes:
        value: The estimate.
        stderr: Its standard error, rounding included. Two of them cover the truth about 95% of
            the time. It is infinite for a single sample.
    """

    value: Any
    stderr: Any


def mean_and_error(sums: Array, counts: np.ndarray, dimensions: int) -> tuple[Array, Array]:
    """The mean of all samples, and its error, from the spread between the groups.

    `sums` starts with the axes of `counts`: the groups, and the slots of each.
    """
    slots = sums / _column(counts, sums)
    weights = counts / counts.sum()
    shares = weights.sum(axis=1)
    # The second pass finds what rounding took from the first.
    rough = lax.stop_gradient(_weigh(weights, slots))
    rest = _column(weights / shares[:, None], slots) * (slots - rough[None, None])
    groups = rest.sum(axis=1)
    correction = _weigh(shares, groups)

    size, freedom = _weigh(weights, jnp.abs(slots)), len(counts) - 1
    if not freedom:
        return rough + correction, jnp.full_like(size, jnp.inf)
    floats = jnp.finfo(size.dtype)
    nothing = size < floats.tiny
    unit = lax.stop_gradient(jnp.where(nothing, 1, size))  # in which every square is in range
    deviations = (groups - correction[None]) / unit[None]
    squares = _weigh(shares, (deviations * deviations.conj()).real)
    spread = _student(freedom) ** 2 / freedom * squares
    # What rounding does to every group alike is not in their spread. Each axis's width adds to it.
    rounding = (dimensions + 3) / 4 * (float(floats.eps) * (size / unit)) ** 2
    error = unit * jnp.sqrt(jnp.where(nothing, 1, spread + rounding))
    return rough + correction, jnp.where(nothing, 0, error)


def _student(freedom: int) -> float:
    """How much wider than ±2 Student's t must be to cover as much, by Fisher's series."""
    return 1 + 1.25 / freedom + 1.53 / freedom**2 + 1.43 / freedom**3 if freedom < 32 else 1.0


def _weigh(weights: np.ndarray, x: Array) -> Array:
    return jnp.sum(_column(weights, x) * x, axis=range(weights.ndim))


def _column(table: np.ndarray, like: Array) -> Array:
    """`table` for the leading axes of `like`, or one number if all its entries are equal."""
    trailing = (1,) * (like.ndim - table.ndim)
    if np.all(table == table.flat[0]):
        return jnp.asarray(table.flat[0], like.dtype)
    return jnp.asarray(table.reshape(table.shape + trailing), like.dtype)
