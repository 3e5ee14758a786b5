"""A signed distance grid from a closed mesh."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import _checks
from jaxsim._chunking import in_chunks
from jaxsim._spatial import distance as _distance
from jaxsim._vectors import Vec3
from jaxsim.cloth._contact.colliders.grid import SdfCollider
from jaxsim.geometry import Mesh

_MOST_RESOLUTION = 512


def sdf_from_mesh(mesh: Mesh, *, resolution: int = 64, padding: float | None = None) -> SdfCollider:
    """Sample the signed distance to a closed mesh on a grid of cubes, on the host.

    Set the result's pose, friction and thickness with `dataclasses.replace`.

    Args:
        mesh: Closed, wound consistently either way, and not through itself.
        resolution: Samples along the longest side. Detail finer than a cell is lost.
        padding: The room around the mesh, in m, which must exceed the contact's thickness.
            The default is a tenth of the mesh's longest side.
    """
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"mesh must be a Mesh, but it is a {type(mesh).__name__}. "
            "Make one with geometry.triangle_mesh or io.load_mesh."
        )
    if _checks.is_traced((mesh, padding)):
        raise TypeError(
            "sdf_from_mesh runs on the host, but it was given traced arrays. Make the grid once "
            "outside, or use a MeshCollider, whose vertices may be traced."
        )
    if _checks.count("resolution", resolution, least=4) > _MOST_RESOLUTION:
        raise ValueError(
            f"resolution must be at most {_MOST_RESOLUTION}, but it is {resolution}. "
            "For finer detail use a MeshCollider."
        )
    vertices = _checks.floats("mesh.vertices", mesh.vertices, (len(mesh.vertices), 3))
    connectivity = _connect(vertices, mesh.faces) if len(mesh.faces) else None
    if connectivity is None or not connectivity.outward:
        raise ValueError(
            "mesh must enclose a volume, with each edge in two faces that run along it in opposite "
            "directions, but it does not. Repair it, or use a MeshCollider, which may be open."
        )

    used = np.asarray(vertices, np.float64)[np.unique(mesh.faces)]
    size, middle = np.ptp(used, axis=0), (used.min(axis=0) + used.max(axis=0)) / 2
    padding = size.max() / 10 if padding is None else padding
    size += 2 * float(_checks.floats("padding", padding, (), sign="positive"))
    cell = size.max() / (resolution - 1)
    cells = np.ceil(size / cell - 1e-6).astype(int)
    lower, upper = middle - cells * cell / 2, middle + cells * cell / 2
    axes = (
        np.linspace(*ends, dtype=vertices.dtype)
        for ends in zip(lower, upper, cells + 1, strict=True)
    )
    points = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
    values = _distances(connectivity, vertices, points.reshape(-1, 3)).reshape(points.shape[:3])
    return SdfCollider(values, jnp.asarray(lower, values.dtype), jnp.asarray(upper, values.dtype))


_connect = jax.jit(_distance.connect)


@jax.jit
def _distances(connectivity: _distance.Connectivity, vertices: Array, points: Array) -> Array:
    skin, zero = _distance.skin(connectivity, vertices), jnp.zeros((), vertices.dtype)

    def distances(points: Array) -> Array:
        faces = _distance.nearest_faces(skin, Vec3.of(points), zero, zero + jnp.inf)
        return _distance.measure(skin, Vec3.of(points), zero, faces).distance

    return in_chunks(distances, (points,), 2**15)
