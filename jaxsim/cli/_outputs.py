"""The files that the commands write."""

import math
import warnings
from pathlib import Path

import numpy as np

from jaxsim import cloth, fitting, geometry, io, viz
from jaxsim.viz._player import MAX_NUMBERS

MOTION_FILES = ("trajectory.npz", "drape.glb", "drape.gif", "drape.html")
FIT_FILES = ("fabric.json", "loss.png", "comparison.png")
UNITS = {
    "stretch": "N/m",
    "shear": "N/m",
    "bending": "N·m",
    "air": "",
    "drag": "1/s",
    "damping": "s",
    "density": "kg/m²",
    "friction": "",
    "delay": "s",
    "grip_offset": "m",
    "grip_span": "m",
    "camera_shift": "m",
    "camera_turn": "rad",
    "wind": "m/s",
    "heading": "rad",
}


def label(name: str, axis: str = "") -> str:
    return f"{name}{axis}, {UNITS[name]}".removesuffix(", ")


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
    path: Path, model: cloth.Model, positions: np.ndarray, world: cloth.World, frame_dt: float
) -> None:
    """A long motion skips frames, and leaves half of the page's room to the colliders."""
    numbers = positions.size + len(positions) * len(model.faces)
    stride = math.ceil(2 * numbers / MAX_NUMBERS)
    try:
        player = viz.play(
            model, positions[::stride], strain=True, colliders=world, frame_dt=stride * frame_dt
        )
    except ValueError as error:
        warnings.warn(f"{path.name} is not written. {error}", stacklevel=1)
    else:
        player.save(path)


def save_fabric(
    path: str | Path,
    fit: fitting.FabricFit | fitting.CloudFit | fitting.VideoFit,
    **details: object,
) -> None:
    summary = {"rms_error": fit.error, "reason": fit.reason, "substeps": fit.substeps}
    io.save_fabric(path, fit.fabric, details=summary | {"residual": fit.residual, **details})


def save_fit(folder: Path, mesh: geometry.Mesh, fit: fitting.FabricFit) -> None:
    report, losses, comparison = (folder / name for name in FIT_FILES)
    save_fabric(report, fit)
    parameters = {
        "stretch, N/m": [fabric.stretch for fabric in fit.history],
        "bending, N·m": [fabric.bending for fabric in fit.history],
    }
    curves = viz.plot_losses(fit.losses, label="mean squared distance, m²", parameters=parameters)
    curves.save(losses)
    misses = np.sum((fit.before - fit.recorded) ** 2, axis=(2, 3))
    worst = np.unravel_index(misses.argmax(), misses.shape)
    poses = fit.recorded[worst], fit.before[worst], fit.after[worst]
    viz.plot_comparison(*poses, mesh=mesh).save(comparison)
