"""Frames of simulation: `step` and `rollout`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Bool, Float

from jaxsim import _checks
from jaxsim.cloth._accuracy import residual
from jaxsim.cloth._materials import Material, checked_material
from jaxsim.cloth._model import Model, State, to_columns
from jaxsim.cloth._solver import Forcing, Motion, advance, block_length
from jaxsim.cloth._system import System, assemble
from jaxsim.cloth._world import Control, World, checked_control, checked_world

# Reverse mode keeps the state at the start of each block while that takes fewer bytes than
# this. Beyond it, it keeps one state a frame and simulates each frame once more.
_CHECKPOINT_BYTES = 32 * 2**20


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Diagnostics:
    """How a frame went. From `rollout`, each field has one entry per frame.

    Attributes:
        finite: Whether every position and velocity is finite.
        residual: An estimate of the relative stiffness error at the frame's end: at 0.1 the
            cloth is about 10% softer than its material. It has no derivative.
    """

    finite: Bool[Array, "*frames"]
    residual: Float[Array, "*frames"]


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Trajectory:
    """The cloth at the end of each frame. The starting state is not included."""

    positions: Float[Array, "frames n 3"]
    velocities: Float[Array, "frames n 3"]
    final_state: State
    diagnostics: Diagnostics
    times: Float[Array, " frames"]


def step(
    model: Model,
    material: Material,
    world: World,
    state: State,
    *,
    substeps: int,
    frame_dt: ArrayLike = 1 / 60,
    iterations: int = 1,
    control: Control | None = None,
) -> tuple[State, Diagnostics]:
    """Advance by one frame. The arguments are as for `rollout`, with no frame axis on `control`."""
    control = checked_control("control", control, model, (), _dtype(model, state))
    trajectory = rollout(
        model,
        material,
        world,
        state,
        frames=1,
        substeps=substeps,
        frame_dt=frame_dt,
        iterations=iterations,
        controls=jax.tree.map(lambda value: value[None], control),
    )
    return trajectory.final_state, jax.tree.map(lambda value: value[0], trajectory.diagnostics)


def rollout(
    model: Model,
    material: Material,
    world: World,
    state: State,
    *,
    frames: int,
    substeps: int,
    frame_dt: ArrayLike = 1 / 60,
    iterations: int = 1,
    controls: Control | None = None,
) -> Trajectory:
    """Simulate `frames` frames by XPBD, in the dtype of `state.positions`.

    Every float argument can be differentiated, in both modes, and batched with `vmap`. Reverse
    mode checkpoints itself.

    Args:
        model: From `build`.
        material: A `Fabric` or `Springs`.
        world: Gravity, colliders and drag.
        state: Where to start, such as `initial_state(model)`.
        frames: How many frames to return.
        substeps: Solver steps per frame. Too few make the cloth far softer than its material:
            take the number from `suggest_substeps`, and watch `Diagnostics.residual`.
        frame_dt: The length of a frame, in s.
        iterations: Gauss-Seidel sweeps per substep. More substeps are better value.
        controls: Pin positions and forces for each frame.
    """
    frames = _checks.count("frames", frames)
    dtype = _dtype(model, state)
    shape = (model.rest_positions.shape[-2], 3)
    rest = _checks.floats("model.rest_positions", model.rest_positions, shape, dtype=dtype)
    # A state is a result of earlier frames, so one that is not finite is flagged and not refused.
    vectors = partial(_checks.floats, shape=shape, dtype=dtype, any_values=True)
    return _rollout(
        replace(model, rest_positions=rest),
        checked_material(material, dtype),
        checked_world(world, dtype),
        State(
            vectors("state.positions", state.positions),
            vectors("state.velocities", state.velocities),
            _checks.floats("state.time", state.time, (), dtype=dtype),
        ),
        checked_control("controls", controls, model, (frames,), dtype),
        _checks.floats("frame_dt", frame_dt, (), dtype=dtype, sign="positive"),
        frames=frames,
        substeps=_checks.count("substeps", substeps),
        iterations=_checks.count("iterations", iterations),
        bends=not _known_zero(material.bending),
        damps=not _known_zero(material.damping),
    )


@partial(jax.jit, static_argnames=("frames", "substeps", "iterations", "bends", "damps"))
def _rollout(
    model: Model,
    material: Material,
    world: World,
    state: State,
    controls: Control,
    frame_dt: Array,
    *,
    frames: int,
    substeps: int,
    iterations: int,
    bends: bool,
    damps: bool,
) -> Trajectory:
    system = assemble(model, material, frame_dt / substeps, drag=world.drag, bends=bends)
    damping = jnp.asarray(material.damping) if damps else None

    def frame(before: tuple[Array, Array], control: Control) -> tuple[tuple, tuple]:
        motion = _start(model, system, *before, control, frame_dt)
        acceleration = jnp.asarray(world.gravity)[:, None]
        if control.forces is not None:
            acceleration += to_columns(jnp.asarray(control.forces)) * system.inverse_mass[None]
        forcing = Forcing(world, acceleration, damping)
        motion = advance(system, forcing, motion, substeps=substeps, iterations=iterations)

        count = len(model.rest_positions)
        positions, velocities = motion.anchor.T[:count], motion.velocities.T[:count]
        if control.pin_positions is not None:
            positions = positions.at[model.pinned].set(control.pin_positions, unique_indices=True)
        finite = jnp.isfinite(positions).all() & jnp.isfinite(velocities).all()
        diagnostics = Diagnostics(finite, residual(*lax.stop_gradient((system, motion))))
        return (positions, velocities), (positions, velocities, diagnostics)

    blocks = frames * substeps // block_length(substeps)
    if blocks * 8 * state.positions.size * state.positions.dtype.itemsize > _CHECKPOINT_BYTES:
        frame = jax.checkpoint(frame, prevent_cse=False)
    start = (state.positions, state.velocities)
    end, (positions, velocities, diagnostics) = lax.scan(frame, start, controls, length=frames)
    times = state.time + frame_dt * jnp.arange(1, frames + 1, dtype=frame_dt.dtype)
    return Trajectory(positions, velocities, State(end[0], end[1], times[-1]), diagnostics, times)


def _start(
    model: Model,
    system: System,
    positions: Array,
    velocities: Array,
    control: Control,
    frame_dt: Array,
) -> Motion:
    """A frame's first `Motion`, with the pins on course for their targets."""
    velocities = jnp.where(system.free[: len(positions), None], velocities, 0)
    if control.pin_positions is not None:
        travel = jnp.asarray(control.pin_positions) - positions[model.pinned]
        velocities = velocities.at[model.pinned].set(travel / frame_dt, unique_indices=True)
    anchor = to_columns(positions)
    return Motion(anchor, jnp.zeros_like(anchor), to_columns(velocities), system.no_multipliers())


def _dtype(model: Model, state: State) -> Any:
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a Model, but it is a {type(model).__name__}. Make one with build."
        )
    if not isinstance(state, State):
        raise TypeError(
            f"state must be a State, but it is a {type(state).__name__}. "
            "Start from initial_state(model)."
        )
    return jnp.result_type(jnp.asarray(state.positions), float)


def _known_zero(value: ArrayLike) -> bool:
    return not _checks.is_traced(value) and float(value) == 0  # type: ignore[arg-type]
