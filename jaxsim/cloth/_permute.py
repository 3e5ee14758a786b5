"""A permutation that transposes to another gather, where plain indexing would scatter."""

from collections.abc import Sequence
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def permute(x: Array, order: Array, inverse: Array) -> Array:
    """`x[..., order]` for a permutation whose inverse is known.

    The tables broadcast against `x`, so that each row may have a permutation of its own.
    """
    leading = tuple(range(x.ndim - order.ndim))
    return _permute_p.bind(x, jnp.expand_dims(order, leading), jnp.expand_dims(inverse, leading))


def _gather(x: Array, order: Array, inverse: Array) -> Array:
    # With one flat index XLA leaves the last axis contiguous, so that its neighbours vectorise.
    # A narrow one is quicker to keep in bounds.
    dtype = jnp.uint16 if x.size < 2**16 else jnp.uint32
    starts = jnp.arange(0, x.size, x.shape[-1], dtype=dtype).reshape(*x.shape[:-1], 1)
    return x.reshape(-1).at[starts + order.astype(dtype)].get(mode="promise_in_bounds")


def _transpose_permute(cotangent: Any, x: Any, order: Array, inverse: Array) -> list[Any]:
    return [_permute_p.bind(ad.instantiate_zeros(cotangent), inverse, order), None, None]


def _batch_permute(args: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
    x, order, inverse = (
        a[None] if axis is None else jnp.moveaxis(a, axis, 0)
        for a, axis in zip(args, axes, strict=True)
    )
    size = next(a.shape[axis] for a, axis in zip(args, axes, strict=True) if axis is not None)
    return _permute_p.bind(jnp.broadcast_to(x, (size, *x.shape[1:])), order, inverse), 0


_permute_p = Primitive("jaxsim_permute")
_permute_p.def_impl(_gather)
_permute_p.def_abstract_eval(lambda x, order, inverse: x)
mlir.register_lowering(_permute_p, mlir.lower_fun(_gather, multiple_results=False))
ad.defjvp(_permute_p, lambda tangent, x, *tables: _permute_p.bind(tangent, *tables), None, None)
ad.primitive_transposes[_permute_p] = _transpose_permute
batching.primitive_batchers[_permute_p] = _batch_permute
