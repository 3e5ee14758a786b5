"""Bad input, and the conventions for meshes that lack UVs or normals."""

from dataclasses import replace

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from ray_scenes import blob, mixture, needs_embree, random_rays, square, unit

from jaxsim import geometry, rays
from jaxsim.geometry import Disk, Rectangle, Sphere

RAY = rays.Ray((0, 0, 0), (0, 0, 1))
HIT = rays.Hit(0, 0)
PARALLEL_AXES = [[1, 2, 0, 0], [2, 4, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]


@pytest.mark.parametrize(
    ("shapes", "error", "message"),
    [
        (Sphere(np.diag([0, 0, 0, 1.0])), ValueError, r"shapes.to_world must be invertible"),
        (Rectangle(np.diag([1, 1, 0, 1.0])), ValueError, r"singular. Use no scale of 0"),
        ([Disk(np.eye(4)), Disk(PARALLEL_AXES)], ValueError, r"shapes\[1\].to_world must be inv"),
        (Disk(np.eye(4) + np.eye(4, k=-3)), ValueError, r"affine.* is \(1.0, 0.0, 0.0, 1.0\)"),
        (Disk(np.full((4, 4), np.nan)), ValueError, r"to_world must be finite"),
        (Sphere(np.eye(3)), ValueError, r"must have shape \(4, 4\), but its shape is \(3, 3\)"),
        ([np.eye(4)], TypeError, r"shapes\[0\] must be a Mesh, Rectangle, Disk or Sphere"),
        (None, TypeError, r"shapes must be a shape or a list of shapes, but it is a NoneType"),
        (geometry.Mesh(np.ones((2, 4, 3)), np.ones((1, 3), int)), ValueError, r"shapes.vertices"),
    ],
)
def test_bad_shapes_are_refused_eagerly_and_under_jit(shapes, error, message):
    for call in (lambda: rays.prepare(shapes), lambda: rays.surface_interaction(shapes, RAY, HIT)):
        with pytest.raises(error, match=message):
            call()
        with pytest.raises(error, match=message):
            jax.jit(call)()


@pytest.mark.parametrize(
    ("ray", "error", "message"),
    [
        (rays.Ray((0, 0), (0, 0, 1)), ValueError, r"ray.origin must have shape \(..., 3\)"),
        (rays.Ray((0, 0, 0), np.ones((3, 5))), ValueError, r"ray.direction .* is \(3, 5\)"),
        (rays.Ray(np.ones((4, 3)), np.ones((5, 3))), ValueError, r"ray.origin has \(4,\), ray.d"),
        (rays.Ray(np.ones((4, 3)), (0, 0, 1), np.ones(3)), ValueError, r"ray.t_max has \(3,\)"),
        (rays.Ray([[0, 0, 0], [0]], (0, 0, 1)), ValueError, r"ray.origin .* rows differ"),
        (rays.Ray((0, 0, 0), (0, 0, 1), None), TypeError, r"ray.t_max must be real numbers"),
        (((0, 0, 0), (0, 0, 1)), TypeError, r"ray must be a Ray, but it is a tuple"),
    ],
)
def test_bad_rays_are_refused(ray, error, message):
    with pytest.raises(error, match=message):
        rays.intersect(rays.prepare([]), ray)


def test_other_mistakes_are_named():
    with pytest.raises(ValueError, match="but it is 'optix'"):
        rays.prepare([], backend="optix")
    with pytest.raises(TypeError, match=r"scene must be a RayScene.* rays.prepare"):
        rays.intersect([square()], RAY)
    with pytest.raises(ValueError, match=r"\{\}, but it has \{'triangles': 1280\}. Use prepare"):
        rays.refit(rays.prepare([]), blob())
    with pytest.raises(TypeError, match=r"hit.face must hold integers"):
        rays.surface_interaction([], RAY, rays.Hit(0, 0.5))
    with pytest.raises(ValueError, match=r"hit.shape has \(2,\)"):
        rays.surface_interaction([], random_rays(0, 5), rays.Hit(np.zeros(2, int), 0))
    surface = rays.intersect(rays.prepare([]), random_rays(0, 5))
    with pytest.raises(ValueError, match=r"surface has \(5,\), direction has \(4,\)"):
        rays.spawn_ray(surface, np.ones((4, 3)))
    with pytest.raises(TypeError, match="surface must be a Surface"):
        rays.spawn_ray_to(HIT, (0, 0, 0))
    too_many = np.broadcast_to(np.int32([0, 1, 2]), (2**24 + 1, 3))
    with pytest.raises(ValueError, match="16,777,217 primitives"):
        rays.prepare(replace(square(), faces=too_many))


@pytest.mark.validate
def test_a_traced_matrix_that_is_singular_is_flagged_and_never_hit():
    def depth(height):
        scene = rays.prepare(
            Disk(geometry.compose(geometry.translate((0, 0, 2)), geometry.scale((1, 1, height))))
        )
        surface = rays.intersect(scene, RAY)
        return surface.t, (scene.valid, surface.valid)

    slope, flags = jax.jit(jax.vmap(jax.grad(depth, has_aux=True)))(jnp.array([1, 0, np.inf]))
    np.testing.assert_array_equal(flags, [[True, False, False]] * 2)
    np.testing.assert_allclose(slope, 0, atol=1e-6)


@needs_embree
def test_a_mesh_without_uvs_gives_weights_and_edges_and_a_smooth_one_blends_its_face_normals():
    shapes = mixture()
    surface = rays.intersect(rays.prepare(shapes, backend="embree"), random_rays(50))
    on_ball, on_square = (
        jax.tree.map(lambda x, k=k: np.asarray(x)[np.asarray(surface.shape) == k], surface)
        for k in (0, 5)
    )
    np.testing.assert_array_equal(on_square.shading_normal, on_square.normal)

    vertices, faces = np.asarray(shapes[0].vertices), np.asarray(shapes[0].faces)
    a, b, c = vertices[faces.T]
    normals = np.zeros_like(vertices)
    np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
    weights = np.hstack([1 - on_ball.uv.sum(axis=1, keepdims=True), on_ball.uv])[..., None]
    corners = faces[on_ball.face]
    np.testing.assert_allclose(on_ball.point, (weights * vertices[corners]).sum(axis=1), atol=1e-6)
    np.testing.assert_array_equal(on_ball.dp_du, (b - a)[on_ball.face])
    np.testing.assert_array_equal(on_ball.dp_dv, (c - a)[on_ball.face])
    blend = unit((weights * unit(normals)[corners]).sum(axis=1))
    np.testing.assert_allclose(on_ball.shading_normal, blend, atol=1e-5)
