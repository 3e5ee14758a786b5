"""The shapes in the annotations are checked while the tests run."""

import jax.numpy as jnp
import pytest
import shape_checks
from jax import Array
from jaxtyping import Float

from jaxsim import cloth, optimize


def test_a_wrong_shape_fails_and_a_right_one_passes():
    @shape_checks.checked
    def lengths(points: Float[Array, "n 3"], axis: int) -> Float[Array, " n"]:
        return jnp.linalg.norm(points, axis=axis)

    assert lengths(jnp.ones((5, 3)), 1).shape == (5,)
    with pytest.raises(AssertionError, match=r"return is float32\[3\]"):
        lengths(jnp.ones((5, 3)), 0)


def test_the_package_is_under_these_checks():
    assert hasattr(cloth.State.__init__, "__wrapped__")
    assert hasattr(optimize.chamfer, "__wrapped__")
