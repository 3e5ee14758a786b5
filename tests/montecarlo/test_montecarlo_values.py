"""Integrals and their standard errors, against closed forms.

Compiling takes most of the time, so one integrand often returns many cases.
"""

import os
import subprocess
import sys

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsim.montecarlo import _integrate, integrate, pcg32

KEY = jax.random.key(0)
INF = np.inf
long = pytest.mark.validate

# Jumps at ten places in one stratum, for how far they are from its edge decides how the nets agree.
JUMPS = ((307 + np.arange(10) / 5) / 1024).astype(np.float32)


def assorted(x):
    a, b, c = x
    smooth = [jnp.exp(a), jnp.exp(a + b + c), jnp.sin(2 * np.pi * b), jnp.abs(c - 0.3), jnp.log(a)]
    jumps = [a * a + b * b < 1, x @ x < 1, a + b < 1, c * (c < 0.3)]
    return jnp.concatenate([jnp.stack(smooth + jumps), b < JUMPS])


ASSORTED = np.r_[np.e - 1, (np.e - 1) ** 3, 0, 0.29, -1, np.pi / 4, np.pi / 6, 0.5, 0.045, JUMPS]


def over_keys(count, fn, lower, upper, **options):
    def one(key):
        return integrate(fn, lower, upper, key=key, **options)

    return jax.jit(lambda: jax.lax.map(one, jax.random.split(KEY, count)))()


@pytest.mark.parametrize(
    ("sampler", "samples"),
    [
        ("sobol", 2**14),
        pytest.param("random", 1000, marks=long),
        pytest.param("sobol", 100, marks=long),
        pytest.param("sobol", 1024, marks=long),
        pytest.param("sobol", 10_000, marks=long),
        pytest.param("random", 10_001, marks=long),
    ],
)
def test_two_standard_errors_cover_the_truth_and_there_is_no_bias(sampler, samples):
    found = over_keys(1000, assorted, (0, 0, 0), 1, sampler=sampler, samples=samples)
    errors = np.asarray(found.value, float) - ASSORTED
    coverage = np.mean(np.abs(errors) <= 2 * found.stderr, axis=0)
    print(f"{sampler}, {samples} samples: coverage {coverage.min():.1%} to {coverage.max():.1%}")
    assert 0.9 <= coverage.min() <= coverage.max() <= 0.99
    assert np.all(np.abs(errors.mean(axis=0)) < 4 * errors.std(axis=0) / 1000**0.5 + 2e-7)


@long
def test_sobol_keeps_its_rate_at_a_count_that_is_no_power_of_two():
    found = integrate(jnp.exp, 0, 1, key=KEY, samples=100_000)
    assert abs(found.value - (np.e - 1)) < 3 * found.stderr < 3e-6  # random gives 5e-3


@pytest.mark.parametrize("samples", [3, *(pytest.param(n, marks=long) for n in (2, 17, 33))])
def test_a_few_samples_are_unbiased_and_honest(samples):
    found = over_keys(2000, lambda x: x, 0, 1, samples=samples)
    assert found.value.mean() == pytest.approx(0.5, abs=0.015)
    assert np.mean(np.abs(found.value - 0.5) <= 2 * found.stderr) >= 0.9


def test_one_sample_has_an_unknown_error():
    found = integrate(lambda x: x, 0, 1, sampler=pcg32(initstate=42, initseq=54), samples=1)
    assert (found.value, found.stderr) == ((0xA15C02B7 >> 9) * 2.0**-23, INF)


@pytest.mark.parametrize("samples", [2**25 + 1, pytest.param(2**29, marks=long)])
def test_float32_holds_at_large_counts_and_stderr_includes_its_rounding(samples):
    def fn(x, a):
        return {"square": a * x * x, "offset": 1000 + x, "constant": 0.1 * a}

    def values(a):
        found = integrate(fn, 0, 1, a, key=KEY, samples=samples)
        return found.value["constant"], found

    slope, found = jax.jit(jax.grad(values, has_aux=True))(1.0)
    for name, truth in {"square": 1 / 3, "offset": 1000.5, "constant": 0.1}.items():
        assert abs(float(found.value[name]) - truth) <= 2 * found.stderr[name] < 3e-7 * truth
    assert slope == pytest.approx(0.1, rel=1e-6)


