"""What every benchmark shares: timing in turns, memory, and the machine's description."""

import os
import platform
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax

Job = Callable[[], Any]


def median_seconds(jobs: list[Job], rounds: int) -> list[float]:
    """Run the jobs in turns, so that a slow spell hits them all. The first round is a warm-up."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(rounds + 1):
        for job, record in zip(jobs, times, strict=True):
            began = time.perf_counter()
            jax.block_until_ready(job())
            record.append(time.perf_counter() - began)
    return [statistics.median(record[1:]) for record in times]


def warm_seconds(jobs: list[Job], rounds: int) -> list[float]:
    """As `median_seconds`, but each job runs twice in its turn, and the second run counts.

    By then the job before it has stopped its threads, and no longer slows the supply of memory.
    """
    return median_seconds([job for job in jobs for _ in range(2)], rounds)[1::2]


def working_bytes(compiled: jax.stages.Compiled) -> int:
    """XLA's own count of a compiled function's temporary and output buffers."""
    memory = compiled.memory_analysis()
    return memory.temp_size_in_bytes + memory.output_size_in_bytes


def machine() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores; "
        f"Python {platform.python_version()}, JAX {jax.__version__}"
    )
