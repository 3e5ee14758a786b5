"""Find the primitive with no derivative, then recompute the hit on it with all of them."""

import math
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim import _checks
from jaxsim._checks import expect
from jaxsim._chunking import in_chunks
from jaxsim._fusion import materialize
from jaxsim._shapes import embree as _embree
from jaxsim._shapes.analytic import Analytic
from jaxsim._shapes.probe import Patch, probe, to_box
from jaxsim._shapes.tables import Shapes, Tables, checked_shapes, tabulate
from jaxsim._shapes.triangles import Triangles
from jaxsim._spatial.bvh import Bvh
from jaxsim._spatial.nearest import Measure, nearest
from jaxsim._vectors import Vec3, choose, rows_at
from jaxsim.rays._records import Hit, Ray, Surface, checked_ray
from jaxsim.rays._scene import RayScene

#: Surfaces are computed for this many rays at a time.
_CHUNK = 2**17


def find_hit(scene: RayScene, ray: Ray) -> Hit:
    """The nearest primitive along each ray, from either side. It carries no derivative."""
    return _query(scene, ray, any_hit=False)


def occluded(scene: RayScene, ray: Ray) -> Array:
    """Whether each ray meets anything up to its `t_max`. It stops at the first thing it finds."""
    return _query(scene, ray, any_hit=True).valid


def intersect(scene: RayScene, ray: Ray) -> Surface:
    """The nearest surface along each ray: `find_hit`, then `surface_interaction`."""
    return surface_interaction(scene, ray, find_hit(scene, ray))


def surface_interaction(shapes: Shapes | RayScene, ray: Ray, hit: Hit) -> Surface:
    """Where each ray meets the primitive that `hit` names, with derivatives of every order.

    The point stays on the ray, so it slides over a shape that moves. No derivative accounts for a
    ray that passes from one primitive to another. If the shapes or rays have moved since the hit
    was found, a flat primitive is extended to its plane.

    Args:
        shapes: In the order given to `prepare`, or the scene itself, which saves tabulating them.
        ray: Its `t_max` plays no part.
        hit: One that names no primitive of `shapes` counts as a miss.
    """
    tables = shapes._tables if isinstance(shapes, RayScene) else tabulate(checked_shapes(shapes))
    expect("hit", hit, Hit, "rays.find_hit(scene, ray)")
    ids = {"hit.shape": jnp.asarray(hit.shape), "hit.face": jnp.asarray(hit.face)}
    for name, value in ids.items():
        if not jnp.issubdtype(value.dtype, jnp.integer):
            raise TypeError(f"{name} must hold integers, but its dtype is {value.dtype}.")
    fields, leading = checked_ray(ray, tables.dtype, {name: x.shape for name, x in ids.items()})
    return _interact(tables, *fields[:2], *ids.values(), leading, hit.rounded)


def _query(scene: RayScene, ray: Ray, *, any_hit: bool) -> Hit:
    expect("scene", scene, RayScene, "rays.prepare(shapes)")
    fields, leading = checked_ray(ray, scene._tables.dtype, {})
    scene, fields = lax.stop_gradient((scene, fields))
    return _search(scene, *fields, leading, any_hit)


@partial(jax.jit, static_argnames=("leading", "any_hit"))
def _search(
    scene: RayScene,
    origins: Array,
    directions: Array,
    t_max: Array,
    leading: tuple[int, ...],
    any_hit: bool,
) -> Hit:
    tables = scene._tables
    origin, direction, size, sound = _sound_rays(origins, directions, leading, tables.dtype)
    rays = (*origin, *direction)
    # The search wants less than its limit, while t_max itself counts.
    limit = _flat(t_max, leading).astype(tables.dtype) * size * (1 + jnp.finfo(size.dtype).eps)
    limit = jnp.where(sound & (limit > 0), limit, 0)

    shape = face = jnp.full(limit.shape, -1, jnp.int32)
    groups = zip(tables.groups, tables.owners, scene._trees, strict=True)
    for group, owners, tree in groups:
        limit, found = _search_group(group, tree, scene.backend, rays, limit, any_hit)
        if any_hit:
            limit = jnp.where(found < 0, limit, 0)
        owner = rows_at(owners, jnp.maximum(found, 0))
        ids = owner, found - rows_at(tables.places[:, 1], owner)
        shape, face = choose(found < 0, (shape, face), ids)
    rounded = scene.backend != "xla" and tables.dtype != jnp.float32
    return Hit(shape.reshape(leading), face.reshape(leading), rounded=rounded)


