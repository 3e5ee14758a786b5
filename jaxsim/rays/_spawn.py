"""New rays that start on a surface and do not hit it again through rounding."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jaxsim._checks import Numbers, checked_numbers, expect
from jaxsim._vectors import Vec3
from jaxsim.rays._records import Ray, Surface, common_shape


def spawn_ray(surface: Surface, direction: Numbers) -> Ray:
    """A ray from just off each point of `surface`, on the side that `direction` goes to.

    The origin has the derivatives of `surface.point`. Where `surface` is a miss, the ray is off.
    """
    return _spawn(surface, _checked(surface, "direction", direction))


def spawn_ray_to(surface: Surface, target: Surface | Numbers) -> Ray:
    """A shadow ray, with a unit direction, from just off `surface` to just short of `target`.

    Args:
        surface: Where it starts. Where this is a miss, the ray is off.
        target: Another `Surface`, which the ray clears at any angle, or `(..., 3)` points, where
            it stops short by a thousandth of its length.
    """
    if isinstance(target, Surface):
        _checked(surface, "target", target.point)
        return _join_surfaces(surface, target)
    return _join_points(surface, _checked(surface, "target", target))


def _checked(surface: Surface, name: str, vectors: Numbers) -> Array:
    expect("surface", surface, Surface, "rays.intersect(scene, ray)")
    array = checked_numbers(name, vectors, surface.point.dtype)
    common_shape({"surface": surface.valid.shape, name: array.shape[:-1]})
    return array


@jax.jit
def _spawn(surface: Surface, direction: Array) -> Ray:
    surface, heading = _aligned(surface, direction)
    origin = _lifted(surface, heading, surface.margin)
    t_max = jnp.where(surface.valid, jnp.inf, jnp.zeros_like(origin.x))
    return Ray(origin.stack(), heading.stack(), t_max)


@jax.jit
def _join_surfaces(surface: Surface, target: Surface) -> Ray:
    (surface, far), (target, near) = (
        _aligned(surface, target.point),
        _aligned(target, surface.point),
    )
    # The far end is also uncertain by the rounding of the ray's length and direction.
    eps = jnp.finfo(near.x.dtype).eps
    end = _lifted(
        target, near - far, target.margin + surface.margin + 8 * eps * (far - near).size()
    )
    return _segment(surface, end, 0.0, surface.valid & target.valid)


@jax.jit
def _join_points(surface: Surface, target: Array) -> Ray:
    surface, end = _aligned(surface, target)
    heading = end - Vec3.of(surface.point)
    short = jnp.sqrt(heading.dot(heading)) / 1000 + 16 * jnp.finfo(end.x.dtype).eps * end.size()
    return _segment(surface, end, short, surface.valid)


def _aligned(surface: Surface, vectors: Array) -> tuple[Surface, Vec3]:
    """Both at their common leading shape."""
    rank = surface.valid.ndim
    leading = jnp.broadcast_shapes(surface.valid.shape, vectors.shape[:-1])
    surface = jax.tree.map(lambda x: jnp.broadcast_to(x, leading + x.shape[rank:]), surface)
    return surface, Vec3.of(jnp.broadcast_to(vectors, (*leading, 3)))


def _lifted(surface: Surface, heading: Vec3, margin: Array) -> Vec3:
    normal = Vec3.of(surface.normal)
    lift = normal * jnp.where(normal.dot(heading) < 0, -margin, margin)
    return Vec3.of(surface.point) + lax.stop_gradient(Vec3.of(surface.inset) + lift)


def _segment(surface: Surface, end: Vec3, short: Array | float, on: Array) -> Ray:
    normal, heading = Vec3.of(surface.normal), end - Vec3.of(surface.point)
    start = _lifted(surface, heading, surface.margin)
    # An end in the surface's own plane is lifted too, or the ray would sink back into it.
    height = normal.dot(heading)
    lack = jnp.maximum(surface.margin - abs(height), 0)
    end += lax.stop_gradient(normal * jnp.where(height < 0, -lack, lack))
    direction = (end - start).unit(otherwise=Vec3(0, 0, 1))
    length = jnp.maximum(direction.dot(end - start) - lax.stop_gradient(short), 0)
    return Ray(start.stack(), direction.stack(), jnp.where(on, length, 0))
