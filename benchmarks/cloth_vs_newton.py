"""Time jaxsim's solvers beside Newton's XPBD, on the same springs, hinges and ground."""

import argparse

import jax
import newton
import numpy as np
import peers
import report
import warp as wp
from timing import Job, Program, median_seconds, timed

from jaxsim import cloth, geometry

SUBSTEPS, ITERATIONS, FRAME_DT = 20, 2, 1 / 60
SOLVERS = ("xpbd", "explicit")
# Newton sums its corrections, and diverges at 128² on much stiffer springs.
SPRINGS = cloth.Springs(density=1.0, stiffness=10.0, bending=1e-7)
WORLD = cloth.World(colliders=(cloth.PlaneCollider(friction=0.5),))
HEIGHT = 0.005  # the sheet lands in its second frame
RADIUS = 0.001  # of Newton's particles, whose ground is lowered to match


def scene(side: int) -> tuple[geometry.Mesh, list[int]]:
    mesh = geometry.grid_mesh(side, side).transformed(geometry.translate((0, HEIGHT, 0)))
    return mesh, [0, side - 1]


def jaxsim_job(side: int, frames: int, solver: str = "xpbd", *, gradient: bool) -> Program:
    mesh, pinned = scene(side)
    model = cloth.build(mesh, pinned=pinned)
    options = {"frames": frames, "substeps": SUBSTEPS, "iterations": ITERATIONS, "solver": solver}

    def final(material: cloth.Springs, state: cloth.State, model: cloth.Model) -> jax.Array:
        return cloth.rollout(model, material, WORLD, state, **options).final_state.positions

    def loss(material: cloth.Springs, state: cloth.State, model: cloth.Model) -> jax.Array:
        return (final(material, state, model) ** 2).sum()

    work = jax.grad(loss, argnums=(0, 1)) if gradient else final
    return Program(work, SPRINGS, cloth.initial_state(model), model)


@wp.kernel
def sum_of_squares(x: wp.array[wp.vec3], total: wp.array[float]):  # noqa: ANN201
    wp.atomic_add(total, 0, wp.length_sq(x[wp.tid()]))


def newton_job(side: int, frames: int, *, gradient: bool) -> Job:
    mesh, pinned = scene(side)
    builder = newton.ModelBuilder(up_axis=newton.Axis.Y)
    builder.add_cloth_mesh(
        pos=wp.vec3(),
        rot=wp.quat_identity(),
        scale=1.0,
        vel=wp.vec3(),
        vertices=np.asarray(mesh.vertices).tolist(),
        indices=np.asarray(mesh.faces).ravel().tolist(),
        density=SPRINGS.density,
        add_springs=True,
        spring_ke=SPRINGS.stiffness,
        spring_kd=0.0,
        edge_ke=SPRINGS.bending * (side - 1) ** 2,  # XPBD multiplies it by twice a face's area
        edge_kd=0.0,
        particle_radius=RADIUS,
    )
    for vertex in pinned:
        builder.particle_mass[vertex] = 0.0
    builder.add_ground_plane(height=-RADIUS, cfg=newton.ModelBuilder.ShapeConfig(mu=0.5))
    model = builder.finalize(requires_grad=gradient)
    model.soft_contact_mu = 0.5
    # Spare Newton its particle-against-particle search, which jaxsim does not do either.
    model.particle_max_radius, model.particle_grid = 0.0, None

    solver = newton.solvers.SolverXPBD(model, iterations=ITERATIONS)
    pipeline = newton.CollisionPipeline(model, requires_grad=gradient)
    count = frames * SUBSTEPS
    pool = [model.state() for _ in range(count if gradient else 2)]
    states = [model.state()] + [pool[i % len(pool)] for i in range(count)]
    contacts = [pipeline.contacts() for _ in range(frames)]
    total = wp.zeros(1, dtype=float, requires_grad=gradient)

    def simulate() -> None:
        for i in range(count):
            if i % SUBSTEPS == 0:
                pipeline.collide(states[i], contacts[i // SUBSTEPS])
            solver.step(
                states[i], states[i + 1], None, contacts[i // SUBSTEPS], FRAME_DT / SUBSTEPS
            )

    def differentiate() -> wp.Tape:
        with wp.Tape() as tape:
            simulate()
            wp.launch(sum_of_squares, model.particle_count, [states[-1].particle_q, total])
        tape.backward(total)
        return tape

    work = differentiate if gradient else simulate
    first = work()  # compiles the kernels, which a capture must not do
    if first is not None:
        first.zero()
    with wp.ScopedCapture() as capture:
        tape = work()

    def run() -> np.ndarray:
        wp.capture_launch(capture.graph)
        return (states[0].particle_qd.grad if gradient else states[-1].particle_q).numpy()

    run.buffers = (work, tape)  # the graph points into them
    return run


def check_gradients(side: int) -> None:
    """Over two frames, because at 128² Newton's gradient explodes soon after the landing."""
    theirs = newton_job(side, 2, gradient=True)
    expected = theirs()[side:]
    for solver in SOLVERS:
        found = jaxsim_job(side, 2, solver, gradient=True)()[1].velocities[side:]
        apart = np.linalg.norm(found - expected) / np.linalg.norm(expected)
        assert apart < 0.05, f"{solver}'s gradient for the velocities is {apart:.1%} off Newton's"


def compare(side: int, frames: int, rounds: int, *, gradient: bool) -> None:
    theirs = newton_job(side, frames, gradient=gradient)
    jobs = [jaxsim_job(side, frames, solver, gradient=gradient) for solver in SOLVERS]
    if gradient:
        check_gradients(side)
    else:
        for job in jobs:
            np.testing.assert_allclose(job(), theirs(), atol=1e-3)
    peer, *ours = (x / (frames * SUBSTEPS) for x in median_seconds([theirs, *jobs], rounds))
    for solver, job, seconds in zip(SOLVERS, jobs, ours, strict=True):
        work = f"{side}², {'gradient' if gradient else 'forward'}, `{solver}`"
        report.versus(work, "Newton's XPBD", peer, seconds, job)


def report_costs() -> None:
    gradient, mesh = jaxsim_job(64, 1200 // SUBSTEPS, gradient=True), geometry.grid_mesh(317, 317)
    slopes, seconds = timed(gradient)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(slopes))
    report.table("Work", "s", "MB", "Compiles, s")
    report.row("The gradient of 1,200 substeps at 64²", f"{seconds:.1f}", *report.costs(gradient))
    seconds = timed(lambda: cloth.build(mesh))[1]
    report.row(f"`build` for {len(mesh.vertices):,} vertices", f"{seconds:.1f}", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[64, 128])
    parser.add_argument("--frames", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    peers.start_warp()
    report.machine("newton", "warp-lang")
    report.comparison()
    for side in options.sides:
        for gradient in False, True:
            compare(side, options.frames, options.rounds, gradient=gradient)
    report_costs()


if __name__ == "__main__":
    main()
