"""`derivative="smooth"`: the same values, two modes that agree, and the trend of whole runs."""

from dataclasses import replace

import chex
import fabric_scenes
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from scenes import bumpy_sheet, run

from jaxsim import cloth, optimize

JERSEY = cloth.FABRICS["jersey"]
SOLVERS = ("auto", "xpbd", "global")
SLOW, LONG = pytest.mark.slow, pytest.mark.validate


@pytest.mark.parametrize(
    "solver", [pytest.param(x, marks=SLOW if x == "auto" else LONG) for x in SOLVERS]
)
def test_values_are_the_same_and_the_modes_are_each_others_transpose(float64, solver):
    model, random = cloth.build(bumpy_sheet(), pinned=[0, 3]), np.random.default_rng(0)
    start = cloth.initial_state(model)
    options = {"frames": 12, "substeps": 24, "solver": solver}

    def pose(inputs, derivative="smooth"):
        state, fabric = replace(start, velocities=inputs[0]), inputs[1]
        return run(model, fabric, cloth.World(), state, derivative=derivative, **options).positions

    inputs = random.normal(0, 0.1, (16, 3)), JERSEY
    change = jax.tree.map(lambda x: x * random.normal(size=np.shape(x)), inputs)
    values, forward = jax.jvp(pose, (inputs,), (change,))
    weights = random.normal(size=values.shape)
    (backward,) = jax.vjp(pose, inputs)[1](weights)
    np.testing.assert_allclose(values, pose(inputs, "exact"), atol=1e-10)
    np.testing.assert_allclose(
        optax.tree_utils.tree_vdot(backward, change), np.vdot(weights, forward), rtol=1e-8
    )


def test_a_throw_keeps_its_exact_derivative():
    model = cloth.build(bumpy_sheet())
    start = cloth.initial_state(model)
    tumbling = np.random.default_rng(0).normal(0, 0.3, (16, 3)).astype(np.float32)

    def pose(speed):
        state = replace(start, velocities=tumbling + speed * jnp.array([[1.0, 2.0, 0.0]]))
        options = {"frames": 30, "solver": "auto", "derivative": "smooth"}
        return run(model, JERSEY, cloth.World(), state, **options).positions[-1]

    slope = jax.jvp(pose, (1.0,), (1.0,))[1]
    chex.assert_trees_all_close(slope, np.tile(np.float32([0.5, 1, 0]), (16, 1)), atol=1e-3)


@pytest.mark.parametrize(
    "preset", [pytest.param(x, marks=SLOW if x == "denim" else LONG) for x in cloth.FABRICS]
)
@pytest.mark.optimized
def test_a_shaken_towels_derivative_follows_the_trend_for_two_seconds(preset):
    pose = jax.jit(fabric_scenes.shaken_towel().last_pose(cloth.FABRICS[preset], "smooth"))
    slopes = jax.jacfwd(pose)(np.ones(3, np.float32))
    for factor in (0, 2):  # the pins' path and the air
        size, cosine = fabric_scenes.agreement(
            slopes[..., factor], fabric_scenes.trend(pose, factor)[0]
        )
        assert 0.5 < size < 2
        assert cosine > 0.8


@LONG
@pytest.mark.parametrize("wrinkles", [True, False])
def test_a_swung_denim_shirts_derivative_keeps_its_size(samples, wrinkles):
    """Without wrinkles every hinge is damped at the limit, which must not upset the dashpots."""
    fabric = replace(cloth.FABRICS["denim"], wrinkles=wrinkles)
    pose = jax.jit(fabric_scenes.swung_shirt().last_pose(fabric, "smooth"))
    slope = jax.jvp(pose, (np.ones(3, np.float32),), (np.float32([1, 0, 0]),))[1]
    assert 0.5 < fabric_scenes.agreement(slope, fabric_scenes.trend(pose, 0)[0])[0] < 2


@LONG
@pytest.mark.parametrize("derivative", ["exact", "smooth"])
def test_minimize_says_when_a_sheet_of_paper_has_exploded_its_gradient(derivative, recwarn):
    paper = cloth.Fabric(0.4, 3000.0, 1e-4, wrinkles=False)
    pose = fabric_scenes.shaken_towel().last_pose(paper, derivative)

    def loss(factors):
        return jnp.mean((pose(factors)[:, 2] - 0.3) ** 2)

    optimize.minimize(loss, np.ones(3, np.float32), optax.adam(0.02), steps=2, progress=False)
    assert any("exploded" in str(x.message) for x in recwarn) == (derivative == "exact")


def test_an_unknown_derivative_is_refused():
    with pytest.raises(ValueError, match='derivative must be "exact" or "smooth"'):
        run(cloth.build(bumpy_sheet()), JERSEY, cloth.World(), frames=1, derivative=True)


@LONG
@pytest.mark.parametrize(
    ("scene", "factors"), [("folded_towel", (0, 1, 2)), ("dragged_towel", (0, 2))]
)
def test_the_derivative_through_contact_and_friction_follows_the_trend(scene, factors):
    pose = jax.jit(getattr(fabric_scenes, scene)().last_pose(cloth.FABRICS["cotton"], "smooth"))
    slopes = jax.jacfwd(pose)(np.ones(3, np.float32))
    for factor in factors:
        trend = fabric_scenes.trend(pose, factor)[0]
        size, cosine = fabric_scenes.agreement(slopes[..., factor], trend)
        assert 0.5 < size < 2
        assert cosine > 0.7
