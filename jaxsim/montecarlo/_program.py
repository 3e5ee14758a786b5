"""A user's function as a pytree: the values it reads are leaves, and what it does is static.

So a derivative rule sees closed-over values, and `jit` recognises a lambda that is written anew
for each call, while it does notice a global that has changed.
"""

import itertools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Jaxpr, Literal
from jax.interpreters import partial_eval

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
class Program:
    """A function of one point. `operands` are the arguments and closed-over values it uses."""

    operands: list[Array]
    code: _Code = field(metadata={"static": True})

    def __call__(self, x: Array) -> Any:
        results = jax.core.eval_jaxpr(self.code.jaxpr, (), *self.operands, x)
        return jax.tree.unflatten(self.code.outputs, results)


def trace(fn: Callable[..., Any], x: Array, args: tuple[Any, ...]) -> Program:
    """`fn(·, *args)` for points like `x`. Leaves such as plain integers and strings stay static."""
    leaves, structure = jax.tree.flatten(args)
    numeric = float | complex | np.inexact | np.ndarray | jax.Array
    arrays = {i: leaf for i, leaf in enumerate(leaves) if isinstance(leaf, numeric)}

    def call(arrays: dict[int, Any], x: Array) -> Any:
        return fn(x, *jax.tree.unflatten(structure, (dict(enumerate(leaves)) | arrays).values()))

    jaxpr, operands, outputs = lay_open(call, arrays, x)
    differentiable = _checks.is_traced((operands, x))
    fingerprint = _fingerprint(jaxpr, set() if differentiable else _RULES)
    return Program(operands, _Code(jaxpr, fingerprint, outputs))


def lay_open(fn: Callable[..., Any], *args: Any) -> tuple[Jaxpr, list[Any], Any]:
    """Trace `fn` as a function of its last argument, an array.

    Returns a jaxpr without constants, the values that it takes before that argument, and the
    structure of its result. Values that `fn` does not use are left out.
    """
    closed, shapes = jax.make_jaxpr(fn, return_shape=True)(*args)
    values = [*closed.consts, *jax.tree.leaves(args[:-1])]
    inputs = [*closed.jaxpr.constvars, *closed.jaxpr.invars]
    jaxpr, used = partial_eval.dce_jaxpr(
        closed.jaxpr.replace(constvars=[], invars=inputs),
        [True] * len(closed.out_avals),
        instantiate=[False] * len(values) + [True],
    )
    return jaxpr, list(itertools.compress(values, used)), jax.tree.structure(shapes)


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
