"""Running a function on one chosen device, or a batch on all of them."""

from jaxsim.devices._parallel import parallel_map
from jaxsim.devices._placement import run_on

__all__ = ["parallel_map", "run_on"]
