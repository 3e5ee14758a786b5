"""What can be read off a cloth's state: its strain, its energies and its pressure."""

from dataclasses import dataclass, replace
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim.cloth._controls import CheckedControl
from jaxsim.cloth._elasticity.element import edges_of
from jaxsim.cloth._elasticity.materials import Material, bends, checked_material
from jaxsim.cloth._elasticity.rest import lay_flat, triangle_edges, typical_edge
from jaxsim.cloth._elasticity.system import assemble
from jaxsim.cloth._model import Model, State, to_columns
from jaxsim.cloth._scene import checked_model, checked_scene
from jaxsim.cloth._statics.bearings import bearing, unborne
from jaxsim.cloth._statics.problem import Problem
from jaxsim.cloth._world import World


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Strain:
    """The strain in each face of the mesh. At 0.1 a line is 10% longer than at rest.

    Attributes:
        major: In the direction that is stretched most.
        minor: In the direction that is stretched least. Below 0 the face is compressed.
        warp: Along the grain. It and the next two are None if the model has no grain.
        weft: Across the grain.
        shear: By how much the right angle between warp and weft has closed, in radians. The
            weft points along the face's normal times the warp.
    """

    major: Float[Array, "*frames m"]
    minor: Float[Array, "*frames m"]
    warp: Float[Array, "*frames m"] | None = None
    weft: Float[Array, "*frames m"] | None = None
    shear: Float[Array, "*frames m"] | None = None


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class Energies:
    """A cloth's energies, in J.

    Attributes:
        stretch: Stored in its triangles or springs, shear included.
        bending: Stored in its hinges.
        kinetic: Of its motion.
        gravity: Its potential energy, which is 0 at the origin.
    """

    stretch: Float[Array, ""]
    bending: Float[Array, ""]
    kinetic: Float[Array, ""]
    gravity: Float[Array, ""]

    @property
    def total(self) -> Float[Array, ""]:
        return self.stretch + self.bending + self.kinetic + self.gravity


def strain(model: Model, positions: State | Numbers) -> Strain:
    """How far each face is stretched from its rest shape. Faces that `build` left out get 0.

    Args:
        model: From `build`.
        positions: A state, or `(..., n, 3)` positions such as a trajectory's.
    """
    given = positions.positions if isinstance(positions, State) else positions
    shape = (*np.shape(given)[:-2], *checked_model(model).rest_positions.shape)
    points = _checks.floats("positions", given, shape, any_values=True)
    return _strain(checked_model(model, points.dtype), points)


def energies(model: Model, material: Material, world: World, state: State) -> Energies:
    """The energies of one state. For a trajectory, map it over the frames with `jax.vmap`.

    Example:
        >>> from jaxsim import cloth, geometry
        >>> model = cloth.build(geometry.grid_mesh(3, 3))
        >>> raised = cloth.initial_state(model)
        >>> raised = replace(raised, positions=raised.positions.at[:, 1].set(1.0))
        >>> round(float(energies(model, cloth.Fabric(0.5, 100.0, 1e-5), World(), raised).total), 3)
        4.905
    """
    model, surroundings, state = checked_scene(model, world, state)
    checked = checked_material(material, model)
    return _energies(model, checked, surroundings.gravity, state, hinged=bends(material))


def pressure(model: Model, material: Material, world: World, state: State) -> Float[Array, " n"]:
    """How hard each vertex of a resting cloth presses on the colliders, in Pa, with no derivative.

    It is the force that they must take up, over the vertex's share of the cloth. The load of an
    outer layer on an inner one is left out.
    """
    model, surroundings, state = checked_scene(model, world, state)
    checked = checked_material(material, model)
    problem = Problem.of(model, checked, surroundings, state, CheckedControl())[0]
    return _pressure(lax.stop_gradient(problem), hinged=bends(material))


@partial(jax.jit, static_argnames="hinged")
def _pressure(problem: Problem, *, hinged: bool) -> Array:
    statics, edge = problem.statics(hinged, touching=False), typical_edge(problem.model)
    forces = jnp.where(statics.free[None], unborne(statics, statics.targets), 0)
    borne = (bearing(x, problem.softness, statics.targets, forces, edge) for x in problem.solids)
    push = sum((x.push for x in borne), jnp.zeros_like(statics.mass))
    triangles = problem.model._tables.triangles
    areas = triangles.sum_at_vertices(triangles.spread(lay_flat(problem.model).area)) / 3
    return (push / jnp.where(areas > 0, areas, 1))[: len(problem.targets)]


@jax.jit
def _strain(model: Model, positions: Array) -> Strain:
    inverse = lay_flat(model).inverse_along_warp()
    inverse = jax.tree.map(lambda x: x[(None,) * (positions.ndim - 2)], inverse)
    fu, fv = inverse.times(*triangle_edges(positions, model.faces))
    uu, vv, uv, normal = fu.dot(fu), fv.dot(fv), fu.dot(fv), fu.cross(fv)
    area, most = _root(normal.dot(normal)), _root((uu + vv) / 2 + _root((uu - vv) ** 2 / 4 + uv**2))
    result = Strain(major=most - 1, minor=area / jnp.where(most > 0, most, 1) - 1)
    if model._tables.cut.grained:
        shear = jnp.arctan2(uv, jnp.where(uu * vv > 0, area, 1))
        result = replace(result, warp=_root(uu) - 1, weft=_root(vv) - 1, shear=shear)
    triangles = model._tables.cut.triangles[(None,) * (positions.ndim - 2)]
    return jax.tree.map(lambda x: jnp.where(triangles < 0, 0, x[..., triangles.ravel()]), result)


@partial(jax.jit, static_argnames="hinged")
def _energies(
    model: Model, material: Material, gravity: Array, state: State, *, hinged: bool
) -> Energies:
    system = assemble(model, material, jnp.ones_like(state.time), bends=hinged)
    positions, velocities = to_columns(state.positions), to_columns(state.velocities)
    stored = [jnp.zeros_like(state.time)] * 2
    for element in system.elements:
        energy = element.evaluate(element.energy, edges_of(element.colouring, positions))
        stored[element.bends] += jnp.sum(energy) / system.scale
    return Energies(
        stretch=stored[0],
        bending=stored[1],
        kinetic=jnp.sum(system.mass[None] * velocities**2) / 2,
        gravity=-jnp.sum(system.mass[None] * gravity[:, None] * positions),
    )


def _root(square: Array) -> Array:
    """A square root whose derivative at 0 is 0. NaN stays NaN."""
    return jnp.where(square == 0, 0, jnp.sqrt(jnp.where(square == 0, 1, square)))
