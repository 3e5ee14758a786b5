"""Time one tanh layer of `mlp` beside PyTorch's, on the CPU, after checking that the two agree."""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import torch
from timing import Job, machine, median_seconds

from jaxsim import nn

SIZES = [(128, 64), (64, 128)]  # Warp's profile uses the first for PyTorch, and the second itself
LEAST_ROWS = 2**17  # small batches are repeated until a timing covers this many


def jobs(inputs: int, outputs: int, rows: int) -> dict[str, tuple[Job, Job]]:
    """PyTorch's job and jaxsim's, for each kind of work."""
    random = np.random.default_rng(123)
    weight = random.uniform(-1, 1, (outputs, inputs)).astype("f") / inputs**0.5
    bias, x = random.uniform(-0.1, 0.1, outputs).astype("f"), random.random((rows, inputs), "f")
    leaves, tensor = [torch.tensor(p, requires_grad=True) for p in (weight, bias)], torch.tensor(x)
    placed = jax.device_put(([nn.Layer(weight, bias)], x), jax.devices("cpu")[0])

    def peer() -> torch.Tensor:
        return torch.tanh(torch.nn.functional.linear(tensor, *leaves))

    forward = partial(nn.mlp, final_activation=jnp.tanh)
    gradient = jax.grad(lambda *a: jnp.sum(forward(*a) ** 2))
    return {
        "forward": (lambda: [peer()], partial(jax.jit(forward), *placed)),
        "with backward": (
            lambda: torch.autograd.grad(peer().square().sum(), leaves),
            partial(jax.jit(gradient), *placed),
        ),
    }


def repeat(job: Job, times: int) -> None:
    for _ in range(times):
        jax.block_until_ready(job())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--powers", type=int, nargs="+", default=[10, 12, 14, 17, 19], help="of 2, in rows"
    )
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    print(f"{machine()}, PyTorch {torch.__version__}\n")
    print("| Layer | Rows | Work | PyTorch, ms | jaxsim, ms | Speed-up |")
    print("|---|---|---|---|---|---|")
    for inputs, outputs in SIZES:
        for rows in (2**power for power in options.powers):
            for work, (peer, ours) in jobs(inputs, outputs, rows).items():
                for expected, found in zip(peer(), jax.tree.leaves(ours()), strict=True):
                    expected = expected.detach().numpy()
                    assert np.abs(np.asarray(found) - expected).max() < 1e-3 * abs(expected).max()
                times = max(1, LEAST_ROWS // rows)
                timed = [partial(repeat, job, times) for job in (peer, ours)]
                theirs, mine = (s / times for s in median_seconds(timed, options.rounds))
                print(
                    f"| {inputs} → {outputs} | {rows:,} | {work} "
                    f"| {theirs * 1e3:.2f} | {mine * 1e3:.2f} | {theirs / mine:.2f}× |",
                    flush=True,
                )


if __name__ == "__main__":
    main()
