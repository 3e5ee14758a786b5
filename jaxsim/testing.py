"""A check of derivatives, for your own tests."""

from collections.abc import Callable
from typing import Any

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxsim import _checks

__all__ = ["assert_gradients_match"]


def assert_gradients_match(
    fn: Callable[..., Any], *args: Any, rtol: float | None = None, seed: int = 0
) -> None:
    """Assert that forward mode, reverse mode and finite differences agree on `fn` at `args`.

    Each floating-point leaf of `args` is checked on its own, along a random direction of its own
    size, so that a large derivative cannot hide an error in a small one. The finite-difference
    step is the one of several at which the differences agree best with each other.

    Args:
        fn: Takes `args` and returns a pytree. It must work under `jit`.
        args: Pytrees. Leaves that are not floating-point are held fixed.
        rtol: The error allowed beyond the differences' rounding, relative to the derivative's
            largest entry. The default is 1e-4 in float64, and 1e-2 otherwise.
        seed: For the random directions.

    Raises:
        AssertionError: Naming the mode and the leaf that disagree.

    Example:
        >>> assert_gradients_match(lambda x, p: jnp.sin(x) * p["a"], jnp.ones(3), {"a": 2.0})
    """
    named, structure = jax.tree.flatten_with_path(args)
    point = {
        i: jnp.asarray(leaf, jnp.result_type(leaf))
        for i, (_, leaf) in enumerate(named)
        if _checks.is_float(leaf) and np.size(leaf)
    }
    if not point:
        raise ValueError("args has no floating-point leaf to differentiate. Write 1.0 and not 1.")

    @jax.jit
    def outputs(point: dict[int, jax.Array]) -> list[jax.Array]:
        leaves = [point.get(i, leaf) for i, (_, leaf) in enumerate(named)]
        result = jax.tree.leaves(fn(*jax.tree.unflatten(structure, leaves)))
        return [jnp.asarray(leaf) for leaf in result if _checks.is_float(leaf) and np.size(leaf)]

    values = outputs(point)
    if not values:
        raise ValueError("fn returns no floating-point value to differentiate.")
    if not np.isfinite(_flat(values)).all():
        raise AssertionError("fn's value is not finite.")
    eps = max(float(jnp.finfo(x.dtype).eps) for x in (*point.values(), *values))
    if rtol is None:
        rtol = 1e-4 if eps < 1e-10 else 1e-2

    random = np.random.default_rng(seed)
    weights = [jnp.asarray(random.standard_normal(v.shape), v.dtype) for v in values]
    (gradient,) = jax.jit(lambda x, w: jax.vjp(outputs, x)[1](w))(point, weights)
    forward = jax.jit(lambda x, dx: jax.jvp(outputs, (x,), (dx,))[1])

    for i, x in point.items():
        path = named[i][0]
        name = f"args{jax.tree_util.keystr(path)}"
        size = float(jnp.max(abs(x))) or 1.0
        # No entry is near zero, which would leave a scalar or a short vector barely moved.
        step = size * random.choice([-1, 1], x.shape) * random.uniform(0.5, 1, x.shape)
        direction = jax.tree.map(jnp.zeros_like, point) | {i: jnp.asarray(step, x.dtype)}

        expected, rounding = _differences(outputs, point, direction, eps)
        allowed = rtol * np.abs(expected).max() + rounding
        _compare(f"Forward mode for {name}", _flat(forward(point, direction)), expected, allowed)
        projection = _flat(weights)
        _compare(
            f"Reverse mode for {name}",
            _flat([gradient[i]]) @ _flat([direction[i]]),
            projection @ expected,
            rtol * np.linalg.norm(projection * expected) + rounding * np.linalg.norm(projection),
        )


def _differences(
    outputs: Callable[..., list[jax.Array]], point: Any, direction: Any, eps: float
) -> tuple[np.ndarray, float]:
    """The central difference along `direction`, and a bound on its rounding."""

    def at(step: float) -> np.ndarray:
        return _flat(outputs(jax.tree.map(lambda x, d: x + step * d, point, direction)))

    steps = np.geomspace(1e-1, 30 * eps**0.75, 12).tolist()
    with np.errstate(invalid="ignore", over="ignore"):
        slopes = np.stack([(at(step) - at(-step)) / (2 * step) for step in steps])
        rounding = 2 * eps * np.abs(at(0.0)).max() / np.array(steps[1:])
        doubt = np.abs(np.diff(slopes, axis=0)).max(axis=1) + rounding
    if not np.isfinite(doubt).any():
        raise AssertionError("fn is not finite near args, so it has no finite differences there.")
    best = int(np.nanargmin(doubt))
    return slopes[best + 1], float(rounding[best])


def _compare(what: str, found: Any, expected: Any, allowed: float) -> None:
    message = f"{what} disagrees with finite differences."
    chex.assert_trees_all_close(found, expected, rtol=0, atol=allowed, custom_message=message)


def _flat(arrays: list[jax.Array]) -> np.ndarray:
    return np.concatenate([np.asarray(array, np.float64).ravel() for array in arrays])
