"""Light transport: paths from a viewer, with a light sample at each vertex.

Under a derivative each vertex rides on its primitive, so a path's weight follows its normals, its
geometry terms and the growth of its faces. Densities and the weights of multiple importance
sampling are held fixed.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._fusion import materialize
from jaxsim._vectors import Vec3, choose
from jaxsim.render._sampling import Stream
from jaxsim.render._surfaces import Spot
from jaxsim.render._tangents import growth, with_derivative
from jaxsim.render._world import World


class Vertex(NamedTuple):
    """Where a ray ends, and the unit direction in which it came. `on` is False for no ray."""

    spot: Spot
    direction: Vec3
    on: Array

    def hit(self, world: World) -> Array:
        return self.spot.primitive < world.surfaces.miss

    def reflects(self, world: World) -> Array:
        return self.on & self.hit(world) & world.materials.faces(self.spot, -self.direction)

    def emitted(self, world: World, spread: Array) -> tuple[Vec3, Array]:
        """As `Lights.found`."""
        lit = world.materials.faces(self.spot, -self.direction)
        light, angle = world.lights.found(self.spot, self.hit(world), lit, self.direction, spread)
        return light * self.on, angle


def follow(world: World, origin: Vec3, direction: Vec3, on: Array) -> Vertex:
    """The vertex at the end of each ray, which rides on its primitive."""
    limit = jnp.where(on, jnp.inf, jnp.zeros_like(direction.x))
    patch = world.surfaces.at(world.search.nearest(origin, direction, limit))
    return Vertex(patch.spot(patch.locate(origin, direction)), direction, on)


def abreast(first: Vertex, second: Vertex, stream: Stream) -> tuple[Vertex, Stream]:
    """Twice the lanes, so that one kernel shades both, with the same random numbers."""
    both = jax.tree.map(
        lambda *pair: jnp.concatenate(pair), (first, stream.serial), (second, stream.serial)
    )
    return both[0], stream._replace(serial=both[1])


def lifted(spot: Spot, normal: Vec3) -> Vec3:
    """Where rays start, to leave `spot` on the side of `normal`."""
    return materialize(spot.point + lax.stop_gradient(normal * spot.margin))


def radiance(world: World, vertex: Vertex, stream: Stream, max_depth: int) -> tuple[Array, ...]:
    """What comes back from the first vertex of a path."""
    light = vertex.emitted(world, jnp.zeros_like(vertex.direction.x))[0]
    if max_depth > 1:
        light += jax.tree.map(
            lambda x: x.sum(axis=0), reflected(world, vertex, stream, max_depth - 1)
        )
    return light


def reflected(world: World, vertex: Vertex, stream: Stream, bounces: int) -> Vec3:
    """The light that comes back after each number of reflections, as `(bounces, lanes)`."""

    def bounce(path: tuple[Vertex, Vec3], depth: Array) -> tuple[tuple[Vertex, Vec3], Vec3]:
        vertex, weight = path
        following, factor, light = _reflect(world, vertex, stream, depth)
        return (following, weight.times(factor)), weight.times(light)

    one = jnp.ones_like(vertex.direction.x)
    return lax.scan(bounce, (vertex, Vec3(one, one, one)), jnp.arange(bounces))[1]


def _reflect(
    world: World, vertex: Vertex, stream: Stream, depth: Array
) -> tuple[Vertex, Vec3, Vec3]:
    """The next vertex, the factor on what it reflects, and the light straight from emitters."""
    spot, view, on = vertex.spot, -vertex.direction, vertex.reflects(world)
    bsdf = world.materials.at(spot, view)
    origin = lifted(spot, bsdf.normal)

    direction = bsdf.sample(view, stream.pair(2 * depth))
    density = bsdf.density(view, direction)
    above = (bsdf.normal.dot(direction) > 0) & (bsdf.frame[2].dot(direction) > 0)
    following = follow(world, origin, direction, on & above & (density > 1e-12))
    following, spread = _ridden(world, origin, following)
    scale = growth(spread) / jnp.where(following.on, density, jnp.inf)
    factor = materialize(bsdf.evaluate(view, following.direction) * scale)
    found, solid_angle = following.emitted(world, spread)
    light = factor.times(found) * materialize(1 - _light_share(density, solid_angle))

    if world.lights.chooser is not None:
        source = world.lights.sample(world.surfaces, stream.pair(2 * depth + 1))
        arrival = source.seen_from(origin, spot.margin)
        reach = jnp.where(on & (bsdf.normal.dot(arrival.direction) > 0), arrival.reach, 0)
        clear = world.search.clear(origin, arrival.direction, reach)
        share = _light_share(bsdf.density(view, arrival.direction), arrival.solid_angle)
        share = materialize(jnp.where(clear, share, 0))
        light += bsdf.evaluate(view, arrival.direction).times(arrival.light) * share
    return following, factor, light


def _ridden(world: World, origin: Vec3, vertex: Vertex) -> tuple[Vertex, Array]:
    """`vertex` with a direction that follows it as it moves, and the solid angle per local area."""
    spot, offset = vertex.spot, vertex.spot.point - origin
    squared = offset.dot(offset)
    apart = vertex.hit(world) & (squared > jnp.maximum(spot.margin**2 / 16, 1e-18))
    per_distance = lax.rsqrt(jnp.where(apart, squared, 1))
    heading = choose(apart, offset * per_distance, Vec3(0, 0, 0))
    direction = with_derivative(vertex.direction, materialize(heading))
    cosine = abs(spot.normal.dot(direction))
    spread = jnp.where(apart, jnp.maximum(cosine, 1e-6) * spot.area * per_distance**2, 1)
    return vertex._replace(direction=direction), materialize(spread)


def _light_share(density: Array, solid_angle: Array) -> Array:
    """The power heuristic's weight for the light sample, against a material's sample."""
    ratio = jnp.where(density > 0, density * solid_angle, 0)
    return 1 / (1 + ratio * ratio)
