"""The laws of contact, which colliders, self-collision and the resting shape all follow."""

import math

import jax.numpy as jnp
from jax import Array

from jaxsim._vectors import Vec3, greater

#: Soft contact pushes with this acceleration, in m/s², where hard contact would begin.
WEIGHT = 9.81
#: It is backed by hard contact at this many times the softness further in,
SINK = 4.0
#: and is negligible beyond this many times the softness.
CUSHION = 12.0
#: A vertex counts as inside from this depth, in m, which rounding does not reach.
INSIDE = 1e-4
# Slip below this speed, in m/s, has no direction that float32 could differentiate.
_STILL = 1e-9


def hard_gap(softness: Array | None) -> Array | float:
    """The gap at which hard contact starts."""
    return 0.0 if softness is None else -SINK * softness


def is_inside(distance: Array, softness: Array | None) -> Array:
    """Whether a vertex is within the solid itself, and deeper than its softness accounts for."""
    return distance < hard_gap(softness) - INSIDE


def penetration(gap: Array, rise: Array, escape: Array) -> Array:
    """How far to push apart two things whose `gap` would change by `rise`. Below 0, not at all.

    Those that are too close already part by no more than `escape`, and so are not shot apart.
    """
    return -rise - greater(gap, -escape)


def cushion_length(softness: Array) -> Array:
    """The softness, safe to divide by."""
    return jnp.where(softness > 0, softness, 1)


def log_cushion(gap: Array, softness: Array) -> Array:
    """The logarithm of soft contact's acceleration, `g · exp(−gap / softness)`."""
    return math.log(WEIGHT) - gap / cushion_length(softness)


def coulomb_share(slip: Vec3, grip: Array, dt: Array) -> Array:
    """How much of `slip` friction undoes, if it can undo a length of `grip`."""
    # Speeds keep these squares within float32's range at any substep.
    speed_squared, grip = (slip * (1 / dt)).dot(slip * (1 / dt)), grip / dt
    sliding = speed_squared > jnp.maximum(grip**2, _STILL**2)
    speed = jnp.sqrt(jnp.where(sliding, speed_squared, 1))
    return jnp.where(sliding, grip / speed, jnp.where(grip > 0, 1, 0))
