"""Reads and writes by index, under one rule.

An index that is negative, too large or masked reads nothing and writes nothing, in the value and
in every derivative.
"""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim import _trees
from jaxsim._activity import where
from jaxsim._checks import Numbers
from jaxsim.lanes import _arguments
from jaxsim.lanes._wide_sum import DROP, add_in_float64


def gather(source: Any, index: Numbers, *, mask: Numbers | None = None, fill: Any = 0) -> Any:
    """`source[index]` along axis 0, and `fill` where the index is out of range or masked.

    Args:
        source: An array, or a pytree of them.
        index: Integers of any shape. Negative ones do not count from the end.
        mask: False where nothing is to be read. It broadcasts against `index`.
        fill: Broadcasts to the result. For a pytree, one value or one for each leaf.

    Example:
        >>> print(gather([10.0, 20.0], [1, -1, 2, 0]))
        [20.  0.  0. 10.]
    """
    source, index = _trees.rows("source", source), _masked("index", index, mask)
    fill = _values("fill", fill, "source", source, index.shape)
    return jax.tree.map(lambda x, fill: read(x, index, fill), source, fill)


def scatter(target: Any, index: Numbers, value: Any, *, mask: Numbers | None = None) -> Any:
    """A copy of `target` with `value` written at `index`, along axis 0.

    Where lanes share an index the last lane wins, on every device, and only it has a derivative.

    Args:
        target: An array, or a pytree of them.
        index: Integers of any shape. One that is negative or too large writes nothing.
        value: Broadcasts to `index.shape + target.shape[1:]`. For a pytree, one for each leaf.
        mask: False where nothing is to be written. It broadcasts against `index`.

    Example:
        >>> print(scatter(jnp.zeros(3), [2, 2, -1], [1.0, 2.0, 3.0]))
        [0. 0. 2.]
    """
    target, index, value = operands_of_write(target, index, value, mask)
    return jax.tree.map(lambda x, v: _overwrite(x, index, v), target, value)


def scatter_add(
    target: Any,
    index: Numbers,
    value: Any,
    *,
    mask: Numbers | None = None,
    accurate: bool = False,
) -> Any:
    """A copy of `target` with `value` added at `index`. The arguments are those of `scatter`.

    A float32 bin stops growing at about 2²⁴ times what is added to it. `accurate=True` sums in
    float64, whether or not that is enabled, and rounds once.

    Example:
        >>> print(scatter_add(jnp.zeros(3), [2, 2, -1], [1.0, 2.0, 3.0]))
        [0. 0. 3.]
    """
    target, index, value = operands_of_write(target, index, value, mask)

    def add(x: Array, v: Array) -> Array:
        if accurate and jnp.issubdtype(x.dtype, jnp.inexact):
            return add_in_float64(x, index, v)
        return x.at[index].add(v, **DROP)

    return jax.tree.map(lambda x, v: add(x, v) if x.size else x, target, value)


def operands_of_write(
    target: Any, index: Any, value: Any, mask: Any, *, names: tuple[str, str] = ("target", "")
) -> tuple[Any, Array, Any]:
    """Checked arguments, with the lanes on one axis. `names` are the target's, and a prefix."""
    target, index = _trees.rows(names[0], target), _masked(f"{names[1]}index", index, mask)
    value = _values(f"{names[1]}value", value, names[0], target, index.shape)
    flat = jax.tree.map(lambda v: v.reshape(index.size, *v.shape[index.ndim :]), value)
    return target, index.ravel(), flat


@partial(jax.jit, inline=True)
def read(source: Array, index: Array, fill: Array) -> Array:
    """`gather` for checked arrays, where `fill` has the result's shape or none."""
    if not len(source):
        return jnp.broadcast_to(fill, index.shape + source.shape[1:])
    found = source.at[index].get(mode="clip", wrap_negative_indices=False)
    return where((index >= 0) & (index < len(source)), found, fill)


@partial(jax.jit, inline=True)
def _overwrite(target: Array, index: Array, value: Array) -> Array:
    if not target.size:
        return target
    winner = jnp.full(len(target), -1, int).at[index].max(jnp.arange(len(index)), **DROP)
    return read(value, winner, target)


def _masked(name: str, index: Any, mask: Any) -> Array:
    index = _arguments.integers(name, index)
    if mask is None:
        return index
    mask = _arguments.booleans("mask", mask)
    try:
        mask, index = jnp.broadcast_arrays(mask, index)
    except ValueError as error:
        raise ValueError(
            f"mask has shape {mask.shape}, which does not match the shape {index.shape} of {name}."
        ) from error
    return jnp.where(mask, index, -1)


def _values(name: str, value: Any, tree_name: str, tree: Any, lanes: tuple[int, ...]) -> Any:
    """`value` with one row, for each of the `lanes`, of each leaf of `tree`."""
    structure: Any = jax.tree.structure(tree)
    try:
        shared = jax.tree_util.all_leaves([value])
        leaves = [value] * structure.num_leaves if shared else structure.flatten_up_to(value)
    except ValueError as error:
        raise TypeError(
            f"{name} must have the structure of {tree_name}, {structure}, "
            f"but it has {jax.tree.structure(value)}."
        ) from error

    def conform(path: str, x: Array, v: Any) -> Array:
        shape, plain = lanes + x.shape[1:], type(v) is int
        if plain and v == 0:  # the one number that every dtype has, keys included
            return jnp.zeros(shape, x.dtype)
        v = _trees.array(name + path, jnp.asarray(v, x.dtype) if plain else v)
        if v.size and _kind(v.dtype) > _kind(x.dtype):
            raise TypeError(
                f"{name}{path} has dtype {v.dtype}, which {tree_name}{path}, of dtype {x.dtype}, "
                "cannot hold. Convert one of them with astype."
            )
        if v.ndim > len(shape) or any(
            n not in (1, m) for n, m in zip(v.shape[::-1], shape[::-1], strict=False)
        ):
            raise ValueError(
                f"{name}{path} has shape {v.shape}, but must broadcast to {shape}: the index's "
                f"shape {lanes}, then the shape {x.shape[1:]} of a row of {tree_name}{path}."
            )
        return jnp.broadcast_to(jnp.asarray(v, x.dtype), shape)

    return _trees.map_named(conform, "", tree, jax.tree.unflatten(structure, leaves))


def _kind(dtype: Any) -> int:
    kinds = (jnp.bool_, jnp.integer, jnp.floating, jnp.complexfloating)
    return next((i for i, kind in enumerate(kinds) if jnp.issubdtype(dtype, kind)), len(kinds))
