"""Cloth against itself."""

from dataclasses import replace

import jax
import numpy as np
import pytest
from scenes import NO_GRAVITY, crossings, joined, run, sheet, speeds, vertex_areas

from jaxsim import cloth, geometry

FABRIC = cloth.Fabric(0.2, 100.0, 1e-5)
FLOOR = cloth.World(colliders=(cloth.PlaneCollider(),), drag=1.0)


def crossings_with_and_without(mesh, **options):
    """The most crossings in any frame, with self-collision and without."""
    counts = []
    for self_collision in (True, False):
        model = cloth.build(mesh, self_collision=self_collision)
        substeps = cloth.suggest_substeps(model, FABRIC)
        motion = run(model, FABRIC, FLOOR, substeps=substeps, **options)
        counts.append(max(crossings(positions, model.faces) for positions in motion.positions))
        if self_collision:
            needed, end = motion.diagnostics.contacts_needed.max(), np.asarray(motion.positions[-1])
    print(f"crossings: {counts}; {needed / len(mesh.vertices):.1f} contacts a vertex")
    return *counts, end


@pytest.mark.slow
def test_ribbon_piles_up_with_no_edge_through_a_triangle():
    upright = np.asarray(geometry.translate((0, 0.02, 0))) @ np.asarray(
        geometry.rotate((1, 0, 0.03), -1.53)
    )
    ribbon = geometry.grid_mesh(5, 60, size=(0.06, 0.9)).transformed(upright)
    with_it, without, end = crossings_with_and_without(ribbon, frames=75)
    assert with_it == 0
    assert without > 20
    assert np.ptp(end, axis=0).max() < 0.5


@pytest.mark.validate
def test_sheet_folded_twice_has_no_edge_through_a_triangle():
    frames = np.arange(190)

    def fold(start, end, first):
        angle = np.pi * (1 - np.cos(np.pi * np.clip((frames - first) / 60, 0, 1))) / 2
        path = np.add(start, np.outer((1 - np.cos(angle)) / 2, np.subtract(end, start)))
        path[:, 1] += 0.12 * np.sin(angle)
        return cloth.Grasp(path, (0, 0, 0), 0.035, (frames >= first) & (frames < first + 62))

    grasps = [fold((-0.2, 0, z), (0.19, 0.025, z), 0) for z in (-0.2, 0.0, 0.2)]
    grasps += [fold((x, 0, -0.2), (x, 0.04, 0.19), 85) for x in (0.03, 0.18)]
    controls = cloth.Control(grasps=grasps)
    with_it, without, end = crossings_with_and_without(
        sheet(20, 0.4), frames=190, controls=controls
    )
    assert with_it == 0
    assert without > 20
    assert np.ptp(end, axis=0).max() < 0.3


def two_pieces(at, rotation, **options):
    mesh = joined(sheet(5, 0.2), sheet(4, 0.12, at=at, rotation=rotation))
    return cloth.build(mesh, self_collision=True, thickness=0.005, **options)


def throw(model, velocity, world=NO_GRAVITY):
    """Half a second in which the second piece starts at `velocity`."""
    velocities = np.vstack([np.zeros((25, 3)), np.tile(velocity, (16, 1))])
    state = replace(cloth.initial_state(model), velocities=velocities)
    return run(model, FABRIC, world, state, frames=30, substeps=36)


TILT = geometry.rotate((1, 2, 0.5), 0.5)


@pytest.mark.parametrize("speed", [1.0, 4.0])
def test_two_free_pieces_collide_and_conserve_momentum(speed):
    model = two_pieces((0.01, 0.06, 0.0), TILT)
    velocity = speed * np.array([0.2, -1.0, 0.1])
    motion = throw(model, velocity)
    masses = vertex_areas(model.rest_positions, model.faces)
    momenta, first = masses @ np.asarray(motion.velocities), masses[25:].sum() * velocity
    print(f"momentum drift: {np.abs(momenta - first).max() / np.linalg.norm(first):.1e}")
    assert np.abs(momenta - first).max() < 1e-4 * np.linalg.norm(first)
    assert masses[:25] @ np.asarray(motion.velocities[-1, :25, 1]) < 0.5 * first[1]
    assert not any(crossings(positions, model.faces) for positions in motion.positions)


