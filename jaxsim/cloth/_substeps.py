"""How many substeps a material needs."""

import math
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp

from jaxsim import _checks
from jaxsim._limits import MAX_SUBSTEPS
from jaxsim.cloth._elasticity.materials import Material, checked_material
from jaxsim.cloth._model import Model
from jaxsim.cloth._solvers import SolverName, named_solver


def suggest_substeps(
    model: Model,
    material: Material,
    *,
    frame_dt: float = 1 / 60,
    tolerance: float = 0.1,
    solver: SolverName = "xpbd",
) -> int:
    """The substeps per frame that deliver the material's stiffness within `tolerance`.

    The count is for one iteration, and grows as `sqrt(stiffness / (density * tolerance))` over
    the edge length. For the explicit `solver` it hardly depends on the tolerance, and damping adds
    up to half. For the global one, `tolerance` is the inertia that may be added to a swing of the
    whole cloth, and the count hardly depends on the mesh. It runs on the host and knows nothing of
    the load, so confirm it with `Diagnostics.residual`.
    """
    if _checks.is_traced((model, material, frame_dt, tolerance)):
        raise TypeError(
            "suggest_substeps runs on the host, but it was given traced values. "
            "Call it outside jit, vmap and grad, with the stiffest material that you expect."
        )
    if not 0 < tolerance < 1:
        raise ValueError(f"tolerance must be between 0 and 1, but it is {tolerance}.")
    dtype = model.rest_positions.dtype
    dt = _checks.floats("frame_dt", frame_dt, (), dtype=dtype, sign="positive")
    material = checked_material(material, model)
    method = named_solver(solver)
    method.check(model, material, colliders=False)
    count = method.suggest_substeps(model, material, dt, tolerance)
    if not math.isfinite(count):
        raise ValueError(
            "The material is too stiff for its density to count the substeps. Check its units."
        )
    return max(1, math.ceil(count))


def needed_substeps(model: Model, material: Material, frame_dt: Any, solver: Any) -> int:
    """`suggest_substeps` for a call that gave none, which may be inside `jit`."""
    rest = model.rest_positions if model.pattern is None else (model.rest_positions, model.pattern)
    given = {"material": material, "model": (rest, model._tables), "frame_dt": frame_dt}
    if traced := [name for name, value in given.items() if _checks.is_traced(value)]:
        raise TypeError(
            f"substeps must be given, because {traced[0]} is traced by jit, vmap or grad. Find it "
            f"outside, as cloth.suggest_substeps(model, material, solver={solver!r}), with the "
            "stiffest material that you expect."
        )
    with jax.ensure_compile_time_eval():
        plain = replace(model, thickness=jnp.zeros(()))
        count = suggest_substeps(plain, material, frame_dt=frame_dt, solver=solver)
    if count > MAX_SUBSTEPS:
        raise ValueError(
            f"This mesh and material need {count:,} substeps a frame, which would take very long. "
            "Check that the mesh is in metres and the material in SI units, or give substeps."
        )
    return count
