"""Vertices against colliders, with Coulomb friction.

A vertex is kept outside the plane that touches the collider nearest to where its substep starts.
A convex solid lies wholly behind that plane, so no speed can take a vertex through one.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim.cloth._colliders import PlaneCollider
from jaxsim.cloth._obstacles import Obstacle, touch
from jaxsim.cloth._vectors import Vec, stage, vec

# Cloth that starts inside a collider leaves at this speed, in m/s, and is not shot out.
_ESCAPE_SPEED = 0.5
# From deeper than this many thicknesses it gains that speed at no more than `_ESCAPE_RATE`, in
# m/s². An unbounded push would stretch it around the solid like a catapult.
_DEEP, _ESCAPE_RATE = 1.5, 30.0
# Slip below this speed, in m/s, has no direction that float32 could differentiate.
_STILL = 1e-9
# A vertex counts as inside from this depth, in m, which rounding does not reach.
INSIDE = 1e-4
# Soft contact pushes with this acceleration, in m/s², where hard contact would begin.
WEIGHT = 9.81
# It is backed by hard contact at this many times the softness further in.
SINK = 4.0


class Moment(NamedTuple):
    """When a substep starts, and where the vertices then are."""

    anchor: Array
    start: Array
    progress: Array  # through the frame


def collider_push(
    body: Obstacle,
    faces: Array | None,
    softness: Array | None,
    moment: Moment,
    end: Array,
    dt: Array,
    share: float,
) -> Array:
    """The correction for vertices on their way to `anchor + end`."""
    push = jax.checkpoint(partial(_push, share=share), prevent_cse=False)
    return push(body, faces, softness, moment, end, dt)


def is_inside(body: Obstacle, faces: Array | None, softness: Array | None, moment: Moment) -> Array:
    """Which vertices are within the solid itself, and deeper than its softness accounts for."""
    body, softness, moment = lax.stop_gradient((body, softness, moment))
    allowed = INSIDE if softness is None else INSIDE + SINK * softness
    return touch(body, faces, *moment, 0.0).distance < -allowed


def friction_share(slip: Vec, grip: Array, dt: Array) -> Array:
    """How much of `slip` friction undoes, if it can undo a length of `grip`."""
    # Speeds keep these squares within float32's range at any substep.
    speed_squared, grip = (slip * (1 / dt)).dot(slip * (1 / dt)), grip / dt
    sliding = speed_squared > jnp.maximum(grip**2, _STILL**2)
    speed = jnp.sqrt(jnp.where(sliding, speed_squared, 1))
    return jnp.where(sliding, grip / speed, jnp.where(grip > 0, 1, 0))


def _push(
    body: Obstacle,
    faces: Array | None,
    softness: Array | None,
    moment: Moment,
    end: Array,
    dt: Array,
    *,
    share: float,
) -> Array:
    solid = body.solid
    start, end = materialize((moment.start, end))
    distance, normal, travel = touch(body, faces, moment.anchor, start, moment.progress, share)
    motion = vec(end - start) if travel is None else vec(end - start) - travel * share
    rise, gap = motion.dot(normal), distance - solid.thickness

    sink = 0.0 if softness is None else SINK * softness
    depth = -rise - jnp.maximum(gap + sink, -_ESCAPE_SPEED * dt)
    depth = jnp.where(depth > 0, depth, 0)
    if softness is not None:
        depth = jnp.maximum(depth, _cushion(gap, rise, softness, dt))
    if solid.kind is not PlaneCollider:
        gentle = jnp.minimum(depth, jnp.maximum(-rise, 0) + _ESCAPE_RATE * dt**2)
        depth = jnp.where(distance < -_DEEP * solid.thickness - INSIDE - sink, gentle, depth)
    depth, rise = stage(depth, rise)

    # The push out is the normal impulse, so friction may undo `friction * depth` of the slip.
    slip, grip = motion - normal * rise, solid.friction * depth
    undone = friction_share(slip, grip, dt)
    if softness is not None:
        undone = jnp.where(softness > 0, _soft_friction_share(slip, grip, softness, dt), undone)
    return jnp.stack(normal * depth - slip * materialize(undone))


def _positive(softness: Array) -> tuple[Array, Array]:
    """The softness, safe to divide by, and the speed that damps its cushion critically."""
    safe = jnp.where(softness > 0, softness, 1)
    return safe, jnp.sqrt(WEIGHT * safe) / 2


def _cushion(gap: Array, rise: Array, softness: Array, dt: Array) -> Array:
    """The acceleration `g · exp(−gap / softness) · (1 − v / speed)`, implicit in the velocity v."""
    length, speed = _positive(softness)
    engaged = jax.nn.sigmoid(jnp.log(WEIGHT * dt / speed) - gap / length)
    return jnp.where(softness > 0, engaged * jnp.maximum(speed * dt - rise, 0), 0)


def _soft_friction_share(slip: Vec, grip: Array, softness: Array, dt: Array) -> Array:
    """Coulomb's law, rounded off at slips below a tenth of the cushion's speed."""
    creep = _positive(softness)[1] / 10
    speed_squared = (slip * (1 / dt)).dot(slip * (1 / dt))
    return grip / dt * lax.rsqrt(speed_squared + creep**2 + (grip / dt) ** 2)
