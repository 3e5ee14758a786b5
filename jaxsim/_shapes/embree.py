"""The search for triangles by Embree, through a callback to the host."""

import importlib
import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.experimental.buffer_callback import buffer_callback

from jaxsim._fusion import materialize
from jaxsim._shapes.probe import probe, span
from jaxsim._shapes.triangles import Triangles
from jaxsim._vectors import Vec3

#: The cache keeps the latest scene, and older ones within both of these bounds.
MAX_SCENES, MAX_FACES = 64, 2**20
#: Fewer rays than this are not worth another thread.
_RAYS_PER_TASK = 512
#: More rays than this would crowd the scene out of a core's cache.
_MOST_PER_TASK = 8192
#: The bin of rays that are not cast.
_DEAD = 2**16 - 1
_ROW = 8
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

    With `any_hit`, the result only tells a hit from a miss. A ray with no positive `limit` never
    reaches Embree.
    """
    ray = probe(rays)
    # Embree's rounding grows with the distance from the origin, so start at the scene's box.
    *box, least = jnp.unstack(triangles.measured())
    enter, leave = materialize(span(ray, box))
    # It also counts t = 0 as a hit, so each coordinate takes one step of rounding forwards.
    origin = jax.tree.map(
        lambda o, d: o + jnp.sign(d) * _EPS * jnp.maximum(abs(o), least),
        ray.origin + ray.direction * enter,
        ray.direction,
    )
    origin = materialize(origin)
    live = (enter <= leave) & (enter < limit) & (origin.size() < _LARGEST)
    face = _on_host(
        partial(_search_batch, "OCCLUDED" if any_hit else "INTERSECT"),
        triangles.vertices.astype(jnp.float32),
        triangles.faces,
        triangles.reach.astype(jnp.float32),
        _rows([*origin, *ray.direction, limit - enter]),
        jnp.where(live, _bins(origin, ray.direction, box), _DEAD).astype(jnp.uint16),
    )
    return jnp.where(live, face, -1)


def _rows(columns: Sequence[Array]) -> Array:
    """Columns side by side in rows of 32 bytes, from which the host reads quickest out of order."""
    shape = len(columns[0]), _ROW
    spread = (jnp.broadcast_to(column.astype(jnp.float32)[:, None], shape) for column in columns)
    # Unlike a stack, this vectorises. The last column repeats to fill the row.
    place = jnp.minimum(lax.broadcasted_iota(jnp.int32, shape, 1), len(columns) - 1)
    return lax.select_n(place, *spread)


def _bins(origin: Vec3, direction: Vec3, box: Sequence[Array]) -> Array:
    """Fifteen bits: a place on a Morton curve through the box, then the direction's octant.

    The place is two of the sixteen cells along the ray, where more of its search is spent.
    """

    def bits(o: Array, d: Array, low: Array, high: Array) -> Array:
        cell = ((o - low) * (16 / (high - low)) + 2 * d).astype(jnp.int32).clip(0, 15)
        cell = (cell | cell << 4) & 0o303
        return ((cell | cell << 2) & 0o1111) << 3 | (d < 0).astype(jnp.int32)

    x, y, z = jax.tree.map(bits, origin, direction, Vec3(*box[:3]), Vec3(*box[3:]))
    return x << 2 | y << 1 | z


def _on_host(fill: Callable[..., None], *arrays: Array) -> Array:
    """The integers, shaped as the last array, that `fill(result, *arrays)` writes with NumPy."""
    result = jax.ShapeDtypeStruct(arrays[-1].shape, jnp.int32)
    return lax.platform_dependent(
        *arrays, cpu=_in_place(fill, result), default=_by_copy(fill, result)
    )


def _in_place(fill: Callable[..., None], result: jax.ShapeDtypeStruct) -> Callable[..., Array]:
    """On XLA's own buffers, which saves a third of a millisecond. `fill` must keep none of them."""
    return buffer_callback(
        lambda _, *buffers: fill(*map(np.asarray, buffers)), result, vmap_method="expand_dims"
    )


def _by_copy(fill: Callable[..., None], result: jax.ShapeDtypeStruct) -> Callable[..., Array]:
    def filled(*arrays: Any) -> np.ndarray:
        rank = arrays[-1].ndim - result.ndim
        batch = np.broadcast_shapes(*(array.shape[:rank] for array in arrays))
        out = np.empty(batch + result.shape, result.dtype)
        fill(out, *map(np.asarray, arrays))
        return out

    return partial(jax.pure_callback, filled, result, vmap_method="expand_dims")


