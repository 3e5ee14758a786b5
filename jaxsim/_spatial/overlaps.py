"""Every pair of overlapping boxes among a mesh's vertices, edges and faces, inside `jit`.

Consecutive boxes form a complete tree, sixteen wide, which is tested against itself. A batch of
node pairs gives 256 dense tests each, and the pairs that pass wait in one queue for each level.
The deepest full queue always goes first, so no queue can overflow, however many pairs there are.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any, NamedTuple, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._vectors import rows_at

_WIDTH = 16
_Total = TypeVar("_Total")


class Items(NamedTuple):
    """Boxes in an order that keeps neighbours together. Any order is correct.

    Items i < j pair up if their boxes overlap, if they share no vertex, and if `seeks[i]` has a
    bit in common with `offers[j]`. An item that seeks has at most two distinct vertices.
    """

    lower: Array  # (3, n)
    upper: Array
    vertices: Array  # (3, n), with the last repeated where there are fewer
    seeks: Array
    offers: Array


def compact_order(centres: np.ndarray) -> np.ndarray:
    """On the host: an order in which each aligned run of 2ᵏ points is compact."""
    order = np.arange(len(centres))
    for bits in range((len(centres) - 1).bit_length(), 4, -1):
        points, run = centres[order], np.arange(len(centres)) >> bits
        starts = np.arange(0, len(centres), 1 << bits)
        spread = np.maximum.reduceat(points, starts) - np.minimum.reduceat(points, starts)
        along = np.take_along_axis(points, spread.argmax(axis=1)[run, None], axis=1)[:, 0]
        order = order[np.lexsort((along, run))]
    return order


def fold_pairs(
    items: Items, visit: Callable[[_Total, Array, Array, Array], _Total], total: _Total
) -> _Total:
    """Apply `total = visit(total, i, j, valid)` to batches of pairs, each pair once.

    Nothing here may be differentiated: stop the gradients of the arguments.
    """
    boxes, tags, firsts = _tree(items)
    depth = len(firsts)
    batch = int(2 ** np.clip(len(boxes).bit_length() - 3, 4, 8))
    portion = 8 * batch
    room = batch * _WIDTH**2 + 2 * portion
    levels = jnp.arange(depth, dtype=jnp.int32)

    def take(queues: Array, level: Array | int, count: Array, size: int) -> tuple[Array, ...]:
        left = jnp.maximum(count - size, 0)
        valid = jnp.arange(size, dtype=jnp.int32) < count
        pairs = lax.dynamic_slice_in_dim(queues, level * room + left, size, axis=1)
        return *materialize(jnp.where(valid[None], pairs, 0)), valid, left

    def descend(state: Any) -> Any:
        queues, counts, total = state
        full = jnp.max(jnp.where(counts[:-1] >= batch, levels, -1))
        level = jnp.where(full < 0, jnp.min(jnp.where(counts[:-1] > 0, levels, depth)), full)
        a, b, valid, left = take(queues, level, counts[level], batch)
        first = jnp.asarray(firsts, jnp.int32)[level]
        words = _test_children(boxes, tags, a + first, b + first, valid, level == depth - 1)
        ends = jnp.cumsum(lax.population_count(words), dtype=jnp.int32)

        def enqueue(index: Array, queues: Array) -> Array:
            slots = index * portion + jnp.arange(portion, dtype=jnp.int32)
            word, bit = _set_bits(words, ends, slots)
            parent, child = word // _WIDTH, word % _WIDTH
            pairs = rows_at(a, parent) * _WIDTH + child, rows_at(b, parent) * _WIDTH + bit
            place = (level + 1) * room + counts[level + 1] + index * portion
            return lax.dynamic_update_slice_in_dim(queues, materialize(jnp.stack(pairs)), place, 1)

        queues = lax.fori_loop(jnp.int32(0), -(-ends[-1] // portion), enqueue, queues)
        counts = counts.at[level].set(left).at[level + 1].add(ends[-1])

        def hand_over(state: Any) -> Any:
            i, j, valid, left = take(queues, depth, state[0], portion)
            return left, visit(state[1], i, j, valid)

        least = jnp.where(counts[:-1].any(), portion, 1).astype(jnp.int32)
        left, total = lax.while_loop(lambda s: s[0] >= least, hand_over, (counts[-1], total))
        return queues, counts.at[-1].set(left), total

    # Under `shard_map`, a loop's start must vary as its data does.
    queues = jnp.zeros_like(boxes, jnp.int32, (2, (depth + 1) * room))
    counts = jnp.zeros_like(boxes, jnp.int32, (depth + 1,)).at[0].set(1)
    return lax.while_loop(lambda s: s[1].any(), descend, (queues, counts, total))[2]


def _tree(items: Items) -> tuple[Array, Array, list[int]]:
    """For each node its children's boxes and tags, and the first node of each level."""
    # With the upper corner negated, one minimum merges both, and +∞ is the empty box.
    boxes = jnp.concatenate([items.lower, -items.upper])
    tags = jnp.concatenate([items.seeks[None], items.offers[None], items.vertices])
    levels: list[tuple[Array, Array]] = []
    while not levels or boxes.shape[1] > 1:
        padding = ((0, 0), (0, -boxes.shape[1] % _WIDTH))
        boxes = materialize(jnp.pad(boxes, padding, constant_values=jnp.inf)).reshape(6, -1, _WIDTH)
        tags = jnp.pad(tags, padding).reshape(5, -1, _WIDTH)
        levels.insert(0, (boxes.swapaxes(0, 1), tags.swapaxes(0, 1)))
        boxes, tags = boxes.min(axis=2), lax.reduce_or(tags, (2,))
    firsts = np.cumsum([0, *(len(level[0]) for level in levels[:-1])]).tolist()
    boxes, tags = materialize([jnp.concatenate(parts) for parts in zip(*levels, strict=True)])
    return boxes, tags, firsts


