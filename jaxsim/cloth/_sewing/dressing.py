"""Putting a garment on: its seams are drawn together around a body, and then it comes to rest."""

import warnings
from dataclasses import dataclass, replace
from functools import partial

import jax.numpy as jnp
import numpy as np

from jaxsim import _checks
from jaxsim._progress import progress_bar
from jaxsim.cloth._contact.crossings import count_crossings
from jaxsim.cloth._contact.features import median_edge
from jaxsim.cloth._controls import CheckedControl
from jaxsim.cloth._diagnostics import Diagnostics
from jaxsim.cloth._elasticity.fabric import Fabric
from jaxsim.cloth._elasticity.materials import bends, checked_material
from jaxsim.cloth._model import Model, State, build
from jaxsim.cloth._scene import checked_scene
from jaxsim.cloth._sewing.garment import Garment
from jaxsim.cloth._sewing.stitching import layered, sewn
from jaxsim.cloth._start import initial_state
from jaxsim.cloth._statics.problem import Problem
from jaxsim.cloth._statics.relaxation import Relaxation, relax
from jaxsim.cloth._world import World

_THICKNESS = 0.15  # the default, in edges
_BATCH = 10  # steps between reports of progress


@dataclass(frozen=True, kw_only=True)
class Drape:
    """A garment on a body.

    Attributes:
        model: With the garment's pattern and grain, and self-collision.
        state: At rest. Its vertices are those of `garment.mesh`.
        diagnostics: As from `settle`.
    """

    model: Model
    state: State
    diagnostics: Diagnostics


def dress(
    garment: Garment,
    fabric: Fabric,
    world: World,
    *,
    thickness: float | None = None,
    max_steps: int = 2000,
    progress: bool = True,
) -> Drape:
    """Sew a garment around a body, and let it come to rest. It runs on the host.

    The panels start where they were placed. With no gravity, stitches draw the seams shut, while
    the cloth is kept out of the body and of itself. The rest is then found as `settle` does.

    Args:
        garment: From `sew`. Its panels must be placed outside the body.
        fabric: What it is made of.
        world: Gravity, and the body as a collider. The air plays no part.
        thickness: The gap between layers and from the body, in m. The default is 0.15 edges.
        max_steps: The most steps in which to come to rest.
        progress: Whether to show a progress bar.
    """
    _checks.expect("garment", garment, Garment, "cloth.sew(pattern.panels, pattern.seams)")
    _checks.expect("world", world, World, "cloth.World(colliders=(cloth.MeshCollider(body),))")
    max_steps = _checks.count("max_steps", max_steps)
    if len(unplaced := [i for i, x in enumerate(garment.panels) if x.placement is None]) > 1:
        raise ValueError(
            f"Panels {unplaced[0]} and {unplaced[1]} have no placement, so they lie on each other. "
            "Give each one that puts it beside the body."
        )
    edge = median_edge(np.asarray(garment.pattern), np.asarray(garment.unsewn.faces))
    make = partial(
        build, self_collision=True, pattern=garment.pattern, grain=garment.grain,
        thickness=_THICKNESS * edge if thickness is None else thickness,
    )  # fmt: skip
    apart = make(garment.unsewn.with_vertices(layered(garment, edge)))
    problem, hinged = _problem(apart, fabric, world), bends(fabric)
    positions, sewing = sewn(garment, problem, edge, hinged, progress)

    model = make(garment.mesh.with_vertices(positions))
    problem, search = _problem(model, fabric, world), Relaxation.of(model.rest_positions)
    with progress_bar(max_steps, "step", shown=progress) as bar:
        for last in range(_BATCH, max_steps + _BATCH, _BATCH):
            search = relax(problem, search, jnp.int32(min(last, max_steps)), hinged=hinged)
            bar.set_postfix_str(f"settling, {1e3 * search.speed:.1f} mm/s", refresh=False)
            bar.update(int(search.report.steps) - bar.n)
            if search.report.converged or not search.report.finite:
                bar.total = bar.n
                break

    crossings = count_crossings(model, search.state.positions)
    converged = jnp.asarray(search.report.converged) & (crossings == 0)
    inside = (sewing if garment.stitches.size else search.report).inside
    report = replace(search.report, inside=inside, crossings=crossings, converged=converged)
    for trouble in report.problems():
        warnings.warn(trouble, stacklevel=2)
    state = replace(initial_state(model), positions=search.state.positions)
    return Drape(model=model, state=state, diagnostics=report)


def _problem(model: Model, fabric: Fabric, world: World) -> Problem:
    model, surroundings, state = checked_scene(model, world, initial_state(model))
    if surroundings.bodies:
        raise ValueError("dress does not move free bodies. List the body among the colliders.")
    material = checked_material(fabric, model)
    return Problem.of(model, material, surroundings, state, CheckedControl())[0]
