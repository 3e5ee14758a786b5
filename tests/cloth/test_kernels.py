"""The solver's own primitives, against the plain JAX that they stand in for."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsim._fusion import materialize
from jaxsim.cloth._kernels import atan2, inverse_root, reciprocal
from jaxsim.cloth._layout.permute import permute

RANDOM = np.random.default_rng(0)
ORDERS = np.stack([RANDOM.permutation(7) for _ in range(3)]).astype(np.uint16)
X = RANDOM.uniform(0.5, 2, (3, 7)).astype(np.float32)


def ours(x, order):
    y, z = materialize((permute(x, order, jnp.argsort(order)), x))
    return atan2(y, 1 - z) * reciprocal(y) * inverse_root(z)


def plain(x, order):
    return jnp.arctan2(x[order], 1 - x) / x[order] / jnp.sqrt(x)


@pytest.mark.parametrize("axes", [(0, 0), (0, None), (None, 0)])
@pytest.mark.parametrize("mode", [lambda f: f, jax.jacfwd, jax.jacrev, jax.hessian])
def test_primitives_match_plain_jax_in_every_mode(mode, axes):
    arguments = [a if axis == 0 else a[0] for a, axis in zip((X, ORDERS), axes, strict=True)]
    found, expected = (jax.jit(jax.vmap(mode(f), axes))(*arguments) for f in (ours, plain))
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


def test_polynomial_arctangent_is_exact_to_float32():
    angles = np.r_[np.linspace(-3.14159, 3.14159, 100_001), np.geomspace(1e-20, 1e-2, 100)]
    y, x = np.float32(3 * np.sin(angles)), np.float32(3 * np.cos(angles))
    np.testing.assert_allclose(atan2(y, x), np.arctan2(np.float64(y), np.float64(x)), rtol=3e-7)
