"""A sewing pattern, altered by gradient until its garment has given measurements on a body."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsim import _checks, cloth, geometry
from jaxsim._checks import Numbers
from jaxsim._progress import progress_bar

_POWERS = np.array([(1, 0), (0, 1), (1, 1), (2, 0), (0, 2)])
# What each of those terms costs: a panel is stretched before it is tapered or bent.
_COSTS = np.array([1.0, 1.0, 3.0, 10.0, 10.0])
_STRIDE = 0.15  # the most by which one step strains a panel
_SEAM_STEPS = 4


@dataclass(frozen=True, kw_only=True)
class Refit:
    """What `refit` found.

    Attributes:
        pattern: The altered pattern, for `io.save_pattern`.
        garment: Sewn from it, with the same triangles as before.
        drape: That garment on the body.
        measurements: Of that drape.
        history: The measurements at the start, and after each step.
        converged: Whether each is within the tolerance of its target.
    """

    pattern: cloth.Pattern
    garment: cloth.Garment
    drape: cloth.Drape
    measurements: np.ndarray
    history: np.ndarray
    converged: bool


def girth(
    mesh: geometry.Mesh, height: ArrayLike, *, faces: Numbers | None = None, flat: bool = False
) -> Array:
    """The length of a mesh's cross-section at y = `height`. It traces.

    Args:
        mesh: A body or a garment.
        height: In m.
        faces: A mask of the faces that count, as to leave out the arms.
        flat: Whether to measure that line in the UVs. In a garment's pattern it is then the length
            of the cloth, however that is stretched or wrinkled.
    """
    _checks.expect("mesh", mesh, geometry.Mesh, "geometry.triangle_mesh or io.load_mesh")
    if flat and mesh.uvs is None:
        raise ValueError("flat=True measures in the UVs, but the mesh has none.")
    corners = jnp.asarray(mesh.vertices)[mesh.faces]
    above = corners[..., 1] - _checks.floats("height", height, (), dtype=corners.dtype)
    if flat:
        corners = jnp.asarray(mesh.uvs)[mesh.faces if mesh.uv_faces is None else mesh.uv_faces]
    onward = jnp.roll(above, -1, axis=1)
    ways = (onward > 0).astype(above.dtype) - (above > 0).astype(above.dtype)
    shares = above / jnp.where(ways == 0, 1, above - onward)
    cuts = corners + shares[..., None] * (jnp.roll(corners, -1, axis=1) - corners)
    squares = jnp.sum(jnp.sum(ways[..., None] * cuts, axis=1) ** 2, axis=1)
    counted = squares > 0
    if faces is not None:
        if jnp.shape(mask := jnp.asarray(faces)) != counted.shape or mask.dtype != bool:
            raise ValueError(f"faces must be True or False for each of the {len(counted)} faces.")
        counted &= mask
    return jnp.sum(jnp.where(counted, jnp.sqrt(jnp.where(counted, squares, 1)), 0))


def refit(
    garment: cloth.Garment,
    fabric: cloth.Fabric,
    world: cloth.World,
    measure: Callable[[geometry.Mesh], Array],
    targets: Numbers,
    *,
    tolerance: float = 0.005,
    steps: int = 30,
    thickness: float | None = None,
    progress: bool = True,
) -> Refit:
    """Alter a pattern as little as it takes for its drape to have these measurements.

    Each step puts the garment on anew with `cloth.dress`, and takes the derivative of its rest.
    The two sides of every seam keep their ratio of lengths. Ctrl-C gives the best result so far.

    Args:
        garment: From `cloth.sew`.
        fabric: What it is made of.
        world: With the body that it is to fit.
        measure: From the draped mesh, whose UVs are the pattern, to a few numbers. It must trace.
        targets: For those numbers.
        tolerance: By how much each may miss, in its own unit.
        steps: The most to take.
        thickness: As for `cloth.dress`.
        progress: Whether to show a progress bar.
    """
    _checks.expect("garment", garment, cloth.Garment, "cloth.sew(pattern.panels, pattern.seams)")
    shape = jax.eval_shape(lambda x: jnp.asarray(measure(x)), garment.mesh).shape
    goal = np.ravel(_checks.floats("targets", targets, shape))
    _checks.floats("tolerance", tolerance, (), sign="positive")
    steps, alteration = _checks.count("steps", steps), _Alteration.of(garment)

    def measured(pattern: Array, positions: Array) -> Array:
        return jnp.ravel(
            jnp.asarray(measure(replace(garment.mesh, vertices=positions, uvs=pattern)))
        )

    @jax.jit
    @jax.jacrev
    def slopes(terms: Array, model: cloth.Model, state: cloth.State) -> Array:
        pattern = garment.pattern_for(alteration.points(terms))
        rest = cloth.settle(replace(model, pattern=pattern), fabric, world, state)[0]
        return measured(pattern, rest.positions)

    terms, tried = np.zeros(len(alteration.costs), garment.pattern.dtype), []
    with progress_bar(steps, "step", shown=progress) as bar:
        try:
            for step in range(steps + 1):
                altered = garment.with_points(alteration.points(terms))
                drape = cloth.dress(altered, fabric, world, thickness=thickness, progress=False)
                values = np.asarray(measured(altered.pattern, drape.state.positions))
                tried.append((miss := abs(values - goal).max(), altered, drape, values))
                bar.set_postfix(miss=f"{miss:.3g}")
                if miss <= tolerance or step == steps:
                    break
                rows = np.asarray(slopes(terms, drape.model, drape.state))
                if not np.isfinite(rows).all():
                    break
                terms = alteration.stepped(terms, rows, goal - values)
                bar.update()
        except KeyboardInterrupt:
            if not tried:
                raise
    miss, altered, drape, values = min(tried, key=lambda x: x[0])
    if not miss <= tolerance:
        warnings.warn(
            f"After {len(tried) - 1} steps a measurement still misses its target by {miss:.3g}. "
            "Check that the garment comes to rest, or give more steps or a wider tolerance.",
            stacklevel=2,
        )
    return Refit(
        pattern=cloth.Pattern(altered.panels, altered.seams), garment=altered, drape=drape,
        measurements=values.reshape(shape), converged=bool(miss <= tolerance),
        history=np.reshape([x[3] for x in tried], (-1, *shape)),
    )  # fmt: skip


class _Alteration(NamedTuple):
    """Each panel is moved by a quadratic of its points' places, whose terms are strains."""

    given: list[np.ndarray]
    bases: list[np.ndarray]
    costs: np.ndarray
    seams: Callable[[Array], tuple[Array, Array]]  # how uneven each is, after its slopes

    @staticmethod
    def of(garment: cloth.Garment) -> "_Alteration":
        given, bases, costs = [x.all_points() for x in garment.panels], [], []
        for points in given:
            size = np.ptp(points, axis=0).max() / 2
            places = (points - (points.min(axis=0) + points.max(axis=0)) / 2) / size
            bases.append(size * np.prod(places[:, None] ** _POWERS, axis=2))
            costs.append(np.ptp(points, axis=0).prod() * _COSTS.repeat(2))
        one, other = np.asarray(garment.seam_lengths()).T

        def uneven(terms: Array) -> tuple[Array, Array]:
            lengths = garment.seam_lengths(own.points(terms))
            return (found := lengths[:, 0] - lengths[:, 1] * (one / other)), found

        own = _Alteration(
            given, bases, np.concatenate(costs), jax.jit(jax.jacfwd(uneven, has_aux=True))
        )
        return own

    def points(self, terms: Array | np.ndarray) -> list[Array]:
        each = zip(self.given, self.bases, jnp.reshape(terms, (-1, len(_POWERS), 2)), strict=True)
        return [x + jnp.matmul(basis, own, precision="highest") for x, basis, own in each]

    def stepped(self, terms: np.ndarray, rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        """The cheapest change that would bring about what is `wanted`, and leave the seams even."""
        scales = self.costs**-0.5
        for attempt in range(1 + _SEAM_STEPS):
            slopes, uneven = map(np.asarray, self.seams(jnp.asarray(terms)))
            matrix, goals = (
                (np.r_[slopes, rows], np.r_[-uneven, wanted]) if not attempt else (slopes, -uneven)
            )
            change = scales * np.linalg.lstsq(matrix * scales, goals, rcond=1e-5)[0]
            change *= _STRIDE / max(abs(change).max(), _STRIDE)
            terms = (terms + change).astype(terms.dtype)
        return terms
