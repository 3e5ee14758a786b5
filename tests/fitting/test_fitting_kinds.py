"""What can be fitted follows the physics, and not the kind of recording."""

import json
from dataclasses import replace
from functools import cache, partial

import jax
import numpy as np
import pytest
from takes import cloud_take, marker_take, mask_take

from jaxsim import cloth, fitting, geometry, io, render
from jaxsim.fitting._simulators.base import Report
from jaxsim.fitting._simulators.motion import Motion
from jaxsim.fitting._unknowns import TABLE, Unknowns, varied

MODEL = cloth.build(geometry.grid_mesh(5, 5, size=(0.24, 0.24)), grain=(1, 0, 0))
FABRIC = cloth.Fabric(0.3, 10.0, 2e-4, damping=0.01, warp=4.0, warp_bending=4e-4, wrinkles=False)
TIMES = np.arange(145) / 120
CAMERA = render.Camera((0.5, 0.45, 0.6), (0.03, 0.12, 0.05), (0, 1, 0), 0.8, 96, 72)
TRUTH = {"warp": 4.0, "bending": 2e-4, "damping": 0.01, "air": 1.2, "wind": 1.5, "friction": 0.5}


def world(friction=0.5, wind=1.5, air=1.2):
    floor = cloth.PlaneCollider(friction=friction)
    wind = cloth.Wind((0.6 * wind, 0.0, -0.8 * wind), drag=air, lift=air / 1.2)
    return cloth.World(colliders=(floor,), wind=wind)


@cache
def lifted():
    """A corner is dragged along the floor, lifted into the wind and bounced."""
    slide, lift = (
        0.5 - 0.5 * np.cos(np.pi * np.clip(x, 0, 1)) for x in (TIMES / 0.4, TIMES / 0.4 - 1)
    )
    bounce = 0.02 * np.sin(4 * np.pi * np.clip(TIMES - 0.8, 0, 1)) ** 2
    path = np.c_[-0.1 * slide, 0.3 * lift + bounce, 0.05 * lift]
    controls = cloth.Control(grasps=cloth.Grasp(path[1:], (0, 0, 0), 0.07, True))
    start = cloth.initial_state(MODEL)
    options = {"frames": 144, "frame_dt": 1 / 120, "substeps": 168, "controls": controls}
    motion = cloth.rollout(MODEL, FABRIC, world(), start, **options, solver="explicit")
    gripper = io.GripperPath(TIMES, path, 0 * path, TIMES >= 0)
    return gripper, np.concatenate([start.positions[None], motion.positions])[::4], TIMES[::4]


def door(kind):
    (gripper, *motion), random = lifted(), np.random.default_rng(0)
    if kind == "tracks":
        recording, markers = marker_take(MODEL, *motion, random, noise=3e-4)
        fit = partial(fitting.fabric_from_trajectory, recording=recording, markers=markers)
    elif kind == "clouds":
        fit = partial(
            fitting.fabric_from_clouds, clouds=cloud_take(MODEL, *motion, random, noise=5e-4)
        )
    else:
        video, scene = mask_take(MODEL, *motion, CAMERA, random)
        fit = partial(fitting.fabric_from_video, video=video, scene=scene, key=jax.random.key(0))
    guess = replace(FABRIC, warp=6.0, bending=3e-4, warp_bending=6e-4, damping=0.015)
    return partial(
        fit, MODEL, guess, world(friction=0.3, wind=1.2, air=1.6),
        gripper=gripper, gripper_radius=0.07, parameters=(*TRUTH, "heading"), progress=False,
    )  # fmt: skip


KINDS = [
    pytest.param("tracks", marks=[pytest.mark.slow, pytest.mark.optimized]),
    pytest.param("clouds", marks=pytest.mark.validate),
    pytest.param("video", marks=pytest.mark.validate),
]


