"""Vertices against a plane, with Coulomb friction."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim._fusion import materialize
from jaxsim.cloth._system import System
from jaxsim.cloth._vectors import Vec, stage, vec
from jaxsim.cloth._world import PlaneCollider

# Cloth that starts inside a collider leaves at this speed, in m/s, and is not shot out.
_ESCAPE_SPEED = 0.5
# Slip below this speed, in m/s, has no direction that float32 could differentiate.
_STILL = 1e-9


def plane_push(
    plane: PlaneCollider, system: System, anchor: Array, start: Array, end: Array
) -> Array:
    """The correction for vertices that move from `anchor + start` to `anchor + end`."""
    return jnp.where(system.free[None], _push(plane, system.dt, anchor, start, end), 0)


@partial(jax.checkpoint, prevent_cse=False)
def _push(plane: PlaneCollider, dt: Array, anchor: Array, start: Array, end: Array) -> Array:
    start, end = materialize((start, end))
    normal = vec(jnp.asarray(plane.normal))
    height = (vec(anchor) - vec(jnp.asarray(plane.point))).dot(normal) + vec(start).dot(normal)
    motion = vec(end - start)
    rise = motion.dot(normal)
    depth = -rise - jnp.maximum(height, -_ESCAPE_SPEED * dt)
    depth, rise = stage(jnp.where(depth > 0, depth, 0), rise)

    # The push out is the normal impulse, so friction may undo `friction * depth` of the slip.
    # Speeds keep these squares within float32's range at any substep.
    slip: Vec = motion - normal * rise
    speed_squared, grip = (slip * (1 / dt)).dot(slip * (1 / dt)), plane.friction * depth / dt
    sliding = speed_squared > jnp.maximum(grip**2, _STILL**2)
    speed = jnp.sqrt(jnp.where(sliding, speed_squared, 1))
    share = materialize(jnp.where(sliding, grip / speed, jnp.where(grip > 0, 1, 0)))
    return jnp.stack(normal * depth - slip * share)