def _search_batch(query: str, faces: np.ndarray, *arrays: np.ndarray) -> None:
    """Each `vmap` has added a leading axis to every array, of length 1 where it is not mapped."""
    rank = faces.ndim - 1
    if rank == 0:
        faces[:] = _cast(query, arrays[:3], *arrays[3:])
        return
    meshes = np.broadcast_shapes(*(array.shape[:rank] for array in arrays[:3]))
    mesh = [np.broadcast_to(array, meshes + array.shape[rank:]) for array in arrays[:3]]
    rows, bins = (np.broadcast_to(x, faces.shape[:rank] + x.shape[rank:]) for x in arrays[3:])
    for index in np.ndindex(meshes):
        share = tuple(slice(None) if n == 1 else i for i, n in zip(index, meshes, strict=True))
        rays = np.ascontiguousarray(rows[share]).reshape(-1, _ROW), bins[share].ravel()
        faces[share] = _cast(query, [x[index] for x in mesh], *rays).reshape(faces[share].shape)


def _cast(query: str, mesh: Sequence[np.ndarray], rows: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Cast the live rays bin by bin, so that each finds the nodes of the last one in the cache."""
    faces, live = np.full(len(bins), -1, np.int32), bins != _DEAD
    if not live.any():
        return faces
    scene = _SCENES.get(*mesh)

    def run(part: np.ndarray) -> None:
        rays = rows.take(part, axis=0)
        found = scene.embree.run(rays[:, :3], rays[:, 3:6], rays[:, 6], query)
        faces[part] = scene.face_of(found)

    _share_out(run, _by_bin(bins, live))
    return faces


def _by_bin(bins: np.ndarray, live: np.ndarray) -> np.ndarray:
    """The indices of the live rays. For 16 bits, a stable sort is a radix sort."""
    count = np.count_nonzero(live)
    if 2 * count > len(bins):
        return bins.argsort(kind="stable")[:count]
    chosen = np.flatnonzero(live)
    return chosen.take(bins.take(chosen).argsort(kind="stable"))


def _share_out(run: Callable[[np.ndarray], None], work: np.ndarray) -> None:
    """Run parts of `work` here and on the other cores. They shrink, so that all end together."""
    cores, parts = _cores(), deque[np.ndarray]()
    while len(work):
        size = max(min(len(work) // (2 * cores), _MOST_PER_TASK), _RAYS_PER_TASK)
        parts.append(work[:size])
        work = work[size:]

    def drain() -> None:
        while True:
            try:
                part = parts.popleft()
            except IndexError:
                return
            run(part)

    helpers = [_threads().submit(drain) for _ in range(min(cores, len(parts)) - 1)]
    try:
        drain()
    finally:
        for helper in helpers:
            if not helper.cancel():
                helper.result()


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
        self.entries: list[tuple[list[bytearray], int, Any]] = []
        self._lock = threading.Lock()

    def get(self, vertices: np.ndarray, faces: np.ndarray, reach: np.ndarray) -> Any:
        # A bytearray compares itself to a view with memcmp, so a scene that is found costs no copy.
        views = [np.ascontiguousarray(array).data for array in (vertices, faces, reach)]
        with self._lock:
            for place in range(len(self.entries)):
                if self.entries[place][0] == views:
                    self.entries.insert(0, self.entries.pop(place))
                    return self.entries[0][2]
            # Room is made first, so that two large scenes are never held at once.
            totals = len(faces) + np.cumsum([size for _, size, _ in self.entries])
            del self.entries[min(int(sum(totals <= MAX_FACES)), MAX_SCENES - 1) :]
            scene = _build(vertices, faces, reach)
            self.entries.insert(0, ([bytearray(view) for view in views], len(faces), scene))
            return scene


_SCENES = SceneCache()


@cache
def _device() -> Any:
    return _module("rtcore").EmbreeDevice()


class _Scene(NamedTuple):
    """Embree's scene, and the map from its triangles to faces, which keeps the −1 of a miss."""

    embree: Any
    face_of: Callable[[np.ndarray], np.ndarray]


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
    count = np.int32(len(faces))
    if len(again) == count:  # a table would cost a cache miss for each ray
        return _Scene(scene, lambda found: found - count * (found >= count))
    return _Scene(scene, np.r_[: len(faces), again, -1].astype(np.int32).take)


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
