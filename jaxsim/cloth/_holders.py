"""The forces that a cloth puts on its pins and grippers."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim.cloth._constraints import from_first_corner
from jaxsim.cloth._grasp import Grip
from jaxsim.cloth._model import Model
from jaxsim.cloth._system import System


def constraint_forces(
    system: System, anchor_edges: Sequence[Array], offsets: Array, multipliers: Sequence[Array]
) -> Array:
    """The force in N that `multipliers` put on each vertex, free or not."""

    def strains(offsets: Array) -> list[Array]:
        return [
            kind.evaluate(
                kind.strain_and_stress, edges + from_first_corner(kind.colouring.corners(offsets))
            )[0]
            for kind, edges in zip(system.constraints, anchor_edges, strict=True)
        ]

    return jax.vjp(strains, offsets)[1]([x / system.scale for x in multipliers])[0]


def on_holders(
    model: Model, grips: tuple[Grip, ...] | None, positions: Array, forces: Array
) -> dict[str, Any]:
    """`Diagnostics`' fields, from the `(n, 3)` forces that nothing but a holder balances."""
    taken = jnp.zeros(len(positions), bool)
    totals: list[Array] = []
    for grip in reversed(grips or ()):  # of two grippers on one vertex, the later one holds it
        own = jnp.where(((grip.held > 0) & ~taken)[:, None], forces, 0)
        torques = jnp.cross(positions - grip.position[None], own)
        totals.insert(0, jnp.stack([own, torques]).sum(axis=1))
        taken |= grip.held > 0
    both = jnp.stack(totals, axis=1) if totals else jnp.zeros_like(forces, shape=(2, 0, 3))
    return {"pin_forces": forces[model.pinned], "grasp_forces": both[0], "grasp_torques": both[1]}
