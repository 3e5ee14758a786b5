"""What a benchmark prints: Markdown tables, and the machine that they are from."""

import importlib.metadata
import os
import platform
from pathlib import Path

import jax
from timing import Program


def table(*columns: str) -> None:
    print()
    row(*columns)
    print("|---" * len(columns) + "|")


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def comparison() -> None:
    """Begin a table of `versus` rows."""
    table("Work", "Peer", "Peer, ms", "jaxsim, ms", "Speed-up", "MB", "Compiles, s")


def versus(work: str, peer: str, theirs: float, ours: float, program: Program) -> None:
    """The times are in seconds."""
    ratio = theirs / ours
    speed = f"{ratio:.2f}×" if ratio < 10 else f"{ratio:,.0f}×"
    speed = speed if ratio >= 1 else f"**{speed}, slower**"
    row(work, peer, number(1e3 * theirs), number(1e3 * ours), speed, *costs(program))


def costs(program: Program) -> tuple[str, str]:
    return number(program.working_bytes / 1e6, 2), number(program.compile_seconds, 2)


def number(value: float, digits: int = 3) -> str:
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:.{digits}g}"


def machine(*packages: str) -> None:
    """Print the hardware, and the versions of JAX and `packages`."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    hardware = f"{cores} core{'s' * (cores != 1)} of {names[0] if names else platform.processor()}"
    if jax.default_backend() != "cpu":
        hardware = f"{jax.devices()[0].device_kind}, beside {hardware}"
    versions = ", ".join(f"{x} {importlib.metadata.version(x)}" for x in ("jax", *packages))
    print(f"*{hardware}; Python {platform.python_version()}, {versions}*")
