"""The solids that cloth can touch, as a user describes them."""

from dataclasses import KW_ONLY, dataclass, field
from typing import Any, TypeAlias, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from jaxsim import _checks
from jaxsim._checks import Numbers
from jaxsim._trees import register_distinct
from jaxsim.geometry import Mesh

_ZERO = (0.0, 0.0, 0.0)


@register_distinct
@dataclass(frozen=True, kw_only=True)
class PlaneCollider:
    """A solid half-space with Coulomb friction.

    Attributes:
        point: Any point on its surface.
        normal: The direction out of the solid, of any length.
        friction: The coefficient of both static and sliding friction.
        thickness: How far from the surface the cloth's vertices stay, in m.
    """

    point: Numbers = _ZERO
    normal: Numbers = (0.0, 1.0, 0.0)
    friction: ArrayLike = 0.5
    thickness: ArrayLike = 0.0


@dataclass(frozen=True, kw_only=True)
class _Body:
    rotation: Numbers = _ZERO
    friction: ArrayLike = 0.5
    thickness: ArrayLike | None = None


@register_distinct
@dataclass(frozen=True)
class SphereCollider(_Body):
    """A solid ball.

    Attributes:
        center: In m.
        radius: In m.
        rotation: About `center`: the axis times the angle in radians. Friction feels it change.
        friction: The coefficient of both static and sliding friction.
        thickness: How far from the surface the cloth's vertices stay. None is the model's.
    """

    center: Numbers
    radius: ArrayLike


@register_distinct
@dataclass(frozen=True)
class CapsuleCollider(_Body):
    """All within `radius` of a segment, which is `length` long and runs along y until rotated.

    The other attributes are as for `SphereCollider`.
    """

    center: Numbers
    radius: ArrayLike
    length: ArrayLike


@register_distinct
@dataclass(frozen=True)
class BoxCollider(_Body):
    """A solid box with sides of the three lengths in `size`.

    The other attributes are as for `SphereCollider`.
    """

    center: Numbers
    size: Numbers


@register_distinct
@dataclass(frozen=True)
class SdfCollider(_Body):
    """A solid given by signed distances on a grid, such as `sdf_from_mesh` makes.

    Attributes:
        values: `(nx, ny, nz)` distances in m, negative inside. They are blended trilinearly.
        lower: Where `values[0, 0, 0]` is, in the collider's own frame.
        upper: Where `values[-1, -1, -1]` is. The grid must enclose the solid and its thickness.
        position: Where the origin of that frame is.
        rotation: About `position`. It and the others are as for `SphereCollider`.
    """

    values: Numbers
    lower: Numbers
    upper: Numbers
    _: KW_ONLY
    position: Numbers = _ZERO


@register_distinct
@dataclass(frozen=True)
class MeshCollider(_Body):
    """A triangle mesh: a solid if it is closed, and otherwise a shell with two sides.

    Attributes:
        mesh: In the collider's own frame.
        position: Where the origin of that frame is.
        rotation: About `position`. It and the others are as for `SphereCollider`.
    """

    mesh: Mesh
    _: KW_ONLY
    position: Numbers = _ZERO


Collider: TypeAlias = (
    PlaneCollider | SphereCollider | CapsuleCollider | BoxCollider | SdfCollider | MeshCollider
)
#: A collider's pose and size: those of its fields that a control can change.
Form: TypeAlias = dict[str, Array]

_FORMS: dict[type, tuple[str, ...]] = {
    PlaneCollider: ("point", "normal"),
    SphereCollider: ("center", "rotation", "radius"),
    CapsuleCollider: ("center", "rotation", "radius", "length"),
    BoxCollider: ("center", "rotation", "size"),
    SdfCollider: ("position", "rotation", "values", "lower", "upper"),
    MeshCollider: ("position", "rotation", "vertices"),
}
_SIGNS: dict[str, _checks.Sign] = {
    "radius": "positive",
    "size": "positive",
    "length": "non-negative",
}


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Solid:
    """A collider of any kind, with each value validated and made an array."""

    kind: type = field(metadata={"static": True})
    form: Form
    friction: Array
    thickness: Array
    faces: Array | None


