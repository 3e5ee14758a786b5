"""Maxima and minima, whose derivative comes from the winning entries alone."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim import _trees
from jaxsim._checks import Numbers
from jaxsim.lanes._indexing import operands_of_write, read
from jaxsim.lanes._wide_sum import DROP


def reduce_max(
    x: Numbers,
    *,
    axis: int | Sequence[int] | None = None,
    ties: Literal["share", "each"] = "share",
) -> Array:
    """The largest entry along `axis`, or of all. Of no entries it is the dtype's lowest value.

    Tied entries share the derivative equally. With `ties="each"` every one gets the whole of it.

    Example:
        >>> x = jnp.array([1.0, 8.0, 8.0])
        >>> print(jax.grad(reduce_max)(x), jax.grad(lambda x: reduce_max(x, ties="each"))(x))
        [0.  0.5 0.5] [0. 1. 1.]
    """
    return _reduce("max", x, axis, ties)


def reduce_min(
    x: Numbers,
    *,
    axis: int | Sequence[int] | None = None,
    ties: Literal["share", "each"] = "share",
) -> Array:
    """The smallest entry, as for `reduce_max`. Of no entries it is the dtype's highest value."""
    return _reduce("min", x, axis, ties)


def scatter_max(target: Any, index: Numbers, value: Any, *, mask: Numbers | None = None) -> Any:
    """A copy of `target`, raised to `value` at `index`. The arguments are those of `scatter`.

    Tied entries, the target's included, share the derivative equally.

    Example:
        >>> print(scatter_max(jnp.zeros(3), [2, 2, 0], [1.0, 2.0, -3.0]))
        [0. 0. 2.]
    """
    return _scatter("max", *operands_of_write(target, index, value, mask))


def scatter_min(target: Any, index: Numbers, value: Any, *, mask: Numbers | None = None) -> Any:
    """A copy of `target`, lowered to `value` at `index`, as for `scatter_max`."""
    return _scatter("min", *operands_of_write(target, index, value, mask))


def _reduce(kind: str, x: Any, axis: Any, ties: str) -> Array:
    if ties not in ("share", "each"):
        raise ValueError(f'ties must be "share" or "each", but it is {ties!r}.')
    x = _trees.array("x", x)
    axis = tuple(axis) if isinstance(axis, Sequence) else axis
    if jnp.issubdtype(x.dtype, jnp.floating):
        return _extremum(kind, axis, ties, x)
    return _extremum.fun(kind, axis, ties, x)


@partial(jax.custom_jvp, nondiff_argnums=(0, 1, 2))
def _extremum(kind: str, axis: Any, ties: str, x: Array) -> Array:
    low: Any
    high: Any
    if jnp.issubdtype(x.dtype, jnp.integer):
        low, high = map(x.dtype.type, (jnp.iinfo(x.dtype).min, jnp.iinfo(x.dtype).max))
    else:
        low, high = (False, True) if x.dtype == bool else (-jnp.inf, jnp.inf)
    return x.max(axis, initial=low) if kind == "max" else x.min(axis, initial=high)


@_extremum.defjvp
def _extremum_jvp(kind: str, axis: Any, ties: str, primals: Any, tangents: Any) -> Any:
    (x,), (dx,) = primals, tangents
    best = _extremum(kind, axis, ties, x)
    won = _won(x, best if axis is None else jnp.expand_dims(best, axis))
    total = jnp.where(won, dx, 0).sum(axis)
    return best, total if ties == "each" else _share(total, won.sum(axis))


@partial(jax.jit, static_argnums=0, inline=True)
def _scatter(kind: str, target: Any, index: Array, value: Any) -> Any:
    def one(x: Array, v: Array) -> Array:
        floating = jnp.issubdtype(x.dtype, jnp.floating)
        return (_binned if floating else _binned.fun)(kind, x, index, v) if x.size else x

    return jax.tree.map(one, target, value)


@partial(jax.custom_jvp, nondiff_argnums=(0,))
def _binned(kind: str, target: Array, index: Array, value: Array) -> Array:
    return getattr(target.at[index], kind)(value, **DROP)


@_binned.defjvp
def _binned_jvp(kind: str, primals: Any, tangents: Any) -> tuple[Array, Array]:
    (target, index, value), (d_target, _, d_value) = primals, tangents
    best = _binned(kind, target, index, value)
    kept, won = _won(target, best), _won(value, read(best, index, value))
    total = jnp.where(kept, d_target, 0).at[index].add(jnp.where(won, d_value, 0), **DROP)
    return best, _share(total, kept.astype(int).at[index].add(won.astype(int), **DROP))


def _won(x: Array, best: Array) -> Array:
    return (x == best) | jnp.isnan(x)  # a NaN wins, as it does in the value


def _share(total: Array, winners: Array) -> Array:
    wide = jnp.promote_types(total.dtype, jnp.float32)  # float16 cannot hold a large count
    return (total.astype(wide) / jnp.maximum(winners, 1).astype(wide)).astype(total.dtype)
