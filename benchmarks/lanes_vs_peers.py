"""Time per-lane loops, branches and scatter beside Equinox, plain JAX, Dr.Jit and PyTorch.

Run it with `make bench`. The jobs take turns, and the median of each is reported.
"""

import argparse
from collections.abc import Callable
from typing import Any

import drjit as dr
import equinox
import jax
import jax.numpy as jnp
import numpy as np
import torch
from equinox.internal import while_loop as equinox_loop
from jax import lax
from timing import Job, machine, warm_seconds, working_bytes

from jaxsim import lanes

LANES, MAX_STEPS, ENTRIES, VALUES = 100_000, 1024, 1000, 10_000_000
RANDOM = np.random.default_rng(0)


def compare(work: str, jobs: dict[str, Job], rounds: int, *, rtol: float = 1e-3) -> None:
    """Print a row for each peer, after checking its result against jaxsim's."""
    job = jobs.pop("jaxsim")
    for name, peer in jobs.items():
        for found, wanted in zip(peer(), job(), strict=True):
            atol = rtol * np.abs(wanted).max()
            np.testing.assert_allclose(np.squeeze(found), wanted, atol=atol, err_msg=name)
        theirs, ours = warm_seconds([peer, job], rounds)
        row = f"| {work} | {name} | {1e3 * theirs:.1f} | {1e3 * ours:.1f} | {theirs / ours:.2f}× |"
        print(row, flush=True)


def gradient(fn: Callable[..., jax.Array], *args: Any) -> tuple[Job, int]:
    """The gradient of `fn`'s sum for its first two arguments, and its working memory."""
    grad = jax.grad(lambda *args: fn(*args).sum(), argnums=(0, 1))
    compiled = jax.jit(grad).lower(*args).compile()
    return lambda: compiled(*args), working_bytes(compiled)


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
    from drjit.llvm.ad import Float, Int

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


def loops(work: str, steps: np.ndarray, rounds: int) -> str:
    x, rate = RANDOM.uniform(0.5, 2.5, LANES).astype(np.float32), 0.02
    args = jnp.asarray(x), jnp.float32(rate), jnp.asarray(steps)
    ours, memory = gradient(jaxsim_loop, *args)
    jobs = {
        "jaxsim": ours,
        "Equinox, checkpointed": gradient(checkpointed_loop, *args)[0],
        "Masked scan": gradient(masked_scan, *args)[0],
    }
    if dr.has_backend(dr.JitBackend.LLVM):
        jobs["Dr.Jit"] = drjit_loop(x, rate, steps)
    else:
        print(f"| {work} | Dr.Jit needs LLVM 19: set DRJIT_LIBLLVM_PATH | | | |")
    compare(work, jobs, rounds)
    return f"{work}: {memory / 1e6:.1f} MB"


def lookup(cond: Callable[..., Any], depth: int, table: Any, x: Any, index: Any) -> Any:
    """In one lane: a gather behind `depth` branches, with the table closed over."""

    def inner(x: jax.Array, index: jax.Array) -> jax.Array:
        if depth == 1:
            return table[index] * jnp.sqrt(x)
        return lookup(cond, depth - 1, table, x - 0.5, index)

    return cond(x > 0, inner, lambda x, index: 2 * x, x, index)


def branches(depth: int, rounds: int) -> str:
    table, x = (jnp.asarray(RANDOM.normal(size=n), jnp.float32) for n in (ENTRIES, LANES))
    args = table, x, jnp.asarray(RANDOM.integers(0, ENTRIES, LANES), jnp.int32)
    ours, memory = gradient(lambda *args: lookup(lanes.cond, depth, *args), *args)
    plain = jax.vmap(lambda *args: lookup(lax.cond, depth, *args), (None, 0, 0))
    theirs, plain_memory = gradient(plain, *args)
    work = f"Gather {depth} deep, gradient"
    compare(work, {"jaxsim": ours, "`vmap(lax.cond)`": theirs}, rounds)
    return f"{work}: {memory / 1e6:.1f} MB, against {plain_memory / 1e6:.0f} MB"


def histogram(bins: int, rounds: int) -> None:
    arrays = (
        np.zeros(bins, np.float32),
        RANDOM.integers(0, bins, VALUES, dtype=np.int32),
        RANDOM.random(VALUES, np.float32),
    )
    args, (target, index, value) = jax.device_put(arrays), map(torch.tensor, arrays)
    add, wide = jax.jit(lanes.scatter_add), index.long()
    jobs = {
        "jaxsim": lambda: (add(*args),),
        "PyTorch, int32": lambda: (target.zero_().index_add_(0, index, value).numpy(),),
        "PyTorch, int64": lambda: (target.zero_().index_add_(0, wide, value).numpy(),),
    }
    compare(f"`scatter_add`, {bins:,} bins", jobs, rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds = parser.parse_args().rounds
    jax.config.update("jax_platforms", "cpu")
    peers = f"Equinox {equinox.__version__}, Dr.Jit {dr.__version__}, PyTorch {torch.__version__}"
    print(f"{machine()}, {peers}\n")
    print("| Work | Peer | Peer, ms | jaxsim, ms | Speed-up |\n|---|---|---|---|---|")
    even = RANDOM.integers(1, 61, LANES, dtype=np.int32)
    tailed = RANDOM.geometric(1 / 30, LANES).astype(np.int32)
    memory = [
        loops("Loop of 1 to 60 steps, gradient", even, rounds),
        loops(f"Loop of 1 to {tailed.max()} steps, gradient", tailed, rounds),
        branches(1, rounds),
        branches(2, rounds),
    ]
    for bins in (1000, 1_000_000):
        histogram(bins, rounds)
    print("", *memory, sep="\n")


if __name__ == "__main__":
    main()
