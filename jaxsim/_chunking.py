"""Mapping over a long array with the working memory of a short one."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax


def in_chunks(fn: Callable[..., Any], arrays: tuple[Any, ...], most: int) -> Any:
    """`fn(*arrays)`, row by row, with the working memory of `most` rows, in reverse mode too."""
    count = len(jax.tree.leaves(arrays)[0])
    chunks = -(-count // most)
    if chunks <= 1:
        return fn(*arrays)
    size = -(-count // chunks)

    def split(x: Array) -> Array:
        spare = chunks * size - count
        return (jnp.concatenate([x, x[:spare]]) if spare else x).reshape(chunks, size, *x.shape[1:])

    each = jax.checkpoint(lambda chunk: fn(*chunk), prevent_cse=False)
    results = lax.map(each, jax.tree.map(split, arrays))
    return jax.tree.map(lambda x: x.reshape(chunks * size, *x.shape[2:])[:count], results)
