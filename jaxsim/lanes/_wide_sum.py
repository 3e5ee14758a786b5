"""A scatter-add that sums in float64, whether or not the user has enabled it.

JAX's transformations would narrow a float64 value again, so the wide part is a linear primitive
and exists only in its lowering.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

#: For `Array.at`. With `mode="drop"` alone, negative indices would still count from the end.
DROP: dict[str, Any] = {"mode": "drop", "wrap_negative_indices": False}


@partial(jax.jit, inline=True)
def add_in_float64(target: Array, index: Array, value: Array) -> Array:
    """`target.at[index].add(value)` for a 1-D index, rounded once."""
    return _add_p.bind(target, index, value)


def _add(target: Array, index: Array, value: Array) -> Array:
    """Axes of `index` before the last are batch axes, which all three arguments have."""
    if index.ndim > 1:
        return jax.vmap(_add)(target, index, value)
    return target.at[index].add(value, **DROP)


def _add_wide(target: Array, index: Array, value: Array) -> Array:
    wide = jnp.promote_types(target.dtype, jnp.float64)
    return _add(target.astype(wide), index, value.astype(wide)).astype(target.dtype)


def _evaluate(*args: Array) -> Array:
    with jax.disable_jit(False):
        return add_in_float64(*args)


def _lower(context: Any, *args: Any) -> Any:
    with jax.enable_x64():
        return mlir.lower_fun(_add_wide, multiple_results=False)(context, *args)


def _jvp(primals: Sequence[Array], tangents: Sequence[Any]) -> tuple[Array, Array]:
    target, value = map(ad.instantiate_zeros, tangents[::2])
    return add_in_float64(*primals), add_in_float64(target, primals[1], value)


def _transpose(cotangent: Any, target: Any, index: Array, value: Any) -> list[Array | None]:
    cotangent, to_value = ad.instantiate_zeros(cotangent), None
    if ad.is_undefined_primal(value):
        add = partial(_add, jnp.zeros_like(cotangent), index)
        (to_value,) = jax.linear_transpose(add, value.aval)(cotangent)
    return [cotangent if ad.is_undefined_primal(target) else None, None, to_value]


def _batch(args: Sequence[Array], axes: Sequence[int | None]) -> tuple[Array, int]:
    pairs = list(zip(args, axes, strict=True))
    size = next(x.shape[axis] for x, axis in pairs if axis is not None)
    return add_in_float64(*(batching.bdim_at_front(x, axis, size) for x, axis in pairs)), 0


_add_p = Primitive("jaxsim_add_in_float64")
_add_p.def_impl(_evaluate)
_add_p.def_abstract_eval(lambda target, index, value: target)
mlir.register_lowering(_add_p, _lower)
ad.primitive_jvps[_add_p] = _jvp
ad.primitive_transposes[_add_p] = _transpose
batching.primitive_batchers[_add_p] = _batch
