"""Count the simulations that gradient descent and CMA-ES need to fold a towel, from one start."""

import time
from collections.abc import Callable

import cma
import jax
import jax.numpy as jnp
import numpy as np
import report
from fabric_scenes import TABLE, TIMES, ease

from jaxsim import cloth, geometry

COTTON = cloth.FABRICS["cotton"]
WAYPOINTS, GOAL, MOST = 4, 0.02, 600  # of each gripper; the largest miss in m; simulations
SPREAD, SEEDS = 0.02, (1, 2, 3)


def task() -> tuple[Callable[[jax.Array], tuple[jax.Array, jax.Array]], np.ndarray]:
    """The loss with the largest miss of a corner, and the first waypoints, in m.

    Two grippers lay one edge on the other and let go. The far corners must stay where they are.
    """
    model = cloth.build(geometry.grid_mesh(13, 13, size=(0.4, 0.4)), self_collision=True)
    rest, corners = np.asarray(model.rest_positions), np.array([0, 156, 12, 168])
    targets, times = rest[[12, 168, 12, 168], ::2], TIMES[:90] - TIMES[0]
    knots = np.linspace(0, 1, WAYPOINTS + 1)
    blend = np.stack([np.interp(ease(times), knots, x) for x in np.eye(WAYPOINTS + 1)], axis=1)
    substeps = cloth.suggest_substeps(model, COTTON, solver="auto")

    def loss(waypoints: jax.Array) -> tuple[jax.Array, jax.Array]:
        points = jnp.concatenate([rest[corners[:2], None], waypoints.reshape(2, -1, 3)], axis=1)
        grasps = [cloth.Grasp(blend @ x, (0, 0, 0), 0.01, times < 1.1) for x in points]
        end = cloth.rollout(
            model, COTTON, TABLE, cloth.initial_state(model), controls=cloth.Control(grasps=grasps),
            frames=len(times), substeps=substeps, solver="auto", derivative="smooth", check=False,
        ).positions[-1]  # fmt: skip
        squares = jnp.sum((end[corners, ::2] - targets) ** 2, axis=1)
        return squares.sum(), jnp.sqrt(squares.max())

    ways = np.array([[0.31, 0.02, 0.07], [0.29, 0.02, 0.04]])[:, None] * knots[1:, None]
    arc = np.outer(np.sin(np.pi * knots[1:]), [0, 0.12, 0])
    return loss, (rest[corners[:2], None] + ways + arc).ravel().astype(np.float32)


def seconds(job: Callable[[np.ndarray], object], point: np.ndarray) -> float:
    jax.block_until_ready(job(point))
    began = time.process_time()
    jax.block_until_ready(job(point))
    return time.process_time() - began


def descend(slope: Callable, point: np.ndarray) -> int:
    """How many gradients come before a point that meets the goal."""
    for gradients in range(MOST // 10):
        (value, miss), gradient = slope(point)
        if miss < GOAL:
            return gradients
        # Polyak's step, which would end at a loss of 0 if that were a round bowl.
        point = point - 2 * value / jnp.maximum(gradient @ gradient, 2 * value) * gradient
    return MOST // 10


def evolve(simulate: Callable, point: np.ndarray, seed: int) -> int:
    """How many simulations it takes until one meets the goal."""
    strategy, count = cma.CMAEvolutionStrategy(point, SPREAD, {"seed": seed, "verbose": -9}), 0
    while count < MOST:
        losses = []
        for candidate in (candidates := strategy.ask()):
            (value, miss), count = simulate(np.float32(candidate)), count + 1
            if miss < GOAL:
                return count
            losses.append(float(value))
        strategy.tell(candidates, losses)
    return count


def main() -> None:
    report.machine("cma")
    loss, start = task()
    simulate, slope = jax.jit(loss), jax.jit(jax.value_and_grad(loss, has_aux=True))
    cost, gradients = seconds(slope, start) / seconds(simulate, start), descend(slope, start)
    ours = gradients * cost + 1
    print(f"\nThe worst corner starts {100 * simulate(start)[1]:.0f} cm off. ", end="")
    print(f"A gradient costs {cost:.1f} simulations.")
    report.table("Method", "Simulations", "Over gradient descent")
    report.row(f"Gradient descent, {gradients} steps", f"{ours:.0f}", "1×")
    counts = [evolve(simulate, start, seed) for seed in SEEDS]
    name = f"CMA-ES from a spread of {100 * SPREAD:.0f} cm, {len(SEEDS)} seeds"
    report.row(name, ", ".join(map(str, counts)), f"{np.median(counts) / ours:.1f}×")


if __name__ == "__main__":
    main()
