"""The distance between two point clouds."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike
from jaxtyping import Array, Float

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._spatial import bvh as _bvh
from jaxsim._spatial.distance import TO_POINTS
from jaxsim._spatial.nearest import nearest

_PAIRS_AT_ONCE = 2**20
# Up to this many pairs, comparing them all is about as quick as a tree, and compiles far sooner.
_FEW_PAIRS = 2**22


def chamfer(
    points: Numbers,
    target: Numbers,
    *,
    points_mask: Numbers | None = None,
    target_mask: Numbers | None = None,
    one_sided: bool = False,
    huber: ArrayLike | None = None,
) -> Float[Array, ""]:
    """The mean squared distance from each cloud to its nearest point in the other, summed.

    Memory grows as `n + m`. Large clouds in up to three dimensions are searched through a tree,
    and in more dimensions time grows as `n * m`.

    Args:
        points: `(n, d)`.
        target: `(m, d)`.
        points_mask: `(n,)` bools, true for the points that count. The others may hold NaN, and
            have no effect and no derivative. If either cloud has none left, the result is 0.
        target_mask: `(m,)`, likewise.
        one_sided: Only measure from `points` to `target`, as from a partial view to a whole shape.
        huber: A distance δ, beyond which a distance r costs `2 δ r − δ²` and not `r²`.

    Example:
        >>> float(chamfer([[0.0], [4.0]], [[1.0]], one_sided=True, huber=2.0))
        4.5
    """
    one, other = _cloud("points", points, points_mask), _cloud("target", target, target_mask)
    if one[0].shape[1] != other[0].shape[1]:
        raise ValueError(
            f"points has {one[0].shape[1]} coordinates per point, but target has "
            f"{other[0].shape[1]}."
        )
    if not isinstance(one_sided, bool | np.bool_):
        raise TypeError(
            f"one_sided must be True or False, but it is {one_sided!r}. "
            "Under jax.jit, list it in static_argnames."
        )
    if huber is not None:
        dtype = jnp.result_type(one[0], other[0])
        huber = _checks.floats("huber", huber, (), dtype=dtype, sign="positive")
    there = _one_sided(*one, *other, huber)
    return there if one_sided else there + _one_sided(*other, *one, huber)


def _cloud(name: str, value: Numbers, mask: Numbers | None) -> tuple[Array, Array]:
    """The points, with zeros for those that do not count, and which ones do."""
    shape = jnp.asarray(value).shape
    if len(shape) != 2 or 0 in shape:
        raise ValueError(
            f"{name} must have shape (n, d) with at least one point, but its shape is {shape}. "
            "Use jax.vmap for a batch of clouds."
        )
    if mask is None:
        return _checks.floats(name, value, shape), jnp.ones(shape[0], bool)
    kept = jnp.asarray(mask)
    if kept.dtype != bool or kept.shape != shape[:1]:
        raise ValueError(
            f"{name}_mask must hold a bool for each of the {shape[0]} points of {name}, but it "
            f"has shape {kept.shape} and dtype {kept.dtype}."
        )
    cloud = _checks.floats(name, value, shape, any_values=True)
    if not _checks.is_traced((value, mask)):
        _checks.floats(name, np.where(np.asarray(mask)[:, None], np.asarray(value), 0), shape)
    return jnp.where(kept[:, None], cloud, 0), kept


@jax.jit
def _one_sided(
    points: Array, counted: Array, target: Array, offered: Array, huber: Array | None
) -> Array:
    sound = jnp.isfinite(points).all() & jnp.isfinite(target).all()
    counted &= offered.any()
    few = len(points) * len(target) <= _FEW_PAIRS or points.shape[1] > 3
    search = _compare_all if few else partial(_search_tree, wanted=counted & sound)
    index = search(lax.stop_gradient(points), lax.stop_gradient(target), offered)

    costs = jnp.sum(jnp.where(counted[:, None], points - target[index], 0) ** 2, axis=1)
    if huber is not None:
        far = costs > huber**2
        costs = jnp.where(far, huber * (2 * jnp.sqrt(jnp.where(far, costs, 1)) - huber), costs)
    mean = jnp.sum(costs) / jnp.maximum(jnp.sum(counted), 1).astype(costs.dtype)
    # A search passes over a target that is not finite, which would hide the fault.
    return mean * jnp.where(sound, 1, jnp.nan).astype(mean.dtype)


def _compare_all(points: Array, target: Array, offered: Array) -> Array:
    axes = jnp.where(offered[None], target.T, jnp.inf)

    # Expanding the square into a matrix product would cancel digits far from the origin.
    def closest(point: Array) -> Array:
        return jnp.argmin(sum((axis - x) ** 2 for axis, x in zip(axes, point, strict=True)))

    batch = max(1, _PAIRS_AT_ONCE // len(target))
    return lax.map(closest, points, batch_size=min(batch, len(points)))


def _search_tree(points: Array, target: Array, offered: Array, *, wanted: Array) -> Array:
    dtype, padding = jnp.result_type(points, target), ((0, 0), (0, 3 - points.shape[1]))
    points, target = (jnp.pad(x.astype(dtype), padding) for x in (points, target))
    lower, upper = (jnp.where(offered[:, None], target, far) for far in (jnp.inf, -jnp.inf))
    tree = _bvh.fit(_bvh.arrange(lower, upper), lower, lower, upper)
    limit = jnp.where(wanted, jnp.inf, 0).astype(dtype)
    return nearest(tree, TO_POINTS, jnp.unstack(points, axis=1), limit)[1]
