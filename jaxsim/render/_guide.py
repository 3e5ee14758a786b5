"""Where to put the samples of the secondary edges."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim.render._sampling import Distribution, to_bits, within


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """How one kind of line is chosen from three random numbers.

    Attributes:
        curves: What the first number chooses. The other two choose the light or the direction.
        axes: A learnt density on a grid in the cube of the three, if there is one: for each axis,
            the choice of a cell, given those before it. One axis at a time, a warp keeps the
            samples stratified.
    """

    curves: Distribution
    axes: tuple[Distribution, ...] = ()

    def following(self, weights: Array) -> "Plan":
        """This plan with a density in proportion to a grid of positive weights."""
        marginals = weights.sum(axis=(1, 2)), weights.sum(axis=2), weights
        axes = (Distribution.of(sums.reshape(-1, sums.shape[-1])) for sums in marginals)
        return Plan(self.curves, tuple(axes))

    def warp(self, bits: tuple[Array, ...], dtype: Any) -> tuple[tuple[Array, ...], Array]:
        """Three numbers that follow the grid, and their density, from three uniform ones."""
        warped, density, row = [*bits], jnp.ones_like(bits[0], dtype), jnp.int32(0)
        for k, axis in enumerate(self.axes):
            size = axis.counts.shape[1] - 1
            cell, chance, rest = axis.choose(bits[k], dtype, row)
            warped[k] = within(cell, size, to_bits(rest))
            density, row = density * chance * size, row * size + cell
        return tuple(warped), density


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Guide:
    """Where secondary edges matter, from `build_guide`. It is a pytree, to pass through `jit`.

    It stays unbiased as the scene and the camera change, and only loses its effect.
    """

    _plans: dict[str, Plan]
