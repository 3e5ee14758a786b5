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
    ("solver", "braced"),
    [
        pytest.param("auto", True, marks=SLOW),
        *(pytest.param(x, False, marks=LONG) for x in SOLVERS),
    ],
)
def test_values_are_the_same_and_the_modes_are_each_others_transpose(float64, solver, braced):
    mesh, random = bumpy_sheet(), np.random.default_rng(0)
    if braced:  # small enough, and squeezed enough, to be overloaded
        model = cloth.build(mesh.with_vertices(mesh.vertices / 5), self_collision=True)
        start = replace(cloth.initial_state(model), positions=0.7 * model.rest_positions)
    else:
        model = cloth.build(mesh, pinned=[0, 3])
        start = cloth.initial_state(model)
    options = {"frames": 12, "substeps": 48 if braced else 24, "solver": solver}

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
def test_the_derivative_of_a_fold_with_friction_follows_the_trend():
    pose = jax.jit(fabric_scenes.folded_towel().last_pose(cloth.FABRICS["cotton"], "smooth"))
    slopes = jax.jacfwd(pose)(np.ones(3, np.float32))
    for factor in range(3):
        trend = fabric_scenes.trend(pose, factor)[0]
        size, cosine = fabric_scenes.agreement(slopes[..., factor], trend)
        assert 0.5 < size < 2
        assert cosine > 0.7


@LONG
@pytest.mark.usefixtures("samples")
def test_the_derivative_of_a_t_shirt_whose_hem_is_folded_up_stays_bounded():
    model, cotton = fabric_scenes.shirt_over_table(), cloth.FABRICS["cotton"]
    lying, times = fabric_scenes.dropped(model, cotton, "auto"), np.arange(120) / 60
    points, share = np.asarray(lying.positions), fabric_scenes.ease(times / 1.3)[:, None]
    starts = points[[(points @ [side, 0, 1]).argmax() for side in (-1, 1)]]

    def pose(length):
        way = share * jnp.array([[0, 0.05, -length]]) + np.sin(np.pi * share) * [0, 0.18, 0]
        turn = share * [-np.pi, 0, 0]
        grasps = [cloth.Grasp(x[None] + way, turn, 0.04, times < 1.4) for x in starts]
        options = {"frames": 120, "solver": "auto", "derivative": "smooth"}
        controls = cloth.Control(grasps=grasps)
        return run(
            model, cotton, fabric_scenes.TABLE, lying, controls=controls, **options
        ).positions

    slopes = np.asarray(jax.jvp(pose, (0.5,), (1.0,))[1])
    sizes = np.sqrt(np.mean(np.sum(slopes**2, axis=2), axis=1))
    print(f"The vertices' RMS slope peaks at {sizes.max():.2f}, and ends at {sizes[-1]:.2f}")
    assert sizes[-1] > 0.2
    assert sizes.max() < 3


@LONG
def test_the_derivative_of_a_drag_over_a_box_keeps_its_size():
    pose = jax.jit(fabric_scenes.dragged_towel().last_pose(cloth.FABRICS["cotton"], "smooth"))
    slope = jax.jvp(pose, (np.ones(3, np.float32),), (np.float32([1, 0, 0]),))[1]
    assert 0.5 < fabric_scenes.agreement(slope, fabric_scenes.trend(pose, 0)[0])[0] < 2


@LONG
def test_a_descent_through_hard_contact_and_a_release_keeps_its_gradient_and_halves_its_miss():
    model, cotton = fabric_scenes.folded_towel().model, cloth.FABRICS["cotton"]
    rest, corners = np.asarray(model.rest_positions), np.array([0, 156, 12, 168])
    times, knots = np.arange(90) / 60, np.linspace(0, 1, 5)
    blend = np.stack([np.interp(fabric_scenes.ease(times), knots, x) for x in np.eye(5)], axis=1)
    options = {"frames": 90, "solver": "auto", "derivative": "smooth"}

    def loss(waypoints):
        points = jnp.concatenate([rest[corners[:2], None], waypoints], axis=1)
        grasps = [cloth.Grasp(blend @ x, (0, 0, 0), 0.01, times < 1.1) for x in points]
        controls = cloth.Control(grasps=grasps)
        end = run(model, cotton, fabric_scenes.TABLE, controls=controls, **options).positions[-1]
        squares = jnp.sum((end[corners, ::2] - rest[[12, 168, 12, 168], ::2]) ** 2, axis=1)
        return squares.sum(), jnp.sqrt(squares.max())

    ways = np.array([[0.31, 0.02, 0.07], [0.29, 0.02, 0.04]])[:, None] * knots[1:, None]
    point = rest[corners[:2], None] + ways + np.outer(np.sin(np.pi * knots[1:]), [0, 0.12, 0])
    slope, misses = jax.jit(jax.grad(loss, has_aux=True)), []
    for _ in range(9):
        gradient, miss = slope(np.float32(point))
        point, misses = point - 0.4 * gradient.clip(-0.15, 0.15), [*misses, float(miss)]
        assert np.linalg.norm(gradient) < 2
    print("The worst corner's miss, in cm:", np.round(100 * np.array(misses), 1))
    assert misses[0] > 0.1
    assert min(misses) < misses[0] / 2
