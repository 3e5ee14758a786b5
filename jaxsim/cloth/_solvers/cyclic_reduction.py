"""Cyclic reduction of a positive definite, block tridiagonal matrix.

Each level eliminates every other block at once. So a solve is two batched products a level, where
a Cholesky sweep would be a chain of small ones as long as the matrix.
"""

from functools import partial
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize

_product = partial(jnp.matmul, precision=lax.Precision.HIGHEST)


class Level(NamedTuple):
    """The blocks that one level eliminates.

    Their couplings to the blocks before and after, times their inverses, are held twice: on a CPU
    a thin product with a transposed matrix takes several times as long.
    """

    down: Array  # (blocks, width, 3 * width): the inverse, and then the couplings
    up: Array  # (blocks, 2 * width, width): the couplings, transposed


def reduce(diagonal: Array, below: Array) -> tuple[Level, ...]:
    """From `(blocks, width, width)` stacks: each block of the diagonal, and the one below it."""
    levels, width = [], diagonal.shape[-1]
    while len(diagonal) > 1:
        kept, gone = _alternate(diagonal)
        before, after = _alternate(below)
        couplings = jnp.concatenate([before[: len(gone)].mT, after], axis=1)
        inverse = _invert(gone)
        up = _product(couplings, inverse)
        across = materialize(up.mT)
        fill = _product(couplings, across)
        levels.append(Level(jnp.concatenate([inverse, across], axis=2), up))
        diagonal = _less(kept, fill[:, :width, :width], fill[:, width:, width:])
        below = _fitted(-fill[:, width:, :width], len(kept))
    return materialize((*levels, Level(_invert(diagonal), below[:0])))


def solve(levels: tuple[Level, ...], given: Array) -> Array:
    """The solution for `(blocks, columns, width)` right-hand sides."""
    down, up = levels[0]
    if len(levels) == 1:
        return _product(given, down)
    kept, gone = _alternate(given)
    gone, *passed = jnp.split(_product(gone, down), 3, axis=-1)
    kept = solve(levels[1:], _less(kept, *passed))
    around = jnp.concatenate([kept[: len(gone)], _fitted(kept[1:], len(gone))], axis=-1)
    gone = _fitted(gone - _product(around, up), len(kept))
    return lax.collapse(jnp.stack([kept, gone], axis=1), 0, 2)[: len(given)]


def _alternate(blocks: Array) -> tuple[Array, Array]:
    return lax.slice_in_dim(blocks, 0, None, 2), lax.slice_in_dim(blocks, 1, None, 2)


def _fitted(blocks: Array, count: int, shift: int = 0) -> Array:
    """`count` blocks, from `shift` places earlier, and zeros where there are none."""
    padding = [(shift, count - len(blocks) - shift, 0), (0, 0, 0), (0, 0, 0)]
    return lax.pad(blocks, jnp.zeros((), blocks.dtype), padding)


def _less(kept: Array, from_next: Array, from_last: Array) -> Array:
    return kept - _fitted(from_next, len(kept)) - _fitted(from_last, len(kept), shift=1)


def _invert(blocks: Array) -> Array:
    root = lax.linalg.cholesky(blocks, symmetrize_input=False)
    identity = jnp.broadcast_to(jnp.eye(blocks.shape[-1], dtype=blocks.dtype), blocks.shape)
    half = lax.linalg.triangular_solve(root, identity, left_side=True, lower=True)
    return _product(half.mT, half)
