"""Placement on several CPU devices. The first three cases have the inputs of Gorgonia's."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jaxsim.devices import run_on

X, Y = np.array([[0.0, 1.0], [2.0, 3.0]]), np.array([[5.0, 4.0], [3.0, 2.0]])


@pytest.fixture
def cpus():
    return jax.devices("cpu")


def assert_on(device, array, expected):
    assert array.devices() == {device}
    assert_array_equal(array, expected)


def test_gradients_cross_back_from_a_computation_split_over_two_devices(cpus):
    def total(x, y, extra):
        z = run_on(cpus[1], jax.jit(jnp.add))(x, y)
        return run_on(cpus[2], lambda x, z, extra: (x[1] + z[0] + extra).sum())(x, z, extra), z

    args = jax.device_put((X, Y, np.array([1000.0, 50000.0])), (cpus[0], cpus[1], cpus[0]))
    (value, z), gradients = jax.value_and_grad(total, (0, 1, 2), has_aux=True)(*args)
    assert_on(cpus[1], z, np.full((2, 2), 5))
    assert_on(cpus[2], value, 51015)
    assert_on(cpus[0], gradients[0], [[1, 1], [1, 1]])
    assert_on(cpus[1], gradients[1], [[1, 1], [0, 0]])
    assert_on(cpus[0], gradients[2], [1, 1])


def test_a_run_is_forced_onto_the_cpu_whatever_the_default(cpus):
    def add(x, *, y, label):
        assert x.device == y.device == jnp.zeros(1).device == cpus[0]
        return {label: x + y}

    with jax.default_device(cpus[1]):
        z = run_on("cpu", add)(jax.device_put(X, cpus[2]), y=Y, label="z")
    assert_on(cpus[0], z["z"], np.full((2, 2), 5))


def test_a_backward_pass_starts_from_a_given_cotangent_on_any_device(cpus):
    z, pull = jax.vjp(run_on(cpus[1], jnp.add), *jax.device_put((X, Y), (cpus[0], cpus[2])))
    assert_on(cpus[1], z, np.full((2, 2), 5))
    for cotangent in (np.ones((2, 2)), np.array([[1.0, -2.0], [3.0, 0.5]])):
        to_x, to_y = pull(jax.device_put(cotangent, cpus[2]))
        assert_on(cpus[0], to_x, cotangent)
        assert_on(cpus[2], to_y, cotangent)


@pytest.mark.parametrize("outer", [jax.jacfwd, jax.jacrev])
@pytest.mark.parametrize("inner", [jax.jacfwd, jax.jacrev])
def test_second_derivatives_cross_devices_under_vmap(cpus, outer, inner):
    def cube(x):
        return run_on(cpus[2], jnp.multiply)(x, run_on(cpus[1], jnp.square)(x))

    x = jax.device_put(jnp.array([1.0, 2.0]), cpus[0])
    assert_allclose(jax.vmap(outer(inner(cube)))(x), [6, 12])


def test_an_array_that_is_not_pinned_stays_free_and_so_does_its_gradient(cpus):
    def total(x, scale):
        return (run_on(cpus[1], jnp.multiply)(x, scale) * x).sum()

    to_x, to_scale = jax.grad(total, (0, 1))(jnp.asarray(X), 3.0)
    assert_array_equal(to_x, 6 * X)
    assert_on(jax.devices()[0], to_scale, 14)


def test_the_gradient_of_a_sharded_array_is_sharded_like_it(cpus):
    sharding = jax.NamedSharding(jax.sharding.Mesh(cpus[:2], "rows"), jax.P("rows"))
    x, square = jax.device_put(X, sharding), run_on(cpus[2], lambda x: (x * x).sum())
    assert jax.grad(square)(x).sharding == sharding
    assert_array_equal(jax.jacrev(square)(x), 2 * X)


@pytest.mark.parametrize("compile", [jax.jit, lambda fn: lambda x: jax.lax.map(fn, x)])
def test_placement_under_compilation_is_refused(compile):
    with pytest.raises(RuntimeError, match=r"run_on\(device, jax.jit\(fn\)\)"):
        compile(run_on("cpu", jnp.sin))(X)


@pytest.mark.skipif(jax.default_backend() == "gpu", reason="a GPU is present")
def test_an_absent_gpu_names_the_extras():
    with pytest.raises(RuntimeError, match=r"\.\[cuda12\].*\.\[cuda13\]"):
        run_on("gpu", jnp.sin)


@pytest.mark.parametrize(
    ("device", "fn", "error", "message"),
    [
        ("fpga", abs, ValueError, "device must be .* 'fpga'"),
        (0, abs, TypeError, "device must be"),
        ("cpu", 1, TypeError, "fn must be a function"),
    ],
)
def test_errors_name_the_argument(device, fn, error, message):
    with pytest.raises(error, match=message):
        run_on(device, fn)
