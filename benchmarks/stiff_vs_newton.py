"""Time one second of a stiff hanging sheet, by each of jaxsim's solvers and Newton's.

The sheet is pinned along one edge, and let go unstretched: upright, so that it only hangs, or
level, so that it swings. Its stretch is the mean over that second of how much longer it is. Each
solver has the cheapest settings that were found to bring this within 10% of the converged stretch.
A speed-up counts only a solver of ours whose positions are as good as the peer's.
"""

import argparse
import contextlib
import sys
from functools import partial
from typing import NamedTuple

import jax
import newton
import numpy as np
import peers
import report
import warp as wp
from newton.solvers import style3d
from timing import Job, Program, median_seconds, timed

from jaxsim import cloth, geometry

SIDE, FRAMES, FRAME_DT, TOLERANCE = 64, 60, 1 / 60, 0.1
# With no Poisson effect, all the solvers' models agree at small strain.
FABRIC = cloth.Fabric(density=0.2, stretch=1000.0, bending=1e-5, poisson=0.0, wrinkles=False)
FLAT = geometry.grid_mesh(SIDE, SIDE)
CONVERGED = "explicit,480"
CLOSE = 1.0  # mm; any two errors in position below this count as equal


class Case(NamedTuple):
    """Settings are a solver, its substeps, and any counts of iterations and linear iterations."""

    mesh: geometry.Mesh
    best: str
    explicit: str
    plain: str
    newton: tuple[str, ...]


CASES = {
    "Hanging": Case(
        FLAT.transformed(geometry.rotate((1, 0, 0), np.pi / 2)),
        "global,1",
        "explicit,120",
        "xpbd,180",
        ("Style3D,1,2,5",),
    ),
    "Swinging": Case(
        FLAT, "global,6", "explicit,132", "xpbd,204", ("SemiImplicit,108", "Style3D,1,2,5")
    ),
}


def stretch(positions: np.ndarray) -> float:
    rows = np.asarray(positions, np.float64).reshape(FRAMES, SIDE, SIDE, 3)
    return float(np.linalg.norm(np.diff(rows, axis=1), axis=-1).sum(axis=1).mean() - 1)


def jaxsim_job(mesh: geometry.Mesh, solver: str, substeps: int) -> Program:
    def simulate(model: cloth.Model, state: cloth.State) -> jax.Array:
        options = {"frames": FRAMES, "substeps": substeps, "solver": solver}
        return cloth.rollout(model, FABRIC, cloth.World(), state, **options).positions

    model = cloth.build(mesh, pinned=np.arange(SIDE))
    return Program(simulate, model, cloth.initial_state(model))


def newton_solver(
    mesh: geometry.Mesh, name: str, iterations: int = 1, linear: int = 1
) -> newton.solvers.SolverBase:
    builder, shear = newton.ModelBuilder(up_axis=newton.Axis.Y), FABRIC.stretch / 2
    sheet = {
        "pos": wp.vec3(), "rot": wp.quat_identity(), "vel": wp.vec3(), "scale": 1.0,
        "vertices": np.asarray(mesh.vertices).tolist(),
        "indices": np.asarray(mesh.faces).ravel().tolist(),
        "density": FABRIC.density, "tri_kd": 0.0, "edge_kd": 0.0,
    }  # fmt: skip
    if name == "Style3D":
        newton.solvers.SolverStyle3D.register_custom_attributes(builder)
        style3d.add_cloth_mesh(
            builder,
            panel_verts=(np.asarray(FLAT.vertices)[:, ::2] * [1, -1]).tolist(),
            tri_aniso_ke=wp.vec3(FABRIC.stretch, FABRIC.stretch, shear),
            edge_aniso_ke=wp.vec3(FABRIC.bending),
            **sheet,
        )
    else:
        # VBD takes Lamé's λ for the area's stiffness, and the other λ + μ.
        area = 0.0 if name == "VBD" else shear
        # VBD multiplies `edge_ke` by the edge's length, and the other also by twice the area.
        hinge = 1.2 * FABRIC.bending * (SIDE - 1) ** (1 if name == "VBD" else 3)
        builder.add_cloth_mesh(tri_ke=shear, tri_ka=area, edge_ke=hinge, **sheet)
    for vertex in range(SIDE):
        builder.particle_mass[vertex] = 0.0
        builder.particle_flags[vertex] &= ~newton.ParticleFlags.ACTIVE
    if name == "VBD":
        builder.color(include_bending=True)
    model = builder.finalize()
    model.particle_max_radius, model.particle_grid = 0.0, None  # no search for contacts
    if name == "SemiImplicit":
        return newton.solvers.SolverSemiImplicit(model, enable_tri_contact=False)
    if name == "VBD":
        return newton.solvers.SolverVBD(model, iterations=iterations)
    config = newton.solvers.SolverStyle3D.Config(iterations=iterations, linear_iterations=linear)
    solver = newton.solvers.SolverStyle3D(model, config=config)
    solver.collision = None
    return solver


