"""Shapes made ready for queries."""

from dataclasses import dataclass, field
from functools import partial

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool

from jaxsim._checks import expect
from jaxsim._shapes import embree as _embree
from jaxsim._shapes.backend import Backend, check_backend
from jaxsim._shapes.tables import Shapes, Tables, checked_shapes, primitive_count, tabulate
from jaxsim._shapes.triangles import Triangles
from jaxsim._spatial.bvh import MAX_ITEMS, Bvh, arrange, fit

#: Up to this many, testing them all is quicker than calling Embree.
_FEW_TRIANGLES = 48


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class RayScene:
    """Shapes and their search trees, from `prepare`. It is a pytree, to pass through `jit`.

    Attributes:
        valid: False if a vertex is not finite, or if a matrix is singular, not affine or not
            finite. Nothing hits such a face or shape.
        backend: "xla", "embree", or "auto" for Embree on a CPU and XLA elsewhere.
    """

    _tables: Tables
    _trees: tuple[Bvh | None, ...]
    valid: Bool[Array, ""]
    backend: Backend = field(metadata={"static": True})


def prepare(shapes: Shapes, *, backend: Backend = "auto") -> RayScene:
    """Make shapes ready for queries. It traces, so they may move under `jit`, `vmap` and `grad`.

    Args:
        shapes: A `Mesh`, `Rectangle`, `Disk` or `Sphere`, or a list of them.
        backend: What searches the triangles. "xla" is a tree in pure JAX, and "embree" calls the
            host. "auto" takes Embree for more than 48 float32 triangles, if `embreex` is
            installed and the query is lowered for a CPU.

    Example:
        >>> from jaxsim import geometry, rays
        >>> scene = rays.prepare(geometry.Sphere(geometry.translate((0.0, 0.0, 5.0))))
        >>> float(rays.intersect(scene, rays.Ray((0.0, 0.0, 0.0), (0.0, 0.0, 1.0))).t)
        4.0
    """
    check_backend(backend)
    checked = checked_shapes(shapes)
    count = sum(map(primitive_count, checked))
    if backend != "embree" and count > MAX_ITEMS:
        raise ValueError(
            f"shapes has {count:,} primitives, but backend={backend!r} holds {MAX_ITEMS:,}. "
            'Split the scene, or pass backend="embree".'
        )
    tables = tabulate(checked)
    if backend == "auto" and not (_suits_embree(tables) and _embree.available()):
        backend = "xla"
    return _build(tables, None, backend)


def refit(scene: RayScene, shapes: Shapes) -> RayScene:
    """`prepare` for shapes that have moved, reusing the arrangement of `scene`'s trees.

    The answers are those of a new scene, however far the shapes moved. Queries slow down as
    primitives that were neighbours drift apart. Embree builds anew either way.

    Args:
        scene: From `prepare` or `refit`.
        shapes: With as many triangles, and as many other shapes, as `scene` has.
    """
    expect("scene", scene, RayScene, "rays.prepare(shapes)")
    tables = tabulate(checked_shapes(shapes))
    if _census(tables) != _census(scene._tables):
        raise ValueError(
            f"shapes must have the primitives of scene, {_census(scene._tables)}, "
            f"but it has {_census(tables)}. Use prepare for new shapes."
        )
    orders = tuple(None if tree is None else tree.order for tree in scene._trees)
    return _build(tables, orders, scene.backend)


def _suits_embree(tables: Tables) -> bool:
    return tables.dtype == jnp.float32 and _census(tables).get("triangles", 0) > _FEW_TRIANGLES


def _census(tables: Tables) -> dict[str, int]:
    return {
        "triangles" if isinstance(group, Triangles) else "analytic shapes": len(owners)
        for group, owners in zip(tables.groups, tables.owners, strict=True)
    }


def _build(tables: Tables, orders: tuple[Array | None, ...] | None, backend: Backend) -> RayScene:
    trees, valid = _trees(lax.stop_gradient(tables), orders, backend)
    return RayScene(tables, trees, valid, backend)


@partial(jax.jit, static_argnames="backend")
def _trees(
    tables: Tables, orders: tuple[Array | None, ...] | None, backend: Backend
) -> tuple[tuple[Bvh | None, ...], Array]:
    trees: list[Bvh | None] = []
    valid = jnp.array(True)
    for k, group in enumerate(tables.groups):
        is_mesh = isinstance(group, Triangles)
        valid &= group.usable.all()
        if is_mesh and backend == "embree":
            trees.append(None)
            continue
        rows, lower, upper = group.primitives()
        order = None if orders is None else orders[k]
        if order is None and is_mesh and backend == "auto":
            # A CPU will ask Embree, so it skips the sorting. Its tree is still a correct one,
            # in case the scene is moved to another device.
            order = lax.platform_dependent(lower, upper, cpu=_as_given, default=arrange)
        trees.append(fit(arrange(lower, upper) if order is None else order, rows, lower, upper))
    return tuple(trees), valid


def _as_given(lower: Array, upper: Array) -> Array:
    return jnp.zeros_like(lower, jnp.int32, len(lower)) + jnp.arange(len(lower), dtype=jnp.int32)
