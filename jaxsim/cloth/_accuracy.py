"""How much of the stated stiffness the solver delivers: predicted before, and measured after.

One Gauss-Seidel sweep from λ = 0 acts, on a smooth stress, as if each constraint's compliance
were larger by half of its own inertia term. The relative error is so `k ∇Cᵀ W ∇C / 2`, and falls
with the square of the substep.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import _checks
from jaxsim.cloth._constraints import edges_of, from_first_corner
from jaxsim.cloth._materials import Material, checked_material
from jaxsim.cloth._model import Model, to_columns
from jaxsim.cloth._solver import Motion
from jaxsim.cloth._system import System, assemble

# Strain below this is mostly float32's rounding, and says nothing about stiffness.
_UNSTRAINED = 1e-5


def suggest_substeps(
    model: Model, material: Material, *, frame_dt: float = 1 / 60, tolerance: float = 0.1
) -> int:
    """The substeps per frame that deliver the material's stiffness within `tolerance`.

    The count is for one iteration, and grows as `sqrt(stiffness / (density * tolerance))` over
    the edge length. It runs on the host and knows nothing of the load, so confirm it with
    `Diagnostics.residual`.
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
    loads = jax.device_get(_loads_in_one_substep(model, checked_material(material, model), dt))
    error = max(_typical(load[active]) for load, active in loads) / 2
    if not math.isfinite(error):
        raise ValueError(
            "The material is too stiff for its density to count the substeps. Check its units."
        )
    return max(1, math.ceil(math.sqrt(error / tolerance)))


@jax.jit
def _loads_in_one_substep(model: Model, material: Material, dt: Array) -> list[tuple[Array, Array]]:
    rest = to_columns(model.rest_positions)
    return [
        (kind.evaluate(kind.load, edges_of(kind.colouring, rest)), kind.colouring.active)
        for kind in assemble(model, material, dt).constraints
    ]


def _typical(loads: np.ndarray) -> float:
    # An even stress feels the mean. A band of small triangles, such as a hem, may carry the whole
    # weight, so the stiffest 1% count too; but a stray sliver must not set the pace.
    if not np.isfinite(loads).all():
        return math.inf
    high = float(np.quantile(loads, 0.99, method="lower"))
    return max(float(np.minimum(loads, high).mean(dtype=np.float64)), 0.4 * high)


def residual(system: System, motion: Motion) -> Array:
    """The share of the stress that the strain calls for and the solver did not apply.

    Constraints count by their strain energy, and the worst kind of constraint is reported.
    """
    errors = []
    for kind, multipliers in zip(system.constraints, motion.multipliers, strict=True):
        edges = edges_of(kind.colouring, motion.anchor)
        edges += from_first_corner(kind.colouring.corners(motion.offsets))
        strain, stress = kind.evaluate(kind.strain_and_stress, edges)
        # Dividing by the largest stiffness keeps the sums within float32's range.
        unit = jnp.maximum(jnp.max(kind.stiffness), jnp.finfo(strain.dtype).tiny)
        missing = jnp.sum(strain * ((stress + multipliers) / unit))
        floor = _UNSTRAINED**2 * jnp.maximum(jnp.sum(kind.stiffness / unit), 1)
        errors.append(jnp.abs(missing) / (jnp.sum(strain * (stress / unit)) + floor))
    return jnp.max(jnp.stack(errors))
