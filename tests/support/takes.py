"""A simulated motion, as each kind of noisy recording."""

import jax
import numpy as np

from jaxsim import fitting, geometry, io, render


def _on_faces(model, count, random):
    """A function that gives the same random points of the cloth in any poses."""
    corners = random.choice(np.asarray(model.faces), count)
    weights = random.dirichlet(np.ones(3), count)
    return lambda poses: np.einsum("pk,...pkx->...px", weights, np.asarray(poses)[..., corners, :])


def marker_take(model, poses, times, random, *, count=12, noise=1e-3):
    """The recording, and the markers' places at rest. Each is hidden for a fifth of the take."""
    points = _on_faces(model, count, random)
    positions, hidden = random.normal(points(poses), noise), len(times) // 5
    for marker, first in enumerate(random.integers(len(times) - hidden, size=count)):
        positions[first : first + hidden, marker] = np.nan
    return io.Recording(positions, times=np.asarray(times)), points(model.rest_positions)


def cloud_take(model, poses, times, random, *, count=300, noise=2e-3):
    frames = (random.normal(_on_faces(model, count, random)(pose), noise) for pose in poses)
    return [io.PointCloud(x, 0, "frame", float(t)) for x, t in zip(frames, times, strict=True)]


def mask_take(model, poses, times, camera, random, *, noise=0.15):
    """Black-and-white masks with a ragged outline, and the scene that they show."""
    mesh = geometry.Mesh(model.rest_positions, model.faces)
    scene = render.Scene([render.Object(mesh, render.Diffuse(0.5))])
    key = jax.random.key(1000 + random.integers(1000))
    shares = fitting.film(scene, camera, poses, key=key, samples=32, masks=True)
    return io.Video(np.float32(random.normal(shares, noise) > 0.5), camera, times), scene
