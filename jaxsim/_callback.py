"""A user's function for one lane, traced once, with what it closes over laid open."""

from dataclasses import dataclass, field
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Jaxpr, jaxpr_as_fun

from jaxsim import _checks


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Callback:
    """A function as a pytree, so that what it closes over is masked or placed as an argument is."""

    closed_over: list[Any]
    jaxpr: Jaxpr = field(metadata={"static": True})
    structure: Any = field(metadata={"static": True})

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


def one_lane(tree: Any, *, batched: bool) -> Any:
    """The shapes and dtypes that a callback sees."""
    return jax.tree.map(lambda x: _type(jax.typeof(x), int(batched)), tree)


def _type(aval: Any, lane_axes: int = 0) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(aval.shape[lane_axes:], aval.dtype, weak_type=aval.weak_type)
