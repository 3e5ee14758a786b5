"""The state that a simulation starts from."""

import jax.numpy as jnp

from jaxsim.cloth._controls import Control, checked_control, ready_for
from jaxsim.cloth._model import Model, State
from jaxsim.cloth._scene import checked_scene
from jaxsim.cloth._world import World


def initial_state(
    model: Model, *, world: World | None = None, control: Control | None = None
) -> State:
    """The cloth at `model.rest_positions`, not moving, at time 0.

    With the world and a control, the state has the structure that `step` gives back. It can then
    be the carry of a `lax.scan`, and an episode can be reset to it.

    Args:
        model: From `build`.
        world: Its bodies are put at their start.
        control: One frame's, as for `step`. It only tells how many grippers there are, which all
            start open, and which of the world's colliders will move.
    """
    positions = jnp.asarray(model.rest_positions)
    state = State(positions, jnp.zeros_like(positions), jnp.zeros((), positions.dtype))
    if world is None and control is None:
        return state
    model, surroundings, state = checked_scene(model, world or World(), state)
    outline = checked_control("control", control, model, surroundings.solids, None)
    return ready_for(outline, state, surroundings.solids)
