"""What `solver="auto"` and `derivative="smooth"` cost, beside the defaults of `rollout`."""

from collections.abc import Callable
from dataclasses import replace
from itertools import chain

import fabric_scenes as scenes
import jax
import jax.numpy as jnp
import numpy as np
import report
from timing import Program, median_seconds

from jaxsim import cloth, geometry

COTTON, AIR = cloth.FABRICS["cotton"], cloth.World(wind=(0.0, 0.0, 0.0))
FRAMES, ROUNDS = 15, 3


def falling(model: cloth.Model, world: cloth.World, **options: object) -> Callable:
    start = cloth.initial_state(model)
    return lambda x: cloth.rollout(model, x, world, start, frames=FRAMES, **options).positions[-1]


def solvers(name: str, model: cloth.Model, world: cloth.World) -> None:
    """Errors are from XPBD at four times its substeps."""
    counts = {x: cloth.suggest_substeps(model, COTTON, solver=x) for x in ("auto", "xpbd")}
    jobs = [Program(falling(model, world, solver=x, substeps=n), COTTON) for x, n in counts.items()]
    converged = falling(model, world, substeps=4 * counts["xpbd"])(COTTON)
    errors = [1e3 * np.linalg.norm(job() - converged, axis=1).mean() for job in jobs]
    ours, theirs = median_seconds(jobs, ROUNDS)
    cells = ((n, f"{error:.2f}") for n, error in zip(counts.values(), errors, strict=True))
    report.row(name, *chain(*cells), f"{theirs / ours:.2f}×")


def derivatives(model: cloth.Model, solver: str) -> None:
    substeps = cloth.suggest_substeps(model, COTTON, solver=solver)

    def height(derivative: str) -> Callable:
        pose = falling(model, AIR, solver=solver, substeps=substeps, derivative=derivative)
        return lambda bending: pose(replace(COTTON, bending=bending))[:, 1].mean()

    ratios = []
    for mode in (jax.jacfwd, jax.grad):
        jobs = [Program(mode(height(x)), jnp.float32(COTTON.bending)) for x in ("smooth", "exact")]
        ratios.append(np.divide(*median_seconds(jobs, ROUNDS)))
    report.row(f"`{solver}`", *(f"{ratio:.2f}×" for ratio in ratios))


def main() -> None:
    sheet = cloth.build(geometry.grid_mesh(24, 24, size=(0.5, 0.5)), pinned=[0, 23])
    report.machine()
    columns = (f"`{x}` {what}" for x in ("auto", "xpbd") for what in ("substeps", "error, mm"))
    report.table("Scene", *columns, "Speed-up")
    solvers("A 24² sheet swings", sheet, AIR)
    solvers("Cusick's disc, with 7.5 mm edges", scenes.specimen(0.0075), AIR)
    if scenes.SAMPLES.is_dir():
        solvers("The T-shirt lands, with self-collision", scenes.shirt_over_table(), scenes.TABLE)
    report.table("The smooth derivative's time, over the exact one's", "Forward", "Reverse")
    for solver in ("auto", "xpbd"):
        derivatives(sheet, solver)


if __name__ == "__main__":
    main()
