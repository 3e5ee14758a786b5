"""Moving pictures."""

import math
import os

import numpy as np

from jaxsim import _atomic, _checks
from jaxsim._checks import Numbers
from jaxsim.geometry import Mesh
from jaxsim.viz._drawing import draw, poses, to_palette, view_of

# Browsers slow down any GIF whose frames are much shorter than this, in s.
_SHORTEST_FRAME = 0.03


def save_gif(
    path: str | os.PathLike[str],
    mesh: Mesh,
    positions: Numbers,
    *,
    frame_dt: float = 1 / 60,
    size: int = 400,
) -> None:
    """Write `(frames, n, 3)` positions of `mesh` as a looping GIF, `size` pixels square.

    It plays in real time, and skips frames to stay under about 33 a second.
    """
    frames = poses("positions", positions, mesh, frames=True)
    _checks.floats("frame_dt", frame_dt, (), sign="positive")
    size = _checks.count("size", size)
    stride = math.ceil(_SHORTEST_FRAME / frame_dt)
    view, faces = view_of(frames), np.asarray(mesh.faces)
    first, *others = (to_palette(draw(frame, faces, view, size)) for frame in frames[::stride])
    # A GIF counts in hundredths of a second. Rounding the running time lets no error build up.
    ends = np.round(np.arange(len(others) + 2) * stride * frame_dt * 100)
    durations = (10 * np.diff(ends)).astype(int).tolist()
    with _atomic.replacing(path) as file:
        first.save(
            file,
            format="GIF",
            save_all=True,
            append_images=others,
            duration=durations if others else durations[0],
            loop=0,
        )