def newton_job(mesh: geometry.Mesh, name: str, substeps: int, *iterations: int) -> Job:
    with contextlib.redirect_stdout(sys.stderr):  # Style3D prints its own timings
        solver = newton_solver(mesh, name, *iterations)
    model = solver.model
    states, control = [model.state(), model.state()], model.control()

    def frame() -> None:
        for i in range(substeps):
            states[i % 2].clear_forces()
            solver.step(states[i % 2], states[1 - i % 2], control, None, FRAME_DT / substeps)
        if substeps % 2:
            states[0].assign(states[1])

    frame()  # compiles the kernels, which a capture must not do
    advance = frame
    if name != "Style3D" or peers.device() != "cpu":  # as in Newton's own example
        with wp.ScopedCapture() as capture:
            frame()
        advance = partial(wp.capture_launch, capture.graph)

    def run() -> np.ndarray:
        states[0].particle_q.assign(model.particle_q)
        states[0].particle_qd.zero_()
        positions = []
        for _ in range(FRAMES):
            advance()
            positions.append(states[0].particle_q.numpy().copy())
        return np.stack(positions)

    run.buffers = frame  # the graph points into what it holds
    return run


def job_for(mesh: geometry.Mesh, settings: str) -> Job:
    name, *counts = settings.split(",")
    make = jaxsim_job if name in ("global", "explicit", "xpbd") else newton_job
    return make(mesh, name, *map(int, counts))


def title(settings: str) -> str:
    name, *counts = settings.split(",")
    return (f"`{name}`, " if name.islower() else f"Newton's {name}, ") + " × ".join(counts)


def compare(name: str, case: Case) -> tuple:
    """Print a row for each solver, and return the arguments of `report.versus`."""
    converged = job_for(case.mesh, CONVERGED)()
    if name == "Hanging":
        exact = FABRIC.density * 9.81 / (2 * FABRIC.stretch)
        np.testing.assert_allclose(stretch(converged), exact, rtol=0.02)
    own = case.best, case.explicit, case.plain
    jobs = {x: job_for(case.mesh, x) for x in (*own, *case.newton)}
    runs = {x: timed(job) for x, job in jobs.items()}
    quick = [x for x in jobs if runs[x][1] < 1.5]
    medians = dict(zip(quick, median_seconds([jobs[x] for x in quick], 7), strict=True))
    seconds, misses = {}, {}
    for settings, (positions, once) in runs.items():
        taken = medians.get(settings, once)
        error = stretch(positions) / stretch(converged) - 1
        apart = 1e3 * np.linalg.norm(positions - converged, axis=-1).mean()
        report.row(name, title(settings), report.number(taken), f"{error:+.1%}", f"{apart:.1f}")
        if abs(error) <= TOLERANCE:
            seconds[settings], misses[settings] = taken, apart
    theirs = seconds.keys() & case.newton
    assert set(own) <= seconds.keys(), "jaxsim's stretch is off"
    assert theirs, "Newton's stretch is off with each of its settings"
    peer = min(theirs, key=seconds.get)
    ours = min((x for x in own if misses[x] <= max(misses[peer], CLOSE)), key=seconds.get)
    return f"{name}, by {title(ours)}", title(peer), seconds[peer], seconds[ours], jobs[ours]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--newton", nargs="+", help="other settings to try, such as VBD,60,4")
    tried = parser.parse_args().newton
    peers.start_warp()
    report.machine("newton", "warp-lang")
    report.table("Sheet", "Solver", "s", "Error in the stretch", "Mean error in position, mm")
    rows = [compare(name, x._replace(newton=tried or x.newton)) for name, x in CASES.items()]
    report.comparison()
    for row in rows:
        report.versus(*row)


if __name__ == "__main__":
    main()