def _test_children(
    boxes: Array, tags: Array, a: Array, b: Array, valid: Array, at_items: Array
) -> Array:
    """A word for each child of each node `a`, with a bit for each child of `b` that it meets."""
    own_box, own_tags, box, tags = materialize(
        [rows_at(x, k) for k in (a, b) for x in (boxes, tags)]
    )
    own_box, own_tags, box, tags = (
        own_box[:, :, None], own_tags[:, :, None], box[..., None], tags[..., None]
    )  # fmt: skip
    i, j = (lax.broadcasted_iota(jnp.int32, (len(a), _WIDTH, _WIDTH), axis) for axis in (2, 1))
    meet = [own_box[:, k] + box[:, k - 3] <= 0 for k in range(6)]
    apart = [own_tags[:, k] != tags[:, m] for k in (2, 3) for m in (2, 3, 4)]
    passes = (
        reduce(jnp.logical_and, meet)
        & (reduce(jnp.logical_and, apart) | ~at_items)
        & (own_tags[:, 0] & tags[:, 1] != 0)
        & ((a < b)[:, None, None] | (i <= j))
    )
    bits = jnp.unstack(materialize(jnp.where(passes, 1 << j, 0)), axis=1)
    return materialize(jnp.where(valid[:, None], reduce(jnp.bitwise_or, bits), 0)).ravel()


def _set_bits(words: Array, ends: Array, slots: Array) -> tuple[Array, Array]:
    """Number all set bits in order. Which word holds each of `slots`, and at which bit?"""

    # A search that only gathers is quicker than scattering the bits, and needs no room for all.
    def halve(word: Array, step: Array) -> tuple[Array, None]:
        probe = jnp.minimum(word + step, len(words) - 1)
        return jnp.where(materialize(rows_at(ends, probe - 1)) <= slots, probe, word), None

    steps = jnp.array([2**k for k in reversed(range((len(words) - 1).bit_length()))], jnp.int32)
    word = lax.scan(halve, jnp.zeros_like(ends, shape=slots.shape), steps)[0]
    bits, end = materialize((rows_at(words, word), rows_at(ends, word)))
    above = end - slots
    bit = jnp.zeros_like(word)
    for step in (8, 4, 2, 1):
        bit += jnp.where(lax.population_count(bits >> bit + step) >= above, step, 0)
    return word, materialize(bit)
