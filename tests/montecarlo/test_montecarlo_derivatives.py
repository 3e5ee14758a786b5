"""Derivatives of integrals without a region, against closed forms."""

from functools import partial, reduce
from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import special

from jaxsim import lanes, testing
from jaxsim.montecarlo import integrate, next_float32, pcg32

KEY = jax.random.key(0)
K, DK = 1.85407, 0.847213  # the elliptic integral at m = 0.5 and its slope, as in Enoki's test45
long = pytest.mark.validate
MODES = [jax.jacrev, *(pytest.param(mode, marks=long) for mode in (jax.jacrev, jax.jacfwd))]


def elliptic(x, m):
    return jax.lax.rsqrt(1 - m * jnp.sin(x) ** 2)


def test_enokis_elliptic_integral_as_a_loop_with_a_pcg32_in_its_state():
    def mean_by_loop(fn, steps=100_000):
        def step(state):
            count, rng, total = state
            rng, u = next_float32(rng)
            return count + 1, rng, total + fn(u * np.pi / 2)

        start = 0, pcg32(), 0.0
        loop = lanes.while_loop(lambda s: s[0] < steps, step, start, max_steps=steps, batched=False)
        return loop.state[2] * np.pi / 2 / steps

    def plain(m):
        return mean_by_loop(lambda x: elliptic(x, m))

    @jax.custom_jvp
    def with_rule(m):
        return plain(m)

    @with_rule.defjvp
    def rule(primals, tangents):
        slope = mean_by_loop(lambda x: jax.grad(elliptic, 1)(x, *primals))
        return with_rule(*primals), slope * tangents[0]

    as_written = jax.jit(lambda m: jax.jvp(with_rule, (m,), (1.0,)))(0.5)
    assert as_written == pytest.approx((K, DK), rel=5e-4)
    through_the_loop = jax.jit(lambda m: jax.jvp(plain, (m,), (1.0,)))(0.5)
    assert through_the_loop == pytest.approx((K, DK), rel=5e-4)


@pytest.mark.parametrize("mode", MODES)
def test_enokis_elliptic_integral_for_each_of_100_keys(mode):
    def twice(m, key):
        return (integrate(elliptic, 0, np.pi / 2, m, key=key).value,) * 2

    both = jax.jit(jax.vmap(mode(twice, has_aux=True), (None, 0)))
    slopes, values = both(0.5, jax.random.split(KEY, 100))
    np.testing.assert_allclose(values, K, rtol=5e-4)
    np.testing.assert_allclose(slopes, DK, rtol=5e-4)
    assert len(set(slopes.tolist())) > 50


def estimated(p, **options):
    """p holds a limit, another limit, an argument and a closed-over value."""
    return integrate(lambda x, a: jnp.exp(a * x) * p[3] ** 2, p[0], p[1], p[2], **options)


def exact(p):
    return (jnp.exp(p[2] * p[1]) - jnp.exp(p[2] * p[0])) / p[2] * p[3] ** 2


