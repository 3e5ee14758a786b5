"""Files: meshes, trajectories and animations. Everything here runs on the host."""

from jaxsim.io._animation import save_animation
from jaxsim.io._meshes import load_mesh, save_mesh
from jaxsim.io._recording import Recording
from jaxsim.io._trajectory import load_trajectory, save_trajectory

__all__ = [
    "Recording",
    "load_mesh",
    "load_trajectory",
    "save_animation",
    "save_mesh",
    "save_trajectory",
]
