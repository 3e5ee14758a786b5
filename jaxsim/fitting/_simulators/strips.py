"""Stretch tests, simulated: a flat strip between two clamps, settled at each distance."""

from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim import _checks, cloth, geometry, io
from jaxsim.fitting._experiment import Experiment
from jaxsim.fitting._simulators.base import Report, Run, Site
from jaxsim.fitting._unknowns import Unknowns

GRAINS = {"warp": (1.0, 0.0), "weft": (0.0, 1.0), "bias": (1.0, 1.0)}
# The distances that are simulated. A spline through their forces gives the rest.
_STOPS = 8
_CELLS = 4
# In N·m: a rigidity that keeps any fabric from wrinkling, and that a flat strip never feels.
_FLAT = 1.0


@dataclass(frozen=True)
class SimulatedCurve(io.Curve):
    """A simulated stretch test.

    Attributes:
        error: The root-mean-square difference from every sample of the measured pulls, as a share
            of the greatest measured force.
        taut_error: The same without the samples of a slack strip, which any fabric matches.
    """

    _: KW_ONLY
    error: float
    taut_error: float


class Clamped(NamedTuple):
    """Strips on meshes that differ only in size and grain, and where to stop each."""

    models: cloth.Model  # with a leading axis
    stretches: Array  # (strips, stops): the distance over the length


class Strips:
    """The simulator of stretch tests. Its values are the forces at the stops of each strip in turn.

    Its schedule is how many squares lie across a strip.
    """

    stale = 0.0

    def __init__(self, strips: dict[tuple[str, str], io.StripTest]) -> None:
        self._strips, self.usual = strips, clamped(strips, _CELLS)

    def schedule(self, experiment: Experiment, earlier: tuple | None = None) -> tuple[int]:
        return (_CELLS,)

    def finer(self, schedule: tuple[int]) -> tuple[int]:
        return (2 * schedule[0],)

    def run(self, unknowns: Unknowns, site: Site, *, tangents: bool) -> Run:
        (cells,), fabric = site.schedule, unknowns.experiment(site.point).fabric
        if cells == _CELLS:
            slopes, (forces, converged) = _with_slopes(fabric, self.usual, unknowns.names)
        else:
            slopes, (forces, converged) = 0.0, pull(fabric, clamped(self._strips, cells))
        if not (converged and np.isfinite(slopes).all()):
            raise FloatingPointError("A strip found no resting shape")
        return Run(site, np.ravel(forces).astype(np.float64), Report(), np.asarray(slopes))

    def slopes(self, unknowns: Unknowns, run: Run, linearised: Run) -> np.ndarray:
        return linearised.detail * unknowns.rates(run.site.point)


@partial(jax.jit, static_argnames="names")
def _with_slopes(
    fabric: cloth.Fabric, mounted: Clamped, names: tuple[str, ...]
) -> tuple[Array, tuple[Array, Array]]:
    """The forces' derivative by the named values, and what `pull` gives."""

    def forces(values: Array) -> tuple[Array, tuple[Array, Array]]:
        found = pull(replace(fabric, **dict(zip(names, values, strict=True))), mounted)
        return found[0].ravel(), found

    return jax.jacfwd(forces, has_aux=True)(jnp.array([getattr(fabric, name) for name in names]))


def simulate_tests(
    fabric: cloth.Fabric, tests: io.FabricTests, *, cells: int = 4
) -> dict[tuple[str, str], SimulatedCurve]:
    """Simulate each stretch test in `tests`, and compare its force with the measured pulls.

    Args:
        fabric: With one number for each value.
        tests: From `io.load_fabric_tests`.
        cells: How many squares of four triangles lie across a strip's shorter side.

    Returns:
        A curve for each stretch test, under its key in `tests.strips`.
    """
    if not isinstance(fabric, cloth.Fabric):
        raise TypeError(f"fabric must be a Fabric, but it is a {type(fabric).__name__}.")
    check_tests(tests)
    curves = {}
    for key, strip in tests.strips.items():
        if key[1].startswith("S"):
            forces, converged = pull(fabric, clamped({key: strip}, cells))
            if not converged:
                raise FloatingPointError(f"The {key[0]} strip of {key[1]} found no resting shape.")
            measured = samples(strip)
            misses = spline(strip, measured.distances) @ np.asarray(forces[0]) - measured.forces
            squares = (misses / measured.forces.max()) ** 2
            distances = np.linspace(measured.distances.min(), measured.distances.max(), 100)
            curves[key] = SimulatedCurve(
                distances,
                spline(strip, distances) @ np.asarray(forces[0]),
                error=float(np.sqrt(squares.mean())),
                taut_error=float(np.sqrt(squares[measured.distances > strip.length].mean())),
            )
    return curves


