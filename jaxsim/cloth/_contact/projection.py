"""Vertices against colliders, with Coulomb friction.

A vertex is kept outside the plane that touches the collider nearest to where its substep starts.
A convex solid lies wholly behind that plane, so no speed can take a vertex through one.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3
from jaxsim.cloth._contact.colliders.base import Instant, Obstacle
from jaxsim.cloth._contact.rules import (
    WEIGHT,
    coulomb_share,
    cushion_length,
    hard_gap,
    is_inside,
    log_cushion,
    penetration,
)
from jaxsim.cloth._kernels import stage, vec

# Cloth that starts inside a collider leaves at this speed, in m/s, and is not shot out.
_ESCAPE_SPEED = 0.5
# From deeper than this many thicknesses it gains that speed at no more than `_ESCAPE_RATE`, in
# m/s². An unbounded push would stretch it around the solid like a catapult.
_DEEP, _ESCAPE_RATE = 1.5, 30.0


def collider_push(
    body: Obstacle,
    faces: Array | None,
    softness: Array | None,
    instant: Instant,
    end: Array,
    dt: Array,
    share: float,
) -> Array:
    """The correction for vertices on their way to `anchor + end`."""
    push = jax.checkpoint(partial(_push, share=share), prevent_cse=False)
    return push(body, faces, softness, instant, end, dt)


def _push(
    body: Obstacle,
    faces: Array | None,
    softness: Array | None,
    instant: Instant,
    end: Array,
    dt: Array,
    *,
    share: float,
) -> Array:
    solid = body.solid
    start, end = materialize((instant.start, end))
    distance, normal, travel = body.touch(faces, instant._replace(start=start), share)
    motion = vec(end - start) if travel is None else vec(end - start) - travel * share
    rise, gap = motion.dot(normal), distance - solid.thickness

    depth = penetration(gap - hard_gap(softness), rise, _ESCAPE_SPEED * dt)
    depth = jnp.where(depth > 0, depth, 0)
    if softness is not None:
        depth = jnp.maximum(depth, _cushion(gap, rise, softness, dt))
    if solid.kind._bounded:
        gentle = jnp.minimum(depth, jnp.maximum(-rise, 0) + _ESCAPE_RATE * dt**2)
        depth = jnp.where(is_inside(distance + _DEEP * solid.thickness, softness), gentle, depth)
    depth, rise = stage(depth, rise)

    # The push out is the normal impulse, so friction may undo `friction * depth` of the slip.
    slip, grip = motion - normal * rise, solid.friction * depth
    undone = coulomb_share(slip, grip, dt)
    if softness is not None:
        undone = jnp.where(softness > 0, _soft_friction_share(slip, grip, softness, dt), undone)
    return jnp.stack(normal * depth - slip * materialize(undone))


def _critical_speed(softness: Array) -> Array:
    """That which damps the cushion critically."""
    return jnp.sqrt(WEIGHT * cushion_length(softness)) / 2


def _cushion(gap: Array, rise: Array, softness: Array, dt: Array) -> Array:
    """The cushion's acceleration times `1 − v / speed`, implicit in the velocity v."""
    speed = _critical_speed(softness)
    engaged = jax.nn.sigmoid(log_cushion(gap, softness) + jnp.log(dt / speed))
    return jnp.where(softness > 0, engaged * jnp.maximum(speed * dt - rise, 0), 0)


def _soft_friction_share(slip: Vec3, grip: Array, softness: Array, dt: Array) -> Array:
    """Coulomb's law, rounded off at slips below a tenth of the cushion's speed."""
    creep = _critical_speed(softness) / 10
    speed_squared = (slip * (1 / dt)).dot(slip * (1 / dt))
    return grip / dt * lax.rsqrt(speed_squared + creep**2 + (grip / dt) ** 2)
