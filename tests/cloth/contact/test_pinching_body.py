"""A body that passes through itself, as an arm does at the armpit."""

from dataclasses import replace

import numpy as np
import pytest
from dressing import trespass
from optional import trimesh

from jaxsim import cloth, geometry


@pytest.mark.slow
@pytest.mark.optimized
def test_cloth_between_two_parts_is_neither_flung_nor_kept():
    """The arm sinks into the trunk at up to 0.3 m/s, and comes out again."""
    for overlap in (0.01, 0.02):
        model, motion = pinched(overlap)
        # A vertex at the rim of the pinch may jerk for a substep, so speeds are over a frame.
        assert np.linalg.norm(np.diff(motion.positions, axis=0), axis=2).max() * 60 < 0.75
        assert cloth.strain(model, motion.positions).major.max() < 0.04
        if overlap == 0.02:
            assert np.linalg.norm(motion.velocities, axis=2).max() < 1.5
    pinched(0.04)


def pinched(overlap):
    balls = trimesh.creation.icosphere(3, 0.15), trimesh.creation.icosphere(2, 0.045)
    trunk, arm = (geometry.triangle_mesh(ball.vertices, ball.faces) for ball in balls)
    times = np.arange(136) / 60
    gaps = 0.04 - (0.04 + overlap) * np.sin(np.pi * np.minimum(times, 0.8) / 0.8) ** 2
    poses = [
        np.r_[
            trunk.vertices - np.float32([[0, 0, 0.15]]),
            arm.vertices + np.float32([[0, 0, 0.045 + x]]),
        ]
        for x in gaps
    ]
    body = geometry.triangle_mesh(poses[0], np.r_[trunk.faces, arm.faces + len(trunk.vertices)])
    flat = geometry.grid_mesh(13, 13, size=(0.24, 0.24))
    x, _, z = np.asarray(flat.vertices).T
    model = cloth.build(
        flat.with_vertices(np.c_[x - 0.12, 0.12 - z, 0 * x + 0.01]), pinned=range(13)
    )
    world = cloth.World(colliders=(cloth.MeshCollider(body),), wind=(0.0, 0.0, 0.0))
    moving = cloth.MeshCollider(replace(body, vertices=np.stack(poses[1:])))
    motion = cloth.rollout(
        model, cloth.FABRICS["cotton"], world, cloth.initial_state(model), frames=135,
        solver="auto", controls=cloth.Control(colliders=(moving,)),
    )  # fmt: skip
    assert trespass(body, motion.positions[-1], np.asarray(model.faces)) == (0, 0)
    # The freed sheet flaps by several centimetres, so one frame does not tell where it hangs.
    assert abs(motion.positions[-60:].mean(axis=0) - model.rest_positions).max() < 0.02
    return model, motion