@pytest.mark.filterwarnings("ignore:The recording does not determine")
@pytest.mark.parametrize("kind", KINDS)
def test_a_weave_damping_air_wind_and_friction_come_from_a_grippers_take(kind, tmp_path):
    fit = partial(door(kind), checkpoint=tmp_path / "progress.json")
    whole = fit(checkpoint=None)
    whole.save(tmp_path / "fabric.json")
    saved = json.loads((tmp_path / "fabric.json").read_text())["fit"]["parameters"]
    print(saved)
    for name, value in (TRUTH | {"heading": 0.0}).items():
        assert abs(saved[name]["value"] - value) < 3 * (saved[name]["uncertainty"] or np.inf), name
    assert all(saved[name]["determined"] for name in ("warp", "wind", "friction", "heading"))
    assert whole.error < 0.5 * whole.initial_error
    assert len(fitting.predict(whole.experiment, lifted()[0]).times) == 73

    with pytest.warns(UserWarning, match="used all its steps"):
        fit(steps=len(whole.errors) - 2)
    resumed = fit()
    assert resumed.resumed == len(whole.errors) - 2
    np.testing.assert_array_equal(resumed.errors, whole.errors)
    assert resumed.parameters["warp"].uncertainty == whole.parameters["warp"].uncertainty


def gust(point, time):
    return point[::-1] * time


@pytest.mark.parametrize("wind", [(1.0, 0.5, -2.0), gust], ids=["steady", "a function"])
def test_each_row_of_the_table_has_the_derivative_of_its_own_change(wind, float64):
    hold = fitting.Hold.of([0, 4], MODEL.rest_positions, (0, 1, 0), (0, 0, 1))
    guess = fitting.Experiment(
        model=MODEL, fabric=FABRIC, world=replace(world(), wind=wind, drag=1.0),
        start=cloth.initial_state(MODEL), holds=(hold,),
        disturbance=fitting.Disturbance(
            shapes=np.ones((1, *MODEL.rest_positions.shape)), pose=np.zeros(1),
            velocity=np.zeros(1), gusts=np.zeros((1, 2)), window=np.array([0.0, 1.0]),
        ),
    )  # fmt: skip
    unknowns = Unknowns((*TABLE,), guess)

    def numbers(point):
        changed = varied((*unknowns.rows.items(),), guess, point)
        flow = changed.world.wind.velocity
        flow = flow(jax.numpy.array([1.0, 2.0, 3.0]), 0.5) if callable(flow) else flow
        parts = changed.fabric, changed.world.colliders, changed.world.drag, changed.holds, flow
        parts += changed.world.gravity, changed.disturbance
        return jax.numpy.concatenate(
            [jax.numpy.asarray(x, float).ravel() for x in jax.tree.leaves(parts)]
        )

    point = np.random.default_rng(0).normal(0, 0.3, len(unknowns.owners))
    steps = 1e-6 * np.eye(len(point))
    expected = np.transpose([(numbers(point + h) - numbers(point - h)) / 2e-6 for h in steps])
    for jacobian in jax.jacfwd, jax.jacrev:
        np.testing.assert_allclose(
            jax.jit(jacobian(numbers))(point), expected, rtol=1e-5, atol=1e-8
        )

    def values(point):
        return np.concatenate([np.ravel(x) for x in unknowns.values(point).values()])

    rates = (values(point + 1e-6) - values(point - 1e-6)) / 2e-6
    np.testing.assert_allclose(unknowns.rates(point), rates, rtol=1e-6)


def test_a_motion_is_interpolated_between_uneven_frames():
    knots = np.r_[0, np.random.default_rng(0).uniform(0.005, 0.02, 40).cumsum()]
    motion = Motion(7.0, knots, np.sin(5 * knots), knots, Report())
    times = np.linspace(knots[1], knots[-2], 99)
    np.testing.assert_allclose(motion.at(7 + knots), motion.positions, atol=1e-12)
    np.testing.assert_allclose(motion.at(7 + times), np.sin(5 * times), atol=1e-3)
    slopes = (motion.at(7 + times + 1e-7) - motion.at(7 + times - 1e-7)) / 2e-7
    np.testing.assert_allclose(motion.velocities_at(7 + times), slopes, atol=1e-4)
