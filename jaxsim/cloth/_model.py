"""The fixed description of a cloth, and its changing state."""

import warnings
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._limits import MAX_CONTACTS
from jaxsim.cloth._bodies import BodyState
from jaxsim.cloth._contact.colliders.base import Form
from jaxsim.cloth._contact.features import Features, list_features, median_edge
from jaxsim.cloth._grasp import Grip
from jaxsim.cloth._layout.colouring import Colouring, colour, padded_size
from jaxsim.cloth._layout.cut import Cut, checked_pattern, find_cut, pattern_rows
from jaxsim.cloth._layout.topology import edges_in, find_topology
from jaxsim.cloth._statics.banded import Band, find_band
from jaxsim.geometry import Mesh

# The default thickness, in median edges.
_THICKNESS = 0.2
# The default room for pairs, per vertex. A sheet folded twice needs about 13.
_CONTACTS_PER_VERTEX = 48


class _Tables(NamedTuple):
    triangles: Colouring
    hinges: Colouring
    springs: Colouring
    free: Bool[Array, " size"]  # false for pins, unused vertices and padding
    cut: Cut
    band: Band
    patches: Int[Array, "3 patches"]  # each edge as (a, b, a), and then each face


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """A cloth's rest shape, pins and solver tables. Make one with `build`.

    Attributes:
        rest_positions: The unstressed shape, which sets lengths, angles and masses. To
            differentiate it, use `dataclasses.replace(model, rest_positions=x)`. With a
            pattern it is only where the cloth starts.
        faces: The triangles that are simulated.
        pinned: The pinned vertices, in the order that `Control.pin_positions` follows. To pin
            others, build again.
        thickness: The gap between layers of the cloth, and the colliders' default gap, in m.
        pattern: None, or the flat points that set lengths and masses instead, in m. It is
            differentiated in the same way.
    """

    rest_positions: Float[Array, "n 3"]
    faces: Int[Array, "m 3"]
    pinned: Int[Array, " pins"]
    _tables: _Tables
    _: KW_ONLY
    thickness: Float[Array, ""]
    pattern: Float[Array, "k 2"] | None = None
    _features: Features | None = None

    @property
    def max_contacts(self) -> int:
        """The room for pairs in self-collision, or 0 without it."""
        return 0 if self._features is None else self._features.capacity


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class State:
    """Where a cloth is, in m, how fast it moves, in m/s, and when, in s.

    Attributes:
        colliders: None until a control moves a collider. Then, for each of the world's, None or
            a dict of the pose and size that it was left with.
        grips: None until a control has grasps, and then a `Grip` for each.
        bodies: A `BodyState` for each of the world's bodies. None puts them at their start.
    """

    positions: Float[Array, "n 3"]
    velocities: Float[Array, "n 3"]
    time: Float[Array, ""]
    _: KW_ONLY
    colliders: tuple[Form | None, ...] | None = None
    grips: tuple[Grip, ...] | None = None
    bodies: tuple[BodyState, ...] | None = None


