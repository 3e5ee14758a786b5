"""Higher derivatives, against finite differences and plain autodiff of another sampler."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from samplers import assert_close, plain_sample, random_case

from jaxsim.interpolate import grid_sample

pytestmark = pytest.mark.usefixtures("float64")

NINE = np.arange(1.0, 10).reshape(1, 1, 3, 3)
FOUR = np.arange(1.0, 5).reshape(1, 1, 2, 2)
bordered = partial(grid_sample, padding_mode="border", align_corners=True)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.validate)


def any_shape(seed, below, reach=1.0):
    sizes = np.random.default_rng(seed).integers(1, below, 6).tolist()
    return random_case(sizes[:4], sizes[4:], reach=reach, seed=seed)


def assert_two_orders_match_differences(fn, input, grid):
    """Check `fn` and its backward pass in both modes, for input, grid and cotangent in turn."""
    random = np.random.default_rng(0)

    def like(tree):
        return jax.tree.map(lambda x: random.normal(size=x.shape), tree)

    def first_order(input, grid, cotangent):
        output, pull = jax.vjp(fn, input, grid)
        return output, *pull(cotangent)

    # Every shape compiles anew, which takes half as long without the backend's optimiser.
    @jax.jit
    def everything(point, direction, weights):
        values, forward = jax.jvp(first_order, point, direction)
        return values, forward, jax.vjp(first_order, *point)[1](weights)

    point = (input, grid, like(jax.eval_shape(fn, input, grid)))
    weights = like((point[2], input, grid))
    for moved in range(3):
        direction = tuple(d * (i == moved) for i, d in enumerate(like(point)))
        _, forward, reverse = everything(point, direction, weights)
        ahead, behind = (
            everything(jax.tree.map(lambda x, d, h=h: x + h * d, point, direction), point, weights)
            for h in (1e-7, -1e-7)
        )
        slopes = [np.subtract(a, b) / 2e-7 for a, b in zip(ahead[0], behind[0], strict=True)]
        size = max(1.0, *(np.abs(slope).max() for slope in slopes))
        assert_close([np.asarray(f) / size for f in forward], [s / size for s in slopes], 1e-6)
        along = np.vdot(reverse[moved], direction[moved])
        assert along == pytest.approx(sum(map(np.vdot, weights, forward)), rel=1e-9, abs=1e-9)


def assert_two_orders_match_the_plain_sampler(input, grid, tolerance=1e-9):
    def two_orders(sample, input, grid):
        first = jax.value_and_grad(lambda a: jnp.sum(sample(*a, "border", True) ** 2))
        second = jax.grad(lambda a: sum(g.sum() for g in first(a)[1]))
        return first((input, grid)), second((input, grid))

    def ours(input, grid, *options):
        return grid_sample(input, grid, "bilinear", *options)

    run = jax.jit(two_orders, static_argnums=0)
    found = run(ours, input, grid)
    assert all(x.dtype == input.dtype for x in jax.tree.leaves(found))
    assert_close(found, run(plain_sample, input.astype(float), grid.astype(float)), tolerance)


@pytest.mark.parametrize(
    ("input", "point", "dtype", "tolerance"),
    [
        slow(NINE, (0.1, 0.1), np.float64, 1e-9),
        slow(FOUR, (0.1, 1.1), np.float64, 1e-9),
        (NINE, (0.1, 0.1), np.float32, 1e-5),
    ],
)
def test_two_orders_at_one_point_match_the_plain_sampler(input, point, dtype, tolerance):
    grid = np.array(point, dtype).reshape(1, 1, 1, 2)
    assert_two_orders_match_the_plain_sampler(input.astype(dtype), grid, tolerance)


@pytest.mark.validate
@pytest.mark.parametrize("seed", range(10))
def test_two_orders_on_any_shape_match_the_plain_sampler(seed):
    assert_two_orders_match_the_plain_sampler(*any_shape(seed, 20)[:2])


@pytest.mark.validate
def test_two_orders_at_a_point_outside_match_differences():
    sample = partial(grid_sample, align_corners=True)
    assert_two_orders_match_differences(sample, NINE, np.array([[[[-2.1, 0.1]]]]))


@pytest.mark.validate
@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("below", "reach", "padding", "align_corners"),
    [
        (5, 1.0, "border", True),
        (5, 2.0, "border", True),
        (5, 2.0, "zeros", True),
        (5, 2.0, "zeros", False),
        (10, 2.0, "zeros", True),
    ],
)
def test_two_orders_on_any_shape_match_differences(below, reach, padding, align_corners, seed):
    sample = partial(grid_sample, padding_mode=padding, align_corners=align_corners)
    assert_two_orders_match_differences(sample, *any_shape(seed, below, reach)[:2])


@pytest.mark.parametrize(
    ("dimensions", "mode", "padding"),
    [
        (3, "bilinear", "zeros"),
        slow(3, "bilinear", "border"),
        slow(3, "bilinear", "reflection"),
        slow(3, "nearest", "border"),
        slow(2, "bilinear", "reflection"),
        slow(2, "bicubic", "zeros"),
        slow(2, "bicubic", "border"),
        slow(2, "bicubic", "reflection"),
    ],
)
def test_two_orders_of_each_mode_match_differences(dimensions, mode, padding):
    input, grid, _ = random_case((2, 2, *(3, 4, 5)[:dimensions]), (3,) * dimensions, reach=1.6)
    sample = partial(grid_sample, mode=mode, padding_mode=padding)
    assert_two_orders_match_differences(sample, input, grid)


@pytest.mark.validate
@pytest.mark.parametrize("seed", range(20))
def test_two_orders_on_strided_arrays_match_differences(seed):
    input, grid, _ = any_shape(seed, 10)
    longest = np.array([*input.shape, *grid.shape[1:3]]) if seed % 2 == 0 else np.full(6, 2)
    steps = np.random.default_rng(seed).integers(1, longest + 1)
    n, c, h, w, rows, columns = (slice(None, None, step) for step in steps)
    assert_two_orders_match_differences(bordered, input[n, c, h, w], grid[n, rows, columns])


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 10))])
def test_two_orders_of_a_network_around_the_sampler_match_differences(seed):
    input, grid, _ = any_shape(seed, 10)
    random, channels = np.random.default_rng(seed), input.shape[1]
    before, after = (random.normal(size=(n, channels + 1)) / channels for n in (channels, 1))

    def convolve(kernel, x):
        return jnp.einsum("oc,nchw->nohw", kernel[:, 1:], x) + kernel[None, :, :1, None]

    def loss(input, grid):
        return jnp.sum(convolve(after, bordered(jax.nn.relu(convolve(before, input)), grid)) ** 2)

    assert_two_orders_match_differences(loss, input, grid)


def test_third_derivative_of_bicubic_is_that_of_its_polynomial():
    # Beside a lone bright texel, the value at distance d is 1.25 d³ - 2.25 d² + 1.
    input = np.array([[[[0.0, 0, 1, 0, 0]]]])

    def at(distance):
        grid = jnp.array([[[[distance / 2, 0.0]]]])
        return grid_sample(input, grid, "bicubic", "border", True).sum()

    third = jax.jit(jax.grad(jax.jacfwd(jax.grad(at))))
    assert [third(0.3), third(0.0), third(-0.3)] == pytest.approx([7.5, 7.5, -7.5])


def test_hessian_within_one_cell_is_the_twist_of_its_corners():
    def at(point):
        return bordered(np.array([[[[1.0, 2], [3, 12]]]]), point[None, None, None]).sum()

    found = jax.jit(jax.vmap(jax.hessian(at)))(np.array([[0.1, -0.4], [0.1, 1.5]]))
    assert_close(found, np.array([[[0, 2], [2, 0]], [[0, 0], [0, 0]]]))


@pytest.mark.validate
@pytest.mark.parametrize(
    "transform",
    [
        jax.jacfwd,
        jax.jacrev,
        jax.hessian,
        lambda f: jax.jacrev(jax.jacfwd(f)),
        lambda f: jax.jacfwd(jax.jacfwd(f)),
        lambda f: jax.jacrev(jax.jacrev(f)),
    ],
)
def test_jacobians_and_hessians_match_the_plain_sampler(transform):
    point = random_case((2, 2, 2, 3), (1, 2))[:2]
    found, expected = (
        jax.jit(transform(lambda a, f=f: jnp.sin(f(*a))))(point)
        for f in (grid_sample, plain_sample)
    )
    assert_close(found, expected)
