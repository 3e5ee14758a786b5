"""A ray in the form that the search tests against boxes and primitives."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim._vectors import Vec3, greater, lesser

#: Boxes grow by this many roundings of their own coordinates and of the ray's origin, so that
#: they hold whatever a primitive's test may accept.
_SLACK = 8


class Probe(NamedTuple):
    """A ray whose direction has a largest component of about ±1.

    Attributes:
        origin: Where it starts.
        direction: Where it goes.
        inverse: The reciprocals of `direction`, kept finite.
        slack: How much to grow boxes for the rounding of `origin`.
        shear: The rows and offsets of the map under which the ray is (0, 0, t).
    """

    origin: Vec3
    direction: Vec3
    inverse: Vec3
    slack: Array
    shear: tuple[tuple[Vec3, Array], ...]


def probe(columns: Sequence[Array]) -> Probe:
    """The probe of an origin's and a direction's six columns."""
    origin, direction = Vec3(*columns[:3]), Vec3(*columns[3:])
    limits = jnp.finfo(origin.x.dtype)
    x, y, z = abs(direction)
    on_x = (x >= y) & (x >= z)
    main = jax.tree.map(
        lambda on: on.astype(x.dtype), Vec3(on_x, ~on_x & (y >= z), ~on_x & (y < z))
    )
    along = main * (1 / main.dot(direction))
    sides = Vec3(main.z, main.x, main.y), Vec3(main.y, main.z, main.x)
    rows = [*(side - along * side.dot(direction) for side in sides), along]
    least = limits.tiny**0.5
    return Probe(
        origin,
        direction,
        inverse=jax.tree.map(lambda d: 1 / jnp.where(abs(d) < least, least, d), direction),
        slack=_SLACK * limits.eps * origin.size(),
        shear=tuple((row, -row.dot(origin)) for row in rows),
    )


def span(ray: Probe, bounds: Sequence[Array]) -> tuple[Array, Array]:
    """The t ≥ 0 at which `ray` enters a box, and the t at which it leaves: less, if it misses."""
    enter: Array | float = 0.0
    leave: Array | float = jnp.inf
    axes = zip(ray.origin, ray.inverse, bounds[:3], bounds[3:], strict=True)
    for origin, inverse, lower, upper in axes:
        below = (lower - (origin + ray.slack)) * inverse
        above = (upper - (origin - ray.slack)) * inverse
        enter = greater(jnp.where(inverse > 0, below, above), enter)
        leave = lesser(jnp.where(inverse > 0, above, below), leave)
    return jnp.asarray(enter), jnp.asarray(leave)


def to_box(ray: Probe, bounds: Sequence[Array]) -> Array:
    enter, leave = span(ray, bounds)
    return jnp.where(enter <= leave, enter, jnp.inf)


class Primitives(NamedTuple):
    """What a tree is fitted to: a row of numbers and a box for each primitive."""

    rows: Array
    lower: Array
    upper: Array


def primitives(rows: Array, lower: Array, upper: Array, usable: Array) -> Primitives:
    """Grow the boxes, and give each unusable primitive a row of zeros and an empty box."""
    reach = jnp.maximum(Vec3.of(lower).size(), Vec3.of(upper).size())
    slack, usable = _SLACK * jnp.finfo(rows.dtype).eps * reach[:, None], usable[:, None]
    return Primitives(
        jnp.where(usable, rows, 0),
        jnp.where(usable, lower - slack, jnp.inf),
        jnp.where(usable, upper + slack, -jnp.inf),
    )


class Patch(NamedTuple):
    """The floats of a `Surface`, as one kind of primitive computes them."""

    t: Array
    point: Vec3
    normal: Vec3
    shading_normal: Vec3
    uv: tuple[Array, Array]
    dp_du: Vec3
    dp_dv: Vec3
    margin: Array
    inset: Vec3
