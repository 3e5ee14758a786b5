"""The forces that a cloth puts on its pins and grippers."""

from typing import Any

import jax.numpy as jnp
from jax import Array

from jaxsim.cloth._grasp import Grip
from jaxsim.cloth._model import Model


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
