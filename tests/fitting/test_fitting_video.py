"""From pixels back to physics, on a small flag over its shadow."""

import json
from dataclasses import replace
from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsim import cloth, fitting, geometry, io, render
from jaxsim.fitting._checkpoint import Checkpoint, Mark
from jaxsim.fitting._film import Exposure
from jaxsim.fitting._least_squares import Progress
from jaxsim.fitting._observations.base import Stage
from jaxsim.fitting._observations.frames import Frames
from jaxsim.geometry import compose, rotate, scale, translate

UPRIGHT = rotate((1, 0, 0), -np.pi / 2)
MESH = geometry.grid_mesh(5, 4, size=(0.6, 0.4)).transformed(
    compose(translate((0, 0.4, 0)), UPRIGHT)
)
MODEL = cloth.build(MESH, pinned=[0, 15])
FABRIC, WIND = cloth.Fabric(0.2, 10.0, 2e-3, damping=4e-3), np.array([1.5, 0, -2.6])
CAMERA = render.Camera((0.75, 1.15, 1.25), (0.2, 0.33, -0.12), (0, 1, 0), 0.8, 32, 24)
SCENE = render.Scene(
    [
        render.Object(MESH, render.Diffuse((0.8, 0.2, 0.1))),
        render.Object(
            geometry.Rectangle(compose(UPRIGHT, scale(9.0))), render.Diffuse(0.5), edges=False
        ),
    ],
    lights=[render.PointLight((-0.5, 3.0, 1.6), 24.0)],
)
FRAMES, FRAME_DT, KEY = 8, 1 / 20, jax.random.key(0)
TIMES = FRAME_DT * np.arange(FRAMES + 1)
OFF = np.log([1.6, 0.6, 1.2], dtype=np.float32)


def physics(point):
    stretch, bending, wind = jnp.exp(point)
    fabric = replace(FABRIC, stretch=FABRIC.stretch * stretch, bending=FABRIC.bending * bending)
    return fabric, cloth.World(wind=wind * WIND)


def posed(vertices):
    flag, ground = SCENE.objects
    return replace(SCENE, objects=[replace(flag, shape=MESH.with_vertices(vertices)), ground])


def motion(point):
    start, options = cloth.initial_state(MODEL), {"substeps": 96, "frame_dt": FRAME_DT}
    return cloth.rollout(MODEL, *physics(point), start, frames=FRAMES, **options).positions


@partial(jax.jit, static_argnames=("samples", "edges"))
def film(point, key, samples=256, edges=None):
    def frame(given):
        counts = {"primary_edge_samples": edges, "secondary_edge_samples": edges}
        return render.image(posed(given[0]), CAMERA, key=given[1], samples=samples, **counts)

    return jax.lax.map(frame, (motion(point), jax.random.split(key, FRAMES)))


@cache
def video(masks=False):
    if not masks:
        frames = film(jnp.zeros(3), jax.random.key(9))
        return io.Video(np.concatenate([frames[:1], frames]), CAMERA, TIMES)
    alone = [render.Scene(posed(x).objects[:1]) for x in [MESH.vertices, *motion(jnp.zeros(3))]]
    frames = [render.layers(each, CAMERA, key=jax.random.key(9), samples=64).mask for each in alone]
    return io.Video(np.stack(frames), CAMERA, TIMES)


def fit(clip, *, scene=SCENE, world=None, key=KEY, **options):
    guess, windy = physics(2 * OFF)
    return fitting.fabric_from_video(
        MODEL, guess, world or windy, clip, scene, key=key, progress=False, **options
    )


