"""The scene of `jaxsim demo --video`: a cotton flag that the wind lifts, over its shadow."""

import math
from dataclasses import replace

import numpy as np

from jaxsim import cloth, geometry, render
from jaxsim.cli import _stage
from jaxsim.geometry import compose, rotate, translate

FABRIC = cloth.FABRICS["cotton"]
WIND = (0.5, 0.0, -1.6)
FRAMES, FPS = 36, 24.0
CAMERA = render.Camera((0.75, 0.8, 0.95), (0.28, 0.55, -0.08), (0, 1, 0), 0.8, 256, 192)
#: What the fit is told: 3 cm and 2° off.
ROUGH_CAMERA = replace(CAMERA, origin=(0.77, 0.82, 0.94), target=(0.32, 0.54, -0.09))
LIGHT = render.PointLight((-0.5, 0.9, 2.6), 22.0)
AMBIENT = 0.25

_COLUMNS, _ROWS, _SIZE, _TOP = 16, 11, (0.6, 0.4), 0.8
#: The flag is tied to a bar by its top corners.
PINS = (_COLUMNS * (_ROWS - 1), _COLUMNS * _ROWS - 1)


def mesh() -> geometry.Mesh:
    """Upright."""
    flat = geometry.grid_mesh(_COLUMNS, _ROWS, size=_SIZE)
    upright = rotate((1, 0, 0), -math.pi / 2)
    return flat.transformed(compose(translate((0, _TOP - _SIZE[1], 0)), upright))


def texture() -> np.ndarray:
    """Checks, whose motion shows how the cloth moves."""
    rows, columns = np.indices((64, 96)) // 8
    colours = np.array([[0.75, 0.06, 0.04], [0.85, 0.8, 0.7], [0.04, 0.15, 0.6]], np.float32)
    return colours[np.where((rows + columns) % 2, 1, 2 * (rows % 2))]


def pole() -> geometry.Mesh:
    corners = np.array([[0.002, -0.008], [0.018, -0.008], [0.018, 0.008], [0.002, 0.008]])
    vertices = [(x, _TOP + y, z) for x in (-0.1, _SIZE[0] + 0.1) for y, z in corners]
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
