"""A user's function for one lane, traced once, with what it closes over laid open."""

from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun
from jax.tree_util import PyTreeDef

from jaxsim import _checks
from jaxsim.lanes._arguments import map_named, named_leaves


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Callback:
    """A function as a pytree, so that closed-over lane data is masked as an operand is."""

    closed_over: list[Any]
    jaxpr: Jaxpr = field(metadata={"static": True})
    structure: PyTreeDef = field(metadata={"static": True})

    def __call__(self, *args: Any) -> Any:
        run = jaxpr_as_fun(ClosedJaxpr(self.jaxpr, self.closed_over))
        return jax.tree.unflatten(self.structure, run(*jax.tree.leaves(args)))

    @property
    def result(self) -> Any:
        """The shapes and dtypes that a call returns."""
        return jax.tree.unflatten(self.structure, [_type(v.aval) for v in self.jaxpr.outvars])


def trace(name: str, fn: Any, args: tuple[Any, ...], *, batched: bool) -> Callback:
    """Trace `fn` on one lane of `args`."""
    if not callable(fn):
        raise TypeError(f"{name} must be a function, but it is {fn!r}.")
    closed, result = jax.make_jaxpr(fn, return_shape=True)(*one_lane(args, batched=batched))
    closed_over = list(closed.consts)
    if _checks.is_traced(closed_over):
        # Newer JAX stores the values in the jaxpr, where caches would keep tracers alive.
        closed = ClosedJaxpr(closed.jaxpr, [None] * len(closed_over))
    return Callback(closed_over, closed.jaxpr, jax.tree.structure(result))


def common_type(first: Any, second: Any, names: tuple[str, str], leaf_name: str) -> Any:
    """The shapes and dtypes that two pytrees share. A plain number takes the other's precision."""
    if jax.tree.structure(first) != jax.tree.structure(second):
        raise TypeError(
            f"{names[0]} and {names[1]} must have the same structure, but "
            f"{_difference(first, second, names, leaf_name)}."
        )

    def common(name: str, a: Any, b: Any) -> Any:
        if a.shape == b.shape:
            if b.weak_type and _same_kind(a.dtype, b.dtype):
                return a
            if a.dtype == b.dtype or (a.weak_type and _same_kind(a.dtype, b.dtype)):
                return b
        what, x, y = (
            ("dtype", a.dtype, b.dtype) if a.shape == b.shape else ("shape", a.shape, b.shape)
        )
        raise TypeError(
            f"{name} has {what} {x} in {names[0]}, but {y} in {names[1]}. They must be the same."
        )

    return map_named(common, leaf_name, first, second)


def one_lane(tree: Any, *, batched: bool) -> Any:
    """The shapes and dtypes that a callback sees."""
    return jax.tree.map(lambda x: _type(jax.typeof(x), int(batched)), tree)


def cast(tree: Any, like: Any) -> Any:
    return jax.tree.map(lambda x, y: jnp.asarray(x, y.dtype), tree, like)


def _type(aval: Any, lane_axes: int = 0) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(aval.shape[lane_axes:], aval.dtype, weak_type=aval.weak_type)


def _same_kind(a: Any, b: Any) -> bool:
    kinds = (jnp.integer, jnp.floating, jnp.complexfloating)
    return any(jnp.issubdtype(a, kind) and jnp.issubdtype(b, kind) for kind in kinds)


def _difference(first: Any, second: Any, names: tuple[str, str], leaf_name: str) -> str:
    paths = [[path for path, _ in named_leaves(leaf_name, tree)] for tree in (first, second)]
    structures = f"{jax.tree.structure(first)} against {jax.tree.structure(second)}"
    for name, own, other in zip(names, paths, reversed(paths), strict=True):
        for path in own:
            if path not in other and path != leaf_name:
                return f"only {name} has the leaf {path} ({structures})"
    return f"they differ: {structures}"
