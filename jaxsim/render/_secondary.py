"""The derivative that comes from shadows, as curves move across the light of any path segment.

    dI = −∫∫ W L (m · v) dω dℓ,    v = db − (1 − s) dx − s dy,

for a line along ω from a receiver x, past the point b of a curve, to the point y behind it. Here
m = ±ω × tangent points away from the occluder, and s = |b − x| / |y − x|. L is the light from y,
and W is what the camera makes of light at x. Both are found by paths that start from the line.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3, choose, combine, greater
from jaxsim.render._contours import CONTACT, Contours, Touch, beside
from jaxsim.render._film import splatted
from jaxsim.render._guide import Plan
from jaxsim.render._lines import Line, line
from jaxsim.render._materials import Bsdf, cosine_weighted, facing
from jaxsim.render._paths import Vertex, follow, lifted, reflected
from jaxsim.render._sampling import Pair, Stream, basis, circle, fraction
from jaxsim.render._surfaces import SPHERE
from jaxsim.render._world import World


class Shadow(NamedTuple):
    """What one line does to the picture. Row k is for a camera k reflections beyond the receiver.

    Attributes:
        pixel: `(rows, lanes)`.
        weight: −W L, as `(rows, lanes, 3)`.
        opening: `(rows, lanes)` numbers whose derivative is m · v.
        size: The length of m.
    """

    pixel: Array
    weight: Array
    opening: Array
    size: Array


def secondary_edges(
    world: World,
    contours: Contours,
    kind: str,
    plan: Plan,
    seed: Array,
    samples: int,
    max_depth: int,
) -> Array:
    """A picture whose derivative is this term, for one kind of line. Its value means nothing."""

    def splats(stream: Stream, bits: Array) -> tuple[Array, Array]:
        guided, density = plan.warp((bits, *stream.pair(0)), world.dtype)
        cast = shadow(world, contours, kind, plan, guided, stream, max_depth)
        return cast.pixel, cast.weight * (cast.opening / density[None])[..., None]

    return splatted(world, splats, seed, samples)


def shadow(
    world: World,
    contours: Contours,
    kind: str,
    plan: Plan,
    bits: tuple[Array, ...],
    stream: Stream,
    max_depth: int,
) -> Shadow:
    """The line that three random numbers choose, followed both ways."""
    fixed = lax.stop_gradient(world)
    number, chance, along = plan.curves.choose(bits[0], world.dtype)
    chosen = line(world, kind, contours.at(world.surfaces, number), along, (bits[1], bits[2]))
    touch, point = chosen.touch, chosen.touch.rim.point

    receiver, local = _receiver(fixed, touch, chosen.grazes)
    light, behind, finite = _behind(
        world, chosen, receiver.reflects(fixed), stream.branch(1), max_depth
    )
    receiver = receiver._replace(on=receiver.on & (light.size().max(axis=0) > 0))
    pixel, response = responses(fixed, receiver, stream.branch(2), len(light.x))
    weight = response.times(light) * (-chosen.solid_angle / chance)[None]

    patch = world.surfaces.at(receiver.spot.primitive)
    x, y, _ = fixed.view.project(receiver.spot.point)
    sliding = patch.position(patch.sliding(local, world.view.origin, world.view.direction(x, y)))
    edge = world.surfaces.at(touch.rim.curve.patch.primitive).position(touch.rim.local)
    before = touch.direction.dot(point - receiver.spot.point)
    after = greater(touch.direction.dot(lax.stop_gradient(behind) - point), 0)
    s = jnp.where(receiver.on & finite, before / (before + after), 0)
    openings = [
        touch.outward.dot(edge - start * (1 - s) - behind * s)
        for start in [sliding] + [patch.position(local)] * (len(pixel) - 1)
    ]
    return Shadow(pixel, weight.stack(), jnp.stack(openings), touch.outward.dot(touch.unit))


def _receiver(world: World, touch: Touch, on: Array) -> tuple[Vertex, Vec3]:
    """The vertex that the shadow falls on, and its local coordinates."""
    primitive, local = touch.face(world.surfaces, near=True)
    patch, back = world.surfaces.at(primitive), -touch.direction
    near = patch.spot(beside(patch, local))
    lift = choose(patch.kind == SPHERE, near.normal, facing(near.normal, back))
    origin = materialize(near.point + lift * touch.clearance)
    patch = world.surfaces.at(
        world.search.nearest(origin, back, jnp.where(on, jnp.inf, 0 * back.x))
    )
    local = patch.locate(origin, back)
    spot = patch.spot(local)
    # A shadow's border on a surface that touches the curve is hidden by the occluder itself.
    apart = back.dot(spot.point - touch.rim.point) > CONTACT * touch.clearance
    return Vertex(spot, back, on & apart & (patch.primitive < world.surfaces.miss)), local


def _behind(
    world: World, chosen: Line, on: Array, stream: Stream, max_depth: int
) -> tuple[Vec3, Vec3, Array]:
    """The light that passes, for each row of a `Shadow`; its origin; and whether that is finite."""
    touch, fixed = chosen.touch, lax.stop_gradient(world)
    if chosen.source is not None and chosen.arrival is not None:
        reach = jnp.where(on, chosen.arrival.reach, 0)
        light = chosen.arrival.light * fixed.search.clear(touch.passing(), touch.direction, reach)
        rows = jax.tree.map(lambda x: lax.broadcast(x, (max_depth - 1,)), light)
        return rows, chosen.source.position, chosen.source.finite > 0

    origin = materialize(touch.passing())
    limit = jnp.where(on, jnp.inf, 0 * origin.x)
    patch = world.surfaces.at(fixed.search.nearest(origin, touch.direction, limit))
    spot = patch.spot(patch.locate(origin, touch.direction))
    vertex = Vertex(lax.stop_gradient(spot), touch.direction, on)
    hit, terms = vertex.hit(fixed), []
    if fixed.lights.ambient is not None:
        terms.append(fixed.lights.ambient * (on & ~hit)[None])
    if max_depth > 2:
        terms.append(reflected(fixed, vertex, stream, max_depth - 2))
    # The further the camera is from the receiver, the fewer reflections are left for the light.
    return jax.tree.map(lambda *x: jnp.concatenate(x).cumsum(axis=0)[::-1], *terms), spot.point, hit


def responses(world: World, receiver: Vertex, stream: Stream, rows: int) -> tuple[Array, Vec3]:
    """Where light at `receiver` shows after each number of reflections, and how much."""
    view = world.view

    def visit(
        path: tuple[Vertex, Vec3], depth: Array
    ) -> tuple[tuple[Vertex, Vec3], tuple[Array, Vec3]]:
        vertex, weight = path
        spot, light = vertex.spot, -vertex.direction
        bsdf = world.materials.at(spot, light)
        origin, cosine = lifted(spot, bsdf.normal), bsdf.normal.dot(light)
        on = vertex.reflects(world) & (cosine > 1e-6)
        weight = materialize(weight * jnp.where(on, 1 / cosine, 0))

        x, y, z = view.project(spot.point)
        (pixel, inside), offset = view.pixel(x, y), view.origin - origin
        height = bsdf.normal.dot(offset)
        clear = world.search.clear(origin, offset, (on & inside & (height > 0)).astype(x.dtype))
        pixels_per_area = jnp.where(clear, view.lens.fx / z * (view.lens.fy / z) * (height / z), 0)
        towards = materialize(offset.unit(otherwise=bsdf.normal))
        shown = weight.times(bsdf.evaluate(towards, light)) * pixels_per_area
        if rows == 1:
            return path, (pixel, shown)

        direction, density = _onwards(
            bsdf, light, stream.pair(depth), spot.shading_normal is not None
        )
        cosine = bsdf.normal.dot(direction)
        on &= (cosine > 0) & (density > 1e-12) & (depth < rows - 1)
        factor = bsdf.evaluate(direction, light) * jnp.where(on, cosine / density, 0)
        return (follow(world, origin, direction, on), weight.times(factor)), (pixel, shown)

    one = jnp.ones_like(receiver.direction.x)
    return lax.scan(visit, (receiver, Vec3(one, one, one)), jnp.arange(rows))[1]


def _onwards(bsdf: Bsdf, light: Vec3, bits: Pair, smooth: bool) -> tuple[Vec3, Array]:
    """A direction for light to go on in, and its density.

    A viewer may be below a shading normal's horizon, where the material draws no samples. So on
    smooth shapes a quarter of them are drawn about the face's own normal instead.
    """
    quarter = jnp.uint32(2**30)
    rescaled = (bits[0] - quarter) // 3 * 4 if smooth else bits[0]
    direction = bsdf.sample(light, (rescaled, bits[1]))
    above = bsdf.frame[2].dot(direction) > 0
    if not smooth:
        return direction, jnp.where(above, bsdf.density(light, direction), 0)
    u, v = (fraction(word, light.x.dtype) for word in (bits[0] << 2, bits[1]))
    plain = bits[0] < quarter
    direction = materialize(
        choose(plain, combine(basis(bsdf.normal), cosine_weighted(u, circle(v))), direction)
    )
    own = jnp.where(bsdf.frame[2].dot(direction) > 0, bsdf.density(light, direction), 0)
    density = 0.75 * own + 0.25 / math.pi * bsdf.normal.dot(direction)
    return direction, jnp.where(plain | above, density, 0)