def build(
    mesh: Mesh,
    *,
    pinned: Numbers = (),
    self_collision: bool = False,
    thickness: float | None = None,
    max_contacts: int | None = None,
    pattern: Numbers | Literal["uv"] | None = None,
    grain: Numbers | None = None,
) -> Model:
    """Prepare a mesh for simulation, on the host. It is the rest shape, unless there is a pattern.

    Degenerate or repeated faces, unused vertices, non-manifold edges and mixed winding are worked
    around, with one warning that counts them. Vertices keep their numbers.

    Args:
        mesh: The cloth, in metres.
        pinned: Vertices that stay where the state has them, or go where a `Control` puts them.
        self_collision: Whether the cloth collides with itself, and its pieces with each other.
        thickness: The gap between its layers, in m, and from any collider that names no other.
            The default is a fifth of the median edge.
        max_contacts: The room for pairs that touch or soon may. The default is 48 a vertex.
            `Diagnostics.contacts_needed` says how many there were.
        pattern: A flat rest shape: a point, in m, for each of the mesh's UVs, or for each vertex
            if it has none. "uv" takes the UVs themselves, scaled to the mesh's area. Faces that
            share vertices but not UVs are sewn together.
        grain: The direction of the warp: (x, y, z) in space, (u, v) in the pattern or the UVs, or
            one of these for each face. The default is (1, 0), or without UVs, along a tube's axis
            and square to a sheet's border.
    """
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"mesh must be a Mesh, but it is a {type(mesh).__name__}. "
            "Make one with geometry.triangle_mesh or io.load_mesh."
        )
    if _checks.is_traced((mesh.vertices, mesh.faces, pinned, thickness, pattern, grain)):
        raise TypeError(
            "build runs on the host, but it was given traced arrays. Build the model once "
            "outside, and use dataclasses.replace(model, rest_positions=...) inside."
        )
    count = len(mesh.vertices)
    vertices = _checks.floats("mesh.vertices", mesh.vertices, (count, 3))
    faces = _checks.indices("mesh.faces", mesh.faces, count, of=("vertex", "vertices"))
    pins = _distinct_pins(pinned, count)
    capacity = _capacity(self_collision, max_contacts, count)

    mesh = replace(mesh, vertices=vertices, faces=faces)  # type: ignore[arg-type]
    layout = checked_pattern(mesh, pattern)
    flat = None if layout is None else layout[pattern_rows(mesh)]
    topology = find_topology(np.asarray(vertices), faces, flat)
    if not len(topology.triangles):
        where = "" if layout is None else " in the pattern"
        raise ValueError(
            f"None of the mesh's {len(faces)} faces has an area{where}, so it is no cloth."
        )
    if topology.flaws:
        warnings.warn(f"The mesh has {', '.join(topology.flaws)}.", stacklevel=2)

    free = np.pad(topology.used, (0, padded_size(count) - count))
    free[pins] = False
    tables = _Tables(
        colour(topology.triangles, count),
        colour(topology.hinges, count),
        colour(topology.springs, count),
        jnp.asarray(free),
        find_cut(mesh, topology, layout, grain),
        find_band(topology, count),
        jnp.asarray(
            np.r_[edges_in(topology.triangles)[:, [0, 1, 0]], topology.triangles].T, jnp.int32
        ),
    )
    points, triangles = np.asarray(vertices), topology.triangles
    thickness = _THICKNESS * median_edge(points, triangles) if thickness is None else thickness
    return Model(
        vertices,
        jnp.asarray(triangles),
        jnp.asarray(pins),
        tables,
        thickness=checked_thickness("thickness", thickness, vertices.dtype, bool(capacity)),
        pattern=None if layout is None else jnp.asarray(layout),
        _features=list_features(points, triangles, capacity) if capacity else None,
    )


def to_columns(vectors: Float[Array, "n 3"]) -> Float[Array, "3 size"]:
    """Per-vertex vectors in the solver's layout."""
    return jnp.pad(vectors.T, ((0, 0), (0, padded_size(len(vectors)) - len(vectors))))


def checked_thickness(name: str, value: Any, dtype: Any, self_collision: bool) -> Array:
    sign: _checks.Sign = "positive" if self_collision else "non-negative"
    return _checks.floats(name, value, (), dtype=dtype, sign=sign)


def _capacity(self_collision: bool, max_contacts: int | None, vertex_count: int) -> int:
    if not isinstance(self_collision, bool | np.bool_):
        raise TypeError(f"self_collision must be True or False, but it is {self_collision!r}.")
    if max_contacts is None:
        return _CONTACTS_PER_VERTEX * vertex_count if self_collision else 0
    if not self_collision:
        raise ValueError(
            f"max_contacts is {max_contacts}, but only self-collision uses it. "
            "Add self_collision=True, or leave max_contacts out."
        )
    if _checks.count("max_contacts", max_contacts) > MAX_CONTACTS:
        raise ValueError(
            f"max_contacts must be at most {MAX_CONTACTS:,}, but it is {max_contacts:,}. "
            "A smaller thickness needs fewer."
        )
    return int(max_contacts)


def _distinct_pins(pinned: Numbers, count: int) -> np.ndarray:
    array = np.asarray(sorted(pinned) if isinstance(pinned, set | frozenset) else pinned)
    if array.dtype == bool:
        raise TypeError("pinned must hold indices, but it is a mask. Use numpy.flatnonzero(mask).")
    pins = _checks.indices("pinned", array, count, of=("vertex", "vertices"))
    if pins.ndim > 1:
        raise ValueError(f"pinned must be a flat list of vertices, but its shape is {pins.shape}.")
    repeated = np.flatnonzero(np.bincount(pins.ravel()) > 1)
    if repeated.size:
        raise ValueError(f"pinned holds vertex {repeated[0]} more than once. List each pin once.")
    return pins.ravel()
