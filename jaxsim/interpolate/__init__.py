"""Sampling images and volumes at arbitrary points."""

from jaxsim.interpolate._grid_sample import grid_sample

__all__ = ["grid_sample"]
