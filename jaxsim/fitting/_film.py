"""Rendering a moving cloth, and the derivative of its pictures."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import jax
import numpy as np
from jax import Array

from jaxsim import _checks, geometry, render
from jaxsim._checks import Numbers
from jaxsim._progress import in_progress


class Exposure(NamedTuple):
    """How a frame is rendered."""

    samples: int
    max_depth: int
    edges: bool
    masks: bool


def film(
    scene: render.Scene,
    camera: render.Camera,
    positions: Numbers | Sequence[Numbers],
    *,
    key: Array,
    samples: int = 64,
    max_depth: int = 2,
    masks: bool = False,
    progress: bool = False,
) -> np.ndarray:
    """Render the frames of an `io.Video`, as `fabric_from_video` expects them.

    Args:
        scene: Its first object is the cloth, as a mesh.
        camera: The one camera of all the frames.
        positions: `(frames, n, 3)`, the cloth's vertices in each.
        key: From `jax.random.key`.
        samples: Per pixel.
        max_depth: As in `render.image`.
        masks: Whether to render the share of each pixel that shows the cloth, and not colours.
        progress: Whether to show a progress bar.
    """
    poses = np.asarray(positions)
    _checks.floats("positions", poses, (len(poses), cloth_vertices(scene), 3))
    scene, camera = render.checked_scene(scene, camera)
    scene, exposure = masked(scene) if masks else scene, Exposure(samples, max_depth, True, masks)
    shots = list(zip(poses, jax.random.split(key, len(poses)), strict=True))
    each = in_progress(shots, "frame", shown=progress)
    frames = np.stack([photograph(scene, camera, *shot, exposure) for shot in each])
    return frames[..., 0] if masks else frames


def cloth_vertices(scene: render.Scene) -> int:
    _checks.expect("scene", scene, render.Scene, "render.Scene(objects)")
    shape = getattr(scene.objects[0], "shape", None) if scene.objects else None
    if not isinstance(shape, geometry.Mesh):
        raise ValueError("The first of scene.objects must be the cloth, as a mesh.")
    return len(shape.vertices)


def masked(scene: render.Scene) -> render.Scene:
    """The scene in which the cloth alone shines, so that its image is the cloth's mask."""
    black = render.Diffuse(0.0)
    cloth_, *props = scene.objects
    shining = render.Object(cloth_.shape, black, emission=1.0)
    return render.Scene([shining, *(render.Object(p.shape, black, edges=p.edges) for p in props)])


@partial(jax.jit, static_argnames="exposure")
def photograph(
    scene: render.Scene, camera: render.Camera, positions: Array, key: Array, exposure: Exposure
) -> Array:
    """`(height, width, channels)`, with the scene's first object at `positions`."""
    first, *props = scene.objects
    posed = replace(first, shape=first.shape.with_vertices(positions))  # type: ignore[union-attr]
    edges = None if exposure.edges else 0
    picture = render.image(
        replace(scene, objects=[posed, *props]),
        camera,
        key=key,
        samples=exposure.samples,
        max_depth=1 if exposure.masks else exposure.max_depth,
        interior_samples=0 if exposure.masks else None,
        primary_edge_samples=edges,
        secondary_edge_samples=0 if exposure.masks else edges,
    )
    return picture[..., :1] if exposure.masks else picture


@partial(jax.jit, static_argnames="exposure")
def picture_slopes(
    scene: render.Scene,
    camera: render.Camera,
    positions: Array,
    moves: Array,
    key: Array,
    exposure: Exposure,
) -> Array:
    """The derivative of `photograph` along each of the moves of the vertices."""
    shoot = partial(photograph, scene, camera, key=key, exposure=exposure)
    return jax.vmap(lambda move: jax.jvp(shoot, (positions,), (move,))[1])(moves)
