"""Compiled programs, kept from one command to the next in JAX's persistent cache."""

import os
import platform
import shutil
from contextlib import suppress
from pathlib import Path

import jax

_MOST_BYTES = 2**30


def enable() -> Path | None:
    """Set up the cache for this process. Return its folder, unless that is the user's choice."""
    if not jax.config.values["jax_enable_compilation_cache"]:
        return None
    own = None if jax.config.values["jax_compilation_cache_dir"] else _folder()
    if own is not None:
        jax.config.update("jax_compilation_cache_dir", str(own))
    if "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS" not in os.environ:
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    # XLA:CPU logs a false alarm about the CPU's features for each program that it loads.
    if jax.default_backend() == "cpu" and "JAX_LOGGING_LEVEL" not in os.environ:
        jax.config.update("jax_logging_level", "CRITICAL")
    return own


def is_damaged(warning: object) -> bool:
    """Whether `warning` says that an entry is unreadable. JAX would never replace it."""
    return str(warning).startswith("Error reading persistent compilation cache entry")


def empty(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    with suppress(OSError):
        folder.mkdir(mode=0o700)


def _folder() -> Path | None:
    """None where there is nowhere to write. Machines that share a home do not share code."""
    try:
        base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        folder = base / "jaxsim" / f"compiled-{platform.node()}"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if sum(entry.stat().st_size for entry in folder.iterdir()) > _MOST_BYTES:
            empty(folder)
    except (OSError, RuntimeError):
        return None
    return folder if os.access(folder, os.W_OK) else None
