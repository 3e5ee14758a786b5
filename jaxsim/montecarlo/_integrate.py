"""`integrate`: its checks, and the estimator."""

import contextlib
import functools
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jaxsim import _checks
from jaxsim._callback import Callback
from jaxsim._fusion import materialize
from jaxsim._platform import sized
from jaxsim._program import trace, uses_argument
from jaxsim._replayed_sum import replayed_sum_and_max
from jaxsim._varying import varying_axes, varying_with
from jaxsim.montecarlo import _pcg32, _vegas
from jaxsim.montecarlo._boundary import with_boundary_term
from jaxsim.montecarlo._box import Box
from jaxsim.montecarlo._estimate import Estimate, mean_and_error
from jaxsim.montecarlo._integrand import avoid_singular_limit, detach_if, evaluate
from jaxsim.montecarlo._pcg32 import PCG32
from jaxsim.montecarlo._proposal import Proposal, TracedProposal
from jaxsim.montecarlo._samplers import Nets, Stream
from jaxsim.montecarlo._sobol import MAX_DIMENSIONS
from jaxsim.montecarlo._tails import before_underflow, past_overflow

_MAX_SAMPLES = 2**32
_NUMERIC = (int, float, complex, np.generic, np.ndarray, jax.Array)


def integrate(
    fn: Callable[..., Any],
    lower: _checks.Numbers,
    upper: _checks.Numbers,
    *args: Any,
    key: Array | None = None,
    samples: int = 2**14,
    sampler: Literal["sobol", "vegas", "random"] | PCG32 = "sobol",
    proposal: Proposal | None = None,
    region: Callable[..., Any] | None = None,
    chunk: int | None = None,
) -> Estimate:
    """Estimate the integral of `fn(x, *args)` from `lower` to `upper`.

    It is differentiable to any order, in both modes, by `args`, by what `fn` closes over and by
    the limits. Each derivative draws the same samples again, so memory does not grow with them.

    Args:
        fn: Takes one point, a scalar if both limits are and else `(d,)`, and returns a pytree.
            A jump that moves belongs in `region`, for a derivative cannot see one in `fn`.
        lower: A number or up to 64 of them. They may be infinite, and are never sampled.
        upper: Likewise. Each axis on which it is below `lower` changes the sign.
        args: Pytrees, for `fn` and `region`.
        key: For the samplers "sobol", "vegas" and "random".
        samples: Up to 2³². "sobol" rounds it up, by less than a sixteenth, to fill whole nets.
            "vegas" needs at least 512, and they include those with which it adapts.
        sampler: "sobol"; "vegas", which first fits a grid to the integrand and suits peaks;
            "random"; or a `PCG32` of one lane, whose floats are read in order.
        proposal: A distribution from which the sampler draws the points, in place of an even one.
        region: Restricts the integral to where `region(x, *args) > 0`. Derivatives then include
            the motion of the boundary, to first order only. Elsewhere `fn` may be NaN.
        chunk: How many points are evaluated at once. The default is 2¹² on a CPU, and else 2¹⁶.

    Example:
        >>> area = integrate(jnp.power, 0, 1, 3.0, key=jax.random.key(0))
        >>> print(f"{area.value:.4f}")
        0.2500
    """
    if _checks.count("samples", samples) > _MAX_SAMPLES:
        raise ValueError(
            f"samples must be at most 2**32, but it is {samples}. Average over several keys."
        )
    if chunk is None:
        chunk = sized(cpu=2**12, accelerator=2**16)
    chunk = _checks.count("chunk", chunk, least=32)
    source, method = _source(sampler, key), sampler if isinstance(sampler, str) else "pcg32"
    if method == "vegas" and samples < _vegas.FEWEST_SAMPLES:
        raise ValueError(
            f"samples must be at least {_vegas.FEWEST_SAMPLES} for sampler='vegas' to adapt, but "
            f"it is {samples}. Take more, or pass sampler='sobol'."
        )
    box = _box(lower, upper, args)
    # Under `shard_map`, the functions are traced for points that vary as their source does.
    box = replace(box, lower=varying_with(source, box.lower))

    def traced(box: Box) -> tuple[Callback, Callback | None, TracedProposal | None]:
        return (
            _trace("fn", fn, _as_floats, box, args),
            None if region is None else _trace("region", region, _as_level, box, args),
            None if proposal is None else _trace_proposal(proposal, box, args),
        )

    functions = traced(box)
    # An adapted grid, and so each point, also depends on all that the functions read.
    if method == "vegas" and varying_axes(functions) - varying_axes(box.lower):
        box = replace(box, lower=varying_with(functions, box.lower))
        functions = traced(box)
    return _integrate(*functions, box, source, int(samples), chunk, method)


