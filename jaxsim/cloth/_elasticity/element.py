"""What every kind of element shares: its interface, its data and its layout in colours.

An element has strains C, a stiffness k that includes dt², and inverse masses W at its corners.
`strain_and_stress` defines it. `project` and `explicit_stress` are the solvers' fast paths, and are
tested against that.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, ClassVar, NamedTuple, Self

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._vectors import Vec3
from jaxsim.cloth._elasticity.wrinkles import Wrinkling
from jaxsim.cloth._kernels import unpack
from jaxsim.cloth._layout.colouring import Colouring

#: The edges from an element's first corner to each of the others.
Edges = tuple[Vec3, ...]
#: A few values for each element.
Values = Sequence[Array]


class Terms(NamedTuple):
    """The constants of the elements in one colour."""

    stiffness: Array  # times dt² / density, for a strain without units; zero in idle slots
    weights: Values  # density / mass at each corner
    constants: dict[str, Array]  # what else this kind needs, of its rest shape and its material
    wrinkling: Wrinkling | None = None


class ExplicitStress(NamedTuple):
    """What the explicit solver needs of elements in their present shape."""

    stress: Values  # for each strain
    taut: Values  # k C, which is the stress before any wrinkle. Its rate gives the viscous stress
    shares: Sequence[Array | float]  # how much of the ratio each strain could bring at most
    stiffness_ratio: Array  # a bound on (ω dt)² for the element's own fastest vibration
    pull: Callable[[Values], Edges]  # ∇Cᵀ times a stress, at each corner but the first


@dataclass(frozen=True)
class Element(ABC):
    """All elements of one kind. Subclasses give the formulas for a single colour."""

    colouring: Colouring
    stiffness: Array  # (colours, width)
    # The other `Terms`, as (colours, rows, width) stacks that one slice each fetches. Those of
    # the rest shape stand apart, so that a derivative for the material passes them by.
    stacks: tuple[Array, ...]
    _: KW_ONLY
    names: tuple[str, ...] = field(metadata={"static": True})  # of the rows after the weights
    damping: Array | None = None  # in s: one number, or (colours, width)
    wrinkling: Wrinkling | None = None  # each is (colours, width)

    #: How many strains, and so how many multipliers, one element has.
    strains: ClassVar[int] = 1
    #: Whether it resists bending. That is far slower than stretch, and can take longer steps.
    bends: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def project(
        cls, terms: Terms, edges: Edges, multipliers: Values
    ) -> tuple[Sequence[Vec3], Values]:
        """Each corner's move `W ∇C Δλ`, and Δλ, for `(k ∇Cᵀ W ∇C + 1) Δλ = −(k C + λ)`."""

    @classmethod
    @abstractmethod
    def explicit_stress(cls, terms: Terms, edges: Edges) -> ExplicitStress:
        """The stress, and the means to apply it as a force."""

    @classmethod
    @abstractmethod
    def strain_and_stress(cls, terms: Terms, edges: Edges) -> tuple[Array, Array]:
        """C and the energy's slope by it, laid out like the multipliers: a strain at a time."""

    @classmethod
    def released(cls, terms: Terms, edges: Edges) -> Array:
        """What wrinkles take off the stress k C, laid out like the multipliers."""
        return jnp.tile(jnp.zeros_like(terms.stiffness), cls.strains)

    @classmethod
    def energy(cls, terms: Terms, edges: Edges) -> Array:
        """What each element stores."""
        strain, stress = cls.strain_and_stress(terms, edges)
        return (strain * stress).reshape(cls.strains, -1).sum(axis=0) / 2

    @classmethod
    @abstractmethod
    def stiffness_ratio(cls, terms: Terms, edges: Edges) -> Array:
        """k ∇Cᵀ W ∇C: how stiff each element is, compared with its own inertia."""

    @staticmethod
    @abstractmethod
    def tension(stress: Array) -> Array:
        """The part of a `(strains, ...)` stress that steadies the cloth and cannot buckle it."""

    @classmethod
    def of(
        cls,
        colouring: Colouring,
        stiffness: Array,
        weights: Array,
        shape: dict[str, Array],
        **material: Array,
    ) -> Self:
        """From the `Terms.constants` of the rest `shape`, and those of the material."""
        weights = colouring.corners(weights[None])[:, 0]
        geometry = jnp.concatenate([weights, jnp.stack([*shape.values()], axis=1)], axis=1)
        rows = (jnp.broadcast_to(x, colouring.active.shape)[:, None] for x in material.values())
        stiffness = jnp.where(colouring.active, stiffness, 0)
        return cls(colouring, stiffness, (geometry, *rows), names=(*shape, *material))

    def no_multipliers(self) -> Array:
        colours, width = self.stiffness.shape
        return jnp.zeros_like(self.stiffness, shape=(colours, self.strains * width))

    def per_strain(self, values: Array) -> Array:
        """One number, or one for each element, laid out like the multipliers."""
        return jnp.tile(values, (1, self.strains)) if values.ndim else values

    def evaluate(self, formula: Callable[[Terms, Edges], Any], edges: Array) -> Any:
        """Apply `formula` to every colour at once."""
        return jax.vmap(lambda *colour: formula(*self.unpack(*colour)))(
            self.stiffness, self.stacks, edges, self.wrinkling
        )

    def terms(self, stiffness: Array, rows: Values, wrinkling: Wrinkling | None) -> Terms:
        """From the rows of all the stacks."""
        arity = self.colouring.arity
        constants = dict(zip(self.names, rows[arity:], strict=True))
        return Terms(stiffness, rows[:arity], constants, wrinkling)

    def unpack(
        self, stiffness: Array, stacks: Values, edges: Array, wrinkling: Wrinkling | None = None
    ) -> tuple[Terms, Edges]:
        """One colour's slices, as a formula takes them."""
        rows = [row for stack in stacks for row in jnp.unstack(stack)]
        vectors = unpack(edges.reshape(3, self.colouring.arity - 1, -1))
        return self.terms(stiffness, rows, wrinkling), vectors

    def edges_at(self, anchor_edges: Array, offsets: Array) -> Array:
        """Every colour's edges, after its vertices have moved by `offsets`."""
        return anchor_edges + from_first_corner(self.colouring.corners(offsets))


def from_first_corner(corners: Array) -> Array:
    """`(..., 3, arity, width)` corners as `(..., 3 * (arity - 1), width)` edges."""
    first, others = jnp.split(corners, [1], axis=-2)
    return lax.collapse(others - first, corners.ndim - 3, corners.ndim - 1)


def harmless_edges(colouring: Colouring, dtype: Any) -> Array:
    """The shape that idle slots get, as one column."""
    return jnp.eye(3, colouring.arity - 1, dtype=dtype).reshape(-1, 1)


def edges_of(colouring: Colouring, positions: Array) -> Array:
    """Every colour's edges."""
    harmless = harmless_edges(colouring, positions.dtype)[None]
    edges = from_first_corner(colouring.corners(positions))
    return jnp.where(colouring.active[:, None], edges, harmless)


def rest_edges(colouring: Colouring, rest: Array) -> Edges:
    """Edges whose components are `(colours, width)`."""
    edges = edges_of(colouring, rest).swapaxes(0, 1)
    return unpack(edges.reshape(3, -1, *colouring.active.shape))
