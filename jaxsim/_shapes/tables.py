"""A list of shapes as two tables, so that a program's size does not grow with it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxsim import _checks
from jaxsim._shapes.analytic import Analytic
from jaxsim._shapes.placement import checked_placement
from jaxsim._shapes.triangles import Triangles
from jaxsim.geometry import Disk, Mesh, Rectangle, Sphere

Shape: TypeAlias = Mesh | Rectangle | Disk | Sphere
Shapes: TypeAlias = Shape | Sequence[Shape]

_KINDS = (Mesh, Rectangle, Disk, Sphere)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Tables:
    """The differentiable part of a scene.

    Attributes:
        groups: The analytic shapes and the triangles, if there are any.
        owners: For each group, the shape that each primitive belongs to.
        places: For each shape, its group, its first primitive there, and how many it has.
        dtype: Of every float.
    """

    groups: tuple[Analytic | Triangles, ...]
    owners: tuple[Int[Array, " _primitives"], ...]
    places: Int[Array, "shapes 3"]
    dtype: Any = field(metadata={"static": True})


def checked_shapes(shapes: Shapes) -> tuple[Shape, ...]:
    """`shapes` as a tuple, with each matrix validated and made an array."""
    if isinstance(shapes, _KINDS):
        return (checked_shape("shapes", shapes),)
    if not isinstance(shapes, Sequence):
        raise TypeError(
            f"shapes must be a shape or a list of shapes, but it is a {type(shapes).__name__}."
        )
    return tuple(checked_shape(f"shapes[{i}]", shape) for i, shape in enumerate(shapes))


def primitive_count(shape: Shape) -> int:
    return len(shape.faces) if isinstance(shape, Mesh) else 1


@jax.jit
def tabulate(shapes: tuple[Shape, ...]) -> Tables:
    """The tables of checked shapes."""
    floats = [leaf for leaf in jax.tree.leaves(shapes) if _checks.is_float(leaf)]
    dtype = jnp.result_type(jnp.float32, *floats)
    shapes = jax.tree.map(lambda x: x.astype(dtype) if _checks.is_float(x) else x, shapes)
    counts = np.array([primitive_count(shape) for shape in shapes], np.int32)
    places = np.zeros((len(shapes), 3), np.int32)
    groups: list[Analytic | Triangles] = []
    owners = []
    # Meshes come last, because Embree returns no distance with which to bound a later search.
    for meshes in (False, True):
        members = [i for i, s in enumerate(shapes) if isinstance(s, Mesh) == meshes and counts[i]]
        if not members:
            continue
        sizes = counts[members]
        places[members, 0] = len(groups)
        places[members, 1], places[members, 2] = np.cumsum(sizes) - sizes, sizes
        chosen: list[Any] = [shapes[i] for i in members]
        if meshes:
            groups.append(Triangles.of(chosen))
            owners.append(jnp.concatenate([jnp.full(counts[i], i, jnp.int32) for i in members]))
        else:
            groups.append(Analytic.of(chosen))
            owners.append(jnp.array(members, jnp.int32))
    return Tables(tuple(groups), tuple(owners), jnp.asarray(places), dtype)


def checked_shape(name: str, shape: Any) -> Shape:
    if type(shape) not in _KINDS:
        raise TypeError(
            f"{name} must be a Mesh, Rectangle, Disk or Sphere, but it is a {type(shape).__name__}."
        )
    if not isinstance(shape, Mesh):
        return replace(shape, to_world=checked_placement(f"{name}.to_world", shape.to_world))
    for part in ("vertices", "faces"):
        found = getattr(getattr(shape, part), "shape", None)
        if found is None or found[1:] != (3,):
            raise ValueError(
                f"{name}.{part} must be an array of shape (n, 3), but its shape is {found}. "
                "Make a mesh with triangle_mesh, and a batch of them with jax.vmap."
            )
    return shape
