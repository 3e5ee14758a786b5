"""A fabric from its strip tests."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import partial
from typing import Any

import jax
import numpy as np

from jaxsim import _checks, cloth, io
from jaxsim._files.errors import FilePath
from jaxsim.fitting._bending_tests import rigidity
from jaxsim.fitting._checkpoint import Checkpoint
from jaxsim.fitting._driver import solve
from jaxsim.fitting._experiment import Experiment
from jaxsim.fitting._observations.pulls import Pulls
from jaxsim.fitting._problem import Problem
from jaxsim.fitting._result import Fit, FittedParameter
from jaxsim.fitting._simulators.strips import GRAINS, Strips, check_tests, samples
from jaxsim.fitting._unknowns import Unknowns

# In m: the default rigidity is that of cloth with this bending length, (rigidity / weight)^⅓.
_BENDING_LENGTH = 0.012
#: A pull's soft start barely shows in its error, so a wide prior draws stiffening to 0.
_PRIOR = 8.0
_POOR = 0.15
_MODULI = ("warp", "weft", "shear")


@partial(
    jax.tree_util.register_dataclass,
    data_fields=[x.name for x in fields(cloth.Fabric) if x.name != "wrinkles"],
    meta_fields=["wrinkles", "bending_measured"],
    drop_fields=["fit"],
)
@dataclass(frozen=True, kw_only=True)
class MeasuredFabric(cloth.Fabric):
    """A `Fabric` from `fabric_from_tests`.

    Attributes:
        bending_measured: Whether its bending comes from the loop tests. If not, it is a default.
        fit: The `Fit` that found it, with each value's uncertainty. Its `error` is a share of a
            strip's greatest force. JAX's transformations drop it.
    """

    bending_measured: bool = field(default=False, metadata={"static": True})
    fit: Fit | None = field(default=None, compare=False, repr=False)


def fabric_from_tests(
    tests: io.FabricTests,
    *,
    test: str = "S2",
    poisson: float = 0.3,
    bending: float | None = None,
    steps: int = 60,
    checkpoint: FilePath | None = None,
    before_checkpoint: Callable[[], object] | None = None,
    progress: bool = False,
) -> MeasuredFabric:
    """Fit stiffness and stiffening along warp, weft and bias to the measured pulls.

    The strips are simulated, clamps and all. Bending comes from the loop tests. Where those are
    too faint it is a default, with a warning, and `bending_measured` is false.

    Args:
        tests: From `io.load_fabric_tests`.
        test: The stretch test to fit: "S2", of 8 cm, or "S1", of 2 cm.
        poisson: Poisson's ratio, which these tests do not measure.
        bending: The rigidity, in N·m, to take without a warning if the loops give none.
        steps: The most steps to take, counting those in the checkpoint.
        checkpoint: A file to which the progress is saved after every step. If it is there
            already, the fit goes on from it, and ends as if it had never stopped.
        before_checkpoint: Called each time before that file is written.
        progress: Whether to show a progress bar.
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

    strips = {(direction, test): tests.strips[direction, test] for direction in GRAINS}
    simulator, pulls = Strips(strips), Pulls([*strips.values()])
    unknowns = _unknowns(strips, simulator, tests.density, float(poisson))
    inputs = unknowns.guess.fabric, [vars(samples(strip)) for strip in strips.values()]
    file = Checkpoint.of(checkpoint, inputs, unknowns.guess, before_checkpoint)
    problem = Problem(unknowns, simulator, pulls, _PRIOR)
    solution = solve(problem, steps=steps, checkpoint=file, progress=progress)
    troubles = [
        f"The fit misses the {direction} pulls by {error:.0%} of their greatest force. "
        "Look at them with simulate_tests and viz.plot_strip_tests."
        for direction, error in zip(GRAINS, pulls.errors(solution.last.misfit), strict=True)
        if error > _POOR
    ]

    found = dict(solution.fit.parameters)
    found["stretch"] = _geometric_mean(found["warp"], found["weft"])
    warp, weft = (rigidity(tests, direction) for direction in ("warp", "weft"))
    if warp and weft:
        found |= {"warp_bending": _rigidity(*warp), "weft_bending": _rigidity(*weft)}
        found["bending"] = _geometric_mean(found["warp_bending"], found["weft_bending"])
    elif bending is None:
        found["bending"] = _rigidity(9.81 * tests.density * _BENDING_LENGTH**3, np.inf)
        troubles.append(
            f"The loop tests are missing or too faint to measure bending, so it is a default of "
            f"{found['bending'].value:.2g} N·m, from the fabric's weight. If you know it, pass "
            "bending=."
        )
    solution.warn(troubles)
    values: dict[str, Any] = {"bending": float(bending or 0)} | {
        name: x.value for name, x in found.items()
    }
    experiment = replace(solution.fit.experiment, fabric=replace(solution.fit.fabric, **values))
    fit = replace(solution.fit, experiment=experiment, parameters=found)
    return MeasuredFabric(**vars(fit.fabric), bending_measured=bool(warp and weft), fit=fit)


def _unknowns(
    strips: dict[tuple[str, str], io.StripTest], simulator: Strips, density: float, poisson: float
) -> Unknowns:
    """The guess is linear, and reaches each strip's greatest force."""
    stretches = np.asarray(simulator.usual.stretches[:, -1], np.float64)
    strains = (stretches**2 - 1) / 2 * (1, 1, 2)
    peaks = np.array([samples(strip).forces.max() / strip.width for strip in strips.values()])
    moduli = dict(zip(_MODULI, (peaks / (stretches * strains) * (1, 1, 0.5)).tolist(), strict=True))
    # A unit of the search about doubles the stress at the greatest strain.
    scales = {f"{x}_stiffening": strain**-2 for x, strain in zip(_MODULI, strains, strict=True)}
    values: dict[str, Any] = moduli | dict.fromkeys(scales, 0.0)
    guess = cloth.Fabric(density, 1.0, 0.0, poisson=poisson, **values)
    model = jax.tree.map(lambda leaf: leaf[0], simulator.usual.models)
    weightless, start = cloth.World(gravity=(0.0, 0.0, 0.0)), cloth.initial_state(model)
    experiment = Experiment(model=model, fabric=guess, world=weightless, start=start)
    return Unknowns((*moduli, *scales), experiment, scales)


def _rigidity(value: float, deviation: float) -> FittedParameter:
    return FittedParameter(
        value=value, uncertainty=deviation, determined=deviation < np.inf,
        history=np.array([value]), unit="N·m",
    )  # fmt: skip


def _geometric_mean(a: FittedParameter, b: FittedParameter) -> FittedParameter:
    """Their errors may be shared, so they are added in full."""
    value = (a.value * b.value) ** 0.5
    return replace(
        a,
        value=value,
        uncertainty=value * (a.uncertainty / a.value + b.uncertainty / b.value) / 2,
        determined=a.determined and b.determined,
        history=np.sqrt(a.history * b.history),
    )
