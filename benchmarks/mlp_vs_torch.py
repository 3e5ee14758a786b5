"""Time one tanh layer of `mlp` beside PyTorch's, after checking that the two agree."""

import argparse
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import peers
import report
import torch
from timing import Job, Program, median_seconds

from jaxsim import nn

SIZES = [(128, 64), (64, 128)]
LEAST_ROWS = 2**17  # small batches are repeated until a timing covers this many


def jobs(inputs: int, outputs: int, rows: int) -> dict[str, tuple[Job, Program]]:
    """PyTorch's job and jaxsim's, for each kind of work."""
    random = np.random.default_rng(123)
    weight = random.uniform(-1, 1, (outputs, inputs)).astype("f") / inputs**0.5
    bias, x = random.uniform(-0.1, 0.1, outputs).astype("f"), random.random((rows, inputs), "f")
    leaves = [torch.tensor(p, requires_grad=True, device=peers.device()) for p in (weight, bias)]
    tensor, placed = torch.tensor(x, device=peers.device()), ([nn.Layer(weight, bias)], x)

    def peer() -> torch.Tensor:
        return torch.tanh(torch.nn.functional.linear(tensor, *leaves))

    forward = partial(nn.mlp, final_activation=jnp.tanh)
    gradient = jax.grad(lambda *a: jnp.sum(forward(*a) ** 2))
    return {
        "forward": (lambda: [peer()], Program(forward, *placed)),
        "with backward": (
            lambda: torch.autograd.grad(peer().square().sum(), leaves),
            Program(gradient, *placed),
        ),
    }


def repeat(job: Job, times: int) -> None:
    for _ in range(times):
        jax.block_until_ready(job())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--powers", type=int, nargs="+", default=[10, 14, 19], help="of 2, in rows")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    jax.config.update("jax_default_matmul_precision", "highest")  # as PyTorch's is
    report.machine("torch")
    report.comparison()
    for inputs, outputs in SIZES:
        for rows in (2**power for power in options.powers):
            for work, (peer, ours) in jobs(inputs, outputs, rows).items():
                for expected, found in zip(peer(), jax.tree.leaves(ours()), strict=True):
                    expected = expected.numpy(force=True)
                    assert np.abs(np.asarray(found) - expected).max() < 1e-3 * abs(expected).max()
                times = max(1, LEAST_ROWS // rows)
                timed = [partial(repeat, job, times) for job in (peer, ours)]
                theirs, mine = (s / times for s in median_seconds(timed, options.rounds))
                name = f"{inputs} → {outputs}, {rows:,} rows, {work}"
                report.versus(name, "PyTorch", theirs, mine, ours)


if __name__ == "__main__":
    main()
