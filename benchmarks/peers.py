"""Each peer, set up for the device that JAX uses. None falls back to another."""

import ctypes.util
import importlib
import os
from types import ModuleType

import jax


def device() -> str:
    """The name that PyTorch and Warp give it."""
    return "cpu" if jax.default_backend() == "cpu" else "cuda"


def start_warp() -> None:
    import warp

    warp.config.log_level = warp.LOG_WARNING
    warp.set_device(device())


def _jit_backend() -> str:
    # With some older versions of LLVM, Dr.Jit aborts.
    if library := ctypes.util.find_library("LLVM-19"):
        os.environ.setdefault("DRJIT_LIBLLVM_PATH", library)
    if device() == "cpu" and "DRJIT_LIBLLVM_PATH" not in os.environ:
        raise SystemExit(
            "Dr.Jit and Mitsuba need LLVM 19. Install it (libllvm19 on Debian), or set "
            "DRJIT_LIBLLVM_PATH to its library."
        )
    return "llvm" if device() == "cpu" else "cuda"


def drjit() -> tuple[ModuleType, ModuleType]:
    """The package, and the module of its differentiable arrays."""
    backend = _jit_backend()
    return importlib.import_module("drjit"), importlib.import_module(f"drjit.{backend}.ad")


def mitsuba() -> ModuleType:
    backend, module = _jit_backend(), importlib.import_module("mitsuba")
    module.set_variant(f"{backend}_ad_rgb")
    module.set_log_level(module.LogLevel.Error)  # it logs to the output that the tables are in
    return module
