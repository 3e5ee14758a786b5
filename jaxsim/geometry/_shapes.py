"""Analytic shapes: a unit surface, and the affine matrix that places it."""

from dataclasses import dataclass

from jaxsim._checks import Numbers
from jaxsim._trees import register_distinct


@register_distinct
@dataclass(frozen=True)
class Rectangle:
    """The square [−1, 1]² in z = 0, facing +z, with uv = ((x + 1) / 2, (y + 1) / 2).

    Attributes:
        to_world: An invertible affine 4×4 matrix.
    """

    to_world: Numbers


@register_distinct
@dataclass(frozen=True)
class Disk:
    """The unit disk in z = 0, facing +z, with uv = (radius, azimuth / 2π).

    Attributes:
        to_world: An invertible affine 4×4 matrix.
    """

    to_world: Numbers


@register_distinct
@dataclass(frozen=True)
class Sphere:
    """The unit sphere, facing out, with uv = (azimuth / 2π, angle from +z / π).

    Attributes:
        to_world: An invertible affine 4×4 matrix. Unequal scales make an ellipsoid.
    """

    to_world: Numbers
