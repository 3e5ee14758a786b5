"""The cloth has the stiffness that its material states, or says that it has not."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import NO_GRAVITY, bumpy_sheet, reference, run, vertex_areas

from jaxsim import cloth, geometry

LENGTH, WIDTH, STRAIN = 0.2, 0.05, 0.002
FABRIC = cloth.Fabric(density=0.2, stretch=1000.0, bending=1e-6, poisson=0.3)


class Strip:
    """A free strip, pulled at both ends by the force that should stretch it by 0.2%."""

    def __init__(self, nx, nz, *, jitter=0.0):
        mesh = geometry.grid_mesh(nx, nz, size=(LENGTH, WIDTH))
        vertices = np.array(mesh.vertices).reshape(nz, nx, 3)
        noise = np.random.default_rng(0).uniform(-jitter, jitter, (nz - 2, nx - 2, 3))
        vertices[1:-1, 1:-1] += noise * [LENGTH / (nx - 1), 0, WIDTH / (nz - 1)]
        self.shape = vertices.shape
        self.model = cloth.build(mesh.with_vertices(vertices.reshape(-1, 3)))

    def pull(self, fabric, substeps):
        """The measured stretch and Poisson's ratio, and the residual."""
        shares = np.convolve(np.ones(self.shape[0] - 1), [0.5, 0.5]) / (self.shape[0] - 1)
        forces = np.zeros((20, *self.shape))
        forces[:, :, -1, 0] = fabric.stretch * STRAIN * WIDTH * shares
        forces[:, :, 0] = -forces[:, :, -1]
        result = run(
            self.model, fabric, replace(NO_GRAVITY, drag=200.0),
            frames=20, substeps=substeps, controls=cloth.Control(forces=forces.reshape(20, -1, 3)),
        )  # fmt: skip
        x = np.asarray(result.positions[-1], np.float64).reshape(self.shape)
        along = np.linalg.norm((x[:, -1] - x[:, 0]).mean(axis=0)) / LENGTH - 1
        across = np.linalg.norm((x[-1] - x[0]).mean(axis=0)) / WIDTH - 1
        return fabric.stretch * STRAIN / along, -across / along, result.diagnostics.residual[-1]


@pytest.mark.slow
@pytest.mark.parametrize("layout", [(11, 4, 0.0), (17, 6, 0.3)], ids=["regular", "irregular"])
def test_strip_has_the_stated_stretch_and_poisson_ratio(layout):
    strip = Strip(*layout[:2], jitter=layout[2])
    substeps = cloth.suggest_substeps(strip.model, FABRIC, tolerance=0.02)
    for fabric in (FABRIC, replace(FABRIC, stretch=300.0, poisson=0.45)):
        stretch, poisson, residual = strip.pull(fabric, substeps)
        np.testing.assert_allclose([stretch, poisson], [fabric.stretch, fabric.poisson], rtol=0.02)
        assert residual < 0.02


def test_too_few_substeps_show_in_the_residual():
    with pytest.warns(UserWarning, match="softer than its material"):
        stretch, _, residual = Strip(11, 4).pull(FABRIC, 20)
    assert residual > 0.1
    assert residual == pytest.approx(1 - stretch / FABRIC.stretch, abs=0.15)


@pytest.mark.slow
def test_suggested_substeps_deliver_the_stiffness_damped_or_not():
    strip = Strip(11, 4)
    substeps = cloth.suggest_substeps(strip.model, FABRIC)
    stretch, _, residual = strip.pull(FABRIC, substeps)
    assert residual < 0.1
    assert stretch == pytest.approx(FABRIC.stretch, rel=0.1)
    damped, _, _ = strip.pull(replace(FABRIC, damping=0.02), substeps)
    assert damped == pytest.approx(stretch, rel=1e-3)


def test_suggestion_follows_its_formula():
    model = cloth.build(geometry.grid_mesh(20, 20))
    base = cloth.suggest_substeps(model, FABRIC)
    for doubled in (
        cloth.suggest_substeps(model, replace(FABRIC, stretch=4000.0)),
        cloth.suggest_substeps(model, replace(FABRIC, density=0.05)),
        cloth.suggest_substeps(model, FABRIC, tolerance=0.025),
        cloth.suggest_substeps(model, FABRIC, frame_dt=1 / 30),
        cloth.suggest_substeps(replace(model, rest_positions=model.rest_positions / 2), FABRIC),
    ):
        assert doubled == pytest.approx(2 * base, abs=1)
    assert cloth.suggest_substeps(model, replace(FABRIC, bending=10.0)) > 2 * base
    assert cloth.suggest_substeps(model, cloth.Springs(1.0, 0.0)) == 1


def test_one_sliver_does_not_set_the_number_of_substeps():
    model = cloth.build(geometry.grid_mesh(20, 20))
    pinched = model.rest_positions.at[210].set(model.rest_positions[211] - jnp.array([1e-4, 0, 0]))
    with_sliver = cloth.suggest_substeps(replace(model, rest_positions=pinched), FABRIC)
    assert with_sliver < 1.1 * cloth.suggest_substeps(model, FABRIC)


def test_suggested_substeps_keep_hanging_springs_within_tolerance():
    model = cloth.build(geometry.grid_mesh(10, 10), pinned=[0, 9])
    springs = cloth.Springs(0.2, 200.0)
    substeps = cloth.suggest_substeps(model, springs)
    residual = run(
        model, springs, cloth.World(drag=5.0), frames=90, substeps=substeps
    ).diagnostics.residual
    assert 0.01 < residual.max() < 0.1


