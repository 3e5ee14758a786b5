"""A weighted sum of texels, whose derivatives of every order are made of three kernels.

The form `Σ samples[n, c, p] · weights[n, k, p] · texels[n, c, index[n, k, p]]` is linear in each of
its three arrays. One primitive takes any two of them and gives the form's gradient for the third:
the samples themselves, or one of their two adjoints. Plain autodiff would instead keep every tap's
texels for the backward pass, and scatter each tap into an image of its own.
"""

from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir
from jaxtyping import Array, Float, Int

from jaxsim._varying import varying_with
from jaxsim.interpolate import _kernels

_ROLES = ("texels", "weights", "samples")


def blend(
    index: Int[Array, "n k p"], texels: Float[Array, "n c s"], weights: Float[Array, "n k p"]
) -> Float[Array, "n c p"]:
    """`Σₖ weights[n, k, p] · texels[n, c, index[n, k, p]]`, where index -1 reads zero."""
    return _bind(index, texels, weights, result="samples", size=texels.shape[2])


def _bind(*arrays: Array, result: str, size: int) -> Array:
    """The array named by `result`, from the index and the other two. `size` counts texels."""
    # Under shard_map, the gradient of an array that the devices share must be summed over them.
    return _blend_p.bind(*varying_with(arrays, arrays), result=result, size=size)


def _others(role: str) -> list[str]:
    return [other for other in _ROLES if other != role]


def _shape(index: Any, first: Any, second: Any, result: str, size: int) -> tuple[int, ...]:
    batch, _, points = index.shape
    if result == "weights":
        return index.shape
    return (
        (batch, first.shape[1], points) if result == "samples" else (batch, second.shape[1], size)
    )


def _abstract(index: Any, first: Any, second: Any, *, result: str, size: int) -> Any:
    return first.update(shape=_shape(index, first, second, result, size), weak_type=False)


def _evaluate(
    index: Array, first: Array, second: Array, *, result: str, size: int, cpu: bool = False
) -> Array:
    if not first.size or not second.size:
        return jnp.zeros_like(first, shape=_shape(index, first, second, result, size))
    if result == "samples":
        return _kernels.gather(index, first, second, cpu=cpu)
    if result == "weights":
        return _kernels.correlate(index, first, second, cpu=cpu)
    return _kernels.scatter(index, first, second, size, cpu=cpu)


def _transpose(
    cotangent: Any, index: Array, first: Any, second: Any, *, result: str, size: int
) -> list[Array | None]:
    given = dict(zip(_others(result), (first, second), strict=True))
    (wanted,) = (role for role, x in given.items() if ad.is_undefined_primal(x))
    arrays = given | {result: ad.instantiate_zeros(cotangent)}
    adjoint = _bind(index, *(arrays[role] for role in _others(wanted)), result=wanted, size=size)
    return [None, *(adjoint if role == wanted else None for role in given)]


def _batch(
    arrays: Sequence[Array], axes: Sequence[int | None], *, result: str, size: int
) -> tuple[Array, int]:
    """The mapped axis joins the points if they share their texels, and else the images."""
    count = next(x.shape[axis] for x, axis in zip(arrays, axes, strict=True) if axis is not None)
    shared = result != "texels" and axes[1] is None
    at = 2 if shared else 0

    def join(x: Array, axis: int | None) -> Array:
        x = lax.broadcast(x, (count,)) if axis is None else jnp.moveaxis(x, axis, 0)
        return lax.collapse(jnp.moveaxis(x, 0, at), at, at + 2)

    index, first, second = arrays
    first = first if shared else join(first, axes[1])
    joined = _bind(join(index, axes[0]), first, join(second, axes[2]), result=result, size=size)
    each = [n for axis, n in enumerate(index.shape) if axis != axes[0]][at]
    return joined.reshape(*joined.shape[:at], count, each, *joined.shape[at + 1 :]), at


_blend_p = Primitive("jaxsim_blend")
_blend_p.def_impl(_evaluate)
_blend_p.def_abstract_eval(_abstract)
mlir.register_lowering(_blend_p, mlir.lower_fun(_evaluate, multiple_results=False))
mlir.register_lowering(
    _blend_p, mlir.lower_fun(partial(_evaluate, cpu=True), multiple_results=False), platform="cpu"
)
ad.defjvp(
    _blend_p,
    None,
    lambda tangent, index, first, second, **params: _bind(index, tangent, second, **params),
    lambda tangent, index, first, second, **params: _bind(index, first, tangent, **params),
)
ad.primitive_transposes[_blend_p] = _transpose
batching.primitive_batchers[_blend_p] = _batch
