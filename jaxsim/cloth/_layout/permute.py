"""Gathers that transpose to other gathers, where plain indexing would scatter."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def permute(x: Array, order: Array, inverse: Array) -> Array:
    """`x[..., order]` for a permutation whose inverse is known.

    The tables broadcast against `x`, so that each row may have a permutation of its own.
    """
    return gather_sum(x, order[..., None, :], inverse[..., None, :])


def gather_sum(x: Array, table: Array, transposed: Array) -> Array:
    """`x[..., table].sum(axis=-2)`, given the table of the transposed map."""
    leading = tuple(range(x.ndim + 1 - table.ndim))
    return _gather_p.bind(x, jnp.expand_dims(table, leading), jnp.expand_dims(transposed, leading))


def _gather(x: Array, table: Array, transposed: Array) -> Array:
    # With one flat index XLA leaves the last axis contiguous, so that its neighbours vectorise.
    # A narrow one is quicker to keep in bounds.
    dtype = jnp.uint16 if x.size < 2**16 else jnp.uint32
    starts = jnp.arange(0, x.size, x.shape[-1], dtype=dtype).reshape(*x.shape[:-1], 1)
    flat, rows = x.reshape(-1), jnp.unstack(table.astype(dtype), axis=-2)
    return reduce(jnp.add, (flat.at[starts + row].get(mode="promise_in_bounds") for row in rows))


def _transpose(cotangent: Any, x: Any, table: Array, transposed: Array) -> list[Any]:
    return [_gather_p.bind(ad.instantiate_zeros(cotangent), transposed, table), None, None]


def _batch(args: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
    x, *tables = (
        a[None] if axis is None else jnp.moveaxis(a, axis, 0)
        for a, axis in zip(args, axes, strict=True)
    )
    size = next(a.shape[axis] for a, axis in zip(args, axes, strict=True) if axis is not None)
    return _gather_p.bind(jnp.broadcast_to(x, (size, *x.shape[1:])), *tables), 0


_gather_p = Primitive("jaxsim_gather_sum")
_gather_p.def_impl(_gather)
_gather_p.def_abstract_eval(lambda x, table, _: x.update(shape=(*x.shape[:-1], table.shape[-1])))
mlir.register_lowering(_gather_p, mlir.lower_fun(_gather, multiple_results=False))
ad.defjvp(_gather_p, lambda tangent, x, *tables: _gather_p.bind(tangent, *tables), None, None)
ad.primitive_transposes[_gather_p] = _transpose
batching.primitive_batchers[_gather_p] = _batch
