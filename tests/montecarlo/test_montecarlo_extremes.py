"""Integrals at the limits of floats, and of what the samples can tell."""

import math

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsim.montecarlo import integrate

KEY = jax.random.key(0)

# Each integral from 0 to ∞ is a constant times t to a power.
TAILS = {
    "Planck": (lambda x, t: x**3 / jnp.expm1(x / t), np.pi**4 / 15, 4),
    "Fermi": (lambda x, t: x / (jnp.exp(x / t) + 1), np.pi**2 / 12, 2),
    "gamma": (lambda x, t: x**9 * jnp.exp(-x / t), math.factorial(9), 10),
    "root": (lambda x, t: jnp.sqrt(jnp.exp(-((x / t) ** 2))), (np.pi / 2) ** 0.5, 1),
    "sech": (lambda x, t: jnp.cosh(x / t) ** -2, 1, 1),
}


@pytest.mark.parametrize(
    "name",
    [x if x in ("Planck", "gamma") else pytest.param(x, marks=pytest.mark.slow) for x in TAILS],
)
def test_a_tail_that_overflows_has_its_value_and_derivatives_in_both_modes(name):
    fn, constant, power = TAILS[name]

    def total(t):
        return integrate(fn, 0, jnp.inf, t, key=KEY).value

    def derivatives(t):
        return total(t), jax.jacfwd(total)(t), jax.grad(total)(t), jax.hessian(total)(t)

    found = np.array(jax.jit(derivatives)(1.0)) / constant
    np.testing.assert_allclose(found, [1, power, power, power * (power - 1)], rtol=2e-3, atol=2e-3)


def test_a_tail_keeps_its_derivative_where_only_its_value_vanishes():
    def total(a, b):
        def fn(x):
            return jnp.exp(-x) + (a - b) * jnp.exp(-x / 100) + (a - 1) * (x < 300)

        return integrate(fn, 0, jnp.inf, key=KEY, samples=2**18).value

    np.testing.assert_allclose(jax.jit(jax.grad(total, (0, 1)))(1.0, 1.0), [400, -100], rtol=0.02)


def test_a_nan_where_the_integrand_matters_stays():
    def total(edge):
        return integrate(lambda x: jnp.sqrt(edge - x) * jnp.exp(-x), 0, jnp.inf, key=KEY).value

    assert np.isnan(jax.jit(jax.value_and_grad(total))(5.0)).all()


@pytest.mark.parametrize(
    ("dimensions", "width", "value"), [(32, 280**0.5, 1e-30), (64, 10.0, 1e-36), (32, 0.02, 1e30)]
)
def test_a_volume_beyond_float32_gives_an_integral_within_it(dimensions, width, value):
    def total(upper):
        found = integrate(lambda x: value, jnp.zeros(dimensions), upper, key=KEY, samples=256)
        return found.value, found.stderr

    upper = np.full(dimensions, width, np.float32)
    (found, stderr), (slope, _) = jax.jit(lambda x: jax.jvp(total, (x,), (x,)))(upper)
    truth = value * float(upper[0]) ** dimensions
    assert abs(float(found) - truth) <= 2 * float(stderr) < 1e-5 * truth
    assert float(slope) == pytest.approx(dimensions * truth, rel=1e-5)


@pytest.mark.parametrize("sampler", ["sobol", "random"])
def test_the_error_bar_covers_singularities_and_rare_peaks(sampler):
    powers, widths = np.float32([0.25, 0.5, 0.75]), np.float32([3e-5, 1e-4, 3e-4, 1e-3])

    def fn(x):
        bells = jnp.exp(-(((x - 0.3) / widths) ** 2) / 2) / widths / (2 * np.pi) ** 0.5
        return jnp.concatenate([x**-powers, bells, (abs(x - 0.6) < widths) / (2 * widths)])

    keys = jax.random.split(KEY, 400)
    found = jax.lax.map(lambda key: integrate(fn, 0, 1, key=key, sampler=sampler), keys)
    truth = np.r_[1 / (1 - powers), np.ones(8)]
    coverage = np.mean(np.abs(found.value - truth[None]) <= 2 * found.stderr, axis=0)
    print(coverage, np.median(found.stderr, axis=0), np.std(found.value, axis=0))
    assert coverage.min() >= 0.9
    assert np.median(found.stderr[:, 1]) < 0.2


def test_samples_that_miss_the_integrand_claim_no_precision():
    def far_bell(x):
        return jnp.exp(-((x - 1000) ** 2) / 2)

    def speck(x):
        return 1e-5 - jnp.linalg.norm(x - 0.3)

    missed = jax.jit(lambda: integrate(far_bell, -jnp.inf, jnp.inf, key=KEY))()
    outside = jax.jit(lambda: integrate(lambda x: 1.0, (0, 0), 1, key=KEY, region=speck))()
    assert missed.stderr == outside.stderr == np.inf
