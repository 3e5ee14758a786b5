"""Per-lane branches."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim import _trees
from jaxsim._activity import any_active, borrow, merge
from jaxsim._callback import Callback, trace
from jaxsim._checks import Numbers
from jaxsim.lanes import _arguments, _writes
from jaxsim.lanes._indexing import scatter_add
from jaxsim.lanes._types import cast, common_type


def cond(
    pred: Numbers,
    true_fn: Callable[..., Any],
    false_fn: Callable[..., Any],
    *operands: Any,
    into: Any = None,
) -> Any:
    """In each lane, `true_fn(*operands) if pred else false_fn(*operands)`.

    The branch that a lane does not take adds nothing to any value or derivative, and a branch that
    no lane takes does not run.

    Args:
        pred: A boolean for each lane. A single one means that there is no lane axis, as inside
            another callback or under `vmap`.
        true_fn: Sees one lane of each operand, and may close over anything.
        false_fn: Likewise, and returns the same structure, shapes and dtypes.
        operands: Pytrees with the lanes on axis 0. A single number is shared by all lanes.
        into: A buffer. Each branch then returns `(result, (index, value))`.

    Returns:
        The results, with the lanes on axis 0. With `into`, `(results, total)`, where `total` is
        `scatter_add(into, index, value)` over all lanes.

    Example:
        >>> x = jnp.array([-1.0, 4.0])
        >>> print(jax.grad(lambda x: cond(x > 0, jnp.sqrt, jnp.negative, x).sum())(x))
        [-1.    0.25]
    """
    index = (~_arguments.booleans("pred", pred)).astype(jnp.int8)
    return _dispatch("pred", index, {"true_fn": true_fn, "false_fn": false_fn}, operands, into)


def switch(
    index: Numbers, branches: Sequence[Callable[..., Any]], *operands: Any, into: Any = None
) -> Any:
    """In each lane, `branches[index](*operands)`. The rest is as for `cond`.

    A lane whose index is negative or too large takes no branch: it gets zeros, and writes nothing.

    Example:
        >>> print(switch([1, 0, 7], [jnp.square, jnp.negative], jnp.array([2.0, 3.0, 4.0])))
        [-2.  9.  0.]
    """
    if not isinstance(branches, Sequence):
        raise TypeError(f"branches must be a list of functions, but it is {branches!r}.")
    if not branches:
        raise ValueError("branches must hold at least one function, but it is empty.")
    named = {f"branches[{i}]": branch for i, branch in enumerate(branches)}
    return _dispatch("index", _arguments.integers("index", index), named, operands, into)


def _dispatch(name: str, index: Array, fns: dict[str, Any], operands: Any, into: Any) -> Any:
    if index.ndim > 1:
        raise ValueError(
            f"{name} must have one entry for each lane, but its shape is {index.shape}. "
            "Flatten the lanes, or use jax.vmap for the other axes."
        )
    operands = _trees.arrays("operands", operands)
    if index.ndim:
        _trees.common_length([(name, index), *_trees.named_leaves("operands", operands)], "lanes")
    into = _trees.rows("into", into)
    branches = [trace(label, fn, operands, batched=index.ndim == 1) for label, fn in fns.items()]
    return _all_lanes(tuple(fns), branches, index, operands, into)


@partial(jax.jit, static_argnums=0, inline=True)
def _all_lanes(
    names: tuple[str, ...], branches: list[Callback], index: Array, operands: Any, into: Any
) -> Any:
    results, writes = zip(
        *(_writes.split(name, fn.result, into) for name, fn in zip(names, branches, strict=True)),
        strict=True,
    )
    like = results[0]
    for name, result in zip(names[1:], results[1:], strict=True):
        like = common_type(like, result, (names[0], name), "result")
    zeros = jax.tree.map(lambda x: jnp.zeros(x.shape, x.dtype), like)
    count = 0 if into is None else max(map(_writes.count, writes))
    nothing = zeros, None if into is None else _writes.nowhere(into, count)

    def take(name: str, branch: Callback, operands: Any, active: Array, old: Any) -> Any:
        branch, operands = borrow(active, (branch, operands))
        result, writes = _writes.split(name, branch(*operands), into)
        if into is not None:
            writes = _writes.flatten(name, writes, into, count)
        return merge(active, (cast(result, like), writes), old)

    def lane(index: Array, operands: Any) -> Any:
        taken = nothing
        for i, (name, branch) in enumerate(zip(names, branches, strict=True)):
            active = index == i
            run = partial(take, name, branch, operands, active)
            taken = lax.cond(any_active(active), run, lambda old: old, taken)
        return taken

    mapped = jax.vmap(lane, (0, _arguments.lane_axes(operands))) if index.ndim else lane
    result, written = mapped(index, operands)
    return result if into is None else (result, scatter_add(into, *written))
