"""The closest point of a mesh: a search with no derivative, then a smooth formula on one face."""

import math
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float, Int

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._fusion import materialize
from jaxsim._spatial import bvh as _bvh
from jaxsim._spatial.distance import TO_FACES, closest_on_face
from jaxsim._spatial.nearest import nearest
from jaxsim._vectors import Vec3, choose, columns_at, greater, lesser, rows_at
from jaxsim.geometry._mesh import Mesh

# In roundings of a face's size: a shorter edge, height or offset counts as none.
_ROUNDINGS = 16


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class ClosestPoint:
    """What `closest_point` found. Where it found nothing, the vectors are 0.

    Attributes:
        valid: Whether there is a closest point within `max_distance`.
        point: That point.
        distance: How far away it is, or else `max_distance`. It is never negative.
        face: The face that it is on, or else −1. On a shared edge or vertex, it is any of them.
        weights: Its barycentric coordinates, for the vertices `mesh.faces[face]`.
        normal: That face's unit normal, along `(b − a) × (c − a)`, or 0 if it has no area.
    """

    valid: Bool[Array, "*batch"]
    point: Float[Array, "*batch 3"]
    distance: Float[Array, "*batch"]
    face: Int[Array, "*batch"]
    weights: Float[Array, "*batch 3"]
    normal: Float[Array, "*batch 3"]


def closest_point(
    mesh: Mesh, points: Numbers, *, max_distance: ArrayLike = math.inf
) -> ClosestPoint:
    """The point of a mesh that is closest to each of `points`.

    The search tree is built inside the call, so the vertices may move under `jit`, `vmap` and
    `scan`. Results are differentiable in the points and the vertices, to any order: the closest
    point slides over its face, or along its edge, or stays at its vertex. On the surface itself
    `distance` has the slope of the side that the normal points to.

    Args:
        mesh: Under a transformation, a corner that is not finite means that nothing is found.
        points: `(..., 3)`. Nothing is found for one that is not finite, such as a gap in a scan.
        max_distance: How far to look. A short reach makes far points cheap.

    Example:
        >>> from jaxsim.geometry import grid_mesh
        >>> closest_point(grid_mesh(2, 2), (0.5, 2.0, 0.25)).point.tolist()
        [0.5, 0.0, 0.25]
    """
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"mesh must be a Mesh, but it is a {type(mesh).__name__}. Make one with "
            "triangle_mesh, and move it with mesh.with_vertices(vertices)."
        )
    if mesh.vertices.ndim != 2 or mesh.faces.ndim != 2:
        raise ValueError(
            f"mesh must be one mesh, but its vertices have shape {mesh.vertices.shape}. "
            "Use jax.vmap for a batch of meshes."
        )
    if not len(mesh.faces):
        raise ValueError("mesh has no faces. For the distance to bare points use optimize.chamfer.")
    shape = jnp.asarray(points).shape
    if shape[-1:] != (3,):
        raise ValueError(f"points must have shape (..., 3), but its shape is {shape}.")
    dtype = jax.dtypes.canonicalize_dtype(_checks.common_dtype((mesh.vertices, points)))
    vertices = _checks.floats("mesh.vertices", mesh.vertices, (len(mesh.vertices), 3), dtype=dtype)
    queries = _checks.floats("points", points, shape, dtype=dtype, any_values=True)
    reach = _checks.floats("max_distance", max_distance, (), dtype=dtype, any_values=True)
    if not _checks.is_traced(max_distance) and not float(max_distance) > 0:  # type: ignore[arg-type]
        raise ValueError(f"max_distance must be positive, but it is {max_distance}.")
    return _closest_point(vertices, mesh.faces, queries, reach)


