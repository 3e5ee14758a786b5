"""A moving mesh as a GLB file, with a morph target for each frame after the first."""

import os
from dataclasses import replace
from typing import Any, Protocol

import numpy as np

from jaxsim import _atomic, _checks
from jaxsim._checks import Numbers
from jaxsim._files.errors import ContentError, FilePath, errors_with_path, finite
from jaxsim._limits import MAX_ANIMATION_FRAMES
from jaxsim.geometry import Mesh
from jaxsim.io._glb import scene_of
from jaxsim.io._gltf import VERTEX_DATA, Gltf
from jaxsim.io._recording import checked
from jaxsim.io._surface import surface_of

#: A GLB file states its length in 32 bits, which many readers take as signed.
MAX_ANIMATION_BYTES = 2 * 10**9

#: Plain weights suit every viewer, but they grow with the square of the number of frames.
_MAX_DENSE_FRAMES = 256


class HasPositions(Protocol):
    """A `Recording`, a `cloth.Trajectory` or the like."""

    @property
    def positions(self) -> Any: ...


def save_animation(
    path: FilePath, mesh: Mesh, positions: Numbers | HasPositions, *, frame_dt: float = 1 / 60
) -> None:
    """Write an animated GLB, atomically. At rest, and to `load_mesh`, it is the first frame.

    Args:
        path: The file, whose suffix must be .glb.
        mesh: Gives the faces and UVs.
        positions: `(frames, n, 3)`, or anything that has them as `.positions`. Up to 1,000 frames.
        frame_dt: Seconds from one frame to the next.
    """
    _checks.floats("frame_dt", frame_dt, (), sign="positive")
    with errors_with_path(path):
        if os.path.splitext(path)[1].lower() != ".glb":
            raise ContentError("an animation is a GLB file, so its name must end in .glb.")
        surface = surface_of(mesh)
        frames = _frames(getattr(positions, "positions", positions), len(surface.vertices))
        # Without normals a viewer shades each face by its own, which follows the motion.
        gltf, sources = scene_of(replace(surface, vertices=frames[0], normals=None))
        if len(gltf.buffer) + len(frames) * frames[0, sources].nbytes > MAX_ANIMATION_BYTES:
            raise ContentError(
                f"{len(frames):,} frames of {len(sources):,} vertices take more than "
                f"{MAX_ANIMATION_BYTES // 10**9} GB, which is the limit. Keep fewer frames."
            )
        if len(frames) > 1:
            _add_targets(gltf, frames, sources)
            _add_weights(gltf, _times(len(frames), float(frame_dt)))
    _atomic.write_bytes(path, gltf.pack())


def _frames(positions: Any, count: int) -> np.ndarray:
    frames = checked({"positions": positions})["positions"]
    if frames.shape[1] != count:
        raise ContentError(f"positions has {frames.shape[1]} vertices, but the mesh has {count}.")
    if len(frames) > MAX_ANIMATION_FRAMES:
        step = -(-len(frames) // MAX_ANIMATION_FRAMES)
        raise ContentError(
            f"positions has {len(frames):,} frames, but an animation holds at most "
            f"{MAX_ANIMATION_FRAMES:,}. "
            f"Pass positions[::{step}], with {step} times the frame_dt."
        )
    return frames.astype(np.float32, copy=False)


def _times(frames: int, frame_dt: float) -> np.ndarray:
    times = finite(np.arange(frames)[:, None] * frame_dt, "the time of frame").astype(np.float32)
    if np.any(times[1:] <= times[:-1]):
        raise ContentError(f"frame_dt is {frame_dt:g}, which is too small for float32.")
    return times


def _add_targets(gltf: Gltf, frames: np.ndarray, sources: np.ndarray) -> None:
    rest = frames[0].astype(np.float64)
    moves = (finite(frame - rest, "the motion of vertex") for frame in frames[1:])
    gltf.item("meshes", 0)["primitives"][0]["targets"] = [
        {"POSITION": gltf.add_accessor(move[sources].astype(np.float32), target=VERTEX_DATA)}
        for move in moves
    ]


def _add_weights(gltf: Gltf, times: np.ndarray) -> None:
    """Turn on one target at each frame, blending linearly in between."""
    weights = np.eye(len(times), len(times) - 1, k=-1, dtype=np.float32).ravel()
    store = gltf.add_accessor if len(times) <= _MAX_DENSE_FRAMES else gltf.add_sparse_accessor
    sampler = {"input": gltf.add_accessor(times), "output": store(weights)}
    channel = {"sampler": 0, "target": {"node": 0, "path": "weights"}}
    gltf.add("animations", {"name": "motion", "samplers": [sampler], "channels": [channel]})
