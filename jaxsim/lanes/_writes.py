"""What a callback adds to an `into=` buffer: `(index, value)`, scattered outside of the lanes."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim.lanes._indexing import operands_of_write


def split(name: str, returned: Any, into: Any) -> tuple[Any, Any]:
    """What a callback returned, as its result and its writes."""
    if into is None:
        return returned, None
    if not (_is_pair(returned) and _is_pair(returned[1])):
        raise TypeError(
            f"With into=, {name} must return (result, (index, value)), but it returns "
            f"{jax.tree.structure(returned)}. The index -1 writes nothing."
        )
    return returned[0], returned[1]


def count(writes: Any) -> int:
    return sum(index.size for index in jax.tree.leaves(writes[0]))


def flatten(name: str, writes: Any, into: Any, count: int | None = None) -> tuple[Array, Any]:
    """One lane's writes along one axis, padded to `count` with writes to nowhere."""
    index, value = writes
    _, index, value = operands_of_write(into, index, value, None, names=("into", f"{name}'s "))
    spare = 0 if count is None else count - len(index)
    padded = jax.tree.map(lambda v: jnp.pad(v, [(0, spare)] + [(0, 0)] * (v.ndim - 1)), value)
    return jnp.pad(index.astype(int), (0, spare), constant_values=-1), padded


def nowhere(into: Any, count: int) -> tuple[Array, Any]:
    """`count` writes that change nothing."""
    zeros = jax.tree.map(lambda x: jnp.zeros((count, *x.shape[1:]), x.dtype), into)
    return jnp.full(count, -1, int), zeros


def _is_pair(value: Any) -> bool:
    return isinstance(value, tuple | list) and len(value) == 2
