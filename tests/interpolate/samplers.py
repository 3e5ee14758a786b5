"""What the tests of grid_sample share."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.ndimage import map_coordinates

from jaxsim.interpolate import grid_sample


@partial(jax.jit, static_argnums=(3, 4, 5))
def value_and_gradients(input, grid, cotangent, mode, padding, align_corners):
    output, pull = jax.vjp(lambda *a: grid_sample(*a, mode, padding, align_corners), input, grid)
    return output, *pull(cotangent)


def plain_sample(input, grid, padding_mode="zeros", align_corners=False):
    """Linear sampling by JAX's own interpolation and plain autodiff."""
    sizes = np.reshape(input.shape[2:], (-1, *[1] * (grid.ndim - 1)))
    unit = (jnp.moveaxis(grid, -1, 0)[::-1] + 1) / 2
    pixels = unit * (sizes - 1) if align_corners else unit * sizes - 0.5
    mode = {"zeros": "constant", "border": "nearest"}[padding_mode]

    def channel(texels, at):
        return map_coordinates(texels, list(at), order=1, mode=mode)

    return jax.vmap(jax.vmap(channel, (0, None)), (0, 1))(input, pixels)


def random_case(shape, points, *, reach=1.2, seed=0):
    """An input, a grid and a cotangent."""
    random = np.random.default_rng(seed)
    return (
        random.normal(size=shape),
        random.uniform(-reach, reach, (shape[0], *points, len(points))),
        random.normal(size=(*shape[:2], *points)),
    )


def assert_close(found, expected, tolerance=1e-10):
    for a, b in zip(jax.tree.leaves(found), jax.tree.leaves(expected), strict=True):
        assert a.shape == np.shape(b)
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)
