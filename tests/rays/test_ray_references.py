"""Surface interactions against Mitsuba's."""

import math
from dataclasses import replace
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ray_scenes import FLOATS, floats, square

from jaxsim import geometry, rays

KINDS = {"rectangle": geometry.Rectangle, "disk": geometry.Disk, "sphere": geometry.Sphere}
KEYS = dict(zip(FLOATS, ("t", "p", "n", "sh_n", "uv", "dp_du", "dp_dv"), strict=True))
X, Y, Z = np.eye(3, dtype="f")
STILL = np.zeros(3, "f")


def moved(shape, matrix):
    if isinstance(shape, geometry.Mesh):
        return shape.transformed(matrix)
    return replace(shape, to_world=matrix @ shape.to_world)


@jax.jit
def _differentiate(shapes, origin, direction, tangents):

    def cast(origin, direction, shift, turn):
        matrix = geometry.compose(geometry.translate(shift), geometry.rotate((0, 0, 1), turn))
        placed = [moved(shape, matrix) for shape in shapes]
        surface = rays.intersect(rays.prepare(placed), rays.Ray(origin, direction))
        return floats(surface), surface

    return jax.jvp(cast, (origin, direction, jnp.zeros(3), 0.0), tangents, has_aux=True)[1:]


def differentiate(shape, *arguments):
    """The surface, and its derivative along a change of origin, direction, shift and turn.

    The other kinds of shape stand by, out of the way, so that one program serves every test.
    """
    away = np.eye(4, dtype="f") + 1e4 * np.eye(4, k=3, dtype="f")
    others = [padded_square().transformed(away), *(kind(away) for kind in KINDS.values())]
    return _differentiate([shape if type(s) is type(shape) else s for s in others], *arguments)


def padded_square():
    """`square()`, with unused vertices and empty faces to give it the reference mesh's size."""
    vertices, faces = np.zeros((25, 3), "f"), np.zeros((32, 3), int)
    vertices[:4], faces[:2] = square().vertices, square().faces
    uvs = (vertices[:, :2] + 1) / 2
    return geometry.triangle_mesh(vertices, faces, uvs=uvs, normals=np.tile(Z, (25, 1)))


@pytest.mark.parametrize("name", [*KINDS, "mesh"])
def test_values_and_derivatives_match_mitsuba_3(name):
    with np.load(Path(__file__).parent.parent / "reference" / "rays" / "surface.npz") as file:
        known = {key[len(name) + 1 :]: file[key] for key in file if key.startswith(name)}
    if name == "mesh":
        shape = geometry.triangle_mesh(
            known["vertices"], known["faces"], uvs=known["texcoords"], normals=known["normals"]
        )
    else:
        shape = KINDS[name](known["to_world"])
    valid, causes = known["valid"], ("origin", "direction", "translation")
    for cause in causes:
        tangents = [known[f"tangent_{other}"] * (other == cause) for other in causes]
        change, surface = differentiate(shape, known["ray_o"], known["ray_d"], (*tangents, 0.0))
        np.testing.assert_array_equal(surface.valid, valid)
        np.testing.assert_array_equal(surface.face, known.get("face", valid - 1))
        for field, key in KEYS.items():
            value, slope = np.asarray(getattr(surface, field)), np.asarray(change[field])
            np.testing.assert_allclose(value[valid], known[key][valid], 1e-4, 1e-5, err_msg=field)
            expected = known[f"d_{key}_d_{cause}"]
            np.testing.assert_allclose(slope[valid], expected[valid], 1e-3, 1e-4, err_msg=field)
            assert not value[~valid].any()
            assert not slope[~valid].any()


RIM, CORNER = (0.9999999, 0, -10), (-0.99999, -0.99999, -10)
# Mitsuba 2 turns by degrees, and expects this much uv for one of them.
PER_DEGREE = 0.5 * math.sin(math.tau / 360)
MITSUBA_2 = [
    ("rectangle", (-0.3, -0.3, -10), {"origin": X}, {"point": [1, 0, 0], "uv": [0.5, 0]}),
    ("rectangle", (-0.3, -0.3, -10), {"origin": Y}, {"point": [0, 1, 0]}),
    ("rectangle", (-0.3, -0.3, -10), {"origin": Z}, {"t": -1}),
    ("rectangle", (-0.3, -0.3, -10), {"direction": X}, {"point": [10, 0, 0]}),
    ("disk", (0.1, -0.2, -10), {"origin": X}, {"point": [1, 0, 0]}),
    ("disk", (0.1, -0.2, -10), {"origin": Y}, {"point": [0, 1, 0]}),
    ("disk", (0.1, -0.2, -10), {"origin": Z}, {"t": -1}),
    ("disk", (0.1, -0.2, -10), {"direction": X}, {"point": [10, 0, 0]}),
    ("disk", RIM, {"origin": X}, {"uv": [1, 0]}),
    # Mitsuba 2 expects −1, because its dp_dv lacks the 2π of the true partial derivative.
    ("disk", RIM, {"origin": Y}, {"uv": [0, 1 / math.tau], "dp_dv": [-math.tau, 0, 0]}),
    ("sphere", (0, -10, 0), {"origin": X}, {"point": X, "normal": X, "uv": [1 / math.tau, 0]}),
    ("sphere", (0, -10, 0), {"origin": Z}, {"point": Z, "normal": Z, "uv": [0, -2 / math.tau]}),
    ("sphere", (0, -10, 0), {"origin": Y}, {"t": -1}),
    ("sphere", (0, -10, 0), {"direction": X}, {"point": [9, 0, 0]}),
    ("mesh", (-0.3, -0.4, -10), {"origin": X}, {"point": [1, 0, 0], "uv": [0.5, 0]}),
    ("mesh", (-0.3, -0.4, -10), {"origin": Z}, {"t": -1}),
    ("mesh", (-0.3, -0.4, -10), {"direction": X}, {"point": [10, 0, 0]}),
    ("mesh", (-0.2, -0.3, -10), {"shift": Z}, {"t": 1, "point": [0, 0, 1]}),
    ("mesh", (-0.2, -0.3, -10), {"shift": X}, {"uv": [-0.5, 0]}),
    ("mesh", (-0.2, -0.3, -10), {"shift": Y}, {"uv": [0, -0.5]}),
    ("mesh", CORNER, {"turn": math.radians(1)}, {"uv": [-PER_DEGREE, PER_DEGREE]}),
]


@pytest.mark.parametrize(("name", "origin", "cause", "expected"), MITSUBA_2)
def test_derivatives_are_those_that_mitsuba_2_expects(name, origin, cause, expected):
    shape = padded_square() if name == "mesh" else KINDS[name](np.eye(4, dtype="f"))
    still = {"origin": STILL, "direction": STILL, "shift": STILL, "turn": 0.0}
    do, dd, shift, turn = (still | cause).values()
    # As many copies as the reference has rays, so that the same program serves.
    o, d, do, dd = (
        np.tile(np.float32(v), (128, 1)) for v in (origin, Y if name == "sphere" else Z, do, dd)
    )
    change, surface = differentiate(shape, o, d, (do, dd, shift, turn))
    assert surface.valid.all()
    for field, value in expected.items():
        np.testing.assert_allclose(change[field][0], value, rtol=1e-5, atol=1e-6, err_msg=field)
