"""The scenes of tests/reference/render, as functions of their one parameter."""

import json
import math
from pathlib import Path
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxsim import geometry, render

FOLDER = Path(__file__).parent.parent / "reference" / "render"


class Case(NamedTuple):
    description: dict
    arrays: dict
    all_move: bool = False

    @property
    def camera(self):
        c = self.description["camera"]
        fov = math.radians(c["fov_x_deg"])
        return render.Camera(c["origin"], c["target"], c["up"], fov, c["width"], c["height"])

    @property
    def max_depth(self):
        return self.description["max_depth"]

    def scene(self, theta):
        objects = [self._object(mesh, theta) for mesh in self.description["meshes"]]
        return render.Scene(objects, environment=self._environment(theta))

    def _object(self, mesh, theta):
        shape = geometry.triangle_mesh(self.arrays[mesh["vertices"]], self.arrays[mesh["faces"]])
        velocity = self.arrays[mesh["velocity"]]
        if self.all_move or velocity.any():
            shape = shape.with_vertices(shape.vertices + theta * velocity)
        material = self._material(mesh["material"], theta)
        return render.Object(shape, material, emission=mesh["emission"], two_sided=False)

    def _material(self, name, theta):
        material, parameter = self.description["materials"][name], self.description["parameter"]
        moves = parameter.get("material") == name
        if material["type"] == "ggx_conductor":
            alpha = material["alpha"] + theta if moves else material["alpha"]
            return render.Conductor(material["reflectance"], alpha, alpha)
        albedo = jnp.array(material["albedo"])
        return render.Diffuse(albedo.at[parameter["channel"]].add(theta) if moves else albedo)

    def _environment(self, theta):
        environment = self.description["environment"]
        if environment is None:
            return None
        if environment["type"] == "constant":
            return render.Environment(environment["radiance"])
        turn = geometry.rotate((0, 1, 0), environment["rotation_y"] + theta)
        return render.Environment(self.arrays[environment["data"]], to_world=turn)


def load(name):
    with np.load(FOLDER / f"{name}.npz") as file:
        arrays = dict(file)
    return Case(json.loads(str(arrays["scene"])), arrays)


def padded(case):
    """A scene of floor, object and light, in array shapes and motions that all such scenes share.

    The object gains faces with no area, and every mesh takes part in the derivative.
    """
    arrays, middle = dict(case.arrays), case.description["meshes"][1]
    for name, rows in ("vertices", 12), ("velocity", 12), ("faces", 20):
        array = arrays[middle[name]]
        arrays[middle[name]] = np.pad(array, ((0, rows - len(array)), (0, 0)))
    return Case(case.description, arrays, all_move=True)


def error(found, true):
    """Relative, in the L2 norm."""
    return float(np.linalg.norm(np.asarray(found) - true) / np.linalg.norm(true))


def slope(found, true):
    return float(np.vdot(found, true) / np.vdot(true, true))