def _search_group(
    group: Analytic | Triangles,
    tree: Bvh | None,
    backend: str,
    rays: Sequence[Array],
    limit: Array,
    any_hit: bool,
) -> tuple[Array, Array]:
    """A bound for later searches, and the primitive that each ray meets before `limit`."""

    def by_xla() -> tuple[Array, Array]:
        assert tree is not None
        return nearest(tree, Measure(probe, to_box, group.distance), rays, limit, any_item=any_hit)

    def by_embree() -> tuple[Array, Array]:
        assert isinstance(group, Triangles)
        return limit, _embree.search(group, rays, limit, any_hit=any_hit)

    if isinstance(group, Analytic) or backend == "xla":
        return by_xla()
    if backend == "embree":
        return by_embree()
    return lax.platform_dependent(cpu=by_embree, default=by_xla)


@partial(jax.jit, static_argnames=("leading", "rounded"))
def _interact(
    tables: Tables,
    origins: Array,
    directions: Array,
    shape: Array,
    face: Array,
    leading: tuple[int, ...],
    rounded: bool,
) -> Surface:
    dtype = jnp.result_type(origins, directions)
    eps = float(jnp.finfo(jnp.float32 if rounded else tables.dtype).eps)
    tables = jax.tree.map(lambda x: x.astype(dtype) if _checks.is_float(x) else x, tables)
    lanes = (
        *(_flat(vectors, (*leading, 3)).reshape(-1, 3) for vectors in (origins, directions)),
        *(_flat(ids, leading).astype(jnp.int32) for ids in (shape, face)),
    )
    surface = in_chunks(partial(_surface, tables, eps), lanes, _CHUNK)
    return jax.tree.map(lambda x: x.reshape(leading + x.shape[1:]), surface)


def _surface(
    tables: Tables, eps: float, origins: Array, directions: Array, shape: Array, face: Array
) -> Surface:
    dtype = jnp.result_type(origins, directions)
    origin, direction, size, sound = _sound_rays(origins, directions, shape.shape, dtype)
    # A last row with no primitives stands for every shape that is out of range.
    known = (shape >= 0) & (shape < len(tables.places))
    places = jnp.pad(tables.places, ((0, 1), (0, 0)))
    kind, first, count = rows_at(places, jnp.where(known, shape, len(tables.places))).T
    named = sound & (face >= 0) & (face < count)

    zero, valid = jnp.zeros_like(size), jnp.zeros_like(named)
    nil = Vec3(zero, zero, zero)
    patch = Patch(zero, nil, nil, nil, (zero, zero), nil, nil, zero, nil)
    for k, group in enumerate(tables.groups):
        mine = named & (kind == k)
        index = jnp.where(mine, first + face, 0)
        if isinstance(group, Analytic):
            mine &= rows_at(group.usable, index)
        patch = choose(mine, group.patch(index, mine, origin, direction, eps), patch)
        valid |= mine

    return Surface(
        valid=valid,
        t=patch.t / size,
        point=patch.point.stack(),
        normal=patch.normal.stack(),
        shading_normal=patch.shading_normal.stack(),
        uv=jnp.stack(patch.uv, axis=1),
        dp_du=patch.dp_du.stack(),
        dp_dv=patch.dp_dv.stack(),
        shape=jnp.where(valid, shape, -1),
        face=jnp.where(valid, face, -1),
        margin=lax.stop_gradient(patch.margin),
        inset=lax.stop_gradient(patch.inset.stack()),
    )


def _sound_rays(
    origins: Array, directions: Array, leading: tuple[int, ...], dtype: Any
) -> tuple[Vec3, Vec3, Array, Array]:
    """Flat rays with directions of size 1, the sizes that they had, and which of them are sound.

    The others are replaced, so that nothing downstream meets a NaN.
    """
    origin, direction = (
        jax.tree.map(lambda x: _flat(x, leading), Vec3.of(array.astype(dtype)))
        for array in (origins, directions)
    )
    size, tiny = direction.size(), jnp.finfo(dtype).tiny
    finite = reduce(jnp.logical_and, map(jnp.isfinite, (*origin, *direction)))
    sound = finite & (size >= tiny) & (size <= 1 / tiny)
    origin, direction, size = choose(
        sound, (origin, direction, size), (Vec3(0, 0, 0), Vec3(0, 0, 1), 1)
    )
    return *materialize((origin, direction * (1 / size), size)), sound


def _flat(array: Array, leading: tuple[int, ...]) -> Array:
    return jnp.broadcast_to(array, leading).reshape(math.prod(leading))
