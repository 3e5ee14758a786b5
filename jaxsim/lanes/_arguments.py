"""Arguments as arrays, and errors that name the leaf at fault."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.tree_util import keystr

_PLAIN = bool | int | float | complex | np.generic


def named_leaves(name: str, tree: Any) -> list[tuple[str, Any]]:
    return [(name + keystr(path), leaf) for path, leaf in jax.tree.leaves_with_path(tree)]


def map_named(fn: Callable[..., Any], name: str, tree: Any, *rest: Any) -> Any:
    """`jax.tree.map` that passes each leaf's name first."""
    return jax.tree.map_with_path(lambda path, *xs: fn(name + keystr(path), *xs), tree, *rest)


def array(name: str, value: Any) -> Array:
    try:
        return jnp.asarray(value)
    except (TypeError, ValueError, OverflowError) as error:
        raise TypeError(f"{name} must be an array or a number, but it is {value!r}.") from error


def arrays(name: str, tree: Any) -> Any:
    return map_named(array, name, tree)


def rows(name: str, tree: Any) -> Any:
    """`tree` as arrays to index along axis 0. A list of plain numbers is one array."""
    if isinstance(tree, list | tuple) and all(isinstance(x, _PLAIN) for x in jax.tree.leaves(tree)):
        tree = array(name, tree)
    tree = arrays(name, tree)
    for label, leaf in named_leaves(name, tree):
        if not leaf.ndim:
            raise ValueError(f"{label} needs an axis to index, but it is a single number.")
    return tree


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


def lane_count(leaves: list[tuple[str, Array]]) -> int | None:
    """The length of axis 0 in every leaf that has one, or None if none does."""
    counts = [(name, len(leaf)) for name, leaf in leaves if leaf.ndim]
    for name, count in counts:
        if count != counts[0][1]:
            raise ValueError(
                f"{name} has {count} lanes, but {counts[0][0]} has {counts[0][1]}. Axis 0 of every "
                "array is the lane axis: close over an array that the lanes share."
            )
    return counts[0][1] if counts else None


def lane_axes(tree: Any) -> Any:
    """`vmap`'s `in_axes`: a single number is shared by all lanes."""
    return jax.tree.map(lambda x: 0 if x.ndim else None, tree)


def _is_empty_list(value: Any) -> bool:
    return isinstance(value, list | tuple) and not value
