"""Ray queries, and surface interactions that can be differentiated."""

from jaxsim.rays._queries import find_hit, intersect, occluded, surface_interaction
from jaxsim.rays._records import Hit, Ray, Surface
from jaxsim.rays._scene import RayScene, prepare, refit
from jaxsim.rays._spawn import spawn_ray, spawn_ray_to

__all__ = [
    "Hit",
    "Ray",
    "RayScene",
    "Surface",
    "find_hit",
    "intersect",
    "occluded",
    "prepare",
    "refit",
    "spawn_ray",
    "spawn_ray_to",
    "surface_interaction",
]
