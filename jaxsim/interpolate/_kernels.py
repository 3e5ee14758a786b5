"""The weighted sum of texels and its two adjoints, each in the layout that suits the device.

Axes: n images, c channels, s texels, p points and k taps. An index of -1 is outside the image.
"""

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim._fusion import materialize

_VECTOR = 8  # float32 numbers in a CPU's vector register
_CHUNK = 2**18  # numbers that a CPU scatters at a time, so that they stay in its cache


def gather(
    index: Int[Array, "n k p"],
    texels: Float[Array, "n c s"],
    weights: Float[Array, "n k p"],
    *,
    cpu: bool,
) -> Float[Array, "n c p"]:
    """Each point's weighted sum of its taps."""
    by_rows = cpu and _rows_pay(index, texels)
    taps = _read(index, _rows(texels) if by_rows else texels.mT)
    terms = [tap * weights[:, k, :, None] for k, tap in enumerate(taps)]
    samples = sum(terms[1:], start=terms[0])
    return (materialize(samples) if by_rows else samples).mT


def correlate(
    index: Int[Array, "n k p"],
    texels: Float[Array, "n c s"],
    samples: Float[Array, "n c p"],
    *,
    cpu: bool,
) -> Float[Array, "n k p"]:
    """Each tap's dot product with its point's sample, over the channels."""
    if texels.shape[1] > 1:
        # Or XLA would share these reads with `gather`'s, and store them all in between.
        index = materialize(index)
    rows = _rows(texels) if cpu and _rows_pay(index, texels) else texels.mT
    terms = [tap * samples.mT for tap in _read(index, rows)]
    # One reduction for all taps, into which XLA fuses the reads. Separate sums would store them.
    zeros = [jnp.zeros((), samples.dtype)] * len(terms)
    return jnp.stack(lax.reduce(terms, zeros, lambda a, b: list(map(lax.add, a, b)), (2,)), axis=1)


def scatter(
    index: Int[Array, "n k p"],
    weights: Float[Array, "n k p"],
    samples: Float[Array, "n c p"],
    size: int,
    *,
    cpu: bool,
) -> Float[Array, "n c s"]:
    """Images of `size` texels, with each sample added to its taps."""
    (batch, taps, points), channels = index.shape, samples.shape[1]
    # XLA:CPU stores all that it is about to scatter, so it is given a chunk at a time.
    chunk = max(1, _CHUNK // (taps * channels)) if cpu else batch * points

    def image(arrays: tuple[Array, ...]) -> Array:
        def add_chunk(i: Array, rows: Array) -> Array:
            return _add(rows, *(lax.dynamic_slice_in_dim(x, i * chunk, chunk, 1) for x in arrays))

        rows = jnp.zeros_like(arrays[2], shape=(size, channels))
        whole = (points - 1) // chunk
        if whole:
            rows = lax.fori_loop(0, whole, add_chunk, rows)
        return _add(rows, *(x[:, whole * chunk :] for x in arrays)).T

    arrays = (index, weights, samples)
    if batch == 1 or batch * points <= chunk:
        return jax.vmap(image)(arrays)
    return lax.map(image, arrays, batch_size=chunk // points or None)


def _read(index: Int[Array, "n k p"], rows: Float[Array, "n s c"]) -> list[Float[Array, "n p c"]]:
    # One gather for each tap, since XLA:CPU is far slower to sum over an axis of a larger one.
    def read(rows: Array, at: Array) -> Array:
        found = rows.at[at].get(mode="clip", wrap_negative_indices=False)
        return jnp.where(at[:, None] >= 0, found, 0)  # a zero weight would not hide a NaN

    return [jax.vmap(read)(rows, at) for at in jnp.unstack(index, axis=1)]


def _add(
    rows: Float[Array, "s c"],
    index: Int[Array, "k p"],
    weights: Float[Array, "k p"],
    samples: Float[Array, "c p"],
) -> Float[Array, "s c"]:
    by_point = _rows(samples[None])[0] if len(samples) >= _VECTOR else samples.T
    updates = weights.T[:, :, None] * by_point[:, None, :]
    return rows.at[index.T].add(updates, mode="drop", wrap_negative_indices=False)


def _rows_pay(index: Array, texels: Array) -> bool:
    """Whether reading a texel's channels as vectors repays a copy of the images."""
    (_, taps, points), (_, channels, size) = index.shape, texels.shape
    return channels >= _VECTOR and taps * points >= size


def _rows(x: Float[Array, "n c s"]) -> Float[Array, "n s c"]:
    """A copy with the channels last."""
    batch, channels, size = x.shape
    if channels > _VECTOR and channels % _VECTOR == 0:
        # Channels lie a power of two apart in most images, and then evict each other from the
        # cache. Two passes that read a few at a time are quicker than one that reads them all.
        groups = materialize(x.reshape(batch, -1, _VECTOR, size).mT)
        return materialize(groups.swapaxes(1, 2).reshape(batch, size, channels))
    return materialize(x.mT)
