"""Layers that friction holds, and that nothing drives through each other."""

from dataclasses import replace

import fabric_scenes
import numpy as np
import pytest
from scenes import NO_GRAVITY, crossings, joined, run, sheet, vertex_areas
from scipy.spatial.transform import Rotation

from jaxsim import cloth, geometry

COTTON, JERSEY = cloth.FABRICS["cotton"], cloth.FABRICS["jersey"]
SLOW, LONG = pytest.mark.slow, pytest.mark.validate
pytestmark = pytest.mark.optimized


def assert_never_crosses(model, motion):
    counts = [int(cloth.count_crossings(model, x)) for x in motion.positions]
    assert max(counts) == crossings(motion.positions[-1], model.faces) == 0
    assert motion.diagnostics.finite.all()


def eased(frames):
    return (1 - np.cos(np.pi * np.arange(1, frames + 1) / frames)) / 2


@SLOW
def test_a_patch_on_another_stays_below_the_friction_angle_and_slides_above_it():
    under = geometry.grid_mesh(16, 6, size=(0.45, 0.15))
    model = cloth.build(
        joined(under, sheet(4, 0.09, at=(0.082, 0.006, 0.068))), self_collision=True
    )

    def slip(degrees):
        sine, cosine = np.sin(np.radians(degrees)), np.cos(np.radians(degrees))
        ground = cloth.PlaneCollider(friction=2.0)
        world = cloth.World(gravity=(9.81 * sine, -9.81 * cosine, 0), colliders=(ground,))
        moves = run(model, JERSEY, world, frames=180).positions - model.rest_positions[None]
        print(f"{degrees}°: {1e3 * moves[-1, 96:, 0].mean():.3f} mm")
        return moves[:, 96:, 0].mean(axis=1)

    for degrees in 10, 22:
        assert abs(slip(degrees)).max() < 2e-4
    assert abs(slip(25)).max() < 1e-3  # at 93% of what friction can hold, it creeps
    assert slip(30)[29] == pytest.approx(9.81 / 8 * (0.5 - 3**0.5 / 4), rel=0.02)


@SLOW
def test_four_pinched_layers_are_carried_and_do_not_cross_however_hard_they_are_crushed():
    turns = (geometry.rotate((0, 1, 0), 0.4 * k) for k in range(4))
    layers = (
        sheet(9, 0.16, at=(0.003 * k, 0.0045 * (k - 1.5), 0), rotation=x)
        for k, x in enumerate(turns)
    )
    model = cloth.build(joined(*layers), self_collision=True)
    carried = np.outer(np.r_[np.zeros(10), 0.1 * eased(30)], [1, 1, 0])
    jaws = [cloth.BoxCollider((0, 0.03 * side, 0), (0.06, 0.02, 0.06)) for side in (1, -1)]
    # The layers and the jaws' own gaps take 20 mm.
    for room, most in (0.016, 1e-3), (0.010, 2e-3), (0.003, 5e-3):
        closing = np.outer((0.02 - room / 2) * np.r_[eased(10), np.ones(30)], [0, -1, 0])
        places = (carried + side * (closing + jaws[0].center) for side in (1, -1))
        controls = cloth.Control(colliders=[replace(jaws[0], center=x) for x in places])
        motion = run(model, COTTON, cloth.World(colliders=jaws), frames=40, controls=controls)
        assert_never_crosses(model, motion)
        slip = abs(motion.positions[-1, 40::81, 0] - motion.positions[9, 40::81, 0] - 0.1).max()
        print(f"{1e3 * room:.0f} mm of room: slip {1e3 * slip:.2f} mm")
        assert slip < most
        assert motion.diagnostics.inside.any() == (room < 0.005)