def check_tests(tests: io.FabricTests) -> None:
    if not isinstance(tests, io.FabricTests):
        raise TypeError(
            f"tests must be a FabricTests, but it is a {type(tests).__name__}. "
            "Read them with io.load_fabric_tests(path)."
        )


def samples(strip: io.StripTest) -> io.Curve:
    """All the pulls together."""
    parts = zip(*((pull.distances, pull.forces) for pull in strip.loading), strict=True)
    return io.Curve(*map(np.concatenate, parts))


def spline(strip: io.StripTest, distances: np.ndarray) -> np.ndarray:
    """The matrix that takes the forces at the stops to those at `distances`. Slack gives 0."""
    from scipy.interpolate import CubicSpline

    through = CubicSpline(np.r_[1, _stops(strip)], np.eye(_STOPS + 1)[:, 1:])
    return through(np.maximum(distances / strip.length, 1))


def clamped(strips: dict[tuple[str, str], io.StripTest], cells: int) -> Clamped:
    first = next(iter(strips.values()))
    side = min(first.length, first.width) / _checks.count("cells", cells)
    nx, ny = (min(round(x / side), 8 * cells) for x in (first.length, first.width))
    models = []
    for (direction, name), strip in strips.items():
        measured = samples(strip)
        if measured.distances.max() <= strip.length or measured.forces.max() <= 0:
            raise ValueError(f"The {direction} strip of {name} is never pulled taut.")
        mesh = _criss_cross(nx, ny, strip.length, strip.width)
        rows = np.arange(ny + 1) * (nx + 1)
        models.append(cloth.build(mesh, pinned=np.r_[rows, rows + nx], grain=GRAINS[direction]))
    stretches = jnp.asarray(np.stack([_stops(strip) for strip in strips.values()]), float)
    return Clamped(jax.tree.map(lambda *leaves: jnp.stack(leaves), *models), stretches)


@jax.jit
def pull(fabric: cloth.Fabric, mounted: Clamped) -> tuple[Array, Array]:
    """The `(strips, stops)` forces, and whether all converged."""
    flat = replace(fabric, bending=_FLAT, warp_bending=None, weft_bending=None, wrinkles=False)

    def at(case: tuple[Array, Array]) -> tuple[Array, Array | None]:
        model = jax.tree.map(lambda leaf: leaf[case[0]], mounted.models)
        state = cloth.initial_state(model)
        state = replace(state, positions=state.positions.at[:, 0].multiply(case[1]))
        weightless = cloth.World(gravity=(0.0, 0.0, 0.0))
        report = cloth.settle(model, flat, weightless, state, max_steps=200)[1]
        assert report.pin_forces is not None
        return report.pin_forces[: len(model.pinned) // 2, 0].sum(), report.converged

    strips = jnp.repeat(jnp.arange(len(mounted.stretches)), _STOPS)
    forces, converged = lax.map(at, (strips, mounted.stretches.ravel()))
    return forces.reshape(mounted.stretches.shape), jnp.all(converged)


def _stops(strip: io.StripTest) -> np.ndarray:
    return np.linspace(1, samples(strip).distances.max() / strip.length, _STOPS + 1)[1:]


def _criss_cross(nx: int, ny: int, length: float, width: float) -> geometry.Mesh:
    """Cells cut by both diagonals. A weave shears along its threads, and these follow them all."""
    corners = np.stack(np.meshgrid(np.arange(nx + 1), np.arange(ny + 1)), axis=-1).reshape(-1, 2)
    first = np.flatnonzero((corners < (nx, ny)).all(axis=1))
    points = np.vstack([corners, corners[first] + 0.5]) * (length / nx, width / ny)
    ring = first[:, None] + (0, 1, nx + 2, nx + 1)
    centres = np.broadcast_to(len(corners) + np.arange(len(first))[:, None], ring.shape)
    faces = np.stack([ring, np.roll(ring, -1, axis=1), centres], axis=-1).reshape(-1, 3)
    return geometry.triangle_mesh(np.pad(points, ((0, 0), (0, 1))), faces, uvs=points)
