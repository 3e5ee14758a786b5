"""Cameras against OpenCV's formula, and layers against closed forms."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxsim import geometry, render, testing

KEY = jax.random.key(0)
K = np.array([[40.0, 1.5, 13.2], [0, 46, 9.7], [0, 0, 1]])
POSE = np.float64(
    geometry.compose(geometry.translate((0.2, -0.1, 4)), geometry.rotate((1, 2, 3), 0.9))
)


def opencv(points):
    pixels = (points @ POSE[:3, :3].T + POSE[:3, 3]) @ K.T
    return pixels[..., :2] / pixels[..., 2:]


@pytest.mark.parametrize("rows", [3, 4])
def test_an_opencv_camera_projects_half_a_pixel_from_opencv(rows):
    points = np.random.default_rng(0).normal(size=(5, 7, 3)) / 2
    found = render.Camera.from_opencv(K, POSE[:rows], 32, 24).project(points)
    np.testing.assert_allclose(found - 0.5, opencv(points), atol=1e-4)


def test_x_is_right_y_is_down_and_what_is_behind_is_nan():
    camera = render.Camera((0, 0, 2), (0, 0, 0), (0, 1, 0), np.pi / 2, 8, 6)
    found = camera.project([(2, 0, 0), (0, 1, 0), (0, 0, 3), (1, 0, 2)])
    np.testing.assert_allclose(found, [(8, 3), (4, 1), [np.nan] * 2, [np.nan] * 2], atol=1e-5)


def test_a_projection_has_derivatives_for_the_calibration_and_the_points(float64):
    def project(focal, offset, points):
        k, pose = jnp.asarray(K).at[0].add(focal), jnp.asarray(POSE).at[:3, 3].add(offset)
        return render.Camera.from_opencv(k, pose, 32, 24).project(points)

    testing.assert_gradients_match(project, jnp.zeros(3), jnp.zeros(3), jnp.eye(3))


def test_a_small_ball_appears_where_opencv_puts_it():
    centre = np.array([0.3, -0.4, 0.2])
    ball = geometry.Sphere(geometry.compose(geometry.translate(centre), geometry.scale(0.2)))
    scene = render.Scene([render.Object(ball, render.Diffuse(1.0))])
    mask = np.asarray(
        render.layers(scene, render.Camera.from_opencv(K, POSE, 32, 24), key=KEY, samples=256).mask
    )
    y, x = (np.indices(mask.shape) * mask).sum(axis=(1, 2)) / mask.sum()
    np.testing.assert_allclose((x, y), opencv(centre), atol=0.04)


def sphere_layers(radius, distance):
    scene = render.Scene(
        [render.Object(geometry.Sphere(geometry.scale(radius)), render.Diffuse(1.0))]
    )
    camera = render.Camera((0, 0, distance), (0, 0, 0), (0, 1, 0), np.pi / 2, 33, 33)
    return render.layers(scene, camera, key=KEY, samples=64)


@pytest.mark.slow
@pytest.mark.parametrize("differentiate", [jax.jacfwd, jax.jacrev])
def test_a_balls_mask_grows_as_the_area_of_its_outline(differentiate):
    def area(radius, distance):
        return jnp.pi * 16.5**2 * radius**2 / (distance**2 - radius**2)

    def measures(*args):
        layers = sphere_layers(*args)
        return jnp.stack([layers.mask.sum(), layers.depth[16, 16]]), layers

    slopes, layers = jax.jit(differentiate(measures, (0, 1), has_aux=True))(1.0, 2.5)
    assert layers.mask.sum() == pytest.approx(area(1.0, 2.5), rel=2e-3)
    assert layers.depth[16, 16] == pytest.approx(1.5, rel=2e-3)
    np.testing.assert_allclose(layers.normal[16, 16], (0, 0, 1), atol=2e-3)
    np.testing.assert_allclose(
        np.transpose(slopes), [jax.grad(area, (0, 1))(1.0, 2.5), (-1, 1)], rtol=3e-3
    )


def test_depth_is_along_the_axis_and_normals_face_the_camera():
    wall = render.Object(
        geometry.Rectangle(geometry.compose(geometry.translate((-2, 0, 0)), geometry.scale(2.0))),
        render.Diffuse(1.0),
    )
    camera = render.Camera((0, 0, -1.5), (0, 0, 0), (0, 1, 0), np.pi / 2, 3, 2)
    layers = render.layers(render.Scene([wall]), camera, key=KEY)
    mask = np.array([[0, 0.5, 1]] * 2)
    np.testing.assert_allclose(layers.mask, mask, atol=1e-6)
    np.testing.assert_allclose(layers.depth, 1.5 * mask, atol=1e-5)
    np.testing.assert_allclose(layers.normal, mask[..., None] * [0, 0, -1], atol=1e-6)
