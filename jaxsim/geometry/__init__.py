"""Triangle meshes and transforms."""

from jaxsim.geometry._mesh import Mesh, grid_mesh, triangle_mesh
from jaxsim.geometry._transforms import rotate, scale, translate

__all__ = ["Mesh", "grid_mesh", "rotate", "scale", "translate", "triangle_mesh"]
