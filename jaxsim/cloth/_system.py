"""Masses and constraints, from a model's rest shape and a material."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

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


def assemble(
    model: Model,
    material: Material,
    dt: Array,
    *,
    drag: ArrayLike = 0.0,
    bends: bool = True,
    held: Array | None = None,
) -> System:
    """The system for substeps of `dt`. With `bends` false it has no hinges.

    Vertices that are `held` act as pins.

    The constraints are per unit of density, so that their weights depend on the rest shape alone.
    """
    tables, rest = model._tables, to_columns(model.rest_positions)
    area = tables.triangles.sum_at_vertices(areas(tables.triangles, rest)) / 3
    free = tables.free if held is None else tables.free & ~jnp.pad(held, (0, len(area) - len(held)))
    weights = jnp.where(free, 1 / jnp.where(free, area, 1), 0)
    # Implicit drag resists a correction as extra mass would.
    scale = jnp.asarray(dt**2 / (material.density * (1 + drag * dt)))

    constraints: list[Constraints] = []
    if isinstance(material, Fabric):
        stretch, poisson = scale * material.stretch, jnp.asarray(material.poisson)
        constraints.append(membrane(tables.triangles, rest, weights, stretch, poisson))
    else:
        constraints.append(springs(tables.springs, rest, weights, scale * material.stiffness))
    # Hinges go last: their small moves barely disturb the stretch, while the reverse is not so.
    if bends and tables.hinges.active.size:
        bending, per_width = scale * material.bending, isinstance(material, Fabric)
        constraints.append(hinges(tables.hinges, rest, weights, bending, per_width=per_width))
    return System(tuple(constraints), weights / material.density, free, dt)
