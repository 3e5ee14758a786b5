"""Derivatives of surfaces: right where they exist, and finite where the formulas are singular."""

from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from ray_scenes import blob, floats, mixture, random_rays, square

from jaxsim import geometry, rays
from jaxsim.testing import assert_gradients_match

COUNT = 64


def aimed_at_each(shapes, seed):
    """Rays that meet each shape's surface squarely enough, and the hits that say so."""
    random = np.random.default_rng(seed)
    which, face, target, normal = np.arange(COUNT) % len(shapes), [], [], []
    for shape in (shapes[i] for i in which):
        if isinstance(shape, geometry.Mesh):
            face.append(random.integers(len(shape.faces)))
            a, b, c = np.asarray(shape.vertices)[np.asarray(shape.faces)[face[-1]]]
            target.append(0.2 * a + 0.3 * b + 0.5 * c)
            normal.append(np.cross(b - a, c - a))
        else:
            face.append(0)
            z = 0.7 * isinstance(shape, geometry.Sphere)
            target.append((shape.to_world @ [*random.uniform(0.3, 0.5, 2), z, 1])[:3])
            normal.append(np.linalg.inv(shape.to_world)[2, :3])
    direction = -np.array(normal) / np.linalg.norm(normal, axis=1, keepdims=True)
    direction += random.normal(0, 0.1, direction.shape)
    return rays.Ray(target - 2 * direction, direction, 10.0), rays.Hit(which, np.array(face))


def flattened(shapes, ray, hit):
    """The surface's floats as a function of one vector, which holds every float of the inputs."""
    leaves, structure = jax.tree.flatten((shapes, ray))
    movable = {
        i: x for i, x in enumerate(leaves) if jnp.issubdtype(jnp.result_type(x), jnp.floating)
    }
    start, unravel = ravel_pytree(movable)

    def surface(vector):
        moved = unravel(vector)
        shapes, ray = structure.unflatten([moved.get(i, x) for i, x in enumerate(leaves)])
        shapes = [
            replace(s, to_world=s.to_world.at[3].set(jnp.eye(4)[3]))
            if hasattr(s, "to_world")
            else s
            for s in shapes
        ]
        return floats(rays.surface_interaction(shapes, ray, hit))

    return surface, start


def first_order(surface, start, seed):
    """Along a random step: the gradient of a weighted sum, the values and their slopes."""
    random = np.random.default_rng(seed)
    step = jnp.asarray(random.normal(size=start.shape), start.dtype)
    values, slopes = jax.jvp(surface, (start,), (step,))
    weights = jax.tree.map(lambda x: jnp.asarray(random.normal(size=x.shape), x.dtype), values)

    def gradient(vector):
        return jax.vjp(surface, vector)[1](weights)[0]

    return step, weights, gradient, values, slopes


@pytest.mark.validate
@pytest.mark.usefixtures("float64")
def test_first_and_second_derivatives_match_finite_differences():
    shapes = jax.tree.map(lambda x: x.astype(float) if x.dtype == "f" else x, mixture())
    surface, start = flattened(shapes, *aimed_at_each(shapes, 0))
    step, weights, gradient, values, slopes = first_order(surface, start, 1)
    first, second = jax.jvp(gradient, (start,), (step,))
    assert values["t"].dtype == jnp.float64
    assert values["t"].min() > 0

    def difference(fn, h=1e-7):
        ahead, behind = fn(start + h * step), fn(start - h * step)
        return jax.tree.map(lambda a, b: (a - b) / (2 * h), ahead, behind)

    chex.assert_trees_all_close(slopes, difference(surface), rtol=1e-6, atol=1e-6)
    np.testing.assert_allclose(
        first @ step, ravel_pytree(slopes)[0] @ ravel_pytree(weights)[0], 1e-10
    )
    np.testing.assert_allclose(second, difference(gradient), rtol=1e-5, atol=1e-4)


