"""A fit to a video whose light, camera and start are not known."""

from dataclasses import replace
from functools import cache

import jax
import numpy as np
import pytest
from printed_sheet import CAMERA, MESH, PINS, filmed, plain, swung

from jaxsim import cloth, fitting, geometry, io, viz
from jaxsim.fitting._experiment import as_seen, first_state, world_at
from jaxsim.fitting._from_footage import _footage, true_camera, unseen
from jaxsim.fitting._observations.base import Stage
from jaxsim.fitting._simulators.base import Report
from jaxsim.fitting._simulators.motion import Motion
from jaxsim.fitting._unknowns import Unknowns, varied

MODEL, COTTON = cloth.build(MESH, pinned=PINS), cloth.FABRICS["cotton"]
ANGLES = 0.06 * np.arange(9)
EXPERIMENT = fitting.Experiment(
    model=MODEL, fabric=COTTON, world=cloth.World(wind=(0.0, 0.0, 2.0)),
    start=cloth.initial_state(MODEL), camera_pivot=np.array([0.2, -0.2, 0.0]),
    camera_axis=np.subtract(CAMERA.target, CAMERA.origin) / np.sqrt(0.7125),
    camera_shift=np.array([0.02, -0.01, 0.03]), camera_turn=np.array([0.03, 0.05, -0.02]),
    camera_zoom=1.1,
)  # fmt: skip


@cache
def video():
    return filmed(swung(ANGLES)).checked()


def with_a_hand_and_a_wall(clip):
    """The hand crosses the sheet's lower edge."""
    wall = np.random.default_rng(0).uniform(size=(28, 32, 3)).repeat(4, 0).repeat(4, 1)
    frames, masks = np.where(clip.masks[..., None] > 0, clip.frames, wall), clip.masks.copy()
    for i in range(len(frames)):
        frames[i, 70:, 30 + 5 * i : 45 + 5 * i] = wall[:42, :15]
        masks[i, 70:, 30 + 5 * i : 45 + 5 * i] = 0
    return replace(clip, frames=np.float32(frames), masks=masks)


@pytest.mark.parametrize("kept", ["frames and masks", "frames", "masks"])
def test_a_swing_is_measured_past_a_hand_a_wall_and_a_changing_exposure(kept):
    clip = with_a_hand_and_a_wall(video())
    if kept != "frames and masks":
        clip = replace(clip, frames=getattr(clip, kept), masks=None)
    footage, factor = _footage(clip, EXPERIMENT), 0.6
    for _ in range(8):
        ahead, here, behind = (swung((factor + x) * ANGLES) for x in (0.01, 0, -0.01))
        misfit, slopes = footage.compare(here), (ahead - behind)[:, None] / 0.02
        loss = footage.loss(misfit, slopes, Stage(len(ANGLES)))
        quadratic = loss.quadratic(misfit)
        if factor == 0.6:
            rise = loss.value(misfit._replace(poses=ahead)) - loss.value(
                misfit._replace(poses=behind)
            )
            assert quadratic.gradient[0] == pytest.approx(rise / 0.02, rel=0.03)
        factor -= quadratic.gradient[0] / quadratic.curvature[0, 0]
    assert factor == pytest.approx(1, abs=0.05)


def test_the_fitted_camera_sees_the_cloth_as_the_given_one_sees_its_distortion():
    poses = swung(ANGLES)
    seen = as_seen(EXPERIMENT, poses)
    expected = CAMERA.project(seen)
    np.testing.assert_allclose(true_camera(EXPERIMENT, CAMERA).project(poses), expected, atol=2e-3)
    np.testing.assert_allclose(unseen(EXPERIMENT, seen), poses, atol=1e-6)


def test_a_cameras_matrix_projects_as_it_does():
    camera = replace(CAMERA, shift=(3.0, -2.0), aspect=1.1, skew=0.02)
    image = np.c_[MESH.vertices, np.ones(49)] @ np.asarray(camera.matrix()).T
    np.testing.assert_allclose(
        image[:, :2] / image[:, 2:], camera.project(MESH.vertices), atol=1e-3
    )


def test_slopes_by_the_camera_and_the_lead_match_differences():
    poses, times = np.float64(swung(ANGLES)), np.array([0.07, 0.15])
    motion = Motion(0.0, np.arange(9) / 30, poses, poses[:, None][:, :0], Report())
    unknowns = Unknowns(("camera_shift", "camera_turn", "camera_zoom", "lead"), EXPERIMENT)

    def seen(point):
        experiment = unknowns.experiment(point)
        return as_seen(experiment, motion.at(times + experiment.lead))

    expected = np.stack([(seen(x) - seen(-x)) / 2e-4 for x in 1e-4 * np.eye(8)], axis=1)
    np.testing.assert_allclose(
        unknowns.moves(EXPERIMENT, motion, times, motion), expected, atol=1e-7
    )


