"""Triangles: C = the Green strain (ε_uu, ε_vv, 2 ε_uv), projected as one 3×3 block.

The compliance is `[[1, −ν, 0], [−ν, 1, 0], [0, 0, 2(1 + ν)]] / (area · stretch)`. In isotropic
cloth u runs along a triangle's first edge, and v across it.

In a weave u runs along the warp, and each Green strain e becomes `C = gain · φ(e)`, under that
compliance at the warp's stiffness. The gains set the weft's and the shear's stiffness, and φ is
the strain that would store the same energy in linear cloth.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3
from jaxsim.cloth._elasticity.element import Edges, Element, ExplicitStress, Terms, Values
from jaxsim.cloth._elasticity.rest import Flat, InverseShape
from jaxsim.cloth._elasticity.wrinkles import Release, release
from jaxsim.cloth._kernels import TINY, inverse_root, reciprocal, stage, stage_vectors
from jaxsim.cloth._layout.colouring import Colouring

# The share of a block's trace that keeps it solvable in float32 when pins leave it singular.
_RIDGE = 1e-5
_BETAS = ("warp_stiffening", "weft_stiffening", "shear_stiffening")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Membrane(Element):
    """Its constants are the `InverseShape`, `poisson`, and a weave's gains and stiffening."""

    strains: ClassVar[int] = 3

    @classmethod
    def project(
        cls, terms: Terms, edges: Edges, multipliers: Values
    ) -> tuple[Sequence[Vec3], Values]:
        stiffness, poisson = terms.stiffness, terms.constants["poisson"]
        fu, fv = stage_vectors(*inverse_shape(terms).times(*edges))
        uu, vv, uv, wuu, wvv, wuv = stage(fu.dot(fu), fv.dot(fv), fu.dot(fv), *_inertia(terms))
        strain = _green_strain(uu, vv, uv)
        (cu, cv, cs), (gu, gv, gs) = _strain_map(terms, strain)

        # The ridge bounds the step of a crushed triangle, and changes how fast the iteration goes
        # but not where to. It grows no faster than the block, or stretched cloth would run away.
        severity = (strain[0] ** 2 + strain[1] ** 2 + strain[2] ** 2) * reciprocal(uu + vv + 2)
        ridge = (wuu + wvv) * (_RIDGE + severity / 2)
        shear = 2 * (1 + poisson)
        lu, lv, ls = multipliers
        # The unknowns are the impulses on the Green strain, which are Δλ / g.
        du, dv, ds = _solve_symmetric(
            diagonal=(
                wuu * uu + ridge + gu * gu,
                wvv * vv + ridge + gv * gv,
                wuu * vv + wvv * uu + 2 * wuv * uv + ridge + shear * (gs * gs),
            ),
            lower=(wuv * uv - poisson * (gu * gv), wuu * uv + wuv * uu, wvv * uv + wuv * vv),
            rhs=(
                (poisson * lv - lu - stiffness * cu) * gu,
                (poisson * lu - lv - stiffness * cv) * gv,
                (-shear * ls - stiffness * cs) * gs,
            ),
        )

        one, other = stage_vectors(*_pulls(terms, fu, fv, (du, dv, ds)))
        w0, w1, w2 = terms.weights
        return ((one + other) * -w0, one * w1, other * w2), (du * gu, dv * gv, ds * gs)

    @classmethod
    def explicit_stress(cls, terms: Terms, edges: Edges) -> ExplicitStress:
        fu, fv = stage_vectors(*inverse_shape(terms).times(*edges))
        green = stage(*_green_strain(fu.dot(fu), fv.dot(fv), fu.dot(fv)))
        strain, takes = _strain_map(terms, green)
        su, sv, ss = (1 / g for g in takes)

        # The fastest vibration of an isotropic triangle, at the stiffest of the three slopes.
        (wuu, wvv, wuv), poisson = _inertia(terms), terms.constants["poisson"]
        spread = ((wuu - wvv) / 2) ** 2 + wuv**2 + poisson**2 * (wuu * wvv - wuv**2)
        steepest = jnp.maximum(su, jnp.maximum(sv, ss))
        over = materialize(reciprocal(steepest))
        # Shear counts as far as it is stiff, and compression not at all.
        radius = ((green[0] - green[1]) ** 2 + (green[2] * ss * over) ** 2) / 4
        spread, radius = (x * materialize(inverse_root(x + TINY)) for x in (spread, radius))
        mean = (green[0] + green[1]) / 2
        size = jnp.maximum(mean + radius, 0) + jnp.maximum(mean - radius, 0) / 2
        ratio = ((wuu + wvv) / 2 + spread) * steepest**2

        def pull(stress: Values) -> Edges:
            return _pulls(terms, fu, fv, (stress[0] * su, stress[1] * sv, stress[2] * ss))

        # The Green strain makes stretched cloth stiffer, by three times the strain.
        confined = materialize(reciprocal(1 - poisson**2))
        relative = _stress(strain, confined, poisson)
        stress = taut = [terms.stiffness * x for x in relative]
        if terms.wrinkling is not None:
            released = cls._release(terms, relative).stress
            stress = [terms.stiffness * (x - y) for x, y in zip(relative, released, strict=True)]
        shares = (1.0, 1.0, jnp.minimum(2 * (ss * over) ** 2, 1))
        return ExplicitStress(stress, taut, shares, ratio * confined * (1 + 3 * size), pull)

    @classmethod
    def strain_and_stress(cls, terms: Terms, edges: Edges) -> tuple[Array, Array]:
        strain, relative, released = cls._relaxed(terms, edges)
        stress = [terms.stiffness * (x - y) for x, y in zip(relative, released.stress, strict=True)]
        return jnp.concatenate(strain), jnp.concatenate(stress)

    @classmethod
    def released(cls, terms: Terms, edges: Edges) -> Array:
        return jnp.concatenate([terms.stiffness * x for x in cls._relaxed(terms, edges)[2].stress])

    @classmethod
    def energy(cls, terms: Terms, edges: Edges) -> Array:
        strain, relative, released = cls._relaxed(terms, edges)
        return terms.stiffness * (sum(map(jnp.multiply, strain, relative)) / 2 - released.energy)

    @classmethod
    def _relaxed(cls, terms: Terms, edges: Edges) -> tuple[Values, Values, Release]:
        """C, the flat triangle's stress over its stiffness, and what wrinkles take off that."""
        fu, fv = stage_vectors(*inverse_shape(terms).times(*edges))
        green = stage(*_green_strain(fu.dot(fu), fv.dot(fv), fu.dot(fv)))
        strain, poisson = _strain_map(terms, green)[0], terms.constants["poisson"]
        relative = _stress(strain, reciprocal(1 - poisson**2), poisson)
        return strain, relative, cls._release(terms, relative)

    @classmethod
    def _release(cls, terms: Terms, relative: Values) -> Release:
        if terms.wrinkling is None:
            nothing = jnp.zeros_like(terms.stiffness)
            return Release((nothing,) * 3, nothing)
        return release(relative, terms.wrinkling, terms.constants["poisson"], _gains(terms))

    @classmethod
    def stiffness_ratio(cls, terms: Terms, edges: Edges) -> Array:
        """For a pull in the worst direction, which is the larger eigenvalue, or for shear."""
        (wuu, wvv, wuv), poisson = _inertia(terms), terms.constants["poisson"]
        weft, shear = _gains(terms) or (1.0, 1.0)
        along, across = wuu, wvv * weft**2
        pulled = (along + across) / 2 + jnp.hypot((along - across) / 2, wuv * weft)
        return jnp.maximum(pulled / (1 - poisson**2), (wuu + wvv) * shear**2 / (2 + 2 * poisson))

    @classmethod
    def buckling_ratios(cls, terms: Terms, edges: Edges) -> tuple[Array, Array]:
        """How hard compression drives a triangle out of its plane, and how hard Euler's load would.

        Both are as stiffness ratios. It is for cloth that wrinkles.
        """
        assert terms.wrinkling is not None
        (_, relative, released), rest = cls._relaxed(terms, edges), (0 * terms.stiffness,) * 3
        each = zip(relative, released.stress, _strain_map(terms, rest)[1], strict=True)
        u, v, shear = ((x - y) / takes for x, y, takes in each)
        compression = jnp.sqrt(((u - v) / 2) ** 2 + shear**2) - (u + v) / 2
        inertia = sum(_inertia(terms)[:2]) / 2
        return compression * inertia, terms.wrinkling.buckling * inertia

    @staticmethod
    def tension(stress: Array) -> Array:
        # The 2×2 tensor without its negative eigenvalues.
        u, v, shear = stress
        mean, half = (u + v) / 2, (u - v) / 2
        radius = jnp.hypot(half, shear)
        high, low = jnp.maximum(mean + radius, 0), jnp.maximum(mean - radius, 0)
        share = (high - low) / jnp.where(radius > 0, 2 * radius, 1)
        middle = (high + low) / 2
        return jnp.stack([middle + share * half, middle - share * half, share * shear])

    @classmethod
    def steepest(cls, terms: Terms) -> Array:
        """Unstrained, the energy is at most this times `stiffness · |∇x|² / 2`."""
        takes = _strain_map(terms, (jnp.zeros_like(terms.stiffness),) * 3)[1]
        least = jnp.minimum(takes[0], jnp.minimum(takes[1], takes[2]))
        # A smooth bound on 1 / (1 − |ν|), since ν is often just 0.
        poisson = terms.constants["poisson"]
        return (1 + jnp.sqrt(0.99 * poisson**2 + 0.01)) / ((1 - poisson**2) * least**2)


