"""Where a closed mesh touches itself or passes through itself, as a body does at the armpits."""

from collections.abc import Sequence
from functools import reduce

import jax.numpy as jnp
from jax import Array, lax

from jaxsim._spatial.distance import Nearby, Skin, corners_at
from jaxsim._spatial.nearest import Measure, nearest
from jaxsim._vectors import Vec3, columns_at

_OFF = 1e-4  # m, from which a ray sets out, so that it misses its own faces


def is_pinched(
    mesh: Skin, points: Vec3, progress: Array, found: Nearby, asked: Array, gap: Array
) -> Array:
    """Whether the skin nearest to each point is within `gap` of another part, or inside one.

    A ray along its normal then soon meets the mesh again, or first meets it from within.
    """
    mesh, points, progress, found, gap = lax.stop_gradient((mesh, points, progress, found, gap))
    origins = points - found.normal * (found.distance - _OFF)
    limit = jnp.where(asked, jnp.inf, jnp.zeros_like(found.distance))
    queries = *origins, *found.normal, jnp.broadcast_to(progress, limit.shape)
    distance, faces = nearest(mesh.bvh, _ALONG_RAYS, queries, limit)
    a, b, c = corners_at(columns_at(mesh.corners, jnp.maximum(faces, 0)), progress)
    leaves = (b - a).cross(c - a).dot(found.normal) * mesh.connectivity.outward > 0
    return (faces >= 0) & (leaves | (distance < gap))


def _to_box(ray: tuple[Vec3, Vec3, Array], bounds: Sequence[Array]) -> Array:
    entries, exits = [], []
    for origin, way, low, high in zip(*ray[:2], bounds[:3], bounds[3:], strict=True):
        rate = 1 / jnp.where(way == 0, 1e-20, way)
        entries.append((jnp.where(rate > 0, low, high) - origin) * rate)
        exits.append((jnp.where(rate > 0, high, low) - origin) * rate)
    entry = jnp.maximum(reduce(jnp.maximum, entries), 0)
    return jnp.where(entry <= reduce(jnp.minimum, exits), entry, jnp.inf)


def _to_face(ray: tuple[Vec3, Vec3, Array], columns: Sequence[Array]) -> Array:
    origin, way, progress = ray
    a, b, c = (corner - origin for corner in corners_at(columns, progress))
    turns = [way.dot(p.cross(q)) for p, q in ((a, b), (b, c), (c, a))]
    within = (reduce(jnp.minimum, turns) >= 0) | (reduce(jnp.maximum, turns) <= 0)
    normal = (b - a).cross(c - a)
    distance = a.dot(normal) / way.dot(normal)
    return jnp.where(within & (distance > 0), distance, jnp.inf)


_ALONG_RAYS = Measure(
    lambda query: (Vec3(*query[:3]), Vec3(*query[3:6]), query[6]), _to_box, _to_face
)
