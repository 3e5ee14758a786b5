"""Distance constraints: C = length / rest length − 1."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from jaxsim.cloth._colouring import Colouring
from jaxsim.cloth._constraints import Constraints, Edges, Terms, Values, rest_edges
from jaxsim.cloth._vectors import TINY, Vec, stage


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SpringConstraints(Constraints):
    @staticmethod
    def project(terms: Terms, edges: Edges, multipliers: Values) -> tuple[Sequence[Vec], Values]:
        (edge,), (w0, w1), (per_rest_squared,) = edges, terms.weights, terms.shape
        (extent,) = stage(_extent(terms, edge))
        load = SpringConstraints.load(terms, edges)
        (change,) = stage(-(terms.stiffness * (extent - 1) + multipliers[0]) / (load + 1))
        (push,) = stage(change * per_rest_squared / extent)
        return (edge * (-w0 * push), edge * (w1 * push)), (change,)

    @staticmethod
    def strain_and_stress(terms: Terms, edges: Edges) -> tuple[Array, Array]:
        strain = _extent(terms, edges[0]) - 1
        return strain, terms.stiffness * strain

    @staticmethod
    def load(terms: Terms, edges: Edges) -> Array:
        w0, w1 = terms.weights
        return terms.stiffness * terms.shape[0] * (w0 + w1)


def springs(
    colouring: Colouring, rest: Array, inverse_mass: Array, stiffness: Array
) -> SpringConstraints:
    """Springs of one `stiffness`, in N/m times dt²."""
    (edge,) = rest_edges(colouring, rest)
    squared = edge.dot(edge)
    shape = (1 / squared,)
    return SpringConstraints._from_terms(colouring, stiffness * squared, inverse_mass, shape)


def _extent(terms: Terms, edge: Vec) -> Array:
    return jnp.sqrt(edge.dot(edge) * terms.shape[0] + TINY)
