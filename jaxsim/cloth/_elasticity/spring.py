"""Springs: C = length / rest length − 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim._vectors import Vec3
from jaxsim.cloth._elasticity.element import (
    Edges,
    Element,
    ExplicitStress,
    Terms,
    Values,
    rest_edges,
)
from jaxsim.cloth._kernels import TINY, inverse_root, reciprocal, stage
from jaxsim.cloth._layout.colouring import Colouring


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Spring(Element):
    @classmethod
    def project(
        cls, terms: Terms, edges: Edges, multipliers: Values
    ) -> tuple[Sequence[Vec3], Values]:
        (edge,), (w0, w1), per_rest_squared = (
            edges,
            terms.weights,
            terms.constants["per_rest_squared"],
        )
        strain, inverse_extent = _measure(terms, edge)
        inertia = reciprocal(cls.stiffness_ratio(terms, edges) + 1)
        change = -(terms.stiffness * strain + multipliers[0]) * inertia
        change, push = stage(change, change * per_rest_squared * inverse_extent)
        return (edge * (-w0 * push), edge * (w1 * push)), (change,)

    @classmethod
    def explicit_stress(cls, terms: Terms, edges: Edges) -> ExplicitStress:
        strain, inverse_extent = stage(*_measure(terms, edges[0]))
        stress = (terms.stiffness * strain,)
        return ExplicitStress(
            stress,
            stress,
            (1.0,),
            cls.stiffness_ratio(terms, edges),
            lambda stress: (
                edges[0] * (stress[0] * terms.constants["per_rest_squared"] * inverse_extent),
            ),
        )

    @classmethod
    def strain_and_stress(cls, terms: Terms, edges: Edges) -> tuple[Array, Array]:
        strain, _ = _measure(terms, edges[0])
        return strain, terms.stiffness * strain

    @classmethod
    def stiffness_ratio(cls, terms: Terms, edges: Edges) -> Array:
        w0, w1 = terms.weights
        return terms.stiffness * terms.constants["per_rest_squared"] * (w0 + w1)

    @staticmethod
    def tension(stress: Array) -> Array:
        return jnp.maximum(stress, 0)


def springs(colouring: Colouring, rest: Array, weights: Array, stiffness: Array) -> Spring:
    """Springs of one `stiffness`, in N/m times dt² / density."""
    (edge,) = rest_edges(colouring, rest)
    squared = edge.dot(edge)
    shape = {"per_rest_squared": 1 / squared}
    return Spring.of(colouring, stiffness * squared, weights, shape)


def _measure(terms: Terms, edge: Vec3) -> tuple[Array, Array]:
    """The strain, and the rest length over the length."""
    squared = edge.dot(edge) * terms.constants["per_rest_squared"] + TINY
    inverse_extent = inverse_root(squared)
    return squared * inverse_extent - 1, inverse_extent
