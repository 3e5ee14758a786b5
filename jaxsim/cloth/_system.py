"""Masses and constraints, from a model's rest shape and a material."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsim.cloth._constraints import Constraints
from jaxsim.cloth._hinges import hinges
from jaxsim.cloth._materials import Fabric, Material
from jaxsim.cloth._membrane import areas, membrane
from jaxsim.cloth._model import Model, to_columns
from jaxsim.cloth._springs import springs


class System(NamedTuple):
    """What stays the same from one substep to the next."""

    constraints: tuple[Constraints, ...]
    inverse_mass: Array  # zero where a vertex is not free
    free: Array
    dt: Array

    def no_multipliers(self) -> tuple[Array, ...]:
        return tuple(kind.no_multipliers() for kind in self.constraints)


def assemble(model: Model, material: Material, dt: Array, *, bends: bool = True) -> System:
    """The system for substeps of `dt`. With `bends` false it has no hinges."""
    tables, rest = model._tables, to_columns(model.rest_positions)
    mass = material.density * tables.triangles.sum_at_vertices(areas(tables.triangles, rest)) / 3
    inverse_mass = jnp.where(tables.free, 1 / jnp.where(tables.free, mass, 1), 0)

    constraints: list[Constraints] = []
    if isinstance(material, Fabric):
        stretch, poisson = material.stretch * dt**2, jnp.asarray(material.poisson)
        constraints.append(membrane(tables.triangles, rest, inverse_mass, stretch, poisson))
    else:
        constraints.append(springs(tables.springs, rest, inverse_mass, material.stiffness * dt**2))
    # Hinges go last: their small moves barely disturb the stretch, while the reverse is not so.
    if bends and tables.hinges.active.size:
        bending, per_width = material.bending * dt**2, isinstance(material, Fabric)
        constraints.append(hinges(tables.hinges, rest, inverse_mass, bending, per_width=per_width))
    return System(tuple(constraints), inverse_mass, tables.free, dt)
