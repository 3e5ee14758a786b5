"""Triangles: the watertight test that finds them, and the smooth formulas for a known hit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float, Int

from jaxsim._fusion import materialize
from jaxsim._shapes.probe import Patch, Primitives, Probe, primitives
from jaxsim._vectors import Vec3, choose, greater, lesser, rows_at
from jaxsim.geometry import Mesh

#: A new ray starts this many roundings of the mesh's largest coordinate from its surface.
_MARGIN = 32


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Triangles:
    """All the meshes of a scene as one.

    Attributes:
        vertices: As in `Mesh`.
        faces: As in `Mesh`.
        reach: For each face, the largest finite coordinate of the mesh that it came from.
        uvs: As in `Mesh`, or None if no mesh has any.
        uv_faces: As in `Mesh`.
        normals: Zero for a flat-shaded mesh, or None if they all are.
        extent: What `measured` returns, kept so that no query has to pass over the vertices.
    """

    vertices: Float[Array, "n 3"]
    faces: Int[Array, "m 3"]
    reach: Float[Array, " m"]
    uvs: Float[Array, "k 2"] | None
    uv_faces: Int[Array, "m 3"] | None
    normals: Float[Array, "n 3"] | None
    extent: Float[Array, " 7"] | None = None

    @staticmethod
    def of(meshes: Sequence[Mesh]) -> "Triangles":
        vertices, faces = _joined([(mesh.vertices, mesh.faces) for mesh in meshes])
        uvs = uv_faces = normals = None
        if any(mesh.uvs is not None for mesh in meshes):
            uvs, uv_faces = _joined([_uv_table(mesh) for mesh in meshes])
        if any(mesh.smooth or mesh.normals is not None for mesh in meshes):
            normals = jnp.concatenate([_vertex_normals(mesh) for mesh in meshes])
        reach = jnp.concatenate([jnp.full(len(mesh.faces), _reach(mesh)) for mesh in meshes])
        triangles = Triangles(vertices, faces, reach, uvs, uv_faces, normals)
        return replace(triangles, extent=triangles.measured())

    @property
    def usable(self) -> Bool[Array, "n 3"]:
        return jnp.isfinite(self.vertices)

    def measured(self) -> Float[Array, " 7"]:
        """The six bounds of a box with room around every mesh, then a length small beside each."""
        if self.extent is not None:
            return self.extent
        vertices, pad = lax.stop_gradient(self.vertices), self.reach.max() / 1024
        lower = vertices.min(axis=0, where=self.usable, initial=jnp.inf) - pad
        upper = vertices.max(axis=0, where=self.usable, initial=-jnp.inf) + pad
        return jnp.concatenate([lower, upper, self.reach.min(keepdims=True) / 1024])

    def primitives(self) -> Primitives:
        """Each row holds the three corners and the normal."""
        corners = [rows_at(self.vertices, corner) for corner in self.faces.T]
        a, b, c = map(Vec3.of, corners)
        scale = _inverse_size(b - a, c - a)
        normal, _ = _doubled_area((b - a) * scale, (c - b) * scale, (a - c) * scale)
        rows = jnp.concatenate([*corners, normal.stack()], axis=1)
        lower, upper = reduce(jnp.minimum, corners), reduce(jnp.maximum, corners)
        return primitives(rows, lower, upper, jnp.isfinite(rows).all(axis=1))

    @staticmethod
    def distance(ray: Probe, row: Sequence[Array]) -> Array:
        """The t of a hit, or ∞, by the watertight test of Woop, Benthin and Wald (2013).

        Each corner is sheared so that the ray is the z axis. That depends on no other corner, so
        a closed mesh stays closed, and what is left is a 2-D test that errs only towards a hit.
        """
        *corners, normal = (Vec3(*row[k : k + 3]) for k in range(0, 12, 3))
        # Each sum has one product, so there is just one way to fuse it into multiply-adds.
        a, b, c = (
            Vec3(*(v.x * m.x + (v.y * m.y + (v.z * m.z + offset)) for m, offset in ray.shear))
            for v in corners
        )
        # An edge's two products are compared, because their difference would be fused with one of
        # them, and then the faces on its two sides could both disown it.
        products = [(p.x * q.y, p.y * q.x) for p, q in ((a, b), (b, c), (c, a))]
        left = reduce(jnp.logical_and, [p >= q for p, q in products])
        right = reduce(jnp.logical_and, [p <= q for p, q in products])
        # Seen edge on, a triangle can pass that test from anywhere along its line.
        around = ((a.x * b.x <= 0) | (a.x * c.x <= 0)) & ((a.y * b.y <= 0) | (a.y * c.y <= 0))
        t = normal.dot(corners[0] - ray.origin) / normal.dot(ray.direction)
        t = _within(t, a.z, b.z, c.z)
        return jnp.where((left != right) & around & (t > 0), t, jnp.inf)

    def patch(self, face: Array, mine: Array, origin: Vec3, direction: Vec3, eps: float) -> Patch:
        """Where each ray meets the plane of its face. Lanes that are not `mine` get a stand-in."""
        indices = rows_at(self.faces, face)
        stand_in = [Vec3(0, 0, 0), Vec3(1, 0, 0), Vec3(0, 1, 0)]
        a, b, c = materialize(choose(mine, corners_of(self.vertices, indices), stand_in))
        ab, bc, ca = b - a, c - b, a - c

        # In units of the triangle's size, no power of a length leaves the range of floats.
        scale = materialize(_inverse_size(ab, ca))
        edges = ab * scale, bc * scale, ca * scale
        area, sine = _doubled_area(*edges)
        area = materialize(area)
        flat = area.size() < 4 * jnp.finfo(scale.dtype).eps
        normal = materialize(materialize(choose(flat, _facing(edges, direction), area)).unit())
        t = materialize(_plane_distance(a - origin, ab, ca, normal, direction))
        offset = origin - a + direction * t
        offset = materialize(offset - normal * normal.dot(offset))

        per_area = materialize(jnp.where(flat, 0, 1 / jnp.where(flat, 1, area.dot(normal))))
        u, v = (
            materialize(jnp.where(flat, 1 / 3, normal.cross(edge).dot(offset * scale) * per_area))
            for edge in (edges[2], edges[0])
        )
        weights = (1 - u - v, u, v)
        uv, dp_du, dp_dv = self._parametrisation(face, weights, ab, c - a)
        shading_normal = normal
        if self.normals is not None:
            normals = choose(mine, corners_of(self.normals, indices), stand_in)
            shading_normal = _blend(normals, weights).unit(otherwise=normal)

        margin = _MARGIN * eps * rows_at(self.reach, face)
        du, dv = _inset(*lax.stop_gradient((weights, edges, 2 * margin * scale * per_area)))
        # The plane of a triangle with an angle near 180° is that much less certain.
        margin += eps / (scale * jnp.maximum(sine, 2**-14))
        inset = ab * du - ca * dv
        return Patch(t, a + offset, normal, shading_normal, uv, dp_du, dp_dv, margin, inset)

    def _parametrisation(
        self, face: Array, weights: tuple[Array, Array, Array], ab: Vec3, ac: Vec3
    ) -> tuple[tuple[Array, Array], Vec3, Vec3]:
        """The uv and its tangents. Where UVs are absent, the edges serve."""
        if self.uvs is None or self.uv_faces is None:
            return weights[1:], ab, ac
        a, b, c = corners_of(jnp.pad(self.uvs, ((0, 0), (0, 1))), rows_at(self.uv_faces, face))
        return _blend([a, b, c], weights)[:2], *uv_tangents([a, b, c], ab, ac)


def uv_tangents(uvs: Sequence[Vec3], ab: Vec3, ac: Vec3) -> tuple[Vec3, Vec3]:
    """dp/du and dp/dv, from the corners' (u, v, 0). Where those span no area, the edges serve."""
    a, b, c = uvs
    scale = _inverse_size(b - a, c - a)
    p, q = (b - a) * scale, (c - a) * scale
    area = p.cross(q).z
    flat = abs(area) < 4 * jnp.finfo(area.dtype).eps
    per_area = scale / jnp.where(flat, 1, area)
    tangents = (ab * q.y - ac * p.y) * per_area, (ac * p.x - ab * q.x) * per_area
    return choose(flat, (ab, ac), tangents)


