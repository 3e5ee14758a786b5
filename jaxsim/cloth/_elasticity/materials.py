"""What every material is checked for. Each gives its elements, by `_stretching` and `_bending`."""

import warnings
from dataclasses import fields, replace
from typing import Any, TypeAlias

import numpy as np

from jaxsim import _checks
from jaxsim._checks import known_zero
from jaxsim.cloth._elasticity.fabric import BENDINGS, MODULI, STIFFENINGS, Fabric
from jaxsim.cloth._elasticity.mass_spring import Springs
from jaxsim.cloth._model import Model

Material: TypeAlias = Fabric | Springs


_DIRECTIONAL = (*MODULI, *BENDINGS, "stiffening", *STIFFENINGS)
_THREADS = ("warp", "weft")

_SIGNS: dict[str, _checks.Sign] = {
    **dict.fromkeys(("density", "stretch", *MODULI), "positive"),
    **dict.fromkeys(("stiffness", "bending", "damping", *BENDINGS), "non-negative"),
}


def checked_material(material: Material, model: Model) -> Material:
    """`material` with each value validated and made an array of the model's dtype."""
    if not isinstance(material, Fabric | Springs):
        raise TypeError(
            f"material must be a Fabric or Springs, but it is a {type(material).__name__}."
        )
    kind = Fabric if isinstance(material, Fabric) else Springs
    if kind is Springs and model.pattern is not None:
        raise TypeError(
            "material must be a Fabric for a model with a pattern, but it is Springs, whose "
            "lengths come from the mesh."
        )
    given = {each.name: getattr(material, each.name) for each in fields(kind)}
    if not isinstance(wrinkles := given.pop("wrinkles", False), bool | np.bool_):
        raise TypeError(f"material.wrinkles must be True or False, but it is {wrinkles!r}.")
    given = {name: x for name, x in given.items() if x is not None or name not in _DIRECTIONAL}
    values: dict[str, Any] = {
        name: _checks.floats(
            f"material.{name}",
            value,
            _shape(name, value, model) if kind is Fabric else (),
            dtype=model.rest_positions.dtype,
            sign=_SIGNS.get(name),
        )
        for name, value in given.items()
    }
    if not _checks.is_traced(poisson := given.get("poisson", 0.0)):
        worst = max(np.ravel(np.asarray(poisson)), key=abs)
        if abs(worst) >= 1:
            raise ValueError(f"material.poisson must be between -1 and 1, but it is {worst}.")
    if directional := [name for name in _DIRECTIONAL if name in given and name[:4] in _THREADS]:
        _check_grain(directional[0], model)
    return replace(material, **values)


def bends(material: Material) -> bool:
    """Whether `material` may resist bending."""
    given = (getattr(material, name, None) for name in BENDINGS)
    return not all(known_zero(material.bending if x is None else x) for x in given)


def _shape(name: str, value: Any, model: Model) -> tuple[int, ...]:
    faces = model._tables.cut.triangles.shape[-1]
    shape = (len(value),) if isinstance(value, list | tuple) else np.shape(value)
    if shape not in ((), (faces,)):
        raise ValueError(
            f"material.{name} must be a single number, or one for each of the mesh's {faces} "
            f"faces, but its shape is {shape}. For a batch of fabrics, use jax.vmap."
        )
    return shape


def _check_grain(name: str, model: Model) -> None:
    cut = model._tables.cut
    if not cut.grained:
        raise ValueError(
            f"material.{name} acts along the grain, but the model has none, because its mesh has "
            "no UVs to take it from. Give the warp's direction: build(mesh, grain=(0, 1, 0))."
        )
    if cut.grainless:
        warnings.warn(
            f"The model has no grain in {cut.grainless} of its faces, whose UVs are scrambled or "
            "cover no area, or which face its direction. Their warp is a guess: build it with "
            "another grain.",
            stacklevel=4,
        )
