"""The gradient check passes right derivatives, and catches wrong ones."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsim.testing import assert_gradients_match


def with_slope_off_by(factor):
    @jax.custom_jvp
    def sine(x):
        return jnp.sin(x)

    sine.defjvps(lambda dx, _, x: factor * jnp.cos(x) * dx)
    return sine


@pytest.mark.parametrize(("x64", "error"), [(True, 1e-3), (False, 0.1)])
def test_error_in_a_small_parameter_is_caught_beside_a_large_one(x64, error):
    def model(factor):
        return lambda p, n: p["large"] ** n + with_slope_off_by(factor)(p["small"] * 1e6)

    point = {"large": np.array([3.0, 4.0]), "small": 1e-6}
    with jax.enable_x64(x64):
        assert_gradients_match(model(1.0), point, 2)
        with pytest.raises(AssertionError, match=r"Forward mode for args\[0\]\['small'\]"):
            assert_gradients_match(model(1 + error), point, 2)


def test_stopped_gradient_is_caught():
    with pytest.raises(AssertionError, match="Forward mode"):
        assert_gradients_match(lambda x: jax.lax.stop_gradient(x) * x, jnp.arange(3.0))


def test_wrong_transpose_is_caught():
    def halve(b):
        return jax.lax.custom_linear_solve(lambda x: 2 * x, b, lambda _, y: y / 2, lambda _, y: y)

    with pytest.raises(AssertionError, match="Reverse mode"):
        assert_gradients_match(halve, jnp.ones(3))


def test_nan_from_an_untaken_branch_is_caught():
    with pytest.raises(AssertionError, match="Reverse mode"):
        assert_gradients_match(lambda x: jnp.where(x > 0, jnp.sqrt(x), x), -1.0)


def test_nan_value_does_not_pass_as_equal_to_itself():
    with pytest.raises(AssertionError, match="not finite"):
        assert_gradients_match(jnp.sqrt, -1.0)


def test_check_of_nothing_is_refused():
    with pytest.raises(ValueError, match="no floating-point leaf"):
        assert_gradients_match(jnp.sin, 1)
    with pytest.raises(ValueError, match="no floating-point value"):
        assert_gradients_match(lambda x: x > 0, 1.0)
