"""What a cloth is made of."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, fields, replace
from types import MappingProxyType
from typing import Any, TypeAlias

import jax
from jax.typing import ArrayLike

from jaxsim import _checks


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Fabric:
    """An isotropic membrane with dihedral bending, in units that do not depend on the mesh.

    Attributes:
        density: Mass per area, in kg/m².
        stretch: Young's modulus times thickness, in N/m.
        bending: Bending rigidity per width, in N·m.
        poisson: Poisson's ratio, between −1 and 1.
        damping: Retardation time, in s. Stress is stiffness times (strain + damping · strain
            rate), in stretch and bending alike, so rigid motion is not slowed.
    """

    density: ArrayLike
    stretch: ArrayLike
    bending: ArrayLike
    _: KW_ONLY
    poisson: ArrayLike = 0.3
    damping: ArrayLike = 0.0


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


Material: TypeAlias = Fabric | Springs

#: Round figures of the right order for each kind of fabric: starting points, not measurements.
FABRICS: Mapping[str, Fabric] = MappingProxyType(
    {
        "silk": Fabric(density=0.06, stretch=300.0, bending=1e-6),
        "jersey": Fabric(density=0.2, stretch=100.0, bending=3e-6),
        "cotton": Fabric(density=0.18, stretch=800.0, bending=1e-5),
        "denim": Fabric(density=0.4, stretch=3000.0, bending=1e-4),
    }
)

_SIGNS: Mapping[str, _checks.Sign] = {
    "density": "positive",
    "stretch": "positive",
    "stiffness": "non-negative",
    "bending": "non-negative",
    "damping": "non-negative",
}


def checked_material(material: Material, dtype: Any) -> Material:
    """`material` with each value validated and made an array of `dtype`."""
    if not isinstance(material, Fabric | Springs):
        raise TypeError(
            f"material must be a Fabric or Springs, but it is a {type(material).__name__}."
        )
    values: dict[str, Any] = {
        name: _checks.floats(
            f"material.{name}", getattr(material, name), (), dtype=dtype, sign=_SIGNS.get(name)
        )
        for name in (field.name for field in fields(material))
    }
    poisson: Any = getattr(material, "poisson", 0.0)
    if not _checks.is_traced(poisson) and not -1 < poisson < 1:
        raise ValueError(f"material.poisson must be between -1 and 1, but it is {poisson}.")
    return replace(material, **values)
