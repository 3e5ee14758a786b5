"""How a cloth was cut: its faces, their place in a flat pattern, and their grain. On the host."""

import warnings
from dataclasses import dataclass, field
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim.cloth._layout.grain import is_coherent, natural_grain
from jaxsim.cloth._layout.topology import Topology
from jaxsim.geometry import Mesh

# A direction counts as lying in a face if this much of it is left after projecting.
_IN_PLANE = 1e-3


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Cut:
    """A mesh's faces, as the triangles that are simulated."""

    faces: Int[Array, " triangles"]  # the mesh's face for each triangle
    triangles: Int[Array, " faces"]  # the reverse, with −1 for a face that was left out
    sides: Int[Array, "hinges 2"]  # the side of each wing: 3 × its triangle + its first corner
    corners: Int[Array, "triangles 3"] | None  # rows of the pattern
    # The warp: a direction in the pattern, or else a multiple of each edge from corner 0.
    grain: Float[Array, "triangles 2"]
    grained: bool = field(kw_only=True, metadata={"static": True})  # whether any was stated
    grainless: int = field(kw_only=True, metadata={"static": True})  # triangles with a guess
    points: int = field(kw_only=True, metadata={"static": True})  # in the pattern


def checked_pattern(mesh: Mesh, pattern: Numbers | Literal["uv"] | None) -> np.ndarray | None:
    """The pattern's points, in metres. `pattern_rows` says which belong to each face."""
    if pattern is None:
        return None
    vertices, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    sides = _sides(vertices[faces])
    if isinstance(pattern, str):
        if pattern != "uv":
            raise ValueError(f'pattern must be "uv" or an array of points, but it is {pattern!r}.')
        points = _scaled_uvs(mesh, sides)
        limit, remedy = 1.25, "Give the layout in metres, as pattern=mesh.uvs * (width, height)."
    else:
        rows = len(vertices) if mesh.uvs is None else len(mesh.uvs)
        name = f"pattern (a point for each {'vertex' if mesh.uvs is None else 'UV'})"
        points = np.asarray(_checks.floats(name, pattern, (rows, 2), dtype=vertices.dtype))
        limit, remedy = 4.0, "Check that both are in metres."

    lengths, flat = (np.linalg.norm(x, axis=2) for x in (sides, _sides(points[pattern_rows(mesh)])))
    ratios = np.maximum(lengths, flat) / np.maximum(np.minimum(lengths, flat), 1e-30)
    if len(faces) and (ratio := np.median(ratios.max(axis=1))) > limit:
        warnings.warn(
            f"The mesh and its pattern differ by {ratio:.3g} times in a typical face, so the "
            f"cloth starts far from rest. {remedy}",
            stacklevel=3,
        )
    return points.astype(vertices.dtype)


def pattern_rows(mesh: Mesh) -> np.ndarray:
    return np.asarray(mesh.faces if mesh.uv_faces is None else mesh.uv_faces)


def find_cut(
    mesh: Mesh, topology: Topology, pattern: np.ndarray | None, grain: Numbers | None
) -> Cut:
    kept = topology.faces
    triangles = np.full(len(mesh.faces), -1)
    triangles[kept] = np.arange(len(kept))
    warp = _warp(mesh, kept, pattern, grain)
    stated = np.any(warp != 0, axis=1)
    grained = bool(stated.any())
    if grain is not None and not grained:
        raise ValueError(
            "grain gives no face a direction. It must not be zero, or point straight out of "
            "the cloth."
        )
    if pattern is None:
        corners = np.asarray(mesh.vertices, np.float64)[topology.triangles]
        edges = _edges(corners)
        if grain is None and not is_coherent(np.vecdot(warp[:, None], edges.mT), corners, topology):
            stated[:] = False
        if not stated.all():
            warp[~stated] = _as_multiples(natural_grain(corners, topology), edges)[~stated]
    lengths = np.linalg.norm(warp, axis=1, keepdims=True)
    warp = np.where(lengths > 0, warp / np.where(lengths > 0, lengths, 1), [1, 0])
    return Cut(
        jnp.asarray(kept, jnp.int32),
        jnp.asarray(triangles, jnp.int32),
        jnp.asarray(topology.sides, jnp.int32),
        None if pattern is None else jnp.asarray(pattern_rows(mesh)[kept], jnp.int32),
        jnp.asarray(warp, mesh.vertices.dtype),
        grained=grained,
        grainless=int(np.sum(~stated)),
        points=0 if pattern is None else len(pattern),
    )


def _warp(
    mesh: Mesh, kept: np.ndarray, pattern: np.ndarray | None, grain: Numbers | None
) -> np.ndarray:
    """`Cut.grain`, of any length, and zero where a face has none."""
    layout = pattern if pattern is not None or mesh.uvs is None else np.asarray(mesh.uvs)
    if layout is None and grain is None:
        return np.zeros((len(kept), 2))
    given = _directions((1.0, 0.0) if grain is None else grain, len(mesh.faces))[kept]
    flat = None if layout is None else _edges(layout[pattern_rows(mesh)[kept]])
    if given.shape[1] == 3:
        multiples = _as_multiples(given, _edges(np.asarray(mesh.vertices)[mesh.faces][kept]))
        in_mesh = pattern is None or flat is None
        return multiples if in_mesh else np.sum(multiples[..., None] * flat, axis=1)
    if flat is None:
        raise ValueError(
            "grain is a direction in the UV layout, but the mesh has no UVs. "
            "Give it in space, as (x, y, z)."
        )
    return _as_multiples(given, flat) if pattern is None else given


def _directions(grain: Numbers, faces: int) -> np.ndarray:
    shape = np.shape(np.asarray(grain, object))
    if shape not in ((2,), (3,), (faces, 2), (faces, 3)):
        raise ValueError(
            "grain must be a direction, (x, y, z) in space or (u, v) in the layout, or one for "
            f"each of the {faces} faces, but its shape is {shape}."
        )
    given = np.asarray(_checks.floats("grain", grain, shape), np.float64)
    return np.broadcast_to(given, (faces, shape[-1]))


def _as_multiples(directions: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """The multiples of each face's two edges that come closest to its direction."""
    gram = np.einsum("tex,tfx->tef", edges, edges)
    solvable = np.linalg.det(gram) > 1e-12 * np.trace(gram, axis1=1, axis2=2) ** 2
    gram[~solvable] = np.eye(2)
    multiples = np.linalg.solve(gram, np.einsum("tex,tx->te", edges, directions)[..., None])[..., 0]
    left = np.linalg.norm(np.einsum("te,tex->tx", multiples, edges), axis=1)
    usable = solvable & (left > _IN_PLANE * np.linalg.norm(directions, axis=1))
    return np.where(usable[:, None], multiples, 0)


def _scaled_uvs(mesh: Mesh, sides: np.ndarray) -> np.ndarray:
    """The UVs, at the scale that gives them the mesh's area."""
    if mesh.uvs is None:
        raise ValueError('pattern is "uv", but the mesh has no UVs. Export it with its layout.')
    uvs = np.asarray(mesh.uvs, np.float64)
    flat = np.abs(np.linalg.det(_edges(uvs[pattern_rows(mesh)]))).sum()
    if not flat:
        raise ValueError('pattern is "uv", but the UVs cover no area. Unwrap the mesh first.')
    return uvs * np.sqrt(np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1).sum() / flat)


def _edges(corners: np.ndarray) -> np.ndarray:
    return corners[:, 1:].astype(np.float64) - corners[:, :1]


def _sides(corners: np.ndarray) -> np.ndarray:
    return np.roll(corners, -1, axis=1).astype(np.float64) - corners
