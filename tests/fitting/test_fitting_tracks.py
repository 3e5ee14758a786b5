"""A fabric from a recording."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import run

from jaxsim import cloth, fitting, geometry, io
from jaxsim.fitting._observations.tracks import Markers, Tracks
from jaxsim.fitting._tracking import Timeline, checked_markers

TRUTH, WORLD = cloth.Fabric(0.2, 40.0, 3e-4), cloth.World(drag=1.0)
MESH = geometry.grid_mesh(7, 7, size=(0.3, 0.3))


@pytest.mark.slow
def test_noisy_recording_with_moving_pins_and_uneven_frames_gives_the_fabric():
    model = cloth.build(MESH, pinned=[0, 6])
    path = np.asarray(MESH.vertices)[[0, 6]] + np.arange(1, 31)[:, None, None] * [0, 2e-3, -1e-3]
    controls = cloth.Control(pin_positions=path)
    motion = run(model, TRUTH, WORLD, frames=30, substeps=300, controls=controls)
    kept = np.flatnonzero(np.arange(30) % 4 != 2)
    noise = np.random.default_rng(0).normal(0, 2e-5, (len(kept), 49, 3))
    recording = io.Recording(
        np.asarray(motion.positions)[kept] + noise,
        velocities=np.asarray(motion.velocities)[kept],
        times=np.asarray(motion.times)[kept],
    )
    guess = replace(TRUTH, stretch=40 / 3, bending=9e-4)
    fit = fitting.fabric_from_trajectory(model, guess, WORLD, recording, progress=False)
    np.testing.assert_allclose([fit.fabric.stretch, fit.fabric.bending], [40, 3e-4], rtol=0.05)
    assert fit.reason == "converged"
    assert fit.residual < 0.02
    assert fit.substeps >= cloth.suggest_substeps(model, fit.fabric, tolerance=0.02, solver="auto")
    assert (fit.history[0], fit.history[-1], len(fit.losses)) == (
        guess,
        fit.fabric,
        len(fit.history),
    )
    assert np.sqrt(np.mean(np.sum((fit.after - fit.recorded) ** 2, axis=-1))) == pytest.approx(
        fit.error, rel=1e-3
    )


@pytest.mark.validate
def test_a_weave_is_scaled_as_a_whole():
    def weave(stretch, bending):
        directional = {"weft": stretch / 2, "shear": stretch / 8, "warp_bending": 2 * bending}
        return cloth.Fabric(0.2, stretch, bending, **directional)

    model = cloth.build(MESH, pinned=[0, 6], grain=(1, 0, 0))
    motion = run(model, weave(40.0, 3e-4), WORLD, frames=20, substeps=300)
    found = fitting.fabric_from_trajectory(model, weave(120.0, 1e-4), WORLD, motion, progress=False)
    expected = jax.tree.leaves(weave(40.0, 3e-4))
    np.testing.assert_allclose(jax.tree.leaves(found.fabric), expected, rtol=0.05)


@pytest.mark.slow
def test_free_fall_is_said_not_to_determine_the_fabric():
    model = cloth.build(MESH)
    fall = run(model, TRUTH, WORLD, frames=5, substeps=48)
    with pytest.warns(UserWarning, match="does not determine") as caught:
        fitting.fabric_from_trajectory(model, TRUTH, WORLD, fall, steps=3, progress=False)
    said = " ".join(str(warning.message) for warning in caught)
    assert "does not determine stretch" in said
    assert "does not determine bending" in said


@pytest.mark.parametrize("windowed", [True, False])
def test_the_loss_has_its_gradient_and_curvature(windowed):
    random, rest = np.random.default_rng(0), np.asarray(MESH.vertices, float)
    markers = Markers(random.integers(49, size=(11, 3)), random.dirichlet(np.ones(3), 11))
    slopes, seen = random.normal(0, 1e-3, (4, 2, 49, 3)), random.normal(0, 1e-3, (4, 11, 3))
    seen[1, 2] += 0 if windowed else np.nan
    tracks = Tracks(np.arange(4.0), seen, markers, rest, 0.05, windowed)

    def misfit(point):
        return tracks.compare(np.tensordot(point, slopes, (0, 1)))

    loss, steps = tracks.loss(misfit([0, 0]), slopes, tracks.stages()[-1]), np.eye(2)
    expected = [(loss.value(misfit(h)) - loss.value(misfit(-h))) / 2 for h in steps]
    here = loss.quadratic(misfit([0, 0]))
    np.testing.assert_allclose(here.gradient, expected)
    changes = [loss.quadratic(misfit(h)).gradient - here.gradient for h in steps]
    np.testing.assert_allclose(here.curvature, changes)


def falling(first, frames=20):
    """Positions and velocities of the mesh in free fall, from frame `first` on."""
    t = (np.arange(first, first + frames) / 60)[:, None, None]
    down = np.tile([0, -9.81, 0], (49, 1))
    return np.asarray(MESH.vertices) + down * t**2 / 2, down * t


@pytest.mark.validate
def test_each_window_feels_the_wind_of_its_own_time():
    model = cloth.build(MESH, pinned=[0, 6])
    gusty = replace(WORLD, wind=lambda point, time: jnp.array([0, 4, 1]) * jnp.sin(9 * time))
    motion = run(model, TRUTH, gusty, frames=30, substeps=300)
    guess = replace(TRUTH, stretch=20.0, bending=6e-4)
    fit = fitting.fabric_from_trajectory(model, guess, gusty, motion, progress=False)
    np.testing.assert_allclose([fit.fabric.stretch, fit.fabric.bending], [40, 3e-4], rtol=0.05)


@pytest.mark.validate
def test_a_full_contact_buffer_is_reported():
    model = cloth.build(MESH, pinned=[0, 6], self_collision=True, thickness=0.1, max_contacts=4)
    motion = run(cloth.build(MESH, pinned=[0, 6]), TRUTH, WORLD, frames=2, substeps=50)
    with pytest.warns(UserWarning, match=".") as caught:
        fitting.fabric_from_trajectory(model, TRUTH, WORLD, motion, steps=1, progress=False)
    assert any("Self-collision needed room" in str(each.message) for each in caught)


def timeline(recording):
    model = cloth.build(MESH)
    scene = {"fabric": TRUTH, "world": cloth.World(), "start": cloth.initial_state(model)}
    markers = checked_markers(model, recording, None)
    return Timeline.of(fitting.Experiment(model=model, **scene), recording, markers)


def cut(recording):
    return timeline(recording).windows(np.asarray(MESH.vertices), length=5, count=3)


@pytest.mark.parametrize("first", [0, 1], ids=["with the start", "without it"])
def test_noise_is_measured_and_is_not_taken_for_a_fall(first):
    noisy = np.random.default_rng(0).normal(falling(first)[0], 1e-3)
    found = timeline(io.Recording(noisy))
    assert found.noise == pytest.approx(1e-3, rel=0.2)
    assert found.released
    assert found.times[0] - found.begin == pytest.approx(first / 60)


@pytest.mark.parametrize("first", [0, 1], ids=["with the start", "without it"])
def test_positions_alone_give_one_window_from_the_release(first):
    windows = cut(io.Recording(falling(first)[0]))
    np.testing.assert_array_equal(windows.positions[:, 0], [MESH.vertices])
    np.testing.assert_array_equal(windows.velocities, 0)
    np.testing.assert_allclose(windows.positions[:, 1:], [falling(1, 5)[0]], atol=1e-7)


def test_velocities_give_windows_from_the_release_to_the_end():
    positions, velocities = falling(1)
    windows = cut(io.Recording(positions, velocities=velocities))
    np.testing.assert_allclose(
        windows.velocities[:, 0, 1], -9.81 * np.array([0, 8, 15]) / 60, rtol=1e-6
    )
    np.testing.assert_allclose(windows.positions[-1, -1], positions[-1], atol=1e-7)


def test_clip_that_starts_in_motion_gets_estimated_velocities_and_a_warning():
    with pytest.warns(UserWarning, match="estimated from its frames"):
        windows = cut(io.Recording(falling(10)[0]))
    np.testing.assert_allclose(windows.velocities[0], falling(11)[1][0], rtol=1e-5)


@pytest.mark.parametrize(
    ("positions", "guess", "message"),
    [
        (falling(1)[0][:, :40], TRUTH, "has 40 vertices, but the mesh has 49"),
        (100 * falling(1)[0], TRUTH, "100 times as long"),
        (falling(1, 1)[0], TRUTH, "too few"),
        (falling(1)[0] * np.nan, TRUTH, "nothing but gaps"),
        (falling(1)[0] + np.inf, TRUTH, "frame 0, vertex 0"),
        (falling(1)[0], replace(TRUTH, bending=0.0), "first guess of bending must be positive"),
        (falling(1)[0], replace(TRUTH, stretch=1e12), "over the limit"),
    ],
)
def test_unusable_input_is_named(positions, guess, message):
    with pytest.raises(ValueError, match=message):
        fitting.fabric_from_trajectory(cloth.build(MESH), guess, WORLD, io.Recording(positions))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"markers": [0, 1]}, "for each of the recording's 3 points"),
        ({"markers": [0, 1, 49]}, "markers holds vertex 49"),
        ({"markers": np.eye(3)}, "m from the mesh at rest"),
        ({"markers": [0, 1, 2], "window": 4}, "Leave window and windows out"),
        ({"markers": [48, 47, 46]}, "does not start with the cloth in its starting pose"),
    ],
)
def test_unusable_markers_are_named(options, message):
    recording = io.Recording(falling(1)[0][:, :3])
    with pytest.raises(ValueError, match=message):
        fitting.fabric_from_trajectory(cloth.build(MESH), TRUTH, WORLD, recording, **options)


def test_gaps_are_kept_only_when_asked_for(tmp_path):
    positions = np.ma.masked_greater(falling(1)[0], 0.29)
    with pytest.raises(ValueError, match="must be finite"):
        io.save_trajectory(tmp_path / "take.npz", io.Recording(positions))
    io.save_trajectory(tmp_path / "take.npz", io.Recording(positions), gaps=True)
    with pytest.raises(ValueError, match="must be finite"):
        io.load_trajectory(tmp_path / "take.npz")
    found = io.load_trajectory(tmp_path / "take.npz", gaps=True).positions
    np.testing.assert_array_equal(found, positions.filled(np.nan))