def membrane(
    colouring: Colouring, flat: Flat, weights: Array, stretch: Array, poisson: Array
) -> Membrane:
    """Isotropic triangles. `stretch` is in N/m times dt² / density."""
    stiffness, poisson = map(colouring.spread, (stretch * flat.area, poisson))
    shape = _spread(colouring, flat.inverse())
    return Membrane.of(colouring, stiffness, weights, shape, poisson=poisson)


def weave(
    colouring: Colouring,
    flat: Flat,
    weights: Array,
    moduli: Values,
    stiffening: Values,
    poisson: Array,
) -> Membrane:
    """`moduli`, in N/m times dt² / density, and any `stiffening` are for warp, weft and shear."""
    warp, weft, shear = moduli
    material = {
        "weft_gain": jnp.sqrt(weft / warp),
        "shear_gain": jnp.sqrt(2 * (1 + poisson) * (shear / warp)),
        **dict(zip(_BETAS, stiffening, strict=False)),
        "poisson": poisson,
    }
    material = {name: colouring.spread(value) for name, value in material.items()}
    shape = _spread(colouring, flat.inverse_along_warp())
    return Membrane.of(colouring, colouring.spread(warp * flat.area), weights, shape, **material)


def inverse_shape(terms: Terms) -> InverseShape:
    given = terms.constants
    return InverseShape(given["a"], given["b"], given["c"], given.get("d"))


