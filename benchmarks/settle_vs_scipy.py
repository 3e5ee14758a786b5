"""Time `settle` beside SciPy's L-BFGS on the same energy, and beside a damped rollout."""

import argparse
from dataclasses import replace
from typing import Any

import jax
import numpy as np
import scipy
from scipy.optimize import minimize
from timing import machine, median_seconds

from jaxsim import cloth, geometry

FABRIC = cloth.FABRICS["cotton"]
WORLD = cloth.World(drag=12.0)
FRAMES = 90


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--side", type=int, default=24, help="of the sheet, in vertices")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    mesh = geometry.grid_mesh(options.side, options.side, size=(0.5, 0.5))
    flat = np.asarray(mesh.vertices, np.float64)
    # Held along two sides it has one rest, so the three can be compared.
    free = (flat[:, 2] > 0) & (flat[:, 2] < 0.5)
    model = cloth.build(mesh, pinned=np.flatnonzero(~free))
    start, substeps = cloth.initial_state(model), cloth.suggest_substeps(model, FABRIC)

    def settled(fabric: cloth.Fabric) -> jax.Array:
        return cloth.settle(model, fabric, WORLD, start)[0].positions

    def rolled(fabric: cloth.Fabric) -> jax.Array:
        motion = cloth.rollout(model, fabric, WORLD, start, frames=FRAMES, substeps=substeps)
        return motion.positions[-1]

    @jax.jit
    @jax.value_and_grad
    def energy(moving: jax.Array) -> jax.Array:
        positions = start.positions.at[free].set(moving.reshape(-1, 3))
        return cloth.energies(model, FABRIC, WORLD, replace(start, positions=positions)).total

    def descended(_: cloth.Fabric) -> np.ndarray:
        limits = {"ftol": 1e-13, "gtol": 0, "maxiter": 10**5, "maxfun": 10**5}
        found = minimize(energy, flat[free].ravel(), jac=True, method="L-BFGS-B", options=limits)
        positions = flat.copy()
        positions[free] = found.x.reshape(-1, 3)
        return positions

    def slope(drape: Any) -> Any:
        return jax.jit(jax.grad(lambda fabric: drape(fabric)[:, 1].mean()))

    cases = {
        "`settle`": jax.jit(settled),
        "SciPy's L-BFGS": descended,
        f"A rollout of {FRAMES} frames": jax.jit(rolled),
        "`settle`, with the gradient": slope(settled),
        "That rollout, with the gradient": slope(rolled),
    }
    seconds = median_seconds([lambda f=f: f(FABRIC) for f in cases.values()], options.rounds)
    results = [f(FABRIC) for f in cases.values()]
    print(f"{machine()}, SciPy {scipy.__version__}; {options.side}² vertices, {substeps} substeps")
    print("\n| By | Seconds | Times `settle`'s | Apart from its result |\n|---|---|---|---|")
    for name, time, result in zip(cases, seconds, results, strict=True):
        if isinstance(result, cloth.Fabric):
            ratio, apart = time / seconds[3], f"{result.stretch / results[3].stretch - 1:.1%}"
        else:
            ratio, apart = time / seconds[0], f"{1e3 * np.abs(result - results[0]).max():.3f} mm"
        print(f"| {name} | {time:.2f} | {ratio:.1f}× | {apart} |")


if __name__ == "__main__":
    main()
