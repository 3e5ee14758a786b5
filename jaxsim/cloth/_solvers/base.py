"""What a solver is given, and what it gives back. Vectors are `(3, size)` columns."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import jax.numpy as jnp
from jax import Array

from jaxsim.cloth._contact.contacts import Contacts, Exchange
from jaxsim.cloth._contact.pairs import Pairs
from jaxsim.cloth._elasticity.element import Element, edges_of
from jaxsim.cloth._elasticity.materials import Material
from jaxsim.cloth._elasticity.system import System
from jaxsim.cloth._model import Model
from jaxsim.cloth._solvers.smoothing import Smoothing
from jaxsim.cloth._stitches import Stitches
from jaxsim.cloth._wind import Air

# Strain below this is mostly float32's rounding, and says nothing about stiffness.
UNSTRAINED = 1e-5


class Loads(NamedTuple):
    """What acts on the cloth during one frame, besides its elements and its contacts."""

    acceleration: Array  # from gravity and forces
    drag: Array
    air: Air | None
    kicks: Array  # by how much pins and grippers change their vertices' velocities as it starts
    stitches: Stitches | None = None


class Frame(NamedTuple):
    """All that stays the same from one substep of a frame to the next."""

    system: System
    loads: Loads
    contacts: Contacts
    smoothing: Smoothing | None  # for the smooth derivative
    substeps: int


class Motion(NamedTuple):
    """The cloth between blocks of substeps. Its positions are `anchor + offsets`."""

    anchor: Array
    offsets: Array
    velocities: Array
    pairs: Pairs | None
    exchange: Exchange
    forces: Array | None  # of the elements and the wind, summed over the substeps, if asked for


class Report(NamedTuple):
    """As in `Diagnostics`."""

    residual: Array
    inside: Array


@dataclass(frozen=True)
class Solver(ABC):
    """A method of time integration. It is static under `jit`.

    Attributes:
        iterations: Gauss-Seidel sweeps in each substep.
    """

    iterations: int

    #: The share of the frames in which the residual may peak, as at a hard blow, with no warning.
    peaks: ClassVar[float] = 0.1

    def check(self, model: Model, material: Material, *, colliders: bool) -> None:  # noqa: B027
        """Refuse what it cannot simulate."""

    @abstractmethod
    def suggest_substeps(
        self, model: Model, material: Material, frame_dt: Array, tolerance: float
    ) -> float:
        """On the host: how many keep the residual within `tolerance`. It may be infinite."""

    def prepare(self, model: Model, system: System, substeps: int) -> Any:
        """What serves every frame, for as long as the same vertices are held."""
        return None

    @abstractmethod
    def advance(self, prepared: Any, frame: Frame, motion: Motion) -> tuple[Motion, Report]:
        """Take one frame."""


def edges_in(element: Element, motion: Motion) -> Array:
    return element.edges_at(edges_of(element.colouring, motion.anchor), motion.offsets)


def strain_and_stress(element: Element, motion: Motion) -> tuple[Array, Array]:
    return element.evaluate(element.strain_and_stress, edges_in(element, motion))


def unapplied(element: Element, strain: Array, stress: Array, multipliers: Array) -> Array:
    """The share of the stress that the strain calls for and the solver did not apply.

    Elements count by their strain energy.
    """
    # Dividing by the largest stiffness keeps the sums within float32's range.
    unit = jnp.maximum(jnp.max(element.stiffness), jnp.finfo(strain.dtype).tiny)
    missing = jnp.sum(strain * ((stress + multipliers) / unit))
    floor = UNSTRAINED**2 * jnp.maximum(jnp.sum(element.stiffness / unit), 1)
    return jnp.abs(missing) / (jnp.sum(strain * (stress / unit)) + floor)
