"""Argument checks shared by every layer: shapes always, values wherever they are concrete."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

#: An array, a plain number, or nested tuples or lists of them.
Numbers: TypeAlias = ArrayLike | Sequence[Any]
Sign: TypeAlias = Literal["positive", "non-negative"]


def is_traced(value: Any) -> bool:
    """Whether any part of `value` is unknown until a JAX transformation runs."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def is_float(leaf: Any) -> bool:
    """Whether a pytree's leaf is a floating-point number or array."""
    numeric = isinstance(leaf, float | np.generic | np.ndarray | jax.Array)
    return numeric and jnp.issubdtype(getattr(leaf, "dtype", float), jnp.floating)


def common_dtype(tree: Any) -> Any:
    """The dtype of a pytree's floats together, at least float32. Plain numbers follow arrays."""
    found = [leaf for leaf in jax.tree.leaves(tree) if is_float(leaf)]
    with jax.numpy_dtype_promotion("standard"):
        return jnp.promote_types(jnp.result_type(float, *found), jnp.float32)


def count(name: str, value: Any, *, least: int = 1) -> int:
    """Return `value` as a Python integer of at least `least`."""
    if is_traced(value):
        raise TypeError(
            f"{name} must be a plain integer, but it is traced. "
            "Close over it, or list it in jax.jit's static_argnames."
        )
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{name} must be an integer, but it is {value!r}.")
    if operator.index(value) < least:
        raise ValueError(f"{name} must be at least {least}, but it is {value}.")
    return operator.index(value)


def floats(
    name: str,
    value: Any,
    shape: tuple[int, ...],
    *,
    dtype: Any = None,
    sign: Sign | None = None,
    any_values: bool = False,
) -> jax.Array:
    """Return `value` as a floating-point array of this shape: finite, unless `any_values`."""
    traced = is_traced(value)
    try:
        array = jnp.asarray(value) if traced else np.asarray(value)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be numbers of shape {shape}, but it is {value!r}.") from error
    if not (jnp.issubdtype(array.dtype, jnp.floating) or jnp.issubdtype(array.dtype, jnp.integer)):
        raise TypeError(f"{name} must be real numbers, but it is {value!r}.")
    if array.shape != shape:
        wanted = f"have shape {shape}" if shape else "be a single number"
        raise ValueError(f"{name} must {wanted}, but its shape is {array.shape}.")
    if dtype is None:
        dtype = array.dtype if jnp.issubdtype(array.dtype, jnp.floating) else float
    dtype = jax.dtypes.canonicalize_dtype(dtype)
    if not traced and not any_values:
        _check_values(name, np.asarray(array), dtype, sign)
    return jnp.asarray(array, dtype)


def direction(name: str, value: Any, *, dtype: Any = None) -> jax.Array:
    """Return `value`, a 3-vector of any length but zero, as a unit vector."""
    vector = floats(name, value, (3,), dtype=dtype)
    if not is_traced(value) and not np.any(np.asarray(value, vector.dtype)):
        raise ValueError(f"{name} must be a direction, but it is (0, 0, 0).")
    vector /= jax.lax.stop_gradient(jnp.max(jnp.abs(vector)))  # so that no square underflows
    return vector / jnp.linalg.norm(vector)


def _check_values(name: str, array: np.ndarray, dtype: Any, sign: Sign | None) -> None:
    with np.errstate(over="ignore"):
        rounded = array.astype(dtype, copy=False)
    rules = [("finite", np.isfinite(rounded))]
    if sign is not None:
        rules.append((sign, rounded > 0 if sign == "positive" else rounded >= 0))
    for rule, holds in rules:
        if not holds.all():
            index = tuple(np.argwhere(~holds)[0].tolist())
            where = f"{name}{list(index)}" if index else "it"
            lost = (
                np.isfinite(array[index])
                and array[index] != 0
                and not 0 < abs(rounded[index]) < np.inf
            )
            why = f", too {'large' if rounded[index] else 'small'} for {rounded.dtype}" * bool(lost)
            raise ValueError(f"{name} must be {rule}, but {where} is {array[index]}{why}.")


def indices(name: str, value: Any, size: int, *, of: tuple[str, str]) -> np.ndarray:
    """Return `value` as int32 indices below `size`. `of` names an item, singular and plural."""
    array = np.asarray(value)
    if array.size and not np.issubdtype(array.dtype, np.integer):
        raise TypeError(f"{name} must hold integer indices, but its dtype is {array.dtype}.")
    outside = array[(array < 0) | (array >= size)]
    if outside.size:
        raise ValueError(
            f"{name} holds {of[0]} {outside[0]}, but the mesh has {size} {of[1]} "
            f"(0 to {size - 1}). Indices count from 0, while an OBJ file counts from 1."
        )
    return array.astype(np.int32)


def expect(name: str, value: Any, kind: type, source: str) -> None:
    """Raise unless `value` is a `kind`, which `source` makes."""
    if not isinstance(value, kind):
        raise TypeError(
            f"{name} must be a {kind.__name__}, but it is a {type(value).__name__}. "
            f"Make one with {source}."
        )


def checked_numbers(name: str, value: Numbers, dtype: Any, *, vectors: bool = True) -> Array:
    """`value` as floats with any leading shape, and at least as precise as `dtype`."""
    leaves = jax.tree.leaves(value)
    dtype = jnp.result_type(dtype, *(leaf for leaf in leaves if is_float(leaf)))
    if isinstance(value, jax.Array) and is_float(value):
        array = value.astype(dtype)  # which stays on its device
    else:
        try:
            shape = (jnp if is_traced(value) else np).asarray(value).shape
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must be an array, but its rows differ in length.") from error
        array = floats(name, value, shape, dtype=dtype, any_values=True)
    if vectors and array.shape[-1:] != (3,):
        raise ValueError(f"{name} must have shape (..., 3), but its shape is {array.shape}.")
    return array


def seed_of(name: str, key: Any) -> Array:
    """Two random words from a key."""
    try:
        return jax.random.bits(key, (2,), jnp.uint32)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be one jax.random.key(seed), but it is {key!r}.") from error


def known_zero(value: Any) -> bool:
    """Whether `value` is concrete, and all zero."""
    return not is_traced(value) and not np.asarray(value).any()
