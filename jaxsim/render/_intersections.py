"""The curve along which two primitives pass through each other. Nothing here has a derivative.

Two flat ones share a segment, and a flat one cuts an ellipse from a sphere. Two ellipsoids meet in
a quartic curve, which is found along the meridians of the smaller one.
"""

import math
from functools import reduce
from typing import NamedTuple

import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3, choose, columns_at, combine, greater, lesser
from jaxsim.render._contours import Contours
from jaxsim.render._sampling import basis, circle
from jaxsim.render._surfaces import DISK, SPHERE, TRIANGLE, Patch, Surfaces

#: In margins. A surface that reaches less far through another only touches it, with an edge.
DEPTH = 4
#: The sine of the least angle at which surfaces count as crossing.
LEAST_SINE = 1e-4
_PROBES, _BISECTIONS = 32, 20


class Intersection(NamedTuple):
    """A curve for each lane, whose parameter runs from 0 to 1.

    Attributes:
        first: One primitive. It is a sphere only if the other is.
        second: The other.
        origin: A segment's start, or an ellipse's centre. For two spheres, the pole of the first.
        u: A segment's span, or one half axis of an ellipse.
        v: The other half axis.
        begin: The ellipse's first angle, in turns.
        sweep: How many turns it runs.
        sides: For each primitive, 0 if it lies on both sides of the other. Else the curve is one of
            its edges, past which the mesh goes on, and this is the side that it lies on.
        edges: That edge of each, as a curve of `Contours`.
    """

    first: Array
    second: Array
    origin: Vec3
    u: Vec3
    v: Vec3
    begin: Array
    sweep: Array
    sides: tuple[Array, Array]
    edges: tuple[Array, Array]

    def at(self, a: Patch, b: Patch, along: Array, chance: Array) -> tuple[Vec3, Vec3, Array]:
        """A point, its rate per unit of `along`, and how many points it stands for.

        `a` and `b` are the two primitives, and `chance` is one more uniform number.
        """
        found = self.origin + self.u * along, self.u, jnp.ones_like(along)
        if SPHERE not in a.tables.kinds:
            return found
        cosine, sine = circle((self.begin + self.sweep * along) % 1)
        point = self.origin + self.u * cosine + self.v * sine
        tangent = (self.v * cosine - self.u * sine) * (math.tau * self.sweep)
        arc = point, tangent, a.covers(point, 0).astype(along.dtype)
        if _may_have_two_spheres(a.tables):
            arc = choose(a.kind == SPHERE, _on_meridian(a, b, self.origin, along, chance), arc)
        return materialize(choose(b.kind == SPHERE, arc, found))


def intersect(
    surfaces: Surfaces, contours: Contours, i: Array, j: Array
) -> tuple[Intersection, Array]:
    """Where primitives `i` and `j` cross, and whether they may."""
    a, b = surfaces.at(i), surfaces.at(j)
    if SPHERE in surfaces.kinds:
        swap = (a.kind == SPHERE) & ((b.kind != SPHERE) | (b.area < a.area))
        i, j = choose(swap, (j, i), (i, j))
        a, b = surfaces.at(i), surfaces.at(j)
    found = _of_planes(contours, a, b)
    if SPHERE in surfaces.kinds:
        zero, curve = jnp.zeros_like(a.area), found[0]
        round_ = _of_plane_and_sphere(curve._replace(sides=(zero, zero)), a, b)
        if _may_have_two_spheres(surfaces):
            round_ = choose(a.kind == SPHERE, _of_spheres(round_[0], a, b), round_)
        found = choose(b.kind == SPHERE, round_, found)
    return found[0], found[1] & a.usable & b.usable


def _may_have_two_spheres(surfaces: Surfaces) -> bool:
    return surfaces.miss - len(surfaces.faces) > len(surfaces.kinds)


class _Chord(NamedTuple):
    """The part of a flat primitive that lies in another's plane."""

    ends: tuple[Vec3, Vec3]
    exists: Array
    side: Array
    edge: Array