@jax.jit
def _closest_point(vertices: Array, faces: Array, points: Array, reach: Array) -> ClosestPoint:
    leading, points = points.shape[:-1], points.reshape(-1, 3)
    corners = rows_at(vertices, faces).reshape(-1, 9)
    face = _search(*lax.stop_gradient((corners, points, reach)))
    valid = face >= 0

    # Zeros stand in where nothing was found, so that no NaN reaches a derivative.
    columns = choose(valid, columns_at(corners, jnp.maximum(face, 0)), (0,) * 9)
    a, b, c = (Vec3(*columns[k : k + 3]) for k in (0, 3, 6))
    query = choose(valid, Vec3.of(points), Vec3(0, 0, 0))
    size = greater((b - a).size(), (c - a).size())
    size = jnp.where(size < jnp.finfo(size.dtype).tiny ** 0.5, 1, size)
    local = materialize([(x - a) * (1 / size) for x in (query, b, c)])
    weights, normal, distance = _project(*local)
    found = ClosestPoint(
        valid=valid,
        point=(a + (b - a) * weights.y + (c - a) * weights.z).stack(),
        distance=jnp.where(valid, distance * size, reach),
        face=face,
        weights=jnp.where(valid[:, None], weights.stack(), 0),
        normal=normal.stack(),
    )
    return jax.tree.map(lambda x: x.reshape(leading + x.shape[1:]), found)


def _search(corners: Array, points: Array, reach: Array) -> Array:
    """The nearest face to each point, or −1."""
    triangles = corners.reshape(-1, 3, 3)
    lower, upper = triangles.min(axis=1), triangles.max(axis=1)
    # A power of two brings the faces to about unit size, whatever the units, and rounds nothing.
    scale = jnp.ldexp(jnp.ones_like(reach), -jnp.frexp(jnp.mean(upper - lower))[1])
    sound = jnp.isfinite(points).all(axis=1) & jnp.isfinite(corners).all()
    tree = _bvh.fit(_bvh.arrange(lower, upper), corners * scale, lower * scale, upper * scale)
    limit = jnp.where(sound & (reach > 0), (reach * scale) ** 2, 0)
    return nearest(tree, TO_FACES, jnp.unstack(points * scale, axis=1), limit)[1]


def _project(p: Vec3, b: Vec3, c: Vec3) -> tuple[Vec3, Vec3, Array]:
    """Weights, normal and distance, for a triangle of about unit size with a at the origin."""
    small = _ROUNDINGS * float(jnp.finfo(p.x.dtype).eps)
    cross = b.cross(c)
    has_area = cross.dot(cross) > small**2
    inverse = lax.rsqrt(jnp.where(has_area, cross.dot(cross), 1))
    normal = materialize(choose(has_area, cross * inverse, Vec3(0, 0, 0)))
    s, t = materialize((p.cross(c).dot(normal) * inverse, b.cross(p).dot(normal) * inverse))
    # The border counts as inside, so that a point slides across the edges of a flat sheet.
    inside = has_area & (lesser(lesser(s, t), 1 - s - t) >= -small)

    on_border = materialize(_border_weights(p, b, c, small))
    offset = p - b * on_border.y - c * on_border.z
    oblique = ~inside & (offset.dot(offset) > small**2)
    height = jnp.where(inside, p.dot(normal), offset.dot(normal))
    distance = jnp.where(
        oblique,
        jnp.sqrt(jnp.where(oblique, offset.dot(offset), 1)),
        jnp.where(height < 0, -height, height),
    )
    return choose(inside, Vec3(1 - s - t, s, t), on_border), normal, distance


def _border_weights(p: Vec3, b: Vec3, c: Vec3, small: float) -> Vec3:
    """The weights of the closest point, for a p that is not over the triangle."""
    origin = jax.tree.map(jnp.zeros_like, p)
    s, t, _ = closest_on_face(*lax.stop_gradient((p, origin, b, c)))
    # The edge is the one across from the corner with the least weight.
    on_bc = 1 - s - t < lesser(s, t)
    on_ab = ~on_bc & (t <= s)
    start = choose(on_bc, b, origin)
    edge = choose(on_ab, b, c) - start
    has_length = edge.dot(edge) > small**2
    along = (p - start).dot(edge) / jnp.where(has_length, edge.dot(edge), 1)
    along = jnp.where(has_length, lesser(greater(along, 0), 1), 0)
    return choose(
        on_bc,
        Vec3(0, 1 - along, along),
        choose(on_ab, Vec3(1 - along, along, 0), Vec3(1 - along, 0, along)),
    )
