"""An optax loop, and losses."""

from jaxsim.optimize._chamfer import chamfer
from jaxsim.optimize._minimize import Result, minimize

__all__ = ["Result", "chamfer", "minimize"]