def _of_planes(contours: Contours, a: Patch, b: Patch) -> tuple[Intersection, Array]:
    line = materialize(a.normal.cross(b.normal))
    sine, line = jnp.sqrt(line.dot(line)), materialize(line.unit(otherwise=Vec3(1, 0, 0)))
    one, other = _chord(contours, a, b), _chord(contours, b, a)

    def in_order(p: Vec3, q: Vec3) -> tuple[Vec3, Vec3]:
        return choose(line.dot(q - p) >= 0, (p, q), (q, p))

    (p, q), (r, s) = materialize([in_order(*x) for x in materialize((one.ends, other.ends))])
    start, end = materialize((in_order(p, r)[1], in_order(q, s)[0]))
    span, middle = end - start, (start + end) * 0.5
    exists = one.exists & other.exists & (sine > LEAST_SINE)
    exists &= line.dot(span) > DEPTH * lesser(a.margin, b.margin)
    # Faces that are nearly in one plane can seem to overlap along a line that rounding has turned.
    slack = 8 * DEPTH * greater(a.margin, b.margin)
    exists &= a.covers(middle, slack / a.margin) & b.covers(middle, slack / b.margin)
    zero = jnp.zeros_like(sine)
    sides, edges = (one.side, other.side), (one.edge, other.edge)
    curve = Intersection(a.primitive, b.primitive, start, span, span, zero, zero, sides, edges)
    return curve, exists


def _chord(contours: Contours, own: Patch, plane: Patch) -> _Chord:
    tolerance = DEPTH * own.margin + plane.margin / 8
    base, du, dv = (plane.normal.dot(x) for x in (own.origin - plane.origin, *own.axes[:2]))
    corners = own.origin, own.origin + own.axes[0], own.origin + own.axes[1]
    heights = [jnp.where(abs(h) > tolerance, h, 0) for h in (base, base + du, base + dv)]
    above, below = (reduce(jnp.logical_or, [h * s > 0 for h in heights]) for s in (1, -1))
    sign = jnp.where(above, 1, -jnp.ones_like(base))
    heights = materialize([h * sign for h in heights])

    cuts, points = [], []
    for k in range(3):
        (g, p), (h, q) = ((heights[m], corners[m]) for m in (k, (k + 1) % 3))
        cuts.append((g > 0) != (h > 0))
        points.append(p + (q - p) * (g / jnp.where(cuts[-1], g - h, 1)))
    ends = choose(cuts[0], points[0], points[1]), choose(cuts[2], points[2], points[1])

    # A mesh may also pass through along an edge, as a ball's equator does through a floor.
    flush = [(heights[k] == 0) & (heights[(k + 1) % 3] == 0) for k in range(3)]
    edge = 3 * own.primitive + jnp.where(flush[0], 0, jnp.where(flush[1], 1, 2))
    edge = jnp.where(own.kind == TRIANGLE, jnp.minimum(edge, len(contours.rows) - 1), 0)
    beyond = plane.normal.dot(Vec3(*columns_at(contours.rows, edge)[9:])) * sign < -tolerance
    along_edge = reduce(jnp.logical_or, flush) & (above | below) & beyond
    chord = _Chord(ends, (above & below) | along_edge, jnp.where(along_edge, sign, 0), edge)
    if DISK not in own.tables.kinds:
        return chord

    slope = greater(jnp.hypot(du, dv), tolerance)
    x, y, offset = du / slope, dv / slope, -base / slope
    half = jnp.sqrt(greater(1 - offset**2, 0))
    p, q = (own.position(Vec3(x * offset - y * t, y * offset + x * t, 0)) for t in (half, -half))
    through = abs(base) < slope - tolerance
    return choose(own.kind == DISK, _Chord((p, q), through, 0 * sign, edge), chord)