@pytest.mark.validate
@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("kind", ["Mesh", "Sphere", "Disk", "Rectangle"])
def test_each_input_of_a_whole_query_has_the_right_derivative(kind):
    ray = random_rays(2, 16, spread=0.4)

    def cast(offset, angle, factor, origin, direction):
        matrix = geometry.compose(geometry.translate(offset), geometry.rotate((1, 2, 3), angle))
        matrix @= geometry.scale(factor)
        shape = ball.transformed(matrix) if kind == "Mesh" else getattr(geometry, kind)(matrix)
        return floats(rays.intersect(rays.prepare(shape), rays.Ray(origin, direction)))

    ball = geometry.triangle_mesh(np.asarray(blob().vertices, float), blob().faces, smooth=True)
    origin, direction = np.float64(ray.origin), np.float64(ray.direction)
    assert_gradients_match(cast, (0.1, 0.2, -0.1), 0.4, (1.0, 1.5, 0.8), origin, direction)


def singular_cases():
    """Shapes, and for each case its shape, face, origin and direction."""
    vertices = [[0, 0, 0], [1, 0, 0], [0, 1, 0], [2, 0, 0], [1e-9, 0, 0], [0, 1e-9, 0.0]]
    mesh = geometry.triangle_mesh(
        vertices,
        [[0, 1, 2], [0, 1, 2], [0, 1, 3], [0, 1, 1], [2, 2, 2], [0, 4, 5], [0, 2, 1]],
        uvs=[[0, 0], [1, 1], [2, 2.0]],
        uv_faces=[[0, 0, 0]] + [[0, 1, 2]] * 6,
        normals=[[0, 0, 1], [0, 0, -1], [0, 0, 0], [0, 0, 0], [0, 0, 1], [0, 0, 1.0]],
    )
    unit, speck = np.eye(4), geometry.compose(geometry.translate((0, 0, 1e3)), geometry.scale(1e-3))
    kinds = geometry.Rectangle, geometry.Disk, geometry.Sphere
    shapes = [mesh, *(kind(unit) for kind in kinds), geometry.Sphere(speck)]
    shapes.append(replace(mesh, normals=None, smooth=True))
    down, along = (0, 0, -1), (1, 0, 0)
    return shapes, {
        "a miss": (-1, -1, (5, 5, 5), down),
        "a miss with a broken ray": (-1, -1, (np.nan, 0, np.inf), (0, 0, 0)),
        "a face that the mesh lacks": (0, 7, (0, 0, 1), down),
        "a shape that the scene lacks": (6, 0, (0, 0, 1), down),
        "UVs that coincide": (0, 0, (0.2, 0.3, 1), down),
        "UVs in a line": (0, 1, (0.2, 0.3, 1), down),
        "vertex normals that cancel": (0, 0, (0.5, 0, 1), down),
        "face normals that cancel": (5, 6, (0.2, 0.3, 1), down),
        "corners in a line": (0, 2, (1.5, 0, 1), down),
        "along corners in a line": (0, 2, (-1, 0, 0), along),
        "two corners alike": (0, 3, (0.5, 0, 1), down),
        "three corners alike": (0, 4, (0, 1, 1), down),
        "a face of a nanometre": (0, 5, (2e-10, 3e-10, 1), down),
        "in a face's plane": (0, 0, (-1, 0.2, 0), along),
        "grazing a face": (0, 0, (-1, 0.2, 1.2e-6), (1, 0, -1e-6)),
        "in a rectangle's plane": (1, 0, (-2, 0.2, 0), along),
        "grazing a rectangle": (1, 0, (-2, 0.2, 2e-6), (1, 0, -1e-6)),
        "a disk's centre": (2, 0, (0, 0, 1), down),
        "next to a disk's centre": (2, 0, (2e-7, 0, 1), down),
        "in a disk's plane": (2, 0, (-2, 0, 0), along),
        "a sphere's north pole": (3, 0, (0, 0, 3), down),
        "a sphere's south pole, from its centre": (3, 0, (0, 0, 0), down),
        "tangent to a sphere": (3, 0, (1, 0, 3), down),
        "all but tangent to a sphere": (3, 0, (0.9999998, 0, 3), down),
        "tangent at a pole": (3, 0, (-3, 0, 1), along),
        "a small distant sphere": (4, 0, (6e-4, 0, 0), (0, 0, 1)),
    }


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, pytest.param(2, marks=pytest.mark.validate)])
def test_singular_cases_have_finite_values_and_derivatives_and_misses_have_none(order):
    shapes, cases = singular_cases()
    shape, face, origin, direction = map(np.array, zip(*cases.values(), strict=True))
    ray = rays.Ray(np.float32(origin), np.float32(direction), 1.0)
    surface, start = flattened(shapes, ray, rays.Hit(shape, face))
    with jax.disable_jit(order == 1):  # which is quicker than compiling
        step, _, gradient, values, slopes = first_order(surface, start, 3)
        first = gradient(start)
    for row, name in enumerate(cases):
        numbers = np.hstack([x[row] for x in jax.tree.leaves((values, slopes))])
        assert np.isfinite(numbers).all(), name
        if row < 4:
            assert not numbers.any(), name
            continue
        for field in ("normal", "shading_normal"):
            assert np.linalg.norm(values[field][row]) == pytest.approx(1, 1e-5), name
        on_ray = origin[row] + float(values["t"][row]) * direction[row]
        np.testing.assert_allclose(values["point"][row], on_ray, 1e-6, 1e-5, err_msg=name)
    assert np.isfinite(first).all()
    if order == 2:
        assert np.isfinite(jax.jvp(gradient, (start,), (step,))[1]).all()
    # The rays' origins and directions come last in the vector, but for t_max.
    assert not np.reshape(first[-1 - 6 * len(cases) : -1], (2, -1, 3))[:, :4].any()

    distant = list(cases).index("a small distant sphere")
    np.testing.assert_allclose(values["normal"][distant], [0.6, 0, -0.8], atol=1e-5)
    assert values["t"][list(cases).index("corners in a line")] == pytest.approx(1)


