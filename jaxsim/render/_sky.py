"""The environment: its radiance in each direction, and directions in proportion to that."""

import math
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._shapes.analytic import polar_of
from jaxsim._vectors import Vec3, combine, rows_at
from jaxsim.render._sampling import Distribution, Pair, circle, shares
from jaxsim.render._textures import Axis, bilinear

#: This share of the samples ignores the map, whose dark parts have derivatives too.
_UNIFORM = 0.05


class Sky(NamedTuple):
    """A latitude-longitude map. It is sampled by the cells between the centres of its texels.

    Attributes:
        texels: `(h, w, 3)`.
        axes: Where the map's x, y and z point in the world.
        bands: The probability of each row of cells.
        cells: That of each cell within its row.
        densities: Per solid angle, in each cell.
    """

    texels: Array
    axes: tuple[Vec3, ...]
    bands: Distribution
    cells: Distribution
    densities: Array

    @staticmethod
    def of(environment: Any) -> "Sky":
        texels = environment.radiance
        if len(texels) == 1:
            texels = jnp.concatenate([texels, texels])
        height, width = texels.shape[:2]
        bright = abs(lax.stop_gradient(texels)).sum(axis=2)
        bright = bright[:-1] + bright[1:]
        bright += jnp.roll(bright, -1, axis=1)
        angles = -np.diff(np.cos(np.linspace(0, np.pi, height)))[:, None] * math.tau / width
        angles = angles.astype(texels.dtype)
        weights = shares((bright * angles).ravel()).reshape(bright.shape)
        weights = (1 - _UNIFORM) * weights + _UNIFORM / (4 * math.pi) * angles
        bands, cells = Distribution.of(weights.sum(axis=1)), Distribution.of(weights)
        chances = bands.probabilities(texels.dtype).T * cells.probabilities(texels.dtype)
        axes = tuple(Vec3.of(environment.to_world[:3, k]) for k in range(3))
        return Sky(texels, axes, bands, cells, (chances / angles).ravel())

    def look(self, direction: Vec3) -> tuple[Vec3, Array]:
        """The radiance that comes from a unit direction, and the density of `sample` there."""
        height, width = self.texels.shape[:2]
        x, y, z = (axis.dot(direction) for axis in self.axes)
        polar = polar_of(materialize(Vec3(-z, x, y)))
        row = jnp.arctan2(polar.radius, y) * ((height - 1) / math.pi)
        row, column = materialize((row, polar.turns * width - 0.5))
        rows, columns = Axis(row, height, False), Axis(column, width, True)
        radiance = Vec3(*bilinear(self.texels.reshape(-1, 3), 0, rows, columns))
        cell = jnp.minimum(rows.taps()[0][0], height - 2) * width + columns.taps()[0][0]
        return materialize((radiance, rows_at(self.densities, cell)))

    def sample(self, bits: Pair) -> Vec3:
        """A direction, with no derivative."""
        (height, width), dtype = self.texels.shape[:2], self.texels.dtype
        band = self.bands.choose(bits[0], dtype)
        cell = self.cells.choose(bits[1], dtype, band.place)
        # Measured from the nearer pole, the cells beside it keep their precision.
        south = 2 * band.place >= height - 1
        ring = jnp.where(south, height - 2 - band.place, band.place)
        drops = jnp.asarray(2 * np.sin(np.linspace(0, np.pi / 2, height)) ** 2, dtype)
        inner, outer = rows_at(drops, ring), rows_at(drops, ring + 1)
        drop = materialize(inner + (outer - inner) * jnp.where(south, 1 - band.rest, band.rest))
        turns = (cell.place + 0.5 + cell.rest) / width
        cosine, sine = circle(turns - jnp.floor(turns))
        radius = jnp.sqrt(drop * (2 - drop))
        local = Vec3(radius * sine, jnp.where(south, drop - 1, 1 - drop), -radius * cosine)
        return materialize(combine(lax.stop_gradient(self.axes), local))
