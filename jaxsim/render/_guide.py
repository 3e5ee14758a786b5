"""Where to put the samples of the secondary edges."""

import math
from dataclasses import dataclass, field
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim.render._sampling import Distribution, to_bits


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Plan:
    """How one kind of line is chosen from three random numbers.

    Attributes:
        curves: What the first number chooses. The other two choose the light or the direction.
        cells: A learnt distribution over a grid in the cube of the three, or None.
        resolution: Of that grid.
    """

    curves: Distribution
    cells: Distribution | None = None
    resolution: tuple[int, ...] = field(default=(1, 1, 1), metadata={"static": True})

    def warp(self, bits: tuple[Array, ...], dtype: Any) -> tuple[tuple[Array, ...], Array]:
        """Three numbers that follow the grid, and their density, from three uniform ones."""
        if self.cells is None:
            return bits, jnp.ones_like(bits[0], dtype)
        cell, chance, rest = self.cells.choose(bits[0], dtype)
        return self.within(cell, (to_bits(rest), *bits[1:])), chance * math.prod(self.resolution)

    def within(self, cell: Array, bits: tuple[Array, ...]) -> tuple[Array, ...]:
        """Three uniform numbers, squeezed into a cell."""
        squeezed, cell = [], cell.astype(jnp.uint32)
        for word, size in zip(bits[::-1], self.resolution[::-1], strict=True):
            cell, place = divmod(cell, np.uint32(size))
            step, rest = divmod(2**32, size)
            drift = (place.astype(jnp.float32) * np.float32(rest / size)).astype(jnp.uint32)
            squeezed.append(place * np.uint32(step % 2**32) + drift + word // np.uint32(size))
        return tuple(squeezed[::-1])


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Guide:
    """Where secondary edges matter, from `build_guide`. It is a pytree, to pass through `jit`.

    It stays unbiased as the scene and the camera change, and only loses its effect.
    """

    _plans: dict[str, Plan]
