"""Whole fitting jobs."""

from jaxsim.fitting._experiment import Disturbance, Experiment, Hold
from jaxsim.fitting._film import film
from jaxsim.fitting._from_clouds import CloudFit, fabric_from_clouds
from jaxsim.fitting._from_tests import MeasuredFabric, fabric_from_tests
from jaxsim.fitting._from_tracks import FabricFit, fabric_from_trajectory
from jaxsim.fitting._from_video import FootageFit, VideoFit, fabric_from_video
from jaxsim.fitting._prediction import Comparison, compare, predict
from jaxsim.fitting._reconstruct import Reconstruction, reconstruct, upwards
from jaxsim.fitting._refit import Refit, girth, refit
from jaxsim.fitting._result import Fit, FittedParameter
from jaxsim.fitting._scaling import rescaled
from jaxsim.fitting._simulators.strips import SimulatedCurve, simulate_tests
from jaxsim.fitting._storage import load_experiment, save_experiment
from jaxsim.fitting._unknowns import PARAMETERS

__all__ = [
    "PARAMETERS",
    "CloudFit",
    "Comparison",
    "Disturbance",
    "Experiment",
    "FabricFit",
    "Fit",
    "FittedParameter",
    "FootageFit",
    "Hold",
    "MeasuredFabric",
    "Reconstruction",
    "Refit",
    "SimulatedCurve",
    "VideoFit",
    "compare",
    "fabric_from_clouds",
    "fabric_from_tests",
    "fabric_from_trajectory",
    "fabric_from_video",
    "film",
    "girth",
    "load_experiment",
    "predict",
    "reconstruct",
    "refit",
    "rescaled",
    "save_experiment",
    "simulate_tests",
    "upwards",
]