def test_edge_stops_at_an_edge_where_no_vertex_meets_a_face():
    flat, upright = (
        sheet(5, 0.2, rotation=geometry.rotate((1, 0, 0), np.pi / 2)),
        geometry.rotate((0, 0, 1), np.pi / 2),
    )
    mesh = joined(flat, sheet(4, 0.12, at=(0.025, 0.18, 0), rotation=upright))
    model = cloth.build(mesh, self_collision=True, thickness=0.005)
    motion = throw(model, (0, -0.3, 0))
    assert not any(crossings(positions, model.faces) for positions in motion.positions)
    assert np.mean(motion.velocities[-1, :25, 1]) < -0.03


@pytest.mark.slow
@pytest.mark.parametrize("friction", [0.0, 0.1, 0.3])
def test_piece_slides_on_another_at_its_thickness_and_slows_by_mu_g(friction):
    model = two_pieces((-0.03, 0.005, 0.003), None, pinned=range(25))
    world = replace(NO_GRAVITY, gravity=(0, -9.81, 0), self_friction=friction)
    motion = throw(model, (0.4, 0, 0), world)
    np.testing.assert_allclose(motion.positions[5, 25:, 1], 0.005, atol=3e-4)
    masses = vertex_areas(model.rest_positions, model.faces)[25:]
    speed = np.average(motion.velocities[5, 25:, 0], weights=masses)
    np.testing.assert_allclose(speed, 0.4 - friction * 0.981, atol=0.02)


def test_cloth_thicker_than_its_triangles_stays_at_rest():
    mesh = joined(sheet(5, 0.2), sheet(4, 0.12, at=(0, 1, 0)))
    motion = throw(cloth.build(mesh, self_collision=True, thickness=0.05), (0, 0, 0))
    assert motion.diagnostics.contacts_needed.min() > 50
    assert speeds(motion).max() < 1e-3


@pytest.mark.parametrize("angle", [0.1, 0.7, np.pi / 2])
def test_cloth_that_starts_through_itself_gets_a_warning_and_is_not_shot_apart(angle):
    model = two_pieces((0.011, 0.002, 0.007), geometry.rotate((1, 0.1, 0.3), angle))
    count = crossings(model.rest_positions, model.faces)
    with pytest.warns(UserWarning, match=f"starts through itself, with {count} crossings"):
        motion = throw(model, (0, 0, 0))
    print(f"fastest vertex: {speeds(motion).max():.2f} m/s")
    assert speeds(motion).max() < 5


@pytest.mark.validate
def test_full_buffer_is_flagged_with_the_capacity_that_it_needed():
    roomy = throw(two_pieces((0.01, 0.06, 0.0), TILT), (0, -1, 0)).diagnostics
    with pytest.warns(UserWarning, match=r"needed room for \d+ contacts, so"):
        full = throw(two_pieces((0.01, 0.06, 0.0), TILT, max_contacts=10), (0, -1, 0)).diagnostics
    first = int(np.argmax(full.overflow))
    assert not roomy.overflow.any()
    np.testing.assert_array_equal(full.overflow, full.contacts_needed > 10)
    np.testing.assert_array_equal(full.contacts_needed[:first], roomy.contacts_needed[:first])
    assert roomy.contacts_needed[first] > 10


@pytest.mark.validate
def test_vmap_gives_each_cloth_the_contacts_that_it_has_alone():
    model = two_pieces((0.01, 0.06, 0.0), TILT)
    states = [
        replace(
            cloth.initial_state(model), velocities=np.repeat([[0, 0, 0], [0, v, 0]], [25, 16], 0)
        )
        for v in (-1.0, -0.5, 1.0)
    ]

    def final(state):
        return run(
            model, cloth.Springs(0.2, 50.0), NO_GRAVITY, state, frames=6, substeps=36
        ).positions[-1]

    batched = jax.vmap(final)(jax.tree.map(lambda *xs: np.stack(xs), *states))
    np.testing.assert_allclose(batched, [final(state) for state in states], atol=2e-4)
