"""The physics that every solver owes. Each compiles two scenes, whose values are all traced."""

from dataclasses import replace
from functools import partial

import jax
import numpy as np
import pytest
from scenes import bumpy_sheet, curtain, run, vertex_areas
from scipy.optimize import curve_fit

from jaxsim import cloth, geometry
from jaxsim.testing import assert_gradients_match

pytestmark = pytest.mark.parametrize("solver", ["xpbd", "explicit", "global"])
FRAMES, DOWN, SLANTED = 60, np.array([0, -9.81, 0]), np.array([1, -6.0, 7])
FREE, CURTAIN = cloth.build(bumpy_sheet()), curtain(7)
FABRIC = cloth.Fabric(0.2, 50.0, 1e-5, poisson=0.0, damping=1e-3)
MASSES = 0.2 * vertex_areas(FREE.rest_positions, FREE.faces)
TIMES = np.arange(1, FRAMES + 1) / 60


@partial(jax.jit, static_argnames="solver")
def _simulate(model, fabric, world, state, controls, solver):
    options = {"frames": FRAMES, "substeps": 96, "report_forces": True, "check": False}
    return run(model, fabric, world, state, controls=controls, solver=solver, **options)


def simulate(
    model, solver, fabric=FABRIC, *, gravity=DOWN, drag=0.0, velocities=0.0, forces=0.0, lift=0.0
):
    """`lift` is how far the pins have gone in each frame."""
    rest = np.asarray(model.rest_positions)
    state = cloth.State(rest, np.broadcast_to(velocities, rest.shape), 0.0)
    pins = rest[np.asarray(model.pinned)] + np.broadcast_to(lift, (FRAMES, 3))[:, None]
    controls = cloth.Control(
        pin_positions=pins, forces=np.broadcast_to(forces, (FRAMES, *rest.shape))
    )
    scene = fabric, cloth.World(gravity=gravity, drag=drag), state, controls
    return jax.device_get(_simulate(model, *jax.tree.map(np.float32, scene), solver))


def test_drag_gives_exponential_approach_to_the_terminal_speed_and_forces_are_newtons(solver):
    fall = simulate(FREE, solver, drag=4.0, forces=MASSES[:, None] * [3.0, 0, 0])
    expected = (1 - np.exp(-4 * TIMES))[:, None] * [3 / 4, -9.81 / 4, 0]
    np.testing.assert_allclose(fall.velocities[:, 5], expected, atol=2e-3)


def test_free_cloth_keeps_its_momentum_and_damping_spares_its_spin(solver):
    rest = np.asarray(FREE.rest_positions)
    arms = rest - MASSES @ rest / MASSES.sum()
    velocities = np.random.default_rng(2).normal(np.cross([1.0, 3.0, 0.5], arms), 0.02)
    fabric = cloth.Fabric(0.2, 100.0, 1e-3, damping=0.05)
    end = simulate(FREE, solver, fabric, gravity=np.zeros(3), velocities=velocities).final_state
    np.testing.assert_allclose(MASSES @ end.velocities, MASSES @ velocities, atol=2e-7)
    before = MASSES @ np.cross(rest, velocities)
    after = MASSES @ np.cross(end.positions, end.velocities)
    assert np.linalg.norm(after - before) < 5e-3 * np.linalg.norm(before)


def test_a_curtain_has_its_true_stretch_and_weight(solver):
    hung = simulate(CURTAIN, solver, replace(FABRIC, stretch=300.0), drag=100.0)
    stretch = (np.asarray(CURTAIN.rest_positions) - hung.positions[-1])[-7:, 1].mean()
    np.testing.assert_allclose(stretch, 0.2 * 9.81 / 600, rtol=0.02)
    np.testing.assert_allclose(hung.diagnostics.pin_forces[-1].sum(axis=0), 0.2 * DOWN, atol=2e-3)
    assert hung.diagnostics.residual[-1] < 0.02


