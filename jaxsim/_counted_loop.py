"""A loop whose number of steps is traced, and which has derivatives of any order in both modes.

A `scan` over branches has them too, but pays for the steps that it skips, and in reverse mode
copies all that a branch closes over for each of them. Here reverse mode stores nothing. When its
turn comes, it runs the loop again for the states, and then takes those steps backwards.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias, TypeVar

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.extend.core import Jaxpr, Primitive
from jax.interpreters import ad, batching, mlir

from jaxsim._activity import largest
from jaxsim._callback import open_closure
from jaxsim._program import replaced
from jaxsim._varying import varying_axes

_State = TypeVar("_State")
_Axes: TypeAlias = Sequence[int | None]
#: From a kind of loop, the primal operands and the tangents or cotangents, to the others.
_Linear: TypeAlias = Callable[[Callable, Sequence[Array], Sequence[Array]], list[Array]]


def counted_loop(
    step: Callable[[_State, Array], _State], state: _State, count: Array, most: int
) -> _State:
    """`state = step(state, index)` for each index below `count`, which is at most `most`.

    Under `vmap` all lanes take the steps of the longest, so a spare step must change nothing.
    """
    jaxpr, fixed, structure = open_closure(step, state, jnp.int32(0))
    count = largest(count.astype(jnp.int32))
    # Under `shard_map`, each step backwards sums the gradient of what the devices share.
    if devices := tuple(varying_axes(count)):
        count = lax.pmax(count, devices)
    operands = count, *fixed, *jax.tree.leaves(state)
    return jax.tree.unflatten(structure, _loop_p.bind(*operands, step=jaxpr, most=most))


def _plain_loop(step: Callable[[Any, Array], Any], state: Any, count: Array, most: int) -> Any:
    if most == 1:  # XLA would lift out of a loop all that is the same for each step
        return lax.cond(count > 0, lambda x: step(x, jnp.int32(0)), lambda x: x, state)
    return lax.fori_loop(jnp.int32(0), count, lambda index, state: step(state, index), state)


def _parts(operands: Sequence[Any], step: Jaxpr) -> tuple[Any, list[Any], list[Any]]:
    """The count, what the step closes over, and the state."""
    first = len(operands) - len(step.outvars)
    return operands[0], list(operands[1:first]), list(operands[first:])


def _take(step: Jaxpr, fixed: Sequence[Array], state: Sequence[Array], index: Array) -> list[Array]:
    return jax.core.eval_jaxpr(step, (), *fixed, *state, index)


def _run(*operands: Array, step: Jaxpr, most: int) -> list[Array]:
    count, fixed, state = _parts(operands, step)
    return _plain_loop(partial(_take, step, fixed), state, count, most)


def _batch(operands: Sequence[Array], axes: _Axes, *, step: Jaxpr, most: int) -> tuple[Any, Any]:
    (count, fixed, state), (_, fixed_axes, state_axes) = _parts(operands, step), _parts(axes, step)
    state = _at_front(state, state_axes, _size(operands, axes))
    lanes = jax.vmap(partial(_take, step), (fixed_axes, 0, None))
    return counted_loop(partial(lanes, fixed), state, count, most), [0] * len(state)


def _jvp(
    operands: Sequence[Array], tangents: Sequence[Any], *, step: Jaxpr, most: int
) -> tuple[list[Array], list[Any]]:
    _, along_fixed, along_state = _parts(tangents, step)
    dtypes = map(jnp.result_type, _parts(operands, step)[2])
    floats = [i for i, dtype in enumerate(dtypes) if jnp.issubdtype(dtype, jnp.inexact)]
    moving = [i for i, tangent in enumerate(along_fixed) if not isinstance(tangent, ad.Zero)]

    def around(fixed: list[Array], state: list[Array], index: Array) -> tuple[Callable, tuple]:
        """A step as a function of all that has a derivative, and the values of that."""

        def take(own: list[Array], shared: list[Array]) -> tuple[list[Array], list[Array]]:
            given = replaced(fixed, moving, shared), replaced(state, floats, own)
            after = _take(step, *given, index)
            return [after[i] for i in floats], after

        return take, ([state[i] for i in floats], [fixed[i] for i in moving])

    def forward(loop: Callable, operands: Sequence[Array], along: Sequence[Array]) -> list[Array]:
        count, fixed, state = _parts(operands, step)
        own, shared = list(along[: len(floats)]), list(along[len(floats) :])

        def advance(both: tuple[list[Array], list[Array]], index: Array) -> tuple[Any, Any]:
            return jax.jvp(*around(fixed, both[1], index), (both[0], shared), has_aux=True)[1:]

        return loop(advance, (own, state), count, most)[0]

    def backward(loop: Callable, operands: Sequence[Array], pulls: Sequence[Array]) -> list[Array]:
        count, fixed, state = _parts(operands, step)
        states = _states(loop, partial(_take, step, fixed), state, count, most)

        def retreat(both: tuple[list[Array], list[Array]], taken: Array) -> tuple[Any, Any]:
            take, at = around(fixed, states(count - 1 - taken), count - 1 - taken)
            own, shared = jax.vjp(take, *at, has_aux=True)[1](both[0])
            return own, jax.tree.map(jnp.add, both[1], shared)

        first = list(pulls), [jnp.zeros_like(fixed[i]) for i in moving]
        return jax.tree.leaves(loop(retreat, first, count, most))

    results = _loop_p.bind(*operands, step=step, most=most)
    along = [ad.instantiate_zeros(along_state[i]) for i in floats]
    along += [along_fixed[i] for i in moving]
    maps = {"forward": forward, "backward": backward}
    changes = _tangent_p.bind(*operands, *along, known=len(operands), carried=len(floats), **maps)
    still = [ad.Zero(jax.typeof(x).to_tangent_aval()) for x in results]
    return results, replaced(still, floats, changes)


def _states(
    loop: Callable, step: Callable, first: list[Array], count: Array, most: int
) -> Callable[[Array], list[Array]]:
    """The state before each step, by its index."""
    if most == 1:
        return lambda _: first

    def record(both: tuple[list[Array], list[Array]], index: Array) -> tuple[Any, Any]:
        state, write = step(both[0], index), partial(lax.dynamic_update_index_in_dim, axis=0)
        return state, [write(rows, x, index + 1) for rows, x in zip(both[1], state, strict=True)]

    kept = loop(record, (first, [lax.broadcast(x, (most,)) for x in first]), count - 1, most)[1]
    return lambda index: [lax.dynamic_index_in_dim(x, index, keepdims=False) for x in kept]


def _run_tangent(
    *operands: Array, known: int, forward: _Linear, loop: Callable = _plain_loop, **_: Any
) -> list[Array]:
    return forward(loop, operands[:known], operands[known:])


def _tangent_jvp(operands: Sequence[Array], tangents: Sequence[Any], **how: Any) -> tuple[Any, Any]:
    moving = [i for i, tangent in enumerate(tangents) if not isinstance(tangent, ad.Zero)]

    def run(*values: Array) -> list[Array]:
        return _run_tangent(*replaced(operands, moving, values), loop=counted_loop, **how)

    return jax.jvp(run, [operands[i] for i in moving], [tangents[i] for i in moving])


def _transpose(
    cotangents: Sequence[Any], *operands: Any, known: int, backward: _Linear, **_: Any
) -> list[Any]:
    pulls = backward(counted_loop, operands[:known], [ad.instantiate_zeros(x) for x in cotangents])
    each = zip(operands[known:], pulls, strict=True)
    return [None] * known + [pull if ad.is_undefined_primal(x) else None for x, pull in each]


def _batch_tangent(
    operands: Sequence[Array],
    axes: _Axes,
    *,
    known: int,
    carried: int,
    forward: _Linear,
    backward: _Linear,
) -> tuple[list[Array], list[int]]:
    size, own = _size(operands, axes), list(axes[:known])
    along = _at_front(operands[known:], axes[known:], size)

    def batched(linear: _Linear) -> _Linear:
        return lambda loop, primals, given: jax.vmap(partial(linear, loop), (own, 0))(
            list(primals), list(given)
        )

    maps = {"forward": batched(forward), "backward": batched(backward)}
    changes = _tangent_p.bind(*operands[:known], *along, known=known, carried=carried, **maps)
    return changes, [0] * carried


def _size(operands: Sequence[Array], axes: _Axes) -> int:
    return next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)


def _at_front(values: Sequence[Array], axes: _Axes, size: int) -> list[Array]:
    return [batching.bdim_at_front(x, axis, size) for x, axis in zip(values, axes, strict=True)]


def _primitive(name: str, run: Callable[..., list[Array]]) -> Primitive:
    primitive = Primitive(f"jaxsim_{name}")
    primitive.multiple_results = True
    primitive.def_impl(run)
    mlir.register_lowering(primitive, mlir.lower_fun(run))
    return primitive


_loop_p = _primitive("counted_loop", _run)
# The newest JAX asks for this if `step` holds a function that it expands late.
_loop_p.to_lojax = _run  # type: ignore[attr-defined, method-assign, unused-ignore]
_loop_p.def_effectful_abstract_eval(
    lambda *operands, step, most: ([output.aval for output in step.outvars], step.effects)
)
ad.primitive_jvps[_loop_p] = _jvp
batching.primitive_batchers[_loop_p] = _batch

# Its operands are the loop's, which are `known`, and then the tangents. The first of those are
# `carried` from step to step.
_tangent_p = _primitive("counted_loop_tangent", _run_tangent)
_tangent_p.def_abstract_eval(lambda *avals, known, carried, **_: avals[known : known + carried])
ad.primitive_jvps[_tangent_p] = _tangent_jvp
ad.primitive_transposes[_tangent_p] = _transpose
batching.primitive_batchers[_tangent_p] = _batch_tangent
