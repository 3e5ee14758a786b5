"""Videos of a printed sheet whose poses are known, for the quick tests of footage."""

from dataclasses import replace

import jax
import numpy as np
from scipy.ndimage import gaussian_filter

from jaxsim import fitting, geometry, io, render

MESH = geometry.grid_mesh(7, 7, size=(0.4, 0.4)).transformed(geometry.rotate((1, 0, 0), np.pi / 2))
PINS = tuple(range(7))
CAMERA = render.Camera((0.45, -0.1, 0.8), (0.2, -0.2, 0), (0, 1, 0), 0.8, 128, 112)
_NOISE = gaussian_filter(np.random.default_rng(0).normal(size=(96, 96, 3)), (2, 2, 0))


def swung(angles):
    """Rigidly, about its top edge."""
    turns = [np.asarray(geometry.rotate((1, 0, 0), angle))[:3, :3] for angle in angles]
    return np.float32([np.asarray(MESH.vertices) @ turn.T for turn in turns])


def filmed(poses):
    """At 30 frames a second, with masks, and with an exposure that changes."""
    pattern = render.Texture(np.float32(0.5 + 0.4 * np.tanh(_NOISE / _NOISE.std())))
    scene = render.Scene(
        [render.Object(replace(MESH, smooth=True), render.Diffuse(pattern))],
        lights=[render.PointLight((-0.3, 0.3, 1.2), 5.0)],
    )
    frames = fitting.film(scene, CAMERA, poses, key=jax.random.key(0), samples=16)
    levels = frames.max(axis=3) > 0
    masks = np.float32(levels & (gaussian_filter(np.float32(levels), 0.7, axes=(1, 2)) > 0.8))
    exposure = np.linspace(1, 0.7, len(poses), dtype=np.float32)[:, None, None, None]
    return io.Video(frames * exposure, CAMERA, np.arange(len(poses)) / 30, masks=masks)


def plain(video):
    """Frames of one grey, which brightens."""
    return np.broadcast_to(video.times[:, None, None, None], video.frames.shape)