@pytest.mark.parametrize("load", [1.0, 3.0, 10.0])
def test_cantilever_drops_as_the_elastica_does(load):
    data = reference("cantilever")
    mesh = geometry.grid_mesh(11, 3, size=(0.1, 0.02))
    model = cloth.build(mesh, pinned=[i for i in range(33) if i % 11 < 2])
    length = 0.095  # from midway between the pinned columns
    fabric = cloth.Fabric(0.2, 100.0, 0.2 * 9.81 * length**3 / load)
    end = run(model, fabric, cloth.World(drag=25.0), frames=90, substeps=200).final_state
    drop = -end.positions[10::11, 1].mean() / length
    np.testing.assert_allclose(drop, data["drop"][data["gamma"] == load], rtol=0.05)


def fabric_energy(x, rest, faces, fabric):
    """St Venant-Kirchhoff triangles and quadratic hinges, written without the solver's helpers."""

    def metric(points, face):
        sides = points[face[1:]] - points[face[:1]]
        return sides @ sides.T

    def fold(points, a, b, c, d):
        edge = (points[b] - points[a]) / np.linalg.norm(points[b] - points[a])
        one, other = (np.cross(edge, points[tip] - points[a]) for tip in (c, d))
        return np.arctan2(np.cross(one, -other) @ edge, one @ -other)

    total, wings, nu = 0.0, {}, fabric.poisson
    for face in faces:
        area = np.sqrt(np.linalg.det(metric(rest, face))) / 2
        strain = (np.linalg.solve(metric(rest, face), metric(x, face)) - np.eye(2)) / 2
        density = nu * np.trace(strain) ** 2 + (1 - nu) * np.trace(strain @ strain)
        total += area * fabric.stretch / (1 - nu**2) * density / 2
        for a, b, tip in (np.roll(face, shift) for shift in range(3)):
            wings.setdefault((min(a, b), max(a, b)), []).append((tip, area))
    for (a, b), sides in wings.items():
        if len(sides) == 2:
            (c, one), (d, other) = sides
            stiffness = fabric.bending * np.sum((rest[a] - rest[b]) ** 2) / (one + other)
            total += stiffness * (fold(x, a, b, c, d) - fold(rest, a, b, c, d)) ** 2 / 2
    return total


def test_forces_at_large_strain_are_the_gradient_of_the_energy(float64):
    mesh = bumpy_sheet(3, 3)
    rest, faces = np.asarray(mesh.vertices), np.asarray(mesh.faces)
    x = rest + np.random.default_rng(3).normal(0, 0.02, rest.shape)
    fabric, model, dt = cloth.Fabric(0.2, 10.0, 0.02), cloth.build(mesh), 1e-6
    state = replace(cloth.initial_state(model), positions=x)
    after, _ = cloth.step(model, fabric, NO_GRAVITY, state, substeps=1, frame_dt=dt)
    forces = 0.2 * vertex_areas(rest, faces)[:, None] * np.asarray(after.velocities) / dt

    nudges = 1e-6 * np.eye(x.size).reshape(-1, *x.shape)
    energies = [[fabric_energy(x + s * n, rest, faces, fabric) for n in nudges] for s in (-1, 1)]
    expected = np.subtract(*energies).reshape(x.shape) / 2e-6
    np.testing.assert_allclose(forces, expected, atol=1e-5 * np.abs(expected).max())


def hinge(angle):
    tip = [0.5, np.sin(angle), -np.cos(angle)]
    return np.array([[0, 0, 0], [1, 0, 0], [0.5, 0, 1], tip], np.float32)


HINGE_FACES = [[0, 1, 2], [1, 0, 3]]


@pytest.mark.parametrize("rest_angle", [0.0, 3.1], ids=["flat", "folded"])
def test_springs_bending_is_a_torque_per_radian_on_either_side_of_a_fold(rest_angle):
    model = cloth.build(geometry.triangle_mesh(hinge(rest_angle), HINGE_FACES), pinned=[0, 1, 2])
    springs = cloth.Springs(density=6.0, stiffness=0.0, bending=2.0)  # the tip weighs 1 kg
    for turn in (-2.0, -0.1, 0.1, 1.0):
        angle = rest_angle + turn
        state = replace(cloth.initial_state(model), positions=hinge(angle))
        after, _ = cloth.step(model, springs, NO_GRAVITY, state, substeps=1, frame_dt=1e-3)
        expected = -2.0 * turn * np.array([0, np.cos(angle), np.sin(angle)])
        np.testing.assert_allclose(after.velocities[3] / 1e-3, expected, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "material",
    [cloth.Fabric(0.2, 100.0, 1e-3), cloth.Springs(0.2, 100.0, bending=1e-3)],
    ids=["fabric", "springs"],
)
def test_flat_and_bent_rest_shapes_stay_put_with_finite_gradients(material):
    # One mesh of four separate pieces: a flat sheet, and hinges at 0 and ±45°.
    sheet = geometry.grid_mesh(4, 4)
    vertices = [sheet.vertices, *(hinge(angle) for angle in (0, np.pi / 4, -np.pi / 4))]
    faces = [sheet.faces, *(np.add(HINGE_FACES, 16 + 4 * i) for i in range(3))]
    model = cloth.build(geometry.triangle_mesh(np.concatenate(vertices), np.concatenate(faces)))

    def loss(material, rest, state):
        resting = replace(model, rest_positions=rest)
        result = run(resting, material, NO_GRAVITY, state, frames=30, substeps=10)
        return jnp.sum(result.positions**2), result

    arguments = (material, model.rest_positions, cloth.initial_state(model))
    gradient, result = jax.jit(jax.grad(loss, (0, 1, 2), has_aux=True))(*arguments)
    assert np.abs(np.asarray(result.positions) - np.asarray(model.rest_positions)).max() < 2e-6
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradient))
    assert np.abs(gradient[2].velocities).max() > 0
    assert result.diagnostics.residual.max() < 0.01