def test_results_keep_their_structure_and_any_scale():
    def fn(x, power, name):
        scaled = jnp.array([1e-30, 1.0, 1e30]) * x**power
        return {name: scaled, "rest": (1, x < 1, 0.0, jnp.exp(1j * x), jnp.zeros((0, 2)))}

    found = jax.jit(lambda: integrate(fn, 0, 2, 2, "scaled", key=KEY, sampler="random"))()
    assert jax.tree.structure(found.value) == jax.tree.structure(found.stderr)
    scales = np.array([1e-30, 1.0, 1e30])
    np.testing.assert_allclose(found.value["scaled"] / scales, 8 / 3, rtol=0.03)
    spread = 2 * (16 / 5 - 16 / 9) ** 0.5
    np.testing.assert_allclose(found.stderr["scaled"] / scales, spread / 2**7, rtol=0.04)
    one, half, zero, wave, empty = found.value["rest"]
    assert (one, zero, found.stderr["rest"][2], empty.shape) == (2, 0, 0, (0, 2))
    assert half == pytest.approx(1, abs=0.03)
    assert abs(wave - (np.exp(2j) - 1) / 1j) < 3 * found.stderr["rest"][3] < 0.03


def test_64_dimensions():
    def fn(x):
        return jnp.stack([x.sum(), jnp.prod(1 + 0.3 * (x - 0.5)), x[62] * x[63]])

    found = jax.jit(lambda: integrate(fn, np.zeros(64), 1.0, key=KEY))()
    assert np.all(np.abs(found.value - np.array([32, 1, 0.25])) < 4 * found.stderr)
    assert np.all(found.stderr < np.array([1e-4, 3e-3, 1e-4]))


def test_limits_may_be_infinite_reversed_equal_and_traced():
    cases = [
        ((-INF, -INF), (INF, INF), np.pi**1.5),
        ((0, -INF), (INF, 1), np.pi**0.5 / 2 * 0.75 * np.pi),
        ((-INF, 0), (0, 1), np.pi**0.5 / 2 * np.pi / 4),
        ((INF, 0), (-INF, 1), -(np.pi**0.5) * np.pi / 4),
        ((0, INF), (INF, 1), -(np.pi**0.5) / 2 * np.pi / 4),
        ((0, 1), (-INF, 0), np.pi**0.5 / 2 * np.pi / 4),
        ((0, 1), (INF, 1), 0),
        ((INF, 0), (INF, 1), 0),
        ((np.nan, 0), (1, 1), np.nan),
    ]
    lower, upper, truth = (np.array(column, float) for column in zip(*cases, strict=True))

    def one(lower, upper):
        return integrate(lambda x: jnp.exp(-(x[0] ** 2)) / (1 + x[1] ** 2), lower, upper, key=KEY)

    found = jax.jit(jax.vmap(one))(lower, upper)
    np.testing.assert_allclose(found.value, truth, rtol=5e-4)
    assert np.all((np.abs(found.value - truth) <= 4 * found.stderr)[:-1])


@long
def test_a_gaussian_in_eight_unbounded_dimensions():
    found = over_keys(200, lambda x: jnp.exp(-x @ x / 2), [-INF] * 8, INF)
    assert np.mean(np.abs(found.value - (2 * np.pi) ** 4) < 2 * found.stderr) > 0.88
    assert found.value.mean() == pytest.approx((2 * np.pi) ** 4, rel=0.01)


@pytest.mark.parametrize("sampler", ["sobol", pytest.param("random", marks=long)])
def test_limits_are_never_sampled_even_after_rounding(sampler):
    # The narrower the interval, the more of its points round to a limit.
    lower = np.array([1, 1, -1, 0, 1e6, 2, 1e8, -INF], np.float32)
    upper = np.array([2, 1 + 2**-22, 0, 1e-35, 1e6 + 1, 1, INF, -1e8], np.float32)

    def strays(a, b):
        def fn(x):
            return ~((jnp.minimum(a, b) < x) & (x < jnp.maximum(a, b))) * 1e10

        return integrate(fn, a, b, key=KEY, samples=2**18, sampler=sampler).value

    np.testing.assert_array_equal(jax.jit(jax.vmap(strays))(lower, upper), 0)


def test_a_pcg32_that_draws_zero_does_not_sample_the_limit():
    rng = pcg32()
    rng = type(rng)(jnp.zeros_like(rng.state), rng.increment)
    found = integrate(lambda x: x, 0, 1, sampler=rng, samples=1)
    assert found.value == 2.0**-24


@pytest.mark.parametrize("dtype", [pytest.param(np.float32, marks=long), np.float64])
def test_dtype_follows_the_arguments(float64, dtype):
    found = integrate(lambda x, a: a * x, 0, 2.0, dtype(3), key=KEY, samples=2**20)
    assert found.value.dtype == found.stderr.dtype == dtype
    assert found.value == pytest.approx(6, rel=max(3e-8, float(np.finfo(dtype).eps)))


