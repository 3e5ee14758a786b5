"""Predicates, indices and lane axes, checked."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim._trees import array


def booleans(name: str, value: Any) -> Array:
    result = array(name, value)
    if result.dtype != bool and not _is_empty_list(value):
        raise TypeError(
            f"{name} must be boolean, but its dtype is {result.dtype}. Compare it, as in x > 0."
        )
    return result.astype(bool)


def integers(name: str, value: Any) -> Array:
    """`value` as signed integers of 32 bits or more. No index wraps into range on the way."""
    if isinstance(value, int) and not isinstance(value, bool):
        value = min(max(value, -1), 2**63 - 1)
    on_device = any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(value))
    found = array(name, value) if on_device else np.asarray(value)
    if not jnp.issubdtype(found.dtype, jnp.integer) and not _is_empty_list(value):
        remedy = "Pass booleans as mask=." if found.dtype == bool else "Round it, and use astype."
        raise TypeError(f"{name} must be integers, but its dtype is {found.dtype}. {remedy}")
    dtype = jax.dtypes.canonicalize_dtype(np.int64 if found.dtype.itemsize > 4 else np.int32)
    if isinstance(found, np.ndarray):
        found = np.clip(found.astype(np.int64), -1, np.iinfo(dtype).max)
    return jnp.asarray(found.astype(dtype))


def lane_axes(tree: Any) -> Any:
    """`vmap`'s `in_axes`: a single number is shared by all lanes."""
    return jax.tree.map(lambda x: 0 if x.ndim else None, tree)


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not value