@functools.partial(jax.jit, static_argnums=(5, 6, 7))
def _integrate(
    fn: Callback,
    region: Callback | None,
    proposal: TracedProposal | None,
    box: Box,
    source: Array | PCG32,
    samples: int,
    chunk: int,
    method: str,
) -> Estimate:
    (dimensions,), volume = box.lower.shape, box.volume()
    if not box.ordinary:
        box, singular = avoid_singular_limit(fn, box)
        fn, region, box = detach_if(singular, (fn, region, box))
    box = replace(box, proposal=lax.stop_gradient(proposal))

    points: Nets | Stream
    witnesses = None
    if isinstance(source, PCG32):
        points = Stream(source, samples, (min(samples, chunk), dimensions), as_float32=True)
    elif method == "vegas":
        grid, witnesses, points = _vegas.adapt(fn, region, box, source, samples, chunk)
        box = replace(box, grid=grid)
    elif method == "sobol":
        points = Nets.plan(source, samples, dimensions, chunk)
    else:
        rng = _pcg32.from_key(source)
        points = Stream(rng, samples, (min(samples, chunk), dimensions), as_float32=False)

    sums, peaks = _sum_by_slot(fn, region, box, points)
    estimates = jax.tree.map(
        functools.partial(mean_and_error, counts=points.counts, dimensions=dimensions), sums, peaks
    )
    mean, unit, error = jax.tree.transpose(
        jax.tree.structure(sums), jax.tree.structure((0, 0, 0)), estimates
    )
    if witnesses is not None:
        unseen = witnesses.unseen_error(peaks, unit, int(points.counts.sum()))
        error = jax.tree.map(jnp.add, error, unseen)
    if proposal is not None:
        rounding = proposal.rounding(dimensions, box.lower.dtype)
        error = jax.tree.map(lambda x: x + rounding.astype(x.dtype), error)
    if region is not None:
        mean = with_boundary_term(samples, chunk, mean, fn, region, box, _as_key(source))
        error = lax.stop_gradient(error)
    flat = box.is_flat().any()
    if not box.ordinary:
        mean, unit, error = jax.tree.map(
            lambda x: jnp.where(flat & ~jnp.isfinite(x), 0, x),
            detach_if(singular, (mean, unit, error)),
        )

    def stderr(unit: Array, error: Array, varies: bool) -> Array:
        unknown = jnp.isinf(error)
        known = jnp.abs(volume.times(jnp.where(unknown, 0, unit))) * jnp.where(unknown, 0, error)
        inexact = ~unknown & (error > 0) & (volume.fraction != 0)
        known = jnp.where(inexact, jnp.maximum(known, jnp.finfo(known.dtype).tiny), known)
        return jnp.where(unknown & (varies or region is not None or samples == 1), jnp.inf, known)

    return Estimate(
        jax.tree.map(volume.times, mean), jax.tree.map(stderr, unit, error, uses_argument(fn))
    )


def _sum_by_slot(fn: Callback, region: Callback | None, box: Box, points: Nets | Stream) -> Any:
    """The sum of each slot's values, and the largest of their magnitudes."""
    counts = points.counts

    def term(index: Array) -> tuple[Any, Any]:
        x, weights = box.locate(points.draw(index, box.lower.dtype))
        if box.may_be_unbounded:
            x, weights = before_underflow(fn, box, x, weights)
        values = evaluate(fn, region, box, x, weights)
        if box.may_be_unbounded:
            values = past_overflow(fn, box, x, weights, values)
        # The sum reads each value twice, and its transpose is more accurate along a single axis.
        values = materialize(values)
        values = jax.tree.map(lambda v: v.reshape(counts.shape + v.shape[1:]), values)
        if counts.min() != counts.max():
            wanted = index < counts.astype(np.uint32)
            values = jax.tree.map(
                lambda v: jnp.where(jnp.expand_dims(wanted, range(2, v.ndim)), v, 0), values
            )
        return values, jax.tree.map(jnp.abs, lax.stop_gradient(values))

    return replayed_sum_and_max(term, int(counts.max()))


def _as_key(source: Array | PCG32) -> Array:
    if isinstance(source, PCG32):
        return jax.random.wrap_key_data(source.state ^ source.increment, impl="threefry2x32")
    return source


