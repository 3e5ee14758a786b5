"""A point's taps: which texels it reads, and with what weights."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int

from jaxsim._fusion import materialize

Mode: TypeAlias = Literal["bilinear", "nearest", "bicubic"]
Padding: TypeAlias = Literal["zeros", "border", "reflection"]


class Axis(NamedTuple):
    """One axis of an image or a volume, and the rules for sampling along it."""

    size: int
    mode: Mode
    padding: Padding
    align_corners: bool
    of_volume: bool

    def to_pixels(self, coordinate: Array) -> Array:
        """From [-1, 1] to a scale on which texel i has its centre at i."""
        if self.align_corners:
            return (coordinate + 1) * ((self.size - 1) / 2)
        return (coordinate + 1) * (self.size / 2) - 0.5

    def taps(
        self, pixel: Float[Array, "n 1 p"]
    ) -> tuple[Float[Array, "n k p"], Float[Array, "n k p"]]:
        """The centres of the texels around each point, which may lie outside, and their weights."""
        if self.mode == "bicubic":
            left = jnp.floor(pixel)
            offset = jnp.arange(-1, 3, dtype=pixel.dtype)[None, :, None]
            return self._pad(left + offset), _cubic_weights(pixel - left, offset)
        pixel = self._pad(pixel)
        if self.mode == "nearest":
            return jnp.round(pixel), jnp.ones_like(pixel)
        left = jnp.floor(pixel)
        offset = jnp.arange(2, dtype=pixel.dtype)[None, :, None]
        fraction = pixel - left
        return left + offset, jnp.where(offset == 0, 1 - fraction, fraction)

    def _pad(self, pixel: Array) -> Array:
        if self.padding == "border":
            return self._clamp(pixel)
        if self.padding == "reflection":
            return self._clamp(self._reflect(pixel))
        # PyTorch reads zero at a non-finite point of a volume, but NaN at one of an image.
        return jnp.where(jnp.isfinite(pixel), pixel, -2) if self.of_volume else pixel

    def _clamp(self, pixel: Array) -> Array:
        """Unlike `jnp.clip`, this has no slope at the ends themselves."""
        last = self.size - 1
        # PyTorch sends NaN to the last texel of a volume, but to the first of an image.
        at_last = ~(pixel < last) if self.of_volume else pixel >= last
        return jnp.where(at_last, last, jnp.where(pixel > 0, pixel, 0))

    def _reflect(self, pixel: Array) -> Array:
        if self.size == 1:
            return pixel  # the clamp leaves only one place to be
        low, span = (0, self.size - 1) if self.align_corners else (-0.5, self.size)
        phase = lax.rem(jnp.abs(pixel - low), jnp.asarray(2 * span, pixel.dtype))
        return low + jnp.where(phase > span, 2 * span - phase, phase)


def find_taps(
    axes: Sequence[Axis], coordinates: Sequence[Float[Array, "n p"]]
) -> tuple[Int[Array, "n k p"], Float[Array, "n k p"]]:
    """Each tap's index into the flattened image, or -1 outside it, and its weight.

    The axes come in the image's order, with x last.
    """
    # Rounded once, so that a point on a cell's edge takes its index and weight from the same cell.
    pixels = materialize(
        [axis.to_pixels(x[:, None]) for axis, x in zip(axes, coordinates, strict=True)]
    )
    weights = jnp.ones_like(pixels[0])
    index, inside = jnp.zeros_like(weights, jnp.int32), jnp.ones_like(weights, bool)
    for axis, pixel in zip(axes, pixels, strict=True):
        centre, weight = axis.taps(pixel)
        index = _outer(jnp.add, index * axis.size, centre.astype(jnp.int32))
        # Compared as floats, since far and non-finite positions have no integer.
        inside = _outer(jnp.logical_and, inside, (centre >= 0) & (centre <= axis.size - 1))
        weights = _outer(jnp.multiply, weights, weight)
    return materialize((jnp.where(inside, index, -1), weights))


def _outer(combine: Callable[[Array, Array], Array], a: Array, b: Array) -> Array:
    """Every tap of `a` combined with every tap of `b`."""
    return lax.collapse(combine(a[:, :, None], b[:, None]), 1, 3)


def _cubic_weights(fraction: Array, offset: Array) -> Array:
    """Keys' kernel with a = -0.75.

    The offset, not the distance, chooses the piece, so that a point on a texel's centre has every
    derivative of the cell to its right.
    """
    a = -0.75
    distance = jnp.where(offset > 0, offset - fraction, fraction - offset)
    near = ((a + 2) * distance - (a + 3)) * distance**2 + 1
    far = a * (distance - 1) * (distance - 2) ** 2
    return jnp.where((offset == 0) | (offset == 1), near, far)
