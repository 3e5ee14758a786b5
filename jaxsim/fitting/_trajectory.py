"""A fabric's stretch and bending, from the tracked motion of every vertex."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim import _checks, cloth, io, optimize
from jaxsim.fitting._descent import REACH, Trial, gauss_newton, tracking_loss
from jaxsim.fitting._experiment import Solver
from jaxsim.fitting._scaling import rescaled
from jaxsim.fitting._warnings import contact_troubles
from jaxsim.fitting._windows import cut_windows, first_edges
from jaxsim.io._recording import as_recording

_NAMES = ("stretch", "bending")
CHUNK = 24  # substeps in each compiled call; a frame takes as many calls as it needs
_SETTLED = 5e-3  # the step below which the fit has converged
MAX_SUBSTEPS = 100_000


@dataclass(frozen=True)
class FabricFit:
    """What `fabric_from_trajectory` found.

    Attributes:
        fabric: The last of `history`.
        error: Its root-mean-square distance from the recording, in m.
        losses: The mean squared distance, in m², of each fabric that was tried.
        history: Those fabrics.
        reason: Why the search stopped, as in `optimize.Result`.
        substeps: The substeps per frame that `fabric` was simulated with.
        residual: The solver's largest relative stiffness error for `fabric`.
        recorded: The `(windows, frames, n, 3)` positions that were fitted.
        before: The same, simulated with the guess.
        after: The same, simulated with `fabric`.
    """

    fabric: cloth.Fabric
    error: float
    losses: np.ndarray
    history: tuple[cloth.Fabric, ...]
    reason: str
    substeps: int
    residual: float
    recorded: np.ndarray
    before: np.ndarray
    after: np.ndarray


def fabric_from_trajectory(
    model: cloth.Model,
    guess: cloth.Fabric,
    world: cloth.World,
    recording: io.Recording | cloth.Trajectory,
    *,
    window: int = 5,
    windows: int = 3,
    steps: int = 30,
    tolerance: float = 0.02,
    solver: Solver = "auto",
    progress: bool = True,
) -> FabricFit:
    """Fit `stretch` and `bending` so that the simulation follows a recording.

    Gradients of long clips explode, so short windows are each restarted from the recording. The
    search is gradient descent on the logarithms, scaled by the Gauss-Newton curvature, and the
    substeps follow the stiffness. It warns if the solver's residual is above `tolerance`, or if
    the recording does not determine a parameter.

    Args:
        model: The cloth. Its pins follow the recording.
        guess: Where to start, within 100 times of the answer. A weave's stiffnesses are
            scaled as in `rescaled`, and its other fields stay as they are.
        world: The surroundings in which the recording was made.
        recording: Every vertex's position in each frame; 60 frames a second if it has no times.
            Without velocities it should start from the rest shape, at rest.
        window: Frames in each window.
        windows: The most windows to use, spread over the recording.
        steps: The most steps to take.
        tolerance: The stiffness error that the number of substeps aims for.
        solver: As in `cloth.rollout`.
        progress: Whether to show a progress bar.
    """
    if not isinstance(guess, cloth.Fabric):
        raise TypeError(f"guess must be a Fabric, but it is a {type(guess).__name__}.")
    dtype = model.rest_positions.dtype
    start = jnp.stack(
        [
            _checks.floats(f"guess.{n}", getattr(guess, n), (), dtype=dtype, sign="positive")
            for n in _NAMES
        ]
    )
    clips = cut_windows(
        model,
        world,
        as_recording(recording),
        length=_checks.count("window", window, least=2),
        count=_checks.count("windows", windows),
    )
    needs = _substeps_needed(model, guess, float(clips.durations.max()), tolerance, solver)

    def fabric_at(logarithms: Any) -> cloth.Fabric:
        stretch, bending = start * jnp.exp(logarithms)
        return rescaled(guess, stretch=stretch, bending=bending)

    def simulate(logarithms: Array) -> tuple[Array, tuple[Array, ...]]:
        needed = jnp.max(needs * jnp.exp(lax.stop_gradient(logarithms) / 2))
        chunks = jnp.ceil(needed / CHUNK).astype(int)
        # The barrier stops the compiler from working through the mesh's tables as constants.
        sheet, opaque = lax.optimization_barrier((model, clips))
        replay = jax.vmap(
            lambda clip: _replay(sheet, fabric_at(logarithms), world, clip, chunks, solver)
        )
        positions, residuals, contacts = replay(opaque)
        return positions, (residuals.max(), chunks * CHUNK, contacts.max())

    history: list[cloth.Fabric] = []
    losses: list[float] = []
    ends: dict[str, tuple[float, Trial]] = {}

    def record(logarithms: Array, loss: float, trial: Trial) -> None:
        stretch, bending = (start * jnp.exp(logarithms)).tolist()
        history.append(rescaled(guess, stretch=stretch, bending=bending))
        losses.append(float(trial.mean_square))
        ends["last"] = (loss, trial)
        ends.setdefault("first", ends["last"])

    resolution = 0.05 * float(np.median(first_edges(model, model.rest_positions)))
    reason = optimize.minimize(
        tracking_loss(simulate, clips.targets, resolution),
        jnp.zeros(len(_NAMES), dtype),
        gauss_newton(),
        steps=steps,
        has_aux=True,
        progress=progress,
        tolerance=_SETTLED,
        callback=record,
    ).reason
    if not ends:
        if reason == "interrupted":
            raise KeyboardInterrupt
        raise FloatingPointError(f"The guess gives a {reason}. Try a shorter window.")

    loss, trial = ends["last"]
    residual, substeps, contacts = trial.report
    fit = FabricFit(
        fabric=history[-1],
        error=math.sqrt(losses[-1]),
        losses=np.asarray(losses),
        history=tuple(history),
        reason=reason,
        substeps=int(substeps),
        residual=float(residual),
        recorded=clips.targets,
        before=np.asarray(ends["first"][1].positions),
        after=np.asarray(trial.positions),
    )
    for doubt in (*_doubts(fit, trial, loss, tolerance), *contact_troubles(model, contacts)):
        warnings.warn(doubt, stacklevel=2)
    return fit


def _substeps_needed(
    model: cloth.Model, guess: cloth.Fabric, frame_dt: float, tolerance: float, solver: Solver
) -> Array:
    """What the guess's stretch and its bending each need. Each grows as the parameter's root."""
    alone = (rescaled(guess, bending=0.0), rescaled(guess, stretch=1e-12 * guess.stretch))
    needs = [
        cloth.suggest_substeps(model, f, frame_dt=frame_dt, tolerance=tolerance, solver=solver)
        for f in alone
    ]
    if max(needs) > MAX_SUBSTEPS:
        raise ValueError(
            f"The guess needs {max(needs):,} substeps a frame, over the limit of "
            f"{MAX_SUBSTEPS:,}. Check that the mesh is in metres and the times in seconds."
        )
    return jnp.asarray(needs, model.rest_positions.dtype)


def _replay(
    model: cloth.Model,
    fabric: cloth.Fabric,
    world: cloth.World,
    clip: Any,
    chunks: Array,
    solver: Solver,
) -> tuple[Array, ...]:
    """One window's positions, residuals and contacts. A change of `chunks` compiles nothing."""

    def frame(state: cloth.State, recorded: tuple[Array, Array]) -> tuple[cloth.State, tuple]:
        duration, goal = recorded
        pins, travel = state.positions[model.pinned], (goal - state.positions)[model.pinned]

        def chunk(index: Array, carry: tuple) -> tuple[cloth.State, Array, Array]:
            control = cloth.Control(pin_positions=pins + travel * ((index + 1) / chunks))
            state, diagnostics = cloth.step(
                model, fabric, world, carry[0],
                substeps=CHUNK, frame_dt=duration / chunks, control=control, solver=solver,
                check=False,
            )  # fmt: skip
            return state, diagnostics.residual, jnp.maximum(carry[2], diagnostics.contacts_needed)

        first = state, jnp.zeros_like(duration), jnp.int32(0)
        state, residual, contacts = lax.fori_loop(0, chunks, chunk, first)
        return state, (state.positions, residual, contacts)

    start = cloth.State(clip.positions, clip.velocities, clip.time)
    return lax.scan(frame, start, (clip.durations, clip.targets))[1]