def test_gusts_tilt_and_the_start_change_what_they_name_in_both_modes():
    shapes = np.float32(np.random.default_rng(0).normal(size=(1, 49, 3)))
    own = fitting.Disturbance(
        shapes=shapes, pose=np.zeros(1), velocity=np.zeros(1), gusts=np.zeros((1, 2)),
        window=np.float32([1, 3]),
    )  # fmt: skip
    experiment = replace(EXPERIMENT, disturbance=own)
    rows = tuple(
        Unknowns(("tilt", "start_pose", "start_velocity", "gusts"), experiment).rows.items()
    )

    def effects(point):
        changed = varied(rows, experiment, point)
        state, world = first_state(changed, []), world_at(changed, np.float32(1 + 2 / 3))
        return world.gravity, state.positions[9], state.velocities[9], world.wind.velocity

    expected = np.zeros((4, 3, 6))
    expected[0, [0, 2], [0, 1]], expected[3, [0, 2], [4, 5]] = 0.03 * 9.81, 0.3 * np.cos(np.pi / 3)
    expected[1, :, 2], expected[2, :, 3] = 0.02 * shapes[0, 9], 0.15 * shapes[0, 9]
    for jacobian in (jax.jacfwd, jax.jacrev):
        found = jax.jit(jacobian(effects))(np.zeros(6, np.float32))
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_an_experiment_keeps_its_disturbance_in_a_file(tmp_path):
    arrays = {"pose": np.ones(1), "velocity": np.ones(1), "gusts": np.eye(2), "window": np.ones(2)}
    own = fitting.Disturbance(shapes=np.ones((1, 49, 3)), **arrays)
    fitting.save_experiment(tmp_path / "a.npz", replace(EXPERIMENT, disturbance=own), MESH)
    loaded = fitting.load_experiment(tmp_path / "a.npz")
    assert loaded.camera_zoom == 1.1
    np.testing.assert_array_equal(loaded.disturbance.gusts, np.eye(2))


def test_the_overlay_draws_the_border_where_the_camera_sees_it():
    black = replace(video(), frames=0 * video().frames)
    drawn = viz.draw_on_video(black, MESH, swung(ANGLES[:5]))
    assert drawn.shape == (5, 112, 128, 3)
    x, y = np.int32(CAMERA.project(swung(ANGLES)[4, 45]))
    assert drawn[4, y - 1 : y + 2, x, 2].sum() > 0.9
    assert not drawn[4, y + 3 :, x].any()


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda x: {"masks": x.masks[:3]}, {}, "a mask for each colour frame"),
        (lambda x: {"masks": 0 * x.masks}, {}, "first mask is empty"),
        (lambda x: {"masks": 1 - x.masks}, {}, "Invert the masks"),
        (lambda x: {"frames": plain(x), "masks": None}, {}, "plain cloth needs masks"),
        (lambda x: {}, {"known": ["light"]}, "known may name camera"),
        (lambda x: {}, {"edges": False}, "needs a scene"),
    ],
)  # fmt: skip
def test_bad_input_is_refused_before_any_simulation(change, options, message):
    clip = replace(video(), **change(video()))
    with pytest.raises(ValueError, match=message):
        fitting.fabric_from_video(MODEL, COTTON, EXPERIMENT.world, clip, **options)


@pytest.mark.validate
@pytest.mark.parametrize("seed", [0, 1])
def test_cotton_from_a_phones_video_with_a_rough_camera_and_a_late_start(seed, tmp_path):
    pytest.importorskip("mitsuba")
    import video_clips

    shot, factor = video_clips.late(), 2.5 ** (-1) ** seed
    video_clips.save(shot, tmp_path)
    camera = video_clips.roughly(shot.camera, seed)
    clip = io.load_video(tmp_path / "clip.mp4", camera=camera, masks=tmp_path / "masks")
    guess = replace(COTTON, stretch=800 * factor, bending=1e-5 / factor, shear=6 * factor)
    wind = np.asarray(geometry.rotate((0, 1, 0), 0.3))[:3, :3] @ video_clips.WIND / factor**0.56
    with pytest.warns(UserWarning, match="does not determine"):
        fit = fitting.fabric_from_video(
            cloth.build(shot.mesh, pinned=shot.pinned), guess, cloth.World(wind=wind), clip
        )
    for name in ("stretch", "bending", "shear"):
        found = fit.parameters[name]
        assert not found.determined or found.value == pytest.approx(getattr(COTTON, name), rel=0.2)
    miss = np.linalg.norm(fit.world.wind.velocity - video_clips.WIND)
    assert miss < 0.1 * np.linalg.norm(video_clips.WIND)
