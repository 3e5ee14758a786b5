"""Rectangles, disks and spheres, each met in its own space, where it has unit size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Bool, Float

from jaxsim._fusion import materialize
from jaxsim._shapes.placement import is_affine, is_invertible
from jaxsim._shapes.probe import Patch, Primitives, Probe, primitives
from jaxsim._vectors import Vec3, choose, columns_at, combine, greater, lesser
from jaxsim.geometry import Disk, Rectangle, Sphere

#: A new ray starts this many roundings of the shape's own coordinates from its surface.
_MARGIN = 8


class Frame(NamedTuple):
    """A row of the table: a shape's kind, and the map that places it.

    Attributes:
        kind: Its place in `Analytic.kinds`.
        centre: The map's translation.
        inverse: The rows of the inverse of its linear part.
        axes: The columns of its linear part.
    """

    kind: Array
    centre: Vec3
    inverse: Sequence[Vec3]
    axes: Sequence[Vec3]

    @staticmethod
    def of(row: Sequence[Array]) -> "Frame":
        vectors = [Vec3(*row[k : k + 3]) for k in range(1, len(row), 3)]
        return Frame(row[0], vectors[0], vectors[1:4], vectors[4:])

    def local_ray(self, origin: Vec3, direction: Vec3) -> tuple[Vec3, Vec3, Array]:
        """The ray in the shape's space, with a unit direction, and what a unit there is in t."""
        start, heading = (
            Vec3(*(row.dot(v) for row in self.inverse)) for v in (origin - self.centre, direction)
        )
        unit = heading.unit()
        return start, unit, 1 / unit.dot(heading)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Analytic:
    """All the shapes of a scene that are not meshes.

    Attributes:
        frames: The numbers of each shape's `Frame`.
        usable: Whether its matrix was finite, affine and invertible. If not, nothing hits it.
        kinds: The classes that occur, so that no ray pays for the formulas of another.
    """

    frames: Float[Array, "n 22"]
    usable: Bool[Array, " n"]
    kinds: tuple[type, ...] = field(metadata={"static": True})

    @staticmethod
    def of(shapes: Sequence[Any]) -> "Analytic":
        kinds = tuple(kind for kind in _FORMS if any(type(shape) is kind for shape in shapes))
        matrices = jnp.stack([shape.to_world for shape in shapes])
        usable = jax.vmap(lambda m: jnp.isfinite(m).all() & is_affine(m) & is_invertible(m))(
            lax.stop_gradient(matrices)
        )
        identity = jnp.eye(4, dtype=matrices.dtype)[None]
        columns = jnp.where(usable[:, None, None], matrices, identity)[:, :3].mT
        axes, centre = columns[:, :3], columns[:, 3]
        # With each axis scaled to about 1, the determinant stays in the range of floats.
        sizes = lax.stop_gradient(abs(axes).max(axis=2, keepdims=True))
        scaled = axes / sizes
        cofactors = jnp.cross(jnp.roll(scaled, -1, axis=1), jnp.roll(scaled, -2, axis=1))
        inverse = cofactors / (jnp.sum(cofactors * scaled, axis=2, keepdims=True) * sizes)
        codes = jnp.array([[kinds.index(type(shape))] for shape in shapes], matrices.dtype)
        frames = jnp.hstack([codes, centre, inverse.reshape(-1, 9), axes.reshape(-1, 9)])
        return Analytic(frames, usable, kinds)

    def primitives(self) -> Primitives:
        """Each row holds the kind, the centre and the inverse."""
        frame = Frame.of(jnp.unstack(self.frames, axis=1))
        centre, extent = frame.centre.stack(), self._extent(frame).stack()
        return primitives(self.frames[:, :13], centre - extent, centre + extent, self.usable)

    def distance(self, ray: Probe, row: Sequence[Array]) -> Array:
        """The t of a hit, or ∞. A row of zeros gives NaNs on the way, and so a miss."""
        frame = Frame.of(row)
        start, heading, unit = frame.local_ray(ray.origin, ray.direction)

        def test(form: _Form) -> Array:
            length, point, meets = form.meet(start, heading)
            return jnp.where(meets & form.covers(point) & (length > 0), length, jnp.inf)

        return _by_kind(self.kinds, frame, test) * unit

    def patch(self, index: Array, mine: Array, origin: Vec3, direction: Vec3, eps: float) -> Patch:
        """Where each ray meets its shape. Lanes that are not `mine` get a stand-in."""
        frame = Frame.of(columns_at(self.frames, index))
        origin = choose(mine, origin, frame.centre)
        start, heading, unit = materialize(frame.local_ray(origin, direction))
        meeting = _by_kind(self.kinds, frame, lambda form: form.meet(start, heading)[:2])
        length, point = materialize(meeting)
        polar = polar_of(point)
        normal, uv, dp_du, dp_dv = _by_kind(self.kinds, frame, lambda f: f.describe(point, polar))
        gradient = combine(frame.inverse, normal)
        world_normal = materialize(gradient.unit())

        reach = abs(frame.centre) + self._extent(frame)
        rounding = abs(normal).dot(Vec3(*(abs(row).dot(reach) for row in frame.inverse)))
        # Only the coordinates along the normal count, but in a plane such as y = 0 those are 0.
        margin = eps * (_MARGIN * rounding / gradient.dot(world_normal) + reach.size() / 16)
        inset = Vec3(0, 0, 0)
        if Rectangle in self.kinds:  # which may be the wall of a room
            clear = 4 * _MARGIN * eps * reach.size()
            x, y = (
                jnp.sign(p) * lesser(greater(1 - clear / axis.size(), 0) - abs(p), 0)
                for p, axis in zip(point[:2], frame.axes[:2], strict=True)
            )
            inset = choose(frame.kind == self.kinds.index(Rectangle), Vec3(x, y, 0), inset)

        point, dp_du, dp_dv, inset = (combine(frame.axes, v) for v in (point, dp_du, dp_dv, inset))
        point += frame.centre
        return Patch(
            length * unit, point, world_normal, world_normal, uv, dp_du, dp_dv, margin, inset
        )

    def _extent(self, frame: Frame) -> Vec3:
        """Half the size of a box around the shape."""
        depth = _by_kind(self.kinds, frame, lambda form: form.depth)
        return combine([abs(axis) for axis in frame.axes], Vec3(1, 1, depth))


