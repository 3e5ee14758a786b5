"""Grippers, and controls that a policy chooses."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scenes import run, sheet

from jaxsim import cloth, geometry, nn
from jaxsim.testing import assert_gradients_match

FABRIC, WORLD = cloth.Fabric(0.2, 100.0, 0.0), cloth.World(colliders=(cloth.PlaneCollider(),))
CORNER, HELD = np.array([-0.14, 0.01, -0.14]), [0, 1, 5]


def pick_and_drop():
    """It reaches a corner, closes in frame 5, lifts and turns, and opens in frame 30."""
    frames = np.arange(60)
    lifted = np.clip(frames - 4, 0, 25) / 25
    path = (
        CORNER
        + np.outer(np.maximum(4 - frames, 0), [0.03, 0, 0.03])
        + np.outer(lifted, [0.1, 0.2, 0])
    )
    return cloth.Grasp(path, np.outer(lifted, [0, 0.6, 0.8]), 0.08, (frames >= 5) & (frames < 30))


def test_gripper_closes_on_what_is_in_reach_carries_it_rigidly_and_lets_go():
    model, grasp = cloth.build(sheet(5, 0.3)), pick_and_drop()
    motion = run(model, FABRIC, WORLD, frames=60, substeps=24, controls=cloth.Control(grasps=grasp))
    positions, rest = np.asarray(motion.positions), np.asarray(model.rest_positions)
    np.testing.assert_allclose(positions[4], rest, atol=1e-6)
    turn = np.asarray(geometry.rotate((0, 0.6, 0.8), 1.0))[:3, :3]
    misses = np.linalg.norm(positions[29] - grasp.position[29] - (rest - CORNER) @ turn.T, axis=1)
    assert np.flatnonzero(misses < 1e-6).tolist() == HELD
    assert positions[-1, HELD, 1].min() < 0.01 < 0.15 < positions[29, HELD, 1].min()
    assert not motion.final_state.grips[0].held.any()


@pytest.mark.validate
def test_held_vertices_pull_the_cloth_as_pins_do_and_steps_keep_the_hold():
    mesh, lift = sheet(5, 0.3), np.outer(np.arange(10) / 100, [0, 1, 0])
    pins = cloth.Control(pin_positions=np.asarray(mesh.vertices)[HELD] + lift[:, None])
    pinned = run(
        cloth.build(mesh, pinned=HELD), FABRIC, WORLD, frames=10, substeps=24, controls=pins
    )
    model = cloth.build(mesh)
    state = cloth.initial_state(model)
    for offset in lift:
        control = cloth.Control(grasps=[cloth.Grasp(CORNER + offset, (0, 0, 0), 0.08, True)])
        state, _ = cloth.step(model, FABRIC, WORLD, state, substeps=24, control=control)
    np.testing.assert_allclose(state.positions, pinned.positions[-1], atol=1e-5)
    assert np.flatnonzero(state.grips[0].held).tolist() == HELD


def steer(carry, state, frame):
    """A network moves a gripper by what it sees of the far corner."""
    layers, position = carry
    position += 0.01 * nn.mlp(layers, jnp.append(state.positions[24], state.time))
    grasp = cloth.Grasp(position, jnp.zeros(3), 0.08, frame < 8)
    return (layers, position), cloth.Control(grasps=(grasp,))


@pytest.mark.slow
def test_policy_gives_the_motion_of_asking_it_before_each_step():
    model = cloth.build(sheet(5, 0.3))
    carry, state = (
        (nn.init_mlp(jax.random.key(0), (4, 8, 3)), jnp.float32(CORNER)),
        cloth.initial_state(model),
    )
    whole = run(model, FABRIC, WORLD, frames=10, substeps=24, controls=cloth.Policy(steer, carry))
    for frame in range(10):
        carry, control = steer(carry, state, frame)
        state, _ = cloth.step(model, FABRIC, WORLD, state, substeps=24, control=control)
    chex.assert_trees_all_close(
        (whole.carry, whole.positions[-1]), (carry, state.positions), atol=1e-5
    )
    assert np.abs(state.positions - model.rest_positions).max() > 0.005


@pytest.mark.validate
def test_gradient_reaches_the_weights_of_a_policy(float64):
    model = cloth.build(sheet(5, 0.3))

    def final(layers):
        policy = cloth.Policy(steer, (layers, CORNER))
        springs = cloth.Springs(0.2, 20.0)
        return run(
            model, springs, replace(WORLD, colliders=()), frames=10, substeps=8, controls=policy
        ).positions

    layers = jax.tree.map(jnp.float64, nn.init_mlp(jax.random.key(0), (4, 8, 3)))
    assert_gradients_match(final, layers, rtol=1e-4)
