"""The search for triangles by Embree, through a callback to the host."""

import importlib
import os
import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim._fusion import materialize
from jaxsim.geometry._vectors import V3, choose
from jaxsim.rays._probe import probe, span
from jaxsim.rays._triangles import Triangles

#: The cache keeps the latest scene, and older ones within both of these bounds.
MAX_SCENES, MAX_FACES = 64, 2**20
#: Fewer rays than this are not worth another thread.
_RAYS_PER_TASK = 2048
#: Each edge moves out by this many roundings of its mesh's largest coordinate.
_GROWTH = 6
#: Up to this many faces go in twice. More would not fit a million in a gigabyte.
_MOST_DOUBLED = 2**19
#: Embree takes no coordinate above about this.
_LARGEST = 1e18
_EPS = float(np.finfo(np.float32).eps)


def _module(name: str) -> Any:
    return importlib.import_module(f"embreex.{name}")


@cache
def available() -> bool:
    try:
        _module("rtcore_scene")
    except ImportError:
        return False
    return True


def search(triangles: Triangles, rays: Sequence[Array], limit: Array, *, any_hit: bool) -> Array:
    """The nearest face before `limit` along rays, given as six columns, or −1.

    With `any_hit`, the result only tells a hit from a miss.
    """
    ray = probe(rays)
    # Embree's rounding grows with the distance from the origin, so start at the scene's box.
    vertices, pad = triangles.vertices, triangles.reach.max() / 1024
    lower = vertices.min(axis=0, where=triangles.usable, initial=jnp.inf) - pad
    upper = vertices.max(axis=0, where=triangles.usable, initial=-jnp.inf) + pad
    enter, leave = materialize(span(ray, [*lower, *upper]))
    # It also counts t = 0 as a hit, so each coordinate takes one step of rounding forwards.
    least = triangles.reach.min() / 1024
    origin = jax.tree.map(
        lambda o, d: o + jnp.sign(d) * _EPS * jnp.maximum(abs(o), least),
        ray.origin + ray.direction * enter,
        ray.direction,
    )
    live = (enter <= leave) & (enter < limit) & (origin.size() < _LARGEST)
    origin = materialize(choose(live, origin, V3(0, 0, 0)))
    arrays = origin.stack(), ray.direction.stack(), jnp.where(live, limit - enter, -1)
    face = jax.pure_callback(
        partial(_search_batch, "OCCLUDED" if any_hit else "INTERSECT"),
        jax.ShapeDtypeStruct(limit.shape, jnp.int32),
        vertices.astype(jnp.float32),
        triangles.faces,
        triangles.reach.astype(jnp.float32),
        *(array.astype(jnp.float32) for array in arrays),
        vmap_method="expand_dims",
    )
    return jnp.where(live, face, -1)


def _search_batch(query: str, *arrays: Any) -> np.ndarray:
    """Each `vmap` has added a leading axis to every array, of length 1 where it is not mapped."""
    arrays = tuple(map(np.asarray, arrays))
    rank = arrays[-1].ndim - 1
    meshes = np.broadcast_shapes(*(array.shape[:rank] for array in arrays[:3]))
    batch = np.broadcast_shapes(*(array.shape[:rank] for array in arrays))
    mesh = [np.broadcast_to(array, meshes + array.shape[rank:]) for array in arrays[:3]]
    rays = [np.broadcast_to(array, batch + array.shape[rank:]) for array in arrays[3:]]
    faces = np.empty(rays[-1].shape, np.int32)
    for index in np.ndindex(meshes):
        share = tuple(slice(None) if n == 1 else i for i, n in zip(index, meshes, strict=True))
        scene = _SCENES.get(*(array[index] for array in mesh))
        found = _cast(scene, query, *(array[share] for array in rays))
        faces[share] = found.reshape(faces[share].shape)
    return faces


