"""Triangle constraints: C = the Green strain (ε_uu, ε_vv, 2 ε_uv), solved as one 3×3 block.

In each triangle's rest plane, u runs along its first edge and v across it. The compliance is
`[[1, −ν, 0], [−ν, 1, 0], [0, 0, 2(1 + ν)]] / (area · stretch)`.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim.cloth._colouring import Colouring
from jaxsim.cloth._constraints import Constraints, Edges, Terms, Values, rest_edges
from jaxsim.cloth._vectors import Vec, reciprocal, stage, stage_vectors

# The share of a block's trace that keeps it solvable in float32 when pins leave it singular.
_RIDGE = 1e-5


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class MembraneConstraints(Constraints):
    strains: ClassVar[int] = 3

    @staticmethod
    def project(terms: Terms, edges: Edges, multipliers: Values) -> tuple[Sequence[Vec], Values]:
        stiffness, poisson = terms.stiffness, terms.shape[3]
        fu, fv = stage_vectors(*_tangents(terms, edges))
        uu, vv, uv, wuu, wvv, wuv = stage(fu.dot(fu), fv.dot(fv), fu.dot(fv), *_loads(terms))
        strain = _green_strain(uu, vv, uv)

        # The ridge bounds the step of a crushed triangle, and changes how fast the iteration goes
        # but not where to. It grows no faster than the block, or stretched cloth would run away.
        severity = (strain[0] ** 2 + strain[1] ** 2 + strain[2] ** 2) * reciprocal(uu + vv + 2)
        ridge = (wuu + wvv) * (_RIDGE + severity / 2)
        shear = 2 * (1 + poisson)
        lu, lv, ls = multipliers
        du, dv, ds = _solve_symmetric(
            diagonal=(
                wuu * uu + ridge + 1,
                wvv * vv + ridge + 1,
                wuu * vv + wvv * uu + 2 * wuv * uv + ridge + shear,
            ),
            lower=(wuv * uv - poisson, wuu * uv + wuv * uu, wvv * uv + wuv * vv),
            rhs=(
                poisson * lv - lu - stiffness * strain[0],
                poisson * lu - lv - stiffness * strain[1],
                -shear * ls - stiffness * strain[2],
            ),
        )

        pull_u, pull_v = fu * du + fv * ds, fv * dv + fu * ds
        a, b, c, _ = terms.shape
        one, other = stage_vectors(pull_u * a + pull_v * b, pull_v * c)
        w0, w1, w2 = terms.weights
        return ((one + other) * -w0, one * w1, other * w2), (du, dv, ds)

    @staticmethod
    def strain_and_stress(terms: Terms, edges: Edges) -> tuple[Array, Array]:
        fu, fv = _tangents(terms, edges)
        u, v, shear = _green_strain(fu.dot(fu), fv.dot(fv), fu.dot(fv))
        poisson = terms.shape[3]
        modulus = terms.stiffness / (1 - poisson**2)
        stress = (u + poisson * v, v + poisson * u, (1 - poisson) / 2 * shear)
        return jnp.concatenate([u, v, shear]), jnp.concatenate([modulus * part for part in stress])

    @staticmethod
    def load(terms: Terms, edges: Edges) -> Array:
        # For a pull in the worst direction, which is the larger eigenvalue.
        wuu, wvv, wuv = _loads(terms)
        return ((wuu + wvv) / 2 + jnp.hypot((wuu - wvv) / 2, wuv)) / (1 - terms.shape[3] ** 2)


def areas(colouring: Colouring, rest: Array) -> Array:
    """The `(colours, width)` areas of the triangles at rest."""
    one, other = rest_edges(colouring, rest)
    normal = one.cross(other)
    return jnp.sqrt(normal.dot(normal)) / 2


def membrane(
    colouring: Colouring, rest: Array, weights: Array, stretch: Array, poisson: Array
) -> MembraneConstraints:
    """Triangles of one `stretch`, in N/m times dt² / density."""
    one, other = rest_edges(colouring, rest)
    area = areas(colouring, rest)
    base = jnp.sqrt(one.dot(one))
    height = 2 * area / base
    foot = one.dot(other) / base**2
    shape = (1 / base, -foot / height, 1 / height)
    return MembraneConstraints._from_terms(colouring, stretch * area, weights, shape, poisson)


def _tangents(terms: Terms, edges: Edges) -> tuple[Vec, Vec]:
    """∂x/∂u and ∂x/∂v, the columns of the deformation gradient."""
    a, b, c, _ = terms.shape
    return edges[0] * a, edges[0] * b + edges[1] * c


def _green_strain(uu: Array, vv: Array, uv: Array) -> tuple[Array, Array, Array]:
    return (uu - 1) / 2, (vv - 1) / 2, uv


def _loads(terms: Terms) -> tuple[Array, Array, Array]:
    """The uu, vv and uv entries of k Σ w g gᵀ, over each corner's shape-function gradient g."""
    a, b, c, _ = terms.shape
    w0, w1, w2 = (terms.stiffness * weight for weight in terms.weights)
    return (w0 + w1) * a**2, w0 * (b + c) ** 2 + w1 * b**2 + w2 * c**2, a * (w0 * (b + c) + w1 * b)


def _solve_symmetric(
    diagonal: tuple[Array, ...], lower: tuple[Array, ...], rhs: tuple[Array, ...]
) -> tuple[Array, ...]:
    """Solve positive definite 3×3 systems by elimination. `lower` is entries 10, 20 and 21."""
    (d0, d1, d2), (a10, a20, a21), (r0, r1, r2) = stage_vectors(
        *map(Vec._make, (diagonal, lower, rhs))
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
