"""The files that the commands write."""

import math
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np

from jaxsim import cloth, geometry, io, viz
from jaxsim._limits import MAX_PLAYER_NUMBERS

MOTION_FILES = ("trajectory.npz", "drape.glb", "drape.gif", "drape.html")
COMPARISON = "comparison.png"
FIT_FILES = ("fabric.json", "loss.png", COMPARISON)


def save_motion(
    folder: Path,
    mesh: geometry.Mesh,
    model: cloth.Model,
    world: cloth.World,
    motion: io.Recording,
    frame_dt: float,
) -> None:
    trajectory, animation, gif, page = (folder / name for name in MOTION_FILES)
    io.save_trajectory(trajectory, motion)
    io.save_animation(animation, mesh, motion.positions, frame_dt=frame_dt)
    viz.save_gif(gif, mesh, motion.positions, frame_dt=frame_dt)
    save_player(page, model, motion.positions, world, frame_dt)


def save_player(
    path: Path,
    model: cloth.Model,
    positions: np.ndarray,
    world: cloth.World,
    frame_dt: float,
    body: np.ndarray | None = None,
) -> None:
    """A long motion skips frames, and leaves half of the page's room to the colliders.

    `body` is the vertices of the world's one mesh in each frame, if that moves.
    """
    numbers = positions.size + len(positions) * len(model.faces)
    stride = math.ceil(2 * (numbers + (0 if body is None else body.size)) / MAX_PLAYER_NUMBERS)
    if body is not None:
        (solid,) = world.colliders
        assert isinstance(solid, cloth.MeshCollider)
        moving = replace(solid, mesh=replace(solid.mesh, vertices=body[::stride]))  # type: ignore[arg-type]
        world = replace(world, colliders=(moving,))
    try:
        player = viz.play(
            model, positions[::stride], strain=True, colliders=world, frame_dt=stride * frame_dt
        )
    except ValueError as error:
        warnings.warn(f"{path.name} is not written. {error}", stacklevel=1)
    else:
        player.save(path)
