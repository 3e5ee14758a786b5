"""Masses and elements, from a model's rest shape and a material."""

from dataclasses import replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jax.typing import ArrayLike

from jaxsim.cloth._elasticity.element import Element
from jaxsim.cloth._elasticity.materials import Material
from jaxsim.cloth._elasticity.rest import Assembly, lay_flat
from jaxsim.cloth._model import Model


class System(NamedTuple):
    """What stays the same from one substep to the next."""

    elements: tuple[Element, ...]
    inverse_mass: Array  # zero where a vertex is not free
    free: Array
    dt: Array
    mass: Array
    lumped: Array  # the mass per unit of density
    scale: Array  # an element's stiffness is the material's times this

    def no_multipliers(self) -> tuple[Array, ...]:
        return tuple(element.no_multipliers() for element in self.elements)


def assemble(
    model: Model,
    material: Material,
    dt: Array,
    *,
    drag: ArrayLike = 0.0,
    bends: bool = True,
    damps: bool = False,
    held: Array | None = None,
) -> System:
    """The system for substeps of `dt`. It has hinges if it `bends`, and dashpots if it `damps`.

    Vertices that are `held` act as pins.

    The elements are per unit of density, so that the weights of an even cloth depend on its
    rest shape alone.
    """
    tables, flat, material = model._tables, lay_flat(model), by_triangle(model, material)
    density, area = jnp.asarray(material.density), flat.area
    if density.ndim:
        unit = lax.stop_gradient(density.max())
        density, area = unit, area * (density / unit)
    area = tables.triangles.sum_at_vertices(tables.triangles.spread(area)) / 3
    free = tables.free if held is None else tables.free & ~jnp.pad(held, (0, len(area) - len(held)))
    weights = jnp.where(free, 1 / jnp.where(free, area, 1), 0)
    # Implicit drag resists a correction as extra mass would.
    scale = jnp.asarray(dt**2 / (density * (1 + drag * dt)))

    assembly, damping = Assembly(model, flat, weights, scale), jnp.asarray(material.damping)
    elements = [material._stretching(assembly)]
    # Hinges go last: their small moves barely disturb the stretch, while the reverse is not so.
    if bends and tables.hinges.active.size:
        elements.append(material._bending(assembly))
    if damps:
        elements = [_damped(model, element, damping) for element in elements]
    return System(tuple(elements), weights / density, free, dt, area * density, area, scale)


def by_triangle(model: Model, material: Material) -> Material:
    """`material`, whose arrays follow the mesh's faces, for the triangles that are simulated."""
    return jax.tree.map(lambda x: x[model._tables.cut.faces] if x.ndim else x, material)


def _damped(model: Model, element: Element, damping: Array) -> Element:
    """A hinge takes the mean of its wings' damping."""
    if element.bends and damping.ndim:
        damping = damping[model._tables.cut.sides // 3].mean(axis=1)
    return replace(element, damping=element.colouring.spread(damping))
