"""Two deviations cover the truth, for each kind of recording and from different guesses."""

import json
import warnings
from dataclasses import replace

import depth_camera
import jax
import numpy as np
import pytest
from strip_files import document
from takes import cloud_take, marker_take, mask_take

from jaxsim import cloth, fitting, geometry, io, render

pytestmark = pytest.mark.validate
COTTON, RECORDINGS = cloth.FABRICS["cotton"], 20
STIFFNESS = {"stretch": COTTON.stretch, "bending": COTTON.bending}


def assert_covered(fit_of, truth):
    """`fit_of(random, off)` fits a new recording, from a guess that is `off` by up to 3 times."""
    found = []
    for random in map(np.random.default_rng, range(RECORDINGS)):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)
            fit = fit_of(random, 3 ** random.uniform(-1, 1, 3))
        each = [(fit.parameters[name], value) for name, value in truth.items()]
        found.append([(x.value / true - 1, x.uncertainty / true, x.determined) for x, true in each])
        cells = (
            f"{error:+.1%} ± {doubt:.1%}{'?' * (not sure)}" for error, doubt, sure in found[-1]
        )
        print(*cells, fit.reason, len(fit.errors) - 1, sep=", ", flush=True)
    errors, doubts, determined = np.transpose(found)
    covered, determined = abs(errors) < 2 * doubts, determined > 0
    for name, *rows in zip(truth, errors, doubts, covered, determined, strict=True):
        error, doubt, inside, sure = rows
        print(
            f"{name}: determined {sure.sum()}, covered {inside.sum()}, median error "
            f"{np.median(abs(error)):.1%}, median uncertainty {np.median(doubt):.1%}"
        )
    assert covered.mean() >= 0.9
    assert determined.sum() >= RECORDINGS
    assert covered[determined].mean() >= 0.9


def guess(off, fabric=COTTON):
    return replace(fabric, stretch=off[0] * fabric.stretch, bending=off[1] * fabric.bending)


def swing(random, frames):
    """Cotton that is let go at some tilt, and swings from two corners in still air."""
    tilt = geometry.rotate((1, 0, 0), random.uniform(0, 0.8))
    model = cloth.build(geometry.grid_mesh(9, 9, size=(0.3, 0.3)).transformed(tilt), pinned=[0, 8])
    scene = model, COTTON, cloth.World(wind=(0.0, 0.0, 0.0)), cloth.initial_state(model)
    return model, cloth.rollout(*scene, frames=frames, substeps=600, solver="explicit")


def test_markers_with_gaps():
    def fit(random, off):
        model, motion = swing(random, 120)
        recording, markers = marker_take(model, motion.positions, motion.times, random)
        world = cloth.World(wind=cloth.Wind((0.0, 0.0, 0.0), drag=1.2 * off[2], lift=off[2]))
        return fitting.fabric_from_trajectory(
            model, guess(off), world, recording,
            markers=markers, parameters=(*STIFFNESS, "air"), progress=False,
        )  # fmt: skip

    assert_covered(fit, STIFFNESS | {"air": 1.2})


@pytest.mark.parametrize("noise", [2e-5, 1e-3], ids=["in windows", "as one take"])
def test_tracks_of_every_vertex(noise):
    def fit(random, off):
        model, motion = swing(random, 40)
        recording = replace(motion, positions=random.normal(motion.positions, noise))
        world = cloth.World(wind=(0.0, 0.0, 0.0))
        return fitting.fabric_from_trajectory(model, guess(off), world, recording, progress=False)

    assert_covered(fit, STIFFNESS)


def test_clouds_of_a_sheet_that_scipy_has_moved():
    mesh, times = depth_camera.hanging_sheet(7), depth_camera.frame_times(0.6)
    motion, fabric = depth_camera.true_motion(mesh, times), depth_camera.FABRIC
    seen = [points for points, _ in depth_camera.hits(mesh, motion, times)]

    def fit(random, off):
        return fitting.fabric_from_clouds(
            cloth.build(mesh), guess(off, fabric), cloth.World(drag=off[2] * depth_camera.DRAG),
            depth_camera.noisy_clouds(seen, times, seed=random.integers(1000)),
            gripper=depth_camera.gripper_path(0.6), gripper_radius=depth_camera.RADIUS,
            max_points=300, progress=False,
        )  # fmt: skip

    truth = {"stretch": fabric.stretch, "bending": fabric.bending, "drag": depth_camera.DRAG}
    assert_covered(fit, truth)


def test_clouds_of_cotton():
    def fit(random, off):
        model, motion = swing(random, 60)
        poses = np.concatenate([model.rest_positions[None], motion.positions[1::2]])
        clouds = cloud_take(model, poses, np.arange(31) / 30, random)
        world = cloth.World(wind=cloth.Wind((0.0, 0.0, 0.0), drag=1.2 * off[2], lift=off[2]))
        return fitting.fabric_from_clouds(model, guess(off), world, clouds, progress=False)

    assert_covered(fit, STIFFNESS | {"air": 1.2})


def test_masks_of_a_cotton_flag():
    upright = geometry.rotate((1, 0, 0), -np.pi / 2)
    model = cloth.build(
        geometry.grid_mesh(13, 9, size=(0.6, 0.4)).transformed(upright), pinned=[0, 104]
    )
    camera = render.Camera((0.75, 0.75, 1.25), (0.2, 0.1, -0.1), (0, 1, 0), 0.7, 64, 48)

    def fit(random, off):
        heading = random.uniform(0.3, 1.1)
        wind = 3 * np.array([np.cos(heading), 0, -np.sin(heading)])
        motion = cloth.rollout(
            model, COTTON, cloth.World(wind=wind), cloth.initial_state(model),
            frames=18, frame_dt=1 / 24, substeps=1200, solver="explicit",
        )  # fmt: skip
        poses = np.concatenate([model.rest_positions[None], motion.positions])
        video, scene = mask_take(model, poses, np.arange(19) / 24, camera, random)
        return fitting.fabric_from_video(
            model, guess(off), cloth.World(wind=wind * off[2] ** 0.5), video, scene,
            key=jax.random.key(random.integers(1000)), progress=False,
        )  # fmt: skip

    assert_covered(fit, STIFFNESS | {"wind": 3.0})


def test_strips(tmp_path):
    """A fit to strips takes no guess, so each has other noise: in the force, and in its gain."""
    (path := tmp_path / "fabric.json").write_text(json.dumps(document()))
    tests = io.load_fabric_tests(path)

    def fit(random, _):
        def noisy(strip):
            def curve(x):
                forces = random.normal(
                    x.forces * random.normal(1, 0.02), 0.02 * abs(x.forces).max()
                )
                return replace(x, forces=forces)

            moves = {name: (*map(curve, getattr(strip, name)),) for name in ("loading", "relaxing")}
            return replace(strip, **moves)

        strips = {key: noisy(strip) for key, strip in tests.strips.items()}
        return fitting.fabric_from_tests(replace(tests, strips=strips), poisson=0.0).fit

    assert_covered(fit, {"warp": 400, "weft": 400, "shear": 200, "weft_bending": 9e-6})