def _of_plane_and_sphere(curve: Intersection, a: Patch, b: Patch) -> tuple[Intersection, Array]:
    """In the sphere's own coordinates it is a circle, of which the flat one may hold an arc."""
    start, du, dv = materialize([b.to_local(x) for x in (a.origin - b.origin, *a.axes[:2])])
    frame = materialize(basis(du.cross(dv).unit(otherwise=Vec3(0, 0, 1))))
    height = frame[2].dot(start)
    radius = jnp.sqrt(greater((1 - height) * (1 + height), 0))

    # A triangle's corners with one repeated, or those of the square around a disk.
    low = -(a.kind == DISK).astype(height.dtype)
    local = (low, low), (1, low), (-low, 1), (low, 1)
    corners = [start + du * u + dv * v for u, v in local]
    corners = materialize([Vec3(frame[0].dot(c), frame[1].dot(c), 0 * low) for c in corners])
    mean = reduce(Vec3.__add__, corners)
    turns = [jnp.arctan2(mean.cross(c).z, mean.dot(c)) / math.tau for c in corners]
    first, last = reduce(lesser, turns), reduce(greater, turns)
    around = (last - first >= 0.499) | (mean.size() == 0)

    def reaches(p: Vec3, q: Vec3) -> Array:
        step = q - p
        nearest = p + step * jnp.clip(-p.dot(step) / greater(step.dot(step), 1e-30), 0, 1)
        return nearest.dot(nearest) < radius**2

    near = reduce(jnp.logical_or, map(reaches, corners, corners[1:] + corners[:1]), around)
    far = reduce(jnp.logical_or, [c.dot(c) > radius**2 for c in corners])
    deep = 1 - abs(height) > 2 * b.insets.x + a.margin / 8 * b.duals[0].size()
    curve = curve._replace(
        origin=b.position(frame[2] * height),
        u=b.to_world(frame[0] * radius),
        v=b.to_world(frame[1] * radius),
        begin=jnp.where(around, 0, jnp.arctan2(mean.y, mean.x) / math.tau + first),
        sweep=jnp.where(around, 1, last - first),
    )
    return curve, near & far & deep


def _of_spheres(curve: Intersection, a: Patch, b: Patch) -> tuple[Intersection, Array]:
    def may_reach(own: Patch, other: Patch) -> Array:
        centre, *axes = (other.to_local(x) for x in (own.origin - other.origin, *own.axes))
        # Gershgorin's bound on the longest axis is exact for a true sphere.
        sums = [reduce(jnp.add, [abs(x.dot(y)) for y in axes]) for x in axes]
        return abs(jnp.sqrt(centre.dot(centre)) - 1) < jnp.sqrt(reduce(greater, sums))

    pole = a.to_local(b.origin - a.origin).unit(otherwise=Vec3(0, 0, 1))
    one = jnp.ones_like(a.area)
    curve = curve._replace(origin=pole, u=a.axes[0], v=a.axes[1], begin=0 * one, sweep=one)
    return curve, may_reach(a, b) & may_reach(b, a)


def _on_meridian(
    a: Patch, b: Patch, pole: Vec3, along: Array, chance: Array
) -> tuple[Vec3, Vec3, Array]:
    """One of the places, drawn by `chance`, where a meridian of `a` passes through `b`."""
    frame = basis(pole.unit(otherwise=Vec3(0, 0, 1)))
    cosine, sine = circle(along)
    up, out, east = materialize(
        [
            a.to_world(combine(frame, local))
            for local in (Vec3(0, 0, 1), Vec3(cosine, sine, 0), Vec3(-sine, cosine, 0))
        ]
    )
    centre, north, side = materialize([b.to_local(x) for x in (a.origin - b.origin, up, out)])

    def seen_by_b(turns: Array) -> Vec3:
        cosine, sine = circle(turns)
        return centre + north * cosine + side * sine

    def inside(turns: Array) -> Array:
        point = seen_by_b(turns)
        return point.dot(point) < 1

    zero, step = jnp.zeros_like(along), 0.5 / _PROBES
    probes = lax.map(lambda k: inside(zero + k * step), jnp.arange(_PROBES + 1, dtype=zero.dtype))
    passed = jnp.cumsum(probes[1:] != probes[:-1], axis=0, dtype=zero.dtype)
    low = step * (passed <= (chance * passed[-1])[None]).sum(axis=0, dtype=zero.dtype)
    within = inside(low)

    def halve(low: Array, size: Array) -> tuple[Array, None]:
        return jnp.where(inside(low + size) == within, low + size, low), None

    low = lax.scan(halve, low, step * 2.0 ** -jnp.arange(1, _BISECTIONS + 1, dtype=zero.dtype))[0]
    (cosine, sine), normal = circle(low), seen_by_b(low)
    south, east = out * cosine - up * sine, east * sine
    rate, drift = (normal.dot(b.to_local(x)) for x in (south, east))
    tangent = (east - south * (drift / jnp.where(rate == 0, 1, rate))) * math.tau
    return a.origin + up * cosine + out * sine, tangent, passed[-1]
