"""Forward mode that keeps zero tangents symbolic, as JAX's own rules do.

A zero held as a number would turn any infinite slope that it meets into NaN.
"""

from collections.abc import Callable
from typing import Any

import jax
from jax import Array
from jax.custom_derivatives import SymbolicZero, zero_from_primal


def sparse_jvp(fn: Callable[..., Any], primals: Any, tangents: Any) -> tuple[Any, Any]:
    """`jax.jvp` for a `custom_jvp` rule with `symbolic_zeros=True`."""
    leaves, structure = jax.tree.flatten(primals)
    moving = {i: t for i, t in enumerate(jax.tree.leaves(tangents)) if type(t) is not SymbolicZero}
    found: dict[int, Array] = {}

    # `jax.jvp` fills in its zero outputs, so the tangents are read by a rule on the way out.
    @jax.custom_jvp
    def leave(outputs: list[Array]) -> tuple[()]:
        return ()

    def record(primals: Any, tangents: Any) -> Any:
        found.update((i, t) for i, t in enumerate(tangents[0]) if type(t) is not SymbolicZero)
        return (), ()

    leave.defjvp(record, symbolic_zeros=True)

    def run(moved: dict[int, Array]) -> Any:
        result = fn(*jax.tree.unflatten(structure, [moved.get(i, x) for i, x in enumerate(leaves)]))
        leave(jax.tree.leaves(result))
        return result

    result, _ = jax.jvp(run, ({i: leaves[i] for i in moving},), (moving,))
    outputs, layout = jax.tree.flatten(result)
    zeros = zero_from_primal(outputs, symbolic_zeros=True)
    return result, jax.tree.unflatten(layout, [found.get(i, zero) for i, zero in enumerate(zeros)])
