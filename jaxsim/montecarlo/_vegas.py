"""VEGAS: rounds of samples fit a grid to the integrand, and the estimate then draws its own.

The rounds give the estimate nothing but the grid, which has no derivative. With any grid the
estimate is unbiased for all values of the parameters, and so its derivatives are unbiased too.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Float

from jaxsim._callback import Callback
from jaxsim._varying import varying_with
from jaxsim.montecarlo import _sobol, _survey
from jaxsim.montecarlo._box import Box
from jaxsim.montecarlo._grid import BINS, Grid, bin_of
from jaxsim.montecarlo._integrand import evaluate
from jaxsim.montecarlo._marginals import marginals, tempered
from jaxsim.montecarlo._samplers import Nets, Unit, power_of_two, to_unit
from jaxsim.montecarlo._witnesses import PER_ROUND, Witnesses

FEWEST_SAMPLES = 512
#: The rounds take this share of the samples, up to a number that is ample for any grid.
_SHARE, _AMPLE = 3 / 8, 2**20
_FEWEST_ROUNDS, _LARGEST_ROUND = 12, 2**12
#: How far a round moves the grid. After this many that need no tempering, the steps shrink.
_STEP, _FULL_STEPS = 0.85, 3
#: All axes together keep this share of the first grid's points, for what the rounds have missed.
_DEFENSIVE = 0.2
#: The bins at the foot of a peak, in one dimension. With more axes, each can spare fewer.
_TAIL = 10


class _State(NamedTuple):
    """Between rounds.

    Attributes:
        done: The rounds so far, but for those that are `empty`.
        empty: The rounds at the start that met nothing but zeros.
        settled: The rounds since one was tempered.
    """

    grid: Grid
    witnesses: Witnesses
    done: Array
    empty: Array
    settled: Array


def adapt(
    fn: Callback, region: Callback | None, box: Box, key: Array, samples: int, chunk: int
) -> tuple[Grid, Witnesses, Nets]:
    """The fitted grid, the samples that check it, and the nets for the rest of `samples`."""
    fn, region, box = lax.stop_gradient((fn, region, box))
    (dimensions,), dtype = box.lower.shape, box.lower.dtype
    rounds, points, nets, size = _budget(samples)
    # An estimate that follows only zeros is worthless, so the search may go on beyond the budget.
    most_empty = min(samples, _AMPLE) // points
    words = _sobol.scramblings(key, nets + rounds + most_empty, dimensions)

    def one_round(state: _State) -> _State:
        grid, witnesses, done, empty, settled = state
        net = lax.dynamic_slice_in_dim(words, nets + done + empty, 1, axis=2)
        unit = to_unit(_sobol.block(net, jnp.uint32(0), points, points), dtype)
        unit, thinning = _survey.spread_if(done == 0, box, unit)
        warped, slopes = grid.warp(unit)
        sizes = _magnitudes(fn, region, box, warped, slopes, chunk)
        found, weighed = (sizes > 0).any(), sizes * thinning[None]

        weights, power = tempered(weighed)
        bins, all_weights = witnesses.join(bin_of(unit)[0], weights, weighed, done * points)
        density = marginals(bins, all_weights, power, points)
        settled = jnp.where(power < 1, 0, settled + 1)
        grid = lax.cond(found, lambda: _refined(grid, box, density, settled), lambda: grid)

        witnesses = witnesses.adding(done, weights, warped, slopes, thinning, sizes).under(grid)
        counts = found | (done > 0) | (empty == most_empty)
        return _State(grid, witnesses, done + counts, empty + ~counts, settled)

    outputs = sum(leaf.size for leaf in jax.tree.leaves(fn.result))
    nobody, zero = Witnesses.none(dimensions, outputs, rounds, dtype), jnp.int32(0)
    start = varying_with(box, _State(_survey.first_grid(box), nobody, zero, zero, zero))
    end = lax.while_loop(lambda state: state.done < rounds, one_round, start)
    witnesses = end.witnesses._replace(sizes=end.witnesses.sizes / (rounds * points))
    return end.grid, witnesses, Nets.of(words[..., :nets], size, chunk)


def _budget(samples: int) -> tuple[int, int, int, int]:
    """The number and the size of the rounds, and of the nets. Together they fit in `samples`."""
    allowed = min(int(_SHARE * samples), _AMPLE)
    points = min(max(power_of_two(allowed / _FEWEST_ROUNDS), PER_ROUND), _LARGEST_ROUND)
    size = Nets.size_for(samples - allowed)
    nets = (samples - allowed) // size
    return min(samples - nets * size, _AMPLE) // points, points, nets, size


def _refined(grid: Grid, box: Box, density: Float[Array, "d bins"], settled: Array) -> Grid:
    step = _STEP / jnp.maximum(1, settled.astype(density.dtype) / _FULL_STEPS)
    least = BINS * _DEFENSIVE / len(density) * _survey.first_shares(box, grid)
    return grid.refined(density, step, least, _TAIL / len(density) ** 0.5)


def _magnitudes(
    fn: Callback, region: Callback | None, box: Box, warped: Unit, slopes: Array, chunk: int
) -> Float[Array, "outputs n"]:
    """Of each weighted output. What is not finite is left for the estimate's samples to report."""

    def at(x: Array, weights: Array) -> Array:
        values = jax.tree.leaves(evaluate(fn, region, box, x, weights))
        columns = [jnp.abs(v).astype(x.dtype).reshape(len(v), v[0].size) for v in values]
        return jnp.concatenate(columns, axis=1)

    x, weights = box.place(warped, slopes)
    if len(weights) <= chunk:
        sizes = at(x, weights)
    else:
        rows = power_of_two(chunk)
        parts = x.T.reshape(-1, rows, len(x)), weights.reshape(-1, rows)
        sizes = lax.collapse(lax.map(lambda part: at(part[0].T, part[1]), parts), 0, 2)
    return jnp.where(jnp.isfinite(sizes), sizes, 0).T