def checked_collider(name: str, collider: Collider, thickness: Array) -> Solid:
    """`thickness` is the default, and sets the dtype."""
    kind = next((kind for kind in _FORMS if isinstance(collider, kind)), None)
    if kind is None:
        names = ", ".join(kind.__name__ for kind in get_args(Collider))
        raise TypeError(f"{name} must be one of {names}, but it is a {type(collider).__name__}.")

    def number(field: str) -> Array:
        value = getattr(collider, field)
        return _checks.floats(
            f"{name}.{field}", value, (), dtype=thickness.dtype, sign="non-negative"
        )

    form = {
        key: _checked_field(name, collider, key, _shape(name, collider, key), thickness.dtype)
        for key in _FORMS[kind]
    }
    faces = None
    if isinstance(collider, MeshCollider):
        faces = jnp.asarray(collider.mesh.faces, jnp.int32)
        if not len(faces):
            raise ValueError(f"{name}.mesh has no faces, so there is nothing to touch.")
    gap = thickness if collider.thickness is None else number("thickness")
    return Solid(kind, form, number("friction"), gap, faces)


def checked_forms(name: str, collider: Collider, solid: Solid, frames: int | None) -> Form:
    """Where a control puts `solid`. With `frames`, each array gets an axis of that length or 1."""
    if not isinstance(collider, solid.kind):
        raise TypeError(
            f"{name} must be None or a {solid.kind.__name__}, like the world's collider in that "
            f"place, but it is a {type(collider).__name__}."
        )
    forms = {}
    for key, like in solid.form.items():
        leading = frame_axis(_value(name, collider, key), like.ndim, frames)
        value = _checked_field(name, collider, key, (*leading, *like.shape), like.dtype)
        forms[key] = value if leading or frames is None else value[None]
    return forms


def frame_axis(value: Any, ndim: int, frames: int | None) -> tuple[int, ...]:
    """`(frames,)` if `value` has more than the `ndim` axes of one frame's value."""
    return (frames,) if frames is not None and len(_shape_of(value)) > ndim else ()


def _shape_of(value: Any) -> tuple[int, ...]:
    if isinstance(value, list | tuple):
        return (len(value), *(_shape_of(value[0]) if value else ()))
    return np.shape(value)


def _value(name: str, collider: Any, key: str) -> Any:
    if key != "vertices":
        return getattr(collider, key)
    if not isinstance(collider.mesh, Mesh):
        raise TypeError(
            f"{name}.mesh must be a Mesh, but it is a {type(collider.mesh).__name__}. "
            "Make one with geometry.triangle_mesh or io.load_mesh."
        )
    return collider.mesh.vertices


def _shape(name: str, collider: Collider, key: str) -> tuple[int, ...]:
    shape = _shape_of(_value(name, collider, key))
    if key == "values":
        if len(shape) != 3 or min(shape) < 2:
            raise ValueError(
                f"{name}.values must have shape (nx, ny, nz), each at least 2, but its shape is "
                f"{shape}. sdf_from_mesh makes such a grid."
            )
        return shape
    if key == "vertices":
        return (*shape[-2:-1], 3)
    return () if key in ("radius", "length") else (3,)


def _checked_field(name: str, collider: Any, key: str, shape: tuple[int, ...], dtype: Any) -> Array:
    given = _value(name, collider, key)
    label = f"{name}.{'mesh.vertices' if key == 'vertices' else key}"
    if key == "normal" and shape == (3,):
        return _checks.direction(label, given, dtype=dtype)
    if key == "rotation":
        return checked_rotation(label, given, shape, dtype)
    value = _checks.floats(label, given, shape, dtype=dtype, sign=_SIGNS.get(key))
    if key == "normal":
        if not _checks.is_traced(given) and not np.asarray(given).any(axis=-1).all():
            raise ValueError(f"{label} must be a direction in each frame, but one is (0, 0, 0).")
        return jax.vmap(lambda normal: _checks.direction(label, normal))(value)
    concrete = key == "upper" and not _checks.is_traced((given, collider.lower))
    if concrete and not np.all(np.asarray(given) > np.asarray(collider.lower)):
        raise ValueError(
            f"{label} must be above {name}.lower on each axis, but they are {given} and "
            f"{collider.lower}."
        )
    return value


def checked_rotation(name: str, value: Any, shape: tuple[int, ...], dtype: Any) -> Array:
    found = _shape_of(value)
    if found != shape and found[-2:] in ((3, 3), (4, 4)):
        raise ValueError(
            f"{name} must have shape {shape}, but its shape is {found}. A rotation is not a "
            "matrix here: give the axis times the angle in radians."
        )
    return _checks.floats(name, value, shape, dtype=dtype)
