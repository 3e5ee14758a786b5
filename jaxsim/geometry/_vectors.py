"""3-vectors as three arrays, which XLA vectorises, and which no reduced-precision matmul sees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class V3:
    """Many 3-vectors. Scalars multiply from the right, and a component may be a plain number."""

    x: Any
    y: Any
    z: Any

    @staticmethod
    def of(array: Array) -> "V3":
        """The vectors of a `(..., 3)` array."""
        return V3(*jnp.unstack(array, axis=-1))

    @property
    def parts(self) -> tuple[Array, Array, Array]:
        return self.x, self.y, self.z

    def stack(self) -> Array:
        """The inverse of `of`."""
        return jnp.stack(jnp.broadcast_arrays(*self.parts), axis=-1)

    def __add__(self, other: "V3") -> "V3":
        return jax.tree.map(lambda a, b: a + b, self, other)

    def __sub__(self, other: "V3") -> "V3":
        return jax.tree.map(lambda a, b: a - b, self, other)

    def __mul__(self, factor: Array | float) -> "V3":
        return jax.tree.map(lambda part: part * factor, self)

    def __abs__(self) -> "V3":
        return jax.tree.map(abs, self)

    def __neg__(self) -> "V3":
        return V3(-self.x, -self.y, -self.z)

    def times(self, other: "V3") -> "V3":
        """The product of each component with its counterpart, as for colours."""
        return V3(self.x * other.x, self.y * other.y, self.z * other.z)

    def dot(self, other: "V3") -> Array:
        return self.x * other.x + self.y * other.y + self.z * other.z

    def cross(self, other: "V3") -> "V3":
        (a, b, c), (x, y, z) = self.parts, other.parts
        return V3(b * z - c * y, c * x - a * z, a * y - b * x)

    def size(self) -> Array:
        """The largest magnitude of a component, with no derivative: a scale to divide by."""
        return reduce(greater, abs(lax.stop_gradient(self)).parts)

    def unit(self, otherwise: "V3 | None" = None) -> "V3":
        """These vectors at length 1, or `otherwise` where they are zero. No square underflows."""
        size = self.size()
        if otherwise is not None:
            zero = size < jnp.finfo(size.dtype).tiny ** 0.5
            return choose(zero, otherwise, choose(zero, V3(1, 1, 1), self).unit())
        scaled = self * (1 / size)
        return scaled * lax.rsqrt(scaled.dot(scaled))


def combine(vectors: Sequence[V3], weights: V3) -> V3:
    """The matrix with these three columns, times `weights`."""
    return vectors[0] * weights.x + vectors[1] * weights.y + vectors[2] * weights.z


def choose(where: Array, chosen: Any, other: Any) -> Any:
    """`jnp.where` on each leaf of two pytrees."""
    return jax.tree.map(lambda a, b: jnp.where(where, a, b), chosen, other)


def lesser(a: Any, b: Any) -> Array:
    """The minimum, or `b` if either is NaN. It is one instruction, where `jnp.minimum` is four."""
    return jnp.where(a < b, a, b)


def greater(a: Any, b: Any) -> Array:
    """The maximum, or `b` if either is NaN."""
    return jnp.where(a > b, a, b)


def rows_at(table: Array, index: Array) -> Array:
    """`table[index]` for indices that are known to be in range."""
    return table.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)


def columns_at(table: Array, index: Array) -> tuple[Array, ...]:
    """The columns of `rows_at`, each contiguous, so that formulas on them vectorise."""
    return jnp.unstack(materialize(rows_at(table, index).T))


def in_chunks(fn: Callable[..., Any], arrays: tuple[Array, ...], most: int) -> Any:
    """`fn(*arrays)`, row by row, with the working memory of `most` rows, in reverse mode too."""
    count = len(arrays[0])
    chunks = -(-count // most)
    if chunks <= 1:
        return fn(*arrays)
    size = -(-count // chunks)

    def split(x: Array) -> Array:
        return jnp.concatenate([x, x[: chunks * size - count]]).reshape(chunks, size, *x.shape[1:])

    results = lax.map(jax.checkpoint(lambda chunk: fn(*chunk)), tuple(map(split, arrays)))
    return jax.tree.map(lambda x: lax.collapse(x, 0, 2)[:count], results)
