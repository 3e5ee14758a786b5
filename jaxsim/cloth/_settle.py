"""The resting drape: `settle`."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim import _checks
from jaxsim._checks import known_zero
from jaxsim._double import from_bits, in_double, to_bits
from jaxsim.cloth._contact.barrier import FINEST_WIDTH, ContactBarrier
from jaxsim.cloth._contact.colliders.base import CheckedCollider, Obstacle
from jaxsim.cloth._contact.crossings import count_crossings
from jaxsim.cloth._controls import (
    CheckedControl,
    Control,
    apply_control,
    checked_control,
    ready_for,
)
from jaxsim.cloth._diagnostics import Diagnostics
from jaxsim.cloth._elasticity.materials import Material, bends, checked_material
from jaxsim.cloth._elasticity.rest import lay_flat
from jaxsim.cloth._elasticity.system import assemble
from jaxsim.cloth._holders import on_holders
from jaxsim.cloth._model import Model, State, to_columns
from jaxsim.cloth._scene import checked_scene
from jaxsim.cloth._statics.derivative import resting_positions
from jaxsim.cloth._statics.energy import Statics, net_forces
from jaxsim.cloth._statics.newton import Rest, find_rest
from jaxsim.cloth._wind import Wind
from jaxsim.cloth._world import CheckedWorld, World

#: The most that the stiffness matrix may take. Its factor takes as much again.
MAX_MATRIX_BYTES = 2**30


class _Problem(NamedTuple):
    """All that the resting shape depends on."""

    model: Model
    material: Material
    gravity: Array
    solids: tuple[CheckedCollider, ...]
    softness: Array | None
    forces: Array | None
    held: Array | None
    targets: Array


def settle(
    model: Model,
    material: Material,
    world: World,
    state: State,
    *,
    control: Control | None = None,
    max_steps: int = 2000,
) -> tuple[State, Diagnostics]:
    """Find the stable resting shape that lies downhill of `state`.

    It minimises the energy by Newton's method, so the stiffness is exact and there are no
    substeps. Derivatives, in both modes, come from the balance of forces at rest: they cost one
    linear solve, however long the search took. If it fails they are NaN, `Diagnostics.converged`
    is false, and outside a transformation it warns.

    Colliders have no friction here, and the cloth does not collide with itself. A model built
    with `self_collision` that ends through itself counts as a failure.

    Args:
        model: From `build`.
        material: A `Fabric` or `Springs`. Damping plays no part.
        world: Gravity and colliders, and no wind.
        state: Where to start. The result has no velocity, and the same time.
        control: Forces, and where the pins, grippers and colliders end up, as for `step`.
        max_steps: The most steps to take. A drape needs from 20 to several hundred.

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
    result, diagnostics = _settle(
        model, checked, surroundings._replace(wind=None), state, arrays, steps, bends(material)
    )
    if not _checks.is_traced((result, diagnostics)):
        for trouble in diagnostics.problems():
            warnings.warn(trouble, stacklevel=2)
    return result, diagnostics


@partial(jax.jit, static_argnames="hinged")
def _settle(
    model: Model,
    material: Material,
    world: CheckedWorld,
    state: State,
    control: CheckedControl,
    max_steps: Array,
    hinged: bool,
) -> tuple[State, Diagnostics]:
    state, targets = apply_control(control, ready_for(control, state, world.solids), model)
    forms = state.colliders or (None,) * len(world.solids)
    solids = tuple(replace(s, form=f or s.form) for s, f in zip(world.solids, forms, strict=True))
    held, goals = targets.held, targets.reached(state.positions)
    problem = _Problem(
        model, material, world.gravity, solids, world.softness, control.forces, held, goals
    )

    dtype = state.positions.dtype
    start = lax.stop_gradient((problem, state.positions))
    rest = in_double(partial(_search, hinged=hinged), dtype, *start, max_steps)
    positions, forces = in_double(partial(_read, hinged=hinged), dtype, problem, rest)

    crossings = count_crossings(model, positions) if model.max_contacts else jnp.int32(0)
    diagnostics = Diagnostics(
        jnp.isfinite(positions).all(),
        rest.unbalanced,
        jnp.int32(0),
        overflow=jnp.asarray(False),
        inside=rest.inside,
        converged=rest.converged & (crossings == 0),
        steps=rest.steps,
        crossings=crossings,
        **on_holders(model, state.grips, positions, forces),
    )
    still = jnp.zeros_like(positions)
    return replace(state, positions=positions, velocities=still), diagnostics


def _statics(problem: _Problem, hinged: bool) -> Statics:
    model, one = problem.model, jnp.ones((), problem.targets.dtype)
    system = assemble(model, problem.material, one, bends=hinged, held=problem.held)
    loads = problem.gravity[:, None] * system.mass[None]
    if problem.forces is not None:
        loads += to_columns(problem.forces)
    obstacles = tuple(Obstacle.of(x, x.kind._connect(x), x.form, None) for x in problem.solids)
    return Statics(
        tuple(replace(x, stiffness=x.stiffness / system.scale) for x in system.elements),
        system.mass,
        system.free,
        loads,
        ContactBarrier(obstacles, problem.softness),
        to_columns(problem.targets),
        model._tables.band,
    )


def _search(problem: _Problem, start: Array, max_steps: Array, *, hinged: bool) -> Rest:
    edge = jnp.sqrt(2 * lay_flat(problem.model).area.mean())
    return _exactly(
        to_bits, find_rest(_statics(problem, hinged), to_columns(start), edge, max_steps)
    )


def _read(problem: _Problem, rest: Rest, *, hinged: bool) -> tuple[Array, Array]:
    """The positions, and the forces that the holders bear, with derivatives."""
    statics, rest = _statics(problem, hinged), _exactly(from_bits, rest)
    positions = resting_positions(statics, rest)
    forces = net_forces(statics, positions, rest.recent, FINEST_WIDTH)
    return positions.T[: len(problem.targets)], forces.T[: len(problem.targets)]


def _exactly(convert: Any, rest: Rest) -> Rest:
    """Convert the parts of `rest` that must not be rounded."""
    kept = {name: getattr(rest, name) for name in ("positions", "stiffness", "inertia")}
    return rest._replace(**jax.tree.map(convert, kept))
