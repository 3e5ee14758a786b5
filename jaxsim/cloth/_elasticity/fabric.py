"""`Fabric`: a membrane and its hinges."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from types import MappingProxyType
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import ArrayLike

from jaxsim.cloth._elasticity.element import Element
from jaxsim.cloth._elasticity.hinge import flat_hinges, hinges
from jaxsim.cloth._elasticity.membrane import membrane, weave
from jaxsim.cloth._elasticity.rest import Assembly
from jaxsim.cloth._elasticity.wrinkles import wrinkling
from jaxsim.cloth._model import to_columns

MODULI = ("warp", "weft", "shear")
BENDINGS = ("warp_bending", "weft_bending")
STIFFENINGS = ("warp_stiffening", "weft_stiffening", "shear_stiffening")


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Fabric:
    """A membrane with dihedral bending, in units that do not depend on the mesh.

    Each value is one number, or an array with one for each face of the mesh. The fabric is
    isotropic and linear unless a value from `warp` to `shear_stiffening` is given. Those that
    tell warp from weft need a model with a grain.

    Attributes:
        density: Mass per area, in kg/m².
        stretch: Young's modulus times thickness, in N/m.
        bending: Bending rigidity per width, in N·m.
        poisson: Poisson's ratio, between −1 and 1. Of a weave's two, their geometric mean.
        damping: Retardation time, in s. Stress is stiffness times (strain + damping · strain
            rate), in stretch and bending alike, so rigid motion is not slowed.
        warp: `stretch` for a pull along the grain.
        weft: `stretch` for a pull across it.
        shear: Shear modulus times thickness, in N/m. The default is `stretch / (2 + 2 poisson)`.
        warp_bending: `bending` for a bend that curves the warp threads.
        weft_bending: `bending` for one that curves the weft threads.
        stiffening: β, by which the stress at a Green strain e is `stiffness · e · (1 + β e²)`.
            Below 0 it softens, as `stiffness · e / sqrt(1 − 2 β e²)`.
        warp_stiffening: `stiffening` for the warp alone.
        weft_stiffening: `stiffening` for the weft alone.
        shear_stiffening: `stiffening` for shear alone.
        wrinkles: Whether a triangle gives way under compression, as cloth does by wrinkles that
            are too fine for the mesh. Turn it off for a sheet such as paper. It is static, and
            no leaf of the pytree.
    """

    density: ArrayLike
    stretch: ArrayLike
    bending: ArrayLike
    _: KW_ONLY
    poisson: ArrayLike = 0.3
    damping: ArrayLike = 0.0
    warp: ArrayLike | None = None
    weft: ArrayLike | None = None
    shear: ArrayLike | None = None
    warp_bending: ArrayLike | None = None
    weft_bending: ArrayLike | None = None
    stiffening: ArrayLike | None = None
    warp_stiffening: ArrayLike | None = None
    weft_stiffening: ArrayLike | None = None
    shear_stiffening: ArrayLike | None = None
    wrinkles: bool = field(default=True, metadata={"static": True})

    def _stretching(self, assembly: Assembly) -> Element:
        (model, flat, weights, scale), poisson = assembly, jnp.asarray(self.poisson)
        colouring = model._tables.triangles
        moduli, betas = along_grain(self, *MODULI), along_grain(self, *STIFFENINGS)
        linear = all(beta is None for beta in betas)
        if linear and all(getattr(self, name) is None for name in MODULI):
            element = membrane(colouring, flat, weights, scale * self.stretch, poisson)
        else:
            stiffening = (
                [] if linear else [jnp.zeros_like(scale) if b is None else b for b in betas]
            )
            scaled = [scale * modulus for modulus in moduli]
            element = weave(colouring, flat, weights, scaled, stiffening, poisson)
        if not self.wrinkles:
            return element
        bending = jnp.add(*along_grain(self, *BENDINGS)) / 2
        law = wrinkling(bending, jnp.asarray(self.density), moduli[0], flat.area)
        return replace(element, wrinkling=jax.tree.map(colouring.spread, law))

    def _bending(self, assembly: Assembly) -> Element:
        model, flat, weights, scale = assembly
        colouring, sides = model._tables.hinges, model._tables.cut.sides.T
        x, y = (coordinate[sides] for coordinate in flat.sides())
        squares = x * x + y * y

        def at_wings(value: Array) -> Array:
            return value[sides // 3] if value.ndim else jnp.broadcast_to(value, sides.shape)

        warp, weft = map(at_wings, along_grain(self, *BENDINGS))
        rigidity = warp
        if any(getattr(self, name) is not None for name in BENDINGS):
            # A hinge that runs along the warp curves the weft.
            along = (x * at_wings(flat.warp[0]) + y * at_wings(flat.warp[1])) ** 2 / squares
            rigidity = warp + (weft - warp) * along
        # The two wings of a seam may differ in the length of their edge.
        square = squares.mean(axis=0)
        stiffness = scale * rigidity.mean(axis=0) * square / at_wings(flat.area).sum(axis=0)
        if model.pattern is None:
            return hinges(colouring, to_columns(model.rest_positions), weights, stiffness)
        return flat_hinges(colouring, jnp.sqrt(square), weights, stiffness)


FABRICS: Mapping[str, Fabric] = MappingProxyType(
    {
        "silk": Fabric(density=0.06, stretch=300.0, bending=1e-6, shear=4.0, damping=5e-3),
        "jersey": Fabric(density=0.2, stretch=100.0, bending=3e-6, shear=20.0, damping=5e-3),
        "cotton": Fabric(density=0.18, stretch=800.0, bending=1e-5, shear=6.0, damping=5e-3),
        "denim": Fabric(density=0.4, stretch=3000.0, bending=1e-4, shear=90.0, damping=5e-3),
    }
)
"""`silk`, `jersey`, `cotton` and `denim`: round values for typical fabrics of each kind."""


def along_grain(fabric: Fabric, *names: str) -> tuple[Any, ...]:
    """The named directional values, each with its default filled in. Stiffening may stay None."""
    defaults = {"warp": fabric.stretch, "weft": fabric.stretch}
    defaults["shear"] = fabric.stretch / (2 * (1 + fabric.poisson))
    defaults |= dict.fromkeys(BENDINGS, fabric.bending)
    defaults |= dict.fromkeys(STIFFENINGS, fabric.stiffening)  # type: ignore[arg-type]
    return tuple(defaults[n] if getattr(fabric, n) is None else getattr(fabric, n) for n in names)
