"""A mesh drawn over the frames of a video."""

import numpy as np

from jaxsim import _checks, geometry, io
from jaxsim._checks import Numbers
from jaxsim.viz._drawing import poses

_INK = np.array([1.0, 0.0, 1.0], np.float32)
_FINER = 2


def draw_on_video(video: io.Video, mesh: geometry.Mesh, positions: Numbers) -> np.ndarray:
    """The video's frames as linear colours, with the edges of a moving mesh drawn over them.

    Args:
        video: Colour frames or masks, with their camera.
        mesh: The cloth, whose edges are drawn whether or not they are hidden.
        positions: `(frames, n, 3)`, for as many of the first frames as there are.
    """
    from PIL import Image, ImageDraw

    _checks.expect("video", video, io.Video, "io.Video(frames, camera, times), or io.load_video")
    video, motion = video.checked(), poses("positions", positions, mesh, frames=True)
    if len(motion) > len(video.frames):
        raise ValueError(
            f"positions has {len(motion)} frames, but the video has only {len(video.frames)}."
        )
    frames, faces = video.frames[: len(motion)], np.asarray(mesh.faces)
    drawn = frames.copy() if frames.ndim == 4 else frames[..., None].repeat(3, axis=3) / 2
    sides = np.sort(np.stack([faces, np.roll(faces, 1, axis=1)], axis=2).reshape(-1, 2), axis=1)
    edges, counts = np.unique(sides, axis=0, return_counts=True)
    edges, counts = edges[counts.argsort()[::-1]], np.sort(counts)[::-1]
    for frame, pose, camera in zip(drawn, motion, video.camera, strict=False):  # type: ignore[arg-type]
        lines = _FINER * np.asarray(camera.project(pose))[edges].reshape(-1, 4)
        image = Image.new("L", (_FINER * camera.width, _FINER * camera.height))
        pen, ahead = ImageDraw.Draw(image), (abs(lines) < 1e5).all(axis=1)
        for line, count in zip(lines[ahead].tolist(), counts[ahead], strict=True):
            pen.line(line, fill=255 if count == 1 else 170, width=_FINER if count == 1 else 1)
        frame += np.asarray(image.reduce(_FINER), np.float32)[..., None] / 255 * (_INK - frame)
    return drawn
