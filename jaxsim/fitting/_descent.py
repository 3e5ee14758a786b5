"""Least squares through a simulation that may be chaotic: the loss, and the step down it."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from jax import Array, lax
from jax.typing import ArrayLike

#: The factor, either way from the guess, within which a parameter is searched for.
REACH = 100.0
_STRIDE = 1.0  # the longest step, in the logarithm of a parameter
_FULL_STEPS = 8  # later ones shrink, which averages out what chaos is left


class Trial(NamedTuple):
    """What the loss reports beside its value."""

    positions: Array
    report: Any  # what the simulation returned beside them
    mean_square: Array  # the distance from the targets, with every point counted equally
    curvature: Array  # the Gauss-Newton estimate of the loss's Hessian


def tracking_loss(
    simulate: Callable[[Array], tuple[Array, Any]], targets: ArrayLike, resolution: float
) -> Callable[[Array], tuple[Array, Trial]]:
    """The weighted mean squared distance from `(windows, frames, n, 3)` targets.

    It is differentiated in forward mode. For two parameters that costs no more than reverse mode,
    it passes through a loop of traced length, and its Jacobian gives the curvature and weights.
    `resolution` is a distance that is small beside the mesh's edges.
    """

    def with_value(logarithms: Array) -> tuple[Array, tuple[Array, Any]]:
        positions, report = simulate(logarithms)
        return positions, (positions, report)

    def loss(logarithms: Array) -> tuple[Array, Trial]:
        point = lax.stop_gradient(logarithms)
        jacobian, (positions, report) = jax.jacfwd(with_value, has_aux=True)(point)
        misses = positions - targets
        squares = jnp.sum(misses**2, axis=-1)
        roots = jnp.sqrt(_weights(jacobian, squares, resolution))[..., None]
        rows = (jacobian * roots[..., None]).reshape(-1, len(point))
        # The tangent line has the simulation's value and slope here, which is all that is asked.
        misses = (misses * roots).ravel() + jnp.sum(rows * (logarithms - point)[None], axis=1)
        curvature = 2 * jnp.matmul(rows.T, rows, precision="highest")
        return jnp.sum(misses**2), Trial(positions, report, squares.mean(), curvature)

    return loss


def _weights(jacobian: Array, squares: Array, resolution: float) -> Array:
    """How far each point can be trusted, from its derivative and its squared miss. They sum to 1.

    Where cloth flutters or buckles, derivatives grow tenfold in a frame and hold only over a tiny
    change. Counted in full, those few points would swamp the curvature and stall the descent.
    """
    scale = resolution + 0.3 * jnp.sqrt(squares.mean())
    sensitivity = jnp.sum((jacobian / scale) ** 2, axis=(-1, -2))
    weights = 1 / (1 + sensitivity) / (1 + sensitivity.mean(axis=-1, keepdims=True))
    # Frames count by their inverse variance, down to a floor.
    weights /= 1 + squares.mean(axis=-1, keepdims=True) / (0.02 * resolution) ** 2
    return weights / weights.sum()


def gauss_newton() -> optax.GradientTransformationExtraArgs:
    """Steps down the gradient, scaled by the curvature in the loss's `Trial`."""

    def descend(gradient: Array, count: Any, point: Any = None, **extras: Any) -> tuple[Array, Any]:
        # The ridge holds a parameter still if it moves the cloth by under 0.1 µm.
        ridge = 1e-14 * jnp.eye(len(point), dtype=point.dtype)
        step = -jnp.linalg.solve(extras["aux"].curvature + ridge, gradient)
        step = jnp.clip(step, -_STRIDE, _STRIDE) * jnp.minimum(1, _FULL_STEPS / (count + 1))
        return jnp.clip(point + step, -math.log(REACH), math.log(REACH)) - point, count + 1

    return optax.GradientTransformationExtraArgs(lambda point: jnp.zeros((), point.dtype), descend)