def _cast(
    scene: "_Scene", query: str, origins: np.ndarray, directions: np.ndarray, limits: np.ndarray
) -> np.ndarray:
    origins, directions, limits = origins.reshape(-1, 3), directions.reshape(-1, 3), limits.ravel()

    def run(part: slice) -> np.ndarray:
        # embreex refuses read-only arrays.
        arrays = (array[part].copy() for array in (origins, directions, limits))
        return scene.faces[scene.embree.run(*arrays, query)]

    tasks = min(len(limits) // _RAYS_PER_TASK, 8 * _cores())
    if tasks < 2:
        return run(slice(None))
    size = -(-len(limits) // tasks)
    parts = [slice(start, start + size) for start in range(0, len(limits), size)]
    return np.concatenate(list(_threads().map(run, parts)))


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_cores(), thread_name_prefix="jaxsim-embree")


class SceneCache:
    """Embree's scenes, the latest first, found by comparing every byte of their geometry.

    A comparison is quicker than a hash, stops at the first difference, and cannot collide.
    """

    def __init__(self) -> None:
        self.entries: list[tuple[tuple[bytes, ...], int, Any]] = []
        self._lock = threading.Lock()

    def get(self, vertices: np.ndarray, faces: np.ndarray, reach: np.ndarray) -> Any:
        key = (vertices.tobytes(), faces.tobytes(), reach.tobytes())
        with self._lock:
            for place in range(len(self.entries)):
                if self.entries[place][0] == key:
                    self.entries.insert(0, self.entries.pop(place))
                    return self.entries[0][2]
            # Room is made first, so that two large scenes are never held at once.
            totals = len(faces) + np.cumsum([size for _, size, _ in self.entries])
            del self.entries[min(int(sum(totals <= MAX_FACES)), MAX_SCENES - 1) :]
            self.entries.insert(0, (key, len(faces), _build(vertices, faces, reach)))
            return self.entries[0][2]


_SCENES = SceneCache()


@cache
def _device() -> Any:
    return _module("rtcore").EmbreeDevice()


class _Scene(NamedTuple):
    """Embree's scene, and the face for each of its triangles, with a last −1 for a miss."""

    embree: Any
    faces: np.ndarray


def _build(vertices: np.ndarray, faces: np.ndarray, reach: np.ndarray) -> _Scene:
    """Embree's robust mode closes edges, but lets through about 2% of the rays aimed at a vertex.

    So its triangles are grown to overlap. Those no longer share edges, and a grazing ray can pass
    between two, so each goes in a second time as it is. In a vast mesh only the slivers do, which
    cannot grow enough to cover their own edges without a long spike at the tip.
    """
    corners, thin = vertices.take(faces, axis=0), np.empty(len(faces), bool)
    for start in range(0, len(faces), 8192):  # which bounds the float64 temporaries
        part = slice(start, start + 8192)
        corners[part], thin[part] = _grown(corners[part], _GROWTH * _EPS * reach[part])
    again = np.flatnonzero(thin | (len(faces) <= _MOST_DOUBLED))
    corners.resize((len(faces) + len(again), 3, 3), refcheck=False)  # with no second copy
    corners[len(faces) :] = vertices[faces[again]]
    scene = _module("rtcore_scene").EmbreeScene(_device(), robust=True)
    _module("mesh_construction").TriangleMesh(scene, corners)
    del corners
    # The first query commits the scene, which two threads must not do at once.
    scene.run(np.zeros((1, 3), np.float32), np.ones((1, 3), np.float32))
    return _Scene(scene, np.r_[: len(faces), again, -1].astype(np.int32))


def _grown(corners: np.ndarray, distance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Triangles with edges moved out by `distance`, and which of them fall well short of that.

    No corner moves more than three times as far, which keeps it within a spawned ray's margin.
    """
    points = corners.transpose(1, 2, 0).astype(np.float64, order="C")
    with np.errstate(invalid="ignore", divide="ignore"):  # from faces with no area, or broken ones
        edges = points[[2, 0, 1]] - points[[1, 2, 0]]
        lengths = np.linalg.norm(edges, axis=1, keepdims=True)
        perimeter = lengths.sum(axis=0)
        spokes = points - (lengths * points).sum(axis=0) / perimeter  # from the incentre
        inradius = np.linalg.norm(np.cross(edges[0], edges[1], axis=0), axis=0) / perimeter
        radii = np.linalg.norm(spokes, axis=1, keepdims=True)
        grown = points + spokes * (distance / np.maximum(inradius, radii / 3))
        thin = (radii > 16 * inradius).any(axis=(0, 1))
    return np.where(inradius > 0, grown, points).transpose(2, 0, 1), thin