@cache
def loss_and_differences():
    """Of half the mean squared miss. A product of two renders keeps their noise out of it."""
    miss, other = (np.float64(film(OFF, jax.random.key(k)) - video().frames[1:]) for k in (1, 2))

    def slope(axis, size, renders):
        step, keys = size * np.eye(3, dtype=np.float32)[axis], jax.random.split(KEY, renders)
        changes = np.array([film(OFF + step, key) - film(OFF - step, key) for key in keys])
        return np.mean(miss * changes) / (2 * size)

    # The fabric moves the picture so little that a difference of single renders is mostly noise.
    slopes = [slope(0, 0.08, 6), slope(1, 0.1, 16), slope(2, 0.02, 1)]
    return np.mean(miss * other) / 2, np.array(slopes)


@pytest.mark.validate
def test_one_gradient_from_pixels_to_physics_matches_differences_only_with_the_edge_terms():
    miss = (film(OFF, jax.random.key(1)) - video().frames[1:]) / video().frames[1:].size

    def change(point, edges=None):
        return jnp.vdot(miss, film(point, KEY, samples=64, edges=edges))

    expected = loss_and_differences()[1]
    reverse, forward = jax.grad(change)(OFF), jax.jacfwd(change)(OFF)
    without = jax.jacfwd(change)(OFF, 0)
    print("differences", expected, "reverse", reverse, "forward", forward, "no edges", without)
    np.testing.assert_allclose(reverse, expected, rtol=0.05)
    np.testing.assert_allclose(forward, reverse, rtol=1e-3)
    assert (np.abs(without / expected - 1) > 0.5).all()


@pytest.mark.validate
def test_the_fits_own_loss_and_gradient_are_unbiased_at_one_sample_a_pixel():
    scene, camera = render.checked_scene(SCENE, CAMERA)
    poses, slopes = np.asarray(motion(OFF)), np.moveaxis(jax.jacfwd(motion)(OFF), -1, 1)
    keys, pixels, losses, gradients = jax.random.split(KEY, 48), video().frames[1:].size, [], []
    for key in keys:
        frames = Frames(
            scene, (camera,) * FRAMES, video().frames[1:], Exposure(1, 2, True, False), key
        )
        loss = frames.loss(misfit := frames.compare(poses), slopes, Stage(FRAMES))
        losses.append(frames.mean_square(misfit))
        gradients.append(loss.quadratic(misfit).gradient * loss.variance / pixels)
    expected, gradient = loss_and_differences()
    np.testing.assert_allclose(np.mean(losses) / 2, expected, rtol=0.05)
    stderr = np.std(gradients, axis=0) / np.sqrt(len(keys))
    assert (abs(np.mean(gradients, axis=0) - gradient) < 4 * stderr).all()
    assert (stderr < 0.1 * abs(gradient)).all()

    # At the truth a plain square would report the renderer's noise.
    at_truth = [
        replace(frames, key=key).compare(np.asarray(motion(np.zeros(3)))) for key in keys[:8]
    ]
    noise = np.mean(frames.misses(at_truth[0]) ** 2)
    assert abs(np.mean([frames.mean_square(misfit) for misfit in at_truth])) < 0.05 * noise


@pytest.mark.slow
def test_masks_give_the_truth_and_an_interrupted_fit_ends_as_if_it_never_stopped(tmp_path):
    clip, path = video(masks=True), tmp_path / "progress.json"
    fine = partial(fit, clip, samples=16)
    whole = fine()
    assert whole.reason == "converged"
    found = [whole.fabric.stretch, whole.fabric.bending, whole.history["wind"][-1]]
    np.testing.assert_allclose(found, [10, 2e-3, np.linalg.norm(WIND)], rtol=0.1)
    assert whole.error < 0.1 * whole.initial_error
    assert whole.after.shape == clip.frames.shape

    calls = iter(range(3))

    def interrupt():
        if next(calls, None) is None:
            raise KeyboardInterrupt

    with pytest.warns(UserWarning, match="interrupted"):
        part = fine(checkpoint=path, before_checkpoint=interrupt)
    saved = len(json.loads(path.read_text())["losses"])
    assert (part.reason, part.after.shape) == ("interrupted", clip.frames.shape)
    assert 0 < saved < len(whole.losses)
    with pytest.raises(ValueError, match=f"{saved} steps of an unfinished fit with other inputs"):
        fine(checkpoint=path, key=jax.random.key(1))
    resumed = fine(checkpoint=path)
    assert (resumed.resumed, resumed.fabric) == (saved, whole.fabric)
    np.testing.assert_array_equal(resumed.losses, whole.losses)