def _by_kind(kinds: tuple[type, ...], frame: Frame, formula: Callable[["_Form"], Any]) -> Any:
    """Each lane's result for its own kind. No formula may make a NaN in any lane."""
    result = formula(_FORMS[kinds[0]])
    for code, kind in enumerate(kinds[1:], start=1):
        result = choose(frame.kind == code, formula(_FORMS[kind]), result)
    return result


def _meet_plane(start: Vec3, heading: Vec3) -> tuple[Array, Vec3, Array]:
    """The distance to z = 0, the point, and whether the line meets it at all.

    A parallel line takes its closest approach to the centre.
    """
    parallel = abs(heading.z) < jnp.finfo(heading.z.dtype).eps
    length = -jnp.where(parallel, start.dot(heading), start.z / jnp.where(parallel, 1, heading.z))
    x, y, z = start + heading * length
    return length, Vec3(x, y, jnp.zeros_like(z)), ~parallel


def meet_sphere(start: Vec3, heading: Vec3) -> tuple[Array, Vec3, Array]:
    """The distance to the first crossing ahead, the point, and whether the line meets it at all.

    This goes by way of the line's closest point to the centre, because the usual discriminant
    cancels to nothing for a small sphere far away.
    """
    approach = -start.dot(heading)
    closest = start + heading * approach
    closest = materialize(closest - heading * closest.dot(heading))
    squared = 1 - closest.dot(closest)
    # The root's slope is infinite for a tangent, so within rounding of one it counts as zero.
    tangent = squared < jnp.finfo(squared.dtype).eps
    half_chord = jnp.where(tangent, 0, jnp.sqrt(jnp.where(tangent, 1, squared)))
    step = jnp.where(approach > half_chord, -half_chord, half_chord)
    return approach + step, (closest + heading * step).unit(), squared >= 0


class _Polar(NamedTuple):
    radius: Array
    turns: Array
    cosine: Array
    sine: Array


def polar_of(point: Vec3) -> _Polar:
    """The point's place around the z axis. On the axis its azimuth is 0, with no derivative."""
    on_axis = abs(point.x) + abs(point.y) < jnp.finfo(point.x.dtype).eps
    x, y = choose(on_axis, (1, 0), (point.x, point.y))
    per_radius = lax.rsqrt(x * x + y * y)
    cosine, sine = materialize((x * per_radius, y * per_radius))
    turns = jnp.arctan2(sine, cosine) / math.tau
    radius = jnp.where(on_axis, 0, point.x * cosine + point.y * sine)
    return _Polar(radius, jnp.where(turns < 0, turns + 1, turns), cosine, sine)


_Description = tuple[Vec3, tuple[Array, Array], Vec3, Vec3]


def _on_rectangle(point: Vec3, _: _Polar) -> _Description:
    return Vec3(0, 0, 1), ((point.x + 1) / 2, (point.y + 1) / 2), Vec3(2, 0, 0), Vec3(0, 2, 0)


def on_disk(point: Vec3, polar: _Polar) -> _Description:
    around = Vec3(-point.y, point.x, 0) * math.tau
    return Vec3(0, 0, 1), (polar.radius, polar.turns), Vec3(polar.cosine, polar.sine, 0), around


def on_sphere(point: Vec3, polar: _Polar) -> _Description:
    # Another kind's lane may be at the centre, where the angle has no slope.
    height = jnp.where((polar.radius == 0) & (point.z == 0), 1, point.z)
    return (
        point,
        (polar.turns, jnp.arctan2(polar.radius, height) / math.pi),
        Vec3(-point.y, point.x, 0) * math.tau,
        Vec3(point.z * polar.cosine, point.z * polar.sine, -polar.radius) * math.pi,
    )


class _Form(NamedTuple):
    """A unit shape.

    Attributes:
        meet: Where a line meets its whole plane or sphere.
        covers: Whether such a point belongs to it.
        describe: The normal, uv, dp_du and dp_dv there.
        depth: How far it reaches along z.
    """

    meet: Callable[[Vec3, Vec3], tuple[Array, Vec3, Array]]
    covers: Callable[[Vec3], Any]
    describe: Callable[[Vec3, _Polar], _Description]
    depth: int


_FORMS: dict[type, _Form] = {
    Rectangle: _Form(_meet_plane, lambda p: (abs(p.x) <= 1) & (abs(p.y) <= 1), _on_rectangle, 0),
    Disk: _Form(_meet_plane, lambda p: p.dot(p) <= 1, on_disk, 0),
    Sphere: _Form(meet_sphere, lambda p: True, on_sphere, 1),
}
