"""Whole fitting jobs."""

from jaxsim.fitting._trajectory import FabricFit, fabric_from_trajectory

__all__ = ["FabricFit", "fabric_from_trajectory"]
