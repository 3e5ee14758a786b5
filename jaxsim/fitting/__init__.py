"""Whole fitting jobs."""

from jaxsim.fitting._clouds import CloudFit, FittedParameter, fabric_from_clouds
from jaxsim.fitting._measured import MeasuredFabric, fabric_from_tests
from jaxsim.fitting._strips import SimulatedCurve, simulate_tests
from jaxsim.fitting._trajectory import FabricFit, fabric_from_trajectory
from jaxsim.fitting._video import VideoFit, fabric_from_video

__all__ = [
    "CloudFit",
    "FabricFit",
    "FittedParameter",
    "MeasuredFabric",
    "SimulatedCurve",
    "VideoFit",
    "fabric_from_clouds",
    "fabric_from_tests",
    "fabric_from_trajectory",
    "fabric_from_video",
    "simulate_tests",
]