def test_eager_calls_compile_once_yet_see_what_has_changed():
    def run(scale, key=KEY):
        return integrate(lambda x: scale * jax.nn.relu(x), 0, 1, key=key, samples=512).value

    first = run(np.array([2.0]))
    compiled = _integrate._integrate._cache_size()
    assert run(np.array([2.0]), jax.random.PRNGKey(0)) == first
    assert run(np.array([2.0]), jax.random.key(1)) != first
    assert run(np.array([4.0])) == 2 * first
    assert _integrate._integrate._cache_size() == compiled


def test_functions_that_differ_in_a_constant_or_a_branch_are_told_apart():
    def code(fn):
        return _integrate.trace(fn, jnp.float32(0), ()).code

    def branch(fn):
        return lambda x: jax.lax.cond(x > 0, fn, jnp.cos, x)

    assert code(branch(lambda x: 2 * x)) == code(branch(lambda x: 2 * x))
    others = [lambda x: 2 * x, lambda x: 3 * x, lambda x: x**2, lambda x: x**3]
    others += [lambda x: jnp.sin(x) - x, lambda x: x - jnp.sin(x)]
    assert len({code(fn) for fn in others + [branch(fn) for fn in others]}) == 12


@long
def test_the_default_chunk_of_an_accelerator_gives_the_same_value(monkeypatch):
    def run():
        return [
            integrate(assorted, (0, 0, 0), 1, key=KEY, samples=2**18, sampler=sampler).value
            for sampler in ("sobol", "random")
        ]

    on_cpu = run()
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    np.testing.assert_allclose(run(), on_cpu, rtol=3e-7, atol=1e-7)


@long
def test_keys_may_be_sharded():
    script = """
import jax
from jax.sharding import AxisType, PartitionSpec as P
from jaxsim.montecarlo import integrate
mesh = jax.make_mesh((2,), ("i",), axis_types=(AxisType.Auto,))
def one(a, keys):
    return integrate(lambda x: a * a * x, 0, 1, key=keys[0]).value[None]
both = jax.shard_map(one, mesh=mesh, in_specs=(P(), P("i")), out_specs=P("i"))
print(jax.jit(jax.grad(lambda a: both(a, jax.random.split(jax.random.key(0))).mean()))(3.0))
"""
    flags = {"XLA_FLAGS": "--xla_force_host_platform_device_count=2", "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", script], env=os.environ | flags)
    assert float(output) == pytest.approx(3, rel=1e-4)


@pytest.mark.parametrize(
    ("changes", "error", "message"),
    [
        ({"samples": 0}, ValueError, "samples must be at least 1, but it is 0"),
        ({"samples": 1e4}, TypeError, "samples must be an integer"),
        ({"samples": 2**32 + 1}, ValueError, "samples must be at most"),
        ({"chunk": 1}, ValueError, "chunk must be at least 32"),
        ({"sampler": "halton"}, ValueError, "sampler must be 'sobol', 'random' or a PCG32"),
        ({"key": None}, ValueError, "key is needed"),
        ({"key": 0}, TypeError, "key must come from jax.random.key"),
        ({"key": np.zeros(3, np.uint32)}, TypeError, "key must come from jax.random.key"),
        ({"key": np.zeros((3, 2), np.uint32)}, ValueError, "key must be a single key"),
        ({"lower": np.zeros(65)}, ValueError, "lower must be .* 1 to 64 dimensions"),
        ({"lower": []}, ValueError, "lower must be .* 1 to 64 dimensions"),
        ({"upper": np.ones((2, 2))}, ValueError, r"upper must be .* shape is \(2, 2\)"),
        ({"upper": [[1, 2], [3, 4]]}, ValueError, r"upper must .* shape is \(2, 2\)"),
        ({"lower": [0, 0], "upper": [1, 1, 1]}, ValueError, "lower and upper must have the same"),
        ({"upper": np.nan}, ValueError, "upper must be numbers or infinite"),
        ({"upper": "1"}, TypeError, "upper must be real numbers"),
        ({"fn": 1.0}, TypeError, "fn must be a function"),
        ({"fn": lambda x: None}, TypeError, "fn must return numbers"),
        ({"region": 0.5}, TypeError, "region must be a function"),
        ({"region": lambda x: jnp.stack([x, x])}, ValueError, "region must return a single number"),
    ],
)
def test_bad_arguments_are_named(changes, error, message):
    with pytest.raises(error, match=message):
        integrate(**{"fn": jnp.sin, "lower": 0, "upper": 1, "key": KEY} | changes)


def test_a_sampler_with_lanes_is_refused():
    with pytest.raises(ValueError, match="sampler must be a single generator, but it has 4 lanes"):
        integrate(jnp.sin, 0, 1, sampler=pcg32(lanes=4))
