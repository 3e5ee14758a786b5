"""Cloth on planes."""

from dataclasses import replace

import numpy as np
import pytest
from scenes import run, speeds

from jaxsim import cloth, geometry

FABRIC = cloth.Fabric(0.2, 100.0, 1e-5)
SHEET = geometry.grid_mesh(5, 5, size=(0.3, 0.3))


@pytest.mark.parametrize("iterations", [1, 3])
@pytest.mark.parametrize(
    ("slope", "friction"),
    [(0.0, 0.0), (0.48, 0.5), (0.52, 0.5), (1.0, 0.5), (0.3, 0.0), (1.4, 1.5)],
)
def test_cloth_sticks_below_the_friction_angle_and_slides_above_it(slope, friction, iterations):
    angle = np.arctan(slope)
    matrix = np.asarray(geometry.translate((1, 2, 3))) @ np.asarray(
        geometry.rotate((0, 0, 1), -angle)
    )
    plane = cloth.PlaneCollider(point=(1, 2, 3), normal=5 * matrix[:3, 1], friction=friction)
    model = cloth.build(SHEET.transformed(matrix))
    slide = run(
        model,
        FABRIC,
        cloth.World(colliders=(plane,)),
        frames=60,
        substeps=40,
        iterations=iterations,
    )
    if slope <= friction:
        np.testing.assert_allclose(slide.positions[-1], model.rest_positions, atol=1e-4, rtol=0)
    else:
        acceleration = np.asarray(slide.velocities[59] - slide.velocities[29]).mean(axis=0) / 0.5
        expected = 9.81 * (np.sin(angle) - friction * np.cos(angle))
        np.testing.assert_allclose(acceleration @ matrix[:3, 0], expected, rtol=0.01)


def on_ground(height, velocity=(0, 0, 0)):
    model = cloth.build(SHEET.transformed(geometry.translate((0, height, 0))))
    state = replace(cloth.initial_state(model), velocities=np.tile(velocity, (25, 1)))
    world = cloth.World(colliders=(cloth.PlaneCollider(),))
    return run(model, FABRIC, world, state, frames=60, substeps=40)


def test_dropped_cloth_lands_without_sinking_or_bouncing():
    heights = np.asarray(on_ground(0.3).positions)[..., 1]
    assert heights.min() > -1e-7
    assert np.abs(heights[20:]).max() < 1e-6


def test_sliding_cloth_stops_after_v_squared_over_two_mu_g():
    slide = on_ground(0.0, (0.6, 0, 0.8))
    travel = np.asarray(slide.positions[-1] - SHEET.vertices)
    expected = np.array([0.6, 0, 0.8]) / (2 * 0.5 * 9.81)
    np.testing.assert_allclose(travel, np.tile(expected, (25, 1)), atol=3e-4)


def test_cloth_that_starts_below_ground_comes_up_gently():
    with pytest.warns(UserWarning, match="starts inside a collider, at 25 of its vertices"):
        rise = on_ground(-0.1)
    assert speeds(rise).max() < 0.6
    np.testing.assert_allclose(rise.positions[-1, :, 1], 0, atol=1e-6)


@pytest.mark.filterwarnings("ignore:The cloth starts inside")
def test_cloth_stays_outside_both_walls_of_a_valley_while_pins_ignore_them():
    walls = tuple(
        cloth.PlaneCollider(point=(0.15, -0.1, 0), normal=(s, 1, 0), friction=0.1) for s in (-1, 1)
    )
    model = cloth.build(SHEET, pinned=[0])
    x = np.asarray(
        run(model, FABRIC, cloth.World(colliders=walls), frames=60, substeps=40).positions
    )
    np.testing.assert_array_equal(x[:, 0], 0)
    assert (x[-1, 1:, 1] + 0.1 - np.abs(x[-1, 1:, 0] - 0.15)).min() > -1e-5
