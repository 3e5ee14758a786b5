"""Time per-lane loops, branches and scatter beside Equinox, plain JAX, Dr.Jit and PyTorch."""

import argparse
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import peers
import report
import torch
from equinox.internal import while_loop as equinox_loop
from jax import lax
from timing import Job, Program, warm_seconds

from jaxsim import lanes

LANES, MAX_STEPS, ENTRIES, VALUES = 100_000, 1024, 1000, 10_000_000
RANDOM = np.random.default_rng(0)


def compare(work: str, job: Program, jobs: dict[str, Job], rounds: int) -> None:
    """Print a row for each peer, after checking its result against jaxsim's."""
    for name, peer in jobs.items():
        for found, wanted in zip(peer(), job(), strict=True):
            found = found.cpu() if isinstance(found, torch.Tensor) else found
            atol = 1e-3 * np.abs(wanted).max()
            np.testing.assert_allclose(np.squeeze(found), wanted, atol=atol, err_msg=name)
        report.versus(work, name, *warm_seconds([peer, job], rounds), job)


def gradient(fn: Callable[..., jax.Array], *args: Any) -> Program:
    """The gradient of `fn`'s sum for its first two arguments."""
    return Program(jax.grad(lambda *args: fn(*args).sum(), argnums=(0, 1)), *args)


def advance(x: Any, rate: Any, sin: Callable[[Any], Any] = jnp.sin) -> Any:
    return x + rate * sin(x)


def jaxsim_loop(x: jax.Array, rate: jax.Array, steps: jax.Array) -> jax.Array:
    return lanes.while_loop(
        lambda state, steps: state[0] < steps,
        lambda state, steps: (state[0] + 1, advance(state[1], rate)),
        (0, x),
        steps,
        max_steps=MAX_STEPS,
    ).state[1]


def checkpointed_loop(x: jax.Array, rate: jax.Array, steps: jax.Array) -> jax.Array:
    def body(state: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        i, x = state
        return i + 1, jnp.where(i < steps, advance(x, rate), x)

    return equinox_loop(
        lambda state: (state[0] < steps).any(),
        body,
        (0, x),
        max_steps=MAX_STEPS,
        kind="checkpointed",
    )[1]


def masked_scan(x: jax.Array, rate: jax.Array, steps: jax.Array) -> jax.Array:
    def body(x: jax.Array, i: jax.Array) -> tuple[jax.Array, None]:
        return jnp.where(i < steps, advance(x, rate), x), None

    return lax.scan(body, x, jnp.arange(MAX_STEPS))[0]


def drjit_loop(x: np.ndarray, rate: float, steps: np.ndarray) -> Job:
    """Dr.Jit has reverse mode for this loop only when it evaluates and records each step."""
    dr, arrays = peers.drjit()
    Float, Int = arrays.Float, arrays.Int
    start, limit = Float(x), Int(steps)

    def run() -> tuple[np.ndarray, np.ndarray]:
        x, r = Float(start), dr.opaque(Float, rate)
        dr.enable_grad(x, r)
        _, y = dr.while_loop(
            (dr.zeros(Int, LANES), Float(x)),
            lambda i, y: i < limit,
            lambda i, y: (i + 1, advance(y, r, dr.sin)),
            mode="evaluated",
        )
        dr.backward(dr.sum(y))
        dr.eval(x.grad, r.grad)
        return x.grad.numpy(), r.grad.numpy()

    return run


def loops(work: str, steps: np.ndarray, rounds: int) -> None:
    x, rate = RANDOM.uniform(0.5, 2.5, LANES).astype(np.float32), 0.02
    args = jnp.asarray(x), jnp.float32(rate), jnp.asarray(steps)
    jobs = {
        "Dr.Jit": drjit_loop(x, rate, steps),
        "Equinox, checkpointed": gradient(checkpointed_loop, *args),
        "Masked scan": gradient(masked_scan, *args),
    }
    compare(work, gradient(jaxsim_loop, *args), jobs, rounds)


def lookup(cond: Callable[..., Any], depth: int, table: Any, x: Any, index: Any) -> Any:
    """In one lane: a gather behind `depth` branches, with the table closed over."""

    def inner(x: jax.Array, index: jax.Array) -> jax.Array:
        if depth == 1:
            return table[index] * jnp.sqrt(x)
        return lookup(cond, depth - 1, table, x - 0.5, index)

    return cond(x > 0, inner, lambda x, index: 2 * x, x, index)


def branches(depth: int, rounds: int) -> None:
    table, x = (jnp.asarray(RANDOM.normal(size=n), jnp.float32) for n in (ENTRIES, LANES))
    args = table, x, jnp.asarray(RANDOM.integers(0, ENTRIES, LANES), jnp.int32)
    ours = gradient(lambda *args: lookup(lanes.cond, depth, *args), *args)
    theirs = gradient(jax.vmap(lambda *args: lookup(lax.cond, depth, *args), (None, 0, 0)), *args)
    peer = f"`vmap(lax.cond)`, in {theirs.working_bytes / 1e6:.0f} MB"
    compare(f"Gather {depth} deep, gradient", ours, {peer: theirs}, rounds)


def histogram(bins: int, rounds: int) -> None:
    arrays = (
        np.zeros(bins, np.float32),
        RANDOM.integers(0, bins, VALUES, dtype=np.int32),
        RANDOM.random(VALUES, np.float32),
    )
    target, index, value = (torch.tensor(x, device=peers.device()) for x in arrays)
    ours, wide = Program(lambda *args: (lanes.scatter_add(*args),), *arrays), index.long()
    jobs = {
        "PyTorch, int32": lambda: (target.zero_().index_add_(0, index, value),),
        "PyTorch, int64": lambda: (target.zero_().index_add_(0, wide, value),),
    }
    compare(f"`scatter_add`, {bins:,} bins", ours, jobs, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    report.machine("drjit", "equinox", "torch")
    report.comparison()
    even = RANDOM.integers(1, 61, LANES, dtype=np.int32)
    tailed = RANDOM.geometric(1 / 30, LANES).astype(np.int32)
    for steps in even, tailed:
        loops(f"Loop of 1 to {steps.max()} steps, gradient", steps, rounds)
    for depth in 1, 2:
        branches(depth, rounds)
    for bins in 1000, 1_000_000:
        histogram(bins, rounds)


if __name__ == "__main__":
    main()
