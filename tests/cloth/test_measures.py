"""Strain, energies, and the forces on pins and grippers in a rollout."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scenes import bumpy_sheet, run, vertex_areas

from jaxsim import cloth, geometry, testing

FABRIC = cloth.Fabric(0.2, 50.0, 1e-4, damping=0.004)
GRAVITY = np.array([0, -9.81, 0])


def test_strain_is_that_of_a_linear_map_in_each_frame():
    mesh, maps = geometry.grid_mesh(3, 4), np.random.default_rng(0).normal(0, 0.2, (2, 3, 3))
    maps += np.eye(3)
    found = cloth.strain(cloth.build(mesh, grain=(0, 0, 1)), np.asarray(mesh.vertices) @ maps)
    for frame, matrix in enumerate(maps):
        warp, weft = np.linalg.norm(matrix[[2, 0]], axis=1)
        major, minor = np.linalg.svd(matrix[::2], compute_uv=False)
        expected = cloth.Strain(
            major=major - 1,
            minor=minor - 1,
            warp=warp - 1,
            weft=weft - 1,
            shear=np.arcsin(matrix[2] @ matrix[0] / (warp * weft)),
        )
        for a, b in zip(*map(jax.tree.leaves, (found, expected)), strict=True):
            np.testing.assert_allclose(a[frame], np.full(12, b), atol=1e-5)


def test_strain_has_a_row_for_a_face_that_was_left_out_and_no_warp_without_a_grain():
    mesh = geometry.triangle_mesh(np.eye(3), [[0, 0, 1], [0, 1, 2]])
    with pytest.warns(UserWarning, match="degenerate"):
        found = cloth.strain(cloth.build(mesh), 1.5 * np.eye(3))
    np.testing.assert_allclose([found.major, found.minor], [[0, 0.5]] * 2, atol=1e-6)
    assert found.warp is None


def test_strain_has_a_finite_gradient_at_rest_and_when_crushed():
    model = cloth.build(geometry.grid_mesh(2, 2))
    gradient = jax.jit(jax.grad(lambda x: sum(jax.tree.leaves(cloth.strain(model, x))).sum()))
    assert all(np.isfinite(gradient(model.rest_positions * k)).all() for k in (1.0, 0.0))


@pytest.mark.slow
@pytest.mark.usefixtures("float64")
def test_strain_and_energies_have_derivatives():
    model = cloth.build(bumpy_sheet())
    moved = bumpy_sheet(seed=1).vertices

    def measures(rest, fabric, state):
        cut = replace(model, rest_positions=rest)
        return cloth.strain(cut, state), cloth.energies(cut, fabric, cloth.World(), state)

    fabric = replace(FABRIC, warp=80.0, weft_bending=1e-3, stiffening=5.0)
    testing.assert_gradients_match(
        measures, model.rest_positions, fabric, cloth.State(moved, moved, 0.0)
    )


def swing(fabric, world, frames, **options):
    model = cloth.build(bumpy_sheet(), pinned=[0, 3])
    motion = run(model, fabric, world, frames=frames, substeps=300, report_forces=True, **options)
    return model, 0.2 * vertex_areas(model.rest_positions, model.faces), motion


def test_the_pins_of_a_hanging_sheet_carry_its_weight():
    _, masses, motion = swing(FABRIC, cloth.World(drag=10.0), 200)
    weight = masses.sum() * 9.81
    found = motion.diagnostics.pin_forces[-1].sum(axis=0)
    np.testing.assert_allclose(found, (0, -weight, 0), atol=1e-3 * weight)
    assert motion.diagnostics.grasp_forces.shape == (200, 0, 3)


def test_a_swing_turns_height_into_speed_and_keeps_its_total_energy():
    model, _, motion = swing(replace(FABRIC, damping=1e-6), cloth.World(), 200)
    states = cloth.State(motion.positions[:12], motion.velocities[:12], motion.times[:12])
    found = jax.vmap(lambda state: cloth.energies(model, FABRIC, cloth.World(), state))(states)
    assert found.kinetic[-1] > 0.01
    np.testing.assert_allclose(found.total, found.total[0], atol=0.01 * found.kinetic[-1])


@pytest.mark.slow
def test_forces_on_moving_holders_account_for_the_change_of_momentum():
    mesh, times = bumpy_sheet(), np.arange(1, 13)[:, None] / 60
    start, push = np.asarray(mesh.vertices), np.random.default_rng(0).normal(0, 0.01, (12, 16, 3))
    path = start[15] + (times - times[0]) ** 2 * [0, 2, -1]
    controls = cloth.Control(
        pin_positions=start[None, [0, 3]] + np.sin(9 * times)[..., None] * [0, 0.05, 0.02],
        forces=push,
        grasps=[cloth.Grasp(path, (0, 0, 0), 0.01, times[:, 0] < 0.15)] * 2,
    )
    _, masses, motion = swing(FABRIC, cloth.World(), 12, controls=controls)
    report, momentum = motion.diagnostics, masses @ np.asarray(motion.velocities, np.float64)
    expected = masses.sum() * GRAVITY + push.sum(axis=1) - np.diff(momentum, axis=0, prepend=0) * 60
    found = report.pin_forces.sum(axis=1) + report.grasp_forces.sum(axis=1)
    np.testing.assert_allclose(found, expected, atol=2e-3 * abs(expected).max())
    # The second gripper has the vertex that both reach, until they open.
    assert np.asarray(report.grasp_forces).any(axis=2).tolist() == [[0, 1]] * 8 + [[0, 0]] * 4


@pytest.mark.slow
def test_a_gripper_feels_the_wind_and_the_weight_with_their_lever():
    model = cloth.build(geometry.grid_mesh(3, 3, size=(0.2, 0.2)))
    grasp = cloth.Grasp((0.0, 0.0, 0.0), (0.0, 0.0, 0.0), 1.0, True)
    report = cloth.step(
        model, FABRIC, cloth.World(wind=(0.0, -2.0, 0.0)), cloth.initial_state(model),
        substeps=20, control=cloth.Control(grasps=grasp), report_forces=True,
    )[1]  # fmt: skip
    force = np.array([0, -0.04 * (0.2 * 9.81 + 0.5 * 1.2 * 1.2 * 2**2), 0])
    np.testing.assert_allclose(report.grasp_forces, [force], atol=1e-5)
    np.testing.assert_allclose(report.grasp_torques, [np.cross((0.1, 0, 0.1), force)], atol=1e-6)
