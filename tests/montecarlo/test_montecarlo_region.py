"""Integrals over a region, and the term from its moving boundary, against closed forms."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from jaxsim.montecarlo import integrate, pcg32

KEY = jax.random.key(0)
KEYS = jax.random.split(KEY, 20)
long = pytest.mark.validate
MODES = [jax.jacrev, *(pytest.param(mode, marks=long) for mode in (jax.jacrev, jax.jacfwd))]


def with_value(mode, fn):
    """The derivative, then the value."""
    return mode(lambda p, *rest: (fn(p, *rest),) * 2, has_aux=True)


def ball(dimensions, **options):
    def volume(r, key):
        limits = -np.ones(dimensions), 1
        return integrate(
            lambda x, r: 1.0, *limits, r, key=key, region=lambda x, r: r * r - x @ x, **options
        ).value

    return volume


@functools.cache
def ball_errors(dimensions, mode, samples, radius=0.8):
    """The relative errors of the derivative and of the value, for each key."""
    fn = jax.jit(with_value(mode, ball(dimensions, samples=samples)))
    slope, value = np.transpose([fn(radius, key) for key in KEYS])
    volume = np.pi ** (dimensions / 2) / special.gamma(dimensions / 2 + 1) * radius**dimensions
    return slope / (dimensions * volume / radius) - 1, value / volume - 1


def rms(errors):
    return float(np.sqrt(np.mean(np.square(errors))))


@pytest.mark.parametrize(
    ("dimensions", "mode"),
    [
        (3, jax.jacfwd),
        pytest.param(2, jax.jacfwd, marks=long),
        pytest.param(2, jax.jacrev, marks=long),
        pytest.param(3, jax.jacrev, marks=long),
    ],
)
def test_a_disks_area_and_a_balls_volume_grow_with_the_radius(dimensions, mode):
    slope, value = ball_errors(dimensions, mode, 2**14)
    assert np.abs(slope).max() < 0.003
    assert rms(value) < 0.006


@pytest.mark.parametrize(
    "dimensions", [3, pytest.param(2, marks=long), pytest.param(6, marks=long)]
)
def test_the_error_falls_as_samples_grow(dimensions):
    counts = [2**10, 2**14] if dimensions == 3 else [2**10, 2**14, 2**18]
    errors = [rms(ball_errors(dimensions, jax.jacfwd, n)[0]) for n in counts]
    print(f"{dimensions}-D, samples {counts}: rms error of the derivative {errors}")
    assert all(np.array(errors[1:]) < np.array(errors[:-1]) / 3)


@pytest.mark.parametrize("mode", MODES)
def test_a_weighted_half_plane_by_argument_closure_and_limit(mode):
    def estimated(p):
        def fn(x, t):
            return jnp.exp(p[3] * x[0]) * (1 + x[1])

        def region(x, t):
            return t + p[1] * x[1] - x[0]

        return integrate(fn, (0, 0), (2, p[2]), p[0], key=KEY, region=region).value

    def by_quadrature(p):
        nodes, weights = np.polynomial.legendre.leggauss(20)
        y = p[2] * (nodes + 1) / 2
        return p[2] / 2 * weights @ (jnp.expm1(p[3] * (p[0] + p[1] * y)) / p[3] * (1 + y))

    p = np.array([0.6, 0.5, 1.2, 0.7])
    found, expected = (jax.jit(with_value(mode, fn))(p) for fn in (estimated, by_quadrature))
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0.005)


@long
@pytest.mark.parametrize("mode", [jax.jacrev, jax.jacfwd])
def test_one_dimension_with_thin_infinite_and_reversed_intervals(mode):
    def value(p):
        def region(x):
            return jnp.minimum(x - p[2], p[3] - x)

        return integrate(lambda x: jnp.exp(-x), p[0], p[1], key=KEY, region=region).value

    def e(x):
        return np.exp(-x)

    cases = {
        (0, 1, 0.2, 0.7): (0, 0, -e(0.2), e(0.7)),
        (0, 1, 0.2, 0.2001): (0, 0, -e(0.2), e(0.2001)),
        (0, 1, 0.2, 3.0): (0, e(1), -e(0.2), 0),
        (1, 0, 0.2, 3.0): (-e(1), 0, e(0.2), 0),
        (0, np.inf, -1.0, 3.0): (-1, 0, 0, e(3)),
        (0, 1, 2.0, 3.0): (0, 0, 0, 0),
        (0.5, 0.5, 0.2, 0.7): (-e(0.5), e(0.5), 0, 0),
    }
    found, expected = (
        jax.jit(jax.vmap(mode(value)))(np.array([*cases])),
        np.array([*cases.values()]),
    )
    np.testing.assert_allclose(found[:, 2:], expected[:, 2:], rtol=1e-5)
    np.testing.assert_allclose(found[:, :2], expected[:, :2], atol=1e-3)


@pytest.mark.parametrize("mode", MODES)
def test_neither_the_regions_scale_nor_nan_outside_it_matters(mode):
    centre = np.array([0.1, -0.05])

    def values(r, form):
        def region(x):
            g = r - jnp.linalg.norm(x - centre)
            forms = [
                lambda: g,
                lambda: 1e-20 * g,
                lambda: 1e25 * g,
                lambda: g**3,
                lambda: jnp.tanh(300 * g) * jnp.exp(3 * x[0]),
                lambda: jnp.sqrt(jnp.abs(g)) * jnp.sign(g),
                lambda: g - 5,  # empty
            ]
            return jax.lax.switch(form, forms)

        def fn(x):
            room = r * r - (x - centre) @ (x - centre)
            return jnp.stack([1 + room * jnp.sqrt(room), jnp.where(room < 0, jnp.nan, r)])

        return integrate(fn, (-1, -1), (1, 1), key=KEY, region=region).value

    r = 0.8
    slope, value = jax.jit(jax.vmap(with_value(mode, values), (None, 0)))(r, np.arange(7))
    np.testing.assert_array_equal([slope[-1], value[-1]], 0)
    np.testing.assert_allclose(value[:-1] / np.pi, [[r**2 + 0.4 * r**5, r**3]] * 6, rtol=0.005)
    np.testing.assert_allclose(slope[:-1] / np.pi, [[2 * r + 2 * r**4, 3 * r**2]] * 6, rtol=0.005)
    np.testing.assert_allclose(slope[1:-1], [slope[0]] * 5, rtol=1e-4)


@long
def test_a_region_that_is_nan_outside_and_stripes_finer_than_a_segment():
    def area(p):
        def region(x):
            return jnp.sqrt(p - jnp.abs(jnp.sin(20 * np.pi * x[0])))

        return integrate(lambda x: 1.0, np.zeros(3), 1, key=KEY, region=region).value

    assert jax.grad(area)(0.7) == pytest.approx(2 / np.pi / 0.51**0.5, rel=0.01)


@long
def test_a_half_space_in_64_dimensions():
    def volume(t):
        return integrate(
            lambda x: 1.0, np.zeros(64), 1, key=KEY, region=lambda x: t - x.sum()
        ).value

    assert jax.grad(volume)(32.0) == pytest.approx((2 * np.pi * 64 / 12) ** -0.5, rel=0.05)


@long
def test_a_gaussians_mass_in_a_moving_half_plane():
    def mass(t):
        def density(x):
            return jnp.exp(-x @ x / 2) / (2 * np.pi)

        def region(x):
            return t - 0.6 * x[0] - 0.8 * x[1]

        return integrate(density, [-np.inf] * 2, np.inf, key=KEY, region=region).value

    expected = special.ndtr(0.5), np.exp(-0.125) / (2 * np.pi) ** 0.5
    assert jax.value_and_grad(mass)(0.5) == pytest.approx(expected, rel=0.005)


@long
@pytest.mark.parametrize("sampler", ["random", "pcg32"])
@pytest.mark.parametrize("x64", [False, True])
def test_other_samplers_and_precisions_have_the_boundary_term(sampler, x64):
    with jax.enable_x64(x64):
        area = ball(2, sampler=pcg32() if sampler == "pcg32" else sampler)
        assert jax.grad(area)(0.5, KEY) == pytest.approx(np.pi, rel=0.002)


def weighted_interval(a, t, upper=1.0):
    def fn(x, a, t):
        return a**3 * x

    return integrate(fn, 0, upper, a, t, key=KEY, region=lambda x, a, t: t - x).value


def test_the_end_of_an_interval_adds_the_integrand_there():
    assert jax.jit(jax.jacfwd(weighted_interval, 1))(2.0, 0.5) == pytest.approx(4, rel=1e-5)


def in_a_scan(a, t, upper):
    return jax.lax.scan(lambda a, _: (weighted_interval(a, t, upper), None), a, length=2)[0]


@pytest.mark.parametrize(
    ("outer", "inner", "fn"),
    [
        (1, 1, weighted_interval),
        (1, 0, weighted_interval),
        (2, 0, weighted_interval),
        pytest.param(1, 0, jax.checkpoint(weighted_interval), marks=long),
        pytest.param(1, 0, in_a_scan, marks=long),
        pytest.param(1, 1, in_a_scan, marks=long),
    ],
)
@pytest.mark.parametrize("mode", MODES)
def test_a_second_derivative_that_moves_the_boundary_is_refused(outer, inner, fn, mode):
    with pytest.raises(NotImplementedError, match="region= has first derivatives only"):
        jax.eval_shape(mode(jax.jit(mode(fn, inner)), outer), 2.0, 0.5, 1.0)


@long
def test_a_second_derivative_that_leaves_the_boundary_alone_is_right():
    assert jax.jit(jax.hessian(weighted_interval))(2.0, 0.5) == pytest.approx(1.5, rel=0.003)


@long
def test_the_boundary_term_may_be_differentiated_by_the_integrand():
    found = jax.jit(jax.grad(jax.grad(weighted_interval, 1), 0))(2.0, 0.5)
    assert found == pytest.approx(6, rel=1e-4)


def test_a_boolean_region_cannot_be_differentiated():
    def length(t):
        return integrate(lambda x: 1.0, 0, 1, key=KEY, region=lambda x: x < t).value

    assert jax.eval_shape(length, 0.5).dtype == np.float32
    with pytest.raises(TypeError, match="region must return a float to be differentiated"):
        jax.eval_shape(jax.grad(length), 0.5)
