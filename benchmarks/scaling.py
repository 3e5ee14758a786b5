"""Time ten times the work of each kind, and a batch of small cloths beside one large one."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import report
from rays_vs_mitsuba import ball, scattered_rays
from render_vs_mitsuba import load, ours
from timing import Program, median_seconds

from jaxsim import cloth, geometry, lanes, montecarlo, rays

FABRIC, SUBSTEPS, ROUNDS = cloth.Fabric(0.2, 100.0, 1e-5, wrinkles=False), 24, 5


def sheet(side: int) -> tuple[cloth.Model, cloth.State]:
    """With edges of 2 cm, whatever its size."""
    mesh = geometry.grid_mesh(side, side, size=(0.02 * (side - 1),) * 2)
    model = cloth.build(mesh, pinned=[0, side - 1])
    return model, cloth.initial_state(model)


def swing(frames: int, model: cloth.Model, state: cloth.State) -> jax.Array:
    options = {"frames": frames, "substeps": SUBSTEPS, "frame_dt": 1 / 120}
    return cloth.rollout(model, FABRIC, cloth.World(), state, **options).final_state.positions


def vertices(factor: int) -> Program:
    return Program(partial(swing, 2), *sheet(round(64 * factor**0.5)))


def frames(factor: int) -> Program:
    return Program(jax.grad(lambda *a: swing(6 * factor, *a)[:, 1].sum(), argnums=1), *sheet(32))


def hits(factor: int) -> Program:
    return Program(rays.intersect, rays.prepare(ball()), scattered_rays(100_000 * factor))


def paths(factor: int) -> Program:
    return ours(load("cornell"), 128, 4 * factor, "image")


def points(factor: int) -> Program:
    def volume(rate: jax.Array, key: jax.Array) -> jax.Array:
        options = {"key": key, "samples": 2**20 * factor}
        return montecarlo.integrate(lambda x: jnp.exp(rate * x.sum()), (0, 0), 1, **options).value

    return Program(jax.grad(volume), 0.5, jax.random.key(0))


def loops(factor: int) -> Program:
    def grown(x: jax.Array, limit: jax.Array) -> jax.Array:
        loop = lanes.while_loop(jnp.less, lambda x, _: 1.1 * x, x, limit, max_steps=32)
        return loop.state.sum()

    limits = np.random.default_rng(0).uniform(1, 20, 100_000 * factor).astype("f")
    return Program(jax.grad(grown), np.ones_like(limits), limits)


KINDS: dict[str, Callable[[int], Program]] = {
    "4,096 vertices": vertices,
    "6 frames of 32², with the gradient": frames,
    "100,000 rays": hits,
    "4 samples a pixel of `cornell`": paths,
    "2²⁰ samples of an integral's gradient": points,
    "100,000 lanes of a loop's gradient": loops,
}


def batch() -> None:
    (model, state), single = sheet(16), Program(partial(swing, 1), *sheet(64))
    states = jax.tree.map(lambda x: jnp.stack([x] * 256), state)
    many = Program(jax.vmap(partial(swing, 1), (None, 0)), model, states)
    np.testing.assert_allclose(many()[-1], swing(1, model, state), atol=1e-6)
    one, all_of_them = median_seconds([single, many], ROUNDS)
    report.comparison()
    report.versus("256 cloths of 16², `vmap`", "16 × one of 64²", 16 * one, all_of_them, many)


def main() -> None:
    report.machine()
    report.table("From", "ms", "At ten times, ms", "Time", "MB", "At ten times, MB")
    for name, make in KINDS.items():
        jobs = [make(1), make(10)]
        assert all(np.isfinite(jax.tree.leaves(job())[0]).all() for job in jobs)
        small, large = median_seconds(jobs, ROUNDS)
        times = report.number(1e3 * small), report.number(1e3 * large), f"{large / small:.1f}×"
        report.row(name, *times, *(report.costs(job)[0] for job in jobs))
    batch()


if __name__ == "__main__":
    main()
