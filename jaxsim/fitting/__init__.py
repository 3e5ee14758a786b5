"""Whole fitting jobs."""

from jaxsim.fitting._clouds import CloudFit, FittedParameter, fabric_from_clouds
from jaxsim.fitting._trajectory import FabricFit, fabric_from_trajectory

__all__ = [
    "CloudFit",
    "FabricFit",
    "FittedParameter",
    "fabric_from_clouds",
    "fabric_from_trajectory",
]
