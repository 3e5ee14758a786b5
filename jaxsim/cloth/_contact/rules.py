"""The laws of contact, which colliders, self-collision and the resting shape all follow."""

import math

import jax.numpy as jnp
from jax import Array, lax

from jaxsim._vectors import Vec3, greater, lesser

#: Soft contact pushes with this acceleration, in m/s², where hard contact would begin.
WEIGHT = 9.81
#: It is backed by hard contact at this many times the softness further in,
SINK = 4.0
#: and is negligible beyond this many times the softness.
CUSHION = 12.0
#: A vertex counts as inside from this depth, in m, which rounding does not reach.
INSIDE = 1e-4
#: Cloth that is too close to a solid leaves at this speed, in m/s, and is not shot out.
ESCAPE_SPEED = 0.5
#: The share of the thickness within which layers never come.
FLOOR = 0.15
#: In m²: a pair that is this close has no side to be pushed to.
COINCIDENT = 1e-16
# Near contact, braking starts at an approach of this share of the gap in a substep. From so many
# thicknesses away it starts at half of the gap.
_CLOSING, _BRAKING_REACH = 0.04, 3.0
# The shares of a gap that one substep makes up, in `softened` and in `relaxed`.
_RECOVERY, _RELAXED = 0.16, 0.05
_NO_GAP = 1e-9  # m
# Pinched cloth lets a body rebound at no more than this speed, in m/s.
_REBOUND = 0.1
# Slip below this speed, in m/s, has no direction that float32 could differentiate.
_STILL = 1e-9


def hard_gap(softness: Array | None) -> Array | float:
    """The gap at which hard contact starts."""
    return 0.0 if softness is None else -SINK * softness


def is_inside(distance: Array, softness: Array | None) -> Array:
    """Whether a vertex is within the solid itself, and deeper than its softness accounts for."""
    return distance < hard_gap(softness) - INSIDE


def penetration(gap: Array, rise: Array, escape: Array | float) -> Array:
    """How far to push apart two things whose `gap` would change by `rise`. Below 0, not at all.

    Those that are too close already part by no more than `escape`, and so are not shot apart.
    """
    return -rise - greater(gap, -escape)


def softened(gap: Array) -> Array:
    """A gap of which, below 0, one substep makes up only a part.

    Contacts that share vertices are never solved in full. To make up all that they leave would
    bounce them, and each bounce multiplies a derivative by the substeps until the next.
    """
    return jnp.where(gap < 0, _RECOVERY * gap, gap)


def relaxed(gap: Array, value: Array) -> Array:
    """`value`, with the smooth derivative's share of the gap's.

    A landing turns a change of the gap into one of the velocity, which the next substep undoes. If
    the cloth has lifted off again by then, that stays. So the change is spread over many substeps.
    """
    return lax.stop_gradient(value) + _RELAXED * (gap - lax.stop_gradient(gap))


def braking(
    gap: Array, rise: Array, escape: Array, thickness: Array, dt: Array, *, late: float = 1
) -> Array:
    """`penetration` for a curved solid, which stops an approach smoothly, over several substeps.

    A glance that took just one would turn by how that substep happened to fall, and its derivative
    would be that of a sawtooth. No more than the gap is ever closed. It starts `late` times
    nearer.
    """
    ahead, reach = greater(gap, 0), _BRAKING_REACH * thickness
    far = (ahead / greater(greater(ahead, reach), _NO_GAP)) ** 2
    free = (late * _CLOSING + (0.5 - late * _CLOSING) * far) * ahead / dt
    speed = greater(-rise / dt, _STILL)
    braked = greater(speed - free, 0) * (greater(1 - free / speed, 0) * dt)
    return jnp.where(gap > 0, braked, penetration(gap, rise, escape))


def squeeze(gap: Array, rise: Array, support: Array, dt: Array) -> Array:
    """A further push for cloth that something else bears from behind, by `support`.

    Such cloth cannot be shot out, and it may have to carry a body a thousand times its mass. It is
    a spring, damped as Hunt and Crossley's is.
    """
    return lesser(greater(-gap, 0), support) * lesser(greater(1 - rise / (_REBOUND * dt), 0), 3)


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
