"""A ray in the form that the search tests against boxes and primitives."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim.geometry._vectors import V3, greater, lesser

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

    origin: V3
    direction: V3
    inverse: V3
    slack: Array
    shear: tuple[tuple[V3, Array], ...]


def probe(columns: Sequence[Array]) -> Probe:
    """The probe of an origin's and a direction's six columns."""
    origin, direction = V3(*columns[:3]), V3(*columns[3:])
    limits = jnp.finfo(origin.x.dtype)
    x, y, z = abs(direction).parts
    on_x = (x >= y) & (x >= z)
    main = jax.tree.map(lambda on: on.astype(x.dtype), V3(on_x, ~on_x & (y >= z), ~on_x & (y < z)))
    along = main * (1 / main.dot(direction))
    sides = V3(main.z, main.x, main.y), V3(main.y, main.z, main.x)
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
    axes = zip(ray.origin.parts, ray.inverse.parts, bounds[:3], bounds[3:], strict=True)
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
    reach = jnp.maximum(V3.of(lower).size(), V3.of(upper).size())
    slack, usable = _SLACK * jnp.finfo(rows.dtype).eps * reach[:, None], usable[:, None]
    return Primitives(
        jnp.where(usable, rows, 0),
        jnp.where(usable, lower - slack, jnp.inf),
        jnp.where(usable, upper + slack, -jnp.inf),
    )
