"""Points so far out on an infinite axis that floats fail there, after the integrand has died away.

In x³ / (eˣ − 1) the denominator overflows, which gives the right 0 and a derivative of 0 · ∞. In
x⁹ e⁻ˣ the value itself becomes ∞ · 0. Such points count as 0, but only where the integrand is seen
to be negligible on the way to them. Any other NaN stays.
"""

from functools import reduce
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim import _checks
from jaxsim._callback import Callback
from jaxsim.montecarlo._box import Box
from jaxsim.montecarlo._integrand import weighted

#: A derivative overflows a little before its value does. This much further out, that must have.
_MARGIN = 1.3
#: The relative change of the parameters under which a point must stay negligible.
_NUDGE = 2.0**-6
_BISECTIONS = 12


def before_underflow(fn: Callback, box: Box, x: Array, weights: Array) -> tuple[Array, Array]:
    """The points and weights. Under a derivative, one that is sound stands in for those at risk."""
    spent, stand_in = _spent(fn, box, x, weights)
    sound = lax.stop_gradient(x[:, stand_in.astype(jnp.int32), None])
    return jnp.where(spent[None] > 0, sound, x), jnp.where(spent > 0, 0, weights)


def past_overflow(fn: Callback, box: Box, x: Array, weights: Array, values: Any) -> Any:
    """`values`, with 0 for each that is not finite, if the last finite one is negligible."""
    fn, box, x, weights, found = lax.stop_gradient((fn, box, x, weights, values))
    spoilt = ~_everywhere(jax.tree.map(jnp.isfinite, found))

    def search() -> Array:
        distance = jnp.max(jnp.abs(x - _pulled(box, x, 0 * weights)), axis=0)

        def at(share: Array) -> Any:
            return _values(fn, _pulled(box, x, (1 + distance) ** (share - 1)), weights)

        def halve(share: Array, step: Array) -> tuple[Array, None]:
            finite = _everywhere(jax.tree.map(jnp.isfinite, at(share + step)))
            return jnp.where(finite, share + step, share), None

        steps = 2.0 ** -jnp.arange(1, _BISECTIONS + 1, dtype=weights.dtype)
        share = lax.scan(halve, jnp.zeros_like(weights), steps)[0]
        return spoilt & _negligible(at(share), found)

    dead = lax.cond(spoilt.any() & box.is_unbounded().any(), search, lambda: spoilt & False)
    return jax.tree.map(lambda v: jnp.where(jnp.expand_dims(dead, range(1, v.ndim)), 0, v), values)


@jax.custom_jvp
def _spent(fn: Callback, box: Box, x: Array, weights: Array) -> tuple[Array, Array]:
    """1 for each point to leave out, and the number of its stand-in. A value leaves out none."""
    # `vmap` must batch these as it does the rule's results, so they are made from every input.
    never = jnp.stack([False, *((v != v).any() for v in jax.tree.leaves((fn, box, x)))]).all()
    return jnp.full_like(weights, never), never.astype(weights.dtype)


@_spent.defjvp
def _spent_jvp(primals: Any, tangents: Any) -> tuple[Any, Any]:
    fn, box, x, weights = lax.stop_gradient(primals)

    def search() -> tuple[Array, Array]:
        # A value of 0 may still have a derivative, as a · g(x) has at a = 0.
        here, nudged = (
            past_overflow(each, box, x, weights, _values(each, x, weights))
            for each in (fn, _nudged(fn))
        )
        beyond = _values(fn, _pulled(box, x, jnp.full_like(weights, _MARGIN)), weights)
        gone = _everywhere(jax.tree.map(lambda v: (v == 0) | ~jnp.isfinite(v), beyond))
        spent = gone & _negligible(here, here) & _negligible(nudged, nudged)
        reach = jnp.max(jnp.abs(x - _pulled(box, x, 0 * weights)), axis=0)
        usable = ~spent & _everywhere(jax.tree.map(jnp.isfinite, here))
        # The nearest point beyond a unit's distance is clear of the tail and of a singular limit.
        stand_in = jnp.argmin(jnp.where(usable, jnp.abs(jnp.log(reach)), jnp.inf))
        return spent.astype(weights.dtype), stand_in.astype(weights.dtype)

    found = lax.cond(box.is_unbounded().any(), search, lambda: _spent.fun(fn, box, x, weights))
    return found, jax.tree.map(jnp.zeros_like, found)


def _values(fn: Callback, x: Array, weights: Array) -> Any:
    return jax.vmap(weighted, (None, 1, 0))(fn, x, weights)


def _pulled(box: Box, x: Array, factor: Array) -> Array:
    """The points at `factor` times their distance along the unbounded axes."""
    start = box.start()[:, None]
    return jnp.where(box.is_unbounded()[:, None], start + (x - start) * factor[None], x)


def _nudged(fn: Callback) -> Callback:
    """`fn` with each number changed by a different small amount, so that no two changes cancel."""
    rng = np.random.default_rng(0)

    def nudge(x: Any) -> Any:
        if not _checks.is_float(x):
            return x
        change = jnp.asarray(_NUDGE * rng.uniform(0.5, 1, np.shape(x)), jnp.result_type(x))
        return jnp.where(x == 0, change, x + x * change)

    return jax.tree.map(nudge, fn)


def _negligible(values: Any, among: Any) -> Array:
    """For each point, whether its values are far below the rounding of the mean of `among`."""

    def small(v: Array, others: Array) -> Array:
        size = jnp.where(jnp.isfinite(others), jnp.abs(others), 0).mean(axis=0, keepdims=True)
        return jnp.abs(v) <= jnp.finfo(size.dtype).eps / 16 * size

    return _everywhere(jax.tree.map(small, values, among))


def _everywhere(flags: Any) -> Array:
    """For each point, whether all of its flags are set."""
    each = (flag.all(axis=range(1, flag.ndim)) for flag in jax.tree.leaves(flags))
    return reduce(jnp.logical_and, each)