@pytest.mark.parametrize("shapes", [[], [geometry.triangle_mesh(np.ones((0, 3)), np.ones((0, 3)))]])
def test_an_empty_scene_gives_misses_with_no_derivative(shapes):
    def depth(origin):
        surface = rays.intersect(rays.prepare(shapes), rays.Ray(origin, (0.0, 0.0, 1.0)))
        return sum(x.sum() for x in floats(surface).values()), surface

    gradient, surface = jax.jit(jax.grad(depth, has_aux=True))(jnp.ones((2, 3)))
    assert not gradient.any()
    assert not surface.valid.any()
    assert not any(x.any() for x in floats(surface).values())


def test_hessian_of_a_depth_is_that_of_its_closed_form():
    def depth(height):
        """A ray from the origin meets a square that is tilted about the x axis, 2 away."""
        return rays.surface_interaction(
            mesh, rays.Ray((0, 0, 0), (0.1, height, 1)), rays.Hit(0, 1)
        ).t

    mesh = square().transformed(
        geometry.compose(geometry.translate((0, 0, 2)), geometry.rotate((1, 0, 0), 0.5))
    )
    expected = 4 * np.tan(0.5) ** 2 / (1 - 0.2 * np.tan(0.5)) ** 3  # t = 2 / (1 − height tan 0.5)
    assert jax.jit(jax.hessian(depth))(0.2) == pytest.approx(float(expected), 1e-5)


@pytest.mark.validate
def test_many_rays_in_chunks_have_the_values_and_gradient_of_the_closed_form():
    slopes = np.random.default_rng(4).uniform(-0.3, 0.3, (300_001, 2))
    ray = rays.Ray((0, 0, 0), np.float32(np.hstack([slopes, np.ones((len(slopes), 1))])))

    def depth(height, ray):
        mesh = square().transformed(geometry.translate((0, 0, height)))
        surface = rays.intersect(rays.prepare(mesh), ray)
        return surface.t.mean(), surface.point

    slope, points = jax.jit(jax.grad(depth, has_aux=True))(2.0, ray)
    np.testing.assert_allclose(points, 2 * ray.direction, atol=1e-6)
    assert slope == pytest.approx(1, 1e-3)
