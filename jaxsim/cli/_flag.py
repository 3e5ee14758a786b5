"""The scene of `jaxsim demo --video`: a flag that swings round into the wind, over its shadow."""

import math
from dataclasses import replace

import numpy as np

from jaxsim import cloth, geometry, render
from jaxsim.cli import _stage
from jaxsim.geometry import compose, rotate, translate

# Soft and heavy enough for the stretch to show, and stiff enough for the bends to span its edges.
FABRIC = cloth.Fabric(density=0.2, stretch=20.0, bending=1e-3, damping=4e-3, shear=8.0)
WIND = (1.5, 0.0, -2.6)
FRAMES, FPS = 24, 24.0
CAMERA = render.Camera((0.75, 1.15, 1.25), (0.2, 0.33, -0.12), (0, 1, 0), 0.8, 96, 72)
LIGHT = render.PointLight((-0.5, 3.0, 1.6), 24.0)
AMBIENT = 0.25

_COLUMNS, _ROWS, _SIZE, _TOP = 13, 9, (0.6, 0.4), 0.8
#: The flag is tied to its pole by two corners.
PINS = (0, _COLUMNS * (_ROWS - 1))


def mesh() -> geometry.Mesh:
    """Upright, and held out along x."""
    flat = geometry.grid_mesh(_COLUMNS, _ROWS, size=_SIZE)
    upright = rotate((1, 0, 0), -math.pi / 2)
    return flat.transformed(compose(translate((0, _TOP - _SIZE[1], 0)), upright))


def texture() -> np.ndarray:
    """Checks, whose motion shows how the cloth stretches."""
    rows, columns = np.indices((32, 48)) // 8
    colours = np.array([[0.75, 0.06, 0.04], [0.85, 0.8, 0.7], [0.04, 0.15, 0.6]], np.float32)
    return colours[np.where((rows + columns) % 2, 1, 2 * (rows % 2))]


def pole() -> geometry.Mesh:
    corners = np.array([[-0.024, -0.008], [-0.008, -0.008], [-0.008, 0.008], [-0.024, 0.008]])
    vertices = [(x, y, z) for y in (0.0, _TOP + 0.03) for x, z in corners]
    sides = [(i, 4 + i, 4 + (i + 1) % 4, (i + 1) % 4) for i in range(4)]
    quads = np.array([*sides, (4, 7, 6, 5)])
    return geometry.triangle_mesh(vertices, quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))


def scene() -> render.Scene:
    look = render.Diffuse(render.Texture(texture(), wrap="clamp"))
    return _stage.scene(
        render.Object(replace(mesh(), smooth=True), look),
        [render.Object(pole(), render.Diffuse(0.5))],
        ground=0.0, ground_albedo=0.5, light=LIGHT, ambient=AMBIENT,
    )  # fmt: skip
