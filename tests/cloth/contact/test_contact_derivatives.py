"""Derivatives through contact, wind and grippers, against finite differences."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.tree_util import Partial
from scenes import ball_mesh, bumpy_sheet, joined, run, sheet

from jaxsim import cloth, geometry
from jaxsim.testing import assert_gradients_match

# Springs without hinges compile quickest, and contact does not depend on the material.
SPRINGS, FRAMES = cloth.Springs(0.2, 20.0), 4
CENTER, TURN = np.array([0.14, -0.212, 0.16]), np.array([0.05, 0.3, -0.04])
SURFACE = {"rotation": TURN, "friction": 0.4, "thickness": 0.004}
slow = pytest.mark.slow


def falling(model):
    random = np.random.default_rng(1)
    velocities = random.normal([0.2, -1.0, 0.1], 0.05, model.rest_positions.shape)
    return replace(cloth.initial_state(model), velocities=velocities)


def assert_each_matters_and_matches(simulate, *arguments):
    """A derivative of zero would match too, so each argument must first be seen to act."""
    simulate = jax.jit(simulate)
    leaves, structure = jax.tree.flatten(arguments)
    for index, (path, leaf) in enumerate(jax.tree.leaves_with_path(arguments)):
        if np.issubdtype(np.asarray(leaf).dtype, np.floating):
            changed = jax.tree.unflatten(
                structure, [*leaves[:index], 1.01 * leaf, *leaves[index + 1 :]]
            )
            assert np.abs(simulate(*changed) - simulate(*arguments)).max() > 1e-9, path
    assert_gradients_match(simulate, *arguments, rtol=1e-4)


def collider_of(kind):
    if kind == "plane":
        return cloth.PlaneCollider(
            point=CENTER + np.array([0, 0.19, 0]), normal=np.array([0.05, 1, 0.02]), thickness=0.004
        )
    if kind == "sphere":
        return cloth.SphereCollider(CENTER, 0.2, **SURFACE)
    if kind == "capsule":
        return cloth.CapsuleCollider(CENTER, 0.175, 0.06, **SURFACE)
    if kind == "box":
        return cloth.BoxCollider(CENTER, np.array([0.1, 0.39, 0.12]), **SURFACE)
    if kind == "cylinder":
        return cloth.CylinderCollider(CENTER, 0.06, 0.39, **SURFACE)
    if kind == "mesh":
        return cloth.MeshCollider(ball_mesh(0.205, 2), position=CENTER, **SURFACE)
    axis = np.linspace(-0.3, 0.3, 9)
    values = np.linalg.norm(np.meshgrid(axis, axis, axis), axis=0) - 0.21
    return cloth.SdfCollider(values, np.full(3, -0.3), np.full(3, 0.3), position=CENTER, **SURFACE)


@pytest.mark.parametrize(
    ("kind", "softness"),
    [(kind, None) for kind in ("plane", "capsule", "box", "cylinder", "grid", "mesh")]
    + [("sphere", 0.003)],
)
@slow
def test_derivatives_reach_the_pose_size_friction_and_path_of_a_collider(float64, kind, softness):
    model, collider = cloth.build(bumpy_sheet()), collider_of(kind)
    random = np.random.default_rng(2)

    def wander(leaf):
        if not np.issubdtype(np.asarray(leaf).dtype, np.floating):
            return leaf
        return np.asarray(leaf) + np.cumsum(
            random.normal(0, 5e-4, (FRAMES, *np.shape(leaf))), axis=0
        )

    def simulate(collider, path, softness):
        world = cloth.World(colliders=(collider,), softness=softness)
        controls = cloth.Control(colliders=(path,))
        # A few vertices start inside some of these, so that the way out is differentiated too.
        options = {"frames": FRAMES, "substeps": 6, "controls": controls, "check": False}
        return run(model, SPRINGS, world, falling(model), **options).positions

    path = replace(jax.tree.map(wander, collider), friction=None, thickness=None)
    if kind == "plane":  # its normal has no length to scale, so turn it
        collider, path = (replace(x, normal=x.normal[..., ::2]) for x in (collider, path))
        tilted, upright = (
            simulate,
            lambda x: replace(x, normal=jnp.insert(x.normal, 1, 1.0, axis=-1)),
        )

        def simulate(collider, path, softness):
            return tilted(upright(collider), upright(path), softness)

    assert_each_matters_and_matches(simulate, collider, path, softness)


@slow
def test_derivatives_reach_the_wind_and_the_path_of_a_gripper(float64):
    model, random = cloth.build(bumpy_sheet()), np.random.default_rng(3)

    def gusts(steady, rate, point, time):
        return steady * (1 + jnp.sin(rate * time + point[0]))

    def simulate(wind, position, rotation):
        grasp = cloth.Grasp(position, rotation, 0.13, np.array([False, True, True, False]))
        world, controls = cloth.World(wind=wind), cloth.Control(grasps=grasp)
        return run(model, SPRINGS, world, frames=FRAMES, substeps=6, controls=controls).positions

    wind = cloth.Wind(Partial(gusts, np.array([2.0, 1.0, -0.5]), 20.0))
    position, rotation = random.normal(0, 0.005, (FRAMES, 3)), random.normal(0, 0.1, (FRAMES, 3))
    assert_each_matters_and_matches(simulate, wind, position, rotation)


@slow
def test_derivatives_pass_through_self_collision(float64):
    lower = sheet(4, 0.3, at=(0.15, -0.035, 0.15), rotation=geometry.rotate((0.1, 1, 0.05), 0.4))
    model = cloth.build(joined(bumpy_sheet(), lower), pinned=[16, 19, 28, 31], self_collision=True)

    def simulate(friction, thickness, velocities, rest):
        thick = replace(model, thickness=thickness, rest_positions=rest)
        state = replace(cloth.initial_state(model), velocities=velocities)
        return run(
            thick, SPRINGS, cloth.World(self_friction=friction), state, frames=FRAMES, substeps=6
        ).positions

    velocities = falling(model).velocities * (np.arange(32) < 16)[:, None]
    assert_each_matters_and_matches(simulate, 0.3, 0.012, velocities, model.rest_positions)


@pytest.mark.validate
def test_gradient_of_every_feature_together_lowers_for_a_gpu_with_no_callback():
    model = cloth.build(bumpy_sheet(), self_collision=True)
    colliders = tuple(map(collider_of, ("sphere", "box", "grid", "mesh")))
    controls = cloth.Control(grasps=cloth.Grasp((0, 0, 0), (0, 0, 0), 0.1, True))

    def height(wind):
        world = cloth.World(colliders=colliders, wind=wind, softness=0.01)
        return run(model, SPRINGS, world, frames=2, substeps=2, controls=controls).positions.sum()

    program = jax.export.export(jax.jit(jax.grad(height)), platforms=["cuda"])(
        jnp.ones(3)
    ).mlir_module()
    assert "stablehlo.while" in program
    assert "custom_call" not in program
    assert "stablehlo.dot" not in program