@pytest.mark.slow
def test_without_edge_terms_masks_have_no_gradient_and_the_fit_says_so():
    with pytest.warns(UserWarning, match="does not determine|misses a pixel") as caught:
        stuck = fit(video(masks=True), edges=False)
    assert all(np.ptp(values) == 0 for values in stuck.history.values())
    assert sum("does not determine" in str(each.message) for each in caught) == 3


VERSION_1 = {
    "format": "jaxsim.progress",
    "version": 1,
    "fingerprint": "abc",
    "points": [[0.0], [0.25]],
    "losses": [2.0],
    "stage": 1,
    "stage_steps": 0,
    "curvature": [[3.0]],
}


@pytest.mark.parametrize("more", [{}, {"version": 2, "solver": "auto", "wrinkles": True}])
def test_earlier_versions_of_the_progress_keep_opening(tmp_path, more):
    (path := tmp_path / "progress.json").write_text(json.dumps(VERSION_1 | more))
    for _ in range(2):
        file = Checkpoint(path, Mark("abc", "auto", True) if more else Mark("abc", "xpbd", False))
        found = file.resume(Progress((np.zeros(1),)), (), 9)
        assert file.origin == more.get("version", 1)
        assert found == Progress(([0.0], [0.25]), (2.0,), 1, 0)
        file.save(found)


NOISE = np.random.default_rng(0).uniform(size=(FRAMES + 1, 24, 32, 3))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (json.dumps(VERSION_1), "unfinished fit"),
        (json.dumps(VERSION_1 | {"losses": []}), "damaged"),
        (json.dumps(VERSION_1 | {"version": 4}), "version"),
        (json.dumps(VERSION_1)[:40], "JSON"),
    ],
)
def test_a_checkpoint_that_cannot_be_used_is_left_as_it_is(tmp_path, text, message):
    (path := tmp_path / "progress.json").write_text(text)
    with pytest.raises(ValueError, match=rf"progress\.json.*{message}"):
        fit(io.Video(NOISE, CAMERA, TIMES), checkpoint=path)
    assert path.read_text() == text


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        ({"frames": NOISE[:, :20]}, {}, "frames are 32 × 20 pixels, but the camera is 32 × 24"),
        ({"frames": NOISE[:2]}, {}, "at least 3 frames"),
        ({"frames": NOISE[:5]}, {}, r"video\.times"),
        ({"frames": NOISE[[0] * 9]}, {}, "no motion"),
        ({"frames": 255 * NOISE[..., 0]}, {}, "between 0 and 1"),
        ({"frames": np.uint8(255 * NOISE)}, {}, "linear floats"),
        ({"camera": [CAMERA] * 4}, {}, "9 frames but 4 cameras"),
        ({"camera": replace(CAMERA, target=(9, 1, 9))}, {}, "outside the camera's view"),
        ({"times": TIMES[::-1]}, {}, "increase"),
        ({}, {"scene": replace(SCENE, lights=())}, "no light"),
        ({}, {"scene": replace(SCENE, objects=SCENE.objects[::-1])}, "must be the cloth"),
        ({}, {"parameters": ["stretch", "colour"]}, "must name one or more of"),
        ({}, {"parameters": ["wind"], "world": cloth.World()}, "first guess of the wind"),
        ({}, {"parameters": ["camera"]}, "camera is taken as exact"),
        ({}, {"parameters": ["drag"]}, "first guess of drag"),
    ],
)
def test_bad_input_is_refused_before_any_work(changes, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        fit(replace(io.Video(NOISE, CAMERA, TIMES), **changes), **options)
