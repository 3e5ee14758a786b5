"""Differentiable cloth, by extended position-based dynamics (XPBD)."""

from jaxsim.cloth._accuracy import suggest_substeps
from jaxsim.cloth._materials import FABRICS, Fabric, Springs
from jaxsim.cloth._model import Model, State, build, initial_state
from jaxsim.cloth._rollout import Diagnostics, Trajectory, rollout, step
from jaxsim.cloth._world import Control, PlaneCollider, World

__all__ = [
    "FABRICS",
    "Control",
    "Diagnostics",
    "Fabric",
    "Model",
    "PlaneCollider",
    "Springs",
    "State",
    "Trajectory",
    "World",
    "build",
    "initial_state",
    "rollout",
    "step",
    "suggest_substeps",
]
