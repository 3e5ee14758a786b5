"""Watching a value, and the cotangent that comes back to it."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

__all__ = ["watch"]

_Tree = TypeVar("_Tree")
_Report = Callable[[dict[int, Any]], None]


def watch(x: _Tree, name: str, *, sink: Callable[[str, str, Any], object] | None = None) -> _Tree:
    """Report `x` whenever it is computed, and its cotangent on the way back. Neither changes.

    Use the result in place of `x`, or no cotangent passes. Under `vmap` one report holds the whole
    batch, and under `scan` each step has its own. `jax.effects_barrier()` waits for all reports.

    Args:
        x: A pytree.
        name: A label.
        sink: Called as `sink(name, kind, tree)`, where `kind` is "value" or "cotangent" and `tree`
            is like `x`, in NumPy arrays. A leaf with no cotangent is None. The default prints.

    Example:
        >>> _ = jax.grad(lambda x: watch(2 * x, "y") ** 2)(3.0)
        y value: 6.0
        y cotangent: 12.0
    """
    if not isinstance(name, str):
        raise TypeError(f"name must be a string, but it is {name!r}.")
    if sink is not None and not callable(sink):
        raise TypeError(f"sink must be a function of (name, kind, tree), but it is {sink!r}.")
    leaves, structure = jax.tree.flatten(x)
    arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, Array)}
    others = [None if i in arrays else leaf for i, leaf in enumerate(leaves)]

    def deliver(kind: str, rest: list[Any], found: dict[int, Any]) -> None:
        merged = [np.array(found[i]) if i in found else leaf for i, leaf in enumerate(rest)]
        (sink or _print)(name, kind, jax.tree.unflatten(structure, merged))

    _send(partial(deliver, "value", others), arrays)
    traced = {i: leaf for i, leaf in arrays.items() if isinstance(leaf, jax.core.Tracer)}
    tapped = _tap(partial(deliver, "cotangent", [None] * len(leaves)), traced)
    return jax.tree.unflatten(structure, [tapped.get(i, leaf) for i, leaf in enumerate(leaves)])


def _print(name: str, kind: str, tree: Any) -> None:
    for path, leaf in jax.tree.leaves_with_path(tree):
        # NumPy abbreviates a long array, which could hide the entries that matter most.
        inexact = isinstance(leaf, np.ndarray) and jnp.issubdtype(leaf.dtype, jnp.inexact)
        bad = np.count_nonzero(~np.isfinite(leaf)) if inexact else 0
        note = f" ({bad} of {leaf.size} not finite)" if bad else ""
        print(f"{name}{jax.tree_util.keystr(path)} {kind}: {leaf}{note}", flush=True)


def _send(report: _Report, arrays: dict[int, Array]) -> None:
    """Pass `arrays` to the host. `jax.debug.callback` alone would unroll a `vmap`."""

    @jax.custom_batching.custom_vmap
    def send(arrays: dict[int, Array]) -> tuple[()]:
        jax.debug.callback(report, arrays)
        return ()

    send.def_vmap(lambda size, batched, arrays: (send(arrays), ()))
    send(jax.tree.map(_plain, arrays))


def _plain(x: Array) -> Array:
    is_key = jnp.issubdtype(x.dtype, jax.dtypes.prng_key)
    return jax.random.key_data(x) if is_key else lax.stop_gradient(x)


def _tap(report: _Report, leaves: dict[int, Any]) -> dict[int, Any]:
    """The identity, whose transpose reports. `custom_vjp` would rule out forward mode."""
    tapped = _tap_p.bind(*leaves.values(), report=report, keys=tuple(leaves)) if leaves else ()
    return dict(zip(leaves, tapped, strict=True))


def _tap_jvp(xs: Sequence[Any], ts: Sequence[Any], *, report: _Report, keys: Sequence[int]) -> Any:
    tangents = dict(zip(keys, ts, strict=True))
    tangents |= _tap(report, {i: t for i, t in tangents.items() if not isinstance(t, ad.Zero)})
    return _tap_p.bind(*xs, report=report, keys=keys), list(tangents.values())


def _transpose_tap(cts: Sequence[Any], *xs: Any, report: _Report, keys: Sequence[int]) -> Any:
    _send(report, dict(zip(keys, map(ad.instantiate_zeros, cts), strict=True)))
    return [ct if ad.is_undefined_primal(x) else None for ct, x in zip(cts, xs, strict=True)]


_tap_p = Primitive("jaxsim_watch")
_tap_p.multiple_results = True
_tap_p.def_impl(lambda *xs, **params: xs)
_tap_p.def_abstract_eval(lambda *xs, **params: xs)
mlir.register_lowering(_tap_p, lambda context, *xs, **params: xs)
ad.primitive_jvps[_tap_p] = _tap_jvp
ad.primitive_transposes[_tap_p] = _transpose_tap
batching.primitive_batchers[_tap_p] = lambda xs, axes, **params: (_tap_p.bind(*xs, **params), axes)
