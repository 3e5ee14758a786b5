"""Sobol's sequence, with Owen's scrambling."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jaxtyping import UInt32

from jaxsim._fusion import materialize
from jaxsim._scrambling import reverse_bits, scramble

MAX_DIMENSIONS = 64

# Joe and Kuo's parameters (new-joe-kuo-6.21201), as SciPy ships them. For each dimension after the
# first: a primitive polynomial, as the integer of its coefficients, then the initial numbers m.
_JOE_KUO = """
3 1, 7 1 3, 11 1 3 1, 13 1 1 1, 19 1 1 3 3, 25 1 3 5 13, 37 1 1 5 5 17, 41 1 1 5 5 5,
47 1 1 7 11 19, 55 1 1 5 1 1, 59 1 1 1 3 11, 61 1 3 5 5 31, 67 1 3 3 9 7 49, 91 1 1 1 15 21 21,
97 1 3 1 13 27 49, 103 1 1 1 15 7 5, 109 1 3 1 15 13 25, 115 1 1 5 5 19 61,
131 1 3 7 11 23 15 103, 137 1 3 7 13 13 15 69, 143 1 1 3 13 7 35 63, 145 1 3 5 9 1 25 53,
157 1 3 1 13 9 35 107, 167 1 3 1 5 27 61 31, 171 1 1 5 11 19 41 61, 185 1 3 5 3 3 13 69,
191 1 1 7 13 1 19 1, 193 1 3 7 5 13 19 59, 203 1 1 3 9 25 29 41, 211 1 3 5 13 23 1 55,
213 1 3 7 3 13 59 17, 229 1 3 1 3 5 53 69, 239 1 1 5 5 23 33 13, 241 1 1 7 7 1 61 123,
247 1 1 7 9 13 61 49, 253 1 3 3 5 3 55 33, 285 1 3 1 15 31 13 49 245, 299 1 3 5 15 31 59 63 97,
301 1 3 1 11 11 11 77 249, 333 1 3 1 11 27 43 71 9, 351 1 1 7 15 21 11 81 45,
355 1 3 7 3 25 31 65 79, 357 1 3 1 1 19 11 3 205, 361 1 1 5 9 19 21 29 157,
369 1 3 7 11 1 33 89 185, 391 1 3 3 3 15 9 79 71, 397 1 3 7 11 15 39 119 27,
425 1 1 3 1 11 31 97 225, 451 1 1 1 3 23 43 57 177, 463 1 3 7 7 17 17 37 71,
487 1 3 1 5 27 63 123 213, 501 1 1 3 5 11 43 53 133, 529 1 3 5 5 29 17 47 173 479,
539 1 3 3 11 3 1 109 9 69, 545 1 1 1 5 17 39 23 5 343, 557 1 3 1 5 25 15 31 103 499,
563 1 1 1 11 11 17 63 105 183, 601 1 1 5 11 9 29 97 231 363, 607 1 1 5 15 19 45 41 7 383,
617 1 3 7 7 31 19 83 137 221, 623 1 1 1 3 23 15 111 223 83, 631 1 1 5 13 31 15 55 25 161,
637 1 1 3 13 25 47 39 87 257
"""


def scramblings(key: Array, nets: int, dimensions: int) -> UInt32[Array, "5 dimensions nets"]:
    """The random words that make each of several nets independent of the others."""
    return jax.random.bits(key, (5, dimensions, nets), jnp.uint32)


def block(words: Array, index: Array, rows: int, size: int) -> UInt32[Array, "dimensions points"]:
    """Points `index * rows` and on, of each net of `size` points in turn, as fractions of 2³².

    `rows` and `size` are powers of two. Each point alone is exactly uniform.
    """
    directions = _directions()[: words.shape[1]]
    within = np.zeros((len(directions), 1), np.uint32)
    for bit in range(rows.bit_length() - 1):
        within = np.concatenate([within, within ^ directions[:, bit, None]], axis=1)
    first = index * np.uint32(rows)
    chosen = (first >> np.arange(32, dtype=np.uint32)) & 1
    start = lax.reduce(chosen[None] * directions, np.uint32(0), lax.bitwise_xor, (1,))
    points = reverse_bits(scramble((start[:, None] ^ within)[:, None], words[:4, ..., None]))
    numbers = first + jnp.arange(rows, dtype=jnp.uint32)
    points = _blur(points, words[4, ..., None], numbers[None, None] >= size // 2, size)
    # Fused into a consumer that transposes or slices them, the points would not vectorise.
    return materialize(points.reshape(len(points), -1))


def _blur(points: Array, word: Array, second_half: Array, size: int) -> Array:
    """Move a net's halves opposite ways by up to two strata, reflecting at the ends.

    Otherwise a jump near the edge of a stratum is on the same side of its point in every net. The
    nets then agree, and hide their common error. On a smooth integrand the two moves cancel.
    """
    distance = word >> max(size.bit_length() - 2, 0)
    up = second_half ^ (word & 1 == 1)
    moved = jnp.where(up, points + distance, points - distance)
    return jnp.where(jnp.where(up, moved < points, moved > points), ~moved, moved)


@functools.cache
def _directions() -> np.ndarray:
    """The 32 direction numbers of each dimension, with their bits reversed."""
    table = [[1] * 32]
    for entry in _JOE_KUO.split(","):
        polynomial, *m = map(int, entry.split())
        degree = len(m)
        while len(m) < 32:
            following = m[-degree]
            for back in range(1, degree + 1):
                following ^= (polynomial >> (degree - back) & 1) * m[-back] << back
            m.append(following)
        table.append(m)
    mirrored = [[int(f"{m:0{k}b}"[::-1], 2) for k, m in enumerate(row, 1)] for row in table]
    return np.array(mirrored, np.uint32)
