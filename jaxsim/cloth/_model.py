"""The fixed description of a cloth, and its changing state."""

import warnings
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim.cloth._colouring import Colouring, colour, padded_size
from jaxsim.cloth._topology import find_topology
from jaxsim.geometry import Mesh


class _Tables(NamedTuple):
    triangles: Colouring
    hinges: Colouring
    springs: Colouring
    free: Bool[Array, " size"]  # false for pins, unused vertices and padding


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    """A cloth's rest shape, pins and solver tables. Make one with `build`.

    Attributes:
        rest_positions: The unstressed shape, which sets lengths, angles and masses. To
            differentiate it, use `dataclasses.replace(model, rest_positions=x)`.
        faces: The triangles that are simulated.
        pinned: The pinned vertices, in the order that `Control.pin_positions` follows. To pin
            others, build again.
    """

    rest_positions: Float[Array, "n 3"]
    faces: Int[Array, "m 3"]
    pinned: Int[Array, " pins"]
    _tables: _Tables


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class State:
    """Where a cloth is, in m, how fast it moves, in m/s, and when, in s."""

    positions: Float[Array, "n 3"]
    velocities: Float[Array, "n 3"]
    time: Float[Array, ""]


def build(mesh: Mesh, *, pinned: Numbers = ()) -> Model:
    """Prepare a mesh for simulation, on the host. The mesh as given is the rest shape.

    Degenerate or repeated faces, unused vertices, non-manifold edges and mixed winding are worked
    around, with one warning that counts them. Vertices keep their numbers.

    Args:
        mesh: The cloth, in metres.
        pinned: Vertices that stay where the state has them, or go where a `Control` puts them.
    """
    if not isinstance(mesh, Mesh):
        raise TypeError(
            f"mesh must be a Mesh, but it is a {type(mesh).__name__}. "
            "Make one with geometry.triangle_mesh or io.load_mesh."
        )
    if _checks.is_traced((mesh.vertices, mesh.faces, pinned)):
        raise TypeError(
            "build runs on the host, but it was given traced arrays. Build the model once "
            "outside, and use dataclasses.replace(model, rest_positions=...) inside."
        )
    count = len(mesh.vertices)
    vertices = _checks.floats("mesh.vertices", mesh.vertices, (count, 3))
    faces = _checks.indices("mesh.faces", mesh.faces, count, of=("vertex", "vertices"))
    pins = _distinct_pins(pinned, count)

    topology = find_topology(np.asarray(vertices), faces)
    if not len(topology.triangles):
        raise ValueError(f"None of the mesh's {len(faces)} faces has an area, so it is no cloth.")
    if topology.flaws:
        warnings.warn(f"The mesh has {', '.join(topology.flaws)}.", stacklevel=2)

    free = np.pad(topology.used, (0, padded_size(count) - count))
    free[pins] = False
    tables = _Tables(
        colour(topology.triangles, count),
        colour(topology.hinges, count),
        colour(topology.springs, count),
        jnp.asarray(free),
    )
    return Model(vertices, jnp.asarray(topology.triangles), jnp.asarray(pins), tables)


def initial_state(model: Model) -> State:
    """The cloth in its rest shape, not moving, at time 0."""
    positions = jnp.asarray(model.rest_positions)
    return State(positions, jnp.zeros_like(positions), jnp.zeros((), positions.dtype))


def to_columns(vectors: Float[Array, "n 3"]) -> Float[Array, "3 size"]:
    """Per-vertex vectors in the solver's layout."""
    return jnp.pad(vectors.T, ((0, 0), (0, padded_size(len(vectors)) - len(vectors))))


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
