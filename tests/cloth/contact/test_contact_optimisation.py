"""Whole optimisations through contact and wind."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scenes import crossings, run, sheet

from jaxsim import cloth, geometry, optimize

FABRIC = cloth.Fabric(0.2, 50.0, 1e-5, damping=1e-3)
pytestmark = pytest.mark.validate


def descend(loss, start, rate, steps, **options):
    optimizer = optax.adam(optax.cosine_decay_schedule(rate, steps), b1=0.7, b2=0.9)
    return optimize.minimize(loss, start, optimizer, steps=steps, progress=False, **options)


def test_friction_is_recovered_within_5_percent_from_the_closed_form_of_a_slide():
    slope, friction, times = 0.5, 0.35, np.arange(1, 21) / 60
    tilt = geometry.rotate((0, 0, 1), -slope)
    downhill, up = np.asarray(tilt)[:3, :2].T
    model = cloth.build(sheet(6, 0.2, at=0.052 * up, rotation=tilt), thickness=0.002)
    travel = 9.81 * (np.sin(slope) - friction * np.cos(slope)) * times**2 / 2
    recorded = np.asarray(model.rest_positions) + travel[:, None, None] * downhill

    def loss(friction):
        ramp = cloth.BoxCollider((0, 0, 0), (2, 0.1, 1), rotation=(0, 0, -slope), friction=friction)
        motion = run(
            model, cloth.Springs(0.2, 20.0), cloth.World(colliders=(ramp,)), frames=20, substeps=24
        )
        return 1e4 * jnp.mean((motion.positions - recorded) ** 2)

    found = descend(loss, 0.12, 0.15, 60, positive=True).params
    print(f"friction: {found / friction:.4f} of the truth")
    np.testing.assert_allclose(found, friction, rtol=0.05)


def test_wind_is_recovered_within_5_percent_from_a_flag_with_finer_substeps():
    flag = sheet(10, 0.4, rotation=geometry.rotate((1, 0, 0), np.pi / 2))
    model, wind = cloth.build(flag, pinned=range(0, 100, 10)), np.array([4.0, 0.5, 2.0])

    def wave(wind, substeps):
        return run(model, FABRIC, cloth.World(wind=wind), frames=15, substeps=substeps).positions

    recorded = wave(wind, 188)
    found = descend(
        lambda w: 1e4 * jnp.mean((wave(w, 47) - recorded) ** 2), jnp.array([1.5, 0, 1.0]), 0.4, 60
    ).params
    error = np.linalg.norm(found - wind) / np.linalg.norm(wind)
    print(f"wind: {found}, {error:.2%} off")
    assert error < 0.05


def test_towel_is_folded_to_within_2_cm_from_a_path_that_misses_by_10():
    model = cloth.build(sheet(16, 0.4), self_collision=True)
    towel = cloth.Fabric(0.2, 50.0, 1e-4, damping=5e-3)
    rest, frames = np.asarray(model.rest_positions), np.arange(52)
    corners, targets = np.array([0, 240, 15, 255]), rest[[15, 255, 15, 255]]
    phase = (1 - np.cos(np.pi * np.clip(frames / 40, 0, 1)))[:, None] / 2

    def carry(corner, end):
        travel = jnp.insert(end, 1, 0.012) - rest[corner]
        path = rest[corner] + np.sin(np.pi * phase) * [0, 0.12, 0] + phase * travel[None]
        return cloth.Grasp(path, (0, 0, 0), 0.01, frames < 44)

    def fold(ends, softness=0.002):
        world = cloth.World(
            colliders=(cloth.PlaneCollider(friction=0.8),), drag=3.0, softness=softness
        )
        grasps = [carry(corner, end) for corner, end in zip(corners[:2], ends, strict=True)]
        controls = cloth.Control(grasps=grasps)
        return run(model, towel, world, frames=52, substeps=35, controls=controls).positions

    start = targets[:2, ::2] + np.float32([[-0.16, 0.05], [-0.12, 0.04]])
    found = optimize.minimize(
        lambda ends: jnp.sum((fold(ends)[-1, corners] - targets) ** 2),
        start,
        optax.chain(optax.clip(0.1), optax.sgd(0.35)),
        steps=9,
        progress=False,
    )
    first, last = (np.asarray(fold(ends, None)) for ends in (start, found.params))
    before, after = (np.linalg.norm(x[-1, corners] - targets, axis=1) for x in (first, last))
    print(f"corners' misses: from {np.round(100 * before, 1)} to {np.round(100 * after, 1)} cm")
    assert before[:2].min() > 0.1
    assert after.max() < 0.02
    assert not any(crossings(positions, model.faces) for positions in last)


def test_softness_finds_a_push_that_hard_contact_has_no_gradient_for():
    """A paddle stops 1 cm short of a patch of cloth, which it should push 5 cm along the floor."""
    model, share = cloth.build(sheet(6, 0.1), thickness=0.002), np.minimum(np.arange(1, 31) / 24, 1)
    paddle = cloth.BoxCollider((-0.11, 0.0, 0.0), (0.04, 0.2, 0.3), friction=0.0)

    def miss(stroke, softness):
        path = np.array([paddle.center]) + stroke * np.outer(
            np.sin(np.pi * share / 2) ** 2, [1, 0, 0]
        )
        world = cloth.World(colliders=(cloth.PlaneCollider(), paddle), softness=softness)
        controls = cloth.Control(colliders=(None, replace(paddle, center=path)))
        motion = run(
            model, cloth.Springs(0.2, 20.0), world, frames=30, substeps=24, controls=controls
        )
        return motion.positions[-1, :, 0].mean() - 0.05

    slope = jax.jit(jax.value_and_grad(miss))

    def solve(softnesses):
        stroke = jnp.float32(0.028)
        for softness in softnesses:
            error, gradient = slope(stroke, softness)
            stroke -= 0.01 * jnp.sign(error * gradient) * jnp.minimum(abs(error) / 0.02, 1)
        return abs(float(slope(stroke, 0.0)[0]))

    hard, soft = solve([0.0] * 20), solve([0.005] * 10 + [0.0] * 10)
    print(f"miss: {1e3 * hard:.2f} mm hard, {1e3 * soft:.2f} mm softened first")
    assert hard > 0.049
    assert soft < 0.001
