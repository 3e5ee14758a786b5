"""Float64 work inside a float32 program.

`jax.enable_x64` covers tracing alone: JAX differentiates, batches and lowers a program later, and
would round its constants then. So the work goes behind a primitive whose every rule enables it.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.core import ShapedArray
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir


def in_double(fn: Callable[..., Any], dtype: Any, *args: Any) -> Any:
    """`fn(*args)` with the arguments' floats in float64, and the result's rounded to `dtype`.

    `fn` must not close over traced values. To keep a result exact, return `to_bits` of it.
    """
    if jax.dtypes.canonicalize_dtype(jnp.float64) == jnp.float64:
        return _cast(fn(*_cast(args, jnp.float64)), dtype)
    leaves, structure = jax.tree.flatten(args)
    found = []

    def flat(*leaves: Array) -> list[Array]:
        result = fn(*_cast(jax.tree.unflatten(structure, leaves), jnp.float64))
        found.append(jax.tree.structure(result))
        return jax.tree.leaves(_cast(result, dtype))

    results = _call(flat, leaves)
    return jax.tree.unflatten(found[0], results)


def to_bits(value: Array) -> Array:
    """A float64 array as pairs of integers, which survive outside `in_double`."""
    return lax.bitcast_convert_type(value, jnp.uint32)


def from_bits(bits: Array) -> Array:
    return lax.bitcast_convert_type(bits, jnp.float64)


def _cast(tree: Any, dtype: Any) -> Any:
    return jax.tree.map(lambda x: x.astype(dtype) if _is_float(x) else x, tree)


def _is_float(value: Any) -> bool:
    return jnp.issubdtype(value.dtype, jnp.floating)


def _call(fn: Callable[..., Sequence[Array]], args: Sequence[Array]) -> list[Array]:
    args = [jnp.asarray(x) for x in args]
    traced_once = jax.jit(lambda *xs: list(fn(*xs)))
    with jax.enable_x64():
        results = traced_once.eval_shape(*(jax.ShapeDtypeStruct(x.shape, x.dtype) for x in args))
    avals = tuple(ShapedArray(x.shape, x.dtype) for x in results)
    return _double_p.bind(*args, fn=traced_once, avals=avals)


def _partly(fn: Callable[..., Any], known: Sequence[Any], places: Sequence[int]) -> Callable:
    """`fn` of the arguments at `places`, with `known` for the others."""

    def partly(*given: Array) -> Any:
        others, chosen = iter(known), dict(zip(places, given, strict=True))
        count = len(known) + len(places)
        return fn(*(chosen[i] if i in chosen else next(others) for i in range(count)))

    return partly


def _run(*args: Array, fn: Callable, avals: tuple) -> list[Array]:
    with jax.enable_x64():
        return fn(*args)


def _lower(context: Any, *args: Any, fn: Callable, avals: tuple) -> Any:
    with jax.enable_x64():
        return mlir.lower_fun(fn)(context, *args)


def _jvp(args: Sequence[Array], tangents: Sequence[Any], *, fn: Callable, avals: tuple) -> tuple:
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]
    still = [x for i, x in enumerate(args) if i not in moving]

    def forward(*xs: Array) -> list[Array]:
        known, points, steps = xs[: len(still)], xs[len(still) : len(args)], xs[len(args) :]
        return list(filter(_is_float, jax.jvp(_partly(fn, known, moving), points, steps)[1]))

    given = [*still, *(args[i] for i in moving), *(tangents[i] for i in moving)]
    slopes = iter(_call(forward, given))
    return _double_p.bind(*args, fn=fn, avals=avals), [
        next(slopes) if _is_float(aval) else ad.Zero(aval.to_tangent_aval()) for aval in avals
    ]


def _transpose(cotangents: Sequence[Any], *args: Any, fn: Callable, avals: tuple) -> list[Any]:
    linear = [i for i, x in enumerate(args) if ad.is_undefined_primal(x)]
    known = [x for i, x in enumerate(args) if i not in linear]
    shapes = [jax.ShapeDtypeStruct(args[i].aval.shape, args[i].aval.dtype) for i in linear]

    used = [i for i, cotangent in enumerate(cotangents) if not isinstance(cotangent, ad.Zero)]
    if not used:
        return [None] * len(args)

    def backward(*xs: Array) -> Sequence[Array]:
        def forward(*steps: Array) -> list[Array]:
            results = _partly(fn, xs[: len(known)], linear)(*steps)
            return [results[i] for i in used]

        return jax.linear_transpose(forward, *shapes)(list(xs[len(known) :]))

    results = iter(_call(backward, [*known, *(cotangents[i] for i in used)]))
    return [next(results) if i in linear else None for i in range(len(args))]


def _batch(args: Sequence[Array], axes: Sequence[Any], *, fn: Callable, avals: tuple) -> tuple:
    return _call(jax.vmap(fn, tuple(axes)), args), [0] * len(avals)


_double_p = Primitive("jaxsim_double")
_double_p.multiple_results = True
_double_p.def_impl(_run)
_double_p.def_abstract_eval(lambda *args, fn, avals: avals)
mlir.register_lowering(_double_p, _lower)
ad.primitive_jvps[_double_p] = _jvp
ad.primitive_transposes[_double_p] = _transpose
batching.primitive_batchers[_double_p] = _batch
