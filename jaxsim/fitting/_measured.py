"""A fabric from its strip tests."""

import warnings
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxsim import _checks, cloth, io
from jaxsim.fitting._loops import rigidity
from jaxsim.fitting._strips import GRAINS, Rig, check_tests, make_rig, pull, samples, spline

# In m: the default rigidity is that of cloth with this bending length, (rigidity / weight)^⅓.
_BENDING_LENGTH = 0.012
# A pull's soft start barely shows in its error, so stiffening is drawn to 0 by this share of it.
_PRIOR = 0.003
_POOR = 0.15


@jax.tree_util.register_dataclass
@dataclass(frozen=True, kw_only=True)
class MeasuredFabric(cloth.Fabric):
    """A `Fabric` from `fabric_from_tests`.

    Attributes:
        bending_measured: Whether its bending comes from the loop tests. If not, it is a default.
    """

    bending_measured: bool = field(default=False, metadata={"static": True})


def fabric_from_tests(
    tests: io.FabricTests, *, test: str = "S2", poisson: float = 0.3, bending: float | None = None
) -> MeasuredFabric:
    """Fit stiffness and stiffening along warp, weft and bias to the measured pulls.

    The strips are simulated, clamps and all. Bending comes from the loop tests. Where those are
    too faint it is a default, with a warning, and `bending_measured` is false.

    Args:
        tests: From `io.load_fabric_tests`.
        test: The stretch test to fit: "S2", of 8 cm, or "S1", of 2 cm.
        poisson: Poisson's ratio, which these tests do not measure.
        bending: The rigidity, in N·m, to take without a warning if the loops give none.
    """
    check_tests(tests)
    if test not in ("S1", "S2"):
        raise ValueError(f'test must be "S1" or "S2", but it is {test!r}.')
    if missing := [direction for direction in GRAINS if (direction, test) not in tests.strips]:
        raise ValueError(
            f"The tests have no {test} measurements along the {' or the '.join(missing)}, and a "
            f"fit needs all three directions. They have {sorted(tests.strips)}."
        )
    if not abs(float(_checks.floats("poisson", poisson, ()))) < 1:
        raise ValueError(f"poisson must be between -1 and 1, but it is {poisson}.")
    if bending is not None:
        _checks.floats("bending", bending, (), sign="non-negative")

    values = _fit_stretch({(x, test): tests.strips[x, test] for x in GRAINS}, float(poisson))
    values |= {"density": tests.density, "stretch": (values["warp"] * values["weft"]) ** 0.5}
    warp, weft = (rigidity(tests, direction) for direction in ("warp", "weft"))
    if warp is not None and weft is not None:
        values |= {"bending": (warp * weft) ** 0.5, "warp_bending": warp, "weft_bending": weft}
        return MeasuredFabric(**values, bending_measured=True)
    if bending is None:
        bending = 9.81 * tests.density * _BENDING_LENGTH**3
        warnings.warn(
            f"The loop tests are missing or too faint to measure bending, so it is a default of "
            f"{bending:.2g} N·m, from the fabric's weight. If you know it, pass bending=.",
            stacklevel=2,
        )
    return MeasuredFabric(**values, bending=float(bending))


def _fit_stretch(strips: dict[tuple[str, str], io.StripTest], poisson: float) -> dict[str, Any]:
    from scipy.linalg import block_diag
    from scipy.optimize import least_squares

    rig = make_rig(strips, cells=4)
    measured = [(strip, samples(strip)) for strip in strips.values()]
    # Each direction counts by its root-mean-square error over its greatest force.
    units = [curve.forces.max() * np.sqrt(len(curve.forces)) for _, curve in measured]
    splines = (spline(strip, curve.distances) for strip, curve in measured)
    blend = block_diag(*(matrix / unit for matrix, unit in zip(splines, units, strict=True)))
    targets = np.concatenate(
        [x.forces / unit for (_, x), unit in zip(measured, units, strict=True)]
    )

    # The unknowns are the logarithms of the moduli, and the stiffening at the greatest strain.
    stretches = np.asarray(rig.stretches[:, -1], np.float64)
    strains = (stretches**2 - 1) / 2 * (1, 1, 2)
    peaks = np.array([curve.forces.max() / strip.width for strip, curve in measured])
    scales = np.r_[peaks / (stretches * strains) * (1, 1, 0.5), strains**-2]
    prior = _PRIOR * np.eye(6)[3:]

    @lru_cache(1)
    def evaluate(*unknowns: float) -> tuple[np.ndarray, np.ndarray]:
        slopes, forces = jax.device_get(_forces(np.array(unknowns), scales, poisson, rig))
        misses = np.r_[blend @ forces - targets, prior @ unknowns]
        return misses, np.vstack([blend @ slopes, prior])

    if not np.isfinite(evaluate(*np.zeros(6))[1]).all():
        raise FloatingPointError("The strips found no resting shape. Check the tests' units.")
    found = least_squares(
        lambda x: evaluate(*x)[0], np.zeros(6), lambda x: evaluate(*x)[1], ftol=1e-4, max_nfev=60
    )
    misses = np.split(found.fun, np.cumsum([len(curve.forces) for _, curve in measured]))
    for (direction, _), miss in zip(strips, misses, strict=False):
        if (error := np.linalg.norm(miss)) > _POOR:
            warnings.warn(
                f"The fit misses the {direction} pulls by {error:.0%} of their greatest force. "
                "Look at them with simulate_tests and viz.plot_strip_tests.",
                stacklevel=3,
            )
    return {name: float(value) for name, value in _values(found.x, scales, poisson).items()}


def _values(unknowns: Any, scales: Any, poisson: Any) -> dict[str, Any]:
    """A stiffening strip is softer at first, so that its greatest force stays about the same."""
    stiffening = jnp.sinh(unknowns[3:])
    moduli = scales[:3] * jnp.exp(unknowns[:3] - unknowns[3:] / 2)
    names = ("warp", "weft", "shear")
    values = dict(zip(names, moduli, strict=True)) | {"poisson": poisson}
    betas = zip(names, scales[3:] * stiffening, strict=True)
    return values | {f"{name}_stiffening": beta for name, beta in betas}


@jax.jit
def _forces(unknowns: Array, scales: Array, poisson: Array, rig: Rig) -> tuple[Array, Array]:
    """The Jacobian and the forces: NaN if a strip found no rest, which shortens the step."""

    def forces(unknowns: Array) -> tuple[Array, Array]:
        found, converged = pull(
            cloth.Fabric(1.0, 1.0, 0.0, **_values(unknowns, scales, poisson)), rig
        )
        return found.ravel(), jnp.where(converged, found.ravel(), jnp.nan)

    return jax.jacfwd(forces, has_aux=True)(unknowns)
