"""What a resting shape depends on."""

from dataclasses import replace
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsim.cloth._contact.barrier import ContactBarrier
from jaxsim.cloth._contact.colliders.base import CheckedCollider, Obstacle
from jaxsim.cloth._controls import CheckedControl, apply_control, ready_for
from jaxsim.cloth._elasticity.materials import Material
from jaxsim.cloth._elasticity.system import assemble
from jaxsim.cloth._model import Model, State, to_columns
from jaxsim.cloth._statics.energy import Statics
from jaxsim.cloth._world import CheckedWorld


class Problem(NamedTuple):
    model: Model
    material: Material
    gravity: Array
    solids: tuple[CheckedCollider, ...]
    softness: Array | None
    self_friction: Array
    forces: Array | None
    held: Array | None
    targets: Array  # where the vertices that are not free end up

    @staticmethod
    def of(
        model: Model, material: Material, world: CheckedWorld, state: State, control: CheckedControl
    ) -> tuple["Problem", State]:
        """Also the state, with its grippers and colliders where the control leaves them."""
        state, targets = apply_control(control, ready_for(control, state, world.solids), model)
        forms = state.colliders or (None,) * len(world.solids)
        solids = [
            replace(x, form=form or x.form) for x, form in zip(world.solids, forms, strict=True)
        ]
        surroundings = world.gravity, tuple(solids), world.softness, world.self_friction
        goals = targets.reached(state.positions)
        return Problem(model, material, *surroundings, control.forces, targets.held, goals), state

    def statics(self, hinged: bool, *, touching: bool = True) -> Statics:
        """Its colliders are barriers if it is `touching`, and else left out."""
        one = jnp.ones((), self.targets.dtype)
        system = assemble(self.model, self.material, one, bends=hinged, held=self.held)
        loads = self.gravity[:, None] * system.mass[None]
        if self.forces is not None:
            loads += to_columns(self.forces)
        obstacles = tuple(map(Obstacle.at_rest, self.solids if touching else ()))
        return Statics(
            tuple(replace(x, stiffness=x.stiffness / system.scale) for x in system.elements),
            system.mass,
            system.free,
            loads,
            ContactBarrier(obstacles, self.softness),
            to_columns(self.targets),
            self.model._tables.band,
        )
