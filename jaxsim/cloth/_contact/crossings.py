"""Where a cloth passes through itself."""

from functools import reduce

import jax
import jax.numpy as jnp
from jax import Array, lax
from jaxtyping import Int

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._fusion import materialize
from jaxsim._spatial.overlaps import Items, fold_pairs
from jaxsim._vectors import Vec3
from jaxsim.cloth._contact.features import Features
from jaxsim.cloth._contact.pairs import corner_columns
from jaxsim.cloth._kernels import stage, stage_vectors
from jaxsim.cloth._model import Model

# An edge must reach this many typical edge lengths to both sides of a face, or rounding would find
# crossings in any flat sheet.
_CLEAR = 1e-4


def count_crossings(model: Model, positions: Numbers) -> Int[Array, ""]:
    """How many times an edge passes through a face with which it shares no vertex.

    Args:
        model: Built with `self_collision=True`.
        positions: `(n, 3)`, such as a state's or one frame of a trajectory's.
    """
    if not isinstance(model, Model):
        raise TypeError(
            f"model must be a Model, but it is a {type(model).__name__}. Make one with build."
        )
    if model._features is None:
        raise ValueError(
            "count_crossings needs a model with self-collision, but this one has none. "
            "Make one with build(mesh, self_collision=True)."
        )
    points = _checks.floats(
        "positions", positions, model.rest_positions.shape[-2:], any_values=True
    )
    return _count(*lax.stop_gradient((model._features, points)))


@jax.jit
def _count(features: Features, points: Array) -> Array:
    table = materialize(jnp.unstack(points, axis=1))
    corners = [jnp.stack(x) for x in corner_columns(table, features.vertices)]
    roles = ((features.sizes == size).astype(jnp.int32) for size in (2, 3))
    items = Items(
        reduce(jnp.minimum, corners), reduce(jnp.maximum, corners), features.vertices, *roles
    )
    clear = _CLEAR * features.spacing.astype(points.dtype)

    def tally(count: Array, i: Array, j: Array, valid: Array) -> Array:
        vertices = jnp.concatenate([features.vertices[:2, i], features.vertices[:, j]])
        start, *others = (Vec3(*x) for x in corner_columns(table, vertices))
        along, a, b, c = stage_vectors(*(point - start for point in others))
        (normal,) = stage_vectors((b - a).cross(c - a))
        before, after, *turns = stage(
            -a.dot(normal),
            (along - a).dot(normal),
            *(along.dot(p.cross(q)) for p, q in ((a, b), (b, c), (c, a))),
        )
        least = clear * jnp.sqrt(normal.dot(normal))
        spans = (jnp.minimum(before, after) < -least) & (jnp.maximum(before, after) > least)
        within = (reduce(jnp.minimum, turns) >= 0) | (reduce(jnp.maximum, turns) <= 0)
        return count + jnp.sum(valid & spans & within, dtype=jnp.int32)

    return fold_pairs(items, tally, jnp.zeros_like(points, jnp.int32, ()))