def _joined(tables: Sequence[tuple[Array, Array]]) -> tuple[Array, Array]:
    """Concatenate pairs of values and the faces that index them."""
    start, faces = 0, []
    for values, indices in tables:
        faces.append(indices.astype(jnp.int32) + start)
        start += len(values)
    return jnp.concatenate([values for values, _ in tables]), jnp.concatenate(faces)


def _uv_table(mesh: Mesh) -> tuple[Array, Array]:
    if mesh.uvs is not None:
        return mesh.uvs, mesh.faces if mesh.uv_faces is None else mesh.uv_faces
    corners = jnp.array([[0, 0], [1, 0], [0, 1]], mesh.vertices.dtype)
    return corners, jnp.broadcast_to(jnp.arange(3), mesh.faces.shape)


def _reach(mesh: Mesh) -> Array:
    sizes = abs(lax.stop_gradient(mesh.vertices))
    return jnp.where(jnp.isfinite(sizes), sizes, 0).max()


def _vertex_normals(mesh: Mesh) -> Array:
    """The stored normals, or for a smooth mesh with none, the faces' weighted by area."""
    if mesh.normals is not None:
        return mesh.normals
    total = jnp.zeros_like(mesh.vertices)
    if not mesh.smooth:
        return total
    a, b, c = corners_of(mesh.vertices, mesh.faces)
    scale = _inverse_size(Vec3(_reach(mesh), 0.0, 0.0))
    areas = ((b - a) * scale).cross((c - a) * scale).stack()
    total = total.at[mesh.faces].add(areas[:, None])
    return Vec3.of(total).unit(otherwise=Vec3(0, 0, 0)).stack()


