"""Each triangle's shape at rest, from the model's rest positions or its pattern."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3
from jaxsim.cloth._kernels import vec
from jaxsim.cloth._model import Model


class InverseShape(NamedTuple):
    """The matrix `[[a, d], [b, c]]` that takes a triangle's two edges to ∂x/∂u and ∂x/∂v.

    Those are the columns of the deformation gradient. An entry of None is 0, and costs nothing.
    """

    a: Array
    b: Any
    c: Array
    d: Any

    def times(self, one: Vec3, other: Vec3) -> tuple[Vec3, Vec3]:
        first, second = one * self.a, other * self.c
        return (
            first if self.d is None else first + other * self.d,
            second if self.b is None else one * self.b + second,
        )

    def transposed(self) -> "InverseShape":
        return self._replace(b=self.d, d=self.b)


class Flat(NamedTuple):
    """Triangles laid flat, with their corners at (0, 0), (base, 0) and (foot, height)."""

    base: Array
    foot: Array
    height: Array
    warp: tuple[Array, Array]  # a unit vector in that plane

    @property
    def area(self) -> Array:
        return self.base * self.height / 2

    def inverse(self) -> InverseShape:
        """With u along the first edge."""
        shear = -self.foot / (self.base * self.height)
        return InverseShape(1 / self.base, shear, 1 / self.height, None)

    def inverse_along_warp(self) -> InverseShape:
        (a, b, c, _), (x, y) = self.inverse(), self.warp
        return InverseShape(a * x + b * y, b * x - a * y, c * x, c * y)

    def sides(self) -> tuple[Array, Array]:
        """Both coordinates of the vector from each corner to the next, in `Cut.sides`' order."""
        x = jnp.stack([self.base, self.foot - self.base, -self.foot], axis=1)
        y = jnp.stack([jnp.zeros_like(self.base), self.height, -self.height], axis=1)
        return x.ravel(), y.ravel()


class Assembly(NamedTuple):
    """What a material makes its elements from."""

    model: Model
    flat: Flat
    weights: Array  # density over mass, at each vertex
    scale: Array  # an element's stiffness is the material's times this


def lay_flat(model: Model) -> Flat:
    cut = model._tables.cut
    if model.pattern is None:
        one, other = triangle_edges(model.rest_positions, model.faces)
    else:
        assert cut.corners is not None
        one, other = triangle_edges(jnp.pad(model.pattern, ((0, 0), (0, 1))), cut.corners)
    normal = one.cross(other)
    base = jnp.sqrt(one.dot(one))
    foot, height = one.dot(other) / base, jnp.sqrt(normal.dot(normal)) / base

    a, b = jnp.unstack(cut.grain.astype(base.dtype), axis=1)
    if model.pattern is None:
        x, y = a * base + b * foot, b * height
    else:
        x, y = a * one.x + b * one.y, (b * one.x - a * one.y) * jnp.sign(normal.z)
    length = jnp.sqrt(x * x + y * y)
    return materialize(Flat(base, foot, height, (x / length, y / length)))


def typical_edge(model: Model) -> Array:
    return jnp.sqrt(2 * lay_flat(model).area.mean())


def triangle_edges(points: Array, corners: Array) -> tuple[Vec3, Vec3]:
    """From each triangle's first corner to its others, for `(..., n, 3)` points."""
    a, b, c = (vec(jnp.moveaxis(points[..., i, :], -1, 0)) for i in jnp.unstack(corners, axis=1))
    return b - a, c - a
