"""What a user puts in a scene."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import jax

from jaxsim._checks import Numbers
from jaxsim._trees import register_distinct
from jaxsim.geometry import Disk, Mesh, Rectangle, Sphere

_IDENTITY = ((1.0, 0.0, 0.0, 0.0), (0.0, 1.0, 0.0, 0.0), (0.0, 0.0, 1.0, 0.0), (0.0, 0.0, 0.0, 1.0))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Texture:
    """An image over a surface's UV square, blended bilinearly between the centres of its texels.

    Attributes:
        data: Linear values, `(h, w)`, `(h, w, 1)` or `(h, w, 3)`. Row 0 is the top, at v = 1.
        wrap: Whether the image repeats outside the square, or its border extends.
    """

    data: Numbers
    wrap: Literal["repeat", "clamp"] = field(
        default="repeat", kw_only=True, metadata={"static": True}
    )


#: A number, three of them for a colour, or a texture.
Value: TypeAlias = Numbers | Texture


@register_distinct
@dataclass(frozen=True)
class Diffuse:
    """A matte surface: f = albedo / π."""

    albedo: Value


@register_distinct
@dataclass(frozen=True)
class Conductor:
    """Rough metal: f = reflectance · D(h) G₁(i) G₁(o) / (4 cos i cos o), with GGX's D and G₁.

    Attributes:
        reflectance: Its colour, the same at every angle.
        alpha_u: The roughness α along the direction in which u grows. Less than 0.001 counts as
            0.001.
        alpha_v: The roughness across that direction.
    """

    reflectance: Value
    alpha_u: Value
    alpha_v: Value


@register_distinct
@dataclass(frozen=True)
class Plastic:
    """A matte base under a clear GGX coat, which takes its Fresnel share of the light first.

    Attributes:
        albedo: The colour of the base.
        alpha: The coat's roughness, as in `Conductor`.
        ior: The coat's index of refraction, at least 1.
    """

    albedo: Value
    alpha: Value
    ior: Value = field(default=1.5, kw_only=True)


Material: TypeAlias = Diffuse | Conductor | Plastic


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Object:
    """A shape, and how it looks.

    Attributes:
        shape: A mesh is shaded smoothly if it has normals or is marked `smooth`.
        material: How it reflects.
        emission: The radiance that it gives off, which makes it an area light, or None.
        two_sided: If False, the back neither reflects nor emits, but it still blocks light.
        edges: If False, derivatives leave out its outline, its creases and the shadows it casts,
            and where it crosses another object that has False.
    """

    shape: Mesh | Rectangle | Disk | Sphere
    material: Material
    emission: Value | None = field(default=None, kw_only=True)
    two_sided: bool = field(default=True, kw_only=True, metadata={"static": True})
    edges: bool = field(default=True, kw_only=True, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PointLight:
    """A light that gives a surface facing it an irradiance of `intensity` / distance².

    Attributes:
        position: `(3,)`.
        intensity: One number or three.
    """

    position: Numbers
    intensity: Numbers


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Environment:
    """Light from infinitely far away, which the camera sees wherever it sees no object.

    Attributes:
        radiance: One number, three, or a latitude-longitude map `(h, w, 3)`. The map's first and
            last rows lie on +y and −y. Its left border is −z, and a quarter across is +x.
        to_world: A 4×4 rotation, as from `geometry.rotate`.
    """

    radiance: Numbers
    to_world: Numbers = field(default=_IDENTITY, kw_only=True)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Scene:
    """Objects and the light that falls on them."""

    objects: Sequence[Object]
    environment: Environment | None = field(default=None, kw_only=True)
    lights: Sequence[PointLight] = field(default=(), kw_only=True)