def corners_of(table: Array, faces: Array) -> list[Vec3]:
    return [Vec3.of(rows_at(table, corner)) for corner in faces.T]


def _blend(corners: Sequence[Vec3], weights: Sequence[Array]) -> Vec3:
    a, b, c = corners
    return a + (b - a) * weights[1] + (c - a) * weights[2]


def _inverse_size(*vectors: Vec3) -> Array:
    size = reduce(jnp.maximum, [vector.size() for vector in vectors])
    return 1 / jnp.where(size < jnp.finfo(size.dtype).tiny ** 0.5, 1, size)


def _doubled_area(ab: Vec3, bc: Vec3, ca: Vec3) -> tuple[Vec3, Array]:
    """The cross product of the two shorter edges, which cancels least, and roughly their sine."""
    x, y, z = ab.size(), bc.size(), ca.size()
    p, q = choose((x >= y) & (x >= z), (bc, ca), choose(y >= z, (ca, ab), (ab, bc)))
    area = p.cross(q)
    return area, area.size() * _inverse_size(p) * _inverse_size(q)


def _facing(edges: Sequence[Vec3], direction: Vec3) -> Vec3:
    """A normal for a face with no area: across its length, and as near the ray as that allows."""
    longer = choose(edges[0].size() > edges[2].size(), edges[0], edges[2])
    across = longer.cross(longer.cross(direction))
    return lax.stop_gradient(choose(across.size() > 1e-3, across, direction * -1))


def _plane_distance(to_a: Vec3, ab: Vec3, ca: Vec3, normal: Vec3, direction: Vec3) -> Array:
    eps = jnp.finfo(to_a.x.dtype).eps
    cosine = normal.dot(direction)
    parallel = abs(cosine) < eps
    t = jnp.where(parallel, 0, normal.dot(to_a) / jnp.where(parallel, 1, cosine))
    # At a grazing angle, rounding alone can carry the hit far beyond the triangle.
    along = direction * (1 / direction.dot(direction))
    depths = along.dot(to_a), along.dot(to_a + ab), along.dot(to_a - ca)
    return jnp.where(abs(cosine) < eps**0.5, _within(t, *depths), t)


def _within(t: Array, a: Array, b: Array, c: Array) -> Array:
    """`t` clipped to the range of three values, with the least of them for a NaN."""
    return lesser(greater(t, lesser(a, lesser(b, c))), greater(a, greater(b, c)))


def _inset(weights: Sequence[Array], edges: Sequence[Vec3], share: Array) -> tuple[Array, Array]:
    """The change in the last two weights that makes each at least `share` of its far edge."""
    far_edges = edges[1], edges[2], edges[0]
    floors = [jnp.minimum(share * jnp.sqrt(e.dot(e)), 1 / 3) for e in far_edges]
    floors = materialize(floors)
    lacks = [jnp.maximum(floor - w, 0) for floor, w in zip(floors, weights, strict=True)]
    spares = [jnp.maximum(w - floor, 0) for floor, w in zip(floors, weights, strict=True)]
    # What one weight lacks, the others give up in proportion to what they can spare.
    rate = sum(lacks) / jnp.maximum(sum(spares), jnp.finfo(share.dtype).eps)
    return materialize((lacks[1] - rate * spares[1], lacks[2] - rate * spares[2]))
