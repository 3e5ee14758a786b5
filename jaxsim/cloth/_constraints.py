"""What every kind of constraint shares: its data, and the Gauss-Seidel sweep over its colours.

XPBD (Macklin, Müller and Chentanez, 2016) moves a constraint's vertices by `W ∇C Δλ`, where

    Δλ = −(k C + λ) / (k ∇Cᵀ W ∇C + 1),    k = stiffness · dt².

This is the paper's update multiplied through by k, so that zero stiffness is no special case.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim.cloth._colouring import Colouring
from jaxsim.cloth._primitives import materialize, permute
from jaxsim.cloth._vectors import Vec, pack, unpack

#: The edges from a constraint's first corner to each of the others.
Edges = tuple[Vec, ...]


class Terms(NamedTuple):
    """The constants of the constraints in one colour."""

    stiffness: Array  # times dt², in kg·m², for a strain without units; zero in idle slots
    weights: Sequence[Array]  # the inverse mass at each corner
    shape: Sequence[Array]  # what the kind of constraint needs of its rest shape


@dataclass(frozen=True)
class Constraints(ABC):
    """All constraints of one kind. Subclasses give the formulas for a single colour."""

    colouring: Colouring
    constants: Array  # (colours, rows, width): the `Terms`, stacked so that one slice gets them

    #: How many strains, and so how many multipliers, one constraint has.
    strains: ClassVar[int] = 1

    @staticmethod
    @abstractmethod
    def project(
        terms: Terms, edges: Edges, multiplier: Array, rates: Edges | None
    ) -> tuple[tuple[Vec, ...], Array]:
        """Each corner's move, and the new λ. Given `rates`, the strain's rate replaces C."""

    @staticmethod
    @abstractmethod
    def strain_and_stress(terms: Terms, edges: Edges) -> tuple[Array, Array]:
        """C and k C, each `(strains, width)`."""

    @staticmethod
    @abstractmethod
    def load(terms: Terms, edges: Edges) -> Array:
        """k ∇Cᵀ W ∇C: how stiff each constraint is, compared with its own inertia."""

    @classmethod
    def _from_terms(
        cls, colouring: Colouring, stiffness: Array, inverse_mass: Array, shape: Sequence[Array]
    ) -> Self:
        stiffness = jnp.where(colouring.active, stiffness, 0)[:, None]
        weights = colouring.corners(inverse_mass[None])[:, 0]
        return cls(colouring, jnp.concatenate([stiffness, weights, jnp.stack(shape, 1)], axis=1))

    @property
    def stiffness(self) -> Array:
        return self.constants[:, 0]

    def no_multipliers(self) -> Array:
        colours, width = self.colouring.active.shape
        return jnp.zeros_like(self.constants, shape=(colours, self.strains, width))

    def evaluate(self, formula: Callable[[Terms, Edges], Any], edges: Array) -> Any:
        """Apply `formula` to every colour at once."""
        return jax.vmap(lambda c, e: formula(self._terms(c), unpack(e)))(self.constants, edges)

    def solve(self, anchor_edges: Array, offsets: Array, multipliers: Array) -> tuple[Array, Array]:
        """One sweep over the positions `anchor + offsets`. Returns new offsets and multipliers."""
        return self._sweep(anchor_edges, offsets, multipliers, damping=False)

    def damp(self, edges: Array, velocities: Array, ratio: Array) -> Array:
        """One sweep of implicit dashpots, whose retardation time is `ratio` substeps."""
        stiffness, others = jnp.split(self.constants, [1], axis=1)
        dashpots = replace(self, constants=jnp.concatenate([stiffness * ratio, others], axis=1))
        return dashpots._sweep(edges, velocities, self.no_multipliers(), damping=True)[0]

    def _terms(self, constants: Array) -> Terms:
        stiffness, *rows = jnp.unstack(constants)
        return Terms(stiffness, rows[: self.colouring.arity], rows[self.colouring.arity :])

    def _sweep(
        self, edges: Array, values: Array, multipliers: Array, *, damping: bool
    ) -> tuple[Array, Array]:
        tables = self.colouring

        # Redoing a projection is quicker than storing all that its derivative needs.
        @partial(jax.checkpoint, prevent_cse=False)
        def project(*inputs: Any) -> tuple[Array, Array]:
            # A slice of a loop's input stops any kernel that it fuses into from vectorising.
            constants, edges, multiplier, rates = materialize(inputs)
            moves, multiplier = self.project(
                self._terms(constants), unpack(edges), multiplier, unpack(rates) if damping else None
            )
            return pack(*moves), materialize(multiplier)

        def visit(values: Array, colour: tuple) -> tuple[Array, Array]:
            hop, back, constants, edges, multiplier = colour
            corners = materialize(permute(values, hop, back)).reshape(3, tables.arity, -1)
            relative = from_first_corner(corners)
            if damping:
                moves, multiplier = project(constants, edges, multiplier, relative)
            else:
                moves, multiplier = project(constants, edges + relative, multiplier, None)
            return materialize(corners + moves).reshape(3, -1), multiplier

        colours = (tables.hops, tables.returns, self.constants, edges, multipliers)
        values, multipliers = lax.scan(visit, values, colours)
        return materialize(permute(values, tables.slots[-1], tables.order[-1])), multipliers


def from_first_corner(corners: Array) -> Array:
    """`(..., arity, width)` values, less the one at each constraint's first corner."""
    first, others = jnp.split(corners, [1], axis=-2)
    return others - first


def edges_of(colouring: Colouring, positions: Array) -> Array:
    """`(colours, 3, arity - 1, width)` edges. Idle slots get a harmless shape."""
    harmless = jnp.eye(3, colouring.arity - 1, dtype=positions.dtype)[None, :, :, None]
    edges = from_first_corner(colouring.corners(positions))
    return jnp.where(colouring.active[:, None, None], edges, harmless)


def rest_edges(colouring: Colouring, rest: Array) -> Edges:
    """Edges whose components are `(colours, width)`."""
    return unpack(jnp.moveaxis(edges_of(colouring, rest), 0, 2))