# The second has reversed limits, and the third equal ones.
POINTS = np.array([[0.2, 1.5, 0.7, 1.3], [1.0, -0.5, -1.2, 0.8], [0.4, 0.4, 0.9, 1.1]], np.float32)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        (jax.jacfwd, jax.jacrev),
        pytest.param(jax.jacfwd, jax.jacrev, marks=long),
        pytest.param(jax.jacrev, jax.jacrev, marks=long),
        pytest.param(jax.jacrev, jax.jacfwd, marks=long),
        pytest.param(jax.jacfwd, jax.jacfwd, marks=long),
    ],
)
def test_first_and_second_derivatives_by_limits_arguments_and_closures(outer, inner):
    def derivatives(fn):
        return jax.jit(jax.vmap(outer(lambda p: (inner(fn)(p),) * 2, has_aux=True)))(POINTS)

    found = derivatives(lambda p: estimated(p, key=KEY).value)
    for ours, theirs in zip(found, derivatives(exact), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("mode", MODES)
def test_equal_limits_give_zero_where_the_integrand_is_singular(mode):
    def fn(x, a):
        return jnp.stack([a / jnp.sqrt(x), jnp.sqrt(a * x), jnp.sin(a * x) / x, a * jnp.log(x)])

    def both(a, upper):
        # The shared argument must not be spoilt by the one empty integral in the batch.
        found = jax.vmap(lambda b: integrate(fn, 0, b, a, key=KEY))(upper)
        return found.value, found

    upper = np.array([0.0, 1.0])
    (by_a, by_upper), found = jax.jit(mode(both, (0, 1), has_aux=True))(1.0, upper)
    np.testing.assert_array_equal([found.value[0], found.stderr[0], by_a[0]], 0)
    np.testing.assert_allclose(by_a[1], [2, 1 / 3, np.sin(1), -1], rtol=0.02)
    assert by_upper[0, 1:3, 0] == pytest.approx([0, 1], abs=1e-6)


@long
@pytest.mark.parametrize("fn", [lambda x: 1 / (x - 2), lambda x: jnp.nan * x])
def test_plain_equal_limits_give_zero(fn):
    found = integrate(fn, 2, 2, key=KEY)
    assert (found.value, found.stderr) == (0, 0)


@long
@pytest.mark.parametrize("mode", [jax.jacrev, jax.jacfwd])
def test_derivatives_of_a_tail(mode):
    def tail(p):
        return integrate(lambda x: jnp.exp(-p[0] * x * x), p[1], np.inf, key=KEY).value

    expected = [-np.exp(-0.25) / 4 - np.pi**0.5 / 4 * special.erfc(0.5), -np.exp(-0.25)]
    np.testing.assert_allclose(jax.jit(mode(tail))(np.array([1, 0.5])), expected, rtol=1e-4)


def test_stderr_has_a_finite_and_right_derivative_even_without_spread():
    def errors(a):
        found = integrate(lambda x: jnp.stack([a * x, a, (a - 2) * x]), 0, 1, key=KEY, samples=64)
        return found.stderr, found.stderr

    slopes, stderr = jax.jit(jax.jacrev(errors, has_aux=True))(2.0)
    np.testing.assert_allclose(slopes, [*stderr[:2] / 2, 0], rtol=1e-3)
    assert stderr[2] == np.inf  # no sample tells it from a peak that all have missed


@long
@pytest.mark.parametrize("sampler", ["sobol", "random", "pcg32"])
def test_an_estimate_matches_its_finite_differences(float64, sampler):
    options = {"key": KEY, "sampler": pcg32() if sampler == "pcg32" else sampler}
    testing.assert_gradients_match(
        lambda *p: estimated(p, samples=300, chunk=64, **options), 0.2, 1.5, 0.7, 1.3
    )


@long
def test_a_third_derivative_and_a_nested_integral():
    def triangle(a):
        def inner(x):
            return integrate(lambda y: jnp.exp(a * y), 0, x, key=KEY, samples=512).value

        return integrate(inner, 0, 1, key=jax.random.key(1), samples=512).value

    found = jax.jit(jax.grad(jax.jacfwd(jax.grad(triangle))))(0.0)
    assert found == pytest.approx(1 / 20, rel=0.02)


def test_integrands_may_have_tables_custom_vjps_and_callbacks():
    @jax.custom_vjp
    def doubling_its_gradient(x):
        return x

    doubling_its_gradient.defvjp(lambda x: (x, None), lambda _, g: (2 * g,))
    seen = []

    def value(table, order):
        def fn(x):
            jax.debug.callback(seen.append, table[0])
            return doubling_its_gradient(table[order[(4 * x).astype(int)]])

        return integrate(fn, 0, 1, key=KEY, samples=2**13).value

    found, gradient = jax.jit(jax.value_and_grad(value))(np.arange(4.0), np.array([0, 0, 1, 3]))
    assert found == pytest.approx(1, abs=3e-3)
    np.testing.assert_allclose(gradient, [1, 0.5, 0, 0.5], atol=3e-3)
    assert seen


@long
def test_it_runs_with_jit_disabled():
    def value(a):
        return integrate(lambda x: a * x, 0, 1, key=KEY, samples=64, chunk=32).value

    with jax.disable_jit():
        assert jax.value_and_grad(value)(2.0) == pytest.approx((1, 0.5), rel=0.05)


def forward(fn):
    return lambda p: jax.jvp(fn, (p,), (p,))[1]


def reverse(fn):
    return lambda p: jax.grad(fn)(p) @ p


def temporary_bytes(fn):
    return jax.jit(fn).lower(np.ones(3)).compile().memory_analysis().temp_size_in_bytes


def test_memory_of_a_second_derivative_does_not_grow_with_samples():
    def value(p, samples):
        return integrate(lambda x, a: a * p[1] * x, 0, 1, p[0], key=KEY, samples=samples).value

    few, many = (
        temporary_bytes(reverse(reverse(partial(value, samples=n)))) for n in (2**14, 2**30)
    )
    assert many <= 1.05 * few < 2e5


@long
@pytest.mark.parametrize(
    ("modes", "options"),
    [
        *((modes, {}) for n in range(3) for modes in product([forward, reverse], repeat=n)),
        ([reverse, reverse], {"sampler": "random"}),
        ([forward], {"region": lambda x, a: a - x @ x}),
        ([reverse], {"region": lambda x, a: a - x @ x}),
    ],
)
def test_memory_does_not_grow_with_samples_in_any_mode(modes, options):
    def value(p, samples):
        def fn(x, a):
            return jnp.sin(a * p[2] * x @ x)

        return integrate(fn, (0, 0), p[0], p[1], key=KEY, samples=samples, **options).value

    def derivative(samples):
        return reduce(lambda fn, mode: mode(fn), modes, partial(value, samples=samples))

    few, many = temporary_bytes(derivative(2**14)), temporary_bytes(derivative(2**30))
    print(f"{few} bytes for 2**14 samples, and {many} for 2**30")
    assert many <= 1.05 * few < 2e6