def _spread(colouring: Colouring, inverse: InverseShape) -> dict[str, Array]:
    each = zip(inverse._fields, inverse, (1, 0, 1, 0), strict=True)
    return {name: colouring.spread(x, idle) for name, x, idle in each if x is not None}


def _pulls(terms: Terms, fu: Vec3, fv: Vec3, stress: Values) -> tuple[Vec3, Vec3]:
    """The energy's slope by each edge, for a stress on the Green strain."""
    u, v, shear = stress
    return inverse_shape(terms).transposed().times(fu * u + fv * shear, fv * v + fu * shear)


def _inertia(terms: Terms) -> tuple[Array, Array, Array]:
    """The uu, vv and uv entries of k Σ w g gᵀ, over each corner's shape-function gradient g."""
    a, b, c, d = inverse_shape(terms)
    w0, w1, w2 = (terms.stiffness * weight for weight in terms.weights)
    u, v = a if d is None else a + d, b + c
    uu, vv, uv = w0 * u**2 + w1 * a**2, w0 * v**2 + w1 * b**2 + w2 * c**2, w0 * u * v + w1 * a * b
    return (uu, vv, uv) if d is None else (uu + w2 * d**2, vv, uv + w2 * c * d)


def _gains(terms: Terms) -> tuple[Array, Array] | None:
    """The roots of a weave's weft and shear stiffness, over those of isotropic cloth."""
    given = terms.constants
    return (given["weft_gain"], given["shear_gain"]) if "weft_gain" in given else None


def _strain_map(terms: Terms, strain: Values) -> tuple[Values, Sequence[Array | float]]:
    """C for a Green strain, and g: how much of each strain a unit of C takes."""
    if (weave := _gains(terms)) is None:
        return strain, (1.0, 1.0, 1.0)
    gains = jnp.ones_like(terms.stiffness), *weave
    values, slopes = list(strain), list(gains)
    for i, name in enumerate(_BETAS):
        if name in terms.constants:
            values[i], slope = _stiffened(strain[i], terms.constants[name])
            slopes[i] *= slope
    staged = stage(*map(jnp.multiply, gains, values), *map(reciprocal, slopes))
    return staged[:3], staged[3:]


def _stiffened(strain: Array, beta: Array) -> tuple[Array, Array]:
    """φ and its slope, for the stress `e (1 + β e²)`, or `e / sqrt(1 − 2 β e²)` if β < 0."""
    change = beta * strain**2
    harder, softer = jnp.where(beta > 0, change, 0), jnp.where(beta > 0, 0, change)
    share = inverse_root(1 - 2 * softer)
    squared = harder / 2 + 2 * share * reciprocal(1 + share)  # (φ / e)²
    over = inverse_root(squared)
    return strain * squared * over, (harder + share) * over


def _green_strain(uu: Array, vv: Array, uv: Array) -> tuple[Array, Array, Array]:
    return (uu - 1) / 2, (vv - 1) / 2, uv


def _stress(strain: Values, modulus: Array, poisson: Array) -> Values:
    u, v, shear = strain
    return [modulus * x for x in (u + poisson * v, v + poisson * u, (1 - poisson) / 2 * shear)]


def _solve_symmetric(
    diagonal: tuple[Array, ...], lower: tuple[Array, ...], rhs: tuple[Array, ...]
) -> tuple[Array, ...]:
    """Solve positive definite 3×3 systems by elimination. `lower` is entries 10, 20 and 21."""
    (d0, d1, d2), (a10, a20, a21), (r0, r1, r2) = stage_vectors(
        *map(Vec3._make, (diagonal, lower, rhs))
    )
    p0 = reciprocal(d0)
    d1, d2, a21, r1, r2 = stage(
        d1 - a10 * p0 * a10,
        d2 - a20 * p0 * a20,
        a21 - a20 * p0 * a10,
        r1 - a10 * p0 * r0,
        r2 - a20 * p0 * r0,
    )
    p1 = reciprocal(d1)
    x2 = (r2 - a21 * p1 * r1) * reciprocal(d2 - a21 * p1 * a21)
    x1 = (r1 - a21 * x2) * p1
    return stage((r0 - a10 * x1 - a20 * x2) * p0, x1, x2)
