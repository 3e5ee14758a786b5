"""The triangle mesh and its builders."""

from dataclasses import dataclass, field, replace

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsim import _checks
from jaxsim._checks import Numbers


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mesh:
    """Triangles over shared vertices. Make one with `triangle_mesh`, which validates it.

    Attributes:
        vertices: Positions, in metres.
        faces: The three vertices of each triangle, counted from 0.
        uvs: Texture coordinates, with v pointing up as in OBJ files, or None.
        uv_faces: The three rows of `uvs` for each triangle. A UV seam splits no vertex.
        normals: Shading normals at the vertices, or None.
        smooth: Whether shading blends normals across faces.
    """

    vertices: Float[Array, "n 3"]
    faces: Int[Array, "m 3"]
    uvs: Float[Array, "k 2"] | None = field(default=None, kw_only=True)
    uv_faces: Int[Array, "m 3"] | None = field(default=None, kw_only=True)
    normals: Float[Array, "n 3"] | None = field(default=None, kw_only=True)
    smooth: bool = field(default=False, kw_only=True, metadata={"static": True})

    def with_vertices(self, vertices: Numbers) -> "Mesh":
        """The same triangles at new positions. Stored normals no longer fit, so they go."""
        moved = _checks.floats("vertices", vertices, self.vertices.shape)
        return replace(self, vertices=moved, normals=None)

    def transformed(self, matrix: Numbers) -> "Mesh":
        """The mesh under an affine 4×4 matrix.

        Normals follow its inverse transpose. Faces keep their order, even under a mirror.
        """
        affine = _checks.floats("matrix", matrix, (4, 4), dtype=self.vertices.dtype)
        linear = affine[:3, :3]
        # A GPU's default matrix product keeps only ten bits, which geometry cannot afford.
        vertices = jnp.matmul(self.vertices, linear.T, precision="highest") + affine[None, :3, 3]
        if self.normals is None:
            return replace(self, vertices=vertices)
        cofactors = jnp.cross(jnp.roll(linear, -1, axis=0), jnp.roll(linear, -2, axis=0))
        mirrored = jnp.sum(cofactors[0] * linear[0]) < 0
        normals = jnp.matmul(self.normals, cofactors.T, precision="highest")
        squared = jnp.sum(normals**2, axis=-1, keepdims=True)
        normals = normals / jnp.sqrt(jnp.where(squared > 0, squared, 1))
        return replace(self, vertices=vertices, normals=jnp.where(mirrored, -normals, normals))


def triangle_mesh(
    vertices: Numbers,
    faces: Numbers,
    *,
    uvs: Numbers | None = None,
    uv_faces: Numbers | None = None,
    normals: Numbers | None = None,
    smooth: bool = False,
) -> Mesh:
    """Validate arrays on the host and make a `Mesh` of them, in the order given.

    Args:
        vertices: `(n, 3)` finite positions.
        faces: `(m, 3)` vertex indices.
        uvs: `(k, 2)` texture coordinates; one per vertex unless `uv_faces` is given.
        uv_faces: `(m, 3)` indices into `uvs`.
        normals: `(n, 3)` shading normals.
        smooth: Whether shading blends normals across faces.
    """
    if _checks.is_traced((vertices, faces, uvs, uv_faces, normals)):
        raise TypeError(
            "triangle_mesh runs on the host, but it was given traced arrays. "
            "Build the mesh once outside, and call mesh.with_vertices(vertices) inside."
        )
    points = _checks.floats("vertices", vertices, (_rows("vertices", vertices, 3), 3))
    _rows("faces", faces, 3)
    corners = _checks.indices("faces", faces, len(points), of=("vertex", "vertices"))
    mesh = Mesh(points, jnp.asarray(corners), smooth=bool(smooth))
    if normals is not None:
        shading = _checks.floats("normals", normals, points.shape, dtype=points.dtype)
        mesh = replace(mesh, normals=shading)
    if uvs is None:
        if uv_faces is not None:
            raise ValueError("uv_faces was given without the uvs that it indexes.")
        return mesh
    coordinates = _checks.floats("uvs", uvs, (_rows("uvs", uvs, 2), 2), dtype=points.dtype)
    if uv_faces is None:
        if len(coordinates) != len(points):
            raise ValueError(
                f"uvs has {len(coordinates)} rows for {len(points)} vertices. "
                "Give one per vertex, or pass uv_faces to index them separately."
            )
        return replace(mesh, uvs=coordinates, uv_faces=mesh.faces)
    if np.shape(np.asarray(uv_faces)) != corners.shape:
        raise ValueError(
            f"uv_faces must have the shape of faces, {corners.shape}, "
            f"but its shape is {np.asarray(uv_faces).shape}."
        )
    uv_corners = _checks.indices("uv_faces", uv_faces, len(coordinates), of=("UV", "UVs"))
    return replace(mesh, uvs=coordinates, uv_faces=jnp.asarray(uv_corners))


def grid_mesh(nx: int, nz: int, *, size: tuple[float, float] = (1.0, 1.0)) -> Mesh:
    """A sheet of `nx * nz` vertices in the plane y = 0, from the origin to `size` in x and z.

    Vertex `iz * nx + ix` is at column `ix` of row `iz`. Faces look up and UVs span the unit
    square. Diagonals run one way along a row and are mirrored in the next, a pattern that bends
    along x with the stated stiffness.
    """
    nx, nz = _checks.count("nx", nx, least=2), _checks.count("nz", nz, least=2)
    _checks.floats("size", size, (2,), sign="positive")
    u, v = (a.ravel() for a in np.meshgrid(np.linspace(0, 1, nx), np.linspace(0, 1, nz)))
    vertices = np.stack([u * float(size[0]), np.zeros_like(u), v * float(size[1])], axis=1)
    index = np.arange(nx * nz).reshape(nz, nx)
    a, b, c, d = index[:-1, :-1], index[:-1, 1:], index[1:, :-1], index[1:, 1:]
    even_row = (np.arange(nz - 1) % 2 == 0)[:, None, None]
    faces = np.where(even_row, np.stack([a, d, b, a, c, d], -1), np.stack([a, c, b, b, c, d], -1))
    return triangle_mesh(vertices, faces.reshape(-1, 3), uvs=np.stack([u, v], axis=1))


def _rows(name: str, value: Numbers, width: int) -> int:
    try:
        shape = np.asarray(value).shape
    except ValueError as error:
        raise ValueError(f"{name} must have shape (n, {width}), but its rows differ.") from error
    if len(shape) != 2 or shape[1] != width:
        raise ValueError(f"{name} must have shape (n, {width}), but its shape is {shape}.")
    return shape[0]
