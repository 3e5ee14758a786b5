"""Timing in turns, and what a jaxsim program costs to compile and to hold."""

import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import jax

Job = Callable[[], Any]


class Program:
    """A job: `fn(*args)`, compiled.

    Attributes:
        compile_seconds: With tracing.
        working_bytes: XLA's own count of the temporary and output buffers.
    """

    def __init__(self, fn: Callable[..., Any], *args: Any) -> None:
        self.args = jax.device_put(args)
        began = time.perf_counter()
        self.compiled = jax.jit(fn).lower(*self.args).compile()
        self.compile_seconds = time.perf_counter() - began
        memory = self.compiled.memory_analysis()
        self.working_bytes = memory.temp_size_in_bytes + memory.output_size_in_bytes

    def __call__(self) -> Any:
        return self.compiled(*self.args)


def timed(job: Job) -> tuple[Any, float]:
    """The result, and the seconds until the device has it."""
    began = time.perf_counter()
    result = jax.block_until_ready(job())
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return result, time.perf_counter() - began


def median_seconds(jobs: list[Job], rounds: int) -> list[float]:
    """Run the jobs in turns, so that a slow spell hits them all. The first round is a warm-up."""
    turns = [[timed(job)[1] for job in jobs] for _ in range(rounds + 1)]
    return [statistics.median(times) for times in zip(*turns[1:], strict=True)]


def warm_seconds(jobs: list[Job], rounds: int) -> list[float]:
    """As `median_seconds`, but each job runs twice in its turn, and the second run counts.

    By then the job before it has stopped its threads, and no longer slows the supply of memory.
    """
    turns = [[timed(job)[1] for job in jobs for _ in range(2)][1::2] for _ in range(rounds)]
    return [statistics.median(times) for times in zip(*turns, strict=True)]
