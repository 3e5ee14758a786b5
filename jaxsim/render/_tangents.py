"""Values and derivatives that come from different formulas."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax

_Tree = TypeVar("_Tree")


def with_derivative(value: _Tree, like: _Tree) -> _Tree:
    """`value`, with the derivative of `like`. A plain render never computes `like`."""
    return jax.tree.map(_borrow, lax.stop_gradient(value), like)


def growth(x: Array) -> Array:
    """1, with the relative derivative of `x`, which must not be 0."""
    return with_derivative(jnp.ones_like(x), x * (1 / lax.stop_gradient(x)))


@jax.custom_jvp
def _borrow(value: Array, like: Array) -> Array:
    return value


@_borrow.defjvp
def _borrow_jvp(primals: Any, tangents: Any) -> Any:
    return primals[0], tangents[1]
