"""Wrinkles that are too fine for the mesh.

A patch of cloth buckles at about Euler's load, while a flat triangle would bear any compression,
and so lock the mesh into crumples. Each triangle therefore takes the relaxed energy of tension
field theory (Pipkin, 1986), with that load as the most compression in any direction. Its stress
is the nearest, in energy, to that of the flat triangle which obeys the bound. Deep wrinkles stiffen
again, which hands them over to the mesh before the cloth visibly shrinks.

Stresses here are over the warp's stiffness, and conjugate to the membrane's constraints.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim.cloth._kernels import inverse_root, reciprocal, stage

_EULER = math.pi**2
# Edges that are shorter than the cloth's bending length can draw its folds themselves, and would
# hang limp if they also wrinkled. So around this many bending lengths, the load rises this much.
_RESOLVED, _RISE = 0.92, 6.0
_GRAVITY = 9.81
# The least buckling strain, which float32 still resolves.
_LEAST = 2e-6
# This share of the buckling load comes on gradually, which rounds off the knee.
_KNEE = 0.5
# Wrinkles resist a further Green strain e with `H e (1 + _CUBIC e²)`. The modulus H has a part from
# their bending, in buckling loads, and a part from the weight that they lift, in m⁴/s².
_BENT, _LIFTED, _CUBIC = 2.0, 0.011, 300.0
# They never take up more than this, however limp the cloth. A triangle collapses at 0.5.
_DEEPEST = 0.4
# Keeps 0 / 0 away from a stress that is just at the bound in every direction.
_TINY = 1e-10


class Wrinkling(NamedTuple):
    """The constants of each triangle."""

    buckling: Array  # the most compression that it bears before it wrinkles
    hardening: Array  # the modulus of shallow wrinkles


class Release(NamedTuple):
    """What wrinkling takes off a flat triangle."""

    stress: Sequence[Array]
    energy: Array


class _Cone(NamedTuple):
    """A stress plus the buckling load, which needs no wrinkle if `mean ≥ |(half, shear)|`.

    Each part has a modulus, by which the energy is the sum of its square over that.
    """

    mean: Array
    half: Array  # of the difference between warp and weft
    shear: Array
    mean_modulus: Array
    half_modulus: Array
    shear_modulus: Array


def wrinkling(bending: Array, density: Array, modulus: Array, area: Array) -> Wrinkling:
    # This is Euler's load for a strip as long as the side of a square of two triangles.
    load = _EULER * bending / (2 * area)
    hardening = _BENT * load + _LIFTED * density / (2 * area)
    fineness = _RESOLVED**3 * bending / (density * _GRAVITY) / (2 * area) ** 1.5
    load *= _RISE - (_RISE - 1) / (1 + fineness**2)
    return Wrinkling(load / modulus + _LEAST, hardening / modulus)


def release(
    stress: Sequence[Array], law: Wrinkling, poisson: Array, gains: tuple[Array, Array] | None
) -> Release:
    """For a flat triangle's `stress`. `gains` are a weave's, for its weft and its shear."""
    (u, v, shear), onset = stress, (1 - _KNEE) * law.buckling
    stiff, soft = reciprocal(1 - poisson), reciprocal(1 + poisson)
    if gains is None:
        u, v, tilt = u + onset, v + onset, jnp.ones_like(poisson)
    else:
        over = inverse_root(gains[0])
        u, v, tilt = u + onset, v + onset * over**2, gains[1] * over
    mean, half, shear = stage((u + v) / 2, (u - v) / 2, shear * tilt)
    cone = _Cone(mean, half, shear, stiff, soft, soft * tilt**2)

    depth = materialize(_round_depth(cone) if gains is None else _elliptic_depth(cone))
    half, shear = stage(*_direction(cone, depth)[:2])
    squared = 2 * depth**2 * (stiff + soft * half**2 + cone.shear_modulus * shear**2)
    energy, share = _hardened(materialize(squared), law)
    depth = materialize(depth * share)
    parts = (soft * half - stiff, -soft * half - stiff, soft * tilt * shear)
    return Release([depth * part for part in parts], energy)


def _direction(cone: _Cone, depth: Array) -> tuple[Array, Array, Array, Array]:
    """The cosine and sine of twice the wrinkles' angle, and the rate at which each shrinks.

    `depth` is the multiplier of the projection onto the cone: half the strain that they take up.
    Where the cloth is slack in every direction, the two are shorter than a unit vector.
    """
    mean = cone.mean + depth * cone.mean_modulus
    # In slack cloth the two terms cancel, and so must their derivatives. Those would not behind a
    # test of the sign, which a compiler may repeat with another rounding.
    mean = mean - lax.stop_gradient(jnp.where(mean > 0, 0, mean)) + _TINY
    over_half = reciprocal(mean + depth * cone.half_modulus)
    over_shear = reciprocal(mean + depth * cone.shear_modulus)
    return (
        cone.half * over_half,
        cone.shear * over_shear,
        (cone.mean_modulus + cone.half_modulus) * over_half,
        (cone.mean_modulus + cone.shear_modulus) * over_shear,
    )


def _slack_depth(cone: _Cone) -> Array:
    return jnp.where(cone.mean < 0, -cone.mean * reciprocal(cone.mean_modulus), 0)


def _round_depth(cone: _Cone) -> Array:
    """The depth for isotropic cloth, and a lower bound for any other."""
    square = cone.half**2 + cone.shear**2 + _TINY**2
    modulus = cone.mean_modulus + jnp.maximum(cone.half_modulus, cone.shear_modulus)
    taut = (square * inverse_root(square) - cone.mean) * reciprocal(modulus)
    return jnp.where(taut > _slack_depth(cone), taut, _slack_depth(cone))


@jax.custom_jvp
def _elliptic_depth(cone: _Cone) -> Array:
    """The least depth whose `_direction` is no longer than 1.

    One over its length is concave and almost linear, so Newton's method climbs to the root
    quickly, as it does for a trust region (Moré and Sorensen, 1983).
    """
    depth = _round_depth(cone)
    for part, modulus in ((cone.half, cone.half_modulus), (cone.shear, cone.shear_modulus)):
        depth = jnp.maximum(depth, (abs(part) - cone.mean) / (cone.mean_modulus + modulus))
    for _ in range(3 if depth.dtype == jnp.float32 else 8):
        depth = materialize(depth)
        half, shear, half_rate, shear_rate = stage(*_direction(cone, depth))
        square = half**2 + shear**2
        step = (jnp.sqrt(square) - 1) * square / (half_rate * half**2 + shear_rate * shear**2)
        depth = jnp.where(square > 1, depth + step, depth)
    return depth


@_elliptic_depth.defjvp
def _elliptic_depth_jvp(primals: tuple[_Cone], tangents: tuple[_Cone]) -> tuple[Array, Array]:
    depth = materialize(_elliptic_depth(*primals))
    (half, shear, half_rate, shear_rate), (dhalf, dshear, _, _) = jax.jvp(
        lambda cone: _direction(cone, depth), primals, tangents
    )
    slack, dslack = jax.jvp(_slack_depth, primals, tangents)
    taut = depth > slack * (1 + 8 * jnp.finfo(depth.dtype).eps)
    slope = jnp.where(taut, half_rate * half**2 + shear_rate * shear**2, 1)
    return depth, jnp.where(taut, (half * dhalf + shear * dshear) * reciprocal(slope), dslack)


def _hardened(squared: Array, law: Wrinkling) -> tuple[Array, Array]:
    """The energy that is released, where `squared / 2` could be, and the share of the stress."""
    knee = _KNEE * law.buckling
    over = inverse_root(squared + knee**2)
    onset = materialize(1 - knee * over)
    rounded = materialize((squared + knee**2) * onset**2)
    first, second = (1 + law.hardening) ** 2, _CUBIC * law.hardening * rounded
    over = inverse_root(first + second + (rounded / _DEEPEST**2) ** 2)
    return rounded * over / 2, onset * (first + second / 2) * over**3