@pytest.mark.parametrize("damping", [2e-3, 5e-3])
def test_a_bouncing_curtain_dies_away_at_the_rate_of_its_damping(solver, damping):
    """Its slowest mode has ω = π/2 · sqrt(stretch / density), and decays at `damping · ω² / 2`."""
    bounce = simulate(CURTAIN, solver, replace(FABRIC, damping=damping))
    heights = bounce.positions[:, -7:, 1].mean(axis=1)

    def ringing(time, middle, size, decay, frequency, phase):
        return middle + size * np.exp(-decay * time) * np.cos(frequency * time + phase)

    omega = np.pi / 2 * np.sqrt(50 / 0.2)
    guess = heights[-1], 0.02, 1.0, omega, 0.0
    decay, frequency = curve_fit(ringing, TIMES[19:], heights[19:], guess)[0][2:4]
    np.testing.assert_allclose(frequency, omega, rtol=0.06)
    np.testing.assert_allclose(decay, damping * frequency**2 / 2, rtol=0.1)


def test_moving_pins_arrive_exactly_and_tow_the_cloth(solver):
    lift = np.outer(TIMES, [0, 0.3, 0])
    towed = simulate(CURTAIN, solver, gravity=np.zeros(3), drag=20.0, lift=lift)
    pins = np.float32(np.asarray(CURTAIN.rest_positions)[:7] + lift[:, None])
    np.testing.assert_array_equal(towed.positions[:, :7], pins)
    np.testing.assert_allclose(towed.velocities[-1, :, 1], 0.3, rtol=0.02)


def test_a_rotated_scene_gives_the_rotated_answer(solver):
    turn = np.asarray(geometry.rotate((1, 2, -1), 1.1))[:3, :3]
    plain = simulate(CURTAIN, solver, gravity=SLANTED).positions[:12]
    model = replace(CURTAIN, rest_positions=np.asarray(CURTAIN.rest_positions) @ turn.T)
    turned = simulate(model, solver, gravity=turn @ SLANTED).positions[:12]
    assert np.abs(plain[-1] - plain[0]).max() > 0.1
    np.testing.assert_allclose(turned, plain @ turn.T, atol=1e-5)


def test_a_fabric_far_too_stiff_for_its_substeps_stays_bounded_and_says_so(solver):
    shaken = np.random.default_rng(0).normal(0, 0.03, (FRAMES, 3)) * (TIMES < 0.3)[:, None]
    motion = simulate(CURTAIN, solver, replace(FABRIC, stretch=1e9), gravity=SLANTED, lift=shaken)
    assert np.abs(motion.positions).max() < 5
    assert "softer than its material" in motion.diagnostics.problems(tolerance=0.1)[0]


SOFT = cloth.Fabric(0.2, 20.0, 1e-4, poisson=0.25, damping=1e-3)
WEAVE = replace(
    SOFT, weft=10.0, shear=3.0, stiffening=30.0,
    damping=np.linspace(1e-4, 1e-3, 18), density=np.linspace(0.1, 0.3, 18),
)  # fmt: skip


@pytest.mark.parametrize(
    ("material", "substeps"),
    [
        pytest.param(SOFT, 26, marks=pytest.mark.slow, id="fabric"),
        pytest.param(WEAVE, 26, marks=pytest.mark.validate, id="weave"),
        pytest.param(
            replace(SOFT, stretch=200.0, bending=0.1), 8, marks=pytest.mark.validate, id="too stiff"
        ),
        pytest.param(cloth.Springs(0.2, 10.0), 12, marks=pytest.mark.validate, id="bare springs"),
    ],
)
def test_every_derivative_matches_finite_differences(float64, solver, material, substeps):
    if solver == "global":
        if isinstance(material, cloth.Springs):
            pytest.skip("the global solver takes no springs")
        substeps = 3  # or it adds no mass, and is the explicit solver
    model, random = cloth.build(bumpy_sheet(), pinned=[0, 3]), np.random.default_rng(4)
    rest = np.asarray(model.rest_positions, np.float64)
    state = cloth.State(random.normal(rest, 1e-3), random.normal(0, 0.05, rest.shape), 0.0)

    def positions(material, rest, drag, state, frame_dt, pins):
        return run(
            replace(model, rest_positions=rest), material, cloth.World(drag=drag), state,
            frames=3, substeps=substeps, frame_dt=frame_dt, solver=solver, check=False,
            controls=cloth.Control(pin_positions=pins),
        ).positions  # fmt: skip

    pins = random.normal(rest[[0, 3]], 1e-3, (3, 2, 3))
    assert_gradients_match(positions, material, rest, 0.7, state, 1 / 60, pins)