def _source(sampler: Any, key: Any) -> Array | PCG32:
    if isinstance(sampler, PCG32):
        if sampler.state.shape != (2,):
            raise ValueError(
                f"sampler must be a single generator, but it has {sampler.state.size // 2} lanes. "
                "Leave out lanes=, or map over them with jax.vmap."
            )
        return sampler
    if not isinstance(sampler, str) or sampler not in ("sobol", "vegas", "random"):
        raise ValueError(
            f"sampler must be 'sobol', 'random' or a PCG32, or 'vegas' to adapt to the integrand, "
            f"but it is {sampler!r}."
        )
    if key is None:
        raise ValueError(f"key is needed by sampler={sampler!r}. Pass key=jax.random.key(0).")
    if getattr(key, "dtype", None) == np.uint32:
        with contextlib.suppress(TypeError):
            key = jax.random.wrap_key_data(key)
    if not isinstance(key, jax.Array) or not jnp.issubdtype(key.dtype, jax.dtypes.prng_key):
        raise TypeError(f"key must come from jax.random.key, but it is {key!r}.")
    if key.shape:
        raise ValueError(
            f"key must be a single key, but its shape is {key.shape}. Map over them with jax.vmap."
        )
    return key


def _box(lower: Any, upper: Any, args: tuple[Any, ...]) -> Box:
    floats = [leaf for leaf in jax.tree.leaves((lower, upper, args)) if _checks.is_float(leaf)]
    dtype = jnp.promote_types(jnp.result_type(0.0, *floats), jnp.float32)
    start, end = _limit("lower", lower, dtype), _limit("upper", upper, dtype)
    if start.ndim and end.ndim and start.shape != end.shape:
        raise ValueError(
            f"lower and upper must have the same shape, but have {start.shape} and {end.shape}."
        )
    ordinary = not _checks.is_traced((start, end)) and bool(
        np.all(np.isfinite(start) & np.isfinite(end) & (np.nextafter(start, end) != end))
    )
    bounded = not _checks.is_traced((start, end)) and all(
        np.isfinite(x).all() for x in (start, end)
    )
    scalar, shape = start.ndim == end.ndim == 0, (max(start.size, end.size),)
    start, end = jnp.broadcast_to(start, shape), jnp.broadcast_to(end, shape)
    return Box(start, end, jnp.zeros_like(start), scalar, ordinary, not bounded)


def _limit(name: str, value: Any, dtype: Any) -> Any:
    """One limit: in NumPy unless it is traced, so that it stays known under `jit`."""
    shape = (len(value),) if isinstance(value, list | tuple) else np.shape(value)
    if len(shape) > 1 or not 1 <= math.prod(shape) <= MAX_DIMENSIONS:
        raise ValueError(
            f"{name} must be a number or a vector of 1 to {MAX_DIMENSIONS} dimensions, "
            f"but its shape is {shape}. For a batch of integrals, use jax.vmap."
        )
    array = _checks.floats(name, value, shape, dtype=dtype, any_values=True)
    if _checks.is_traced(value):
        return array
    if np.isnan(known := np.asarray(value, dtype)).any():
        raise ValueError(f"{name} must be numbers or infinite, but it is {value}.")
    return known


def _trace(name: str, fn: Any, convert: Callable, box: Box, args: tuple[Any, ...]) -> Callback:
    if not callable(fn):
        raise TypeError(f"{name} must be a function of (x, *args), but it is {fn!r}.")

    def call(x: Array, *args: Any) -> Any:
        return convert(fn(x[0] if box.scalar else x, *args), x.dtype)

    return trace(call, box.lower + box.upper, args)


def _trace_proposal(proposal: Any, box: Box, args: tuple[Any, ...]) -> TracedProposal:
    _checks.expect("proposal", proposal, Proposal, "montecarlo.Proposal(sample, log_density)")

    def traced(name: str, shape: tuple[int, ...], to: tuple[int, ...], remedy: str) -> Callback:
        def convert(result: Any, dtype: Any) -> Array:
            if not isinstance(result, _NUMERIC) or np.shape(result) != shape:
                raise ValueError(
                    f"proposal.{name} must return an array of shape {shape}, but it returns "
                    f"{result!r}. {remedy}"
                )
            return jnp.asarray(result, dtype).reshape(to)

        return _trace(f"proposal.{name}", getattr(proposal, name), convert, box, args)

    point = () if box.scalar else box.lower.shape
    return TracedProposal(
        traced("sample", point, box.lower.shape, "Give one coordinate for each of u's."),
        traced("log_density", (), (), "For independent axes, sum their log densities."),
    )


def _as_floats(result: Any, dtype: Any) -> Any:
    leaves = jax.tree.leaves(result)
    if not leaves or not all(isinstance(leaf, _NUMERIC) for leaf in leaves):
        raise TypeError(f"fn must return numbers or a pytree of them, but it returns {result!r}.")
    return jax.tree.map(lambda f: jnp.asarray(f, jnp.result_type(f, dtype)), result)


def _as_level(result: Any, dtype: Any) -> Array:
    if not isinstance(result, _NUMERIC) or np.shape(result) != ():
        raise ValueError(
            f"region must return a single number, but it returns {result!r}. "
            "To intersect several conditions, take their minimum."
        )
    return jnp.asarray(result)
