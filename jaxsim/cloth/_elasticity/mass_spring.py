"""`Springs`: the mass-spring cloth of Warp."""

from dataclasses import KW_ONLY, dataclass

import jax
from jax.typing import ArrayLike

from jaxsim.cloth._elasticity.element import Element
from jaxsim.cloth._elasticity.hinge import hinges
from jaxsim.cloth._elasticity.rest import Assembly
from jaxsim.cloth._elasticity.spring import springs
from jaxsim.cloth._model import to_columns


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Springs:
    """Warp's cloth: a spring on each edge and across each hinge, one per pair of vertices.

    Attributes:
        density: Mass per area, in kg/m².
        stiffness: Of each spring, in N/m.
        bending: Dihedral stiffness of each hinge, in N·m/rad².
        damping: Retardation time, in s, as in `Fabric`. Each spring's dashpot is
            `damping * stiffness` N·s/m.
    """

    density: ArrayLike
    stiffness: ArrayLike
    _: KW_ONLY
    bending: ArrayLike = 0.0
    damping: ArrayLike = 0.0

    def _stretching(self, assembly: Assembly) -> Element:
        model, _, weights, scale = assembly
        rest = to_columns(model.rest_positions)
        return springs(model._tables.springs, rest, weights, scale * self.stiffness)

    def _bending(self, assembly: Assembly) -> Element:
        model, _, weights, scale = assembly
        rest = to_columns(model.rest_positions)
        return hinges(model._tables.hinges, rest, weights, scale * self.bending)
