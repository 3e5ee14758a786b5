"""Time to accuracy for the elliptic integral K(0.5) and its derivative, beside Dr.Jit's PCG32 loop.

Each side gets the fewest samples, in steps of √2, that put both numbers within 5e-4 for 95% of
seeds.
"""

import argparse
import functools
import itertools
from collections.abc import Callable

import jax
import numpy as np
import peers
import report
from timing import Program, median_seconds

from jaxsim import montecarlo

dr, arrays = peers.drjit()
PCG32, Float, UInt32 = arrays.PCG32, arrays.Float, arrays.UInt32

M, TRUTH = 0.5, np.array([1.8540746773, 0.8472130848])
TOLERANCE, SHARE = 5e-4, 0.95
LANES = 2**14  # enough to fill Dr.Jit's vectors and threads

Estimator = Callable[[int, int], np.ndarray]


@functools.partial(jax.jit, static_argnums=0)
def sobol(samples: int, m: float, key: jax.Array) -> jax.Array:
    def integrand(x: jax.Array, m: jax.Array) -> jax.Array:
        return jax.lax.rsqrt(1 - m * jax.numpy.sin(x) ** 2)

    def elliptic_k(m: jax.Array) -> jax.Array:
        return montecarlo.integrate(integrand, 0, np.pi / 2, m, key=key, samples=samples).value

    return jax.numpy.stack(jax.value_and_grad(elliptic_k)(m))


def ours(samples: int, seed: int) -> np.ndarray:
    return np.asarray(sobol(samples, M, make_key(seed)))


@functools.cache
def make_key(seed: int) -> jax.Array:
    return jax.random.key(seed)


def theirs(samples: int, seed: int, lanes: int = LANES) -> np.ndarray:
    """One symbolic loop for both numbers, with forward-mode AD in its body."""
    steps = dr.opaque(UInt32, samples // lanes)
    start = int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0])
    rng = PCG32(lanes, dr.opaque(arrays.UInt64, start))
    # In float32, a single lane's sum of ten million terms would be far off.
    Total = arrays.Float64 if lanes == 1 else Float
    parameter = dr.opaque(Float, M)

    def body(i: UInt32, rng: PCG32, value: Float, slope: Float) -> tuple:
        m = Float(parameter)
        dr.enable_grad(m)
        y = dr.rsqrt(1 - m * dr.square(dr.sin(rng.next_float32() * (dr.pi / 2))))
        dr.forward(m)
        return i + 1, rng, value + Total(dr.detach(y)), slope + Total(dr.grad(y))

    state = dr.zeros(UInt32, lanes), rng, dr.zeros(Total, lanes), dr.zeros(Total, lanes)
    *_, value, slope = dr.while_loop(state, lambda i, *_: i < steps, body, mode="symbolic")
    dr.eval(value, slope)
    return np.array([total.numpy().mean(dtype=float) for total in (value, slope)]) * (
        np.pi / 2 / (samples // lanes)
    )


def fewest_samples(estimator: Estimator, start: int, seeds: int) -> tuple[int, float]:
    """The count, and the share of seeds that are within the tolerance there."""
    for step in itertools.count():
        samples = round(start * 2 ** (step / 2))
        errors = [np.abs(estimator(samples, seed) / TRUTH - 1).max() for seed in range(seeds)]
        if (share := np.mean(np.less(errors, TOLERANCE))) >= SHARE:
            return samples, share
    raise AssertionError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()

    # It goes first, so that its tracing is timed too.
    default = Program(functools.partial(sobol, 2**14), M, make_key(0))
    few, our_share = fewest_samples(ours, 2**9, options.seeds)
    many, their_share = fewest_samples(theirs, 2**22, options.seeds)
    jax.clear_caches()
    fewest = Program(functools.partial(sobol, few), M, make_key(0))
    jobs = [fewest, default, *(functools.partial(theirs, many, 0, n) for n in (LANES, 1))]
    for job in jobs:
        np.testing.assert_allclose(job(), TRUTH, rtol=2 * TOLERANCE)
    least, usual, wide, single = median_seconds(jobs, options.rounds)

    report.machine("drjit")
    report.comparison()
    work, peer = f"{few:,} samples ({our_share:.1%})", f"Dr.Jit, {many:,} ({their_share:.1%})"
    report.versus(work, f"{peer} in {LANES:,} lanes", wide, least, fewest)
    report.versus(work, f"{peer} in one lane", single, least, fewest)
    report.versus("The default 16,384", f"{peer} in {LANES:,} lanes", wide, usual, default)


if __name__ == "__main__":
    main()
