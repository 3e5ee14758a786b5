"""A user's function as a pytree: the values it closes over are leaves, and what it does is static.

So those values are masked, placed and differentiated as arguments are. And `jit` recognises a
lambda that is written anew for each call, while it does notice a global that has changed.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal

from jaxsim import _checks

# The parameters in which custom_jvp and custom_vjp keep their rules. They are new at each trace.
_RULES = {"jvp_jaxpr_fun", "fwd_jaxpr_thunk", "bwd", "out_trees"}


@dataclass(frozen=True)
class _Code:
    jaxpr: Jaxpr = field(compare=False)
    fingerprint: Hashable
    outputs: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Callback:
    """A traced function, whose jaxpr takes `closed_over` and then the leaves of its arguments."""

    closed_over: list[Any]
    code: _Code = field(metadata={"static": True})

    @staticmethod
    def of(jaxpr: Jaxpr, closed_over: list[Any], outputs: Any, args: Any) -> "Callback":
        """From the results of `open_closure`. `args` say whether a derivative may be taken."""
        ignored = set() if _checks.is_traced((closed_over, args)) else _RULES
        return Callback(closed_over, _Code(jaxpr, _fingerprint(jaxpr, ignored), outputs))

    def __call__(self, *args: Any) -> Any:
        results = jax.core.eval_jaxpr(
            self.code.jaxpr, (), *self.closed_over, *jax.tree.leaves(args)
        )
        return jax.tree.unflatten(self.code.outputs, results)

    @property
    def result(self) -> Any:
        """The shapes and dtypes that a call returns."""
        types = [_type(output.aval) for output in self.code.jaxpr.outvars]
        return jax.tree.unflatten(self.code.outputs, types)


def trace(name: str, fn: Any, args: tuple[Any, ...], *, batched: bool) -> Callback:
    """Trace `fn` on one lane of `args`."""
    if not callable(fn):
        raise TypeError(f"{name} must be a function, but it is {fn!r}.")
    return Callback.of(*open_closure(fn, *one_lane(args, batched=batched)), args)


def open_closure(fn: Callable[..., Any], *args: Any) -> tuple[Jaxpr, list[Any], Any]:
    """A jaxpr with no constants, the values it takes before `args`, and its result's layout."""
    # JAX would answer for `fn` itself from a cache, with the globals of an earlier call.
    closed, shapes = jax.make_jaxpr(lambda *args: fn(*args), return_shape=True)(*args)
    inputs = [*closed.jaxpr.constvars, *closed.jaxpr.invars]
    jaxpr = closed.jaxpr.replace(constvars=[], invars=inputs)
    return jaxpr, list(closed.consts), jax.tree.structure(shapes)


def one_lane(tree: Any, *, batched: bool) -> Any:
    """The shapes and dtypes that a callback sees."""
    return jax.tree.map(lambda x: _type(jax.typeof(x), int(batched)), tree)


def _type(aval: Any, lane_axes: int = 0) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct(aval.shape[lane_axes:], aval.dtype, weak_type=aval.weak_type)


def _fingerprint(item: Any, ignored: set[str]) -> Hashable:
    """Equal for two jaxprs only if they compute the same."""
    if isinstance(item, tuple | list):
        return tuple(_fingerprint(part, ignored) for part in item)
    if not isinstance(item, Jaxpr | ClosedJaxpr):
        return item if isinstance(item, Hashable) else id(item)
    jaxpr = item.jaxpr if isinstance(item, ClosedJaxpr) else item
    numbers: dict[Any, int] = {}

    def name(atom: Any) -> Hashable:
        if isinstance(atom, Literal):
            return atom.aval, np.asarray(atom.val).tobytes()
        return atom.aval, numbers.setdefault(atom, len(numbers))

    inputs = tuple(map(name, [*jaxpr.constvars, *jaxpr.invars]))
    equations = tuple(
        (
            equation.primitive,
            tuple(map(name, [*equation.invars, *equation.outvars])),
            _fingerprint([p for p in equation.params.items() if p[0] not in ignored], ignored),
        )
        for equation in jaxpr.eqns
    )
    constants = tuple(map(id, getattr(item, "consts", ())))
    return constants, inputs, equations, tuple(map(name, jaxpr.outvars))
