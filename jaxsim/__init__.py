"""A functional, differentiable simulator in pure JAX.

Each module loads on first use. None changes a JAX setting or starts a backend.
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from jaxsim import (
        cloth,
        debug,
        devices,
        fitting,
        geometry,
        interpolate,
        io,
        lanes,
        montecarlo,
        nn,
        optimize,
        rays,
        render,
        testing,
        viz,
    )

__version__ = "0.1.0"
__all__ = [
    "cloth",
    "debug",
    "devices",
    "fitting",
    "geometry",
    "interpolate",
    "io",
    "lanes",
    "montecarlo",
    "nn",
    "optimize",
    "rays",
    "render",
    "testing",
    "viz",
]


def __getattr__(name: str) -> ModuleType:
    if name not in __all__:
        raise AttributeError(f"module 'jaxsim' has no attribute {name!r}")
    return importlib.import_module(f"jaxsim.{name}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
