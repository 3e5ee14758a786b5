"""Time jaxsim's XPBD beside Newton's, on the CPU, on the same springs, hinges and ground.

Run it with `make bench`. The two take turns, and the median of each is reported.
"""

import argparse
import time

import jax
import newton
import numpy as np
import warp as wp
from timing import Job, machine, median_seconds, working_bytes

from jaxsim import cloth, geometry

SUBSTEPS, ITERATIONS, FRAME_DT = 20, 2, 1 / 60
# Newton sums its corrections, and diverges at 128² on much stiffer springs.
SPRINGS = cloth.Springs(density=1.0, stiffness=10.0, bending=1e-7)
WORLD = cloth.World(colliders=(cloth.PlaneCollider(friction=0.5),))
HEIGHT = 0.005  # the sheet lands in its second frame
RADIUS = 0.001  # of Newton's particles, whose ground is lowered to match


def scene(side: int) -> tuple[geometry.Mesh, list[int]]:
    mesh = geometry.grid_mesh(side, side).transformed(geometry.translate((0, HEIGHT, 0)))
    return mesh, [0, side - 1]


def jaxsim_jobs(side: int, frames: int) -> tuple[dict[str, Job], float, int]:
    """The timed jobs, then the gradient's compile time and working memory."""
    mesh, pinned = scene(side)
    model = cloth.build(mesh, pinned=pinned)

    def final(material: cloth.Springs, state: cloth.State, model: cloth.Model) -> jax.Array:
        return cloth.rollout(
            model, material, WORLD, state, frames=frames, substeps=SUBSTEPS, iterations=ITERATIONS
        ).final_state.positions

    def loss(material: cloth.Springs, state: cloth.State, model: cloth.Model) -> jax.Array:
        return (final(material, state, model) ** 2).sum()

    arguments = (SPRINGS, cloth.initial_state(model), model)
    forward = jax.jit(final)
    began = time.perf_counter()
    gradient = jax.jit(jax.grad(loss, argnums=(0, 1))).lower(*arguments).compile()
    compile_seconds = time.perf_counter() - began
    jobs = {
        "forward": lambda: jax.block_until_ready(forward(*arguments)),
        "gradient": lambda: jax.block_until_ready(gradient(*arguments)),
    }
    return jobs, compile_seconds, working_bytes(gradient)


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
        edge_ke=SPRINGS.bending,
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
    work()  # compiles the kernels, which a capture must not do
    with wp.ScopedCapture() as capture:
        tape = work()

    def run() -> np.ndarray:
        wp.capture_launch(capture.graph)
        return states[-1].particle_q.numpy()

    run.buffers = (work, tape)  # the graph points into them
    return run


def compare(side: int, frames: int, rounds: int) -> None:
    ours, _, _ = jaxsim_jobs(side, frames)
    for name in ("forward", "gradient"):
        theirs = newton_job(side, frames, gradient=name == "gradient")
        seconds = median_seconds([theirs, ours[name]], rounds)
        peer, mine = (1e3 * value / (frames * SUBSTEPS) for value in seconds)
        apart = 1e3 * np.abs(theirs() - ours["forward"]()).max()
        row = f"| {side}² | {name} | {peer:.2f} | {mine:.2f} | {peer / mine:.2f}× | {apart:.2f} |"
        print(row, flush=True)


def report_costs() -> None:
    jobs, compile_seconds, memory = jaxsim_jobs(64, 1200 // SUBSTEPS)
    began = time.perf_counter()
    finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(jobs["gradient"]()))
    print(
        f"\nGradient of 1,200 substeps at 64²: compiles in {compile_seconds:.1f} s, needs "
        f"{memory / 1e6:.0f} MB, runs in {time.perf_counter() - began:.1f} s, finite: {finite}"
    )
    mesh = geometry.grid_mesh(317, 317)
    began = time.perf_counter()
    jax.block_until_ready(cloth.build(mesh))
    print(f"build of {len(mesh.vertices):,} vertices: {time.perf_counter() - began:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sides", type=int, nargs="+", default=[64, 128])
    parser.add_argument("--frames", type=int, default=6)
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    wp.config.log_level = wp.LOG_WARNING
    wp.set_device("cpu")

    print(f"{machine()}, Newton {newton.__version__}, Warp {wp.__version__}\n")
    print("| Vertices | Work | Newton, ms | jaxsim, ms | Speed-up | Results apart, mm |")
    print("|---|---|---|---|---|---|")
    for side in options.sides:
        compare(side, options.frames, options.rounds)
    report_costs()


if __name__ == "__main__":
    main()
