"""Fabrics with a grain, against closed forms and a plain NumPy energy."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scenes import NO_GRAVITY, bumpy_sheet, run, vertex_areas

from jaxsim import cloth, geometry, optimize, testing

WEAVE = cloth.Fabric(0.2, 100.0, 0.0, warp=200.0, weft=50.0, shear=10.0, poisson=0.2)
LENGTH, WIDTH = 0.2, 0.05


def mottled(faces, seed=0):
    """A fabric with every value given, and different in each face."""
    vary = np.random.default_rng(seed).uniform
    typical = {"density": 0.2, "stretch": 30, "bending": 1e-4, "poisson": 0.2, "damping": 0.002}
    typical |= {"warp": 40, "weft": 20, "shear": 5, "warp_bending": 2e-4, "weft_bending": 5e-5}
    typical |= {"warp_stiffening": 30, "weft_stiffening": -10, "shear_stiffening": 5}
    return cloth.Fabric(**{name: x * vary(0.5, 1.5, faces) for name, x in typical.items()})


def stored(strain, beta):
    """The integral of the documented stress, per unit of stiffness."""
    e = np.linspace(0, strain, 2001)
    return np.trapezoid(e * (1 + beta * e**2) if beta > 0 else e / np.sqrt(1 - 2 * beta * e**2), e)


def test_stretch_energy_is_that_of_an_orthotropic_sheet_in_each_face():
    mesh, grain = bumpy_sheet(), np.array([1.0, 0.3, 0.6])
    fabric, rest = mottled(len(mesh.faces)), np.asarray(mesh.vertices, np.float64)
    moved = rest * [1.1, 1.0, 0.9] + np.random.default_rng(1).normal(0, 0.004, rest.shape)
    expected = 0.0
    for i, face in enumerate(np.asarray(mesh.faces)):
        f = jax.tree.map(lambda x, i=i: x[i], fabric)
        edges = rest[face[1:]] - rest[face[0]]
        normal = np.cross(*edges) / np.linalg.norm(np.cross(*edges))
        weft = np.cross(normal, grain) / np.linalg.norm(np.cross(normal, grain))
        flat = edges @ np.stack([np.cross(weft, normal), weft], axis=1)
        gradient = np.linalg.solve(flat, moved[face[1:]] - moved[face[0]])
        green = (gradient @ gradient.T - np.eye(2)) / 2
        u, v = (
            np.sign(e) * np.sqrt(2 * k * stored(e, beta))
            for e, k, beta in zip(
                np.diag(green),
                (f.warp, f.weft),
                (f.warp_stiffening, f.weft_stiffening),
                strict=True,
            )
        )
        density = (u * u + 2 * f.poisson * u * v + v * v) / (2 - 2 * f.poisson**2)
        density += f.shear * stored(2 * green[0, 1], f.shear_stiffening)
        expected += density * abs(np.linalg.det(flat)) / 2

    model = cloth.build(mesh, grain=grain)
    state = replace(cloth.initial_state(model), positions=moved)
    found = cloth.energies(model, replace(fabric, wrinkles=False), NO_GRAVITY, state).stretch
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.parametrize(("grain", "rigidity"), [((1, 0), 3e-5), ((0, 1), 1e-5), ((1, 1), 2e-5)])
def test_a_rolled_sheet_stores_the_bending_of_the_threads_that_curve(grain, rigidity):
    mesh, radius = geometry.grid_mesh(21, 3, size=(0.2, 0.02)), 0.1
    model = cloth.build(mesh, pattern=np.asarray(mesh.vertices)[:, ::2], grain=grain)
    x, _, z = np.asarray(mesh.vertices).T
    rolled = np.stack([radius * np.sin(x / radius), radius * np.cos(x / radius), z], axis=1)
    fabric = cloth.Fabric(0.2, 100.0, 0.0, warp_bending=3e-5, weft_bending=1e-5)
    state = replace(cloth.initial_state(model), positions=rolled)
    found = cloth.energies(model, fabric, NO_GRAVITY, state).bending
    # The half cell at each end has no hinge.
    np.testing.assert_allclose(found, rigidity / 2 / radius**2 * 0.19 * 0.02, rtol=1e-3)


def pulled(fabric, grain, tension):
    """The strain in a free strip whose ends bear this force per width."""
    mesh = geometry.grid_mesh(5, 2, size=(LENGTH, WIDTH))
    model = cloth.build(mesh, pattern=np.asarray(mesh.vertices)[:, ::2], grain=grain)
    forces = np.zeros((120, 10, 3), np.float32)
    forces[:, [0, 5], 0], forces[:, [4, 9], 0] = -tension * WIDTH / 2, tension * WIDTH / 2
    world, controls = replace(NO_GRAVITY, drag=100.0), cloth.Control(forces=forces)
    motion = run(model, fabric, world, frames=120, substeps=400, controls=controls)
    assert motion.diagnostics.residual[-1] < 0.01
    ends = np.asarray(motion.positions[-1], np.float64).reshape(2, 5, 3).mean(axis=0)
    return np.linalg.norm(np.diff(ends, axis=0), axis=1) / (LENGTH / 4) - 1


@pytest.mark.parametrize(
    ("grain", "beta", "tension", "modulus"),
    [
        ((1, 0), 0.0, 2.0, 200.0),
        ((0, 1), 0.0, 2.0, 50.0),
        ((1, 0), 300.0, 20.0, 200.0),
        ((0, 1), -20.0, 5.0, 50.0),
        ((1, 1), 0.0, 0.05, 4 / (1 / 200 + 1 / 50 - 2 * 0.2 / 100 + 1 / 10)),
    ],
)
def test_a_pulled_strip_follows_the_stress_law_of_its_direction(grain, beta, tension, modulus):
    stretch = 1 + pulled(replace(WEAVE, stiffening=beta), grain, tension)
    e = (stretch**2 - 1) / 2
    law = e * (1 + beta * e**2) if beta > 0 else e / np.sqrt(1 - 2 * beta * e**2)
    np.testing.assert_allclose(stretch * modulus * law, tension, rtol=0.01)


@pytest.mark.slow
def test_each_face_stretches_by_its_own_stiffness():
    moduli = np.array([50.0, 200.0, 100.0, 400.0])
    fabric = cloth.Fabric(0.2, np.repeat(moduli, 2), 0.0, poisson=0.0)
    np.testing.assert_allclose(pulled(fabric, (1, 0), 0.1), 0.1 / moduli, rtol=0.01)


@pytest.mark.slow
def test_even_values_for_each_face_and_direction_move_like_the_plain_fabric():
    mesh = bumpy_sheet()
    plain = cloth.Fabric(0.2, 50.0, 1e-4, damping=0.003)
    spelled = replace(plain, warp=50.0, shear=50 / 2.6, weft_bending=1e-4, stiffening=0.0)
    spelled = jax.tree.map(lambda x: np.full(len(mesh.faces), x), spelled)
    model, world = cloth.build(mesh, pinned=[0, 3]), cloth.World(wind=(1.0, 0.0, 2.0))
    found, expected = (run(model, f, world, frames=10, substeps=200) for f in (spelled, plain))
    np.testing.assert_allclose(found.positions, expected.positions, atol=2e-5)


@pytest.mark.slow
def test_only_the_damped_one_of_two_triangles_stops_ringing():
    corners = np.array([[0, 0, 0], [0.1, 0, 0], [0, 0, 0.1]])
    mesh = geometry.triangle_mesh(np.vstack([corners, corners + 1]), [[0, 1, 2], [3, 4, 5]])
    model = cloth.build(mesh)
    state = replace(cloth.initial_state(model), positions=mesh.vertices * 1.01)
    fabric = cloth.Fabric(1.0, 10.0, 0.0, damping=[0.0, 0.02])
    speeds = abs(run(model, fabric, NO_GRAVITY, state, frames=60, substeps=100).velocities[-15:])
    assert speeds[:, 3:].max() < 0.01 * speeds[:, :3].max()


def test_values_follow_the_faces_of_the_mesh_even_if_some_are_left_out():
    mesh = bumpy_sheet()
    faces = np.vstack([[[0, 0, 1]], mesh.faces[:5], mesh.faces[:1], mesh.faces[5:]])
    with pytest.warns(UserWarning, match="1 degenerate face"):
        model = cloth.build(geometry.triangle_mesh(mesh.vertices, faces))
    density = np.arange(1.0, len(faces) + 1)
    state = replace(cloth.initial_state(model), velocities=np.tile([0.0, 0.0, 2.0], (16, 1)))
    found = cloth.energies(model, cloth.Fabric(density, 1.0, 0.0), NO_GRAVITY, state).kinetic
    areas = np.array([vertex_areas(mesh.vertices, [face]).sum() for face in faces])
    np.testing.assert_allclose(found, 2 * np.delete(areas * density, 6).sum(), rtol=1e-5)


@pytest.mark.slow
@pytest.mark.usefixtures("float64")
def test_motion_has_derivatives_for_every_value_and_the_pattern():
    mesh = bumpy_sheet(3, 3)
    model = cloth.build(mesh, pinned=[0, 2], pattern="uv", grain=(1, 0.4))

    def outcome(fabric, pattern):
        cut = replace(model, pattern=pattern)
        motion = run(cut, fabric, cloth.World(), frames=2, substeps=11, report_forces=True)
        return motion.positions, motion.diagnostics.pin_forces

    testing.assert_gradients_match(outcome, mottled(8), model.pattern)


@pytest.mark.slow
def test_suggested_substeps_follow_the_stiffest_direction():
    model = cloth.build(geometry.grid_mesh(10, 10))
    plain = cloth.suggest_substeps(model, cloth.Fabric(0.2, 2000.0, 0.0))
    for direction in "warp", "weft":
        fabric = cloth.Fabric(0.2, 10.0, 0.0, **{direction: 2000.0})
        assert 0.7 * plain < cloth.suggest_substeps(model, fabric) <= plain


def test_minimize_trains_what_a_prefix_marks_and_leaves_the_fields_that_it_omits():
    result = optimize.minimize(
        lambda f: jnp.log(f.warp / 400) ** 2 + jnp.log(f.weft) ** 2,
        WEAVE,
        optax.sgd(0.5),
        steps=2,
        trainable=cloth.Fabric(False, False, False, warp=True),
        positive=True,
        progress=False,
    )
    np.testing.assert_allclose([result.params.warp, result.params.weft], [400, 50], rtol=1e-5)


SQUARE = geometry.grid_mesh(2, 2)
BARE = geometry.triangle_mesh(SQUARE.vertices, SQUARE.faces)


@pytest.mark.parametrize(
    ("mesh", "options", "changes", "message"),
    [
        (BARE, {}, {}, r"material.warp acts along the grain.*no UVs.*grain="),
        (BARE, {"grain": (1, 0)}, {}, "the mesh has no UVs"),
        (SQUARE, {"grain": (0, 1, 0)}, {}, "gives no face a direction"),
        (SQUARE, {"grain": np.ones((3, 3))}, {}, r"each of the 2 faces.*\(3, 3\)"),
        (SQUARE, {"grain": (np.nan, 1)}, {}, "grain must be finite"),
        (SQUARE, {}, {"weft": 0.0}, "material.weft must be positive"),
        (SQUARE, {}, {"warp_bending": [1e-5, -1]}, r"material.warp_bending\[1\] is -1"),
        (SQUARE, {}, {"density": np.ones(4)}, r"each of the mesh's 2 faces.*\(4,\)"),
        (SQUARE, {}, {"poisson": [0.3, -1.5]}, "between -1 and 1, but it is -1.5"),
    ],
)
def test_a_bad_grain_or_value_is_named(mesh, options, changes, message):
    with pytest.raises(ValueError, match=message):
        cloth.suggest_substeps(cloth.build(mesh, **options), replace(WEAVE, **changes))


def test_faces_without_a_grain_are_counted_once_it_matters():
    uvs = [(0, 0), (1, 0), (0, 1), (0, 0.5)]
    model = cloth.build(geometry.triangle_mesh(SQUARE.vertices, SQUARE.faces, uvs=uvs))
    with pytest.warns(UserWarning, match="no grain in 1 of its faces"):
        cloth.suggest_substeps(model, WEAVE)
