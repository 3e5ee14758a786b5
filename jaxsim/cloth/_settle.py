"""The resting drape: `settle`."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim import _checks
from jaxsim._checks import known_zero
from jaxsim._double import from_bits, in_double, to_bits
from jaxsim.cloth._contact.barrier import FINEST_WIDTH
from jaxsim.cloth._contact.crossings import count_crossings
from jaxsim.cloth._controls import CheckedControl, Control, checked_control
from jaxsim.cloth._diagnostics import Diagnostics
from jaxsim.cloth._elasticity.materials import Material, bends, checked_material
from jaxsim.cloth._elasticity.rest import typical_edge
from jaxsim.cloth._holders import on_holders
from jaxsim.cloth._model import Model, State, to_columns
from jaxsim.cloth._scene import checked_scene
from jaxsim.cloth._statics.bearings import unborne
from jaxsim.cloth._statics.derivative import resting_positions
from jaxsim.cloth._statics.energy import net_forces
from jaxsim.cloth._statics.newton import Rest, find_rest
from jaxsim.cloth._statics.problem import Problem
from jaxsim.cloth._statics.relaxation import Relaxation, relax
from jaxsim.cloth._statics.trend import relaxed_positions
from jaxsim.cloth._wind import Wind
from jaxsim.cloth._world import CheckedWorld, World

#: The most that the stiffness matrix may take. Its factor takes as much again.
MAX_MATRIX_BYTES = 2**30


def settle(
    model: Model,
    material: Material,
    world: World,
    state: State,
    *,
    control: Control | None = None,
    max_steps: int = 2000,
    method: Literal["auto", "newton", "relaxation"] = "auto",
) -> tuple[State, Diagnostics]:
    """Find the stable resting shape that lies downhill of `state`.

    Derivatives, in both modes, come from the balance of forces at rest: they cost one linear
    solve, however long the search took. If it fails they are NaN, `Diagnostics.converged` is false,
    and outside a transformation it warns.

    Args:
        model: From `build`.
        material: A `Fabric` or `Springs`. Damping plays no part.
        world: Gravity and colliders, and no wind.
        state: Where to start. The result has no velocity, and the same time.
        control: Forces, and where the pins, grippers and colliders end up, as for `step`.
        max_steps: The most steps to take. A drape needs from 20 to several hundred.
        method: "newton" minimises the energy, with exact derivatives, but has neither friction
            nor self-collision. "relaxation" has both: the cloth creeps to rest under drag, and
            its derivatives follow the trend of whole drapes. "auto" is "newton" if the model has
            no self-collision and every collider's friction is 0 and not traced.

    Example:
        >>> from jaxsim import cloth, geometry
        >>> model = cloth.build(geometry.grid_mesh(4, 4, size=(0.5, 0.5)), pinned=[0, 3])
        >>> fabric = cloth.Fabric(density=0.4, stretch=1000.0, bending=0.0)
        >>> hung, report = settle(model, fabric, World(), cloth.initial_state(model))
        >>> bool(report.converged), round(float(report.pin_forces[:, 1].sum()), 3)
        (True, -0.981)
    """
    model, surroundings, state = checked_scene(model, world, state)
    checked = checked_material(material, model)
    arrays = checked_control("control", control, model, surroundings.solids, None)
    flow = world.wind.velocity if isinstance(world.wind, Wind) else world.wind
    if flow is not None and (callable(flow) or not known_zero(flow)):
        raise ValueError(
            "settle needs still air, but the world has a wind, in which cloth may never rest. "
            "Use dataclasses.replace(world, wind=None), or a rollout."
        )
    if surroundings.bodies:
        raise ValueError(
            "settle does not move bodies, but the world has some. Use a rollout with drag, or list "
            "their colliders among the world's."
        )
    if (needed := 8 * model._tables.band.entries) > MAX_MATRIX_BYTES:
        raise ValueError(
            f"The mesh is too large to settle: its stiffness matrix takes {needed / 2**30:.1f} "
            f"GiB, and the limit is {MAX_MATRIX_BYTES // 2**30} GiB, or a sheet of about 150 × 150 "
            "vertices. Use a coarser mesh, or a rollout with drag."
        )
    steps = jnp.int32(min(_checks.count("max_steps", max_steps), 2**30))
    if not isinstance(method, str) or method not in ("auto", "newton", "relaxation"):
        raise ValueError(f'method must be "auto", "newton" or "relaxation", but it is {method!r}.')
    rubs = model.max_contacts or not all(known_zero(x.friction) for x in world.colliders)
    result, diagnostics = _settle(
        model, checked, surroundings._replace(wind=None), state, arrays, steps,
        hinged=bends(material), relaxes=method == "relaxation" or (method == "auto" and bool(rubs)),
    )  # fmt: skip
    if not _checks.is_traced((result, diagnostics)):
        for trouble in diagnostics.problems():
            warnings.warn(trouble, stacklevel=2)
    return result, diagnostics


@partial(jax.jit, static_argnames=("hinged", "relaxes"))
def _settle(
    model: Model,
    material: Material,
    world: CheckedWorld,
    state: State,
    control: CheckedControl,
    max_steps: Array,
    *,
    hinged: bool,
    relaxes: bool,
) -> tuple[State, Diagnostics]:
    problem, state = Problem.of(model, material, world, state, control)
    find = _by_relaxation if relaxes else _by_newton
    positions, forces, report = find(problem, state.positions, max_steps, hinged)
    crossings = count_crossings(model, positions) if model.max_contacts else jnp.int32(0)
    report = replace(
        report, finite=jnp.isfinite(positions).all(), crossings=crossings,
        converged=jnp.asarray(report.converged) & (crossings == 0),
        **on_holders(model, state.grips, positions, forces),
    )  # fmt: skip
    return replace(state, positions=positions, velocities=jnp.zeros_like(positions)), report


def _by_relaxation(
    problem: Problem, start: Array, max_steps: Array, hinged: bool
) -> tuple[Array, Array, Diagnostics]:
    def read(problem: Problem, positions: Array, converged: Array) -> tuple[Array, Array]:
        positions = relaxed_positions(problem, to_columns(positions), converged, hinged)
        forces = unborne(problem.statics(hinged, touching=False), positions)
        return positions.T[: len(start)], forces.T[: len(start)]

    fixed = lax.stop_gradient((problem, Relaxation.of(start)))
    end, report, *_ = relax(*fixed, max_steps, hinged=hinged)
    positions, forces = in_double(read, start.dtype, problem, end.positions, report.converged)
    return positions, forces, report


def _by_newton(
    problem: Problem, start: Array, max_steps: Array, hinged: bool
) -> tuple[Array, Array, Diagnostics]:
    fixed, none = lax.stop_gradient((problem, start)), jnp.int32(0)
    rest = in_double(partial(_search, hinged=hinged), start.dtype, *fixed, max_steps)
    report = Diagnostics(
        jnp.asarray(True), rest.unbalanced, none, overflow=jnp.asarray(False), inside=rest.inside,
        converged=rest.converged, steps=rest.steps,
    )  # fmt: skip
    positions, forces = in_double(partial(_read, hinged=hinged), start.dtype, problem, rest)
    return positions, forces, report


def _search(problem: Problem, start: Array, max_steps: Array, *, hinged: bool) -> Rest:
    edge = typical_edge(problem.model)
    return _exactly(to_bits, find_rest(problem.statics(hinged), to_columns(start), edge, max_steps))


def _read(problem: Problem, rest: Rest, *, hinged: bool) -> tuple[Array, Array]:
    """The positions, and the forces that the holders bear, with derivatives."""
    statics, rest = problem.statics(hinged), _exactly(from_bits, rest)
    positions = resting_positions(statics, rest)
    forces = net_forces(statics, positions, rest.recent, FINEST_WIDTH)
    return positions.T[: len(problem.targets)], forces.T[: len(problem.targets)]


def _exactly(convert: Any, rest: Rest) -> Rest:
    """Convert the parts of `rest` that must not be rounded."""
    kept = {name: getattr(rest, name) for name in ("positions", "stiffness", "inertia")}
    return rest._replace(**jax.tree.map(convert, kept))
