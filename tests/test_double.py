"""Float64 inside a float32 program, under every transformation."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsim._double import from_bits, in_double, to_bits


def cube(x):
    """x³, by way of a sum in which float32 would lose it all."""
    return in_double(lambda x, n: ((x**3 + 1e9 * n) - 1e9 * n, n), jnp.float32, x, jnp.int32(2))[0]


@pytest.mark.parametrize("outer", [lambda f: f, jax.jit])
@pytest.mark.parametrize(
    ("mode", "expected"),
    [
        (lambda f: f, lambda x: x**3),
        (jax.jacfwd, lambda x: 3 * x**2),
        (jax.grad, lambda x: 3 * x**2),
        (jax.hessian, lambda x: 6 * x),
        (lambda f: jax.grad(jax.grad(f)), lambda x: 6 * x),
    ],
)
def test_the_digits_survive(outer, mode, expected):
    x = jnp.array([1.5, 2.25])
    found = outer(jax.vmap(mode(cube)))(x)
    assert found.dtype == jnp.float32
    np.testing.assert_allclose(found, expected(x), rtol=1e-6)


def test_bits_carry_a_value_from_one_call_to_the_next():
    bits = in_double(lambda x: to_bits(x + 1e-12), jnp.float32, jnp.ones(2))
    np.testing.assert_allclose(
        in_double(lambda b: from_bits(b) - 1, jnp.float32, bits), 1e-12, 1e-3
    )
