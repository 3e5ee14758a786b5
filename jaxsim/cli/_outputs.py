"""The files that the commands write."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from jaxsim import _atomic, fitting, geometry, io, viz
from jaxsim.cli import _scene

MOTION_FILES = ("trajectory.npz", "drape.glb", "drape.gif")
FIT_FILES = ("fabric.json", "loss.png", "comparison.png")


def prepare(folder: str, names: Iterable[str], *, inputs: Iterable[str] = ()) -> Path:
    """Make the folder, and find out before the long work whether writing there would fail."""
    path = Path(folder)
    if path.exists() and not path.is_dir():
        raise ValueError(f"--out must name a folder, but {folder} is a file.")
    path.mkdir(parents=True, exist_ok=True)
    if not os.access(path, os.W_OK | os.X_OK):
        raise ValueError(f"--out names {folder}, where you may not write.")
    for output in (path / name for name in names):
        if output.is_dir():
            raise ValueError(f"{output} is a folder, and is in the way. Choose another --out.")
        if output.exists() and any(output.samefile(source) for source in inputs):
            raise ValueError(f"The output would replace the input {output}. Choose another --out.")
    return path


def save_motion(folder: Path, mesh: geometry.Mesh, motion: io.Recording, frame_dt: float) -> None:
    trajectory, animation, gif = paths = [folder / name for name in MOTION_FILES]
    io.save_trajectory(trajectory, motion)
    io.save_animation(animation, mesh, motion.positions, frame_dt=frame_dt)
    viz.save_gif(gif, mesh, motion.positions, frame_dt=frame_dt)
    print("Wrote", ", ".join(map(str, paths)))


def save_fabric(
    path: str | Path, fit: fitting.FabricFit | fitting.CloudFit, **details: object
) -> None:
    contents: dict[str, object] = {"format": "jaxsim.fabric", "version": 1}
    contents |= {name: np.asarray(x).tolist() for name, x in _scene.given(fit.fabric).items()}
    contents["fit"] = {
        "rms_error": fit.error,
        "reason": fit.reason,
        "substeps": fit.substeps,
        "residual": fit.residual,
        **details,
    }
    _atomic.write_bytes(path, (json.dumps(contents, indent=2) + "\n").encode())


def save_fit(folder: Path, mesh: geometry.Mesh, fit: fitting.FabricFit) -> None:
    report, losses, comparison = paths = [folder / name for name in FIT_FILES]
    save_fabric(report, fit)
    parameters = {
        "stretch, N/m": [fabric.stretch for fabric in fit.history],
        "bending, N·m": [fabric.bending for fabric in fit.history],
    }
    viz.save_losses(losses, fit.losses, label="mean squared distance, m²", parameters=parameters)
    misses = np.sum((fit.before - fit.recorded) ** 2, axis=(2, 3))
    worst = np.unravel_index(misses.argmax(), misses.shape)
    viz.save_comparison(comparison, mesh, fit.recorded[worst], fit.before[worst], fit.after[worst])
    print("Wrote", ", ".join(map(str, paths)))