def _doubts(fit: FabricFit, trial: Trial, loss: float, tolerance: float) -> Iterator[str]:
    if fit.residual > tolerance:
        yield (
            f"The solver's residual, {fit.residual:.1%}, is above the tolerance of "
            f"{tolerance:.1%}, so the fitted fabric may be that much too stiff."
        )
    if fit.reason == "completed":
        yield "The fit used all its steps without settling."

    # How far a factor of e moves the cloth, once the other parameter has made up for it.
    curvature = np.asarray(trial.curvature, np.float64)
    ridge = np.diag(1e-6 * np.diag(curvature) + 1e-18)
    effects, miss = np.sqrt(0.5 / np.diag(np.linalg.inv(curvature + ridge))), math.sqrt(loss)
    for name, effect in zip(_NAMES, effects, strict=True):
        change = getattr(fit.fabric, name) / getattr(fit.history[0], name)
        if not effect > max(0.02 * miss, 1e-6):
            yield f"The recording does not determine {name}: it barely affects the motion."
        elif abs(math.log(change)) > 0.99 * math.log(REACH):
            yield f"{name} ended {REACH:g} times from its guess, where the search stops."
    if miss > max(*effects, 1e-5):
        yield (
            f"The fit is still {1e3 * fit.error:.3g} mm from the recording, more than the fabric "
            "accounts for. Unless that is noise, check the pins, drag, damping and frame rate."
        )