@SLOW
def test_pieces_that_meet_at_any_speed_keep_their_sides_and_their_momentum():
    tilted = sheet(7, 0.15, at=(0.01, 0.05, 0), rotation=geometry.rotate((1, 0.3, 0.2), 0.3))
    mesh = joined(sheet(8, 0.2), tilted)
    model, masses = cloth.build(mesh, self_collision=True), vertex_areas(mesh.vertices, mesh.faces)
    for speed in 5.0, 20.0, 100.0:
        velocities = np.outer(np.arange(113) >= 64, [0, -speed, 0])
        state = replace(cloth.initial_state(model), velocities=velocities)
        motion = run(model, COTTON, NO_GRAVITY, state, frames=6, check=False)
        assert_never_crosses(model, motion)
        end, expected = np.asarray(motion.velocities[-1]), masses @ velocities
        np.testing.assert_allclose(masses @ end, expected, atol=1e-4 * abs(expected).max())
        assert end[:64, 1].mean() < -0.2 * speed


@SLOW
def test_a_layer_that_is_crushed_between_held_ones_turns_with_them():
    layers = (sheet(4, x, at=(0, 0.004 * (k - 1), 0)) for k, x in enumerate((0.1, 0.07, 0.09)))
    held = [*range(16), *range(32, 48)]
    model = cloth.build(joined(*layers), pinned=held, self_collision=True, thickness=0.004)
    jaws = np.asarray(model.rest_positions[model.pinned])
    pins = [jaws * [1, 1 - 0.75 * x, 1] for x in eased(10)]
    pins += [Rotation.from_rotvec([0, 0, np.pi * x]).apply(pins[-1]) for x in eased(20)]
    controls = cloth.Control(pin_positions=np.array(pins))
    options = {"frames": 30, "substeps": 20, "controls": controls}
    motion = run(model, cloth.Springs(0.2, 20.0), NO_GRAVITY, **options)
    assert_never_crosses(model, motion)
    assert not motion.diagnostics.forced.any()


@LONG
def test_a_sheet_that_is_wrung_through_three_turns_does_not_cross():
    mesh = geometry.grid_mesh(16, 31, size=(0.3, 0.6)).transformed(
        geometry.translate((-0.15, 0, -0.3))
    )
    model = cloth.build(mesh, pinned=[*range(16), *range(480, 496)], self_collision=True)
    ends, share = np.asarray(model.rest_positions[model.pinned]), eased(240)
    pins = [
        Rotation.from_rotvec(np.outer(np.sign(ends[:, 2]), [0, 0, 3 * np.pi * x])).apply(ends)
        * [1, 1, 1 - 0.25 * x]
        for x in share
    ]
    controls = cloth.Control(pin_positions=np.array(pins))
    motion = run(model, COTTON, cloth.World(drag=1.0), frames=240, controls=controls, check=False)
    assert_never_crosses(model, motion)


@LONG
@pytest.mark.usefixtures("samples")
def test_a_sleeve_of_the_t_shirt_is_turned_over_with_no_crossing():
    model = fabric_scenes.shirt_over_table()
    lying = fabric_scenes.dropped(model, COTTON, "xpbd")
    start, turn = lying.positions[model.rest_positions[:, 0].argmax()], np.pi * eased(40)
    way = start[None] + np.stack(
        [0.15 * (np.cos(turn) - 1), 0.1 * np.sin(turn) + turn / 100, 0 * turn], 1
    )
    grasp = cloth.Grasp(way, np.outer(turn, (0, 0, 1)), 0.04, True)
    controls = cloth.Control(grasps=grasp)
    motion = run(model, COTTON, fabric_scenes.TABLE, lying, frames=40, controls=controls)
    assert_never_crosses(model, motion)


@SLOW
def test_pins_that_force_one_layer_through_another_are_reported():
    mesh = joined(sheet(2, 0.2), sheet(2, 0.05, at=(0.02, 0.05, -0.03)))
    model = cloth.build(mesh, pinned=range(8), self_collision=True, thickness=0.004)
    pins = np.asarray(mesh.vertices) - np.outer(np.arange(8) >= 4, [0, 0.1, 0])
    controls = cloth.Control(pin_positions=pins[None])
    with pytest.warns(UserWarning, match="forced the cloth through itself"):
        run(model, cloth.Springs(0.2, 20.0), NO_GRAVITY, frames=1, substeps=9, controls=controls)
