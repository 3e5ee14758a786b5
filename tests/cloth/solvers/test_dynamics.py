"""XPBD against closed forms and an ODE solver, and its stability at any substep."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import bumpy_sheet, reference, run, speeds, vertex_areas

from jaxsim import cloth, geometry


@pytest.mark.parametrize("damping", [0.0, 0.05])
def test_free_fall_is_the_exact_discrete_fall_with_or_without_damping(damping):
    data = reference("free_fall")
    model = cloth.build(geometry.triangle_mesh(data["vertices"], data["triangles"]))
    springs = cloth.Springs(10.0, 1e3, bending=1e2, damping=damping)
    world = cloth.World(gravity=data["gravity"])
    fall = run(model, springs, world, frames=30, substeps=20, iterations=2)
    assert fall.positions.dtype == jnp.float32
    np.testing.assert_allclose(fall.positions, data["positions_exact_discrete"], atol=1e-4, rtol=0)
    np.testing.assert_allclose(fall.times, data["times"], rtol=1e-6)


def test_tiny_substeps_far_from_the_origin_lose_no_digits():
    mesh = geometry.grid_mesh(2, 2).transformed(geometry.translate((8, 9, 7)))
    substeps = 2003  # a prime, which fills no whole number of blocks
    fall = run(
        cloth.build(mesh), cloth.Springs(1.0, 1.0), cloth.World(), frames=30, substeps=substeps
    )
    count = 30 * substeps
    drop = 9.81 * (1 / 60 / substeps) ** 2 * count * (count + 1) / 2
    np.testing.assert_allclose(9 - fall.positions[-1, :, 1], drop, atol=1e-4, rtol=0)


def test_hanging_sheet_follows_the_ode_to_a_millimetre(float64):
    data = reference("hanging")
    mesh = geometry.triangle_mesh(data["vertices"], data["triangles"])
    model = cloth.build(mesh, pinned=data["pinned"])
    world = cloth.World(gravity=data["gravity"])
    swing = run(model, cloth.Springs(1.0, 100.0), world, frames=3, substeps=1000, frame_dt=0.1)
    assert np.linalg.norm(swing.positions - data["positions_ode"], axis=-1).max() < 1e-3


def mass_on_spring():
    """1 kg below one pin. Its spring to the other pin is level, and so carries nothing."""
    mesh = geometry.triangle_mesh([[0, 0, 0], [1, -1, 0], [0, -1, 0]], [[0, 1, 2]])
    return cloth.build(mesh, pinned=[0, 1]), cloth.Springs(density=6.0, stiffness=1000.0)


@pytest.mark.parametrize("iterations", [1, 2, 10])
def test_spring_sags_by_mg_over_k_at_any_iteration_count(iterations):
    model, spring = mass_on_spring()
    end = run(model, spring, cloth.World(drag=40.0), frames=90, substeps=4, iterations=iterations)
    np.testing.assert_allclose(-1 - end.positions[-1, 2, 1], 9.81 / 1000, rtol=1e-3)


def test_damping_is_a_retardation_time():
    model, spring = mass_on_spring()
    swing = run(model, replace(spring, damping=0.01), cloth.World(), frames=30, substeps=500)
    rate = 0.01 * 1000 / 2
    turn, t = np.sqrt(1000 - rate**2), np.asarray(swing.times)
    sag = 9.81e-3 * (1 - np.exp(-rate * t) * (np.cos(turn * t) + rate / turn * np.sin(turn * t)))
    np.testing.assert_allclose(-1 - swing.positions[:, 2, 1], sag, atol=3e-5)


@pytest.fixture(scope="module")
def swing():
    """A pinned, damped sheet's motion, as a function that compiles once."""
    model = cloth.build(bumpy_sheet(8, 8), pinned=[0, 7])

    @jax.jit
    def simulate(fabric, world, velocities):
        state = replace(cloth.initial_state(model), velocities=velocities)
        return run(model, fabric, world, state, frames=600, substeps=20)

    def with_defaults(fabric, *, gravity=(0, -9.81, 0), velocities=0.0):
        return simulate(
            jax.tree.map(np.float32, fabric),
            cloth.World(gravity=np.float32(gravity)),
            np.float32(np.broadcast_to(velocities, (64, 3))),
        )

    with_defaults.model = model
    return with_defaults


@pytest.mark.parametrize("damping", [0.0, 0.1])
@pytest.mark.parametrize("stretch", [1e1, 1e3, 1e5, 1e7, 1e9])
@pytest.mark.slow
def test_light_cloth_is_stable_at_any_stiffness(swing, stretch, damping):
    motion = swing(cloth.Fabric(0.02, stretch, 1e-6, damping=damping))
    assert motion.diagnostics.finite.all()
    assert speeds(motion).max() < 20


@pytest.mark.slow
def test_one_substep_a_frame_still_holds_the_cloth_up():
    model = cloth.build(geometry.grid_mesh(16, 16, size=(0.5, 0.5)), pinned=[0, 15])
    motion = run(model, cloth.Fabric(0.02, 1e9, 1e-6), cloth.World(), frames=180, substeps=1)
    assert speeds(motion).max() < 20
    assert motion.diagnostics.residual[-1] > 0.9


@pytest.mark.parametrize("stretch", [30.0, 1e6])
def test_pinned_sheet_left_alone_never_gains_energy(swing, stretch):
    motion = swing(cloth.Fabric(0.2, stretch, 1e-5))
    rest = np.asarray(swing.model.rest_positions)
    masses = 0.2 * vertex_areas(rest, swing.model.faces)
    height = np.asarray(motion.positions)[..., 1] - rest[:, 1]
    energy = (speeds(motion) ** 2 / 2 + 9.81 * height) @ masses
    assert energy.max() < 0
    assert energy[-100:].mean() < energy[:100].mean()


def test_damping_stills_vibration(swing):
    shake = np.random.default_rng(1).normal(0, 0.05, (64, 3))
    loose, damped = (
        swing(cloth.Fabric(0.2, 10.0, 1e-4, damping=time), gravity=(0, 0, 0), velocities=shake)
        for time in (0.0, 0.05)
    )
    assert speeds(damped)[20].mean() < 0.5 * speeds(loose)[20].mean()
