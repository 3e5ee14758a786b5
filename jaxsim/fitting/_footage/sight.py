"""Which points of a cloth a camera sees, and which of its edges are its outline."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import geometry, rays
from jaxsim.fitting._footage.pictures import Picture, lookup, project

# An edge is on the outline if the cloth does not cover the point this many pixels outside it.
_BESIDE = 0.5
# A point is hidden by what is nearer than it by this share of its distance.
_NEARER = 2e-3


class Spots(NamedTuple):
    """Points that move with the cloth."""

    corners: Any  # (spots, k) vertices
    weights: Any  # (spots, k)

    def at(self, positions: Any) -> Any:
        """`(..., spots, 3)`, in NumPy or JAX."""
        return (positions[..., self.corners, :] * self.weights[..., None]).sum(axis=-2)


class Sheet(NamedTuple):
    """A cloth's faces and edges."""

    mesh: geometry.Mesh
    middles: Spots  # of the edges
    wings: np.ndarray  # (edges, 2), the vertices opposite. At a border both are the same

    @staticmethod
    def of(positions: Any, faces: Any) -> "Sheet":
        faces = np.asarray(faces)
        turned = np.concatenate([np.roll(faces, i, axis=1) for i in range(3)])
        sides = np.sort(turned[:, :2], axis=1)
        ends, first = np.unique(sides, axis=0, return_index=True)
        last = np.unique(sides[::-1], axis=0, return_index=True)[1]
        wings = np.stack([turned[first, 2], turned[::-1][last, 2]], axis=1)
        middles = Spots(ends, np.full(ends.shape, 0.5, np.float32))
        return Sheet(geometry.triangle_mesh(np.float32(positions), faces), middles, wings)


class Outline(NamedTuple):
    """For each edge."""

    lengths: Any  # in pixels, or 0 if it is not on the outline
    normals: Any  # outwards, in the picture


def _eye(matrix: Array) -> Array:
    return -jnp.linalg.solve(matrix[:, :3], matrix[:, 3])


def _through(matrix: Array, pixels: Array) -> rays.Ray:
    ones = jnp.concatenate([pixels, jnp.ones_like(pixels[:, :1])], axis=1)
    return rays.Ray(_eye(matrix), jnp.linalg.solve(matrix[:, :3], ones.T).T)


def in_picture(picture: Picture, pixels: Any) -> Any:
    return ((pixels > 1) & (pixels < np.array(picture.size, np.float32) - 1)).all(axis=-1)


@jax.jit
def outline(sheet: Sheet, positions: Array, matrix: Array) -> Outline:
    """The edges that have both their faces on one side, and nothing of the cloth on the other."""
    pixels = project(matrix, positions)
    start, end = pixels[sheet.middles.corners.T]
    lengths = jnp.linalg.norm(end - start, axis=1)
    across = (end - start)[:, ::-1] * jnp.float32([[1, -1]]) / (lengths[:, None] + 1e-9)
    one, other = jnp.sum((pixels[sheet.wings.T] - start[None]) * across[None], axis=2)
    normals = across * jnp.where(one + other > 0, -1, 1)[:, None]
    ray, folded = _through(matrix, (start + end) / 2 + _BESIDE * normals), one * other > 0
    scene = rays.prepare(sheet.mesh.with_vertices(positions))
    covered = rays.occluded(
        scene, rays.Ray(ray.origin, ray.direction, jnp.where(folded, jnp.inf, 0))
    )
    return Outline(jnp.where(folded & ~covered, lengths, 0), normals)


def masked_outline(
    sheet: Sheet, positions: np.ndarray, picture: Picture
) -> tuple[np.ndarray, np.ndarray]:
    """Each edge's length on the outline in the picture, and how much of that the mask confirms.

    If the nearest piece of the mask's outline faces another way, it belongs to something else, such
    as a hand in front of the cloth.
    """
    lengths, normals = jax.device_get(outline(sheet, positions, picture.matrix))
    pixels = project(picture.matrix, sheet.middles.at(positions))
    ahead, behind = (lookup(picture.distances, pixels + way * normals) for way in (1, -1))
    lengths = lengths * in_picture(picture, pixels)
    return lengths, lengths * np.clip(ahead - behind - 0.5, 0, 1)


@jax.jit
def facing(sheet: Sheet, spots: Spots, positions: Array, matrix: Array) -> Array:
    """The cosine at which each spot of a face is seen, signed by its side, or 0 if it is hidden."""
    sight = spots.at(positions) - _eye(matrix)[None]
    scene = rays.prepare(sheet.mesh.with_vertices(positions))
    hidden = rays.occluded(scene, rays.Ray(_eye(matrix), sight, 1 - _NEARER))
    a, b, c = positions[spots.corners.T]
    normals = jnp.cross(b - a, c - a)
    lengths = jnp.linalg.norm(normals, axis=1) * jnp.linalg.norm(sight, axis=1)
    return jnp.where(hidden, 0, jnp.sum(normals * sight, axis=1) / (lengths + 1e-20))


@jax.jit
def spots_at(sheet: Sheet, positions: Array, matrix: Array, pixels: Array) -> tuple[Spots, Array]:
    """What these pixels show of the cloth, and whether they show it at all."""
    scene = rays.prepare(sheet.mesh.with_vertices(positions))
    surface = rays.intersect(scene, _through(matrix, pixels))
    weights = jnp.concatenate([1 - surface.uv.sum(axis=1, keepdims=True), surface.uv], axis=1)
    return Spots(sheet.mesh.faces[jnp.maximum(surface.face, 0)], weights), surface.valid
