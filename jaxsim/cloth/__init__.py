"""Differentiable cloth: materials, contact, solvers and the resting drape."""

from jaxsim.cloth._bodies import Body, BodyState
from jaxsim.cloth._contact.colliders.base import Collider
from jaxsim.cloth._contact.colliders.box import BoxCollider
from jaxsim.cloth._contact.colliders.capsule import CapsuleCollider
from jaxsim.cloth._contact.colliders.cylinder import CylinderCollider
from jaxsim.cloth._contact.colliders.grid import SdfCollider
from jaxsim.cloth._contact.colliders.mesh import MeshCollider
from jaxsim.cloth._contact.colliders.plane import PlaneCollider
from jaxsim.cloth._contact.colliders.sphere import SphereCollider
from jaxsim.cloth._contact.crossings import count_crossings
from jaxsim.cloth._contact.sdf import sdf_from_mesh
from jaxsim.cloth._controls import Control, Policy
from jaxsim.cloth._diagnostics import Diagnostics
from jaxsim.cloth._elasticity.fabric import FABRICS, Fabric
from jaxsim.cloth._elasticity.mass_spring import Springs
from jaxsim.cloth._grasp import Grasp, Grip
from jaxsim.cloth._measures import Energies, Strain, energies, pressure, strain
from jaxsim.cloth._model import Model, State, build
from jaxsim.cloth._rig import Rig
from jaxsim.cloth._rollout import Trajectory, rollout, step
from jaxsim.cloth._scene import check_scene
from jaxsim.cloth._settle import settle
from jaxsim.cloth._sewing.dressing import Drape, dress
from jaxsim.cloth._sewing.garment import Garment, sew
from jaxsim.cloth._sewing.pattern import Panel, Pattern, Seam
from jaxsim.cloth._start import initial_state
from jaxsim.cloth._substeps import suggest_substeps
from jaxsim.cloth._wind import Wind
from jaxsim.cloth._world import World

__all__ = [
    "FABRICS",
    "Body",
    "BodyState",
    "BoxCollider",
    "CapsuleCollider",
    "Collider",
    "Control",
    "CylinderCollider",
    "Diagnostics",
    "Drape",
    "Energies",
    "Fabric",
    "Garment",
    "Grasp",
    "Grip",
    "MeshCollider",
    "Model",
    "Panel",
    "Pattern",
    "PlaneCollider",
    "Policy",
    "Rig",
    "SdfCollider",
    "Seam",
    "SphereCollider",
    "Springs",
    "State",
    "Strain",
    "Trajectory",
    "Wind",
    "World",
    "build",
    "check_scene",
    "count_crossings",
    "dress",
    "energies",
    "initial_state",
    "pressure",
    "rollout",
    "sdf_from_mesh",
    "settle",
    "sew",
    "step",
    "strain",
    "suggest_substeps",
]
