"""The checks of a model, a world and a state, which every entry point shares."""

from dataclasses import replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim import _checks
from jaxsim.cloth._bodies import checked_body_states
from jaxsim.cloth._elasticity.materials import Material, checked_material
from jaxsim.cloth._model import Model, State, checked_thickness
from jaxsim.cloth._world import CheckedWorld, World, checked_world


def checked_model(model: Model, dtype: Any = None) -> Model:
    """`model` with each value that a user may replace validated and made an array of `dtype`."""
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a Model, but it is a {type(model).__name__}. Make one with build."
        )
    cut, shape = model._tables.cut, (model._tables.band.places.shape[-1], 3)
    rest = _checks.floats("model.rest_positions", model.rest_positions, shape, dtype=dtype)
    if (model.pattern is None) != (cut.corners is None):
        raise ValueError(
            "model.pattern can be changed, but not added or removed. Use build(mesh, pattern=...)."
        )
    pattern = model.pattern
    if pattern is not None:
        pattern = _checks.floats("model.pattern", pattern, (cut.points, 2), dtype=rest.dtype)
    collides = bool(model.max_contacts)
    thickness = checked_thickness("model.thickness", model.thickness, rest.dtype, collides)
    return replace(model, rest_positions=rest, thickness=thickness, pattern=pattern)


def checked_scene(model: Model, world: World, state: State) -> tuple[Model, CheckedWorld, State]:
    """All three in the dtype of `state.positions`."""
    if not isinstance(state, State):
        checked_model(model)
        raise TypeError(
            f"state must be a State, but it is a {type(state).__name__}. "
            "Start from initial_state(model)."
        )
    dtype = jnp.result_type(jnp.asarray(state.positions), float)
    model = checked_model(model, dtype)
    # A state is a result of earlier frames, so one that is not finite is flagged and not refused.
    vectors = partial(
        _checks.floats, shape=model.rest_positions.shape, dtype=dtype, any_values=True
    )
    colliders, grips = jax.tree.map(lambda x: jnp.asarray(x, dtype), (state.colliders, state.grips))
    surroundings = checked_world(world, model.thickness)
    state = State(
        vectors("state.positions", state.positions),
        vectors("state.velocities", state.velocities),
        _checks.floats("state.time", state.time, (), dtype=dtype),
        colliders=colliders,
        grips=grips,
        bodies=checked_body_states(state.bodies, surroundings.bodies, dtype),
    )
    return model, surroundings, state


def check_scene(model: Model, material: Material, world: World, state: State) -> None:
    """Raise what `step` would for these four, without simulating.

    Under `jit` only shapes can be checked, so call this first to have the values checked too.
    """
    checked_material(material, checked_scene(model, world, state)[0])
