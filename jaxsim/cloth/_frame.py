"""One frame: from a control to targets, through the solver, to a report."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim.cloth._contact.colliders.base import CheckedCollider, Obstacle
from jaxsim.cloth._contact.contacts import Contacts
from jaxsim.cloth._contact.pairs import SelfContact
from jaxsim.cloth._contact.patches import SAG
from jaxsim.cloth._contact.rigid import Moving
from jaxsim.cloth._controls import CheckedControl, Targets, apply_control
from jaxsim.cloth._diagnostics import Diagnostics
from jaxsim.cloth._elasticity.materials import Material
from jaxsim.cloth._elasticity.system import System, assemble, by_triangle
from jaxsim.cloth._holders import on_holders
from jaxsim.cloth._model import Model, State, to_columns
from jaxsim.cloth._solvers.base import Frame, Loads, Motion, Solver
from jaxsim.cloth._solvers.smoothing import Smoothing
from jaxsim.cloth._stitches import Stitches
from jaxsim.cloth._wind import Air
from jaxsim.cloth._world import CheckedWorld


class Options(NamedTuple):
    """What a frame is compiled for."""

    solver: Solver
    substeps: int
    bends: bool
    damps: bool
    report_forces: bool
    smooth: bool
    sag: float = SAG


class Steering(NamedTuple):
    """What a search for the resting shape sets anew in each frame."""

    targets: Targets
    drag: Array
    stitches: Stitches | None


def frame_function(
    model: Model,
    material: Material,
    world: CheckedWorld,
    first: State,
    outline: CheckedControl,
    frame_dt: Array,
    options: Options,
) -> Callable[..., tuple[State, Diagnostics]]:
    """Prepare what all frames share, for controls with the structure of `outline`.

    The function that is returned leaves the state's time as it is.
    """
    solver, substeps, count = options.solver, options.substeps, len(model.rest_positions)
    solver.check(model, material, colliders=bool(world.solids or world.bodies))

    def prepare(held: Array | None) -> tuple[System, Smoothing | None, Any]:
        system = assemble(
            model, material, frame_dt / substeps,
            drag=world.drag, bends=options.bends, damps=options.damps, held=held,
        )  # fmt: skip
        smoothing = Smoothing.of(model, system) if options.smooth else None
        return system, smoothing, solver.prepare(model, system, substeps)

    ungrasped = None if first.grips else prepare(None)
    contacts_for = _contacts_function(model, world, first, outline, frame_dt, options)

    def frame(
        state: State, control: CheckedControl, steering: Steering | None = None
    ) -> tuple[State, Diagnostics]:
        after, targets = apply_control(control, state, model)
        targets, drag, stitches = steering or (targets, world.drag, None)
        system, smoothing, prepared = ungrasped or prepare(targets.held)
        velocities = jnp.where(model._tables.free[:count, None], state.velocities, 0)
        velocities = targets.placed(velocities, state.positions, lambda a, b: (a - b) / frame_dt)
        acceleration = world.gravity[:, None]
        if control.forces is not None:
            acceleration += to_columns(control.forces) * system.inverse_mass[None]
        air = _air(model, material, world, state.time, frame_dt)
        loads = Loads(acceleration, drag, air, to_columns(velocities - state.velocities), stitches)

        contacts, anchor = contacts_for(state, control), to_columns(state.positions)
        zeros, reports = jnp.zeros_like(anchor), options.report_forces
        touching = contacts.first(anchor, state.bodies or (), reports)
        motion, report = solver.advance(
            prepared,
            Frame(system, loads, contacts, smoothing, substeps),
            Motion(anchor, zeros, to_columns(velocities), *touching, zeros if reports else None),
        )

        rigids, _, impulses, forced = motion.exchange
        positions = targets.reached(motion.anchor.T[:count])
        velocities = motion.velocities.T[:count]
        needed = jnp.zeros((), jnp.int32) if motion.pairs is None else motion.pairs.most
        diagnostics = Diagnostics(
            jnp.isfinite(positions).all() & jnp.isfinite(velocities).all(),
            report.residual,
            needed,
            overflow=needed > model.max_contacts,
            inside=report.inside,
            forced=jnp.zeros((), jnp.int32) if forced is None else forced,
        )
        if impulses is not None:
            forces, torques = jnp.unstack(impulses / frame_dt, axis=1)
            diagnostics = replace(diagnostics, collider_forces=forces, collider_torques=torques)
        if motion.forces is not None:
            # A held vertex also weighs on its holder, and resists being moved.
            own = world.gravity[None] - world.drag * velocities
            own -= (velocities - state.velocities) / frame_dt
            forces = motion.forces.T[:count] / substeps + system.mass[:count, None] * own
            forces += 0 if control.forces is None else control.forces
            diagnostics = replace(diagnostics, **on_holders(model, after.grips, positions, forces))
        bodies = tuple(Moving.of(*x).state() for x in zip(world.bodies, rigids, strict=True))
        after = replace(after, positions=positions, velocities=velocities, bodies=bodies or None)
        return after, diagnostics

    return frame


def _air(
    model: Model, material: Material, world: CheckedWorld, time: Array, frame_dt: Array
) -> Air | None:
    if world.wind is None:
        return None
    triangles = model._tables.triangles
    density = triangles.spread(jnp.asarray(by_triangle(model, material).density))
    return Air(world.wind, time, frame_dt, triangles, density, len(model.rest_positions))


def _contacts_function(
    model: Model,
    world: CheckedWorld,
    first: State,
    outline: CheckedControl,
    frame_dt: Array,
    options: Options,
) -> Callable[[State, CheckedControl], Contacts]:
    """From a frame's state and control to its contacts. Colliders at rest are prepared once."""
    nones, layers = (None,) * len(world.solids), None
    if model._features is not None:
        rest = to_columns(model.rest_positions)
        layers = SelfContact(model._features, rest, model.thickness, world.self_friction)
    makers = [partial(Obstacle.of, solid, solid.kind._connect(solid)) for solid in world.solids]
    resting = [
        make(form or solid.form, None) if moved is None else None
        for make, solid, form, moved in zip(
            makers, world.solids, first.colliders or nones, outline.colliders or nones, strict=True
        )
    ]

    bodies = tuple((body, _rigid_tables(body.solid)) for body in world.bodies)
    corners = lax.stop_gradient(model.rest_positions)[model.faces]
    longest = jnp.linalg.norm(corners - jnp.roll(corners, 1, axis=1), axis=2).max()
    cloth = layers, model._tables.patches, longest
    surroundings = world.softness, world.gravity, world.drag

    def contacts(state: State, control: CheckedControl) -> Contacts:
        each = zip(
            makers, resting, state.colliders or nones, control.colliders or nones, strict=True
        )
        obstacles = tuple(body or make(start or {}, end) for make, body, start, end in each)
        return Contacts(
            obstacles, bodies, *cloth, *surroundings, frame_dt, options.smooth, options.sag
        )

    return contacts


def _rigid_tables(solid: CheckedCollider) -> Any:
    unchanged = jax.tree.map(jnp.zeros_like, solid.form)
    return solid.kind._prepare(solid.kind._connect(solid), solid.form, unchanged)
